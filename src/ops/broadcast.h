#pragma once

#include <cstdint>

#include "ranvier/shape.h"

namespace ranvier::ops {

/// The shape that both stretch to under NumPy's rule. Throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The element of a tensor of shape `from` that lands at element `index` when stretched to `to`.
std::int64_t broadcast_source(std::int64_t index, const Shape& to, const Shape& from);

}  // namespace ranvier::ops
