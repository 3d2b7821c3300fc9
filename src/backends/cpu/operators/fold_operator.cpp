#include "backends/cpu/operators/fold_operator.h"

#include <algorithm>

namespace ranvier::cpu {

bool FoldOperator::try_plan_stretches(PlanBuilder& builder, std::int64_t cells,
                                      std::size_t cell_bytes, const FoldArithmetic& numbers) const {
  constexpr std::int64_t stretch_bytes = 32 << 10;
  constexpr std::int64_t least_cells = 16;
  constexpr std::int64_t most = 8;
  const std::int64_t run_bytes = cells * static_cast<std::int64_t>(cell_bytes);
  const WorkSplit stretches(
      cells, std::min({run_bytes / stretch_bytes, cells / least_cells, most}) / 4 * 4);
  const std::int64_t each = stretches.ranges();
  if (size_ == 1 || fold_ != Fold::sum || each == 1) return false;
  const std::size_t runs = builder.shapes()[outputs[0]].bytes() / cell_bytes;
  const std::int64_t count = static_cast<std::int64_t>(runs) * each;
  const WorkSplit tasks(
      count, row_task_count(static_cast<double>(builder.shapes()[inputs[0]].bytes()) / 16,
                            builder.options().threads));
  const FoldKernel& kernel = *find_kernel(false);
  FoldArithmetic plain = arithmetic(ops::Activation::none(), Rounding::nearest_even);
  plain.rescale.factor = 1;
  const auto sum = [&kernel, cell_bytes](const FoldArithmetic& with, const std::byte* from,
                                         std::int64_t terms, std::byte* to) {
    const FoldRun::Axis along{static_cast<std::size_t>(terms), cell_bytes};
    kernel.run(with, {from, from + along.count * cell_bytes, to, {{{}, {}, along}}, cell_bytes, 1});
  };
  const Slot x = builder.read(inputs[0]);
  const Slot y = builder.write(outputs[0]);
  const Slot sums = builder.scratch(static_cast<std::size_t>(count) * cell_bytes);
  builder.add_step({kernel.info.name()}, [=](const StepContext& context) {
    context.team.parallel_for(tasks.ranges(), [&](std::int64_t task, int /*thread*/) {
      for (std::int64_t index = tasks.begin(task); index < tasks.end(task); ++index) {
        const std::int64_t first = stretches.begin(index % each);
        sum(plain, context.at(x) + (index / each * cells + first) * cell_bytes,
            stretches.end(index % each) - first, context.at(sums) + index * cell_bytes);
      }
    });
    for (std::size_t run = 0; run < runs; ++run)
      sum(numbers, context.at(sums) + run * each * cell_bytes, each,
          context.at(y) + run * cell_bytes);
  });
  return true;
}

}  // namespace ranvier::cpu
