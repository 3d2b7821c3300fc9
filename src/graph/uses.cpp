#include "graph/uses.h"

#include <utility>

namespace ranvier {

Uses::Uses(const Graph& graph) : uses_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != no_value) ++uses_[id].readers;
    }
  }
  std::size_t total = 0;
  for (Use& use : uses_)
    use.first_reader = std::exchange(total, total + std::exchange(use.readers, 0));
  readers_.resize(total);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id != no_value) readers_[uses_[id].first_reader + uses_[id].readers++] = index;
    }
    for (const ValueId id : graph.nodes[index].outputs) uses_[id].producer = index;
  }
  for (const ValueId id : graph.outputs) uses_[id].is_output = true;
}

std::optional<std::size_t> Uses::sole_reader(ValueId id) const {
  const Use& use = uses_[id];
  if (use.is_output || use.readers != 1) return std::nullopt;
  return readers_[use.first_reader];
}

}  // namespace ranvier
