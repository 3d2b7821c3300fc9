#include "ops/gather.h"

#include <algorithm>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

struct GatherStep {
  const CopyKernel* kernel;
  ops::Gather::Extents extents;
  ops::NegativeIndices negatives;
  bool has_wide_indices;
  std::ptrdiff_t unit;
  WorkSplit split;  // Of the output's units.
  Slot x;
  Slot indices;
  Slot y;
  Slot offsets;

  // All are checked first, since a task must not throw.
  template <class Index>
  void resolve(const StepContext& context) const {
    for (std::int64_t pick = 0; pick < extents.batches * extents.picks; ++pick) {
      context.at<std::ptrdiff_t>(offsets)[pick] =
          ops::resolve_index(context.at<Index>(indices)[pick], extents.extent, negatives) * unit;
    }
  }

  void operator()(const StepContext& context) const {
    has_wide_indices ? resolve<std::int64_t>(context) : resolve<std::int32_t>(context);
    context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
      for (std::int64_t at = split.begin(range), end = split.end(range); at < end;) {
        const std::int64_t row = at / extents.picks;
        const std::int64_t pick = at % extents.picks;
        const std::int64_t count = std::min(extents.picks - pick, end - at);
        kernel->gather(
            context.at(x) + row * extents.extent * unit,
            context.at<std::ptrdiff_t>(offsets) + row / extents.outer * extents.picks + pick, count,
            unit, context.at(y) + at * unit);
        at += count;
      }
    });
  }
};

class GatherOperator final : public CpuOperator {
 public:
  GatherOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), node_(node), kernel_(lowering.kernels.best<CopyKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const ops::Gather& op = *node_.op.as<ops::Gather>();
    const std::vector<Operand> operands = builder.shapes().operands(node_);
    const ops::Gather::Extents extents = op.extents(operands);
    const std::int64_t unit =
        extents.inner * static_cast<std::int64_t>(size_of(operands[0].dtype()));
    const std::int64_t units = extents.batches * extents.outer * extents.picks;
    const auto picks = static_cast<std::size_t>(extents.batches * extents.picks);
    builder.add_step(
        {kernel_.info.name()},
        GatherStep{&kernel_,
                   extents,
                   op.negatives,
                   operands[1].dtype() == DataType::int64,
                   unit,
                   {units, task_count(copy_cycles(units * unit, unit), builder.options().threads)},
                   builder.read(inputs[0]),
                   builder.read(inputs[1]),
                   builder.write(outputs[0]),
                   builder.scratch(picks * sizeof(std::ptrdiff_t))});
  }

 private:
  const Node& node_;
  const CopyKernel& kernel_;
};

}  // namespace

Lowered lower_gather(const Node& node, Lowering& lowering) {
  return std::make_unique<GatherOperator>(node, lowering);
}

}  // namespace ranvier::cpu
