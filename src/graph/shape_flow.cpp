#include "graph/shape_flow.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/allowance.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier {
namespace {

// Whether an operator's results have about as many elements as its inputs, whatever those hold.
bool stays_small(const Operator& op) {
  constexpr auto names = std::to_array<std::string_view>(
      {"Binary", "Cast", "Compare", "Concat", "ExpandDims", "Gather", "Reduce", "Reshape", "Select",
       "Slice", "Split", "Squeeze", "Stack", "Unary", "Unstack"});
  return std::ranges::count(names, op.name()) > 0;
}

// For each value: whether it is a few numbers that come from extents alone, as the scale of an
// attention does. Masks and grids do not count, since tuned steps make those sooner.
std::vector<bool> find_numbers_from_extents(const Graph& graph) {
  constexpr std::int64_t few = 2 * Shape::max_rank;
  std::vector<bool> found(graph.values.size());
  const auto is_found = [&](ValueId id) { return id != no_value && found[id]; };
  const auto is_known = [&](ValueId id) {
    return id == no_value || found[id] ||
           (graph.is_constant(id) && graph.operand(id).shape.elements() <= few);
  };
  for (const Node& node : graph.nodes) {
    const bool is_source = node.op.name() == "ShapeOf" || node.op.name() == "RankOf";
    if (is_source || (std::ranges::any_of(node.inputs, is_found) &&
                      std::ranges::all_of(node.inputs, is_known) && stays_small(node.op))) {
      for (const ValueId id : node.outputs) found[id] = true;
    }
  }
  return found;
}

}  // namespace

ShapeFlow::ShapeFlow(const Graph& graph) : is_planned(graph.nodes.size()) {
  std::vector<bool> needed = find_numbers_from_extents(graph);
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    is_planned[index] = std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
    const bool needs_all = is_planned[index] && !node.op.reads_shapes_only();
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != no_value && (needs_all || node.op.shape_reads(input))) {
        needed[node.inputs[input]] = true;
      }
    }
  }
  for (const ValueId id : graph.inputs) decides_shapes.push_back(needed[id]);
}

ResolvedShapes::ResolvedShapes(const Graph& graph, const ShapeFlow& flow,
                               std::span<const Operand> inputs, const Evaluation& evaluation) {
  // The last run's weights have pushed these out of the caches, and here the misses overlap.
  for (const Node& node : graph.nodes) {
    __builtin_prefetch(node.inputs.data());
    __builtin_prefetch(node.outputs.data());
    node.op.prefetch();
  }
  values_.reserve(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) values_.push_back(graph.operand(id));
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    Operand& input = values_[graph.inputs[index]];
    input.shape = inputs[index].shape;
    check_channels(*input.type, input.shape);
    if (flow.decides_shapes[index]) {
      std::byte* const copy = allocate(input.bytes());
      copy_bytes(copy, inputs[index].data, input.bytes());
      input.data = copy;
    }
  }
  Lists lists;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (flow.is_planned[index]) derive_inputs(graph, node);
    with_context(node.label, [&] { resolve(node, flow.is_planned[index], evaluation, lists); });
  }
}

void ResolvedShapes::derive_inputs(const Graph& graph, const Node& node) {
  for (const ValueId id : node.inputs) {
    if (id == no_value || !graph.values[id].derivation) continue;
    std::byte* const copy = allocate(values_[id].bytes());
    Staging staging;
    copy_bytes(copy, graph.values[id].elements(staging).get(), values_[id].bytes());
    values_[id].data = copy;
  }
}

// Nearly all are a few numbers, so they share buffers.
std::byte* ResolvedShapes::allocate(std::size_t bytes) {
  constexpr std::size_t alignment = 16;
  if (bytes >= room_.size()) {
    const std::size_t least = std::size_t{256} << std::min<std::size_t>(planned_data_.size(), 4);
    const Buffer& buffer = planned_data_.emplace_back(std::max(bytes, least));
    room_ = {buffer.data(), buffer.size()};
  }
  return std::exchange(room_, room_.subspan(std::min(round_up(bytes, alignment), room_.size())))
      .data();
}

void ResolvedShapes::resolve(const Node& node, bool is_planned, const Evaluation& evaluation,
                             Lists& lists) {
  auto& [inputs, shapes, results] = lists;
  inputs.clear();
  results.clear();
  for (const ValueId id : node.inputs) inputs.push_back((*this)[id]);
  node.op.infer(inputs, shapes);
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    Operand& output = values_[node.outputs[index]];
    output.shape = shapes.at(index);
    const std::size_t bytes = output.bytes();  // Throws if the shape is absurd.
    Allowance::check_rank(output.shape.rank());
    if (index == 0) Allowance::check_step(node.op.operations(inputs, output.shape));
    check_channels(*output.type, output.shape);
    if (is_planned) {
      results.push_back({output.type, output.shape, allocate(bytes)});
      output.data = results.back().data;
    }
  }
  if (is_planned) node.op.evaluate_early(inputs, results, evaluation);
}

std::vector<Operand> ResolvedShapes::operands(const Node& node) const {
  std::vector<Operand> list;
  list.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) list.push_back((*this)[id]);
  return list;
}

std::int64_t ResolvedShapes::multiply_adds(const Node& node) const {
  return node.op.multiply_adds(operands(node), (*this)[node.outputs.front()].shape);
}

}  // namespace ranvier
