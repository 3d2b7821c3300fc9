#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>

#include "graph/known_shapes.h"
#include "graph/uses.h"
#include "ops/binary.h"
#include "ops/convert.h"
#include "ops/dynamic.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

void share_quantizations(Graph& graph) {
  std::unordered_map<ValueId, const Node*> first_for_input;
  std::unordered_map<ValueId, ValueId> aliases;
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) {
      if (aliases.contains(id)) id = aliases[id];
    }
    const auto* op = node.op.as<ops::DynamicQuantize>();
    if (op == nullptr || op->per_item) continue;
    const Node& first = *first_for_input.try_emplace(node.inputs[0], &node).first->second;
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      if (graph.type(node.outputs[index]) == graph.type(first.outputs[index]))
        aliases[node.outputs[index]] = first.outputs[index];
    }
  }
}

// A layer that takes over the nodes after it. It ends up in the place of the last, where the scale
// that they brought is sure to exist.
class DynamicLayerFusion {
 public:
  DynamicLayerFusion(Graph& graph, const Uses& uses, std::span<const std::optional<Shape>> shapes)
      : graph_(graph), uses_(uses), shapes_(shapes) {}

  // Returns the nodes that it has replaced.
  std::vector<std::size_t> fuse(std::size_t index) {
    Node layer = graph_.nodes[index];
    if (!graph_.is_constant(layer.inputs[ops::dynamic::weights])) return {};
    const Operand weights = graph_.operand(layer.inputs[ops::dynamic::weights]);
    const auto* matmul = layer.op.as<ops::DynamicMatMul>();
    const auto* conv = layer.op.as<ops::DynamicConv>();
    if (weights.shape.rank() < 2) return {};
    axis_ = weights.shape.rank() - (matmul != nullptr && matmul->transpose_b ? 2 : 1);
    if (conv != nullptr && conv->layout == ops::Conv::FilterLayout::outputs_first) axis_ = 0;
    channels_ = weights.shape[axis_];
    // Where the rank is unknown, one axis is all that can be relied on.
    rank_ = shapes_[layer.outputs[0]].value_or(Shape{channels_}).rank();
    taken_ = {index};
    layer.inputs.resize(ops::dynamic::x_zero_point + 1, no_value);
    if (graph_.type(layer.outputs[0]).dtype == DataType::int32 && !take_scales(layer)) return {};
    if ((conv != nullptr ? conv->activation : matmul->activation) == ops::Activation::none())
      take_bias(layer);
    graph_.nodes[taken_.back()] = std::move(layer);
    taken_.pop_back();
    return taken_;
  }

 private:
  [[nodiscard]] bool is_plain(const Node& node, ops::Binary::Function function) const {
    const auto* binary = node.op.as<ops::Binary>();
    return binary != nullptr && binary->function == function &&
           binary->activation == ops::Activation::none() &&
           graph_.type(node.outputs[0]).dtype == DataType::float32;
  }

  static ValueId other_input(const Node& node, ValueId id) {
    return node.inputs[node.inputs[0] == id ? 1 : 0];
  }

  [[nodiscard]] bool is_single(ValueId id) const {
    const std::optional<Shape>& shape = shapes_[id];
    return shape && shape->rank() <= rank_ && shape->is_static() && shape->elements() == 1;
  }

  // One for each channel, or none unless `id` is a constant that varies along no other axis.
  [[nodiscard]] std::vector<float> channel_values(ValueId id) const {
    if (!graph_.is_constant(id)) return {};
    const Operand constant = graph_.operand(id);
    if (is_single(id))
      return std::vector<float>(static_cast<std::size_t>(channels_), *constant.as<float>());
    if (constant.shape.rank() > rank_ || constant.shape.elements() != channels_ ||
        constant.shape.back() != channels_)
      return {};
    return {constant.as<float>(), constant.as<float>() + channels_};
  }

  void absorb(Node& layer, std::size_t index) {
    layer.outputs = graph_.nodes[index].outputs;
    layer.label += " + " + graph_.nodes[index].label;
    taken_.push_back(index);
  }

