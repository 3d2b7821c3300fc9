#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernel_catalog.h"
#include "backends/cpu/weight_store.h"
#include "graph/uses.h"

namespace ranvier::cpu {

/// What a function that turns nodes into tuned operators has to work with. The graph and its nodes
/// outlive the operator, but a constant's data does not: pack it now, or read it when planning.
class Lowering {
 public:
  Lowering(const Graph& partition, const ShapeFlow& flow, const CompileOptions& compile_options,
           const KernelCatalog& catalog);

  /// The node that alone reads `id`, if it is free to be fused into the current operator.
  [[nodiscard]] const Node* fusable_reader(ValueId id) const;
  /// The node that writes `id`, if that has one reader and the node is free to be fused.
  [[nodiscard]] const Node* fusable_writer(ValueId id) const;
  /// Takes such a node over: `op` gets its outputs, and runs in its place.
  void absorb(const Node& node, CpuOperator& op);

  /// A value's shape, if the graph's inputs have those that they declare; or null. An open batch
  /// counts as 1, and an open side of an image as 256. It may only guide the choice of a kernel.
  [[nodiscard]] const Shape* likely_shape(ValueId id);
  /// Of a matrix with that shape's elements, or `Shape::dynamic`.
  [[nodiscard]] std::int64_t likely_rows(ValueId id, std::int64_t columns);

  const Graph& graph;
  const CompileOptions& options;
  const KernelCatalog kernels;
  WeightStore weights;

 private:
  friend class CpuCompiler;

  const ShapeFlow& flow_;
  Uses uses_;
  std::vector<bool> is_taken_;  // By a fusion, or by planning.
  std::size_t position_ = 0;    // Of the last node that the current operator covers.
  bool has_guessed_shapes_ = false;
  std::optional<ResolvedShapes> likely_shapes_;
};

/// A tuned operator, or why the node has to run its reference loop.
using Lowered = std::variant<std::unique_ptr<CpuOperator>, Unsupported>;

/// Looks the node's operator up in the table of tuned ones.
Lowered lower(const Node& node, Lowering& lowering);

}  // namespace ranvier::cpu
