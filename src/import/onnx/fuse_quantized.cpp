#include "import/onnx/fuse_quantized.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "graph/byte_functions.h"
#include "graph/uses.h"
#include "ops/binary.h"
#include "ops/byte_map.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resample.h"
#include "ops/softmax.h"
#include "ops/transposed_conv.h"
#include "ops/unary.h"

namespace ranvier::onnx {
namespace {

// Whether each element of its outputs is an element of its first input, or else zero, whatever the
// scale.
bool only_selects(const Node& node) {
  if (const auto* reduce = node.op.as<ops::Reduce>())
    return reduce->function == ops::Reduce::Function::max ||
           reduce->function == ops::Reduce::Function::min;
  if (const auto* pool = node.op.as<ops::Pool>()) return pool->function == ops::Pool::Function::max;
  if (const auto* resample = node.op.as<ops::Resample>()) {
    return resample->interpolation == ops::Interpolation::nearest &&
           resample->mapping != ops::Resample::Mapping::crop;
  }
  constexpr std::string_view moves[] = {"Broadcast",      "DepthToSpace", "ExpandDims", "Gather",
                                        "GatherElements", "GatherNd",     "Reshape",    "Reverse",
                                        "Slice",          "SpaceToDepth", "Split",      "Squeeze",
                                        "Tile",           "Transpose"};
  return std::ranges::count(moves, node.op.name()) != 0 ||
         (node.op.name() == "Pad" && node.input(2) == no_value);
}

// The same real values in int8 or uint8.
TensorType with_byte_type(TensorType type, DataType dtype) {
  if (type.dtype != dtype)
    type.quantization.zero_points.edit()[0] += dtype == DataType::uint8 ? 128 : -128;
  type.dtype = dtype;
  return type;
}

bool is_clamp_node(const Node& node) {
  const auto* unary = node.op.as<ops::Unary>();
  return unary != nullptr && unary->function == ops::Unary::Function::clamp;
}

// Walks the nodes in order. Each one that has an integer form is replaced by that and a conversion
// of its result to what it was, which the next node can then look through.
class QuantizedFusion {
 public:
  explicit QuantizedFusion(Graph& graph) : graph_(graph), functions_(graph) { find_targets(); }

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for (ValueId& id : node.inputs) {
        if (aliases_.contains(id)) id = aliases_[id];
      }
      if (node.op.reads_shapes_only() && dequantized_.contains(node.input(0)))
        node.inputs[0] = dequantized_[node.inputs[0]];
      functions_.follow(node);
      if (node.inputs.empty() || !(replace(node) || map_bytes(node)))
        graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  using Links = std::unordered_map<ValueId, ValueId>;

  // Quantising commutes with selecting and with clamping, so it can be done before those.
  void find_targets() {
    const Uses uses(graph_);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const ValueId x = node->input(0);
      if (x == no_value || node->outputs.size() != 1 || !uses.sole_reader(x)) continue;
      const ValueId y = node->outputs[0];
      if (node->op.as<ops::Convert>() != nullptr && graph_.type(y).is_quantized_8bit()) {
        targets_[x] = graph_.type(y);
      } else if (targets_.contains(y) && (only_selects(*node) || is_clamp_node(*node))) {
        targets_[x] = targets_[y];
      }
    }
  }

