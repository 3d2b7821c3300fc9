#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ranvier/builder.h"

namespace ranvier::builder {

/// A graph whose nodes are checked, and whose shapes are inferred, as it grows. A value's declared
/// shape is the inferred one, if that holds for every run.
class Draft {
 public:
  ValueId add_input(Value value);
  ValueId add_constant(const TensorView& tensor, const Quantization& quantization);
  /// `inputs` stand for those of `operation`. If it throws, nothing has changed.
  std::vector<ValueId> add_node(const Operation& operation, std::vector<ValueId> inputs,
                                const std::string& label);

  /// A new draft with only these values, whose ids are replaced. Computed ones become its inputs.
  [[nodiscard]] Draft excerpt(std::span<ValueId> ids) const;

  /// The verified graph that computes `outputs`.
  [[nodiscard]] Graph finish(std::vector<ValueId> outputs) const;

  [[nodiscard]] const Graph& graph() const { return graph_; }
  /// The shape when each dynamic extent of the inputs is 1, if that is known.
  [[nodiscard]] const std::optional<Shape>& trial_shape(ValueId id) const {
    return trial_shapes_[id];
  }

 private:
  ValueId add_value(Value value, const std::optional<Shape>& trial_shape);
  void check(const Node& node, std::span<const Value> outputs) const;
  /// The outputs' trial shapes, or none. It declares them if they hold for every run.
  [[nodiscard]] std::vector<Shape> infer(const Node& node, std::span<Value> outputs) const;

  Graph graph_;
  std::vector<std::optional<Shape>> trial_shapes_;
};

}  // namespace ranvier::builder
