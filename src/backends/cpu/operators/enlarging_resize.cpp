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

struct StretchLists {
  std::vector<StretchTable::Windows> windows;
  std::vector<std::int32_t> picks;
  std::vector<float> fractions;
};

// Empty unless pixels are narrow, and each vector of outputs reads within its two windows.
StretchLists list_stretch(const BilinearStep& resize, std::ptrdiff_t lanes) {
  const std::ptrdiff_t channels = resize.common.channels;
  const std::ptrdiff_t elements = resize.common.column_count * channels;
  const std::ptrdiff_t last_window = resize.common.input_elements - lanes;
  if (2 * channels > lanes || last_window < 0 || last_window > 1 << 30) return {};
  StretchLists lists;
  for (std::ptrdiff_t first = 0; first < elements; first += lanes) {
    const auto column_of = [&](std::ptrdiff_t at) {
      return resize.across[static_cast<std::size_t>(at / channels)];
    };
    const std::ptrdiff_t left = std::min(column_of(first).left, last_window);
    const std::ptrdiff_t right = std::min(column_of(first).right, last_window);
    lists.windows.push_back({static_cast<std::int32_t>(left), static_cast<std::int32_t>(right)});
    for (std::ptrdiff_t lane = 0; lane < lanes; ++lane) {
      const std::ptrdiff_t at = std::min(first + lane, elements - 1);
      const BilinearColumn column = column_of(at);
      const std::ptrdiff_t a = column.left + at % channels - left;
      const std::ptrdiff_t b = column.right + at % channels - right;
      if (std::min(a, b) < 0 || std::max(a, b) >= lanes) return {};
      lists.picks.push_back(static_cast<std::int32_t>(a | b << StretchTable::right_shift));
      lists.fractions.push_back(column.fraction.real);
    }
  }
  return lists;
}

struct EnlargingResize {
  BilinearStep stretch;
  void (*blend)(const StretchedRows& rows);
  StretchedRows common;
  std::size_t stretched_bytes;
  Slot stretched;
  void (*stretch_floats)(const StretchTable& table, const std::byte* x, std::byte* y);
  StretchLists lists;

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
        if (!lists.windows.empty()) {
          return stretch_floats({lists.windows.data(), lists.picks.data(), lists.fractions.data(),
                                 lists.windows.size()},
                                source, held.data);
        }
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

bool gains_by_shuffling(const BilinearKernel& kernel, std::int64_t from, std::int64_t to,
                        std::int64_t channels) {
  return 4 * channels <= kernel.lanes && from * channels >= kernel.lanes && to >= 2 * from - 1;
}

bool gains_by_stretching(const BilinearKernel& kernel, const Shape& x, const Shape& y,
                         bool is_float) {
  if (is_float && gains_by_shuffling(kernel, x[2], y[2], x[3]) && y[1] >= x[1]) return true;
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
  StretchLists lists = is_float ? list_stretch(resize, kernel.lanes) : StretchLists{};
  builder.add_step(
      {kernel.info.name()},
      EnlargingResize{std::move(resize), is_float ? kernel.blend_floats : kernel.blend_bytes, rows,
                      bytes, stretched, kernel.stretch_floats, std::move(lists)});
  return true;
}

}  // namespace ranvier::cpu
