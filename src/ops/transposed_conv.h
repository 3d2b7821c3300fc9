#pragma once

#include <array>
#include <cstdint>

#include "ops/activation.h"
#include "ops/operator.h"
#include "ops/window.h"

namespace ranvier::ops {

/// The transpose of a grouped convolution over 1 to 3 spatial axes: through each tap, an input
/// position adds to the output position that a convolution with the same window would read.
///
/// Inputs: x [batch, spatial..., channels], the filter [outputs, taps..., inputs of a group], an
/// optional bias [outputs], and optionally the output's shape, or its spatial extents alone.
/// Without that, `given` padding is cut from the full result, and the other kinds give
/// input * stride. With it, they pad as a convolution of the output would.
struct TransposedConv {
  static constexpr std::string_view name = "TransposedConv";

  Window window;
  Activation activation{};
  /// For each axis of the window, more positions at the end of an output whose shape is not given.
  std::array<std::int64_t, Window::max_axes> output_padding{};
  std::int64_t groups = 1;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 3; }
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;

  /// Checks the filter and the bias, which needs no input shape.
  void check_filter(Operands inputs) const;
  /// The window of the convolution that this transposes, so each axis's `input` is our output.
  /// Trivial axes stand in front, as from `Window::slide`.
  [[nodiscard]] std::array<SlidingAxis, Window::max_axes> slide(Operands inputs) const;
};

}  // namespace ranvier::ops
