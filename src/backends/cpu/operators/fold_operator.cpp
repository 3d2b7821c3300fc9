#include "backends/cpu/operators/fold_operator.h"

#include <algorithm>

namespace ranvier::cpu {
namespace {

// They depend on the run alone, since the order of a float sum must not depend on the threads.
std::int64_t float_stretches(std::int64_t cells, std::size_t cell_bytes) {
  constexpr std::int64_t stretch_bytes = 32 << 10;
  constexpr std::int64_t least_cells = 16;
  constexpr std::int64_t most = 8;
  const std::int64_t run_bytes = cells * static_cast<std::int64_t>(cell_bytes);
  return std::min({run_bytes / stretch_bytes, cells / least_cells, most}) / 4 * 4;
}

}  // namespace

bool FoldOperator::try_plan_stretches(PlanBuilder& builder, std::int64_t cells,
                                      std::size_t cell_bytes, const FoldArithmetic& numbers) const {
  if (fold_ != Fold::sum) return false;
  const int threads = builder.options().threads;
  const auto runs = static_cast<std::int64_t>(builder.shapes()[outputs[0]].bytes() / cell_bytes);
  const std::int64_t wanted =
      row_task_count(static_cast<double>(builder.shapes()[inputs[0]].bytes()) / 16, threads);
  const WorkSplit stretches(
      cells, size_ > 1 ? float_stretches(cells, cell_bytes)
                       : std::min({wanted / runs, std::int64_t{threads}, cells / 16}));
  const std::int64_t each = stretches.ranges();
  if (each == 1) return false;
  const WorkSplit tasks(runs * each, wanted);
  const FoldKernel& kernel = *find_kernel(false);
  const std::size_t sum_bytes = kernel.stretch_bytes(cell_bytes);
  const auto box = [cell_bytes](const std::byte* from, std::int64_t count, std::size_t step,
                                std::byte* to) {
    const FoldRun::Axis along{static_cast<std::size_t>(count), step};
    return FoldRun{from, from + along.count * step, to, {{{}, {}, along}}, cell_bytes, 1};
  };
  const Slot x = builder.read(inputs[0]);
  const Slot y = builder.write(outputs[0]);
  const Slot sums = builder.scratch(static_cast<std::size_t>(runs * each) * sum_bytes);
  builder.add_step({kernel.info.name()}, [=, &kernel](const StepContext& context) {
    context.team.parallel_for(tasks.ranges(), [&](std::int64_t task, int /*thread*/) {
      for (std::int64_t index = tasks.begin(task); index < tasks.end(task); ++index) {
        const std::int64_t first = stretches.begin(index % each);
        kernel.sum_stretch(numbers, box(context.at(x) + (index / each * cells + first) * cell_bytes,
                                        stretches.end(index % each) - first, cell_bytes,
                                        context.at(sums) + index * sum_bytes));
      }
    });
    for (std::int64_t run = 0; run < runs; ++run) {
      kernel.join_stretches(numbers, box(context.at(sums) + run * each * sum_bytes, each, sum_bytes,
                                         context.at(y) + run * cell_bytes));
    }
  });
  return true;
}

}  // namespace ranvier::cpu
