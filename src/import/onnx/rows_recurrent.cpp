#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/concat.h"
#include "ops/convert.h"
#include "ops/lstm.h"
#include "ops/recurrence.h"
#include "ops/rnn.h"

namespace ranvier::onnx {
namespace {

// Reads the gates' functions in order. Each takes the next alpha and beta only if it has them.
class GateFunctions {
 public:
  explicit GateFunctions(const Lowering& op)
      : alphas_(op.reals("activation_alpha")), betas_(op.reals("activation_beta")) {}

  ops::Recurrence::Function next(std::string name) {
    using enum UnaryFunction;
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (name == "sigmoid") return {{logistic}};
    if (name == "tanh") return {{tanh}};
    if (name == "relu") return {ops::Unary::clamp(ops::Activation::relu())};
    if (name == "softplus") return {{softplus}};
    if (name == "softsign") return {.is_softsign = true};
    if (name == "leakyrelu") return {{leaky_relu, take(alphas_, 0.01F)}};
    if (name == "elu") return {{elu, take(alphas_, 1)}};
    if (name == "thresholdedrelu") return {.threshold = take(alphas_, 1)};
    if (name == "affine") return {.inner = take(alphas_, 1), .shift = take(betas_, 0)};
    if (name == "scaledtanh")
      return {.core = {tanh}, .inner = take(betas_, 1), .outer = take(alphas_, 1)};
    require(name == "hardsigmoid", "'{}' is not one of the activations of a recurrent layer", name);
    return {ops::Unary::clamp({0, 1}), take(alphas_, 0.2F), take(betas_, 0.5F)};
  }

 private:
  static float take(std::vector<float>& list, float fallback) {
    if (list.empty()) return fallback;
    const float first = list.front();
    list.erase(list.begin());
    return first;
  }

