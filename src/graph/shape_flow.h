#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace ranvier {

/// What has to be computed before a graph's shapes are known.
struct ShapeFlow {
  /// For each node: a shape rule needs its result, so it is evaluated when planning, not in a run.
  std::vector<bool> is_planned;
  /// For each graph input: shapes depend on its contents, and not on its shape alone.
  std::vector<bool> decides_shapes;

  explicit ShapeFlow(const Graph& graph);
};

/// Every value's shape, for one set of inputs. It refers to the graph, which must outlive it.
class ResolvedShapes {
 public:
  /// Applies the shape rules, and throws, naming the node, if the shapes do not fit. Only the
  /// inputs that `flow` says decide shapes need data.
  ResolvedShapes(const Graph& graph, const ShapeFlow& flow, std::span<const Operand> inputs,
                 const Evaluation& evaluation);

  /// With data for constants and planned values. Absent for `no_value`.
  [[nodiscard]] const Operand& operator[](ValueId id) const {
    return optional_operand(values_, id);
  }
  [[nodiscard]] std::vector<Operand> operands(const Node& node) const;
  [[nodiscard]] std::int64_t multiply_adds(const Node& node) const;

 private:
  // Only there to be reused from node to node.
  struct Lists {
    std::vector<Operand> inputs;
    std::vector<Shape> shapes;
    std::vector<Result> results;
  };

  void resolve(const Node& node, bool is_planned, const Evaluation& evaluation, Lists& lists);
  void derive_inputs(const Graph& graph, const Node& node);
  std::byte* allocate(std::size_t bytes);

  std::vector<Operand> values_;
  std::vector<Buffer> planned_data_;
  std::span<std::byte> room_;  // What is left of the last.
};

}  // namespace ranvier
