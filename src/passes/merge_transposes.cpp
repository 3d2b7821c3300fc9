#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "base/error.h"
#include "ops/transpose.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// A value as a transpose of another, which is not itself one.
struct Transposed {
  ValueId source;
  std::vector<std::size_t> order;
};

// Movers may relabel their stored values, and a per-channel type names an axis: both stay as is.
std::optional<Transposed> as_transposed(const Graph& graph, const Node& node) {
  if (node.op.as<ops::Transpose>() == nullptr || !graph.is_constant(node.input(1))) return {};
  const TensorType& type = graph.type(node.inputs[0]);
  if (type.is_per_channel() || type != graph.type(node.outputs[0])) return {};
  const Operand order = graph.operand(node.inputs[1]);
  const auto rank = static_cast<std::size_t>(order.shape.elements());
  if (rank > Shape::max_rank) return {};
  return with_context(node.label, [&] {
    return Transposed{node.inputs[0], ops::Transpose::permutation(order, rank)};
  });
}

}  // namespace

void merge_transposes(Graph& graph, const Evaluation& /*evaluation*/) {
  const std::size_t count = graph.values.size();
  std::vector<std::optional<Transposed>> known(count);
  std::vector<std::vector<ValueId>> transposes_of(count);
  std::vector<ValueId> stand_in(count);
  std::iota(stand_in.begin(), stand_in.end(), ValueId{0});

  // Nodes that lose their readers are left for `remove_dead_nodes`.
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) {
      if (id != no_value) id = stand_in[id];
    }
    std::optional<Transposed> whole = as_transposed(graph, node);
    if (!whole) continue;
    if (const auto& first = known[whole->source]) {
      if (first->order.size() != whole->order.size()) continue;  // Planning reports it.
      for (std::size_t& axis : whole->order) axis = first->order[axis];
      whole->source = first->source;
      const std::vector<std::int32_t> order(whole->order.begin(), whole->order.end());
      node.inputs = {whole->source, graph.add_constant(order, {std::ssize(order)})};
    }
    const ValueId output = node.outputs[0];
    std::vector<ValueId>& siblings = transposes_of[whole->source];
    const auto twin = std::ranges::find_if(
        siblings, [&](ValueId other) { return known[other]->order == whole->order; });
    if (std::ranges::is_sorted(whole->order)) {
      stand_in[output] = whole->source;
    } else if (twin != siblings.end()) {
      stand_in[output] = *twin;
    } else {
      siblings.push_back(output);
      known[output] = std::move(whole);
    }
  }
}

}  // namespace ranvier
