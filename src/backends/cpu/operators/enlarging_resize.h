#pragma once

#include "backends/cpu/operators/bilinear_step.h"

namespace ranvier::cpu {

/// Whether a row of floats whose width grows so is blended across by shuffles, in full vectors.
bool gains_by_shuffling(const BilinearKernel& kernel, std::int64_t from, std::int64_t to,
                        std::int64_t channels);

/// Where an image grows from `x` to `y`, it may be quicker to blend each input row across once, and
/// then each output row from two of those, in whole vectors however few the channels are.
bool gains_by_stretching(const BilinearKernel& kernel, const Shape& x, const Shape& y,
                         bool is_float);

enum class Blending : std::uint8_t { floats, bytes_in_float, bytes_in_fixed };

/// Adds such a step in place of `resize`, unless their bits would differ. For floats, `resize` has
/// to be by `floats_across_first`.
bool try_add_enlarging_resize(PlanBuilder& builder, const BilinearKernel& kernel, Blending blending,
                              BilinearStep& resize);

}  // namespace ranvier::cpu
