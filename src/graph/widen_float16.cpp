#include "graph/widen_float16.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "graph/control_flow.h"
#include "ops/convert.h"

namespace ranvier {
namespace {

bool is_float16(const Graph& graph, ValueId id) {
  return id != no_value && graph.type(id).dtype == DataType::float16;
}

bool needs_widening(const Graph& graph, const Node& node) {
  const auto exists = [&](ValueId id) { return id < graph.values.size(); };
  const auto narrow = [&](ValueId id) { return is_float16(graph, id); };
  // What is wrong with a damaged node is for `verify` to say.
  if (!std::ranges::all_of(node.inputs, [&](ValueId id) { return id == no_value || exists(id); }) ||
      !std::ranges::all_of(node.outputs, exists) || ops::is_control_flow(node.op)) {
    return false;
  }
  if (std::ranges::none_of(node.inputs, narrow) && std::ranges::none_of(node.outputs, narrow)) {
    return false;
  }
  try {
    node.op.check(graph.signature(node));
    return false;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

void widen_float16(Graph& graph) {
  std::unordered_map<ValueId, ValueId> widened;
  for (Node& node : std::exchange(graph.nodes, {})) {
    std::vector<Node> narrowings;
    if (needs_widening(graph, node)) {
      for (ValueId& id : node.inputs) {
        if (!is_float16(graph, id)) continue;
        if (!widened.contains(id)) {
          widened[id] = graph.add_node(ops::Convert{}, {id}, {DataType::float32}, node.label);
        }
        id = widened[id];
      }
      for (ValueId& id : node.outputs) {
        if (!is_float16(graph, id)) continue;
        const ValueId wide = graph.add_value({.type = {DataType::float32}});
        narrowings.push_back({ops::Convert{}, {wide}, {std::exchange(id, wide)}, node.label});
      }
    }
    graph.nodes.push_back(std::move(node));
    std::ranges::move(narrowings, std::back_inserter(graph.nodes));
  }
}

}  // namespace ranvier
