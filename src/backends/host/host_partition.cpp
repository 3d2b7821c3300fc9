#include "backends/host/host_partition.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/host/plan_builder.h"
#include "base/error.h"
#include "base/run_limits.h"

namespace ranvier::host {
namespace {

class ReferenceOperator final : public HostOperator {
 public:
  ReferenceOperator(const Node& node, std::string reason)
      : HostOperator(node), node_(node), reason_(std::move(reason)) {}

  void plan(PlanBuilder& builder) const override { builder.add_reference_step(node_, reason_); }

 private:
  const Node& node_;
  std::string reason_;
};

class HostPlan final : public Plan {
 public:
  HostPlan(std::string_view backend, const ResolvedShapes& shapes, MemoryLayout layout,
           std::vector<Step> steps, std::unique_ptr<StepStore> store, int threads)
      : backend_(backend),
        shapes_(shapes),
        layout_(std::move(layout)),
        steps_(std::move(steps)),
        store_(std::move(store)),
        arena_bytes_(layout_.finish(threads)) {}

  [[nodiscard]] std::size_t arena_bytes() const override { return arena_bytes_; }

  [[nodiscard]] std::vector<StepProfile> describe() const override {
    std::vector<StepProfile> entries;
    entries.reserve(steps_.size());
    for (const Step& step : steps_) entries.push_back(describe(step));
    return entries;
  }

  void run(const Bindings& bindings, const RunContext& context) override {
    const StepContext step_context{layout_.bind(bindings), *context.team, context.limits};
    if (context.profile != nullptr) {
      profile(step_context, context);
      return;
    }
    for (const Step& step : steps_) run_step(step, step_context, context);
  }

 private:
  static std::string label(const Step& step) {
    std::string text = step.owners.empty() ? "shape arithmetic" : "";
    for (const auto& owner : step.owners) text += (text.empty() ? "" : " + ") + owner->label;
    return text;
  }

  static void run_step(const Step& step, const StepContext& step_context,
                       const RunContext& context) {
    try {
      RunLimits* const limits = context.limits;
      if (limits != nullptr && (limits->deadline || limits->is_cancelled != nullptr)) {
        limits->check_deadline();
      }
      step.run(step_context);
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", label(step), error.what());
    }
  }

  // The steps are described afterwards, so that they follow each other as in any other run.
  void profile(const StepContext& step_context, const RunContext& context) const {
    using Clock = std::chrono::steady_clock;
    std::vector<double> ends(steps_.size() + 1);
    const Clock::time_point start = Clock::now();
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      run_step(steps_[index], step_context, context);
      ends[index + 1] = std::chrono::duration<double>(Clock::now() - start).count();
    }
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      StepProfile& entry = context.profile->emplace_back(describe(steps_[index]));
      entry.start_seconds = ends[index];
      entry.seconds = ends[index + 1] - ends[index];
    }
  }

  [[nodiscard]] StepProfile describe(const Step& step) const {
    StepProfile entry;
    entry.node = label(step);
    entry.backend = backend_;
    entry.kernel = step.cost.kernel;
    entry.reason = step.reason;
    entry.multiply_adds = step.cost.multiply_adds;
    entry.live_bytes = static_cast<std::int64_t>(layout_.live_bytes(step.time));
    std::size_t bytes = step.cost.extra_bytes;
    if (!step.owners.empty()) {
      const Operand& output = shapes_[step.owners.back()->outputs.front()];
      entry.output = format_text("{}{}", output.dtype(), output.shape);
      // The kernels whose names begin so multiply integers, whatever they give.
      entry.integer = !is_floating(output.dtype()) || step.cost.kernel.starts_with("w8_") ||
                      step.cost.kernel.starts_with("w4_");
      std::size_t written = 0;
      for (const ValueId id : step.owners.back()->outputs) written += shapes_[id].bytes();
      bytes += written;
      for (bool picks = step.cost.picks; const ValueId id : step.owners.front()->inputs) {
        const std::size_t whole = id == no_value ? 0 : shapes_[id].bytes();
        bytes += std::exchange(picks, false) ? std::min(whole, written) : whole;
      }
    }
    entry.bytes = static_cast<std::int64_t>(bytes);
    return entry;
  }

  std::string_view backend_;
  const ResolvedShapes& shapes_;
  MemoryLayout layout_;
  std::vector<Step> steps_;
  std::unique_ptr<StepStore> store_;
  std::size_t arena_bytes_;
};

class HostPartition final : public CompiledPartition {
 public:
  HostPartition(std::string_view backend, const Graph& graph, OperatorList operators,
                const CompileOptions& options)
      : backend_(backend),
        graph_(graph),
        operators_(std::move(operators)),
        options_(options),
        last_use_(graph.values.size()) {
    for (std::size_t index = 0; index < operators_.size(); ++index) {
      for (const ValueId id : operators_[index]->inputs) {
        if (id != no_value) last_use_[id] = index;
      }
      for (const ValueId id : operators_[index]->outputs) last_use_[id] = index;
    }
  }

  [[nodiscard]] std::unique_ptr<Plan> plan(const ResolvedShapes& shapes) const override {
    MemoryLayout layout(3 * operators_.size());
    std::vector<Step> steps;
    steps.reserve(operators_.size());
    auto store = std::make_unique<StepStore>();
    PlanBuilder(graph_, operators_, shapes, last_use_, options_, layout, steps, *store).build();
    return std::make_unique<HostPlan>(backend_, shapes, std::move(layout), std::move(steps),
                                      std::move(store), options_.threads);
  }

 private:
  std::string_view backend_;
  const Graph& graph_;
  OperatorList operators_;
  CompileOptions options_;
  std::vector<std::size_t> last_use_;
};

void drop_unread_constants(Graph& graph, const ShapeFlow& flow, const OperatorList& operators) {
  std::vector<bool> is_read(graph.values.size());
  const auto keep = [&](ValueId id) {
    if (id != no_value) is_read[id] = true;
  };
  for (const auto& op : operators) {
    for (const ValueId id : op->inputs) keep(id);
  }
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (flow.is_planned[index] || node.op.shape_reads(input)) keep(node.inputs[input]);
    }
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!is_read[id]) graph.values[id].drop_elements();
  }
}

}  // namespace

std::unique_ptr<HostOperator> make_reference_operator(const Node& node, std::string reason) {
  return std::make_unique<ReferenceOperator>(node, std::move(reason));
}

std::unique_ptr<CompiledPartition> make_partition(std::string_view backend, Graph& graph,
                                                  const ShapeFlow& flow, OperatorList operators,
                                                  const CompileOptions& options) {
  drop_unread_constants(graph, flow, operators);
  return std::make_unique<HostPartition>(backend, graph, std::move(operators), options);
}

}  // namespace ranvier::host
