#pragma once

#include <cstdint>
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

  /// Its multiply-adds if it is one step that threads cannot share well, and otherwise 0. Two such
  /// neighbours, like the directions of a recurrent layer, may then run side by side.
  [[nodiscard]] virtual std::int64_t work_for_one_thread(const PlanBuilder& /*builder*/) const {
    return 0;
  }

  std::string label;
  /// The values whose data `plan` or a step may read. Weights that were packed are `no_value` here,
  /// which lets their data go.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

using OperatorSpan = std::span<const std::unique_ptr<const HostOperator>>;

}  // namespace ranvier::host
