#include "import/nnapi/lowering.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "import/nnapi/lower_model.h"
#include "ops/transpose.h"

namespace ranvier::nnapi {
namespace {

// Gives a tensor without axes the shape [1], where only a run can tell its rank.
struct AtLeastOneAxis {
  static constexpr std::string_view name = "AtLeastOneAxis";

  void check(const Signature& signature) const {
    signature.expect_inputs(1);
    expect_same_type("the output", signature.output(), signature.input(0));
  }
  [[nodiscard]] Shape infer(Operands inputs) const {
    return inputs[0].shape.rank() == 0 ? Shape{1} : inputs[0].shape;
  }
  void evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
    copy_bytes(outputs[0].data, inputs[0].data, outputs[0].bytes());
  }
};

// Notes that the lowering relies on a graph input, and returns what the run has there.
const TensorView& consult(RunTimeFacts* facts, std::vector<std::size_t> RunTimeFacts::* read,
                          const Graph& graph, ValueId id) {
  if (facts == nullptr) throw NotKnownYet{};
  const auto index =
      static_cast<std::size_t>(std::ranges::find(graph.inputs, id) - graph.inputs.begin());
  (facts->*read).push_back(index);
  return facts->inputs[index];
}

}  // namespace

Lowering::Lowering(Graph& graph, const Declarations& operands, std::vector<ValueId> inputs,
                   RunTimeFacts* facts)
    : graph_(graph),
      operands_(operands),
      inputs_(std::move(inputs)),
      outputs_(operands.output_count(), no_value),
      facts_(facts) {}

std::string Lowering::label(const Operation& operation) {
  return format_text("operation {} ({})", operation.number, operation_name(operation.code));
}

std::vector<ValueId> Lowering::tensors(std::size_t first, std::size_t count) const {
  std::vector<ValueId> list(count);
  for (std::size_t index = 0; index < count; ++index) list[index] = tensor(first + index);
  return list;
}

Operand Lowering::known_value(std::size_t index) {
  require(has(index), "input {} is required, but has no value", index);
  const ValueId id = tensor(index);
  if (graph_.is_constant(id)) return graph_.operand(id);
  const TensorView& view = consult(facts_, &RunTimeFacts::values_read, graph_, id);
  return {&graph_.type(id), view.shape, view.data};
}

std::int32_t Lowering::integer(std::size_t index) { return *known_value(index).as<std::int32_t>(); }

std::int32_t Lowering::integer_or(std::size_t index, std::int32_t absent) {
  return has(index) ? integer(index) : absent;
}

bool Lowering::flag(std::size_t index) {
  return has(index) && *known_value(index).as<std::uint8_t>() != 0;
}

float Lowering::real(std::size_t index) {
  const Operand value = known_value(index);
  return value.dtype() == DataType::float16 ? static_cast<float>(*value.as<Float16>())
                                            : *value.as<float>();
}

std::vector<std::int64_t> Lowering::integers(std::size_t index) {
  return known_value(index).integers();
}

Shape Lowering::shape(std::size_t index) {
  require(has(index), "input {} is required, but has no value", index);
  const std::optional<Shape>& declared = operands_.input(index).shape;
  if (declared && declared->is_static()) return *declared;
  const ValueId id = tensor(index);
  if (graph_.is_constant(id)) return graph_.operand(id).shape;
  return consult(facts_, &RunTimeFacts::shapes_read, graph_, id).shape;
}

std::size_t Lowering::rank(std::size_t index) {
  const std::optional<Shape>& declared = operands_.input(index).shape;
  return declared ? declared->rank() : shape(index).rank();
}

ops::Activation Lowering::activation(std::size_t index) {
  using ops::Activation;
  static constexpr std::array codes{Activation::none(), Activation::relu(), Activation::relu1(),
                                    Activation::relu6()};
  const std::int32_t code = integer(index);
  require(code >= 0 && code < std::ssize(codes), "the fused activation must be 0 to 3, got {}",
          code);
  return codes[static_cast<std::size_t>(code)];
}

