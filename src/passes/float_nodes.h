#pragma once

#include <optional>

#include "graph/known_shapes.h"
#include "graph/uses.h"
#include "ops/binary.h"
#include "ops/unary.h"

namespace ranvier {

/// What a pass asks of a graph to recognise float32 arithmetic. Each question about a value gives
/// the node that makes it, or null if that is of another kind.
class FloatNodes {
 public:
  explicit FloatNodes(Graph& graph) : graph_(graph), uses_(graph), shapes_(graph) {}

 protected:
  using Arithmetic = ops::Binary::Function;
  using Function = ops::Unary::Function;

  template <class Op>
  [[nodiscard]] const Node* made_by(ValueId id) const {
    const std::optional<std::size_t> at = uses_.producer(id);
    return at && graph_.nodes[*at].op.as<Op>() != nullptr &&
                   graph_.type(graph_.nodes[*at].inputs[0]).dtype == DataType::float32
               ? &graph_.nodes[*at]
               : nullptr;
  }

  [[nodiscard]] const Node* binary(ValueId id, std::optional<Arithmetic> function = {}) const {
    const Node* node = made_by<ops::Binary>(id);
    if (node == nullptr) return nullptr;
    const ops::Binary& op = *node->op.as<ops::Binary>();
    return op.activation == ops::Activation::none() && function.value_or(op.function) == op.function
               ? node
               : nullptr;
  }

  [[nodiscard]] const Node* unary(ValueId id, Function function) const {
    const Node* node = made_by<ops::Unary>(id);
    return node != nullptr && node->op.as<ops::Unary>()->function == function ? node : nullptr;
  }

  /// A constant of one element that adds no axes to `beside`.
  [[nodiscard]] std::optional<double> number(ValueId id, ValueId beside) const {
    if (!graph_.is_constant(id)) return std::nullopt;
    const Operand constant = graph_.operand(id);
    if (constant.shape.elements() != 1 ||
        (constant.shape.rank() > 0 &&
         constant.shape.rank() > shapes_[beside].value_or(Shape{}).rank()))
      return std::nullopt;
    return *constant.as<float>();
  }

  Graph& graph_;
  Uses uses_;
  ShapesOnDemand shapes_;
};

}  // namespace ranvier
