#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ranvier/shape.h"

namespace ranvier {

/// For each axis of a transposed tensor, where it lies in the source.
using AxisOrder = std::vector<std::int64_t>;

/// A transpose by `order` gives `transposed`, which is then reshaped to `reshaped`. This is the
/// order of the transpose that gives the same after a reshape. There is none if the reshape joins
/// axes that were not neighbours in the source. Only a batch that stays first may be dynamic.
std::optional<AxisOrder> order_after_reshape(const AxisOrder& order, Shape transposed,
                                             Shape reshaped);

}  // namespace ranvier
