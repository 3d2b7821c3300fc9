#include "ops/operand.h"

#include "base/error.h"

namespace ranvier {

std::vector<std::int64_t> Operand::integers() const {
  std::vector<std::int64_t> values;
  dispatch<std::int32_t, std::int64_t>(
      dtype(), [&]<class T>(T) { values.assign(as<T>(), as<T>() + shape.elements()); });
  return values;
}

const Operand& optional_operand(Operands inputs, std::size_t index) {
  static constexpr Operand absent;
  return index < inputs.size() ? inputs[index] : absent;
}

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for a tensor of {} axes", axis,
          rank);
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

}  // namespace ranvier
