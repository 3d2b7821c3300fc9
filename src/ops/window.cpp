#include "ops/window.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

// Keeps products of two window numbers within int64.
constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();

SlidingAxis slide_axis(const WindowAxis& axis, Padding padding, std::int64_t input,
                       std::int64_t taps) {
  require(taps >= 1 && taps <= largest, "a window must have 1 to {} taps, got {}", largest, taps);
  SlidingAxis sliding{input, 0, taps, axis.stride, axis.dilation, axis.pad_before, axis.pad_after};
  if (input == 0) return sliding;
  if (padding == Padding::given) {
    const std::int64_t padded = input + axis.pad_before + axis.pad_after;
    require(padded >= sliding.span(), "a window of {} does not fit an extent of {} with padding",
            sliding.span(), padded);
    sliding.output = (padded - sliding.span()) / axis.stride + 1;
    return sliding;
  }
  sliding.output = divide_up(input, axis.stride);
  const std::int64_t total = std::max<std::int64_t>(sliding.span(sliding.output) - input, 0);
  sliding.pad_before = padding == Padding::same_upper ? total / 2 : total - total / 2;
  sliding.pad_after = total - sliding.pad_before;
  return sliding;
}

}  // namespace

void Window::check() const {
  require(!axes.empty() && axes.size() <= max_axes, "a window has 1 to {} axes, got {}", max_axes,
          axes.size());
  for (const WindowAxis& axis : axes) {
    require(axis.stride >= 1 && axis.stride <= largest, "a stride must be from 1 to {}, got {}",
            largest, axis.stride);
    require(axis.dilation >= 1 && axis.dilation <= largest,
            "a dilation must be from 1 to {}, got {}", largest, axis.dilation);
    for (const std::int64_t pad : {axis.pad_before, axis.pad_after}) {
      require(pad >= 0 && pad <= largest, "padding must be from 0 to {}, got {}", largest, pad);
    }
  }
}

std::array<SlidingAxis, Window::max_axes> Window::slide(const Shape& input,
                                                        std::span<const std::int64_t> taps) const {
  require(input.rank() == axes.size() + 2, "the input must have {} axes, got {}", axes.size() + 2,
          input);
  require(taps.size() == axes.size(), "the window must have {} extents, got {}", axes.size(),
          taps.size());
  std::array<SlidingAxis, max_axes> sliding{};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    sliding[max_axes - axes.size() + axis] =
        slide_axis(axes[axis], padding, input[axis + 1], taps[axis]);
  }
  return sliding;
}

Shape Window::output_shape(const Shape& input, std::span<const std::int64_t> taps,
                           std::int64_t channels) const {
  const auto sliding = slide(input, taps);
  Shape output{input[0]};
  for (const SlidingAxis& axis : std::span(sliding).last(axes.size())) {
    output.push_back(axis.output);
  }
  output.push_back(channels);
  return output;
}

}  // namespace ranvier::ops
