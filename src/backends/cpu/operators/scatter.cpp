// Replacing parts of a tensor, as streaming models do to their caches.

#include <vector>

#include "backends/cpu/operators/lowerings.h"
#include "ops/gather.h"

namespace ranvier::cpu {
namespace {

class ScatterOperator final : public CpuOperator {
 public:
  ScatterOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        negatives_(node.op.as<ops::ScatterNd>()->negatives),
        index_shape_(lowering.graph.operand(node.inputs[1]).shape),
        indices_(lowering.graph.operand(node.inputs[1]).integers()) {}

  void plan(PlanBuilder& builder) const override {
    const Operand& x = builder.shapes()[inputs[0]];
    const auto depth = static_cast<std::size_t>(index_shape_.back());
    const std::size_t unit =
        static_cast<std::size_t>(x.shape.elements(depth, x.shape.rank())) * size_of(x.dtype());
    // The updates are often neighbours, which one copy serves.
    std::vector<Stretch> stretches;
    for (auto index = indices_.begin(); index != indices_.end();) {
      std::int64_t part = 0;
      for (std::size_t axis = 0; axis < depth; ++axis)
        part = part * x.shape[axis] + ops::resolve_index(*index++, x.shape[axis], negatives_);
      const std::size_t at = static_cast<std::size_t>(part) * unit;
      if (stretches.empty() || stretches.back().at + stretches.back().bytes != at)
        stretches.push_back({at, 0});
      stretches.back().bytes += unit;
    }
    builder.add_step({"scatter_generic"},
                     [stretches, bytes = x.bytes(), from = builder.read(inputs[0]),
                      updates = builder.read(inputs[2]),
                      to = builder.write(outputs[0])](const StepContext& context) {
                       copy_bytes(context.at(to), context.at(from), bytes);
                       const std::byte* update = context.at(updates);
                       for (const Stretch& stretch : stretches) {
                         copy_bytes(context.at(to) + stretch.at, update, stretch.bytes);
                         update += stretch.bytes;
                       }
                     });
  }

 private:
  struct Stretch {
    std::size_t at;
    std::size_t bytes;
  };

  ops::NegativeIndices negatives_;
  Shape index_shape_;
  std::vector<std::int64_t> indices_;
};

}  // namespace

Lowered lower_scatter_nd(const Node& node, Lowering& lowering) {
  if (node.op.as<ops::ScatterNd>()->combine != ops::ScatterNd::Combine::replace)
    return Unsupported{"the tuned step only replaces"};
  if (!lowering.graph.is_constant(node.inputs[1]) ||
      lowering.graph.operand(node.inputs[1]).shape.elements() == 0) {
    return Unsupported{"the tuned step needs constant indices"};
  }
  return std::make_unique<ScatterOperator>(node, lowering);
}

}  // namespace ranvier::cpu
