#include "graph/shape_flow.h"

#include <algorithm>

#include "base/error.h"

namespace ranvier {

ShapeFlow::ShapeFlow(const Graph& graph) : is_planned(graph.nodes.size()) {
  std::vector<bool> needed(graph.values.size());
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    is_planned[index] = std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
    const bool needs_all = is_planned[index] && !node.op.reads_shapes_only();
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != no_value && (needs_all || node.op.shape_reads(input))) {
        needed[node.inputs[input]] = true;
      }
    }
  }
  for (const ValueId id : graph.inputs) decides_shapes.push_back(needed[id]);
}

ResolvedShapes::ResolvedShapes(const Graph& graph, const ShapeFlow& flow,
                               std::span<const Operand> inputs, const Evaluation& evaluation) {
  values_.reserve(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) values_.push_back(graph.operand(id));
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    Operand& input = values_[graph.inputs[index]];
    input.shape = inputs[index].shape;
    check_channels(*input.type, input.shape);
    if (flow.decides_shapes[index]) {
      const Buffer& copy = planned_data_.emplace_back(input.bytes());
      copy_bytes(copy.data(), inputs[index].data, input.bytes());
      input.data = copy.data();
    }
  }
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    with_context(node.label, [&] { resolve(node, flow.is_planned[index], evaluation); });
  }
}

void ResolvedShapes::resolve(const Node& node, bool is_planned, const Evaluation& evaluation) {
  const std::vector<Operand> inputs = operands(node);
  const std::vector<Shape> shapes = node.op.infer(inputs);
  std::vector<Result> results;
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    Operand& output = values_[node.outputs[index]];
    output.shape = shapes.at(index);
    const std::size_t bytes = output.bytes();  // Throws if the shape is absurd.
    check_channels(*output.type, output.shape);
    if (is_planned) {
      results.push_back({output.type, output.shape, planned_data_.emplace_back(bytes).data()});
      output.data = results.back().data;
    }
  }
  if (is_planned) node.op.evaluate(inputs, results, evaluation);
}

std::vector<Operand> ResolvedShapes::operands(const Node& node) const {
  std::vector<Operand> list;
  list.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) list.push_back((*this)[id]);
  return list;
}

std::int64_t ResolvedShapes::multiply_adds(const Node& node) const {
  return node.op.multiply_adds(operands(node), (*this)[node.outputs.front()].shape);
}

}  // namespace ranvier
