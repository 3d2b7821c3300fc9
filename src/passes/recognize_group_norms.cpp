// PyTorch spells a group normalisation as an instance normalisation between two reshapes, which
// only works channels-first, and then a scale and a shift for each channel.

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "graph/known_shapes.h"
#include "graph/prune.h"
#include "graph/uses.h"
#include "ops/binary.h"
#include "ops/fill.h"
#include "ops/normalization.h"
#include "ops/reshape.h"
#include "ops/transpose.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

using Integers = std::vector<std::int64_t>;

struct GroupNorm {
  ValueId x;
  std::size_t rank;
  ops::MomentNorm op;
  std::string label;
  std::vector<float> scale{};  // For each channel, as is the next.
  std::vector<float> bias{};
};

class GroupNormFinder {
 public:
  explicit GroupNormFinder(const Graph& graph) : graph_(graph), uses_(graph), shapes_(graph) {}

  /// The normalisation that ends with `last`, before its scale and its shift.
  [[nodiscard]] std::optional<GroupNorm> ending_with(const Node& last) const {
    if (last.op.as<ops::Reshape>() == nullptr) return {};
    const Node* const norm = before<ops::MomentNorm>(swap_before(&last));
    const Node* const first = before<ops::Reshape>(swap_before(norm));
    if (first == nullptr || !graph_.is_constant(first->inputs[1])) return {};
    const ops::MomentNorm& moments = *norm->op.as<ops::MomentNorm>();
    const ValueId x = first->inputs[0];
    const Shape shape = shapes_[x].value_or(Shape{});
    const Integers parts = graph_.operand(first->inputs[1]).integers();
    if (moments.first_axis != 1 || moments.last_axis != -2 || moments.group != 1 ||
        graph_.type(x).dtype != DataType::float32 || shape.rank() < 3 || parts.size() != 3 ||
        !restores(last, x, shape)) {
      return {};
    }
    const bool keeps_batch = parts[0] == 0 ? first->op.as<ops::Reshape>()->zero_keeps_extent
                                           : parts[0] > 0 && parts[0] == shape[0];
    const std::int64_t channels = shape[1];
    const std::int64_t groups = parts[1];
    // Each channel gets numbers of its own, and only the file's word says that there are so many.
    constexpr std::int64_t most_channels = 1 << 16;
    if (!keeps_batch || parts[2] != -1 || groups <= 0 || channels <= 0 ||
        channels > most_channels || channels % groups != 0) {
      return {};
    }
    GroupNorm found{x,
                    shape.rank(),
                    {1, -2, moments.epsilon, channels / groups},
                    norm->label,
                    for_each_channel(norm->input(1), groups, channels, 1),
                    for_each_channel(norm->input(2), groups, channels, 0)};
    if (found.scale.empty() || found.bias.empty()) return {};
    return found;
  }

  /// Takes in the product or the sum that alone reads `y`, and returns that node. Null if none
  /// fits.
  const Node* extend(GroupNorm& norm, ValueId y) const {
    using enum ops::Binary::Function;
    const std::optional<std::size_t> reader = uses_.sole_reader(y);
    const Node* const next = reader ? &graph_.nodes[*reader] : nullptr;
    const auto* binary = next == nullptr ? nullptr : next->op.as<ops::Binary>();
    if (binary == nullptr || (binary->function != mul && binary->function != add) ||
        binary->activation != ops::Activation::none()) {
      return nullptr;
    }
    const ValueId other = next->inputs[next->inputs[0] == y ? 1 : 0];
    if (!graph_.is_constant(other)) return nullptr;
    const Operand constant = graph_.operand(other);
    const std::size_t rank = constant.shape.rank();
    const std::int64_t channels = std::ssize(norm.scale);
    if (constant.data == nullptr || rank > norm.rank || rank + 1 < norm.rank ||
        constant.shape[rank + 1 - norm.rank] != channels || constant.shape.elements() != channels) {
      return nullptr;
    }
    for (std::size_t channel = 0; channel < norm.scale.size(); ++channel) {
      const float value = constant.as<float>()[channel];
      if (binary->function == mul) norm.scale[channel] *= value;
      norm.bias[channel] =
          binary->function == mul ? norm.bias[channel] * value : norm.bias[channel] + value;
    }
    norm.label += " + " + next->label;
    return next;
  }

