#pragma once

#include "graph/graph.h"

namespace ranvier {

/// Throws unless the graph is well formed and every node passes its operator's `check`.
/// All that follows an importer relies on it. Shapes are judged later, when they are known.
void verify(const Graph& graph);

}  // namespace ranvier
