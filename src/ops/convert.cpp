#include "ops/convert.h"

#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "base/buffer.h"
#include "base/error.h"
#include "base/float16.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

// Elements pass through the widest type of their kind, which keeps the pairs of types few.
template <class Wide>
void widen(const Operand& x, std::int64_t first, std::span<Wide> wide) {
  const auto read = [&]<class T>(T) {
    using Plain = std::conditional_t<std::is_same_v<T, Float16>, float, T>;
    std::ranges::transform(std::span(x.as<T>() + first, wide.size()), wide.begin(),
                           [](T value) { return static_cast<Wide>(static_cast<Plain>(value)); });
  };
  if constexpr (std::is_floating_point_v<Wide>) {
    dispatch<float, Float16, double>(x.dtype(), read);
  } else if (x.dtype() == DataType::boolean) {
    read(std::uint8_t{});
    for (Wide& value : wide) value = value != 0;
  } else {
    dispatch<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
             std::int64_t, std::uint64_t>(x.dtype(), read);
  }
}

template <class T, class Wide>
T narrowed(Wide value, bool saturates) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<T, Float16>) {
    return Float16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else if constexpr (std::is_floating_point_v<Wide>) {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<Wide>(Limits::max())) return Limits::max();
    return value <= static_cast<Wide>(Limits::min()) ? Limits::min() : static_cast<T>(value);
  } else {
    if (!saturates || std::in_range<T>(value)) return static_cast<T>(value);
    return value > 0 ? Limits::max() : Limits::min();
  }
}

template <class Wide>
void narrow(std::span<const Wide> wide, const Result& y, std::int64_t first, bool saturates) {
  dispatch<float, Float16, double, bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
           std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>(y.dtype(), [&]<class T>(T) {
    std::ranges::transform(wide, y.as<T>() + first,
                           [&](Wide value) { return narrowed<T>(value, saturates); });
  });
}

// Passes the elements, as `Wide` and in their order, through `map`. It takes a few at a time, since
// wide copies of a model's weights would take 16 times their memory.
template <class Wide, class Map>
void convert(const Operand& x, const Result& y, bool saturates, Map map) {
  using Mapped = std::invoke_result_t<Map, Wide>;
  constexpr std::int64_t block = 256;
  std::array<Wide, block> wide{};
  std::array<Mapped, block> mapped{};
  for (std::int64_t first = 0, count = x.shape.elements(); first < count; first += block) {
    const auto taken = static_cast<std::size_t>(std::min(block, count - first));
    widen(x, first, std::span(wide.data(), taken));
    for (std::size_t at = 0; at < taken; ++at) mapped[at] = map(wide[at]);
    narrow<Mapped>({mapped.data(), taken}, y, first, saturates);
  }
}

// The scale and the zero point of each element in turn.
class ChannelWalk {
 public:
  ChannelWalk(const TensorType& type, const Shape& shape) : type_(&type) {
    check_channels(type, shape);
    run_ = shape.elements(type.is_per_channel() ? type.quantization.axis + 1 : 0, shape.rank());
  }

  std::pair<float, std::int64_t> next() {
    if (left_-- == 0) {
      current_ = {type_->scale(channel_), type_->zero_point(channel_)};
      if (++channel_ >= std::ssize(type_->quantization.scales)) channel_ = 0;
      left_ = run_ - 1;
    }
    return current_;
  }

 private:
  const TensorType* type_;
  std::int64_t run_;
  std::int64_t left_ = 0;
  std::int64_t channel_ = 0;
  std::pair<float, std::int64_t> current_;
};

void quantize(const Operand& x, const Result& y, Rounding rounding) {
  convert<double>(x, y, true,
                  [rounding, walk = ChannelWalk(*y.type, y.shape)](double real) mutable {
                    const auto [scale, zero_point] = walk.next();
                    return round_real(static_cast<float>(real) / scale, rounding) + zero_point;
                  });
}

