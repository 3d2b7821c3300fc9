#include "runtime/partitioner.h"

#include <algorithm>
#include <unordered_map>

namespace ranvier {
namespace {

// Tells shape arithmetic, which is cheap enough to do when planning, from the model's real work.
class ShapeArithmetic {
 public:
  explicit ShapeArithmetic(const Graph& graph) : graph_(graph), made_(graph.values.size()) {}

  void start_partition() { ++partition_; }

  /// Whether the node's shape rule reads data that is more than shape arithmetic.
  [[nodiscard]] bool depends_on_data(const Node& node) const {
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.op.shape_reads(input) && !is_light(node.inputs[input])) return true;
    }
    return false;
  }

  /// Returns whether the node is light enough to be planned.
  bool add(const Node& node) {
    const bool light = node.op.reads_shapes_only() ||
                       (!node.op.is_random() &&
                        std::ranges::all_of(node.inputs, [&](ValueId id) { return is_light(id); }));
    for (const ValueId id : node.outputs) made_[id] = {partition_, light};
    return light;
  }

 private:
  [[nodiscard]] bool is_light(ValueId id) const {
    if (id == no_value || graph_.is_constant(id)) return true;
    if (made_[id].partition == partition_) return made_[id].is_light;
    const TensorType& type = graph_.type(id);
    const bool holds_indices = type.dtype == DataType::int32 || type.dtype == DataType::int64;
    return holds_indices && !type.is_quantized();
  }

  struct Made {
    int partition = -1;
    bool is_light = false;
  };

  const Graph& graph_;
  std::vector<Made> made_;  // By value.
  int partition_ = 0;
};

}  // namespace

std::vector<bool> find_shape_arithmetic(const Graph& graph) {
  std::vector<bool> result = ShapeFlow(graph).is_planned;
  ShapeArithmetic arithmetic(graph);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    result[index] = arithmetic.add(graph.nodes[index]) && result[index];
  }
  return result;
}

std::vector<Partition> cut_graph(const Graph& graph, std::span<const Backend* const> assigned) {
  std::vector<Partition> partitions;
  ShapeArithmetic arithmetic(graph);
  bool must_cut = true;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (must_cut || assigned[index] != partitions.back().backend ||
        arithmetic.depends_on_data(node)) {
      partitions.push_back({assigned[index], index, index});
      arithmetic.start_partition();
    }
    // Such a node is planned again whenever its data change, so it is kept on its own.
    must_cut = assigned[index] == nullptr || arithmetic.depends_on_data(node);
    arithmetic.add(node);
    partitions.back().last = index + 1;
  }
  return partitions;
}

Extract extract_partition(const Graph& graph, const Uses& uses, const Partition& partition) {
  Extract extract;
  extract.graph.nodes.reserve(partition.last - partition.first);
  extract.graph.values.reserve(std::min(graph.values.size(), 4 * extract.graph.nodes.capacity()));
  std::unordered_map<ValueId, ValueId> inner;
  const auto bring_in = [&](ValueId outer) {
    return inner[outer] = extract.graph.add_value(graph.values[outer]);
  };
  for (std::size_t index = partition.first; index < partition.last; ++index) {
    Node node = graph.nodes[index];
    for (ValueId& id : node.inputs) {
      if (id == no_value) continue;
      if (!inner.contains(id)) {
        const ValueId added = bring_in(id);
        if (!graph.is_constant(id)) {
          extract.graph.inputs.push_back(added);
          extract.outer_inputs.push_back(id);
        }
      }
      id = inner[id];
    }
    for (ValueId& id : node.outputs) {
      const ValueId outer = id;
      id = bring_in(outer);
      const auto readers = uses.readers(outer);
      if (uses.is_output(outer) || (!readers.empty() && readers.back() >= partition.last)) {
        extract.graph.outputs.push_back(id);
        extract.outer_outputs.push_back(outer);
      }
    }
    extract.graph.nodes.push_back(std::move(node));
  }
  return extract;
}

}  // namespace ranvier