 private:
  // The node of that kind which makes `node`'s input `input`, or null.
  template <class Op>
  [[nodiscard]] const Node* before(const Node* node, std::size_t input = 0) const {
    const std::optional<std::size_t> index =
        node == nullptr ? std::nullopt : uses_.producer(node->inputs[input]);
    return index && graph_.nodes[*index].op.as<Op>() != nullptr ? &graph_.nodes[*index] : nullptr;
  }

  [[nodiscard]] const Node* swap_before(const Node* node) const {
    const Node* const swap = before<ops::Transpose>(node);
    const bool fits = swap != nullptr && graph_.is_constant(swap->input(1)) &&
                      graph_.operand(swap->inputs[1]).integers() == Integers{0, 2, 1};
    return fits ? swap : nullptr;
  }

  [[nodiscard]] bool restores(const Node& reshape, ValueId x, const Shape& shape) const {
    if (const Node* const extents = before<ops::ShapeOf>(&reshape, 1))
      return extents->inputs[0] == x;
    // The batch is what remains.
    const Shape result = shapes_[reshape.outputs[0]].value_or(Shape{});
    return result.rank() == shape.rank() &&
           std::equal(shape.begin() + 1, shape.end(), result.begin() + 1,
                      [](std::int64_t a, std::int64_t b) { return a == b && a > 0; });
  }

  // Empty unless the parameter is absent, or a constant with a number for each group.
  [[nodiscard]] std::vector<float> for_each_channel(ValueId id, std::int64_t groups,
                                                    std::int64_t channels, float absent) const {
    const Operand given = graph_.operand(id);
    if (id != no_value && (given.data == nullptr || given.shape != Shape{groups})) return {};
    std::vector<float> numbers(static_cast<std::size_t>(channels), absent);
    for (std::int64_t channel = 0; id != no_value && channel < channels; ++channel)
      numbers[channel] = given.as<float>()[channel / (channels / groups)];
    return numbers;
  }

  const Graph& graph_;
  Uses uses_;
  ShapesOnDemand shapes_;
};

void add_channels_last(Graph& graph, const GroupNorm& norm, const Node& last) {
  const auto rank = static_cast<std::int64_t>(norm.rank);
  const auto order = [&](std::int64_t turn) {
    Integers axes(norm.rank);
    std::iota(axes.begin(), axes.end(), 0);
    std::rotate(axes.begin() + 1, axes.begin() + turn, axes.end());
    return graph.add_constant(axes, {rank});
  };
  const Shape channels{std::ssize(norm.scale)};
  const ValueId x = graph.add_node(ops::Transpose{}, {norm.x, order(2)}, {}, norm.label);
  const ValueId scale = graph.add_constant(norm.scale, channels);
  const ValueId y =
      graph.add_node(norm.op, {x, scale, graph.add_constant(norm.bias, channels)}, {}, norm.label);
  graph.nodes.push_back({ops::Transpose{}, {y, order(rank - 1)}, last.outputs, norm.label});
}

}  // namespace

void recognize_group_norms(Graph& graph, const Evaluation& /*evaluation*/) {
  const auto is_norm = [](const Node& node) { return node.op.as<ops::MomentNorm>() != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_norm)) return;
  const GroupNormFinder finder(graph);
  std::vector<std::pair<std::size_t, GroupNorm>> found;  // Each with its last node.
  for (const Node& node : graph.nodes) {
    std::optional<GroupNorm> norm = finder.ending_with(node);
    if (!norm) continue;
    const Node* last = &node;
    while (const Node* const next = finder.extend(*norm, last->outputs[0])) last = next;
    found.emplace_back(last - graph.nodes.data(), std::move(*norm));
  }
  if (found.empty()) return;
  for (std::size_t index = 0; Node & node : std::exchange(graph.nodes, {})) {
    const auto own = std::ranges::find(found, index++, &decltype(found)::value_type::first);
    own == found.end() ? graph.nodes.push_back(std::move(node))
                       : add_channels_last(graph, own->second, node);
  }
  prune(graph);
}

}  // namespace ranvier
