#pragma once

#include "graph/graph.h"

namespace ranvier {

/// Makes each node whose operator refuses its float16 operands compute in float32: they are widened
/// before it, and its results are rounded to float16 after it. An importer calls it before
/// `verify`. Widened constants are left for `fold_constants`, so that weights are still packed
/// once.
void widen_float16(Graph& graph);

}  // namespace ranvier
