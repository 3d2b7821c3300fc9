#include "ops/signature.h"

#include <algorithm>

#include "base/error.h"

namespace ranvier {

void Signature::expect_inputs(std::size_t required, std::size_t optional) const {
  if (optional == 0) {
    require(inputs.size() == required, "expects {} inputs, got {}", required, inputs.size());
  }
  require(inputs.size() >= required && inputs.size() <= required + optional,
          "expects {} to {} inputs, got {}", required, required + optional, inputs.size());
  for (std::size_t index = 0; index < required; ++index) {
    require(has_input(index), "input {} is required, but left out", index);
  }
}

void Signature::expect_outputs(std::size_t count) const {
  require(outputs.size() == count, "expects {} outputs, got {}", count, outputs.size());
}

void expect_dtype(std::string_view role, const TensorType& type,
                  std::initializer_list<DataType> accepted) {
  if (std::ranges::find(accepted, type.dtype) == accepted.end()) {
    fail(ErrorKind::unsupported, "{} is {}; it must be {}", role, type.dtype,
         join(accepted, " or "));
  }
}

void expect_per_tensor(std::string_view role, const TensorType& type) {
  require(type.is_quantized() && !type.is_per_channel(),
          "{} must be quantised with one scale and zero point, got {}", role, type);
}

void expect_same_type(std::string_view role, const TensorType& type, const TensorType& expected) {
  require(type == expected, "{} must be {}, got {}", role, expected, type);
}

}  // namespace ranvier
