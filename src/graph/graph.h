#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/tensor_type.h"
#include "graph/derivation.h"
#include "ops/operator.h"

namespace ranvier {

/// An index into `Graph::values`.
using ValueId = std::size_t;
/// In a node's inputs: an optional one that is left out.
inline constexpr ValueId no_value = std::numeric_limits<ValueId>::max();

struct Value {
  /// Of a constant: `data`, or else newly derived ones.
  [[nodiscard]] SharedBytes elements(Staging& staging) const;
  /// The same for some of them, between multiples of `grain`.
  [[nodiscard]] SharedBytes elements(Staging& staging, std::int64_t first,
                                     std::int64_t count) const;
  [[nodiscard]] std::int64_t grain() const { return derivation ? derivation->grain : 1; }
  /// Turns a derivation into `data`.
  void derive_now();
  void drop_elements() {
    data.reset();
    derivation.reset();
  }
  [[nodiscard]] Value unnamed() const {
    return {"", type, shape, is_constant, data, initial_shape, derivation};
  }

  std::string name{};
  TensorType type{};
  /// As declared, perhaps with dynamic extents; absent if the rank is unknown. Only a constant's
  /// and a graph input's are binding: all others are inferred when planning.
  std::optional<Shape> shape{};
  bool is_constant = false;
  /// A constant's elements, aligned for their type. Null again once a back end has packed them.
  SharedBytes data{};
  /// Null, or for a variable, which may take any shape: its first one, as a guide to tuning.
  std::shared_ptr<const Shape> initial_shape{};
  /// In place of `data`, for some weights of a `Conv` or a `MatMul`.
  std::shared_ptr<const Derivation> derivation{};
};

struct Node {
  Operator op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Where it came from, for messages and profiles, such as "node 12 (CONV_2D)".
  std::string label;

  [[nodiscard]] ValueId input(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : no_value;
  }
};

/// Each value is a constant, an input, or the output of one node. Nodes stand in an order in which
/// they can run. Copies are cheap, since they share operators and constants.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueId add_value(Value value);
  ValueId add_constant(TensorType type, const Shape& shape, SharedBytes data);
  /// Copies `elements`.
  template <class T>
  ValueId add_constant(const std::vector<T>& elements, const Shape& shape) {
    return add_constant({data_type_of<T>()}, shape,
                        share_copy(elements.data(), elements.size() * sizeof(T)));
  }
  /// Appends a node with one new output of `type`, and returns that.
  ValueId add_node(Operator op, std::vector<ValueId> node_inputs, TensorType type,
                   std::string label);

  [[nodiscard]] const TensorType& type(ValueId id) const { return values[id].type; }
  [[nodiscard]] bool is_constant(ValueId id) const {
    return id != no_value && values[id].is_constant;
  }
  /// A constant as an operand, with no data if it has a derivation; an absent operand for
  /// `no_value`; only the type for other values.
  [[nodiscard]] Operand operand(ValueId id) const;
  [[nodiscard]] std::vector<Operand> operands(const Node& node) const;
  [[nodiscard]] Signature signature(const Node& node) const;
  /// For each value, how often it is an input of `readers` or an output of the graph.
  [[nodiscard]] std::vector<std::size_t> count_reads(std::span<const Node> readers) const;

  /// Gives data to those of its inputs that have a derivation.
  void derive_inputs(const Node& node);
  /// Gives every constant memory of its own, so that nothing refers to the model's file.
  void copy_constants();
};

/// Whether `given` has the rank of `declared`, and each extent that is not dynamic there.
bool shape_fits(const Shape& given, const Shape& declared);

}  // namespace ranvier
