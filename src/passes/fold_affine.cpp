#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "graph/known_shapes.h"
#include "graph/uses.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/transposed_conv.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// The output channels of a float layer whose weights and bias can be changed.
struct FoldableLayer {
  std::int64_t channels;
  bool channels_vary_fastest;  // In the weights.
};

std::optional<FoldableLayer> as_foldable_layer(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  const auto* transposed = node.op.as<ops::TransposedConv>();
  const auto* matmul = node.op.as<ops::MatMul>();
  if ((conv == nullptr && transposed == nullptr && matmul == nullptr) ||
      !graph.is_constant(node.inputs[1]))
    return {};
  const Operand weights = graph.operand(node.inputs[1]);
  const ops::Activation& activation = conv != nullptr     ? conv->activation
                                      : matmul != nullptr ? matmul->activation
                                                          : transposed->activation;
  if (weights.dtype() != DataType::float32 || activation != ops::Activation::none() ||
      weights.shape.rank() < 2 || (matmul != nullptr && weights.shape.rank() != 2) ||
      weights.shape.elements() == 0) {
    return {};
  }
  const bool is_last =
      matmul != nullptr ? !matmul->transpose_b
                        : conv != nullptr && conv->layout == ops::Conv::FilterLayout::outputs_last;
  const FoldableLayer layer{is_last ? weights.shape.back() : weights.shape[0], is_last};
  const ValueId bias = node.input(2);
  if (bias != no_value &&
      (!graph.is_constant(bias) || graph.operand(bias).shape.elements() != layer.channels))
    return {};
  return layer;
}

// scale * x + shift.
struct ChannelAffine {
  double scale = 1;
  double shift = 0;
};

using ChannelAffines = std::vector<ChannelAffine>;

// Empty unless that is all the node does to `x`, whose last axis of `rank` has `channels`.
ChannelAffines affines_of(const Graph& graph, const Node& node, ValueId x, std::size_t rank,
                          std::int64_t channels) {
  ChannelAffines affines;
  if (const auto* norm = node.op.as<ops::BatchNorm>()) {
    const auto fits = [&](ValueId id) {
      return graph.is_constant(id) && graph.operand(id).shape == Shape{channels};
    };
    if ((norm->axis != -1 && std::cmp_not_equal(norm->axis, rank - 1)) ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(), fits))
      return {};
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto at = [&](std::size_t input) -> double {
        return graph.operand(node.inputs[input]).as<float>()[channel];
      };
      const double scale = at(1) / std::sqrt(at(4) + norm->epsilon);
      affines.push_back({scale, at(2) - at(3) * scale});
    }
    return affines;
  }
  using enum ops::Binary::Function;
  const auto* binary = node.op.as<ops::Binary>();
  if (binary == nullptr || binary->activation != ops::Activation::none()) return {};
  const bool is_first = node.inputs[0] == x;
  const ValueId other = node.inputs[is_first ? 1 : 0];
  if (!graph.is_constant(other)) return {};
  const Operand constant = graph.operand(other);
  const std::int64_t count = constant.shape.elements();
  if (constant.shape.rank() > rank ||
      (count != 1 && (count != channels || constant.shape.back() != channels)))
    return {};
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const double value = constant.as<float>()[channel % count];
    if (binary->function == add) affines.push_back({1, value});
    if (binary->function == sub)
      affines.push_back(is_first ? ChannelAffine{1, -value} : ChannelAffine{-1, value});
    if (binary->function == mul) affines.push_back({value, 0});
    if (binary->function == div && is_first) affines.push_back({1 / value, 0});
  }
  return affines;
}

// Returns whether all results are finite.
bool scale_weights(const void* weights, std::int64_t count, const FoldableLayer& layer,
                   const ChannelAffines& affines, float* to) {
  const std::int64_t run = layer.channels_vary_fastest ? 1 : count / layer.channels;
  bool are_finite = true;
  for (std::int64_t at = 0; at != count;) {
    for (const ChannelAffine& affine : affines) {
      for (const std::int64_t end = at + run; at != end; ++at) {
        to[at] = static_cast<float>(read_float(weights, at) * affine.scale);
        are_finite &= std::isfinite(to[at]);
      }
    }
  }
  return are_finite;
}

// False, with nothing changed, if a weight would not be finite.
bool apply_affines(Graph& graph, Node& node, const FoldableLayer& layer,
                   const ChannelAffines& affines, Staging& staging) {
  const auto* old_bias = graph.operand(node.input(2)).as<float>();
  std::vector<float> bias;
  for (const auto& [scale, shift] : affines)
    bias.push_back(
        static_cast<float>((old_bias == nullptr ? 0 : old_bias[bias.size()]) * scale + shift));
  if (!std::ranges::all_of(bias, [](float value) { return std::isfinite(value); })) return false;
  if (std::ranges::any_of(affines, [](const ChannelAffine& affine) { return affine.scale != 1; })) {
    const Operand old = graph.operand(node.inputs[1]);
    const SharedBytes elements = graph.values[node.inputs[1]].elements(staging);
    Buffer scaled(old.bytes());
    if (!scale_weights(elements.get(), old.shape.elements(), layer, affines,
                       reinterpret_cast<float*>(scaled.data()))) {
      return false;
    }
    node.inputs[1] = graph.add_constant({}, old.shape, share(std::move(scaled)));
  }
  node.inputs.resize(std::max<std::size_t>(node.inputs.size(), 3));
  node.inputs[2] = graph.add_constant(bias, {layer.channels});
  return true;
}

bool may_be_affine(const Graph& graph, const Node& node) {
  return (node.op.as<ops::BatchNorm>() != nullptr || node.op.as<ops::Binary>() != nullptr) &&
         std::ranges::any_of(node.inputs, [&](ValueId id) { return graph.is_constant(id); });
}

}  // namespace

void fold_affine(Graph& graph, const Evaluation& /*evaluation*/) {
  const Uses uses(graph);
  const ShapesOnDemand shapes(graph);
  Staging staging;
  std::vector<bool> is_folded(graph.nodes.size());
  for (Node& node : graph.nodes) {
    const std::optional<FoldableLayer> layer = as_foldable_layer(graph, node);
    if (!layer) continue;
    const ValueId result = node.outputs[0];
    while (const std::optional<std::size_t> reader = uses.sole_reader(node.outputs[0])) {
      const Node& next = graph.nodes[*reader];
      if (!may_be_affine(graph, next)) break;
      // Where the rank is unknown, one axis is all that can be relied on.
      const std::optional<Shape>& shape = shapes[result];
      if (!shape && next.op.as<ops::Binary>() == nullptr) break;
      const ChannelAffines affines =
          affines_of(graph, next, node.outputs[0], shape ? shape->rank() : 1, layer->channels);
      if (affines.empty() || !apply_affines(graph, node, *layer, affines, staging)) break;
      node.outputs = next.outputs;
      node.label += " + " + next.label;
      is_folded[*reader] = true;
    }
  }
  for (std::size_t index = 0; Node & node : std::exchange(graph.nodes, {})) {
    if (!is_folded[index++]) graph.nodes.push_back(std::move(node));
  }
}

}  // namespace ranvier
