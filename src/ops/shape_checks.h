#pragma once

#include <cstddef>
#include <string_view>

#include "ops/operand.h"

namespace ranvier::ops {

/// Throws if `operand` is present with another shape. `role` names it, as in "the bias".
void expect_shape(std::string_view role, const Operand& operand, const Shape& expected);
void expect_rank(std::string_view role, const Operand& operand, std::size_t rank);

}  // namespace ranvier::ops
