#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/backend.h"
#include "backends/host/host_operator.h"
#include "backends/host/memory_layout.h"
#include "backends/host/step_store.h"

namespace ranvier::host {

struct Step {
  StepFunction run;
  StepCost cost;
  OperatorSpan owners;  ///< Those whose work it does. None for the copy of a planned value.
  std::string_view reason;
  std::size_t time = 0;  ///< As the memory layout counts it.
};

/// What an operator uses to ask for memory and to add its steps.
class PlanBuilder {
 public:
  /// `last_use` gives, for each value, the last operator that needs it.
  PlanBuilder(const Graph& graph, OperatorSpan operators, const ResolvedShapes& shapes,
              std::span<const std::size_t> last_use, const CompileOptions& options,
              MemoryLayout& layout, std::vector<Step>& steps, StepStore& store);

  /// Plans every operator.
  void build();

  [[nodiscard]] const ResolvedShapes& shapes() const { return shapes_; }
  [[nodiscard]] const Shape& shape(ValueId id) const { return shapes_[id].shape; }
  [[nodiscard]] const CompileOptions& options() const { return options_; }

  /// Where an input of the operator is. A null pointer for `no_value`.
  Slot read(ValueId id);
  /// Where to put an output of the operator. It overlaps no input.
  Slot write(ValueId id);
  /// As `write`, for a step that reads each element of its `inputs` before it writes the same one.
  /// It reuses the memory of one of them, if that has the same size and is no longer needed.
  Slot write_in_place(ValueId id, std::span<const ValueId> inputs);
  /// The same for a step that changes parts of its first input, and may read the others at any
  /// time.
  Slot write_over_first(ValueId id, std::span<const ValueId> inputs);
  /// Workspace for the steps of this operator alone.
  Slot scratch(std::size_t bytes);
  /// Memory that outlives the plan, such as packed weights.
  Slot fixed(const void* address) { return layout_.add_fixed(address); }

  /// Makes `output` the bytes of `input` from `offset` on: with no step, where it can.
  void view(ValueId output, ValueId input, std::size_t offset = 0);
  /// Tries to have the producer of `input` write it at `offset` within `whole`, saving a copy.
  bool try_produce_into(ValueId input, Slot whole, std::size_t offset);
  /// As `write`, for a value whose rows will lie apart within `whole`, from `offset` on.
  Slot write_within(ValueId id, ValueId whole, std::size_t offset);
  [[nodiscard]] bool lies_within(ValueId id, ValueId whole) const;
  /// The last operator that needs a value, if it is among the next `most`.
  [[nodiscard]] const HostOperator* last_reader(ValueId id, std::size_t most) const;

  /// For fusions that depend on shapes. The operator that comes straight after `op`, if no other
  /// needs the one output of `op`, which is the current operator or a later one.
  [[nodiscard]] const HostOperator* sole_successor(const HostOperator& op) const;
  /// The steps that follow also do the work of the operators up to `last`, and write its outputs.
  void take_over_through(const HostOperator& last);

  /// `run(context)` should allocate nothing.
  template <class Run>
  void add_step(const StepCost& cost, Run run) {
    add_kept_step(cost, store_.keep(std::move(run)));
  }
  /// Runs a node's reference loop. A tuned operator gives the `reason`, which must outlive the
  /// plan.
  void add_reference_step(const Node& node, std::string_view reason = {});

 private:
  bool try_plan_side_by_side();
  void add_kept_step(const StepCost& cost, StepFunction run);
  void add_planned_outputs();
  [[nodiscard]] std::size_t index_of(const HostOperator& op) const;
  void add_copy(Slot to, Slot from, std::size_t offset, std::size_t bytes);

  const Graph& graph_;
  OperatorSpan operators_;
  const ResolvedShapes& shapes_;
  std::span<const std::size_t> last_use_;
  CompileOptions options_;
  MemoryLayout& layout_;
  std::vector<Step>& steps_;
  StepStore& store_;
  std::vector<std::optional<Slot>> slots_;
  std::size_t now_ = 0;
  OperatorSpan current_;  // The operator at `now_`, and those that it has taken over.
};

}  // namespace ranvier::host