  bool replace(const Node& node) {
    if (node.op.as<ops::Convert>() != nullptr)
      return look_through(node, dequantized_) || skip_floats(node);
    if (node.op.as<ops::Cast>() != nullptr) {
      return graph_.type(node.inputs[0]).dtype == graph_.type(node.outputs[0]).dtype &&
             look_through(node, unlabelled_);
    }
    if (only_selects(node)) {
      // Zero is not the same stored value once the zero point is left aside.
      return select_stored(node, dequantized_) ||
             (node.op.name() != "Pad" && select_stored(node, unlabelled_));
    }
    if (node.op.name() == "ArgReduce") return rank_stored(node);
    if (node.op.name() == "Select") return fuse_choice(node);
    if (node.op.name() == "Resample") return fuse_interpolation(node);
    if (node.op.name() == "Softmax") return fuse_softmax(node);
    if (const auto* pool = node.op.as<ops::Pool>()) {
      Node rescaling = node;
      ops::Pool average = *pool;
      average.rescales = true;
      rescaling.op = average;
      return fuse_simple(rescaling, 1);
    }
    if (const auto* matmul = node.op.as<ops::MatMul>()) return fuse_weighted(node, matmul);
    if (node.op.as<ops::Conv>() != nullptr || node.op.as<ops::TransposedConv>() != nullptr)
      return fuse_weighted(node, nullptr);
    if (const auto* reduce = node.op.as<ops::Reduce>())
      return reduce->function == ops::Reduce::Function::mean && fuse_simple(node, 1);
    if (const auto* binary = node.op.as<ops::Binary>()) {
      using enum ops::Binary::Function;
      const std::array functions{add, sub, mul, min, max, prelu};
      return std::ranges::count(functions, binary->function) != 0 && fuse_simple(node, 2);
    }
    return (node.op.as<ops::Unary>() != nullptr || node.op.as<ops::Concat>() != nullptr) &&
           fuse_simple(node, node.inputs.size());
  }

  // Notes a step away from a quantised value, and drops a step back to it.
  bool look_through(const Node& node, Links& links) {
    const ValueId x = node.inputs[0];
    const ValueId y = node.outputs[0];
    if (graph_.type(x).is_quantized() && !graph_.type(y).is_quantized()) links[y] = x;
    if (!links.contains(x) || graph_.type(links[x]) != graph_.type(y)) return false;
    aliases_[y] = links[x];
    return true;
  }

  // From one 8-bit type to another, as a table of what the way through floats gives.
  bool skip_floats(const Node& node) {
    const TensorType type = graph_.type(node.outputs[0]);
    if (!type.is_quantized_8bit() || byte_source(node.inputs[0]) == no_value) return false;
    const std::optional<std::vector<ValueId>> inputs = functions_.map_inputs(node.inputs[0], type);
    if (inputs) graph_.nodes.push_back({ops::ByteMap{}, *inputs, node.outputs, node.label});
    return inputs.has_value();
  }

  // False if the operator refuses those types.
  bool add_integer_form(const Node& node, std::vector<ValueId> inputs, const TensorType& type,
                        Links& links) {
    Node integer{node.op, std::move(inputs), {}, node.label};
    for (const ValueId id : node.outputs)
      integer.outputs.push_back(graph_.add_value({.type = type, .shape = graph_.values[id].shape}));
    try {
      check_quantization(type);
      integer.op.check(graph_.signature(integer));
    } catch (const Error&) {
      return false;
    }
    graph_.nodes.push_back(integer);
    const Operator back =
        &links == &dequantized_ ? Operator(ops::Convert{}) : Operator(ops::Cast{});
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      graph_.nodes.push_back({back, {integer.outputs[index]}, {node.outputs[index]}, node.label});
      functions_.follow(graph_.nodes.back());
      links[node.outputs[index]] = integer.outputs[index];
    }
    return true;
  }

  // What nothing reads in the end is pruned.
  ValueId requantized(ValueId id, const TensorType& type, const Node& reader) {
    if (graph_.type(id) == type) return id;
    const ValueId result = graph_.add_node(ops::Convert{}, {id}, type, reader.label);
    graph_.values[result].shape = graph_.values[id].shape;
    return result;
  }

  // Any float formula of one 8-bit tensor, such as x * sigmoid(x), is a table.
  bool map_bytes(const Node& node) {
    if (node.outputs.size() != 1 || !targets_.contains(node.outputs[0])) return false;
    const TensorType& type = targets_[node.outputs[0]];
    // A table that changes nothing would hide the nodes on its two sides from each other.
    const ValueId source = byte_source(node.outputs[0]);
    if (source != no_value && graph_.type(source) == type) return false;
    const std::optional<std::vector<ValueId>> inputs = functions_.map_inputs(node.outputs[0], type);
    return inputs && add_integer_form({ops::ByteMap{}, {}, node.outputs, node.label}, *inputs, type,
                                      dequantized_);
  }

