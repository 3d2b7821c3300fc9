#include "runtime/compiled_graph.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "graph/control_flow.h"
#include "passes/passes.h"
#include "runtime/control_flow_stage.h"
#include "runtime/partition_stage.h"

namespace ranvier {
namespace {

void rewrite(Graph& graph, std::span<const Backend* const> backends,
             const CompileOptions& options) {
  // Derived weights keep it.
  const auto try_fold = [backends = std::vector(backends.begin(), backends.end()), options](
                            const Operator& op, Operands inputs, Results outputs) {
    return std::ranges::any_of(backends, [&](const Backend* backend) {
      return backend->try_fold(op, inputs, outputs, options);
    });
  };
  run_passes(graph, canonical_passes(),
             {.rounding = options.rounding,
              .shortcut = std::make_shared<const Evaluation::Shortcut>(try_fold),
              .defers_weights = true});
}

bool lies_in_any(const void* data, std::span<const std::span<const std::byte>> parts) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  for (const std::span<const std::byte> part : parts) {
    if (address - reinterpret_cast<std::uintptr_t>(part.data()) < part.size()) return true;
  }
  return false;
}

}  // namespace

CompiledGraph::CompiledGraph(Graph graph, std::span<const Backend* const> backends,
                             const CompileOptions& options, Islands islands)
    : edges_(std::move(graph)) {
  const Allowance allowance(options.limits);
  if (!backends.front()->skips_passes()) rewrite(edges_, backends, options);
  if (options.strict) islands = Islands::keep;
  Placement placement = place_nodes(edges_, backends, islands);
  fallbacks_ = std::move(placement.fallbacks);
  const std::vector<Partition> partitions = cut_graph(edges_, placement.backends);
  stages_.resize(partitions.size());

  // Subgraphs come first, so that strict mode can list their fallbacks too before kernels are
  // built.
  CompileOptions lenient = options;
  lenient.strict = false;
  std::vector<ValueId> kept = edges_.outputs;  // Those that the frame serves, if they are constant.
  for (std::size_t index = 0; index < partitions.size(); ++index) {
    if (partitions[index].backend != nullptr) continue;
    const Node& node = edges_.nodes[partitions[index].first];
    stages_[index] =
        make_control_flow_stage(node, backends, node.op.as<ops::Deferred>() ? options : lenient,
                                islands == Islands::keep ? islands : Islands::weigh_all);
    std::ranges::copy(stages_[index]->fallbacks(), std::back_inserter(fallbacks_));
    kept.insert(kept.end(), node.inputs.begin(), node.inputs.end());
  }
  if (options.strict) refuse_fallbacks(fallbacks_);
  const Uses uses(edges_);
  for (std::size_t index = 0; index < partitions.size(); ++index) {
    if (!stages_[index]) stages_[index] = compile(partitions[index], uses, backends, options);
  }
  for (const Fallback& fallback : fallbacks_) {
    log_line("{} declines {}: {}", fallback.declined_by, fallback.node, fallback.reason);
  }

  edges_.nodes.clear();
  std::ranges::sort(kept);
  for (ValueId id = 0; id < edges_.values.size(); ++id) {
    if (!std::ranges::binary_search(kept, id)) edges_.values[id].drop_elements();
  }
  edges_.copy_constants();
}

std::unique_ptr<Stage> CompiledGraph::compile(const Partition& partition, const Uses& uses,
                                              std::span<const Backend* const> backends,
                                              const CompileOptions& options) {
  const auto nodes = std::span(edges_.nodes).first(partition.last).subspan(partition.first);
  const auto takes_all = [&](const Backend* backend) {
    return std::ranges::none_of(
        nodes, [&](const Node& node) { return backend->ask(edges_, node).has_value(); });
  };
  for (auto backend = std::ranges::find(backends, partition.backend);;) {
    try {
      return make_partition_stage(extract_partition(edges_, uses, partition), **backend, options);
    } catch (const Error& error) {
      const bool is_of_backend =
          error.kind() == ErrorKind::unsupported || error.kind() == ErrorKind::limit;
      const auto next = std::find_if(backend + 1, backends.end(), takes_all);
      if (!is_of_backend || options.strict || next == backends.end()) throw;
      for (const Node& node : nodes) {
        fallbacks_.push_back({node.label, std::string((*backend)->name()), error.what()});
      }
      backend = next;
    }
  }
}

void CompiledGraph::add_to(Census& census) const {
  for (const auto& stage : stages_) stage->add_to(census);
}

GraphRunner::GraphRunner(const CompiledGraph& graph)
    : edges_(graph.edges_),
      frame_(edges_),
      input_copies_(edges_.inputs.size()),
      output_memory_(edges_.outputs.size()),
      outputs_(edges_.outputs.size()) {
  std::vector<bool> is_output(edges_.values.size());
  for (const ValueId id : edges_.outputs) is_output[id] = true;
  std::ranges::copy_if(edges_.inputs, std::back_inserter(passed_on_),
                       [&](ValueId id) { return is_output[id]; });
  stages_.reserve(graph.stages_.size());
  for (const auto& stage : graph.stages_) stages_.push_back(stage->make_runner());
}

void GraphRunner::add_to(RunCensus& census) const {
  for (const auto& stage : stages_) stage->add_to(census);
}

void GraphRunner::bind_inputs(std::span<const TensorView> inputs) {
  for (std::size_t index = 0; index < output_memory_.size(); ++index)
    output_memory_[index] = frame_.memory_of(edges_.outputs[index]);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorView& input = inputs[index];
    // An empty tensor may come without memory, but steps still work out addresses in it.
    alignas(buffer_alignment) static constexpr std::byte nothing{};
    const void* data = input.data != nullptr ? input.data : &nothing;
    // An output of the last run would be overwritten while it is read.
    if (lies_in_any(data, output_memory_)) {
      Buffer& copy = input_copies_[index];
      copy.reserve(input.bytes().size());
      copy_bytes(copy.data(), data, input.bytes().size());
      data = copy.data();
    }
    frame_.bind(edges_.inputs[index], input.shape, data);
  }
  // An input that is also an output must outlast the caller's memory.
  for (const ValueId id : passed_on_) frame_.assign(id, frame_[id].shape, frame_[id].data);
}

std::span<const TensorView> GraphRunner::run(std::span<const TensorView> inputs, Buffer& arena,
                                             const RunContext& context,
                                             std::span<const std::span<std::byte>> destinations) {
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    frame_.lend(edges_.outputs[index],
                destinations.empty() ? std::span<std::byte>() : destinations[index]);
  }
  bind_inputs(inputs);
  for (const auto& stage : stages_) stage->run(frame_, arena, context);
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    const Operand& output = frame_[edges_.outputs[index]];
    outputs_[index] = {output.dtype(), output.shape, output.data};
  }
  return outputs_;
}

}  // namespace ranvier
