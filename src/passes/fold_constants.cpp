#include <algorithm>
#include <utility>

#include "base/error.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

bool is_foldable(const Graph& graph, const Node& node) {
  return !node.op.is_random() && std::ranges::all_of(node.inputs, [&](ValueId id) {
    return id == no_value || graph.is_constant(id);
  });
}

void fold(Graph& graph, const Node& node, const Evaluation& evaluation) {
  const std::vector<Operand> inputs = graph.operands(node);
  const std::vector<Shape> shapes = node.op.infer(inputs);
  std::vector<Result> results;
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    Value& value = graph.values[node.outputs[index]];
    check_channels(value.type, shapes.at(index));
    Buffer buffer(byte_size(value.type.dtype, shapes[index]));
    results.push_back({&value.type, shapes[index], buffer.data()});
    value.shape = shapes[index];
    value.is_constant = true;
    value.data = share(std::move(buffer));
  }
  node.op.evaluate(inputs, results, evaluation);
}

}  // namespace

void fold_constants(Graph& graph, const Evaluation& evaluation) {
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    if (is_foldable(graph, node)) {
      with_context(node.label, [&] { fold(graph, node, evaluation); });
    } else {
      kept.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(kept);
}

}  // namespace ranvier
