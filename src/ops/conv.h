#pragma once

#include <cstdint>
#include <span>

#include "ops/activation.h"
#include "ops/operator.h"
#include "ops/window.h"

namespace ranvier::ops {

/// A grouped convolution over 1 to 3 spatial axes. Depthwise convolution is the case of one input
/// channel in each group.
///
/// Inputs: x [batch, spatial..., channels], the filter, and an optional bias [outputs]. With
/// 8-bit inputs, an int32 output gets the sums without rescaling.
struct Conv {
  static constexpr std::string_view name = "Conv";

  /// Both are stored by real formats, and a filter may arrive at run time, so neither is converted.
  enum class FilterLayout : std::uint8_t {
    outputs_first,  ///< [outputs, taps..., inputs of a group]
    outputs_last,   ///< [inputs of a group, taps..., outputs], as depthwise filters are stored
  };

  /// A filter's extents, and the steps between its elements, whatever its layout.
  struct Filter {
    std::int64_t outputs = 0;
    std::int64_t group_inputs = 0;
    std::int64_t tap_count = 0;
    std::int64_t output_step = 0;
    std::int64_t tap_step = 0;
    std::int64_t input_step = 0;
  };

  Window window;
  FilterLayout layout = FilterLayout::outputs_first;
  Activation activation{};
  /// 0 leaves it to the input's channels over the filter's. Then only a depthwise filter can be
  /// packed when compiling, so an importer that knows the number gives it.
  std::int64_t groups = 0;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;

  /// Checks the filter and the bias, which needs no input shape.
  [[nodiscard]] Filter checked_filter(Operands inputs) const;
  /// The spatial extents within a filter's shape.
  static std::span<const std::int64_t> taps(const Shape& filter) {
    return {filter.begin() + 1, filter.end() - 1};
  }
};

}  // namespace ranvier::ops
