#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ranvier/shape.h"

namespace ranvier::ops {

enum class Padding : std::uint8_t {
  given,       ///< Each axis's `pad_before` and `pad_after`; with zeros, what formats call VALID.
  same_upper,  ///< Enough for ceil(input / stride) outputs, an odd one going after. TFLite's SAME.
  same_lower,  ///< The same, with an odd one going before.
};

struct WindowAxis {
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
};

/// One spatial axis of a window, worked out for real extents.
struct SlidingAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  /// Where tap `tap` of output `position` falls in the input. Outside [0, input) is padding.
  [[nodiscard]] std::int64_t source(std::int64_t position, std::int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }
  /// The input positions that `outputs` neighbouring outputs stretch over.
  [[nodiscard]] std::int64_t span(std::int64_t outputs = 1) const {
    return (outputs - 1) * stride + (taps - 1) * dilation + 1;
  }
  /// Whether it only passes one position on, as if there were no such axis.
  [[nodiscard]] bool is_trivial() const {
    return input == 1 && output == 1 && taps == 1 && pad_before == 0;
  }
};

/// How a filter or a pool slides over the spatial axes of a channels-last tensor.
struct Window {
  static constexpr std::size_t max_axes = 3;

  std::vector<WindowAxis> axes;  ///< Outermost first: height, then width.
  Padding padding = Padding::given;

  /// Throws unless there are 1 to `max_axes` axes with sensible numbers.
  void check() const;

  /// For `input` of shape [batch, spatial..., channels] and a window of `taps` on each axis.
  /// The result always has `max_axes` entries, trivial ones in front, so one loop serves any rank.
  [[nodiscard]] std::array<SlidingAxis, max_axes> slide(const Shape& input,
                                                        std::span<const std::int64_t> taps) const;

  /// [batch, output extents..., channels].
  [[nodiscard]] Shape output_shape(const Shape& input, std::span<const std::int64_t> taps,
                                   std::int64_t channels) const;
};

}  // namespace ranvier::ops
