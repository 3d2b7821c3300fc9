#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/known_shapes.h"
#include "ops/concat.h"
#include "ops/dynamic.h"
#include "ops/gather.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "passes/passes.h"
#include "passes/regroup_axes.h"

namespace ranvier {
namespace {

AxisOrder inverse_order(const AxisOrder& order) {
  AxisOrder inverse(order.size());
  for (std::int64_t axis = 0; const std::int64_t from : order)
    inverse[static_cast<std::size_t>(from)] = axis++;
  return inverse;
}

// Where `axis` of a transposed tensor lies in its source. An axis that does not exist stays so.
std::int64_t source_axis(const AxisOrder& order, std::int64_t axis) {
  const std::int64_t rank = std::ssize(order);
  return axis < -rank || axis >= rank ? axis : order[resolve_axis(axis, order.size())];
}

bool is_named(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, node.op.name()) != names.end();
}

// Such nodes come channels-last from the importer too. A layer normalisation's rows are no image.
bool keeps_an_image(const Node& node) {
  const auto* norm = node.op.as<ops::MomentNorm>();
  return norm != nullptr ? norm->last_axis == -2 : is_named(node, {"Convert", "Cast", "Binary"});
}

// Walks the nodes in order. One that reads a transposed image is made to read the image, and its
// result is transposed instead. Most of those transposes then meet their inverse and lose their
// readers.
class TransposeSinker {
 public:
  explicit TransposeSinker(Graph& graph) : graph_(graph), shapes_(known_shapes(graph)) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for (ValueId& id : node.inputs) {
        if (aliases_.contains(id)) id = aliases_[id];
      }
      if (is_named(node, {"Conv", "DynamicConv", "TransposedConv", "Pool", "Resize", "Resample"}) ||
          (keeps_an_image(node) && images_.contains(node.inputs[0]))) {
        images_.insert(node.outputs[0]);
      }
      if (!replace(node)) graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  struct View {
    ValueId source;
    AxisOrder order;
    bool sinks = true;  // Those of other tensors than images only go as far as the next transpose.
  };

  ValueId list(const AxisOrder& values) {
    return graph_.add_constant(values, {std::ssize(values)});
  }

  [[nodiscard]] std::optional<Shape> known(ValueId id) const {
    if (id == no_value) return std::nullopt;
    return id < shapes_.size() ? shapes_[id] : graph_.values[id].shape;
  }

  [[nodiscard]] bool sinks(ValueId id) const {
    const auto view = views_.find(id);
    return view != views_.end() && view->second.sinks;
  }

  bool replace(const Node& node) {
    const auto has_channel_scales = [&](ValueId id) {
      return id != no_value && graph_.type(id).is_per_channel();
    };
    if (std::ranges::any_of(node.inputs, has_channel_scales) ||
        std::ranges::any_of(node.outputs, has_channel_scales))
      return false;
    if (node.op.as<ops::Transpose>() != nullptr) return compose(node);
    if (is_named(node, {"Reshape", "ExpandDims"})) return pass_reshape(node);
    const bool mixes =
        is_named(node, {"Unary", "Cast", "Convert", "Binary", "Compare", "Select", "Concat"});
    const auto candidates =
        std::span(node.inputs)
            .first(mixes ? node.inputs.size() : std::min<std::size_t>(node.inputs.size(), 1));
    const auto found = std::ranges::find_if(candidates, [&](ValueId id) { return sinks(id); });
    if (found == candidates.end()) return false;
    const View view = views_[*found];
    if (node.op.name() == "ShapeOf") {
      const ValueId extents =
          graph_.add_node(node.op, {view.source}, graph_.type(node.outputs[0]), node.label);
      graph_.nodes.push_back(
          {ops::Gather{}, {extents, list(view.order)}, node.outputs, node.label});
      return true;
    }
    if (const auto* op = node.op.as<ops::DynamicQuantize>(); op != nullptr && !op->per_item) {
      const ValueId bytes = add_unordered(node.outputs[0], view.order);
      graph_.nodes.push_back(
          {node.op, {view.source}, {bytes, node.outputs[1], node.outputs[2]}, node.label});
      add_transpose({bytes, view.order}, node.outputs[0], node.label);
      return true;
    }
    Node moved = node;
    AxisOrder order = view.order;
    if (mixes ? !adapt_mixer(moved, order) : !adapt_single(moved, order)) return false;
    if (!mixes) moved.inputs[0] = view.source;
    for (ValueId& id : moved.outputs) id = add_unordered(id, order);
    const std::vector<ValueId> images = moved.outputs;
    graph_.nodes.push_back(std::move(moved));
    for (std::size_t index = 0; index < images.size(); ++index) {
      images_.insert(images[index]);
      add_transpose({images[index], order}, node.outputs[index], node.label);
    }
    return true;
  }

