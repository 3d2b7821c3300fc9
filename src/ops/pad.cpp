#include "ops/pad.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

// The input in the middle, and for each axis the two slabs that no outer axis has filled.
Moves constant_moves(const Shape& x, const Shape& y, std::span<const std::int64_t> pads,
                     std::size_t filler) {
  Move middle;
  Move inside{.input = filler};  // The middle along the axes so far, but reading the filler.
  Moves moves;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t before = pads[2 * axis];
    const std::int64_t step = step_of(y, axis);
    const Moves slabs = nest_moves(
        {inside}, {{.axes = {{before * step, 0, 1}}},
                   {.axes = {{pads[2 * axis + 1] * step, 0, 1}}, .to = (before + x[axis]) * step}});
    moves.insert(moves.end(), slabs.begin(), slabs.end());
    middle.axes.push_back({x[axis], step_of(x, axis), step});
    inside.axes.push_back({x[axis], 0, step});
    middle.to = inside.to += before * step;
  }
  moves.push_back(middle);
  return moves;
}

// Along one axis: the end of the input, whole copies of it, and its start.
Moves wrapped_moves(std::int64_t extent, std::int64_t before, std::int64_t after, std::int64_t from,
                    std::int64_t to) {
  const std::int64_t head = before % extent;
  const std::int64_t copies = before / extent + 1 + after / extent;
  return {{{{head, from, to}}, (extent - head) * from, 0},
          {{{copies, 0, extent * to}, {extent, from, to}}, 0, head * to},
          {{{after % extent, from, to}}, 0, (head + copies * extent) * to}};
}

}  // namespace

void Pad::check(const Signature& signature) const {
  signature.expect_inputs(2, mode == Mode::constant ? 1 : 0);
  signature.expect_outputs(1);
  expect_dtype("the output", signature.output(), {signature.input(0).dtype});
  expect_indices(signature, 1);
  if (signature.has_input(2)) {
    expect_dtype("the value to fill with", signature.input(2), {signature.input(0).dtype});
  }
}

Shape Pad::infer(Operands inputs) const {
  Shape output = inputs[0].shape;
  const std::vector<std::int64_t> pads = integers_of("the paddings", inputs[1], 2 * output.rank());
  const Operand& filler = optional_operand(inputs, 2);
  require(!filler.present() || filler.shape.elements() == 1,
          "the value to fill with must be one element, got shape {}", filler.shape);
  for (std::size_t index = 0; index < pads.size(); ++index) {
    const std::int64_t pad = pads[index];
    const std::int64_t extent = inputs[0].shape[index / 2];
    require(pad >= 0, "paddings must not be negative, got [{}]", joined(pads, ","));
    const bool fits = mode == Mode::reflect     ? pad < extent
                      : mode == Mode::symmetric ? pad <= extent
                                                : mode == Mode::constant || extent > 0;
    require(pad == 0 || fits, "axis {} of input {} is too short to supply a padding of {}",
            index / 2, inputs[0].shape, pad);
    output[index / 2] = checked_add(output[index / 2], pad);
  }
  return output;
}

Moves Pad::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape y = infer(inputs);
  const std::vector<std::int64_t> pads = inputs[1].integers();
  if (mode == Mode::constant) {
    return constant_moves(x, y, pads, optional_operand(inputs, 2).present() ? 2 : Move::zero);
  }
  const std::int64_t skipped = mode == Mode::reflect ? 1 : 0;
  Moves moves(1);
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t before = pads[2 * axis];
    const std::int64_t from = step_of(x, axis);
    const std::int64_t to = step_of(y, axis);
    if (mode == Mode::wrap && x[axis] > 0) {
      moves = nest_moves(moves, wrapped_moves(x[axis], before, pads[2 * axis + 1], from, to));
      continue;
    }
    const std::int64_t back = mode == Mode::edge ? 0 : -from;
    moves = nest_moves(moves, {{{{before, back, to}}, -back * (before - 1 + skipped), 0},
                               {{{x[axis], from, to}}, 0, before * to},
                               {{{pads[2 * axis + 1], back, to}},
                                (x[axis] - 1 - skipped) * from,
                                (before + x[axis]) * to}});
  }
  return moves;
}

void Pad::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

}  // namespace ranvier::ops
