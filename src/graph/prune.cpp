#include "graph/prune.h"

#include <algorithm>
#include <utility>

namespace ranvier {

void prune(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId id : graph.outputs) live[id] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return live[id]; })) continue;
    for (const ValueId id : node->inputs) {
      if (id != no_value) live[id] = true;
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!live[id] && graph.is_constant(id)) graph.values[id] = {};
  }
}

}  // namespace ranvier
