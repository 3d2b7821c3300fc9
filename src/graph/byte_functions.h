#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.h"

namespace ranvier {

/// Follows the values that depend, element by element, on one 8-bit tensor alone, by working each
/// out for all 256 bytes.
class ByteFunctions {
 public:
  explicit ByteFunctions(Graph& graph) : graph_(graph) {}

  /// To be called for each node in order.
  void follow(const Node& node);

  /// The inputs of a `ByteMap` that gives `id` converted to `type`, if there is one.
  std::optional<std::vector<ValueId>> map_inputs(ValueId id, const TensorType& type,
                                                 Rounding rounding = Rounding::nearest_even);

 private:
  struct Function {
    ValueId source;  // `no_value` for a constant.
    Shape shape;     // [256], or none for a constant.
    SharedBytes values;
  };

  [[nodiscard]] std::optional<Function> function_of(ValueId id) const;

  Graph& graph_;
  std::unordered_map<ValueId, Function> functions_;
};

}  // namespace ranvier
