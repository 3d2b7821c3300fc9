#include "builder/random_node.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <utility>

#include "base/format.h"
#include "graph/imported_model.h"
#include "graph/verify.h"
#include "import/builder/operator_table.h"

namespace ranvier::test {
namespace {

std::vector<double> draw_numbers(Random& random, std::size_t count, int least, int most) {
  std::vector<double> numbers(count);
  for (double& number : numbers) number = static_cast<double>(random.between(least, most));
  return numbers;
}

// Nothing for those that only the probe can give, such as a subgraph.
std::optional<AttributeValue> draw_attribute(const builder::AttributeInfo& info, std::size_t axes,
                                             Random& random) {
  const std::string& accepts = info.accepts;
  if (accepts == "text" || accepts.starts_with("a model")) return std::nullopt;
  if (accepts == "true or false") return random.one_in(2);
  if (accepts == "a number") return random.pick({0.01, 0.25, 0.5, 1.5, 3.0});
  if (accepts == "4 numbers") return draw_numbers(random, 4, 1, 5);
  if (accepts == "an integer") return random.between(-2, 4);
  if (accepts == "an integer from 0") return random.between(0, 4);
  if (accepts == "a list of integers") return draw_numbers(random, axes, 1, 3);
  if (accepts.ends_with("spatial axis")) {
    return info.initial == "0" ? draw_numbers(random, axes, 0, 2)
                               : draw_numbers(random, axes, 1, 3);
  }
  std::vector<std::string> choices;
  std::istringstream list(accepts.substr(0, accepts.find(", or {")));
  for (std::string word; std::getline(list >> std::ws, word, ',');) choices.push_back(word);
  if (accepts.ends_with("}") && random.one_in(4)) return std::vector{-0.3, 0.6};
  return choices[random.between(0, std::ssize(choices) - 1)];
}

std::string draw_attributes(const Probe& probe, Operation& operation, Random& random) {
  const std::size_t axes = probe.variant == "3-D" ? 3 : 2;
  builder::AttributeReader reader({}, axes);
  builder::find_operator(probe.op).make(reader);
  std::string description;
  for (const builder::AttributeInfo& info : reader.known()) {
    if (info.name != probe.variant && !random.one_in(3)) continue;
    const std::optional<AttributeValue> value = draw_attribute(info, axes, random);
    if (!value) continue;
    std::erase_if(operation.attributes,
                  [&](const Attribute& set) { return set.name == info.name; });
    operation.attributes.push_back({info.name, *value});
    const auto* word = std::get_if<std::string>(&value->held);
    description += format_text(" {}={}", info.name,
                               word != nullptr ? *word : join(std::get<0>(value->held), ","));
  }
  return description;
}

// Changes a built graph's values. What was equal stays so, mostly, since operators tie them.
class ValueShuffler {
 public:
  ValueShuffler(Random& random, DataType type, bool is_plain)
      : random_(random), type_(type), is_plain_(is_plain) {
    if (is_plain || random.one_in(4)) return;
    const std::int64_t channels = random.pick<std::int64_t>({1, 2, 3, 4, 7, 8, 12, 17, 32, 33, 70});
    for (const std::int64_t times : {1, 2, 3, 4}) extents_[8 * times] = channels * times;
    if (random.one_in(2)) extents_[4] = random.pick<std::int64_t>({1, 2, 5, 6, 9, 16});
    if (random.one_in(3)) extents_[3] = random.pick<std::int64_t>({1, 2, 5});
    if (random.one_in(3)) batch_ = random.between(2, 3);
  }

  TestGraph shuffle(Graph graph) {
    for (Value& value : graph.values) requantize(value.type);
    TestGraph test;
    for (const ValueId id : graph.inputs) test.inputs.push_back(draw_input(graph.values[id]));
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      Value& value = graph.values[id];
      if (!value.is_constant) {
        const bool is_input = std::ranges::count(graph.inputs, id) > 0;
        if (!is_input || random_.one_in(3)) value.shape.reset();
        continue;
      }
      const Tensor tensor = draw_constant(graph, id);
      value = {"", tensor.type, tensor.shape};
      if (!is_plain_ && random_.one_in(6)) {
        graph.inputs.push_back(id);
        test.inputs.push_back(tensor);
      } else {
        value.is_constant = true;
        value.data = share_copy(tensor.bytes.data(), tensor.bytes.size());
      }
    }
    test.graph = std::move(graph);
    return test;
  }

