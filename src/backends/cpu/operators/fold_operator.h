#pragma once

// What pools and reductions share.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "backends/cpu/kernels/fold.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/sum_arithmetic.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {

// What a task covers: some of its operator's items, and some of the bytes of each cell.
struct FoldTask {
  FoldRun origin;  // With `x` and `y` at those bytes of the tensors' first cells.
  std::size_t first = 0;
  std::size_t end = 0;
  std::byte* scratch = nullptr;
};

class FoldOperator : public CpuOperator {
 public:
  FoldOperator(const Node& node, const Lowering& lowering, Fold fold)
      : CpuOperator(node),
        x_type_(lowering.graph.type(inputs[0])),
        y_type_(lowering.graph.type(outputs[0])),
        size_(size_of(x_type_.dtype)),
        kernels_(lowering.kernels),
        fold_(fold) {}

 protected:
  [[nodiscard]] const FoldKernel* find_kernel(bool joins_cell) const {
    return kernels_.find<FoldKernel>([&](const FoldKernel& row) {
      return row.fold == fold_ && row.takes_floats == (size_ > 1) && row.joins_cell == joins_cell;
    });
  }

  [[nodiscard]] FoldArithmetic arithmetic(const ops::Activation& activation,
                                          Rounding rounding) const {
    return {.rescale = {},
            .x_flip = sign_flip(inputs[0]),
            .epilogue = bounded_epilogue(y_type_, activation, rounding, sign_flip(outputs[0]))};
  }

  // Threads share the items, and the channels too if those are few, as in a global pool.
  template <class Run>
  void add_tasks(PlanBuilder& builder, const FoldKernel& kernel, const FoldRun& origin,
                 std::int64_t items, double bytes_read, std::size_t scratch_bytes, Run run) const {
    const std::int64_t tasks = row_task_count(bytes_read / 16, builder.options().threads);
    const WorkSplit item_split(items, tasks);
    const WorkSplit cell_split(static_cast<std::int64_t>(origin.cell_bytes),
                               kernel.joins_cell ? 1 : tasks / item_split.ranges(),
                               2 * buffer_alignment);
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    const std::size_t x_bytes = builder.shapes()[inputs[0]].bytes();
    const Slot scratch =
        scratch_bytes == 0
            ? Slot{}
            : builder.scratch(scratch_bytes * static_cast<std::size_t>(builder.options().threads));
    builder.add_step({kernel.info.name()}, [=, run = std::move(run)](const StepContext& context) {
      const std::int64_t parts = cell_split.ranges();
      context.team.parallel_for(item_split.ranges() * parts, [&](std::int64_t index, int thread) {
        FoldTask task{origin, static_cast<std::size_t>(item_split.begin(index / parts)),
                      static_cast<std::size_t>(item_split.end(index / parts)),
                      context.at(scratch) + static_cast<std::size_t>(thread) * scratch_bytes};
        const std::int64_t offset = cell_split.begin(index % parts);
        task.origin.x = context.at(x) + offset;
        task.origin.x_end = context.at(x) + x_bytes;
        task.origin.y = context.at(y) + offset;
        task.origin.cell_bytes = static_cast<std::size_t>(cell_split.end(index % parts) - offset);
        run(task);
      });
    });
  }

  // For sums over each of some runs of `cells` neighbouring cells, as a global pool's are. A long
  // run is summed in stretches first, so that each can go to the thread that wrote it.
  bool try_plan_stretches(PlanBuilder& builder, std::int64_t cells, std::size_t cell_bytes,
                          const FoldArithmetic& numbers) const;

  const TensorType& x_type_;
  const TensorType& y_type_;
  std::size_t size_;

 private:
  KernelCatalog kernels_;
  Fold fold_;
};

}  // namespace ranvier::cpu
