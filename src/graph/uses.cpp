#include "graph/uses.h"

namespace ranvier {

Uses::Uses(const Graph& graph) : uses_(graph.values.size()) {
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id != no_value) uses_[id].readers.push_back(index);
    }
    for (const ValueId id : graph.nodes[index].outputs) uses_[id].producer = index;
  }
  for (const ValueId id : graph.outputs) uses_[id].is_output = true;
}

std::optional<std::size_t> Uses::sole_reader(ValueId id) const {
  const Use& use = uses_[id];
  if (use.is_output || use.readers.size() != 1) return std::nullopt;
  return use.readers.front();
}

}  // namespace ranvier
