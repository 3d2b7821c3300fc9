#include "ops/reduce.h"

#include <bit>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "ops/broadcast.h"
#include "ops/int16.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

Shape reduced_shape(const Shape& x, Reduce::Axes axes, bool keep_axes) {
  Shape shape;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (!axes[axis] || keep_axes) shape.push_back(axes[axis] ? 1 : x[axis]);
  }
  return shape;
}

// Floats are folded in double, so that the reference is the more accurate side of a comparison.
template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;

template <class T>
Wide<T> identity(Reduce::Function function) {
  using Limits = std::numeric_limits<T>;
  if (function == Reduce::Function::min)
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (function == Reduce::Function::max)
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  return function == Reduce::Function::product || function == Reduce::Function::all ? 1 : 0;
}

template <class W>
W fold(Reduce::Function function, W total, W value) {
  switch (function) {
    case Reduce::Function::mean:
    case Reduce::Function::sum:
      return static_cast<W>(wrapping(total) + wrapping(value));
    case Reduce::Function::product:
      return static_cast<W>(wrapping(total) * wrapping(value));
    case Reduce::Function::min:
      return minimum(total, value);
    case Reduce::Function::max:
      return maximum(total, value);
    case Reduce::Function::any:
      return total != 0 || value != 0;
    case Reduce::Function::all:
      return total != 0 && value != 0;
  }
  return total;
}

template <class T>
void reduce(const Reduce& op, Operands inputs, const Result& y, Rounding rounding) {
  const Operand& x = inputs[0];
  const Shape kept = reduced_shape(x.shape, Reduce::reduced_axes(inputs), true);
  const std::int64_t elements = x.shape.elements();
  std::vector<Wide<T>> totals(static_cast<std::size_t>(kept.elements()), identity<T>(op.function));
  for (std::int64_t index = 0; index < elements; ++index) {
    Wide<T>& total = totals[static_cast<std::size_t>(broadcast_source(index, x.shape, kept))];
    total = fold<Wide<T>>(op.function, total, x.as<T>()[index]);
  }
  const std::int64_t count = elements / kept.elements();
  T* output = y.as<T>();
  if constexpr (sizeof(T) <= 2) {
    if (op.function == Reduce::Function::mean || op.function == Reduce::Function::sum) {
      const Rescale rescale = op.rescale(*x.type, *y.type, count);
      const IntegerRange range = range_of(y.dtype());
      for (const std::int64_t total : totals) {
        const std::int64_t value =
            rescale.apply(wrap_to_int32(total - count * x.type->zero_point()), rounding);
        *output++ = static_cast<T>(std::clamp(value + y.type->zero_point(), range.min, range.max));
      }
      return;
    }
  }
  const bool divides =
      op.function == Reduce::Function::mean && (count > 0 || std::is_floating_point_v<T>);
  for (const Wide<T> total : totals) {
    *output++ = static_cast<T>(divides ? total / static_cast<Wide<T>>(count) : total);
  }
}

std::size_t only_axis(Operands inputs) {
  require(inputs[1].shape.elements() == 1, "expects one axis, got a tensor of shape {}",
          inputs[1].shape);
  return resolve_axis(inputs[1].integers()[0], inputs[0].shape.rank());
}

// Booleans are read as bytes, since any byte but zero is true.
template <class Visitor>
void with_stored_type(DataType type, const Visitor& visitor) {
  dispatch<float, double, std::int8_t, std::uint8_t, std::int16_t, std::int32_t, std::int64_t>(
      type == DataType::boolean ? DataType::uint8 : type, visitor);
}

}  // namespace

void Reduce::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(1, 1);
  signature.expect_outputs(1);
  if (signature.has_input(1)) expect_dtype("the list of axes", signature.input(1), {int32, int64});
  const TensorType& x = signature.input(0);
  if (function == Reduce::Function::any || function == Reduce::Function::all) {
    expect_dtype("the input", x, {boolean});
  } else if (function == Reduce::Function::product) {
    expect_dtype("the input", x, {float32, float64, int32, int64});
  } else if (!is_quantized_int16(x)) {
    expect_dtype("the input", x, {float32, float64, int8, uint8, int32, int64});
  }
  if (size_of(x.dtype) <= 2 &&
      (function == Reduce::Function::mean || function == Reduce::Function::sum)) {
    expect_dtype("the output", signature.output(), {x.dtype});
    expect_per_tensor("the input", x);
    expect_per_tensor("the output", signature.output());
  } else {
    expect_same_meaning("the output", signature.output(), x);
  }
}

