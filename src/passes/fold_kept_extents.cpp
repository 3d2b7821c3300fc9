// Exporters spell "keep these extents" out: the tensor's shape, a few picks from it, and a
// concatenation. Every new input shape would have to evaluate all of those again.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "graph/known_shapes.h"
#include "ops/reshape.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// Follows extents through the operators that only move them, by running those on tokens: numbers
// that no extent can be, each of which stands for one open axis of one value.
class ExtentTracer {
 public:
  explicit ExtentTracer(const Graph& graph)
      : graph_(graph), shapes_(graph), lists_(graph.values.size()) {}

  void visit(const Node& node) {
    if (node.op.name() == "ShapeOf") {
      start_list(node);
    } else if (std::ranges::any_of(node.inputs, [&](ValueId id) { return is_traced(id); })) {
      move_list(node);
    }
  }

  /// A constant in place of a reshape's traced extents, with 0 for those that it keeps.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> constant_extents(const Node& node) const {
    if (!is_traced(node.inputs[1])) return std::nullopt;
    const bool zero_keeps_extent = node.op.as<ops::Reshape>()->zero_keeps_extent;
    std::vector<std::int64_t> extents = operand(node.inputs[1]).integers();
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] == 0 && !zero_keeps_extent) return std::nullopt;
      if (extents[axis] >= -1) continue;
      const auto token = static_cast<std::size_t>(extents[axis] - first_token);
      if (token >= axes_.size() || axes_[token] != std::pair(node.inputs[0], axis)) return {};
      extents[axis] = 0;
    }
    return extents;
  }

 private:
  static constexpr std::int64_t first_token = std::numeric_limits<std::int32_t>::min();

  struct List {
    Shape shape;
    Buffer data;
  };

  [[nodiscard]] bool is_traced(ValueId id) const { return id < lists_.size() && lists_[id]; }

  [[nodiscard]] Operand operand(ValueId id) const {
    if (!is_traced(id)) return graph_.operand(id);
    return {&graph_.type(id), lists_[id]->shape, lists_[id]->data.data()};
  }

  Result add_list(ValueId id, const Shape& shape) {
    const TensorType& type = graph_.type(id);
    lists_[id] = std::make_unique<List>(List{shape, Buffer(byte_size(type.dtype, shape))});
    return {&type, shape, lists_[id]->data.data()};
  }

  void start_list(const Node& node) {
    const std::optional<Shape>& known = shapes_[node.inputs[0]];
    const auto is_long = [](std::int64_t extent) { return !std::in_range<std::int32_t>(extent); };
    if (!known || std::ranges::any_of(*known, is_long)) return;
    const Result list = add_list(node.outputs[0], {static_cast<std::int64_t>(known->rank())});
    for (std::size_t axis = 0; axis < known->rank(); ++axis) {
      std::int64_t extent = (*known)[axis];
      if (extent == Shape::dynamic) {
        extent = first_token + std::ssize(axes_);
        axes_.emplace_back(node.inputs[0], axis);
      }
      dispatch<std::int32_t, std::int64_t>(
          list.dtype(), [&]<class T>(T) { list.as<T>()[axis] = static_cast<T>(extent); });
    }
  }

  void move_list(const Node& node) {
    constexpr auto pickers =
        std::to_array<std::string_view>({"ExpandDims", "Gather", "Reshape", "Slice", "Squeeze"});
    const bool joins = node.op.name() == "Concat" || node.op.name() == "Stack";
    if (!joins && std::ranges::count(pickers, node.op.name()) == 0) return;
    std::vector<Operand> inputs;
    for (const ValueId id : node.inputs) {
      const bool may_be_traced = joins || inputs.empty();
      if (id != no_value && !graph_.is_constant(id) && !(may_be_traced && is_traced(id))) return;
      inputs.push_back(operand(id));
    }
    try {
      const Shape shape = node.op.infer(inputs).front();
      if (std::cmp_greater(shape.elements(), Shape::max_rank)) return;
      node.op.evaluate(inputs, std::array{add_list(node.outputs[0], shape)}, {});
    } catch (const Error&) {
      lists_[node.outputs[0]].reset();  // Planning reports it.
    }
  }

  const Graph& graph_;
  ShapesOnDemand shapes_;
  std::vector<std::unique_ptr<List>> lists_;
  std::vector<std::pair<ValueId, std::size_t>> axes_;  // What each token stands for.
};

}  // namespace

void fold_kept_extents(Graph& graph, const Evaluation& /*evaluation*/) {
  ExtentTracer tracer(graph);
  for (Node& node : graph.nodes) {
    tracer.visit(node);
    if (node.op.name() != ops::Reshape::name) continue;
    if (const auto extents = tracer.constant_extents(node)) {
      node.op = ops::Reshape{.zero_keeps_extent = true};
      node.inputs[1] = graph.add_constant(*extents, {std::ssize(*extents)});
    }
  }
}

}  // namespace ranvier
