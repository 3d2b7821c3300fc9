#include "import/builder/draft.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/control_flow.h"
#include "graph/imported_model.h"
#include "graph/verify.h"
#include "graph/widen_float16.h"
#include "import/builder/operator_table.h"

namespace ranvier::builder {

ValueId Draft::add_value(Value value, const std::optional<Shape>& trial_shape) {
  check_quantization(value.type);
  trial_shapes_.push_back(trial_shape);
  return graph_.add_value(std::move(value));
}

ValueId Draft::add_input(Value value) {
  const Shape declared = value.shape.value_or(Shape{});
  require(std::ranges::all_of(declared, [](std::int64_t n) { return n >= Shape::dynamic; }),
          "an extent must be 0 or more, or Shape::dynamic");
  const Shape trial_shape = describe_tensor(value).default_shape;
  if (declared.is_static()) check_channels(value.type, declared);
  return graph_.inputs.emplace_back(add_value(std::move(value), trial_shape));
}

ValueId Draft::add_constant(const TensorView& tensor, const Quantization& quantization) {
  const std::span<const std::byte> bytes = tensor.bytes();
  require(bytes.empty() || tensor.data != nullptr, "it has no data");
  const TensorType type{tensor.type, quantization};
  check_channels(type, tensor.shape);
  return add_value({"", type, tensor.shape, true, share_copy(bytes.data(), bytes.size())},
                   tensor.shape);
}

std::vector<ValueId> Draft::add_node(const Operation& operation, std::vector<ValueId> inputs,
                                     const std::string& label) {
  const OperatorRow& row = find_operator(operation.op);
  const ValueId first = inputs.empty() ? no_value : inputs[0];
  const std::size_t rank = first != no_value ? trial_shapes_[first].value_or(Shape{}).rank() : 0;
  AttributeReader attributes(operation.attributes, rank > 2 ? rank - 2 : 2);
  Node node{row.make(attributes), std::move(inputs), {}, label};
  attributes.finish();

  std::vector<Value> outputs;
  outputs.reserve(operation.outputs.size());
  for (const ElementType& type : operation.outputs) {
    outputs.push_back({.type = {type.type, type.quantization}});
  }
  if (outputs.empty()) {
    require(first != no_value, "the first input is missing");
    outputs.push_back({.type = graph_.type(first)});
  }
  check(node, outputs);
  const std::vector<Shape> shapes = infer(node, outputs);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    node.outputs.push_back(
        add_value(outputs[index], shapes.empty() ? std::nullopt : std::optional(shapes[index])));
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

// As it will stand in the finished graph, where float16 may have been widened.
void Draft::check(const Node& node, std::span<const Value> outputs) const {
  Node copy = node;
  Draft alone = excerpt(copy.inputs);
  for (const Value& output : outputs) copy.outputs.push_back(alone.add_value(output, {}));
  Graph& graph = alone.graph_;
  graph.nodes.push_back(std::move(copy));
  widen_float16(graph);
  for (const Node& part : graph.nodes) part.op.check(graph.signature(part));
}

std::vector<Shape> Draft::infer(const Node& node, std::span<Value> outputs) const {
  if (ops::is_control_flow(node.op)) return {};
  std::vector<Operand> operands = graph_.operands(node);
  const TensorType float32;
  std::vector<std::vector<float>> widened(operands.size());
  bool holds_always = true;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const ValueId id = node.inputs[index];
    if (id == no_value) continue;
    const std::optional<Shape>& trial_shape = trial_shapes_[id];
    const bool is_read = node.op.shape_reads(index);
    if (!trial_shape || (is_read && !graph_.is_constant(id))) return {};
    Operand& operand = operands[index];
    operand.shape = *trial_shape;
    holds_always &= graph_.values[id].shape == trial_shape;
    if (is_read && operand.dtype() == DataType::float16) {
      const std::span halves(operand.as<Float16>(), operand.shape.elements());
      for (const Float16 half : halves) widened[index].push_back(static_cast<float>(half));
      operand = {&float32, operand.shape, widened[index].data()};
    }
  }
  try {
    std::vector<Shape> shapes = node.op.infer(operands);
    for (std::size_t index = 0; holds_always && index < outputs.size(); ++index) {
      check_channels(outputs[index].type, shapes.at(index));
      outputs[index].shape = shapes[index];
    }
    return shapes;
  } catch (const Error&) {
    if (holds_always) throw;
    return {};  // A run may bring shapes that fit.
  }
}

Graph Draft::finish(std::vector<ValueId> outputs) const {
  Graph graph = graph_;
  graph.outputs = std::move(outputs);
  widen_float16(graph);
  verify(graph);
  return graph;
}

Draft Draft::excerpt(std::span<ValueId> ids) const {
  Draft part;
  for (ValueId& id : ids) {
    if (id == no_value) continue;
    id = part.add_value(graph_.values[id], trial_shapes_[id]);
    if (!part.graph_.is_constant(id)) part.graph_.inputs.push_back(id);
  }
  return part;
}

}  // namespace ranvier::builder
