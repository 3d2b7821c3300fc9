#include "runtime/default_shapes.h"

#include <algorithm>

#include "runtime/partitioner.h"
#include "runtime/settings.h"

namespace ranvier {

std::optional<ResolvedShapes> resolve_default_shapes(const Model::Contents& model) {
  const Graph& graph = model.graph;
  const ShapeFlow flow(graph);
  const bool needs_data = std::ranges::any_of(flow.decides_shapes, [](bool is) { return is; });
  if (needs_data) return std::nullopt;
  const std::vector<Partition> partitions = partition_graph(graph, all_backends().first(1));
  if (partitions.size() > 1 || (partitions.size() == 1 && partitions[0].backend == nullptr)) {
    return std::nullopt;
  }
  std::vector<Operand> inputs;
  inputs.reserve(graph.inputs.size());
  for (std::size_t index = 0; index < model.inputs.size(); ++index) {
    inputs.push_back({&graph.type(graph.inputs[index]), model.inputs[index].default_shape});
  }
  for (const Value& variable : model.initial_state) {
    inputs.push_back({&variable.type, variable.shape.value_or(Shape{})});
  }
  return ResolvedShapes(graph, flow, inputs, {});
}

}  // namespace ranvier