Reduce::Axes Reduce::reduced_axes(Operands inputs) {
  Axes axes;
  if (!optional_operand(inputs, 1).present()) return axes.set();
  for (const std::int64_t axis : inputs[1].integers()) {
    axes.set(resolve_axis(axis, inputs[0].shape.rank()));
  }
  return axes;
}

std::optional<Lines> Reduce::lines(const Shape& x, Axes axes) {
  if (x.elements() == 0) return std::nullopt;
  Lines found{1, 1, 1};
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (axes[axis] && x[axis] > 1 && found.inner > 1) return std::nullopt;
    (axes[axis] ? found.extent : found.extent == 1 ? found.outer : found.inner) *= x[axis];
  }
  return found;
}

Rescale Reduce::rescale(const TensorType& x, const TensorType& y, std::int64_t count) const {
  const double ratio = static_cast<double>(x.scale()) / y.scale();
  if (function == Reduce::Function::sum || count == 0) return Rescale::of(ratio);
  // TensorFlow Lite divides the rounded multiplier by the count, and truncates.
  const FixedPointMultiplier whole = FixedPointMultiplier::of(ratio);
  const int magnitude = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) - 1;
  const int shift = std::min({magnitude, 32, 31 + whole.exponent});
  const auto mantissa = static_cast<std::int32_t>((std::int64_t{whole.mantissa} << shift) / count);
  return {Rescale::of(ratio / static_cast<double>(count)).factor,
          {mantissa, whole.exponent - shift}};
}

Shape Reduce::infer(Operands inputs) const {
  return reduced_shape(inputs[0].shape, reduced_axes(inputs), keep_axes);
}

void Reduce::evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const {
  with_stored_type(inputs[0].dtype(),
                   [&]<class T>(T) { reduce<T>(*this, inputs, outputs[0], evaluation.rounding); });
}

void ArgReduce::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(2);
  signature.expect_outputs(1);
  expect_dtype("the input", signature.input(0),
               {float32, float64, int8, uint8, int16, int32, int64, boolean});
  require(!signature.input(0).is_per_channel(), "the input must have one scale, got {}",
          signature.input(0));
  expect_dtype("the axis", signature.input(1), {int32, int64});
  expect_dtype("the output", signature.output(), {int32, int64});
}

Shape ArgReduce::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::size_t axis = only_axis(inputs);
  const Shape shape = reduced_shape(x, Reduce::Axes().set(axis), keep_axis);
  require(x[axis] > 0 || shape.elements() == 0, "axis {} of {} has no element to choose", axis, x);
  return shape;
}

void ArgReduce::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Shape& shape = inputs[0].shape;
  const std::size_t axis = only_axis(inputs);
  const std::int64_t inner = shape.elements(axis + 1, shape.rank());
  const std::int64_t count = outputs[0].shape.elements();
  with_stored_type(inputs[0].dtype(), [&]<class T>(T) {
    for (std::int64_t index = 0; index < count; ++index) {
      const T* line = inputs[0].as<T>() + index / inner * shape[axis] * inner + index % inner;
      std::int64_t best = 0;
      // NOLINTNEXTLINE(misc-redundant-expression): the first NaN ends the search
      for (std::int64_t at = 1; at < shape[axis] && line[best * inner] == line[best * inner];
           ++at) {
        const T value = line[at * inner];
        const T leader = line[best * inner];
        if (!(function == Function::max ? value <= leader : value >= leader)) best = at;
      }
      if (outputs[0].dtype() == DataType::int32) {
        outputs[0].as<std::int32_t>()[index] = static_cast<std::int32_t>(best);
      } else {
        outputs[0].as<std::int64_t>()[index] = best;
      }
    }
  });
}

}  // namespace ranvier::ops
