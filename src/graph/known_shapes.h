#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace ranvier {

/// Sets the `shape` of the node's outputs to what follows from those of its inputs for every run
/// that succeeds: perhaps with dynamic extents, perhaps nothing. It never throws for shapes that do
/// not fit, which are judged when planning. The node must have passed its `check`.
void infer_known_shapes(Graph& graph, const Node& node);

/// The same for every value, from the inputs on. What a file declares for the others need not be
/// true.
std::vector<std::optional<Shape>> known_shapes(Graph graph);

/// The same, for the graph as it is at the first question, which in most passes never comes.
class ShapesOnDemand {
 public:
  explicit ShapesOnDemand(const Graph& graph) : graph_(graph) {}

  [[nodiscard]] const std::optional<Shape>& operator[](ValueId id) const {
    if (shapes_.empty()) shapes_ = known_shapes(graph_);
    return shapes_[id];
  }

 private:
  const Graph& graph_;
  mutable std::vector<std::optional<Shape>> shapes_;
};

}  // namespace ranvier