 private:
  void requantize(TensorType& type) {
    if (is_plain_ || !type.is_quantized_8bit() || keeps_scales_) return;
    const std::string key = to_string(type);
    if (!types_.contains(key) || random_.one_in(4)) {
      types_[key] = random_.quantized_type(type.dtype, type.scale() * random_.real(0.3F, 8));
    }
    type = types_[key];
  }

  [[nodiscard]] Shape stretched(Shape shape) const {
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      const auto found = extents_.find(shape[axis]);
      if (found != extents_.end()) shape[axis] = found->second;
    }
    return shape;
  }

  Tensor draw_small_integers(const TensorType& type, const Shape& shape, int least, int most) {
    std::vector<std::int32_t> values(static_cast<std::size_t>(shape.elements()));
    for (std::int32_t& value : values) value = static_cast<int>(random_.between(least, most));
    return Tensor::of(shape, values, type.quantization);
  }

  Tensor draw_input(Value& value) {
    Shape shape = stretched(value.shape.value_or(Shape{}));
    if (shape.rank() > 1 && shape[0] == 1) shape[0] = batch_;
    value.shape = shape;
    const bool may_index = value.type.dtype == DataType::int32;
    if (may_index && (type_ != DataType::int32 || is_plain_ || random_.one_in(2))) {
      return draw_small_integers(value.type, shape, 0, is_plain_ ? 0 : 1);
    }
    Tensor tensor = random_.tensor(value.type, shape);
    if (value.type.dtype != DataType::float32) return tensor;
    std::vector<float> values = tensor.values<float>();
    if (is_plain_ || random_.one_in(4)) {  // Rising from zero, as the corners of a box must.
      for (float& element : values) element = std::abs(element);
      std::ranges::sort(values);
    } else if (random_.one_in(4)) {
      for (float& element : values) element *= 20;
    }
    return Tensor::of(shape, values);
  }

  // The probes' weights are zeros, and their other constants are parameters such as axes.
  Tensor draw_constant(const Graph& graph, ValueId id) {
    const Operand old = graph.operand(id);
    Tensor kept = Tensor::copy_of(*old.type, {old.dtype(), old.shape, old.data});
    const bool is_blank = std::ranges::all_of(kept.as_doubles(), [](double x) { return x == 0; });
    if (old.dtype() == DataType::int32 && old.shape.elements() <= 4) {
      const bool changes = !is_plain_ && random_.one_in(3);
      if (changes) return draw_small_integers(*old.type, old.shape, -1, 4);
      return kept;
    }
    if (!is_blank || old.shape.rank() == 0) return kept;
    const Shape shape = stretched(old.shape);
    TensorType type = *old.type;
    if (type.is_quantized_8bit() && shape.rank() >= 2 && !is_plain_ && random_.one_in(2)) {
      const std::size_t axis = shape[0] == 1 ? shape.rank() - 1 : 0;
      type = {DataType::int8, {{}, {}, axis}};
      for (std::int64_t channel = 0; channel < shape[axis]; ++channel) {
        type.quantization.scales.edit().push_back(random_.real(0.0005F, 0.005F));
        type.quantization.zero_points.edit().push_back(0);
      }
    }
    return random_.tensor(type, shape);
  }

  Random& random_;
  DataType type_;
  bool is_plain_;
  bool keeps_scales_ = random_.one_in(4);
  std::int64_t batch_ = 1;
  std::map<std::int64_t, std::int64_t> extents_;
  std::map<std::string, TensorType> types_;
};

std::string describe_values(const TestGraph& test) {
  std::string text;
  for (const Tensor& input : test.inputs) text += format_text("; {}{}", input.type, input.shape);
  for (const Value& value : test.graph.values) {
    if (!value.is_constant) continue;
    text += format_text("; constant {}{}", value.type, value.shape.value_or(Shape{}));
  }
  for (const ValueId id : test.graph.outputs) text += format_text("; to {}", test.graph.type(id));
  return text;
}

}  // namespace

std::optional<RandomNode> draw_node(const Probe& probe, DataType type, Random& random,
                                    bool is_plain) {
  try {
    ProbeOperands operands{type};
    Operation operation = probe.make(operands);
    operation.op = probe.op;
    const std::string attributes = is_plain ? "" : draw_attributes(probe, operation, random);
    for (const TensorId output : operands.builder.add_many(operation)) {
      operands.builder.output("y", output);
    }
    TestGraph test =
        ValueShuffler(random, type, is_plain).shuffle(operands.builder.build().contents().graph);
    verify(test.graph);
    std::string description = format_text("{}{}{}", probe.op, attributes, describe_values(test));
    return RandomNode{std::move(test), std::move(description)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ranvier::test
