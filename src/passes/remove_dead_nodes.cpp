#include "graph/prune.h"
#include "passes/passes.h"

namespace ranvier {

void remove_dead_nodes(Graph& graph, const Evaluation& /*evaluation*/) { prune(graph); }

}  // namespace ranvier
