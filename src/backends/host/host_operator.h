#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace ranvier::host {

class PlanBuilder;

/// One node, or a few fused ones, compiled to run on the host's CPUs. It is immutable.
class HostOperator {
 public:
  explicit HostOperator(const Node& node)
      : label(node.label), inputs(node.inputs), outputs(node.outputs) {}
  virtual ~HostOperator() = default;

  /// Adds its steps for the builder's shapes. It is not called if every output is empty.
  virtual void plan(PlanBuilder& builder) const = 0;

  std::string label;
  /// The values whose data `plan` or a step may read. Weights that were packed are `no_value` here,
  /// which lets their data go.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

using OperatorSpan = std::span<const std::unique_ptr<const HostOperator>>;

}  // namespace ranvier::host
