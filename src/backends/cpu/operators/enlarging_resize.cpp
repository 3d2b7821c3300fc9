#include "backends/cpu/operators/enlarging_resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// With up to 7 bits in each fraction, floats round nothing in a blend of bytes, so integers give
// the same. Most networks resize by powers of two, which have such fractions.
bool try_fix_fractions(std::vector<BilinearColumn>& samples) {
  return std::ranges::all_of(samples, [](BilinearColumn& sample) {
    const float steps = sample.fraction.real * 128;
    if (!(steps >= 0 && steps <= 128) || steps != std::trunc(steps)) return false;
    sample.fraction.fixed = static_cast<std::int32_t>(steps) << (BilinearKernel::fixed_bits - 7);
    return true;
  });
}

struct EnlargingResize {
  BilinearStep stretch;
  void (*blend)(const StretchedRows& rows);
  StretchedRows common;
  std::size_t stretched_bytes;
  Slot stretched;

  void operator()(const StepContext& context) const {
    context.team.parallel_for(stretch.split.ranges(), [&](std::int64_t range, int thread) {
      run_rows(context, stretch.split.begin(range), stretch.split.end(range), thread);
    });
  }

  void run_rows(const StepContext& context, std::int64_t first, std::int64_t end,
                int thread) const {
    struct Held {
      const std::byte* source;
      std::byte* data;
    };
    std::byte* const own =
        context.at(stretched) + 2 * stretched_bytes * static_cast<std::size_t>(thread);
    Held top{nullptr, own};
    Held bottom{nullptr, own + stretched_bytes};
    // What is read beyond a row must not overflow.
    for (const Held& held : {top, bottom})
      std::memset(held.data + 4 * common.elements, 0, BilinearKernel::stretched_slack);
    StretchedRows rows = common;
    for (std::int64_t index = first; index < end; ++index) {
      const BilinearRow row = stretch.row_at(context, index, thread);
      const auto hold = [&](Held& held, const std::byte* source) {
        if (std::exchange(held.source, source) == source) return;
        BilinearRow across = row;
        across.top = across.bottom = source;
        across.down = {};
        across.y = held.data;
        stretch.resize_row(across);
      };
      if (row.top == bottom.source) std::swap(top, bottom);
      hold(top, row.top);
      if (row.bottom != row.top) hold(bottom, row.bottom);
      rows.top = top.data;
      rows.bottom = row.bottom == row.top ? top.data : bottom.data;
      rows.down = row.down;
      rows.y = context.at(stretch.y) +
               index * static_cast<std::ptrdiff_t>(rows.elements) * stretch.element_bytes;
      blend(rows);
    }
  }
};

}  // namespace

bool gains_by_stretching(const BilinearKernel& kernel, const Shape& x, const Shape& y,
                         bool is_float) {
  // Wide pixels of floats are bound by their stores, and two more rows would crowd the first cache.
  return y[1] >= std::max<std::int64_t>(2 * x[1] - 1, 4) &&
         (!is_float || 2 * x[3] < 3 * kernel.lanes);
}

bool try_add_enlarging_resize(PlanBuilder& builder, const BilinearKernel& kernel, Blending blending,
                              BilinearStep& resize) {
  const BilinearRow& common = resize.common;
  const bool is_float = blending == Blending::floats;
  const bool is_fixed = blending == Blending::bytes_in_fixed;
  if (!is_float && !is_fixed &&
      !(try_fix_fractions(resize.down) && try_fix_fractions(resize.across)))
    return false;

  const auto elements = static_cast<std::size_t>(common.column_count * common.channels);
  const std::size_t bytes =
      round_up(4 * elements + BilinearKernel::stretched_slack, buffer_alignment);
  const StretchedRows rows{nullptr,
                           nullptr,
                           elements,
                           {},
                           nullptr,
                           common.output_flip,
                           static_cast<std::uint8_t>(is_fixed ? 128 : 0)};
  resize.resize_row = is_float ? kernel.floats : kernel.stretch_bytes;
  const Slot stretched =
      builder.scratch(2 * bytes * static_cast<std::size_t>(builder.options().threads));
  builder.add_step(
      {kernel.info.name()},
      EnlargingResize{std::move(resize), is_float ? kernel.blend_floats : kernel.blend_bytes, rows,
                      bytes, stretched});
  return true;
}

}  // namespace ranvier::cpu
