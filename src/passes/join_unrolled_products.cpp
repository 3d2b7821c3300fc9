// An unrolled recurrent layer multiplies each step of its input by the same weights. One product of
// all steps reads those once.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "graph/known_shapes.h"
#include "graph/uses.h"
#include "ops/dynamic.h"
#include "ops/matmul.h"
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

// The products that alone read the steps, in order. Empty unless they differ in nothing else.
std::vector<std::size_t> products_of_steps(const Graph& graph, const Uses& uses,
                                           const Node& unstack, const ShapesOnDemand& shapes) {
  std::vector<std::size_t> readers;
  std::optional<ops::MatMul> shared;
  for (const ValueId step : unstack.outputs) {
    const std::optional<std::size_t> reader = uses.sole_reader(step);
    if (!reader) return {};
    readers.push_back(*reader);
    const Node& node = graph.nodes[*reader];
    const Node& first = graph.nodes[readers.front()];
    const std::optional<ops::MatMul> product = product_of_rows(graph, node);
    if (!shared) shared = product;
    if (!product || !shared || node.op.name() != first.op.name() ||
        product->transpose_b != shared->transpose_b || product->activation != shared->activation ||
        node.inputs[1] != first.inputs[1] || node.input(2) != first.input(2) ||
        graph.type(step) != graph.type(unstack.inputs[0]) ||
        graph.type(node.outputs[0]) != graph.type(first.outputs[0]))
      return {};
  }
  if (!shared || readers.size() < 2) return {};
  const Shape x = shapes[unstack.inputs[0]].value_or(Shape{});
  const Shape weights = graph.operand(graph.nodes[readers.front()].inputs[1]).shape;
  const std::int64_t axis = unstack.op.as<ops::Unstack>()->axis;
  if (x.rank() != 3 || axis == 2 || axis == -1 || x.back() != shared->weights_of(weights).depth)
    return {};
  return readers;
}

}  // namespace

void join_unrolled_products(Graph& graph, const Evaluation& /*evaluation*/) {
  const auto unstacks = [](const Node& node) { return node.op.as<ops::Unstack>() != nullptr; };
  if (std::ranges::none_of(graph.nodes, unstacks)) return;
  const Uses uses(graph);
  const ShapesOnDemand shapes(graph);
  std::vector<std::vector<std::size_t>> products;  // For each node.
  products.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    products.push_back(unstacks(node) ? products_of_steps(graph, uses, node, shapes)
                                      : std::vector<std::size_t>{});
  }
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::vector<bool> is_joined(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    Node& node = nodes[index];
    if (is_joined[index]) continue;
    if (!products[index].empty()) {
      Node joined = nodes[products[index].front()];
      joined.inputs[0] = node.inputs[0];
      if (const auto* plain = joined.op.as<ops::MatMul>()) {
        joined.op = ops::MatMul{false, plain->transpose_b, false, plain->activation};
      } else if (const auto* dynamic = joined.op.as<ops::DynamicMatMul>()) {
        joined.op = ops::DynamicMatMul{dynamic->transpose_b, false, dynamic->activation};
      }
      for (std::size_t step = 0; const std::size_t product : products[index]) {
        if (step > 0) joined.label += " + " + nodes[product].label;
        node.outputs[step++] = nodes[product].outputs[0];
        is_joined[product] = true;
      }
      node.inputs[0] =
          graph.add_node(joined.op, joined.inputs, graph.type(joined.outputs[0]), joined.label);
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace ranvier
