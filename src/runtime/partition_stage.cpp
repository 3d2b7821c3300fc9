#include "runtime/partition_stage.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <list>
#include <utility>

#include "base/error.h"
#include "base/run_limits.h"

namespace ranvier {
namespace {

double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class PartitionStage final : public Stage {
 public:
  PartitionStage(Extract extracted, const Backend& backend, const CompileOptions& options)
      : extract(std::move(extracted)),
        flow(extract.graph),
        compiled(backend.compile(extract.graph, flow, options)),
        evaluation{options.rounding},
        limits(options.limits),
        owner(backend) {
    extract.graph.copy_constants();
  }

  [[nodiscard]] std::unique_ptr<StageRunner> make_runner() const override;

  void add_to(Census& census) const override {
    ++census.partitions;
    for (std::size_t index = 0; index < extract.graph.nodes.size(); ++index) {
      census.nodes.push_back({extract.graph.nodes[index].label, &owner, flow.is_planned[index]});
    }
  }

  Extract extract;
  ShapeFlow flow;
  std::unique_ptr<CompiledPartition> compiled;
  Evaluation evaluation;
  ModelLimits limits;
  const Backend& owner;
};

class PartitionRunner final : public StageRunner {
 public:
  explicit PartitionRunner(const PartitionStage& stage)
      : stage_(stage),
        inputs_(stage.extract.outer_inputs.size()),
        outputs_(stage.extract.outer_outputs.size()) {}

  void run(Frame& frame, Buffer& arena, const RunContext& context) override {
    const Extract& extract = stage_.extract;
    const Planned& planned = plan_for(frame, context);
    if (context.limits != nullptr)
      check_tensor(planned.largest_bytes, context.limits->tensor_bytes);
    if (context.limits != nullptr && planned.plan->arena_bytes() > context.limits->arena_bytes) {
      fail(ErrorKind::limit,
           "the arena would take {} bytes, and {} are allowed (RANVIER_MAX_BYTES)",
           planned.plan->arena_bytes(), context.limits->arena_bytes);
    }
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      inputs_[index] = frame[extract.outer_inputs[index]].data;
    }
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      const Shape& shape = planned.shapes[extract.graph.outputs[index]].shape;
      outputs_[index] = frame.allocate(extract.outer_outputs[index], shape);
    }
    arena.reserve(planned.plan->arena_bytes(), context.team);
    const Bindings bindings{inputs_, outputs_, arena.data()};
    if (context.profile == nullptr) {
      planned.plan->run(bindings, context);
      return;
    }
    const std::size_t first = context.profile->size();
    const double began = clock_seconds();
    planned.plan->run(bindings, context);
    for (StepProfile& step : std::span(*context.profile).subspan(first))
      step.start_seconds += began;
  }

  void add_to(RunCensus& census) const override {
    for (const Planned& planned : plans_) census.device_bytes += planned.plan->device_bytes();
  }

 private:
  struct Planned {
    Planned(const PartitionStage& stage, std::span<const Operand> inputs)
        : shapes(stage.extract.graph, stage.flow, inputs, stage.evaluation) {
      for (const Node& node : stage.extract.graph.nodes) {
        for (const ValueId id : node.outputs) {
          largest_bytes = std::max(largest_bytes, shapes[id].bytes());
        }
      }
      // Before planning, whose tables may grow with the tensors.
      check_tensor(largest_bytes, stage.limits.bytes);
      plan = stage.compiled->plan(shapes);
    }

    ResolvedShapes shapes;
    std::unique_ptr<Plan> plan;
    std::size_t largest_bytes = 0;
  };

  [[nodiscard]] bool fits(const Planned& planned, const Frame& frame) const {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const Operand& now = frame[stage_.extract.outer_inputs[index]];
      const Operand& then = planned.shapes[stage_.extract.graph.inputs[index]];
      if (now.shape != then.shape) return false;
      if (stage_.flow.decides_shapes[index] && now.bytes() != 0 &&
          std::memcmp(now.data, then.data, now.bytes()) != 0) {
        return false;
      }
    }
    return true;
  }

  const Planned& plan_for(const Frame& frame, const RunContext& context) {
    const auto found =
        std::ranges::find_if(plans_, [&](const Planned& planned) { return fits(planned, frame); });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      std::vector<Operand> inputs;
      inputs.reserve(inputs_.size());
      for (const ValueId id : stage_.extract.outer_inputs) inputs.push_back(frame[id]);
      const Allowance allowance(stage_.limits, context.limits);
      // First, so that the new plan gets memory that is in the cache.
      if (plans_.size() == plans_kept) plans_.pop_back();
      plans_.emplace_front(stage_, inputs);
    }
    return plans_.front();
  }

  const PartitionStage& stage_;
  std::list<Planned> plans_;  // The most recently used first.
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

std::unique_ptr<StageRunner> PartitionStage::make_runner() const {
  return std::make_unique<PartitionRunner>(*this);
}

}  // namespace

std::unique_ptr<Stage> make_partition_stage(Extract extract, const Backend& backend,
                                            const CompileOptions& options) {
  return std::make_unique<PartitionStage>(std::move(extract), backend, options);
}

void count_from_first(std::span<StepProfile> steps) {
  const double origin = steps.empty() ? 0 : steps.front().start_seconds;
  for (StepProfile& step : steps) step.start_seconds -= origin;
}

}  // namespace ranvier
