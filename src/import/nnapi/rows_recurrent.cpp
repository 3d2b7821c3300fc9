#include <algorithm>
#include <utility>

#include "import/nnapi/lowering.h"
#include "ops/concat.h"
#include "ops/lstm.h"
#include "ops/quantized_lstm.h"
#include "ops/rnn.h"

namespace ranvier::nnapi {
namespace {

namespace lstm = ops::lstm;
using Values = std::vector<ValueId>;

ops::CellFunction cell_function(Lowering& op, std::size_t index) {
  using ops::CellFunction;
  switch (const std::int32_t code = op.integer(index)) {
    case 0:
      return CellFunction::identity;
    case 1:
      return CellFunction::relu;
    case 2:
      return CellFunction::relu1;
    case 3:
      return CellFunction::relu6;
    case 4:
      return CellFunction::tanh;
    case 6:
      return CellFunction::logistic;
    default:
      fail(ErrorKind::bad_model, "the activation is {}; it must be 0, 1, 2, 3, 4 or 6", code);
  }
}

void expect_input_rank(Lowering& op, std::size_t rank) {
  require(op.rank(0) == rank, "the input must have {} axes, got {}", rank, op.rank(0));
}

ValueId joined(Lowering& op, Values parts, std::int64_t axis = -1) {
  TensorType type = op.graph().type(parts.front());
  return op.add(ops::Concat{axis}, std::move(parts), std::move(type));
}

// Sets as many outputs as the operation has.
void set_outputs(Lowering& op, const Values& values) {
  for (std::size_t index = 0; index < op.output_count(); ++index) {
    op.set_output(index, values[index]);
  }
}

Values add_layer(Lowering& op, Operator layer, Values inputs, std::size_t output_count) {
  return op.add_many(std::move(layer), std::move(inputs),
                     std::vector<TensorType>(output_count, op.type(0)));
}

// The two layers of a bidirectional operation, as lists of their operators' inputs.
struct BothWays {
  Values forward;
  Values backward;

  // An auxiliary input with weights of its own is the same as wider rows of x and of the weights.
  // `count` weight matrices follow x in a layer's inputs; twice as many follow `aux`.
  void add_auxiliary(Lowering& op, std::size_t aux, std::size_t count) {
    const Values weights = op.tensors(aux + 1, 2 * count);
    if (std::ranges::count(weights, no_value) == std::ssize(weights)) {
      if (op.has(aux)) backward[0] = op.tensor(aux);
      return;
    }
    require(op.has(aux), "there are auxiliary weights, but no auxiliary input");
    forward[0] = backward[0] = joined(op, {op.tensor(0), op.tensor(aux)});
    for (std::size_t index = 0; index < weights.size(); ++index) {
      ValueId& own = (index < count ? forward : backward)[1 + index % count];
      require((own == no_value) == (weights[index] == no_value),
              "auxiliary weights (input {}) must be given exactly where there are input weights",
              aux + 1 + index);
      if (own != no_value) own = joined(op, {own, weights[index]});
    }
  }

