#include "graph/prune.h"

#include <algorithm>
#include <utility>

namespace ranvier {

void prune(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId id : graph.outputs) live[id] = true;
  auto kept = graph.nodes.rbegin();
  for (auto node = kept; node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return live[id]; })) continue;
    for (const ValueId id : node->inputs) {
      if (id != no_value) live[id] = true;
    }
    std::iter_swap(kept++, node);
  }
  graph.nodes.erase(graph.nodes.begin(), kept.base());
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!live[id] && graph.is_constant(id)) graph.values[id] = {};
  }
}

}  // namespace ranvier
