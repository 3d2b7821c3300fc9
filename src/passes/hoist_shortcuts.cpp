#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "graph/uses.h"
#include "ops/binary.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// Whether the node only brings its first input to another size.
bool resizes_shortcut(const Graph& graph, const Node& node) {
  constexpr auto names = std::to_array<std::string_view>({"Pad", "Pool", "Resample", "Resize"});
  return std::ranges::count(names, node.op.name()) > 0 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return id == no_value || graph.is_constant(id); });
}

}  // namespace

void hoist_shortcuts(Graph& graph, const Evaluation& /*evaluation*/) {
  const Uses uses(graph);
  // How many of the graph's nodes each one is to follow.
  std::vector<std::size_t> places(graph.nodes.size());
  std::iota(places.begin(), places.end(), 1);
  for (const Node& node : graph.nodes) {
    const auto* sum = node.op.as<ops::Binary>();
    if (sum == nullptr || sum->function != ops::Binary::Function::add) continue;
    const auto [conv, last] =
        std::minmax({uses.producer(node.inputs[0]), uses.producer(node.inputs[1])});
    if (!conv || graph.nodes[*conv].op.name() != "Conv") continue;
    std::vector<std::size_t> shortcut;
    std::optional<std::size_t> source = last;
    while (source && source > conv && resizes_shortcut(graph, graph.nodes[*source])) {
      shortcut.push_back(*source);
      source = uses.producer(graph.nodes[*source].inputs[0]);
    }
    if (source >= conv) continue;
    for (const std::size_t index : shortcut) places[index] = source ? places[*source] : 0;
  }
  if (std::ranges::is_sorted(places)) return;
  std::vector<std::size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return std::pair(places[index], index); });
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (const std::size_t index : order) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace ranvier
