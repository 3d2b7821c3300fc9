#include "ops/recurrence.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

// `next` receives the new h. `c` changes in place.
void step_cell(const Recurrence& op, Operands inputs, const float* sums, const float* h, float* c,
               float* next) {
  using enum Recurrence::Cell;
  const std::int64_t units = inputs[Recurrence::weights].shape[1];
  const auto fed_back = [&](std::int64_t row, const float* state) {
    return dot_product(state, inputs[Recurrence::weights].as<float>() + row * units, units) +
           element_or_zero(optional_operand(inputs, Recurrence::bias), row);
  };
  const auto squash = [&](std::size_t function, float sum) {
    return op.functions[function](op.clip.apply(sum));
  };
  const auto gate = [&](std::int64_t row, float cell = 0) {
    const float peephole = element_or_zero(optional_operand(inputs, Recurrence::peepholes), row);
    return squash(0, sums[row] + fed_back(row, h) + peephole * cell);
  };
  std::vector<float> reset_h;
  for (std::int64_t unit = 0; op.cell == gru && unit < units; ++unit) {
    reset_h.push_back(gate(units + unit) * h[unit]);
  }
  for (std::int64_t unit = 0; unit < units; ++unit) {
    const std::int64_t last = (op.gates() - 1) * units + unit;
    if (op.cell == plain) {
      next[unit] = gate(unit);
    } else if (op.is_lstm()) {
      const float admitted = gate(unit, c[unit]);
      const float kept = op.cell == lstm ? gate(2 * units + unit, c[unit]) : 1 - admitted;
      c[unit] = kept * c[unit] + admitted * squash(1, sums[last] + fed_back(last, h));
      next[unit] = gate(units + unit, c[unit]) * op.functions[2](c[unit]);
    } else {
      const float past =
          op.cell == gru ? fed_back(last, reset_h.data()) : gate(units + unit) * fed_back(last, h);
      const float kept = gate(unit);
      next[unit] = kept * h[unit] + (1 - kept) * squash(1, sums[last] + past);
    }
  }
}

}  // namespace

float Recurrence::Function::operator()(float x) const {
  if (is_softsign) return x / (1 + std::abs(x));
  return x <= threshold && std::isfinite(threshold) ? 0 : outer * core.apply(inner * x + shift);
}

std::optional<CellFunction> Recurrence::Function::as_cell_function() const {
  if (is(Unary::Function::tanh)) return CellFunction::tanh;
  if (is(Unary::Function::logistic)) return CellFunction::logistic;
  if (is(Unary::Function::clamp) && core.bounds == Activation::relu()) return CellFunction::relu;
  return std::nullopt;
}

void Recurrence::check(const Signature& signature) const {
  signature.expect_inputs(2, is_lstm() ? 5 : 3);
  signature.expect_outputs(is_lstm() ? 3 : 2);
  clip.check();
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    if (!signature.has_input(index)) continue;
    expect_dtype(format_text("input {}", index), signature.input(index),
                 {index == lengths ? DataType::int32 : DataType::float32});
  }
  for (const TensorType* type : signature.outputs) {
    expect_dtype("an output", *type, {DataType::float32});
  }
}

std::vector<Shape> Recurrence::infer(Operands inputs) const {
  expect_rank("the recurrent weights", inputs[weights], 2);
  const std::int64_t units = inputs[weights].shape[1];
  const std::int64_t rows = checked_multiply(gates(), units);
  const Shape state{Sequence::of(traversal, inputs[sums].shape, rows).batch, units};
  expect_shape("the recurrent weights", inputs[weights], {rows, units});
  expect_shape("the recurrent bias", optional_operand(inputs, bias), {rows});
  expect_shape("the output state", optional_operand(inputs, h), state);
  expect_shape("the lengths", optional_operand(inputs, lengths), {state[0]});
  expect_shape("the cell state", optional_operand(inputs, c), state);
  expect_shape("the peepholes", optional_operand(inputs, peepholes), {3 * units});
  std::vector<Shape> shapes(is_lstm() ? 3 : 2, state);
  shapes[0] = with_width(inputs[sums].shape, units);
  return shapes;
}

void Recurrence::evaluate(Operands inputs, Results outputs,
                          const Evaluation& /*evaluation*/) const {
  const std::int64_t units = inputs[weights].shape[1];
  start_state(optional_operand(inputs, h), outputs[1]);
  if (is_lstm()) start_state(optional_operand(inputs, c), outputs[2]);
  const auto y = [&](std::int64_t row) { return outputs[0].as<float>() + row * units; };
  const auto step = [&](std::int64_t item, std::int64_t row) {
    float* state = outputs[1].as<float>() + item * units;
    step_cell(*this, inputs, inputs[sums].as<float>() + row * gates() * units, state,
              is_lstm() ? outputs[2].as<float>() + item * units : nullptr, y(row));
    std::copy_n(y(row), units, state);
  };
  Sequence::of(traversal, inputs[sums].shape, gates() * units)
      .walk(optional_operand(inputs, lengths).as<std::int32_t>(), step,
            [&](std::int64_t row) { std::fill_n(y(row), units, 0); });
}

std::int64_t Recurrence::multiply_adds(Operands inputs, const Shape& output) {
  return checked_multiply(output.elements(), inputs[weights].shape[0]);
}

}  // namespace ranvier::ops
