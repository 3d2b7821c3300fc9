#include "ops/split.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

void check_parts(const Signature& signature, std::size_t count) {
  require(count >= 1, "there must be at least one part");
  signature.expect_outputs(count);
  for (const TensorType* output : signature.outputs) {
    expect_dtype("an output", *output, {signature.input(0).dtype});
  }
}

std::vector<std::int64_t> part_sizes(Operands inputs, std::size_t count) {
  const std::int64_t extent = inputs[0].shape[Split::axis_of(inputs)];
  if (!optional_operand(inputs, 2).present()) {
    const auto parts = static_cast<std::int64_t>(count);
    require(extent % parts == 0, "an extent of {} does not divide into {} equal parts", extent,
            parts);
    std::vector<std::int64_t> equal(count, extent / parts);
    return equal;
  }
  std::vector<std::int64_t> sizes = integers_of("the sizes", inputs[2], count);
  std::int64_t given = 0;
  for (const std::int64_t size : sizes) given = checked_add(given, std::max<std::int64_t>(size, 0));
  const auto negatives = std::ranges::count_if(sizes, [](std::int64_t size) { return size < 0; });
  const auto open = std::ranges::find(sizes, -1);
  require(
      open == sizes.end() ? negatives == 0 && given == extent : negatives == 1 && given <= extent,
      "sizes [{}] do not make up an extent of {}", joined(sizes, ","), extent);
  if (open != sizes.end()) *open = extent - given;
  return sizes;
}

Moves cut_rows(const Shape& x, std::size_t axis, std::span<const std::int64_t> sizes) {
  const std::int64_t inner = step_of(x, axis);
  Moves moves;
  std::int64_t from = 0;
  for (const std::int64_t size : sizes) {
    moves.push_back(dense_move({{x.elements(0, axis), x[axis] * inner}, {size * inner, 1}}, from));
    moves.back().output = moves.size() - 1;
    from += size * inner;
  }
  return moves;
}

}  // namespace

std::size_t Split::axis_of(Operands inputs) {
  return resolve_axis(integers_of("the axis", inputs[1], 1)[0], inputs[0].shape.rank());
}

void Split::check(const Signature& signature) const {
  signature.expect_inputs(2, 1);
  check_parts(signature, count);
  expect_indices(signature, 1);
  expect_indices(signature, 2);
}

std::vector<Shape> Split::infer(Operands inputs) const {
  const std::size_t axis = axis_of(inputs);
  std::vector<Shape> shapes;
  for (const std::int64_t size : part_sizes(inputs, count)) {
    shapes.emplace_back(inputs[0].shape)[axis] = size;
  }
  return shapes;
}

Moves Split::moves(Operands inputs) const {
  return cut_rows(inputs[0].shape, axis_of(inputs), part_sizes(inputs, count));
}

void Split::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void Unstack::check(const Signature& signature) const {
  signature.expect_inputs(1);
  check_parts(signature, count);
}

std::vector<Shape> Unstack::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::size_t dropped = resolve_axis(axis, x.rank());
  require(std::cmp_equal(x[dropped], count),
          "axis {} of input {} must have extent {}, the number of outputs", dropped, x, count);
  Shape part;
  for (std::size_t kept = 0; kept < x.rank(); ++kept) {
    if (kept != dropped) part.push_back(x[kept]);
  }
  std::vector<Shape> shapes(count, part);
  return shapes;
}

Moves Unstack::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  return cut_rows(x, resolve_axis(axis, x.rank()), std::vector<std::int64_t>(count, 1));
}

void Unstack::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

}  // namespace ranvier::ops
