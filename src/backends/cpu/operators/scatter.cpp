// Changing parts of a tensor, as streaming models do to their caches, and point clouds to a grid.

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/binary.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "ops/gather.h"

namespace ranvier::cpu {
namespace {

// It stays on one thread, since a wrong index throws, and rows may meet.
class ScatterOperator final : public CpuOperator {
 public:
  // Without a kernel it replaces.
  ScatterOperator(const Node& node, const Lowering& lowering, const BinaryKernel* kernel)
      : CpuOperator(node), negatives_(node.op.as<ops::ScatterNd>()->negatives), kernel_(kernel) {
    if (kernel == nullptr && lowering.graph.is_constant(inputs[1]))
      indices_ = lowering.graph.operand(inputs[1]).integers();
  }

  void plan(PlanBuilder& builder) const override {
    const Operand& x = builder.shapes()[inputs[0]];
    const Operand& indices = builder.shapes()[inputs[1]];
    const auto depth = static_cast<std::size_t>(indices.shape.back());
    const auto width = static_cast<std::size_t>(x.shape.elements(depth, x.shape.rank()));
    const Rows rows{x.shape, depth, indices.shape.elements(0, indices.shape.rank() - 1), width,
                    width * size_of(x.dtype())};
    // The updates are often neighbours, which one copy serves.
    std::vector<Stretch> stretches;
    for (std::size_t first = 0; first < indices_.size(); first += depth) {
      const std::size_t at = offset_of(rows, &indices_[first]);
      if (stretches.empty() || stretches.back().at + stretches.back().bytes != at)
        stretches.push_back({at, 0});
      stretches.back().bytes += rows.bytes;
    }
    builder.add_step(
        {kernel_ == nullptr ? "scatter_generic" : kernel_->info.name()},
        [=, this, bytes = x.bytes(), is_wide = indices.dtype() == DataType::int64,
         from = builder.read(inputs[0]), places = builder.read(inputs[1]),
         updates = builder.read(inputs[2]),
         to = builder.write_over_first(outputs[0], inputs)](const StepContext& context) {
          std::byte* const y = context.at(to);
          if (y != context.at(from)) copy_bytes(y, context.at(from), bytes);
          const std::byte* update = context.at(updates);
          for (const Stretch& stretch : stretches) {
            copy_bytes(y + stretch.at, update, stretch.bytes);
            update += stretch.bytes;
          }
          for (std::int64_t row = 0; stretches.empty() && row < rows.count; ++row) {
            const std::size_t at =
                is_wide ? offset_of(rows, context.at<std::int64_t>(places) + row * depth)
                        : offset_of(rows, context.at<std::int32_t>(places) + row * depth);
            apply(rows, update + row * rows.bytes, y + at);
          }
        });
  }

 private:
  struct Rows {
    Shape x;
    std::size_t depth;  // Of the indices of each.
    std::int64_t count;
    std::size_t width;
    std::size_t bytes;
  };

  struct Stretch {
    std::size_t at;
    std::size_t bytes;
  };

  template <class Index>
  std::size_t offset_of(const Rows& rows, const Index* indices) const {
    std::int64_t part = 0;
    for (std::size_t axis = 0; axis < rows.depth; ++axis)
      part = part * rows.x[axis] + ops::resolve_index(indices[axis], rows.x[axis], negatives_);
    return static_cast<std::size_t>(part) * rows.bytes;
  }

  void apply(const Rows& rows, const std::byte* update, std::byte* y) const {
    if (kernel_ == nullptr) return copy_bytes(y, update, rows.bytes);
    kernel_->run(unbounded_, {.inputs = {{{y}, {update}}}, .y = y, .rows = 1, .width = rows.width});
  }

  ops::NegativeIndices negatives_;
  const BinaryKernel* kernel_;
  BinaryArithmetic unbounded_{.a = {},
                              .b = {},
                              .y_rescale = {},
                              .epilogue = bounded_epilogue({}, ops::Activation::none(), {}, 0)};
  std::vector<std::int64_t> indices_;  // If they are constant, and it replaces.
};

}  // namespace

Lowered lower_scatter_nd(const Node& node, Lowering& lowering) {
  using Combine = ops::ScatterNd::Combine;
  using enum ops::Binary::Function;
  const Combine combine = node.op.as<ops::ScatterNd>()->combine;
  if (combine == Combine::replace)
    return std::make_unique<ScatterOperator>(node, lowering, nullptr);
  const auto function = combine == Combine::add        ? add
                        : combine == Combine::subtract ? sub
                        : combine == Combine::multiply ? mul
                        : combine == Combine::minimum  ? min
                                                       : max;
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  const auto* kernel = lowering.kernels.find<BinaryKernel>([&](const BinaryKernel& row) {
    return row.function == function && row.dtype == dtype && dtype != DataType::uint8;
  });
  if (kernel == nullptr) return Unsupported{"the tuned step combines float32, int32 or int64"};
  return std::make_unique<ScatterOperator>(node, lowering, kernel);
}

}  // namespace ranvier::cpu