ops::Window Lowering::window(std::size_t first, bool explicit_padding) {
  ops::WindowAxis height;
  ops::WindowAxis width;
  ops::Padding padding = ops::Padding::given;
  if (explicit_padding) {
    width.pad_before = integer(first++);
    width.pad_after = integer(first++);
    height.pad_before = integer(first++);
    height.pad_after = integer(first++);
  } else {
    const std::int32_t scheme = integer(first++);
    require(scheme == 1 || scheme == 2, "the padding must be 1 (SAME) or 2 (VALID), got {}",
            scheme);
    if (scheme == 1) padding = ops::Padding::same_upper;
  }
  width.stride = integer(first);
  height.stride = integer(first + 1);
  return {{height, width}, padding};
}

void Lowering::expect_same_quantization(std::size_t input, std::size_t output) const {
  expect_same_type(format_text("output {}", output), output_type(output), type(input));
}

void Lowering::expect_bias_scale(std::size_t input, std::size_t weights, std::size_t bias) const {
  if (!type(input).is_quantized()) return;
  // A per-channel filter declares scale 0, and so must its bias.
  const double wanted =
      static_cast<double>(operands_.input(input).scale) * operands_.input(weights).scale;
  const double given = operands_.input(bias).scale;
  require(std::abs(wanted - given) <= 1e-6 * std::min(wanted, given),
          "the bias must have scale {}, got {}", wanted, given);
}

ValueId Lowering::add(Operator op, std::vector<ValueId> inputs, TensorType result) {
  return add_many(std::move(op), std::move(inputs), {std::move(result)}).front();
}

std::vector<ValueId> Lowering::add_many(Operator op, std::vector<ValueId> inputs,
                                        const std::vector<TensorType>& results) {
  std::vector<ValueId> outputs;
  outputs.reserve(results.size());
  for (const TensorType& result : results) outputs.push_back(graph_.add_value({.type = result}));
  graph_.nodes.push_back({std::move(op), std::move(inputs), outputs, label(operands_.operation)});
  return outputs;
}

ValueId Lowering::to_nhwc(ValueId image, bool nchw) {
  if (!nchw) return image;
  const ValueId order = constant<std::int32_t>({0, 2, 3, 1}, {4});
  return add(ops::Transpose{}, {image, order}, graph_.type(image));
}

ValueId Lowering::from_nhwc(ValueId image, bool nchw) {
  if (!nchw) return image;
  const ValueId order = constant<std::int32_t>({0, 3, 1, 2}, {4});
  return add(ops::Transpose{}, {image, order}, graph_.type(image));
}

void Lowering::set_output(std::size_t index, ValueId value) {
  expect_same_type(format_text("output {}", index), output_type(index), graph_.type(value));
  outputs_.at(index) = value;
}

void Lowering::emit(Operator op, std::vector<ValueId> inputs) {
  std::vector<TensorType> results;
  results.reserve(output_count());
  for (std::size_t index = 0; index < output_count(); ++index)
    results.push_back(output_type(index));
  outputs_ = add_many(std::move(op), std::move(inputs), results);
}

void Lowering::emit_image(Operator op, std::vector<ValueId> inputs, bool nchw) {
  inputs.front() = to_nhwc(inputs.front(), nchw);
  outputs_.front() = from_nhwc(add(std::move(op), std::move(inputs), output_type()), nchw);
}

void Lowering::emit_with_an_axis(Operator op, std::vector<ValueId> inputs) {
  emit(std::move(op), std::move(inputs));
  const std::optional<Shape>& declared = operands_.output().shape;
  if (!declared || *declared == Shape{1} || *declared == Shape{Shape::dynamic}) {
    outputs_.front() = add(AtLeastOneAxis{}, {outputs_.front()}, output_type());
  }
}

}  // namespace ranvier::nnapi
