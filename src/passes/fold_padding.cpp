#include <array>
#include <cstring>
#include <limits>
#include <optional>

#include "graph/uses.h"
#include "ops/conv.h"
#include "ops/move.h"
#include "ops/pad.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

bool fills_with_zero(const Graph& graph, const Node& pad) {
  const ValueId fill = pad.input(2);
  if (fill == no_value) return true;
  const TensorType& type = graph.type(pad.outputs[0]);
  std::array<std::byte, sizeof(double)> zero{};
  ops::store_zero(type, zero.data());
  return graph.is_constant(fill) && graph.operand(fill).bytes() == size_of(type.dtype) &&
         std::memcmp(graph.operand(fill).data, zero.data(), size_of(type.dtype)) == 0;
}

// `window` with the pads of a node added, if a convolution can then do without that node.
std::optional<ops::Window> padded_window(const Graph& graph, const Node& node, ops::Window window) {
  const auto* pad = node.op.as<ops::Pad>();
  if (pad == nullptr || pad->mode != ops::Pad::Mode::constant || !fills_with_zero(graph, node) ||
      !graph.is_constant(node.inputs[1]) ||
      graph.type(node.inputs[0]) != graph.type(node.outputs[0])) {
    return std::nullopt;
  }
  const auto rank = std::ssize(window.axes) + 2;
  const Operand paddings = graph.operand(node.inputs[1]);
  const Shape x = graph.values[node.inputs[0]].shape.value_or(Shape{});
  if (paddings.shape != Shape{rank, 2} || x.rank() != window.axes.size() + 2) return std::nullopt;

  const std::vector<std::int64_t> pads = paddings.integers();
  if (pads[0] != 0 || pads[1] != 0 || pads.end()[-2] != 0 || pads.back() != 0) return std::nullopt;
  const auto add = [](std::int64_t& total, std::int64_t more) {
    const bool fits = more >= 0 && more <= std::numeric_limits<std::int32_t>::max() - total;
    if (fits) total += more;
    return fits;
  };
  for (std::size_t axis = 1; ops::WindowAxis & sliding : window.axes) {
    // A window over an empty axis has no place, whatever its padding, so the extent must be known.
    if (x[axis] <= 0 || !add(sliding.pad_before, pads[2 * axis]) ||
        !add(sliding.pad_after, pads[2 * axis + 1])) {
      return std::nullopt;
    }
    ++axis;
  }
  return window;
}

}  // namespace

void fold_padding(Graph& graph, const Evaluation& /*evaluation*/) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    const auto* conv = node.op.as<ops::Conv>();
    if (conv == nullptr || conv->window.padding != ops::Padding::given) continue;
    const std::optional<std::size_t> producer = uses.producer(node.inputs[0]);
    if (!producer) continue;
    const Node& pad = graph.nodes[*producer];
    if (const std::optional<ops::Window> window = padded_window(graph, pad, conv->window)) {
      ops::Conv padded = *conv;
      padded.window = *window;
      node.op = padded;
      node.inputs[0] = pad.inputs[0];
      node.label = pad.label + " + " + node.label;
    }
  }
}

}  // namespace ranvier
