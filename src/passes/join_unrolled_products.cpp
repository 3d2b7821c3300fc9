// An unrolled recurrent layer multiplies each step of its input by the same weights. One product of
// all steps reads those once.

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/known_shapes.h"
#include "graph/uses.h"
#include "ops/dynamic.h"
#include "ops/matmul.h"
#include "ops/reshape.h"
#include "ops/split.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// Nothing, unless the node multiplies the rows of its first input by a constant matrix.
std::optional<ops::MatMul> product_of_rows(const Graph& graph, const Node& node) {
  std::optional<ops::MatMul> product;
  if (const auto* plain = node.op.as<ops::MatMul>()) product = *plain;
  if (const auto* dynamic = node.op.as<ops::DynamicMatMul>()) product = dynamic->plain();
  const auto is_fixed = [&](ValueId id, std::size_t rank) {
    return graph.is_constant(id) && graph.operand(id).shape.rank() == rank;
  };
  if (!product || product->transpose_a || node.inputs.size() > 3 || !is_fixed(node.inputs[1], 2) ||
      (node.input(2) != no_value && !is_fixed(node.inputs[2], 1)))
    return {};
  return product;
}

struct UnrolledSteps {
  std::int64_t axis = 0;
  std::vector<ValueId> values{};
  std::vector<std::size_t> squeezes{};
  std::vector<std::size_t> products{};
};

// What an `Unstack` makes, or what stands for one in ONNX: a split, and a squeeze of each part.
UnrolledSteps steps_made_by(const Graph& graph, const Uses& uses, const Node& node) {
  if (const auto* unstack = node.op.as<ops::Unstack>()) return {unstack->axis, node.outputs};
  if (node.op.as<ops::Split>() == nullptr) return {};
  const auto list = [&](ValueId id) {
    return graph.is_constant(id) ? graph.operand(id).integers() : std::vector<std::int64_t>{};
  };
  const std::vector<std::int64_t> axis = list(node.inputs[1]);
  if (axis.size() != 1 ||
      (node.input(2) != no_value &&
       list(node.inputs[2]) != std::vector<std::int64_t>(node.outputs.size(), 1)))
    return {};
  UnrolledSteps steps{axis[0]};
  for (const ValueId part : node.outputs) {
    const std::optional<std::size_t> reader = uses.sole_reader(part);
    if (!reader) return {};
    const Node& squeeze = graph.nodes[*reader];
    if (squeeze.op.as<ops::Squeeze>() == nullptr || list(squeeze.input(1)) != axis) return {};
    steps.values.push_back(squeeze.outputs[0]);
    steps.squeezes.push_back(*reader);
  }
  return steps;
}

// With the products that alone read the steps. Empty unless those differ in nothing else.
UnrolledSteps multiplied_steps(const Graph& graph, const Uses& uses, const Node& source,
                               const ShapesOnDemand& shapes) {
  UnrolledSteps steps = steps_made_by(graph, uses, source);
  std::optional<ops::MatMul> shared;
  for (const ValueId step : steps.values) {
    const std::optional<std::size_t> reader = uses.sole_reader(step);
    if (!reader) return {};
    steps.products.push_back(*reader);
    const Node& node = graph.nodes[*reader];
    const Node& first = graph.nodes[steps.products.front()];
    const std::optional<ops::MatMul> product = product_of_rows(graph, node);
    if (!shared) shared = product;
    if (!product || !shared || node.op.name() != first.op.name() ||
        product->transpose_b != shared->transpose_b || product->activation != shared->activation ||
        node.inputs[1] != first.inputs[1] || node.input(2) != first.input(2) ||
        graph.type(step) != graph.type(source.inputs[0]) ||
        graph.type(node.outputs[0]) != graph.type(first.outputs[0]))
      return {};
  }
  if (!shared || steps.products.size() < 2) return {};
  const Shape x = shapes[source.inputs[0]].value_or(Shape{});
  const Shape weights = graph.operand(graph.nodes[steps.products.front()].inputs[1]).shape;
  const std::int64_t axis = steps.axis < 0 ? steps.axis + 3 : steps.axis;
  if (x.rank() != 3 || (axis != 0 && axis != 1) || x.back() != shared->weights_of(weights).depth)
    return {};
  return steps;
}

// The same product, for an input that keeps its axes.
Operator unflattened(const Operator& op) {
  if (const auto* plain = op.as<ops::MatMul>())
    return ops::MatMul{false, plain->transpose_b, false, plain->activation};
  const ops::DynamicMatMul& dynamic = *op.as<ops::DynamicMatMul>();
  return ops::DynamicMatMul{dynamic.transpose_b, false, dynamic.activation};
}

}  // namespace

void join_unrolled_products(Graph& graph, const Evaluation& /*evaluation*/) {
  const auto cuts = [](const Node& node) {
    return node.op.as<ops::Unstack>() != nullptr || node.op.as<ops::Split>() != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, cuts)) return;
  const Uses uses(graph);
  const ShapesOnDemand shapes(graph);
  std::unordered_map<std::size_t, UnrolledSteps> found;  // By the node that cuts them.
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    UnrolledSteps steps = multiplied_steps(graph, uses, graph.nodes[index], shapes);
    if (!steps.products.empty()) found[index] = std::move(steps);
  }
  if (found.empty()) return;
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::vector<bool> is_joined(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    Node& node = nodes[index];
    if (const auto entry = found.find(index); entry != found.end()) {
      const UnrolledSteps& steps = entry->second;
      Node joined = nodes[steps.products.front()];
      joined.inputs[0] = node.inputs[0];
      for (const std::size_t squeeze : steps.squeezes) is_joined[squeeze] = true;
      for (std::size_t step = 0; const std::size_t product : steps.products) {
        if (step > 0) joined.label += " + " + nodes[product].label;
        node.outputs[step++] = nodes[product].outputs[0];
        is_joined[product] = true;
      }
      node.op = ops::Unstack{steps.axis, steps.products.size()};
      node.inputs = {graph.add_node(unflattened(joined.op), joined.inputs,
                                    graph.type(joined.outputs[0]), joined.label)};
    }
    if (!is_joined[index]) graph.nodes.push_back(std::move(node));
  }
}

}  // namespace ranvier
