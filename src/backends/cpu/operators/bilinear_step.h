#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/bilinear.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {

struct BilinearStep {
  void (*resize_row)(const BilinearRow& row);
  BilinearRow common;                // The fields that all rows share.
  std::vector<BilinearColumn> down;  // For each output row of an image: as a column, but vertical.
  std::vector<BilinearColumn> across;
  std::ptrdiff_t element_bytes;
  std::ptrdiff_t image_elements;
  std::size_t line_bytes;
  WorkSplit split;
  Slot x;
  Slot y;
  Slot lines;

  /// All that `resize_row` needs for output row `index`, but for where to put it.
  [[nodiscard]] BilinearRow row_at(const StepContext& context, std::int64_t index,
                                   int thread) const {
    const BilinearColumn& between = down[static_cast<std::size_t>(index) % down.size()];
    const std::ptrdiff_t image = index / std::ssize(down) * image_elements;
    BilinearRow row = common;
    row.columns = across.data();
    row.lines[0] = context.at(lines) + 2 * line_bytes * static_cast<std::size_t>(thread);
    row.lines[1] = row.lines[0] + line_bytes;
    row.top = context.at(x) + (image + between.left) * element_bytes;
    row.bottom = context.at(x) + (image + between.right) * element_bytes;
    row.down = between.fraction;
    return row;
  }

  void operator()(const StepContext& context) const {
    context.team.parallel_for(split.ranges(), [&](std::int64_t range, int thread) {
      for (std::int64_t index = split.begin(range); index < split.end(range); ++index) {
        BilinearRow row = row_at(context, index, thread);
        row.y = context.at(y) + index * row.column_count * row.channels * element_bytes;
        resize_row(row);
      }
    });
  }
};

}  // namespace ranvier::cpu
