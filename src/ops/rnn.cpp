#include "ops/rnn.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

// Both layers have five float inputs, of which two are optional, and two float outputs.
void check_floats(const Signature& signature) {
  constexpr const char* roles[] = {"the input", "the first weight matrix",
                                   "the second weight matrix", "the bias", "the state"};
  signature.expect_outputs(2);
  for (std::size_t index = 0; index < std::size(roles); ++index) {
    if (signature.has_input(index)) {
      expect_dtype(roles[index], signature.input(index), {DataType::float32});
    }
  }
  expect_dtype("the output", signature.output(0), {DataType::float32});
  expect_dtype("the final state", signature.output(1), {DataType::float32});
}

}  // namespace

void Rnn::check(const Signature& signature) const {
  signature.expect_inputs(3, 3);
  check_floats(signature);
  if (signature.has_input(lengths)) {
    expect_dtype("the list of lengths", signature.input(lengths), {DataType::int32});
  }
}

void Rnn::check_weights(Operands inputs) {
  expect_rank("the weights", inputs[weights], 2);
  const std::int64_t units = inputs[weights].shape[0];
  expect_shape("the recurrent weights", inputs[recurrent_weights], {units, units});
  expect_shape("the bias", optional_operand(inputs, bias), {units});
}

std::vector<Shape> Rnn::infer(Operands inputs) const {
  check_weights(inputs);
  const std::int64_t units = inputs[weights].shape[0];
  const Sequence sequence = Sequence::of(traversal, inputs[x].shape, inputs[weights].shape[1]);
  expect_shape("the state", optional_operand(inputs, state), {sequence.batch, units});
  expect_shape("the lengths", optional_operand(inputs, lengths), {sequence.batch});
  return {with_width(inputs[x].shape, units), {sequence.batch, units}};
}

void Rnn::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const std::int64_t units = inputs[weights].shape[0];
  const std::int64_t width = inputs[weights].shape[1];
  start_state(optional_operand(inputs, state), outputs[1]);
  const auto step = [&](std::int64_t item, std::int64_t row) {
    float* h = outputs[1].as<float>() + item * units;
    float* y = outputs[0].as<float>() + row * units;
    for (std::int64_t unit = 0; unit < units; ++unit) {
      const float sum = dot_product(inputs[x].as<float>() + row * width,
                                    inputs[weights].as<float>() + unit * width, width) +
                        dot_product(h, inputs[recurrent_weights].as<float>() + unit * units, units);
      y[unit] = apply(function, sum + element_or_zero(optional_operand(inputs, bias), unit));
    }
    std::copy_n(y, units, h);
  };
  Sequence::of(traversal, inputs[x].shape, width)
      .walk(optional_operand(inputs, lengths).as<std::int32_t>(), step,
            [&](std::int64_t row) { std::fill_n(outputs[0].as<float>() + row * units, units, 0); });
}

std::int64_t Rnn::multiply_adds(Operands inputs, const Shape& output) const {
  return checked_multiply(output.elements(), inputs[x].shape.back() + output.back());
}

void Svdf::check(const Signature& signature) const {
  signature.expect_inputs(3, 2);
  check_floats(signature);
  require(rank > 0, "the rank must be positive, got {}", rank);
}

void Svdf::check_weights(Operands inputs) const {
  expect_rank("the feature weights", inputs[feature_weights], 2);
  expect_rank("the time weights", inputs[time_weights], 2);
  const std::int64_t filters = inputs[feature_weights].shape[0];
  const Shape& time = inputs[time_weights].shape;
  require(filters % rank == 0, "{} filters do not divide into units of rank {}", filters, rank);
  require(time[0] == filters && time[1] > 0,
          "the time weights must be [{},memory] with a memory of 1 or more, got {}", filters, time);
  expect_shape("the bias", optional_operand(inputs, bias), {filters / rank});
}

std::vector<Shape> Svdf::infer(Operands inputs) const {
  check_weights(inputs);
  expect_rank("the input", inputs[x], 2);
  const Shape& features = inputs[feature_weights].shape;
  const std::int64_t batch = Sequence::of({}, inputs[x].shape, features[1]).batch;
  const Shape state_shape{batch, inputs[time_weights].shape.elements()};
  expect_shape("the state", optional_operand(inputs, state), state_shape);
  return {{batch, features[0] / rank}, state_shape};
}

void Svdf::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const std::int64_t width = inputs[x].shape[1];
  const std::int64_t units = outputs[0].shape[1];
  const std::int64_t memory = inputs[time_weights].shape[1];
  start_state(optional_operand(inputs, state), outputs[1]);
  auto* y = outputs[0].as<float>();
  auto* history = outputs[1].as<float>();
  for (std::int64_t item = 0; item < inputs[x].shape[0]; ++item) {
    for (std::int64_t unit = 0; unit < units; ++unit) {
      float sum = 0;
      for (std::int64_t filter = unit * rank; filter < (unit + 1) * rank; ++filter) {
        history[memory - 1] =
            dot_product(inputs[x].as<float>() + item * width,
                        inputs[feature_weights].as<float>() + filter * width, width);
        sum += dot_product(history, inputs[time_weights].as<float>() + filter * memory, memory);
        std::copy(history + 1, history + memory, history);
        history[memory - 1] = 0;
        history += memory;
      }
      *y++ = apply(function, sum + element_or_zero(optional_operand(inputs, bias), unit));
    }
  }
}

std::int64_t Svdf::multiply_adds(Operands inputs, const Shape& output) const {
  return checked_multiply(
      output[0], inputs[feature_weights].shape.elements() + inputs[time_weights].shape.elements());
}

}  // namespace ranvier::ops