  std::vector<float> alphas_;
  std::vector<float> betas_;
};

// The operands of one direction.
struct Direction {
  Term x, weights, recurrent_weights, bias, recurrent_bias, lengths, h, c, peepholes;
  // For 8-bit weights and recurrent weights: one scale, or one for each row.
  std::array<Quantization, 2> codings{};
};

// The node of one direction, whose operands are in the graph already.
struct Layer {
  Operator op;
  std::vector<ValueId> operands;
  std::size_t results;
};

std::vector<ValueId> add_layer(Lowering& op, Layer layer) {
  while (layer.operands.back() == no_value) layer.operands.pop_back();
  return op.add_many(std::move(layer.op), std::move(layer.operands),
                     std::vector<TensorType>(layer.results, {DataType::float32}));
}

// `codes` with the scales that `coding` has for `count` rows from `first` on.
ValueId with_row_scales(Lowering& op, ValueId codes, Quantization coding, std::size_t first,
                        std::size_t count) {
  if (coding.scales.empty()) return codes;
  if (coding.scales.size() > 1) {
    const auto scales = std::span(coding.scales).subspan(first, count);
    const auto zeros = std::span(coding.zero_points).subspan(first, count);
    coding = {{scales.begin(), scales.end()}, {zeros.begin(), zeros.end()}, 0};
  }
  return op.cast(codes, {op.dtype(codes), std::move(coding)});
}

// The scales at input `at` and the zero points after them, for one of `count` directions.
Quantization direction_coding(const Lowering& op, std::size_t at, std::size_t index,
                              std::size_t count) {
  const std::vector<double> scales = op.constant_reals(at);
  const Integers zeros = op.constant_integers(at + 1);
  require(!scales.empty() && scales.size() % count == 0 && zeros.size() == scales.size(),
          "inputs {} and {} must hold as many scales as zero points for each of {} directions, got "
          "{} and {}",
          at, at + 1, count, scales.size(), zeros.size());
  Quantization coding;
  const std::size_t size = scales.size() / count;
  for (std::size_t row = index * size; row < (index + 1) * size; ++row) {
    coding.scales.push_back(static_cast<float>(scales[row]));
    coding.zero_points.push_back(static_cast<std::int32_t>(zeros[row]));
  }
  return coding;
}

Layer standard_lstm(Lowering& op, ops::Traversal traversal, const Direction& given) {
  namespace lstm = ops::lstm;
  constexpr std::array order = {lstm::input_gate, lstm::output_gate, lstm::forget_gate,
                                lstm::cell_gate};
  std::vector<ValueId> operands(lstm::input_count, no_value);
  const auto spread = [&](Term whole, std::size_t gates, std::size_t (*place)(lstm::Gate),
                          const Quantization& coding = {}) {
    if (!whole.present()) return;
    const std::vector<Term> parts = whole.split(0, gates);
    const std::size_t rows = coding.scales.size() / gates;
    require(coding.scales.size() <= 1 || rows * gates == coding.scales.size(),
            "{} scales do not divide among the gates", coding.scales.size());
    for (std::size_t gate = 0; gate < gates; ++gate)
      operands[place(order[gate])] =
          with_row_scales(op, parts[gate].id(), coding, gate * rows, rows);
  };
  spread(given.weights, 4, lstm::weights, given.codings[0]);
  spread(given.recurrent_weights, 4, lstm::recurrent_weights, given.codings[1]);
  spread(sum_of_present(given.bias, given.recurrent_bias), 4, lstm::bias);
  spread(given.peepholes, 3, lstm::peephole);
  operands[lstm::x] = given.x.id();
  operands[lstm::h] = given.h.id();
  operands[lstm::c] = given.c.id();
  operands[lstm::lengths] = given.lengths.id();
  return {ops::Lstm{traversal}, std::move(operands), 3};
}

std::optional<ops::CellFunction> standard_rnn_function(const ops::Recurrence& layer) {
  if (layer.cell != ops::Recurrence::Cell::plain || layer.clip != ops::Activation::none())
    return {};
  return layer.functions[0].as_cell_function();
}

Layer layer_of(Lowering& op, const ops::Recurrence& layer, const Direction& given) {
  if (layer.cell == ops::Recurrence::Cell::lstm && layer.clip == ops::Activation::none() &&
      layer.functions[0].is(UnaryFunction::logistic) &&
      layer.functions[1].is(UnaryFunction::tanh) && layer.functions[2].is(UnaryFunction::tanh)) {
    return standard_lstm(op, layer.traversal, given);
  }
  if (const auto function = standard_rnn_function(layer)) {
    return {
        ops::Rnn{layer.traversal, *function},
        {given.x.id(), given.weights.id(), given.recurrent_weights.id(),
         sum_of_present(given.bias, given.recurrent_bias).id(), given.h.id(), given.lengths.id()},
        2};
  }
  // The other cells have no 8-bit form.
  const auto real = [&](Term weights, const Quantization& coding) {
    if (coding.scales.empty()) return weights;
    return Term(op, with_row_scales(op, weights.id(), coding, 0, coding.scales.size()))
        .apply(ops::Convert{}, {}, DataType::float32);
  };
  return {layer,
          {given.x.matmul(real(given.weights, given.codings[0]), true, given.bias).id(),
           real(given.recurrent_weights, given.codings[1]).id(), given.recurrent_bias.id(),
           given.h.id(), given.lengths.id(), given.c.id(), given.peepholes.id()},
          layer.is_lstm() ? 3U : 2U};
}

void lower_directions(Lowering& op, ops::Recurrence::Cell cell,
                      const std::vector<std::string>& defaults, Term weights,
                      Term recurrent_weights, bool has_codings = false) {
  const std::size_t way = choice(op, "direction", {"forward", "reverse", "bidirectional"});
  const std::size_t count = way == 2 ? 2 : 1;
  const std::int64_t state_axis = op.flag("layout") ? 1 : 0;
  const std::vector<std::string> names = op.texts("activations");
  require(names.empty() || names.size() >= count * defaults.size(),
          "expects {} activations, got {}", count * defaults.size(), names.size());
  GateFunctions functions(op);
  std::vector<Layer> layers;
  for (std::size_t index = 0; index < count; ++index) {
    ops::Recurrence layer{cell, {.time_major = state_axis == 0, .reverse = way == 1 || index == 1}};
    if (op.has("clip")) layer.clip = {-op.real("clip"), op.real("clip")};
    for (std::size_t at = 0; at < defaults.size(); ++at) {
      layer.functions[at] =
          functions.next(names.empty() ? defaults[at] : names[index * defaults.size() + at]);
    }
    const auto own = [&](Term all, std::int64_t axis) {
      return all.present() ? all.split(axis, count)[index].squeeze({axis}) : all;
    };
    const Term bias = own(Term::optional(op, 3), 0);
    const std::vector<Term> biases = bias.present() ? bias.split(0, 2) : std::vector{bias, bias};
    std::array<Quantization, 2> codings;
    if (has_codings)
      codings = {direction_coding(op, 8, index, count), direction_coding(op, 10, index, count)};
    layers.push_back(
        layer_of(op, layer,
                 {Term::input(op, 0), own(weights, 0), own(recurrent_weights, 0), biases[0],
                  biases[1], Term::optional(op, 4), own(Term::optional(op, 5), state_axis),
                  own(Term::optional(op, 6), state_axis), own(Term::optional(op, 7), 0), codings}));
  }
  // As neighbours, the directions can run side by side.
  std::vector<std::vector<ValueId>> results;
  results.reserve(count);
  for (Layer& layer : layers) results.push_back(add_layer(op, std::move(layer)));
  for (std::size_t output = 0; output < results[0].size(); ++output) {
    if (!op.wants_output(output)) continue;
    const std::int64_t axis = state_axis + (output == 0 ? 1 : 0);
    op.set_output(output, count == 1
                              ? op.unsqueeze(results[0][output], {axis})
                              : op.add(ops::Stack{axis}, {results[0][output], results[1][output]}));
  }
}

void lower_rnn(Lowering& op) {
  lower_directions(op, ops::Recurrence::Cell::plain, {"Tanh"}, Term::input(op, 1),
                   Term::input(op, 2));
}

void lower_gru(Lowering& op) {
  using enum ops::Recurrence::Cell;
  lower_directions(op, op.flag("linear_before_reset") ? gru_reset_after : gru, {"Sigmoid", "Tanh"},
                   Term::input(op, 1), Term::input(op, 2));
}

void lower_lstm_with(Lowering& op, Term weights, Term recurrent_weights, bool has_codings = false) {
  using enum ops::Recurrence::Cell;
  lower_directions(op, op.flag("input_forget") ? coupled_lstm : lstm, {"Sigmoid", "Tanh", "Tanh"},
                   weights, recurrent_weights, has_codings);
}

void lower_quantized_lstm(Lowering& op) {
  lower_lstm_with(op, Term::input(op, 1).transpose({0, 2, 1}),
                  Term::input(op, 2).transpose({0, 2, 1}), true);
}

}  // namespace

std::span<const OperatorRow> recurrent_rows() {
  static constexpr OperatorRow rows[] = {
      {"GRU", lower_gru},
      {"LSTM", [](Lowering& op) { lower_lstm_with(op, Term::input(op, 1), Term::input(op, 2)); }},
      {"RNN", lower_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", lower_quantized_lstm},
  };
  return rows;
}

}  // namespace ranvier::onnx
