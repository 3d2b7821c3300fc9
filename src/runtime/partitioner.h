#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "graph/uses.h"

namespace ranvier {

/// Nodes `first` up to `last` of a graph, which one back end compiles and plans together.
struct Partition {
  const Backend* backend = nullptr;  ///< Null for one node of control flow.
  std::size_t first = 0;
  std::size_t last = 0;
};

/// Gives each node to the first of `backends` that takes it, and throws with every node and reason
/// if some are left over. It also cuts where a shape depends on data that a run computes, so that
/// each partition's shapes follow from its inputs.
std::vector<Partition> partition_graph(const Graph& graph,
                                       std::span<const Backend* const> backends);

/// A partition as a graph of its own, with the outer values behind its inputs and outputs.
struct Extract {
  Graph graph;
  std::vector<ValueId> outer_inputs;
  std::vector<ValueId> outer_outputs;
};

Extract extract_partition(const Graph& graph, const Uses& uses, const Partition& partition);

}  // namespace ranvier
