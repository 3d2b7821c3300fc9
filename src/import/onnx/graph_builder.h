#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "import/onnx/proto.h"

namespace ranvier::onnx {

struct OperatorRow;

/// Builds one graph from the file's. Functions are inlined, so many of those may go into one.
/// Each value's `shape` is what is known to hold in every run.
class GraphBuilder {
 public:
  /// `model` is only asked for its opsets, functions and custom operators.
  explicit GraphBuilder(const ModelProto& model);
  /// For a subgraph of the node that `outer` is lowering.
  explicit GraphBuilder(GraphBuilder* outer);

  /// Adds the nodes of `body`, with `arguments` for its leading inputs, and returns its outputs.
  /// It may read the names of the graphs around it.
  std::vector<ValueId> add_graph(const GraphProto& body, std::span<const ValueId> arguments);

  /// What `Lowering::add_many` does.
  std::vector<ValueId> add_node(Operator op, std::vector<ValueId> inputs,
                                const std::vector<TensorType>& results, const std::string& label);
  /// Throws if the graph lacks its element type.
  ValueId add_tensor(const TensorProto& tensor);
  ValueId add_input(DataType type, const std::optional<Shape>& shape);
  /// In float32 if it is float16.
  ValueId widened(ValueId id, const std::string& label);

  /// A value of the outer builder's, as one of this graph's: a copy if it is a constant.
  ValueId capture(ValueId outer);
  /// Gives all `subgraphs` the same further inputs, one for each value that any has captured.
  /// Returns those values.
  static std::vector<ValueId> close(std::span<GraphBuilder* const> subgraphs);

  /// The graph with those outputs, and its quantised operators in their integer form.
  Graph finish(std::span<const ValueId> outputs);

  [[nodiscard]] std::int64_t opset(std::string_view domain) const;

  Graph graph;

 private:
  // The names of one graph or one call of a function.
  struct Scope {
    GraphBuilder* builder = nullptr;
    const Scope* outer = nullptr;
    const Opsets* opsets = nullptr;
    const NodeProto* call = nullptr;  // With the function's defaults among its attributes.
    int depth = 0;
    std::unordered_map<std::string_view, ValueId> values{};
    std::unordered_set<std::string_view> halves{};  // Some of those that the file has in float16.
  };

  // Bounds for all the builders of a model, whose functions could unfold without end.
  struct Budget {
    std::size_t folded_bytes = std::size_t{64} << 20U;
  };

  std::vector<ValueId> add_scope(Scope scope, const GraphProto& body,
                                 std::span<const ValueId> arguments);
  /// Unless it `is_weights`, a constant then has its data.
  ValueId look_up(const std::string& name, bool is_weights = false);
  bool reads_float16(const NodeProto& node);
  ValueId bring_from(const GraphBuilder* owner, ValueId id);
  std::vector<ValueId> lower_node(const NodeProto& stored, const std::string& label);
  std::vector<ValueId> call_function(const FunctionProto& function, NodeProto call,
                                     std::span<const ValueId> arguments);
  std::vector<ValueId> lower_by_row(const OperatorRow& row, const NodeProto& node,
                                    const std::vector<ValueId>& inputs, const std::string& label);
  bool fold(const Node& node);

  const ModelProto& model_;
  GraphBuilder* outer_ = nullptr;
  Scope root_;
  const Scope* scope_;
  Budget own_budget_;
  Budget& budget_;
  std::map<ValueId, ValueId> captures_;
  std::unordered_set<ValueId> narrow_;  // The constants whose elements have 4 bits in the file.
  // For a `ShapeOf`, a constant with the extents that are known, and `Shape::dynamic` for the rest.
  std::unordered_map<ValueId, ValueId> known_extents_;
};

/// How messages and profiles name node number `index` of a graph.
std::string node_label(const NodeProto& node, std::size_t index);

}  // namespace ranvier::onnx
