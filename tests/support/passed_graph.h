#pragma once

#include <string_view>
#include <vector>

#include "support/test_graph.h"

namespace ranvier::test {

/// The names of the operators that the canonical passes leave. Also expects the CPU back end's
/// float outputs to be those of the reference loops, which run the graph as it is.
std::vector<std::string_view> operators_after_passes(TestGraph test, float tolerance = 1e-5F);

}  // namespace ranvier::test
