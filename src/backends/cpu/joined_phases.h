#pragma once

// The outputs of a transposed convolution that lie at one place between its strides, a phase, only
// meet every stride-th tap. So it is a plain convolution with channels for each phase, which are
// then dealt out. All this is for one or two axes, without groups or dilation.

#include <cstddef>
#include <vector>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/window_product.h"
#include "ops/conv.h"
#include "ops/transposed_conv.h"

namespace ranvier::cpu {

/// Whether the above holds, and the strides are small enough.
bool can_join_phases(const ops::TransposedConv& op, const Shape& filter);

/// The constants of that plain convolution. Where a stride does not divide the taps, some weights
/// are zeros.
class JoinedFilter {
 public:
  /// `operands` are those of `op`, with the data of its filter and its bias.
  JoinedFilter(const ops::TransposedConv& op, Operands operands);

  [[nodiscard]] const ops::Conv& conv() const { return conv_; }
  /// They refer to this object.
  [[nodiscard]] std::vector<Operand> operands() const;

 private:
  ops::Conv conv_;
  Operand x_;
  TensorType type_;
  Shape shape_;
  std::vector<std::byte> weights_;
  const TensorType* bias_type_;
  std::vector<std::byte> bias_;
};

/// The same convolution, for the shapes that `builder` has for `node`.
class JoinedPhases {
 public:
  JoinedPhases(PlanBuilder& builder, const Node& node);

  [[nodiscard]] const WindowGeometry& windows() const { return windows_; }
  /// Where its results go.
  [[nodiscard]] Slot results() const { return results_; }
  /// Adds the step that takes them from there to the node's output.
  void deal_out(PlanBuilder& builder, const CopyKernel& copier) const;

 private:
  ValueId output_;
  ops::SlidingAxis down_;
  ops::SlidingAxis across_;
  WindowGeometry windows_;
  Shape shape_;  // Of the results: [images, lines, pixels, phases down, phases across, channels].
  Slot results_;
};

}  // namespace ranvier::cpu
