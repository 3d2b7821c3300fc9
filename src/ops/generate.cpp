#include "ops/generate.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "ops/broadcast.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

Shape listed_shape(const Operand& extents) {
  const Shape shape(extents.integers());
  require(shape.is_static(), "the extents must not be negative, got [{}]", joined(shape, ","));
  return shape;
}

template <class T>
double count_steps(T start, T limit, T step) {
  require(step != 0, "the step must not be 0");
  if (step > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto magnitude = [&](std::uint64_t value) { return step > 0 ? value : 0 - value; };
    const std::uint64_t whole =
        (magnitude(wrapping(limit) - wrapping(start)) - 1) / magnitude(wrapping(step));
    return static_cast<double>(whole) + 1;
  } else {
    return std::ceil((double{limit} - start) / step);
  }
}

// SplitMix64's increment and its mixing function.
constexpr std::uint64_t noise_step = 0x9E3779B97F4A7C15;

std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace

void Broadcast::check(const Signature& signature) { check_mover(signature, 1); }

Shape Broadcast::infer(Operands inputs) {
  return broadcast_shapes(inputs[0].shape, listed_shape(inputs[1]));
}

Moves Broadcast::moves(Operands inputs) {
  const Shape& x = inputs[0].shape;
  const Shape y = infer(inputs);
  const std::size_t added = y.rank() - x.rank();
  std::vector<MoveAxis> axes;
  for (std::size_t axis = 0; axis < y.rank(); ++axis) {
    const bool repeats = axis < added || x[axis - added] == 1;
    axes.push_back({y[axis], repeats ? 0 : step_of(x, axis - added)});
  }
  return {dense_move(std::move(axes))};
}

void Broadcast::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) {
  run_moves(moves(inputs), inputs, outputs);
}

void Arange::check(const Signature& signature) {
  using enum DataType;
  signature.expect_inputs(3);
  signature.expect_outputs(1);
  expect_dtype("the output", signature.output(), {float32, float64, int32, int64});
  for (const TensorType* input : signature.inputs) {
    expect_dtype("each input", *input, {signature.output().dtype});
  }
}

Shape Arange::infer(Operands inputs) {
  for (const Operand& input : inputs) {
    require(input.shape.elements() == 1, "each input must be one element, got shape {}",
            input.shape);
  }
  double count = 0;
  dispatch<float, double, std::int32_t, std::int64_t>(inputs[0].dtype(), [&]<class T>(T) {
    count = count_steps(*inputs[0].as<T>(), *inputs[1].as<T>(), *inputs[2].as<T>());
  });
  require(count < 0x1p48, "the range has too many elements: {}", count);
  return {static_cast<std::int64_t>(count)};
}

void Arange::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) {
  dispatch<float, double, std::int32_t, std::int64_t>(inputs[0].dtype(), [&]<class T>(T) {
    const auto start = wrapping(*inputs[0].as<T>());
    const auto step = wrapping(*inputs[2].as<T>());
    for (std::int64_t index = 0; index < outputs[0].shape[0]; ++index) {
      outputs[0].as<T>()[index] = static_cast<T>(start + static_cast<decltype(step)>(index) * step);
    }
  });
}

void Positions::check(const Signature& signature) {
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  expect_dtype("the output", signature.output(), {DataType::int64});
}

Shape Positions::infer(Operands inputs) const {
  Shape shape = inputs[0].shape;
  const std::size_t along = resolve_axis(axis, shape.rank());
  for (std::size_t other = 0; other < shape.rank(); ++other) {
    if (other != along) shape[other] = 1;
  }
  return shape;
}

void Positions::evaluate(Operands /*inputs*/, Results outputs, const Evaluation& /*evaluation*/) {
  auto* y = outputs[0].as<std::int64_t>();
  std::iota(y, y + outputs[0].shape.elements(), std::int64_t{0});
}

void Noise::check(const Signature& signature) {
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  expect_indices(signature, 0);
  expect_dtype("the output", signature.output(), {DataType::float32});
}

Shape Noise::infer(Operands inputs) { return listed_shape(inputs[0]); }

void Noise::evaluate(Operands /*inputs*/, Results outputs, const Evaluation& /*evaluation*/) const {
  const auto count = static_cast<std::size_t>(outputs[0].shape.elements());
  std::uint64_t state = stream->fetch_add(count * noise_step, std::memory_order_relaxed);
  for (float& value : std::span(outputs[0].as<float>(), count)) {
    const std::uint64_t bits = scrambled(state += noise_step);
    value = static_cast<float>(bits >> 40) * 0x1p-24F;
    if (distribution == Distribution::normal) {  // Box and Muller's method.
      const float turn = static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F;
      value = std::sqrt(-2 * std::log(1 - value)) * std::cos(2 * std::numbers::pi_v<float> * turn);
    }
  }
}

}  // namespace ranvier::ops