  bool select_stored(const Node& node, Links& links) {
    if (!links.contains(node.inputs[0])) return false;
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = links[inputs[0]];
    TensorType type = graph_.type(inputs[0]);
    if (type.is_per_channel()) {
      if (node.op.name() != "Transpose" || !graph_.is_constant(node.input(1))) return false;
      const std::vector<std::int64_t> order = graph_.operand(node.inputs[1]).integers();
      const auto place =
          std::ranges::find(order, static_cast<std::int64_t>(type.quantization.axis));
      if (place == order.end()) return false;
      type.quantization.axis = static_cast<std::size_t>(place - order.begin());
    }
    return add_integer_form(node, inputs, type, links);
  }

  // Replaces the first `count` inputs by what they were dequantised from.
  [[nodiscard]] bool take_sources(std::vector<ValueId>& inputs, std::size_t count) const {
    for (ValueId& id : std::span(inputs).first(count)) {
      const auto source = dequantized_.find(id);
      if (source == dequantized_.end() || size_of(graph_.type(source->second).dtype) != 1)
        return false;
      id = source->second;
    }
    return true;
  }

  // The 8-bit tensor with one scale that `id` was dequantised from, or `no_value`.
  [[nodiscard]] ValueId byte_source(ValueId id) const {
    const auto source = dequantized_.find(id);
    return source != dequantized_.end() && graph_.type(source->second).is_quantized_8bit()
               ? source->second
               : no_value;
  }

  // For a node whose first `count` inputs, and whose result, may each have their own quantisation.
  bool fuse_simple(const Node& node, std::size_t count) {
    if (!targets_.contains(node.outputs[0])) return false;
    return fuse_into(node, count, targets_[node.outputs[0]]);
  }

