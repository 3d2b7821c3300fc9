#include "backends/opencl/opencl_backend.h"

#include <algorithm>
#include <deque>

#include "backends/opencl/lowering.h"
#include "base/error.h"
#include "graph/uses.h"
#include "ops/convert.h"

namespace ranvier::opencl {
namespace {

bool converts(const Graph& graph, const Node& node, DataType from, DataType to) {
  return (node.op.as<ops::Convert>() != nullptr || node.op.as<ops::Cast>() != nullptr) &&
         graph.type(node.inputs[0]).dtype == from && graph.type(node.outputs[0]).dtype == to;
}

// The nodes that a run computes. Float16 operators come as float32 ones between conversions, which
// their kernels' loads and stores absorb, so that only float16 is ever stored.
std::vector<Node> nodes_to_run(const Graph& graph, const ShapeFlow& flow) {
  using enum DataType;
  const Uses uses(graph);
  std::vector<bool> is_dropped = flow.is_planned;
  std::vector<Node> nodes;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (is_dropped[index]) continue;
    Node& node = nodes.emplace_back(graph.nodes[index]);
    const std::size_t count = std::min(float16_inputs(node), node.inputs.size());
    for (ValueId& id : std::span(node.inputs).first(count)) {
      const auto producer = id == no_value ? std::nullopt : uses.producer(id);
      if (producer && converts(graph, graph.nodes[*producer], float16, float32)) {
        id = graph.nodes[*producer].inputs[0];
      }
    }
    const auto reader = count == 0 ? std::nullopt : uses.sole_reader(node.outputs[0]);
    if (reader && converts(graph, graph.nodes[*reader], float32, float16)) {
      const Node& narrowing = graph.nodes[*reader];
      node.outputs[0] = narrowing.outputs[0];
      if (narrowing.label != node.label) node.label += " + " + narrowing.label;
      is_dropped[*reader] = true;
    }
  }
  const std::vector<std::size_t> reads = graph.count_reads(nodes);
  std::erase_if(nodes, [&](const Node& node) {
    return converts(graph, node, float16, float32) && reads[node.outputs[0]] == 0;
  });
  return nodes;
}

// Shape rules and planned nodes read constants on the host. The device has all the others.
void drop_uploaded_constants(Graph& graph, const ShapeFlow& flow) {
  std::vector<bool> is_kept(graph.values.size());
  for (const ValueId id : graph.outputs) is_kept[id] = true;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != no_value &&
          (flow.is_planned[index] || node.op.shape_reads(input))) {
        is_kept[node.inputs[input]] = true;
      }
    }
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!is_kept[id]) graph.values[id].data.reset();
  }
}

class DevicePartition final : public CompiledPartition {
 public:
  DevicePartition(Device& device, const Graph& graph, const ShapeFlow& flow, Rounding rounding)
      : device_(device), graph_(graph) {
    std::vector<Node> nodes = nodes_to_run(graph, flow);
    compiled_.reads = graph.count_reads(nodes);
    compiled_.constants.resize(graph.values.size());
    for (Node& node : nodes) {
      Lowering lowering(device, graph, rounding, compiled_);
      PlanNode plan_node = with_context(node.label, [&] { return lower(node, lowering); });
      with_context(node.label, [&] { upload_constants(node, lowering); });
      compiled_.operations.push_back({std::move(node), std::move(plan_node)});
    }
  }

  [[nodiscard]] std::unique_ptr<Plan> plan(const ResolvedShapes& shapes) const override {
    return make_plan(device_, Planner(device_, graph_, compiled_, shapes).build());
  }

 private:
  void upload_constants(const Node& node, Lowering& lowering) {
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const ValueId id = node.inputs[input];
      if (!graph_.is_constant(id) || node.op.shape_reads(input) || lowering.packed_input == input ||
          compiled_.constants[id].kind != Place::Kind::absent) {
        continue;
      }
      const Operand constant = graph_.operand(id);
      compiled_.constants[id] = lowering.upload(constant.data, constant.bytes(), constant.dtype());
    }
  }

  Device& device_;
  const Graph& graph_;
  CompiledOperations compiled_;
};

class DeviceBackend final : public Backend {
 public:
  explicit DeviceBackend(Device& device) : device_(device) {}

  [[nodiscard]] std::string_view name() const override { return "opencl"; }
  [[nodiscard]] bool has_own_memory() const override { return true; }

  [[nodiscard]] std::optional<Unsupported> ask(const Graph& graph,
                                               const Node& node) const override {
    return refusal_of(graph, node);
  }

  [[nodiscard]] std::unique_ptr<CompiledPartition> compile(
      Graph& graph, const ShapeFlow& flow, const CompileOptions& options) const override {
    for (Value& value : graph.values) value.derive_now();
    auto partition = std::make_unique<DevicePartition>(device_, graph, flow, options.rounding);
    drop_uploaded_constants(graph, flow);
    return partition;
  }

 private:
  Device& device_;
};

struct ListedBackends {
  ListedBackends() {
    for (std::size_t index = 0; index < list_devices().devices.size(); ++index) {
      backends.emplace_back(devices.emplace_back(index, ProgramCache::of_user()));
    }
  }

  std::deque<Device> devices;
  std::deque<DeviceBackend> backends;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Device& device) {
  return std::make_unique<DeviceBackend>(device);
}

const Backend& device_backend(std::size_t index) {
  // Never destroyed: drivers shut down on their own at exit, in no known order.
  static const auto* const listed = new ListedBackends;
  return listed->backends.at(index);
}

}  // namespace ranvier::opencl
