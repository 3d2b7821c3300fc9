#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "ops/reshape.h"
#include "ops/split.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

bool is_foldable(const Graph& graph, const Node& node) {
  return !node.op.is_random() && std::ranges::all_of(node.inputs, [&](ValueId id) {
    return id == no_value || graph.is_constant(id);
  });
}

// Whether the outputs, one after another, are the very bytes of the first input.
bool only_regroups(const Node& node, Operands inputs) {
  if (node.op.as<ops::Split>() != nullptr) {
    return inputs[0].shape.elements(0, ops::Split::axis_of(inputs)) == 1;
  }
  return node.op.as<ops::Reshape>() != nullptr || node.op.as<ops::Squeeze>() != nullptr ||
         node.op.as<ops::ExpandDims>() != nullptr;
}

bool try_fold(Graph& graph, const Node& node, const Evaluation& evaluation) {
  const std::vector<Operand> inputs = graph.operands(node);
  const std::vector<Shape> shapes = node.op.infer(inputs);
  // Longer work is left to the run, which has tuned kernels and a deadline.
  constexpr std::int64_t most_operations = 1 << 28;
  if (node.op.operations(inputs, shapes.at(0)) > most_operations) return false;
  const bool shares = only_regroups(node, inputs);
  std::vector<Result> results;
  std::size_t offset = 0;
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    Value& value = graph.values[node.outputs[index]];
    check_channels(value.type, shapes.at(index));
    value.shape = shapes[index];
    value.is_constant = true;
    const std::size_t bytes = byte_size(value.type.dtype, shapes[index]);
    if (shares) {
      const SharedBytes& whole = graph.values[node.inputs[0]].data;
      value.data = {whole, whole.get() + std::exchange(offset, offset + bytes)};
      continue;
    }
    Buffer buffer(bytes);
    results.push_back({&value.type, shapes[index], buffer.data()});
    value.data = share(std::move(buffer));
  }
  if (!shares) node.op.evaluate_early(inputs, results, evaluation);
  return true;
}

}  // namespace

void fold_constants(Graph& graph, const Evaluation& evaluation) {
  std::vector<std::size_t> readers(graph.values.size());
  for (const ValueId id : graph.outputs) ++readers[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != no_value) ++readers[id];
    }
  }
  std::vector<Node> kept;
  kept.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (!is_foldable(graph, node) ||
        !with_context(node.label, [&] { return try_fold(graph, node, evaluation); })) {
      kept.push_back(std::move(node));
      continue;
    }
    // Weights may go through several steps, and each can have the memory of the last but one.
    for (const ValueId id : node.inputs) {
      if (id == no_value || --readers[id] != 0) continue;
      release_mapped_pages(graph.values[id].data, graph.operand(id).bytes());
      graph.values[id].data.reset();
    }
  }
  graph.nodes = std::move(kept);
}

}  // namespace ranvier
