#include "ops/move.h"

#include <cstring>
#include <utility>

#include "base/error.h"

namespace ranvier::ops {
namespace {

template <std::int64_t size>
void copy_box(std::span<const MoveAxis> axes, const std::byte* from, std::byte* to) {
  const auto [extent, from_step, to_step] = axes.empty() ? MoveAxis{} : axes.front();
  if (axes.size() > 1) {
    for (std::int64_t index = 0; index < extent; ++index) {
      copy_box<size>(axes.subspan(1), from + index * from_step * size, to + index * to_step * size);
    }
  } else if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(extent * size));
  } else {
#pragma GCC unroll 4
    for (std::int64_t index = 0; index < extent; ++index) {
      std::memcpy(to + index * to_step * size, from + index * from_step * size, size);
    }
  }
}

}  // namespace

std::int64_t Move::elements() const {
  std::int64_t product = 1;
  for (const MoveAxis& axis : axes) product *= axis.extent;
  return product;
}

Move dense_move(std::vector<MoveAxis> axes, std::int64_t from) {
  std::int64_t step = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->to_step = step;
    step *= axis->extent;
  }
  return {std::move(axes), from};
}

Moves nest_moves(const Moves& outer, const Moves& inner) {
  Moves nested;
  for (const Move& around : outer) {
    for (const Move& within : inner) {
      if (within.elements() == 0) continue;
      Move& move = nested.emplace_back(around);
      move.axes.insert(move.axes.end(), within.axes.begin(), within.axes.end());
      move.from += within.from;
      move.to += within.to;
    }
  }
  return nested;
}

void store_zero(const TensorType& type, void* element) {
  if (type.is_per_channel()) {
    fail(ErrorKind::unsupported, "no one element stands for zero in {}", type);
  }
  const std::int64_t value = is_floating(type.dtype) ? 0 : type.zero_point();
  std::memcpy(element, &value, size_of(type.dtype));  // Every target is little-endian.
}

void run_move(const Move& move, Operands inputs, Results outputs) {
  if (move.elements() == 0) return;
  const Result& output = outputs[move.output];
  const auto size = static_cast<std::int64_t>(size_of(output.dtype()));
  std::int64_t zero = 0;
  if (move.input == Move::zero) store_zero(*output.type, &zero);
  const void* source = move.input == Move::zero ? &zero : inputs[move.input].data;
  std::span axes(move.axes);
  while (!axes.empty() && axes.back().extent == 1) axes = axes.first(axes.size() - 1);
  const auto copy = size == 1   ? copy_box<1>
                    : size == 2 ? copy_box<2>
                    : size == 4 ? copy_box<4>
                                : copy_box<8>;
  copy(axes, static_cast<const std::byte*>(source) + move.from * size,
       output.as<std::byte>() + move.to * size);
}

void run_moves(const Moves& moves, Operands inputs, Results outputs) {
  for (const Move& move : moves) run_move(move, inputs, outputs);
}

void check_mover(const Signature& signature, std::size_t required, std::size_t optional) {
  signature.expect_inputs(1 + required, optional);
  signature.expect_outputs(1);
  expect_dtype("the output", signature.output(), {signature.input(0).dtype});
  for (std::size_t index = 1; index < signature.inputs.size(); ++index) {
    expect_indices(signature, index);
  }
}

void expect_indices(const Signature& signature, std::size_t index) {
  if (signature.has_input(index)) {
    expect_dtype("input " + std::to_string(index), signature.input(index),
                 {DataType::int32, DataType::int64});
  }
}

std::vector<std::int64_t> integers_of(std::string_view role, const Operand& operand,
                                      std::size_t count) {
  require(std::cmp_equal(operand.shape.elements(), count), "{} must have {} elements, got shape {}",
          role, count, operand.shape);
  return operand.integers();
}

std::vector<bool> named_axes(std::span<const std::int64_t> axes, std::size_t rank) {
  std::vector<bool> named(rank);
  for (const std::int64_t axis : axes) named[resolve_axis(axis, rank)] = true;
  return named;
}

}  // namespace ranvier::ops