  // float(sums) * (the input's scale * the weights' scales)
  bool take_scales(Node& layer) {
    const std::optional<std::size_t> cast = uses_.sole_reader(layer.outputs[0]);
    if (!cast || graph_.nodes[*cast].op.as<ops::Cast>() == nullptr) return false;
    const ValueId reals = graph_.nodes[*cast].outputs[0];
    const std::optional<std::size_t> product = uses_.sole_reader(reals);
    if (!product || !is_plain(graph_.nodes[*product], ops::Binary::Function::mul)) return false;
    const ValueId scales = other_input(graph_.nodes[*product], reals);
    const std::optional<std::size_t> maker = uses_.producer(scales);

    ValueId x_scale = no_value;
    std::vector<float> weight_scales = channel_values(scales);
    if (maker && is_plain(graph_.nodes[*maker], ops::Binary::Function::mul)) {
      const Node& pair = graph_.nodes[*maker];
      x_scale = pair.inputs[graph_.is_constant(pair.inputs[0]) ? 1 : 0];
      if (!is_single(x_scale)) return false;
      weight_scales = channel_values(other_input(pair, x_scale));
    }
    const auto is_scale = [](float scale) { return std::isnormal(scale) && scale > 0; };
    if (weight_scales.empty() || !std::ranges::all_of(weight_scales, is_scale)) return false;

    Value weights = graph_.values[layer.inputs[ops::dynamic::weights]];
    SharedQuantization& coding = weights.type.quantization;
    if (weights.type.is_per_channel() && coding.axis != axis_) return false;
    coding.zero_points.edit().resize(weight_scales.size(), weights.type.zero_point());
    coding.scales = std::move(weight_scales);
    coding.axis = axis_;
    layer.inputs[ops::dynamic::weights] = graph_.add_value(std::move(weights));
    layer.inputs[ops::dynamic::x_scale] =
        x_scale == no_value ? graph_.add_constant(std::vector{1.0F}, {}) : x_scale;
    absorb(layer, *cast);
    absorb(layer, *product);
    return true;
  }

  void take_bias(Node& layer) {
    const std::optional<std::size_t> sum = uses_.sole_reader(layer.outputs[0]);
    if (!sum || layer.inputs[ops::dynamic::bias] != no_value ||
        !is_plain(graph_.nodes[*sum], ops::Binary::Function::add))
      return;
    const std::vector<float> bias =
        channel_values(other_input(graph_.nodes[*sum], layer.outputs[0]));
    if (bias.empty()) return;
    layer.inputs[ops::dynamic::bias] = graph_.add_constant(bias, {channels_});
    absorb(layer, *sum);
  }

  Graph& graph_;
  const Uses& uses_;
  std::span<const std::optional<Shape>> shapes_;
  std::size_t axis_ = 0;  // Of the channels, in the weights.
  std::int64_t channels_ = 0;
  std::size_t rank_ = 0;  // Of the result.
  std::vector<std::size_t> taken_;
};

}  // namespace

void fold_dynamic_scales(Graph& graph, const Evaluation& /*evaluation*/) {
  std::vector<std::size_t> layers;
  for (std::size_t index = 0; const Node& node : graph.nodes) {
    if (node.op.name() == "DynamicMatMul" || node.op.name() == "DynamicConv")
      layers.push_back(index);
    ++index;
  }
  if (layers.empty()) return;
  share_quantizations(graph);
  const Uses uses(graph);
  const std::vector<std::optional<Shape>> shapes = known_shapes(graph);
  std::vector<bool> is_replaced(graph.nodes.size());
  DynamicLayerFusion fusion(graph, uses, shapes);
  for (const std::size_t layer : layers) {
    for (const std::size_t index : fusion.fuse(layer)) is_replaced[index] = true;
  }
  for (std::size_t index = 0; Node & node : std::exchange(graph.nodes, {})) {
    if (!is_replaced[index++]) graph.nodes.push_back(std::move(node));
  }
}

}  // namespace ranvier
