#include "ops/shape_checks.h"

#include "base/error.h"

namespace ranvier::ops {

void expect_shape(std::string_view role, const Operand& operand, const Shape& expected) {
  require(!operand.present() || operand.shape == expected, "{} must be {}, got {}", role, expected,
          operand.shape);
}

void expect_rank(std::string_view role, const Operand& operand, std::size_t rank) {
  require(operand.shape.rank() == rank, "{} must have {} axes, got {}", role, rank, operand.shape);
}

}  // namespace ranvier::ops
