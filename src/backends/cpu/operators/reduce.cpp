#include "ops/reduce.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/operators/fold_operator.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "backends/cpu/turned_rows.h"

namespace ranvier::cpu {
namespace {

class ReduceOperator final : public FoldOperator {
 public:
  ReduceOperator(const Node& node, const Lowering& lowering, Fold fold)
      : FoldOperator(node, lowering, fold),
        node_(node),
        op_(*node.op.as<ops::Reduce>()),
        copier_(lowering.kernels.best<CopyKernel>()) {
    const ValueId axes = node.input(1);
    always_fits_box_ = axes == no_value || (lowering.graph.is_constant(axes) &&
                                            lowering.graph.operand(axes).shape.elements() <= 3);
  }

  // The reference loop, which takes what does not fit, needs the types as they are.
  [[nodiscard]] bool takes_either_sign() const override { return always_fits_box_; }

  void plan(PlanBuilder& builder) const override {
    const Operand& x = builder.shapes()[inputs[0]];
    const Groups groups =
        group_axes(x.shape, ops::Reduce::reduced_axes(builder.shapes().operands(node_)));
    FoldRun origin{.cell_bytes = groups.cell_bytes,
                   .x_step = groups.kept[0].step,
                   .y_step = groups.joins_cell ? size_ : groups.cell_bytes};
    if (groups.folded.size() > origin.box.size()) {
      builder.add_reference_step(node_, "more than three separate runs of axes are reduced");
      return;
    }
    std::ranges::copy(groups.folded, origin.box.rbegin());

    const Operand& y = builder.shapes()[outputs[0]];
    const std::int64_t count = x.shape.elements() / y.shape.elements();
    FoldArithmetic numbers = arithmetic(ops::Activation::none(), builder.options().rounding);
    if (size_ == 1) {
      numbers.rescale = op_.rescale(x_type_, y_type_, count);
      numbers.offset = static_cast<std::uint32_t>(count * unsigned_zero_point(x_type_));
    } else if (op_.function == ops::Reduce::Function::mean) {
      numbers.rescale.factor = 1.0F / static_cast<float>(count);
    }
    if (!groups.joins_cell && groups.folded.size() == 1 &&
        try_plan_stretches(builder, count, groups.cell_bytes, numbers))
      return;
    if (groups.joins_cell && groups.folded.empty() && repays_turning(count, y.shape.elements()))
      return plan_short_rows(builder, static_cast<std::size_t>(count), numbers);
    const FoldKernel& kernel = *find_kernel(groups.joins_cell);
    add_tasks(builder, kernel, origin, static_cast<std::int64_t>(y.bytes() / origin.y_step),
              static_cast<double>(x.bytes()), 0,
              [numbers, &kernel, kept = groups.kept](const FoldTask& task) {
                for (std::size_t pixel = task.first; pixel < task.end;) {
                  FoldRun run = task.origin;
                  run.y += pixel * run.y_step;
                  run.pixels = std::min(kept[0].count - pixel % kept[0].count, task.end - pixel);
                  std::size_t rest = pixel;
                  for (const FoldRun::Axis& axis : kept) {
                    run.x += rest % axis.count * axis.step;
                    rest /= axis.count;
                  }
                  kernel.run(numbers, run);
                  pixel += run.pixels;
                }
              });
  }

 private:
  // Runs of neighbouring axes that share their fate. The innermost is the cell; the lists go
  // outwards from it.
  struct Groups {
    std::size_t cell_bytes = 0;
    bool joins_cell = false;
    std::vector<FoldRun::Axis> folded{};
    std::vector<FoldRun::Axis> kept{};
  };

  // Such as colours or coordinates. The kernel for rows has its own way for pairs of floats.
  [[nodiscard]] bool repays_turning(std::int64_t extent, std::int64_t rows) const {
    return rows >= 64 && extent >= (size_ == 1 ? 2 : 3) && extent <= (size_ == 1 ? 16 : 7);
  }

  void plan_short_rows(PlanBuilder& builder, std::size_t extent,
                       const FoldArithmetic& numbers) const {
    const FoldKernel& kernel = *find_kernel(false);
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    add_split_step(
        builder, kernel.info.name(), builder.shape(outputs[0]).elements(),
        static_cast<double>(extent) / 2, buffer_alignment,
        [=, this, &kernel](const StepContext& context, std::size_t first, std::size_t rows) {
          std::byte* to = context.at(y) + first * size_;
          const auto fold = [&](const std::byte* columns, std::size_t count, std::size_t step) {
            const std::size_t bytes = count * size_;
            const FoldRun::Axis down{extent, step * size_};
            const std::byte* const end = columns + (extent - 1) * down.step + bytes;
            kernel.run(numbers, {columns, end, to, {{{}, {}, down}}, bytes, 1, bytes, bytes});
            to += bytes;
          };
          visit_as_columns(copier_, context.at(x) + first * extent * size_, nullptr, rows, extent,
                           size_, fold);
        });
  }

  [[nodiscard]] Groups group_axes(const Shape& x, ops::Reduce::Axes reduced) const {
    Groups groups{size_};
    std::size_t step = size_;
    bool is_first = true;
    bool was_reduced = false;
    for (std::size_t axis = x.rank(); axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(x[axis]);
      // With nothing to read, a long axis would only be a long loop.
      if (extent == 1 || (extent > 1 && reduced[axis] && x.elements() == 0)) continue;
      if (std::exchange(is_first, false)) was_reduced = groups.joins_cell = reduced[axis];
      std::vector<FoldRun::Axis>& list = reduced[axis] ? groups.folded : groups.kept;
      if (reduced[axis] != std::exchange(was_reduced, reduced[axis])) list.push_back({1, step});
      (list.empty() ? groups.cell_bytes : list.back().count) *= extent;
      step *= extent;
    }
    if (groups.kept.empty()) groups.kept.emplace_back();
    return groups;
  }

  const Node& node_;
  const ops::Reduce& op_;
  const CopyKernel& copier_;
  bool always_fits_box_;
};

}  // namespace

Lowered lower_reduce(const Node& node, Lowering& lowering) {
  using enum ops::Reduce::Function;
  const auto function = node.op.as<ops::Reduce>()->function;
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  if (function == product || (dtype != DataType::float32 && size_of(dtype) != 1)) {
    return lower_plain_reduce(node, lowering);
  }
  Fold fold = function == min || function == all ? Fold::min : Fold::max;
  if (function == mean || function == sum) fold = Fold::sum;
  return std::make_unique<ReduceOperator>(node, lowering, fold);
}

}  // namespace ranvier::cpu
