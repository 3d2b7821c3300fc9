#include "ops/gather.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/buffer.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "ops/move.h"

namespace ranvier::ops {
namespace {

using Combine = ScatterNd::Combine;

void append_axes(Shape& to, const Shape& from, std::size_t first, std::size_t last) {
  for (std::size_t axis = first; axis < last; ++axis) to.push_back(from[axis]);
}

void expect_shared_batch(const Shape& x, const Shape& indices, std::size_t axes) {
  require(std::equal(x.begin(), x.begin() + axes, indices.begin()),
          "input {} and indices {} must agree on their first {} axes", x, indices, axes);
}

std::size_t shared_axes(const Gather& op, const Shape& indices) {
  const auto rank = static_cast<std::int64_t>(indices.rank());
  require(op.batch_axes >= -rank && op.batch_axes <= rank, "indices {} cannot have {} batch axes",
          indices, op.batch_axes);
  return static_cast<std::size_t>(op.batch_axes < 0 ? op.batch_axes + rank : op.batch_axes);
}

// The shape of all that the rows of `indices` pick from x.
Shape picked_shape(const Shape& x, const Shape& indices, std::size_t batch_axes) {
  require(indices.rank() > batch_axes && x.rank() >= batch_axes &&
              std::cmp_less_equal(indices.back(), x.rank() - batch_axes),
          "the rows of indices {} do not address input {} after {} batch axes", indices, x,
          batch_axes);
  expect_shared_batch(x, indices, batch_axes);
  Shape picked;
  append_axes(picked, indices, 0, indices.rank() - 1);
  append_axes(picked, x, batch_axes + static_cast<std::size_t>(indices.back()), x.rank());
  return picked;
}

// Calls `visit(element of x, element of the picked, count)` for each row of the indices.
template <class Visit>
void visit_picked(Operands inputs, std::size_t batch_axes, NegativeIndices negatives,
                  const Visit& visit) {
  const Shape& x = inputs[0].shape;
  const Shape& shape = inputs[1].shape;
  const std::vector<std::int64_t> indices = inputs[1].integers();
  const std::size_t last = batch_axes + static_cast<std::size_t>(shape.back());
  const std::int64_t count = x.elements(last, x.rank());
  const std::int64_t batch_rows = shape.elements(batch_axes, shape.rank() - 1);
  auto index = indices.begin();
  for (std::int64_t row = 0; row < shape.elements(0, shape.rank() - 1); ++row) {
    std::int64_t part = row / batch_rows;
    for (std::size_t axis = batch_axes; axis < last; ++axis) {
      part = part * x[axis] + resolve_index(*index++, x[axis], negatives);
    }
    visit(part * count, row * count, count);
  }
}

void copy_elements(const Result& to, std::int64_t to_element, const Operand& from,
                   std::int64_t from_element, std::int64_t count) {
  const auto size = static_cast<std::int64_t>(size_of(to.dtype()));
  copy_bytes(to.as<std::byte>() + to_element * size, from.as<std::byte>() + from_element * size,
             static_cast<std::size_t>(count * size));
}

template <class T>
T combined(Combine combine, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if (combine == Combine::add) return static_cast<T>(Wide(a) + Wide(b));
  if (combine == Combine::subtract) return static_cast<T>(Wide(a) - Wide(b));
  if (combine == Combine::multiply) return static_cast<T>(Wide(a) * Wide(b));
  if (std::isnan(b)) return b;
  return combine == Combine::minimum ? std::min(a, b) : std::max(a, b);
}

template <class T>
T combined_stored(Combine combine, const TensorType& type, T a, T b) {
  if constexpr (std::is_same_v<T, Float16>) {
    return Float16(combined(combine, static_cast<float>(a), static_cast<float>(b)));
  } else {
    if constexpr (sizeof(T) < 4) {
      if (type.is_quantized()) {
        const double scale = type.scale();
        const double real =
            combined(combine, (a - type.zero_point()) * scale, (b - type.zero_point()) * scale);
        return static_cast<T>(std::clamp<double>(std::round(real / scale) + type.zero_point(),
                                                 std::numeric_limits<T>::min(),
                                                 std::numeric_limits<T>::max()));
      }
    }
    return combined(combine, a, b);
  }
}

void apply_updates(Combine combine, const Result& y, std::int64_t in_y, const Operand& updates,
                   std::int64_t in_updates, std::int64_t count) {
  if (combine == Combine::replace) {
    copy_elements(y, in_y, updates, in_updates, count);
    return;
  }
  dispatch<float, Float16, double, std::int8_t, std::uint8_t, std::int16_t, std::int32_t,
           std::int64_t>(y.dtype(), [&]<class T>(T) {
    T* to = y.as<T>() + in_y;
    for (std::int64_t k = 0; k < count; ++k) {
      to[k] = combined_stored(combine, *y.type, to[k], updates.as<T>()[in_updates + k]);
    }
  });
}

// Calls `visit(element of x, element of the indices)` for each index along `axis`.
void visit_elements(Operands inputs, std::int64_t axis,
                    FunctionRef<void(std::int64_t, std::int64_t)> visit) {
  const Shape& x = inputs[0].shape;
  const Shape& shape = inputs[1].shape;
  const std::size_t picked = resolve_axis(axis, x.rank());
  std::int64_t element = 0;
  for (const std::int64_t index : inputs[1].integers()) {
    const std::int64_t position = resolve_index(index, x[picked], NegativeIndices::from_end);
    std::int64_t in_x = 0;
    std::int64_t rest = element;
    std::int64_t step = 1;
    for (std::size_t at = x.rank(); at-- > 0; rest /= shape[at], step *= x[at]) {
      in_x += (at == picked ? position : rest % shape[at]) * step;
    }
    visit(in_x, element++);
  }
}

}  // namespace

void fail_index(std::int64_t index, std::int64_t extent) {
  fail(ErrorKind::bad_input, "index {} is out of range for an extent of {}", index, extent);
}

void Gather::check(const Signature& signature) const { check_mover(signature, 1); }

Shape Gather::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  const std::size_t picked = resolve_axis(axis, x.rank());
  const std::size_t shared = shared_axes(*this, indices);
  require(shared <= picked, "axis {} is among the {} batch axes", picked, shared);
  expect_shared_batch(x, indices, shared);
  Shape output;
  append_axes(output, x, 0, picked);
  append_axes(output, indices, shared, indices.rank());
  append_axes(output, x, picked + 1, x.rank());
  return output;
}

