#pragma once

// What the ways to run a convolution share.

#include <memory>
#include <span>

#include "backends/cpu/lowering.h"
#include "backends/cpu/window_product.h"
#include "ops/conv.h"

namespace ranvier::cpu {

bool is_pointwise(const ops::SlidingAxis& axis);

WindowGeometry conv_geometry(const ops::Window& window, const Shape& x, const Shape& filter,
                             std::int64_t groups);

/// The nodes after a float convolution or matrix product whose work its step may do too. Each
/// alone reads the result of the one before.
struct ConvFollowers {
  ConvFollowers(const Node& conv, const ops::Activation& activation, const Lowering& lowering);

  const Node* add = nullptr;
  const Node* slope = nullptr;  ///< A PReLU or a leaky ReLU.
};

/// How a convolution's step ends.
struct ConvEnding {
  const host::HostOperator* last;  ///< The convolution, or the last follower that it takes in.
  ops::Activation bounds;
  Slot residual{};
  std::span<const float> slopes{};  ///< None, one, or one for each channel.
};

/// Takes in the followers whose shapes allow it.
ConvEnding plan_conv_ending(PlanBuilder& builder, const CpuOperator& conv,
                            const ops::Activation& activation, const ConvFollowers& followers);

struct ConvOutput {
  Slot slot;
  std::ptrdiff_t pixel_step;  ///< In bytes.
};

/// Its own memory, or its place in a concatenation of channels.
ConvOutput plan_conv_output(PlanBuilder& builder, const ConvEnding& ending);

/// Null unless its groups are so narrow that a depthwise step has a kernel for them.
std::unique_ptr<CpuOperator> lower_narrow_groups(const Node& node, Lowering& lowering);

/// Null unless most taps meet padding, at the size that the images are likely to have.
std::unique_ptr<CpuOperator> lower_trimmed_conv(const Node& node, Lowering& lowering);

/// Null unless Winograd's way pays, at the size that the images are likely to have.
std::unique_ptr<CpuOperator> lower_winograd_conv(const Node& node, Lowering& lowering);

}  // namespace ranvier::cpu