  // Each layer has `states` outputs after its first.
  template <class Layer>
  void emit(Lowering& op, Layer layer, std::size_t states, bool merge) {
    const Values ahead = add_layer(op, layer, forward, 1 + states);
    layer.traversal.reverse = true;
    const Values back = add_layer(op, layer, backward, 1 + states);
    Values outputs = merge ? Values{joined(op, {ahead[0], back[0]})} : Values{ahead[0], back[0]};
    require(op.output_count() == outputs.size() || op.output_count() == outputs.size() + 2 * states,
            "there must be {} or {} outputs when merging is {}, got {}", outputs.size(),
            outputs.size() + 2 * states, merge ? "on" : "off", op.output_count());
    outputs.insert(outputs.end(), ahead.begin() + 1, ahead.end());
    outputs.insert(outputs.end(), back.begin() + 1, back.end());
    set_outputs(op, outputs);
  }
};

void lower_rnn(Lowering& op) {
  expect_input_rank(op, 2);
  const Values y_h = add_layer(op, ops::Rnn{{}, cell_function(op, 5)}, op.tensors(0, 5), 2);
  set_outputs(op, {y_h[1], y_h[0]});
}

void lower_sequence_rnn(Lowering& op) {
  expect_input_rank(op, 3);
  const std::int32_t time_major = op.integer(6);
  require(time_major == 0 || time_major == 1, "time_major is {}; it must be 0 or 1", time_major);
  const ops::Rnn layer{{time_major == 1}, cell_function(op, 5)};
  set_outputs(op, add_layer(op, layer, op.tensors(0, 5), 2));
}

void lower_bidirectional_rnn(Lowering& op) {
  expect_input_rank(op, 3);
  const ops::Rnn layer{{op.flag(13)}, cell_function(op, 12)};
  BothWays layers{op.tensors(0, 5), op.tensors(4, 5)};
  layers.backward[0] = op.tensor(0);
  layers.add_auxiliary(op, 9, 1);
  layers.emit(op, layer, 1, op.flag(14));
}

void lower_svdf(Lowering& op) {
  const ops::Svdf layer{op.integer(5), cell_function(op, 6)};
  const Values y_state = add_layer(op, layer, op.tensors(0, 5), 2);
  set_outputs(op, {y_state[1], y_state[0]});
}

// The arguments say where the cell's 17 operands, the two states and the four norms start.
Values lstm_inputs(Lowering& op, std::size_t cell, std::size_t states, std::size_t norms) {
  Values inputs{op.tensor(0)};
  for (std::size_t index = 1; index < lstm::lengths; ++index) {
    inputs.push_back(op.tensor(index < lstm::h    ? cell + index - 1
                               : index <= lstm::c ? states + index - lstm::h
                                                  : norms + index - lstm::norm(lstm::input_gate)));
  }
  require(inputs[lstm::weights(lstm::input_gate)] == no_value ||
              inputs[lstm::bias(lstm::input_gate)] != no_value,
          "the input gate has weights, but no bias");
  return inputs;
}

ops::Lstm float_lstm(Lowering& op, std::size_t first_scalar, bool time_major) {
  return {{time_major},
          cell_function(op, first_scalar),
          op.real(first_scalar + 1),
          op.real(first_scalar + 2)};
}

void lower_lstm(Lowering& op) {
  expect_input_rank(op, 2);
  const Values y_h_c = add_layer(op, float_lstm(op, 20, true), lstm_inputs(op, 1, 18, 23), 3);
  // Only the shape of the scratch output is specified: that of c, once for each gate.
  const ValueId scratch = joined(op, Values(op.has(1) ? 4 : 3, y_h_c[2]));
  set_outputs(op, {scratch, y_h_c[1], y_h_c[2], y_h_c[0]});
}

void lower_sequence_lstm(Lowering& op) {
  expect_input_rank(op, 3);
  set_outputs(op, add_layer(op, float_lstm(op, 20, op.flag(23)), lstm_inputs(op, 1, 18, 24), 3));
}

void lower_bidirectional_lstm(Lowering& op) {
  expect_input_rank(op, 3);
  const ops::Lstm layer = float_lstm(op, 48, op.flag(52));
  BothWays layers{lstm_inputs(op, 1, 35, 53), lstm_inputs(op, 18, 37, 57)};
  layers.add_auxiliary(op, 39, 4);
  layers.emit(op, layer, 2, op.flag(51));
}

void lower_quantized_lstm(Lowering& op) {
  expect_input_rank(op, 2);
  const ops::QuantizedLstm layer{.cell_clip = op.real(24),
                                 .projection_clip = op.real(25),
                                 .sum_scales = {op.real(26), op.real(27), op.real(28), op.real(29)},
                                 .hidden_scale = op.real(31),
                                 .hidden_zero_point = op.integer(30)};
  const Values y_h_c = op.add_many(layer, lstm_inputs(op, 1, 18, 20),
                                   {op.output_type(2), op.output_type(0), op.output_type(1)});
  set_outputs(op, {y_h_c[1], y_h_c[2], y_h_c[0]});
}

void lower_16bit_lstm(Lowering& op) {
  constexpr std::size_t biases = 9;
  Values gates;
  for (const lstm::Gate gate : lstm::gates) {
    for (const std::size_t matrix : {lstm::weights(gate), lstm::recurrent_weights(gate)}) {
      expect_same_type("each weight matrix", op.type(matrix), op.type(1));
    }
    op.expect_bias_scale(0, 1, biases + gate);
    // Android puts the recurrent weights first, although its joined row starts with x.
    gates.push_back(
        joined(op, {op.tensor(lstm::recurrent_weights(gate)), op.tensor(lstm::weights(gate))}));
  }
  const Values h_c = op.add_many(ops::JoinedLstm{},
                                 {op.tensor(0), joined(op, gates, 0),
                                  joined(op, op.tensors(biases, 4)), op.tensor(14), op.tensor(13)},
                                 {op.output_type(1), op.output_type(0)});
  set_outputs(op, {h_c[1], h_c[0]});
}

// The 17 operands of a float LSTM's cell.
#define RANVIER_LSTM_CELL " T? T*3 T? T*3 T?*3 T? T*3 T?*2 "

constexpr OperationRow recurrent_table[] = {
    {"RNN", "F: T*5 i -> T T", lower_rnn},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", "F: T*5 i i -> T {T}", lower_sequence_rnn},
    {"BIDIRECTIONAL_SEQUENCE_RNN", "F: T*9 T?*3 i b b -> T {T {T {T}}}", lower_bidirectional_rnn},
    {"SVDF", "F: T*3 T? T i i -> T T", lower_svdf},
    {"LSTM", "F: T" RANVIER_LSTM_CELL "T T i f f {T?*4} -> T*4", lower_lstm},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", "F: T" RANVIER_LSTM_CELL "T T i f f b T?*4 -> T {T T}",
     lower_sequence_lstm},
    {"BIDIRECTIONAL_SEQUENCE_LSTM",
     "F: T" RANVIER_LSTM_CELL RANVIER_LSTM_CELL "T*4 T?*9 i f f b b T?*8 -> T {T {T*3 {T}}}",
     lower_bidirectional_lstm},
    {"QUANTIZED_LSTM",
     "I8 S8? S8*3 S8? S8*3 S16?*3 I32? I32*3 S8? I32? I8 S16 S16?*4 f32*6 i f32 -> I8 S16 I8",
     lower_quantized_lstm},
    {"QUANTIZED_16BIT_LSTM", "U8*9 I32*4 S16 U8 -> S16 U8", lower_16bit_lstm},
};

#undef RANVIER_LSTM_CELL

}  // namespace

OperationRows recurrent_rows() { return recurrent_table; }

}  // namespace ranvier::nnapi