Gather::Extents Gather::extents(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  const std::size_t picked = resolve_axis(axis, x.rank());
  const std::size_t shared = shared_axes(*this, indices);
  return {x.elements(0, shared), x.elements(shared, picked), x[picked], step_of(x, picked),
          indices.elements(shared, indices.rank())};
}

void Gather::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const auto [batches, outer, extent, inner, picks] = extents(inputs);
  const std::vector<std::int64_t> indices = inputs[1].integers();
  for (std::int64_t row = 0; row < batches * outer; ++row) {
    for (std::int64_t pick = 0; pick < picks; ++pick) {
      const std::int64_t index = indices[static_cast<std::size_t>(row / outer * picks + pick)];
      copy_elements(outputs[0], (row * picks + pick) * inner, inputs[0],
                    (row * extent + resolve_index(index, extent, negatives)) * inner, inner);
    }
  }
}

void GatherNd::check(const Signature& signature) const { check_mover(signature, 1); }

Shape GatherNd::infer(Operands inputs) const {
  return picked_shape(inputs[0].shape, inputs[1].shape, batch_axes);
}

void GatherNd::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  visit_picked(inputs, batch_axes, negatives,
               [&](std::int64_t in_x, std::int64_t in_picked, std::int64_t count) {
                 copy_elements(outputs[0], in_picked, inputs[0], in_x, count);
               });
}

void ScatterNd::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(3);
  signature.expect_outputs(1);
  const TensorType& x = signature.input(0);
  expect_indices(signature, 1);
  expect_same_type("like the input, the updates", signature.input(2), x);
  expect_same_type("like the input, the output", signature.output(), x);
  if (combine != Combine::replace) {
    expect_dtype("for arithmetic, the input", x,
                 {float32, float16, float64, int8, uint8, int16, int32, int64});
    if (x.is_quantized()) expect_per_tensor("the input", x);
  }
}

Shape ScatterNd::infer(Operands inputs) const {
  const Shape picked = picked_shape(inputs[0].shape, inputs[1].shape, 0);
  require(inputs[2].shape == picked, "indices {} into input {} need updates of shape {}, got {}",
          inputs[1].shape, inputs[0].shape, picked, inputs[2].shape);
  return inputs[0].shape;
}

void ScatterNd::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Result& y = outputs[0];
  copy_bytes(y.data, inputs[0].data, y.bytes());
  visit_picked(inputs, 0, negatives,
               [&](std::int64_t in_y, std::int64_t in_updates, std::int64_t count) {
                 apply_updates(combine, y, in_y, inputs[2], in_updates, count);
               });
}

void GatherElements::check(const Signature& signature) const { check_mover(signature, 1); }

Shape GatherElements::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  const std::size_t picked = resolve_axis(axis, x.rank());
  for (std::size_t other = 0; other < x.rank(); ++other) {
    require(indices.rank() == x.rank() && (other == picked || indices[other] <= x[other]),
            "indices {} must fit within input {} on every axis but {}", indices, x, picked);
  }
  return indices;
}

void GatherElements::evaluate(Operands inputs, Results outputs,
                              const Evaluation& /*evaluation*/) const {
  visit_elements(inputs, axis, [&](std::int64_t in_x, std::int64_t in_picked) {
    copy_elements(outputs[0], in_picked, inputs[0], in_x, 1);
  });
}

void ScatterElements::check(const Signature& signature) const {
  ScatterNd{combine}.check(signature);
}

Shape ScatterElements::infer(Operands inputs) const {
  require(inputs[2].shape == GatherElements{axis}.infer(inputs),
          "the updates must have the indices' shape {}, got {}", inputs[1].shape, inputs[2].shape);
  return inputs[0].shape;
}

void ScatterElements::evaluate(Operands inputs, Results outputs,
                               const Evaluation& /*evaluation*/) const {
  copy_bytes(outputs[0].data, inputs[0].data, outputs[0].bytes());
  visit_elements(inputs, axis, [&](std::int64_t in_y, std::int64_t in_updates) {
    apply_updates(combine, outputs[0], in_y, inputs[2], in_updates, 1);
  });
}

}  // namespace ranvier::ops
