#include <algorithm>
#include <optional>

#include "graph/known_shapes.h"
#include "graph/uses.h"
#include "ops/reshape.h"
#include "ops/transpose.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// The first of the two neighbours that the node swaps, if that is all it does.
std::optional<std::size_t> swapped_axis(const Graph& graph, const Node& node) {
  if (node.op.name() != ops::Transpose::name || !graph.is_constant(node.input(1))) return {};
  std::vector<std::int64_t> order = graph.operand(node.inputs[1]).integers();
  const auto second = std::ranges::is_sorted_until(order);
  if (second == order.end()) return {};
  std::iter_swap(second - 1, second);
  for (std::int64_t axis = 0; const std::int64_t from : order) {
    if (from != axis++) return {};
  }
  return second - order.begin() - 1;
}

// Whether `parts` is `whole` with that axis in two. The batch may be open: it is what remains.
bool is_parted(const Shape& whole, const Shape& parts, std::size_t axis) {
  const auto is_fixed = [](const Shape& shape) {
    return std::all_of(shape.begin() + 1, shape.end(),
                       [](std::int64_t extent) { return extent > 0; });
  };
  return axis > 0 && axis < whole.rank() && parts.rank() == whole.rank() + 1 && is_fixed(whole) &&
         is_fixed(parts) &&
         std::equal(whole.begin() + 1, whole.begin() + axis, parts.begin() + 1) &&
         whole[axis] % parts[axis] == 0 && whole[axis] / parts[axis] == parts[axis + 1] &&
         std::equal(whole.begin() + axis + 1, whole.end(), parts.begin() + axis + 2);
}

}  // namespace

void recognize_shuffles(Graph& graph, const Evaluation& /*evaluation*/) {
  std::optional<Uses> uses;  // Most graphs have no use for these.
  const ShapesOnDemand shapes(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<std::size_t> axis = swapped_axis(graph, node);
    if (!axis) continue;
    if (!uses) uses.emplace(graph);
    const std::optional<std::size_t> before = uses->producer(node.inputs[0]);
    const std::optional<std::size_t> after = uses->sole_reader(node.outputs[0]);
    if (!before || !after || graph.nodes[*before].op.name() != ops::Reshape::name) continue;
    Node& last = graph.nodes[*after];
    const ValueId x = graph.nodes[*before].inputs[0];
    if (last.op.name() != ops::Reshape::name || last.inputs[0] != node.outputs[0] ||
        graph.type(x).is_per_channel()) {
      continue;
    }
    const Shape parts = shapes[node.inputs[0]].value_or(Shape{});
    if (is_parted(shapes[x].value_or(Shape{}), parts, *axis) &&
        is_parted(shapes[last.outputs[0]].value_or(Shape{}), parts, *axis)) {
      last.op = ops::ChannelShuffle{parts[*axis], static_cast<std::int64_t>(*axis)};
      last.inputs = {x};
    }
  }
}

}  // namespace ranvier
