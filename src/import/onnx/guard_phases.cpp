#include "import/onnx/guard_phases.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/uses.h"
#include "ops/binary.h"
#include "ops/fourier.h"
#include "ops/unary.h"

namespace ranvier::onnx {
namespace {

bool is_transform(const Node& node) { return node.op.as<ops::Fourier>() != nullptr; }

// For each value, whether its elements are some of a transform's results.
std::vector<bool> find_spectra(const Graph& graph) {
  constexpr auto picking = std::to_array<std::string_view>(
      {"ExpandDims", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose"});
  std::vector<bool> is_spectrum(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool picks = std::ranges::count(picking, node.op.name()) != 0;
    if (!is_transform(node) && !(picks && is_spectrum[node.inputs[0]])) continue;
    for (const ValueId id : node.outputs) is_spectrum[id] = true;
  }
  return is_spectrum;
}

bool is_tangent_of_phase(const Graph& graph, const Uses& uses, const Node& node) {
  const auto* const binary = node.op.as<ops::Binary>();
  if (binary == nullptr || binary->function != ops::Binary::Function::div ||
      graph.type(node.outputs[0]).dtype != DataType::float32) {
    return false;
  }
  const auto reader = uses.sole_reader(node.outputs[0]);
  const auto* const unary = reader ? graph.nodes[*reader].op.as<ops::Unary>() : nullptr;
  return unary != nullptr && unary->function == ops::Unary::Function::atan;
}

}  // namespace

void guard_phases(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, is_transform)) return;
  const std::vector<bool> is_spectrum = find_spectra(graph);
  const Uses uses(graph);
  std::vector<bool> needs_guard;
  needs_guard.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    needs_guard.push_back(is_tangent_of_phase(graph, uses, node) && is_spectrum[node.inputs[0]] &&
                          is_spectrum[node.inputs[1]]);
  }
  auto is_guarded = needs_guard.begin();
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (*is_guarded++) {
      const ValueId real = node.inputs[1];
      const ValueId trace = graph.add_constant(std::vector{1e-30F}, {});
      node.inputs[1] = graph.add_node(ops::Binary{ops::Binary::Function::add}, {real, trace},
                                      {DataType::float32}, node.label);
      graph.values[node.inputs[1]].shape = graph.values[real].shape;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace ranvier::onnx