void dequantize(const Operand& x, const Result& y) {
  convert<std::int64_t>(x, y, true,
                        [walk = ChannelWalk(*x.type, x.shape)](std::int64_t stored) mutable {
                          const auto [scale, zero_point] = walk.next();
                          return static_cast<double>(stored - zero_point) * scale;
                        });
}

// Whole models' weights come this way. With a fixed count, the compiler uses vectors.
void widen_all(const Float16* __restrict x, std::int64_t count, float* __restrict y) {
  constexpr std::int64_t run = 16;
  for (; count >= run; count -= run, x += run, y += run) {
    for (std::int64_t at = 0; at < run; ++at) y[at] = widen_float16_bits(x[at].bits);
  }
  for (std::int64_t at = 0; at < count; ++at) y[at] = widen_float16_bits(x[at].bits);
}

void requantize(const Operand& x, const Result& y, Rounding rounding) {
  const Requantizer requantizer(*x.type, *y.type, rounding);
  convert<std::int64_t>(x, y, true, [&](std::int64_t stored) -> std::int64_t {
    return requantizer(static_cast<std::int32_t>(stored));
  });
}

}  // namespace

void Convert::check(const Signature& signature) {
  using enum DataType;
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  const TensorType& x = signature.input(0);
  const TensorType& y = signature.output();
  expect_dtype("the input", x, {float32, float16, int8, uint8, int16, uint16, int32});
  expect_dtype("the output", y, {float32, float16, int8, uint8, int16, uint16});
  require(is_floating(x.dtype) || x.is_quantized(), "the input is {}, but has no scale", x);
  require(is_floating(y.dtype) || y.is_quantized(), "the output is {}, but has no scale", y);
  if (x.is_quantized() && y.is_quantized()) {
    expect_per_tensor("with an integer output, the input", x);
    expect_per_tensor("with an integer input, the output", y);
  }
}

void Convert::evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) {
  const Operand& x = inputs[0];
  const Result& y = outputs[0];
  if (x.type->is_quantized() && y.type->is_quantized()) {
    requantize(x, y, evaluation.rounding);
  } else if (x.type->is_quantized()) {
    dequantize(x, y);
  } else if (y.type->is_quantized()) {
    quantize(x, y, evaluation.rounding);
  } else {
    Cast{}.evaluate(inputs, outputs, evaluation);
  }
}

void Cast::check(const Signature& signature) {
  signature.expect_inputs(1);
  signature.expect_outputs(1);
}

void Cast::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Operand& x = inputs[0];
  const Result& y = outputs[0];
  if (x.dtype() == y.dtype()) {
    copy_bytes(y.data, x.data, x.bytes());
  } else if (x.dtype() == DataType::float16 && y.dtype() == DataType::float32) {
    widen_all(x.as<Float16>(), x.shape.elements(), y.as<float>());
  } else if (is_floating(x.dtype())) {
    convert<double>(x, y, saturates, [](double value) { return value; });
  } else if (x.dtype() == DataType::uint64) {
    convert<std::uint64_t>(x, y, saturates, [](std::uint64_t value) { return value; });
  } else {
    convert<std::int64_t>(x, y, saturates, [](std::int64_t value) { return value; });
  }
}

SharedBytes cast_number(double value, DataType type) {
  const TensorType from{DataType::float64};
  const TensorType to{type};
  Buffer element(size_of(type));
  const Operand operand{&from, {}, &value};
  const Result result{&to, {}, element.data()};
  Cast{}.evaluate({&operand, 1}, {&result, 1}, {});
  return share(std::move(element));
}

void BitCast::check(const Signature& signature) {
  Cast::check(signature);
  const DataType x = signature.input(0).dtype;
  const DataType y = signature.output().dtype;
  require(size_of(x) == size_of(y), "{} and {} differ in size", x, y);
}

void BitCast::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) {
  copy_bytes(outputs[0].data, inputs[0].data, inputs[0].bytes());
}

}  // namespace ranvier::ops
