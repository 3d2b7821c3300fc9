#include "ops/gather.h"

#include <algorithm>
#include <optional>
#include <vector>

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

// Constant indices often count along one or two axes, as those of a slice or of a signal's frames
// do. The gather is then a strided copy.
std::optional<ops::Move> gather_as_move(const ops::Gather& op, const ops::Gather::Extents& extents,
                                        const Operand& indices) {
  if (indices.data == nullptr || extents.batches != 1) return std::nullopt;
  std::vector<std::int64_t> picks = indices.integers();
  for (std::int64_t& pick : picks) pick = ops::resolve_index(pick, extents.extent, op.negatives);
  const std::size_t width = indices.shape.rank() == 0 ? 1 : indices.shape.back();
  const std::int64_t across = width > 1 ? picks[1] - picks[0] : 0;
  const std::int64_t down = picks.size() > width ? picks[width] - picks[0] : 0;
  for (std::size_t at = 1; at < picks.size(); ++at) {
    if (at < width ? picks[at] != picks[at - 1] + across : picks[at] != picks[at - width] + down) {
      return std::nullopt;
    }
  }
  return ops::dense_move({{extents.outer, extents.extent * extents.inner},
                          {static_cast<std::int64_t>(picks.size() / width), down * extents.inner},
                          {static_cast<std::int64_t>(width), across * extents.inner},
                          {extents.inner, 1}},
                         picks[0] * extents.inner);
}

class GatherOperator final : public CpuOperator {
 public:
  GatherOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), node_(node), kernel_(lowering.kernels.best<CopyKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const ops::Gather& op = *node_.op.as<ops::Gather>();
    const std::vector<Operand> operands = builder.shapes().operands(node_);
    const ops::Gather::Extents extents = op.extents(operands);
    if (const auto move = gather_as_move(op, extents, operands[1])) {
      plan_copy(builder, {kernel_, *move, size_of(operands[0].dtype())});
      return;
    }
    const std::int64_t unit =
        extents.inner * static_cast<std::int64_t>(size_of(operands[0].dtype()));
    const std::int64_t units = extents.batches * extents.outer * extents.picks;
    const auto picks = static_cast<std::size_t>(extents.batches * extents.picks);
    builder.add_step(
        {.kernel = kernel_.info.name(), .picks = true},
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
  void plan_copy(PlanBuilder& builder, const StridedCopy& copy) const {
    if (copy.is_contiguous()) {
      builder.view(outputs[0], inputs[0], copy.from_offset());
      return;
    }
    builder.add_step(
        {.kernel = kernel_.info.name(), .picks = true},
        [copy, parts = task_count(copy.cycles(), builder.options().threads),
         x = builder.read(inputs[0]), y = builder.write(outputs[0])](const StepContext& context) {
          context.team.parallel_for(parts, [&](std::int64_t part, int /*thread*/) {
            copy.run(context.at(x), context.at(y), part, parts);
          });
        });
  }

  const Node& node_;
  const CopyKernel& kernel_;
};

struct GatherNdStep {
  const CopyKernel* kernel;
  ops::GatherNd op;
  Shape x_shape;
  std::size_t last_axis;  // Of x, after those that the indices address.
  std::int64_t batch_rows;
  std::int64_t rows;
  bool has_wide_indices;
  std::ptrdiff_t unit;
  WorkSplit split;
  Slot x;
  Slot indices;
  Slot y;
  Slot offsets;

  template <class Index>
  void resolve(const StepContext& context) const {
    const Index* index = context.at<Index>(indices);
    for (std::int64_t row = 0; row < rows; ++row) {
      std::int64_t part = row / batch_rows;
      for (std::size_t axis = op.batch_axes; axis < last_axis; ++axis) {
        part = part * x_shape[axis] + ops::resolve_index(*index++, x_shape[axis], op.negatives);
      }
      context.at<std::ptrdiff_t>(offsets)[row] = part * unit;
    }
  }

  void operator()(const StepContext& context) const {
    has_wide_indices ? resolve<std::int64_t>(context) : resolve<std::int32_t>(context);
    context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
      const std::int64_t first = split.begin(range);
      kernel->gather(context.at(x), context.at<std::ptrdiff_t>(offsets) + first,
                     split.end(range) - first, unit, context.at(y) + first * unit);
    });
  }
};

class GatherNdOperator final : public CpuOperator {
 public:
  GatherNdOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        op_(*node.op.as<ops::GatherNd>()),
        kernel_(lowering.kernels.best<CopyKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const Operand& x = builder.shapes()[inputs[0]];
    const Operand& indices = builder.shapes()[inputs[1]];
    const std::size_t last_axis = op_.batch_axes + static_cast<std::size_t>(indices.shape.back());
    const std::int64_t rows = indices.shape.elements(0, indices.shape.rank() - 1);
    const std::int64_t unit =
        x.shape.elements(last_axis, x.shape.rank()) * static_cast<std::int64_t>(size_of(x.dtype()));
    builder.add_step(
        {.kernel = kernel_.info.name(), .picks = true},
        GatherNdStep{&kernel_,
                     op_,
                     x.shape,
                     last_axis,
                     indices.shape.elements(op_.batch_axes, indices.shape.rank() - 1),
                     rows,
                     indices.dtype() == DataType::int64,
                     unit,
                     {rows, task_count(copy_cycles(rows * unit, unit), builder.options().threads)},
                     builder.read(inputs[0]),
                     builder.read(inputs[1]),
                     builder.write(outputs[0]),
                     builder.scratch(byte_size(DataType::int64, {rows}))});
  }

 private:
  ops::GatherNd op_;
  const CopyKernel& kernel_;
};

}  // namespace

Lowered lower_gather(const Node& node, Lowering& lowering) {
  return std::make_unique<GatherOperator>(node, lowering);
}

Lowered lower_gather_nd(const Node& node, Lowering& lowering) {
  return std::make_unique<GatherNdOperator>(node, lowering);
}

}  // namespace ranvier::cpu
