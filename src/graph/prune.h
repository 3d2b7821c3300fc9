#pragma once

#include "graph/graph.h"

namespace ranvier {

/// Drops the nodes that no output depends on, and the constants that nothing then reads.
void prune(Graph& graph);

}  // namespace ranvier