  // A new value, which `order` transposes to one like `id`.
  ValueId add_unordered(ValueId id, const AxisOrder& order) {
    Value value{.type = graph_.type(id)};
    if (const std::optional<Shape> shape = known(id); shape && shape->rank() == order.size()) {
      Shape& unordered = value.shape.emplace();
      for (const std::int64_t axis : inverse_order(order))
        unordered.push_back((*shape)[static_cast<std::size_t>(axis)]);
    }
    return graph_.add_value(std::move(value));
  }

  void add_transpose(const View& view, ValueId output, const std::string& label) {
    graph_.nodes.push_back({ops::Transpose{}, {view.source, list(view.order)}, {output}, label});
    if (std::ranges::is_sorted(view.order)) {
      aliases_[output] = view.source;
    } else {
      views_[output] = view;
    }
  }

  bool compose(const Node& node) {
    const ValueId x = node.inputs[0];
    if (!graph_.is_constant(node.input(1)) || graph_.type(x) != graph_.type(node.outputs[0]))
      return false;
    View view{x, graph_.operand(node.inputs[1]).integers()};
    AxisOrder axes(view.order.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (axes.size() > Shape::max_rank || !std::ranges::is_permutation(view.order, axes))
      return false;
    if (views_.contains(x) && views_[x].order.size() == axes.size()) {
      for (std::int64_t& axis : view.order) axis = source_axis(views_[x].order, axis);
      view.source = views_[x].source;
      view.sinks = views_[x].sinks;
    } else if (known(x) && known(x).value_or(Shape{}).rank() == axes.size()) {
      view.sinks = images_.contains(x);
    } else {
      return false;
    }
    add_transpose(view, node.outputs[0], node.label);
    return true;
  }

  // Reshapes the source too, as between an image and its tokens. The node stays for the readers
  // that need its own layout, which may share its transpose.
  bool pass_reshape(const Node& node) {
    const ValueId x = node.inputs[0];
    const ValueId y = node.outputs[0];
    if (!views_.contains(x) || !graph_.is_constant(node.inputs[1])) return false;
    const View view = views_[x];
    const std::optional<AxisOrder> order =
        order_after_reshape(view.order, known(x).value_or(Shape{}), known(y).value_or(Shape{}));
    if (!order) return false;
    const ValueId source = add_unordered(y, *order);
    const Shape shape = known(source).value_or(Shape{});
    AxisOrder extents(shape.begin(), shape.end());
    const bool is_reshape = node.op.as<ops::Reshape>() != nullptr;
    // What it asks of an open batch is still judged when planning.
    if (is_reshape && extents[0] == Shape::dynamic)
      extents[0] = graph_.operand(node.inputs[1]).integers()[0];
    graph_.nodes.push_back(node);
    graph_.nodes.push_back({is_reshape ? node.op : ops::Reshape{},
                            {view.source, list(extents)},
                            {source},
                            node.label});
    if (view.sinks) images_.insert(source);
    if (std::ranges::is_sorted(*order)) {
      aliases_[y] = source;
    } else {
      views_[y] = {source, *order, view.sinks};
    }
    return true;
  }

  // Brings each input to the layout that `order` transposes from.
  bool adapt_mixer(Node& node, const AxisOrder& order) {
    const auto* concat = node.op.as<ops::Concat>();
    const auto is_ready = [&](ValueId id) {
      return views_.contains(id) && views_[id].order == order;
    };
    for (const ValueId id : node.inputs) {
      const std::optional<Shape> shape = known(id);
      if (is_ready(id)) continue;
      if (!shape || shape->rank() > order.size() ||
          (concat != nullptr && shape->rank() != order.size()))
        return false;
    }
    // A join of mostly other tensors would gain transposes.
    if (concat != nullptr &&
        2 * std::ranges::count_if(node.inputs, is_ready) < std::ssize(node.inputs))
      return false;
    for (ValueId& id : node.inputs)
      id = is_ready(id) ? views_[id].source : in_source_layout(id, order, node.label);
    if (concat != nullptr) node.op = ops::Concat{source_axis(order, concat->axis)};
    return true;
  }

  ValueId in_source_layout(ValueId id, const AxisOrder& order, const std::string& label) {
    const Shape shape = known(id).value_or(Shape{});
    if (std::ranges::all_of(shape, [](std::int64_t extent) { return extent == 1; })) return id;
    AxisOrder leading(order.size() - shape.rank());
    std::iota(leading.begin(), leading.end(), 0);
    const TensorType type = graph_.type(id);
    if (!leading.empty()) id = graph_.add_node(ops::ExpandDims{}, {id, list(leading)}, type, label);
    return graph_.add_node(ops::Transpose{}, {id, list(inverse_order(order))}, type, label);
  }

  template <class Op>
  static bool move_axis(Node& node, const AxisOrder& order) {
    if (node.op.as<Op>() == nullptr) return false;
    Op op = *node.op.as<Op>();
    op.axis = source_axis(order, op.axis);
    // The kernels of these are at their best along the innermost axis.
    if (op.axis != std::ssize(order) - 1) return false;
    node.op = op;
    return true;
  }

  bool move_listed_axes(Node& node, std::size_t input, const AxisOrder& order) {
    if (!graph_.is_constant(node.input(input))) return false;
    AxisOrder axes = graph_.operand(node.inputs[input]).integers();
    for (std::int64_t& axis : axes) axis = source_axis(order, axis);
    const Shape shape = graph_.operand(node.inputs[input]).shape;
    node.inputs[input] = graph_.add_constant(axes, shape);
    return true;
  }

  // For a node whose first input is the only tensor. `order` becomes that of its outputs.
  bool adapt_single(Node& node, AxisOrder& order) {
    if (node.op.name() == "ByteMap") return true;
    if (node.op.name() == "Split") return move_listed_axes(node, 1, order);
    if (node.op.name() == "Pad") return move_pads(node, order);
    if (const auto* slice = node.op.as<ops::Slice>()) {
      return (slice->shrink_mask | slice->ellipsis_mask | slice->new_axis_mask) == 0 &&
             move_listed_axes(node, 4, order);
    }
    const auto* reduce = node.op.as<ops::Reduce>();
    const auto* ranking = node.op.as<ops::ArgReduce>();
    if (reduce != nullptr || ranking != nullptr) {
      if (!move_listed_axes(node, 1, order)) return false;
      if (!(reduce != nullptr ? reduce->keep_axes : ranking->keep_axis))
        order = without_axes(order, graph_.operand(node.inputs[1]).integers());
      return true;
    }
    if (node.op.name() == "Squeeze") {
      if (!move_listed_axes(node, 1, order)) return false;
      const AxisOrder gone = graph_.operand(node.inputs[1]).integers();
      order = without_axes(order, gone);
      return !gone.empty();  // Otherwise the extents decide which go.
    }
    if (node.op.as<ops::MomentNorm>() != nullptr) return move_moments(node, order);
    return move_axis<ops::BatchNorm>(node, order) || move_axis<ops::Softmax>(node, order) ||
           move_axis<ops::LocalResponseNorm>(node, order) ||
           move_axis<ops::ChannelShuffle>(node, order);
  }

  static AxisOrder without_axes(AxisOrder order, const AxisOrder& gone) {
    std::erase_if(order, [&](std::int64_t axis) { return std::ranges::count(gone, axis) > 0; });
    AxisOrder renumbered;
    for (const std::int64_t axis : order) {
      renumbered.push_back(
          std::ranges::count_if(order, [&](std::int64_t other) { return other < axis; }));
    }
    return renumbered;
  }

  bool move_pads(Node& node, const AxisOrder& order) {
    const Shape shape{std::ssize(order), 2};
    if (!graph_.is_constant(node.inputs[1]) || graph_.operand(node.inputs[1]).shape != shape)
      return false;
    const AxisOrder pads = graph_.operand(node.inputs[1]).integers();
    AxisOrder moved;
    for (const std::int64_t axis : inverse_order(order))
      moved.insert(moved.end(), pads.begin() + 2 * axis, pads.begin() + 2 * axis + 2);
    node.inputs[1] = graph_.add_constant(moved, shape);
    return true;
  }

  bool move_moments(Node& node, const AxisOrder& order) {
    ops::MomentNorm norm = *node.op.as<ops::MomentNorm>();
    const std::int64_t rank = std::ssize(order);
    const std::int64_t first = norm.first_axis + (norm.first_axis < 0 ? rank : 0);
    const std::int64_t last = norm.last_axis + (norm.last_axis < 0 ? rank : 0);
    if (first < 0 || last < first || last >= rank || norm.group != 1) return false;
    const auto [low, high] = std::minmax_element(order.begin() + first, order.begin() + last + 1);
    const auto parameters = std::span(node.inputs).subspan(1);
    const auto fits = [&](ValueId id) {
      return id == no_value || (known(id) && known(id).value_or(Shape{}).rank() <= order.size());
    };
    if (*high - *low != last - first || !std::ranges::all_of(parameters, fits)) return false;
    for (ValueId& id : parameters) id = in_source_layout(id, order, node.label);
    node.op = ops::MomentNorm{*low, *high, norm.epsilon};
    return true;
  }

  Graph& graph_;
  std::vector<std::optional<Shape>> shapes_;
  std::unordered_set<ValueId> images_;  // In the layout of a node that slides a window.
  std::unordered_map<ValueId, View> views_;
  std::unordered_map<ValueId, ValueId> aliases_;
};

}  // namespace

void sink_transposes(Graph& graph, const Evaluation& /*evaluation*/) {
  if (std::ranges::any_of(graph.nodes,
                          [](const Node& node) { return node.op.name() == "Transpose"; }))
    TransposeSinker(graph).run();
}

}  // namespace ranvier