  bool fuse_into(const Node& node, std::size_t count, const TensorType& type) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& id : std::span(inputs).first(count)) {
      id = byte_source(id);
      if (id == no_value) return false;
      id = requantized(id, with_byte_type(graph_.type(id), type.dtype), node);
    }
    return add_integer_form(node, inputs, type, dequantized_);
  }

  // Bytes rank as their real values do, unless those underflow or overflow.
  bool rank_stored(Node node) {
    const ValueId x = byte_source(node.inputs[0]);
    if (x == no_value || graph_.type(node.inputs[0]).dtype != DataType::float32 ||
        !std::isnormal(graph_.type(x).scale()) || !std::isfinite(graph_.type(x).scale() * 255))
      return false;
    node.inputs[0] = x;
    graph_.nodes.push_back(std::move(node));
    return true;
  }

  bool fuse_choice(const Node& node) {
    const ValueId first = byte_source(node.inputs[1]);
    const ValueId second = byte_source(node.inputs[2]);
    if (!targets_.contains(node.outputs[0]) || first == no_value || second == no_value)
      return false;
    const TensorType& type = targets_[node.outputs[0]];
    return add_integer_form(
        node, {node.inputs[0], requantized(first, type, node), requantized(second, type, node)},
        type, dequantized_);
  }

  // Any other zero point is a shift of the result, which moves no rounding.
  bool fuse_softmax(const Node& node) {
    if (!targets_.contains(node.outputs[0])) return false;
    TensorType type = targets_[node.outputs[0]];
    type.quantization.zero_points.edit()[0] = static_cast<std::int32_t>(range_of(type.dtype).min);
    ops::Softmax softmax = *node.op.as<ops::Softmax>();
    softmax.rescales = true;
    // The kernel is at its best when it knows that the axis is the last.
    const std::size_t rank = graph_.values[node.inputs[0]].shape.value_or(Shape{}).rank();
    if (rank > 0 && std::cmp_equal(softmax.axis, rank - 1)) softmax.axis = -1;
    return fuse_into({softmax, node.inputs, node.outputs, node.label}, 1, type);
  }

  // Only where the scale stays, and the image keeps its batch and its channels.
  bool fuse_interpolation(const Node& node) {
    const ValueId x = byte_source(node.inputs[0]);
    const ValueId y = node.outputs[0];
    if (x == no_value || !targets_.contains(y) || targets_[y] != graph_.type(x)) return false;
    const Shape from = graph_.values[x].shape.value_or(Shape{});
    const Shape to = graph_.values[y].shape.value_or(Shape{});
    if (from.rank() != 4 || to.rank() != 4) return false;
    const std::vector<std::int64_t>& axes = node.op.as<ops::Resample>()->axes;
    const Operand target = graph_.operand(node.inputs[1]);
    const bool has_factors = graph_.is_constant(node.inputs[1]) &&
                             target.dtype() == DataType::float32 &&
                             target.shape.elements() == std::ssize(axes);
    for (std::size_t index = 0; index < axes.size(); ++index) {
      const std::size_t axis = resolve_axis(axes[index], 4);
      const bool stays = has_factors ? target.as<float>()[index] == 1
                                     : from[axis] != Shape::dynamic && from[axis] == to[axis];
      if ((axis == 0 || axis == 3) && !stays) return false;
    }
    return !axes.empty() && fuse_simple(node, 1);
  }

  // `matmul` is null for a convolution.
  bool fuse_weighted(const Node& node, const ops::MatMul* matmul) {
    std::vector<ValueId> inputs = node.inputs;
    const ValueId y = node.outputs[0];
    if (!take_sources(inputs, 2)) return false;
    const TensorType weights = graph_.type(inputs[1]);
    if (weights.is_per_channel()) {
      const std::optional<Shape> shape = graph_.values[inputs[1]].shape;
      if (!shape) return false;
      const std::size_t output_axis =
          matmul == nullptr ? 0 : shape->rank() - (matmul->transpose_b ? 2 : 1);
      if (weights.quantization.axis != output_axis) return false;
    }
    TensorType sums{DataType::int32};
    for (const float scale : weights.quantization.scales)
      sums.quantization.scales.edit().push_back(scale * graph_.type(inputs[0]).scale());
    sums.quantization.zero_points.edit().resize(sums.quantization.scales.size());
    if (node.input(2) != no_value) {
      inputs[2] = integer_bias(node.inputs[2], sums);
      if (inputs[2] == no_value) return false;
    }
    if (targets_.contains(y) && add_integer_form(node, inputs, targets_[y], dequantized_))
      return true;
    // The result is wanted in float, which the sums themselves give.
    if (sums.is_per_channel()) {
      const std::optional<Shape> shape = graph_.values[y].shape;
      if (!shape) return false;
      sums.quantization.axis = shape->rank() - 1;
    }
    return add_integer_form(node, inputs, sums, dequantized_);
  }

  // The bias in the scale of the sums, or `no_value` if it cannot be had.
  ValueId integer_bias(ValueId bias, const TensorType& sums) {
    const ValueId stored = dequantized_.contains(bias) ? dequantized_[bias] : bias;
    const TensorType type = graph_.type(stored);
    const auto channels =
        std::max(std::ssize(sums.quantization.scales), std::ssize(type.quantization.scales));
    const auto has_channels = [&](const TensorType& of) {
      return !of.is_per_channel() || std::ssize(of.quantization.scales) == channels;
    };
    if (!has_channels(type) || !has_channels(sums)) return no_value;
    bool is_ready = type.dtype == DataType::int32;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      is_ready = is_ready && type.zero_point(channel) == 0 &&
                 std::abs(type.scale(channel) / sums.scale(channel) - 1) < 1e-6F;
    }
    if (is_ready) return stored;
    if (!graph_.is_constant(stored)) return no_value;

    const Operand operand = graph_.operand(stored);
    const std::int64_t count = operand.shape.elements();
    if (channels > 1 && count != channels) return no_value;
    std::vector<std::int32_t> integers;
    for (const double value : ops::cast_elements<double>(operand)) {
      const std::int64_t channel = std::ssize(integers);
      const double steps = std::nearbyint((value - type.zero_point(channel)) * type.scale(channel) /
                                          sums.scale(channel));
      if (!(std::abs(steps) < 0x1p30)) return no_value;
      integers.push_back(static_cast<std::int32_t>(steps));
    }
    return graph_.add_constant(integers, {count});
  }

  Graph& graph_;
  ByteFunctions functions_;
  std::unordered_map<ValueId, TensorType> targets_;  // What a float value is only read to become.
  Links dequantized_;  // From a float value to the quantised one that means the same.
  Links unlabelled_;   // From plain integers to the quantised value that stores the same.
  Links aliases_;
};

}  // namespace

void fuse_quantized(Graph& graph) { QuantizedFusion(graph).run(); }

}  // namespace ranvier::onnx
