#include "ops/concat.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

void check_joined(const Signature& signature) {
  signature.expect_inputs(std::max<std::size_t>(signature.inputs.size(), 1));
  signature.expect_outputs(1);
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    expect_dtype("input " + std::to_string(index), signature.input(index),
                 {signature.output().dtype});
  }
}

// Each input is rows made of its axes from `axis` on, which lie side by side in the output.
Moves join_rows(Operands inputs, std::size_t axis) {
  const auto row_of = [&](const Operand& x) { return x.shape.elements(axis, x.shape.rank()); };
  std::int64_t output_row = 0;
  for (const Operand& input : inputs) output_row += row_of(input);
  Moves moves;
  std::int64_t to = 0;
  for (const Operand& input : inputs) {
    const std::int64_t row = row_of(input);
    moves.push_back({.axes = {{input.shape.elements(0, axis), row, output_row}, {row, 1, 1}},
                     .to = to,
                     .input = moves.size()});
    to += row;
  }
  return moves;
}

}  // namespace

void Concat::check(const Signature& signature) const {
  check_joined(signature);
  const TensorType& output = signature.output();
  for (const TensorType* input : signature.inputs) {
    if (needs_rescale(*input, output) &&
        !(input->is_quantized_8bit() && output.is_quantized_8bit())) {
      fail(ErrorKind::unsupported,
           "an input is {} and the output {}; only 8-bit tensors with one scale may differ", *input,
           output);
    }
  }
}

Shape Concat::infer(Operands inputs) const {
  const std::size_t joined = resolve_axis(axis, inputs[0].shape.rank());
  Shape output = inputs[0].shape;
  for (const Operand& input : inputs.subspan(1)) {
    Shape expected = output;
    expected[joined] = input.shape[joined];
    require(input.shape == expected, "inputs {} and {} may differ only along axis {}",
            inputs[0].shape, input.shape, joined);
    output[joined] = checked_add(output[joined], input.shape[joined]);
  }
  return output;
}

Moves Concat::moves(Operands inputs) const {
  return join_rows(inputs, resolve_axis(axis, inputs[0].shape.rank()));
}

void Concat::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  for (const Move& move : moves(inputs)) {
    run_move(move, inputs, outputs);
    if (!needs_rescale(*inputs[move.input].type, *outputs[0].type)) continue;
    const Table table = rescale_table(*inputs[move.input].type, *outputs[0].type);
    for (std::int64_t row = 0; row < move.axes[0].extent; ++row) {
      std::uint8_t* bytes = outputs[0].as<std::uint8_t>() + move.to + row * move.axes[0].to_step;
      for (std::int64_t k = 0; k < move.axes[1].extent; ++k) bytes[k] = table[bytes[k]];
    }
  }
}

bool Concat::needs_rescale(const TensorType& input, const TensorType& output) {
  return input.is_quantized() && output.is_quantized() && input != output;
}

Concat::Table Concat::rescale_table(const TensorType& input, const TensorType& output) {
  // Only uint8 has a rule in TensorFlow Lite. Like Android, we shift int8 to that and back.
  const int shift = input.dtype == DataType::int8 ? 128 : 0;
  const float scale = input.scale() * (1.0F / output.scale());
  const float bias = static_cast<float>(-(input.zero_point() + shift)) * scale;
  Table table{};
  for (int stored = 0; stored < 256; ++stored) {
    const float value = std::round(static_cast<float>(stored) * scale + bias) +
                        static_cast<float>(output.zero_point() + shift);
    const int bounded = value > 0 ? static_cast<int>(std::min(value, 255.0F)) : 0;  // NaN too
    table[static_cast<std::size_t>(stored ^ shift)] = static_cast<std::uint8_t>(bounded ^ shift);
  }
  return table;
}

void Stack::check(const Signature& signature) const { check_joined(signature); }

Shape Stack::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  for (const Operand& input : inputs) {
    require(input.shape == x, "the inputs must have one shape, got {} and {}", x, input.shape);
  }
  const std::size_t place = resolve_axis(axis, x.rank() + 1);
  Shape output(std::span(x.begin(), place));
  output.push_back(std::ssize(inputs));
  for (std::size_t rest = place; rest < x.rank(); ++rest) output.push_back(x[rest]);
  return output;
}

Moves Stack::moves(Operands inputs) const {
  return join_rows(inputs, resolve_axis(axis, inputs[0].shape.rank() + 1));
}

void Stack::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

}  // namespace ranvier::ops
