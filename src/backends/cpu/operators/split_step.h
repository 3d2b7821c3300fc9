#pragma once

// What the elementwise, folding and normalising operators share.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "backends/cpu/work_split.h"
#include "ops/activation.h"

namespace ranvier::cpu {

/// Adds a step that calls `run(context, first, count)` on ranges of `items`, which take about
/// `cycles_each`. Each range begins at a multiple of `grain`.
template <class Run>
void add_split_step(PlanBuilder& builder, std::string_view kernel, std::int64_t items,
                    double cycles_each, std::int64_t grain, Run run) {
  const WorkSplit split(
      items, row_task_count(static_cast<double>(items) * cycles_each, builder.options().threads),
      grain);
  builder.add_step({kernel}, [split, run = std::move(run)](const StepContext& context) {
    context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
      const std::int64_t first = split.begin(range);
      run(context, static_cast<std::size_t>(first),
          static_cast<std::size_t>(split.end(range) - first));
    });
  });
}

/// The epilogue for an output of float32, 8-bit or boolean `type`.
inline Epilogue bounded_epilogue(const TensorType& type, const ops::Activation& activation,
                                 Rounding rounding, std::uint8_t sign_flip) {
  if (type.dtype == DataType::float32) return {.min = activation.min, .max = activation.max};
  const IntegerRange range = activation.stored_range(type);
  return {.kind = rounding == Rounding::exact ? Epilogue::Kind::exact_bytes : Epilogue::Kind::bytes,
          .zero_point = static_cast<std::uint8_t>(unsigned_zero_point(type)),
          .low = static_cast<std::uint8_t>(range.min + unsigned_offset(type)),
          .high = static_cast<std::uint8_t>(range.max + unsigned_offset(type)),
          .sign_flip = sign_flip};
}

}  // namespace ranvier::cpu
