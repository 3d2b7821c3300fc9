#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/host/host_operator.h"

namespace ranvier::host {

using OperatorList = std::vector<std::unique_ptr<const HostOperator>>;

/// Runs `node`, which must outlive it, through its reference loop. A back end with tuned steps says
/// why it has none for this node.
std::unique_ptr<HostOperator> make_reference_operator(const Node& node, std::string reason = {});

/// A partition whose plans are flat lists of the operators' steps. It drops the data of constants
/// that no operator and no shape rule reads.
std::unique_ptr<CompiledPartition> make_partition(std::string_view backend, Graph& graph,
                                                  const ShapeFlow& flow, OperatorList operators,
                                                  const CompileOptions& options);

}  // namespace ranvier::host
