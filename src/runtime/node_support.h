#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "ranvier/builder.h"
#include "ranvier/options.h"

namespace ranvier {

/// Compiles and plans the few nodes of one operation, as a program would, so that the answer cannot
/// differ from what a program does. It throws if the back end refuses. Without the shapes of the
/// graph's inputs it cannot plan, and so names no kernel.
Support query_support(Graph graph, const std::optional<std::vector<Shape>>& input_shapes,
                      const Settings& settings);

}  // namespace ranvier
