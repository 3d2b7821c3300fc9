#include "runtime/compiled_graph.h"

#include <algorithm>
#include <utility>

#include "passes/passes.h"
#include "runtime/control_flow_stage.h"
#include "runtime/partition_stage.h"

namespace ranvier {

bool shape_fits(const Shape& given, const Shape& declared) {
  return std::ranges::equal(given, declared, [](std::int64_t extent, std::int64_t wanted) {
    return wanted == Shape::dynamic || extent == wanted;
  });
}

CompiledGraph::CompiledGraph(Graph graph, std::span<const Backend* const> backends,
                             const CompileOptions& options)
    : edges_(std::move(graph)) {
  if (!backends.front()->skips_passes()) run_passes(edges_, canonical_passes(), {options.rounding});
  const Uses uses(edges_);
  std::vector<ValueId> kept = edges_.outputs;  // Those that the frame serves, if they are constant.
  for (const Partition& partition : partition_graph(edges_, backends)) {
    if (partition.backend == nullptr) {
      const Node& node = edges_.nodes[partition.first];
      stages_.push_back(make_control_flow_stage(node, backends, options));
      kept.insert(kept.end(), node.inputs.begin(), node.inputs.end());
    } else {
      stages_.push_back(make_partition_stage(extract_partition(edges_, uses, partition),
                                             *partition.backend, options));
    }
  }
  edges_.nodes.clear();
  std::ranges::sort(kept);
  for (ValueId id = 0; id < edges_.values.size(); ++id) {
    if (!std::ranges::binary_search(kept, id)) edges_.values[id].data.reset();
  }
  edges_.copy_constants();
}

GraphRunner::GraphRunner(const CompiledGraph& graph)
    : edges_(graph.edges_),
      frame_(edges_),
      input_copies_(edges_.inputs.size()),
      outputs_(edges_.outputs.size()) {
  stages_.reserve(graph.stages_.size());
  for (const auto& stage : graph.stages_) stages_.push_back(stage->make_runner());
}

void GraphRunner::bind_inputs(std::span<const TensorView> inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorView& input = inputs[index];
    const void* data = input.data;
    // An output of the last run would be overwritten while it is read.
    if (std::ranges::any_of(edges_.outputs, [&](ValueId id) { return frame_.owns(id, data); })) {
      Buffer& copy = input_copies_[index];
      copy.reserve(input.bytes().size());
      copy_bytes(copy.data(), data, input.bytes().size());
      data = copy.data();
    }
    frame_.bind(edges_.inputs[index], input.shape, data);
  }
  // An input that is also an output must outlast the caller's memory.
  for (const ValueId id : edges_.inputs) {
    if (std::ranges::find(edges_.outputs, id) != edges_.outputs.end()) {
      frame_.assign(id, frame_[id].shape, frame_[id].data);
    }
  }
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
