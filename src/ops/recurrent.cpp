#include "ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "base/buffer.h"
#include "base/error.h"

namespace ranvier::ops {

Activation bounds_of(CellFunction function) {
  if (function == CellFunction::relu) return Activation::relu();
  if (function == CellFunction::relu1) return Activation::relu1();
  return function == CellFunction::relu6 ? Activation::relu6() : Activation::none();
}

float apply(CellFunction function, float value) {
  if (function == CellFunction::tanh) return std::tanh(value);
  if (function == CellFunction::logistic) return 1 / (1 + std::exp(-value));
  return bounds_of(function).apply(value);
}

Sequence Sequence::of(Traversal traversal, const Shape& x, std::int64_t width) {
  require(x.rank() == 2 || x.rank() == 3, "the input must have 2 or 3 axes, got {}", x);
  require(x.back() == width, "the weights expect rows of {}, but the input is {}", width, x);
  if (x.rank() == 2) return {traversal, 1, x[0], width};
  return {traversal, x[traversal.time_major ? 0 : 1], x[traversal.time_major ? 1 : 0], width};
}

void Sequence::check_lengths(const std::int32_t* lengths) const {
  for (std::int64_t item = 0; lengths != nullptr && item < batch; ++item) {
    if (lengths[item] < 0 || lengths[item] > steps) {
      fail(ErrorKind::bad_input, "sequence {} has length {}; it must be from 0 to {}", item,
           lengths[item], steps);
    }
  }
}

Shape with_width(Shape x, std::int64_t width) {
  x[x.rank() - 1] = width;
  return x;
}

void start_state(const Operand& initial, const Result& state) {
  if (initial.present()) {
    copy_bytes(state.data, initial.data, state.bytes());
  } else {
    // Only 8-bit states have a zero point.
    std::fill_n(state.as<std::byte>(), state.bytes(),
                static_cast<std::byte>(state.type->zero_point()));
  }
}

float dot_product(const float* a, const float* b, std::int64_t count) {
  double sum = 0;
  for (std::int64_t index = 0; index < count; ++index) sum += double{a[index]} * b[index];
  return static_cast<float>(sum);
}

}  // namespace ranvier::ops
