#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ranvier::ops {

/// What the operators that hold graphs have in common. The runtime runs them itself, each as a
/// stage of its own, so they have neither a shape rule nor a reference loop. A subgraph is closed:
/// all that it reads from outside are its inputs.
struct ControlFlow {
  /// A loop may be endless, so none of these is folded into a constant.
  static constexpr bool is_random = true;

  [[noreturn]] std::vector<Shape> infer(Operands inputs) const;
  [[noreturn]] void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// Inputs: a condition of one element, then the inputs of either branch.
struct If : ControlFlow {
  static constexpr std::string_view name = "If";

  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;

  void check(const Signature& signature) const;
};

/// Both graphs take all the inputs. As long as `condition` gives true, the outputs of `body`
/// replace the leading inputs, perhaps with other shapes. The node's outputs are the last values of
/// the first few of those, and then the stacks.
struct While : ControlFlow {
  static constexpr std::string_view name = "While";

  std::shared_ptr<const Graph> condition;
  std::shared_ptr<const Graph> body;
  /// So many last outputs of `body` are not carried, but stacked along a new first axis. With no
  /// pass, a stack's further axes are as `body` declares them, with 0 for a dynamic extent.
  std::size_t stacked = 0;

  void check(const Signature& signature) const;
};

/// A graph that can only be built in a run, because what would be attributes arrive as data.
struct Deferred : ControlFlow {
  static constexpr std::string_view name = "Deferred";

  struct Built {
    Graph graph;  ///< Verified, and with the node's inputs and outputs.
    /// The graph serves for as long as these inputs keep their shapes, and these their contents.
    std::vector<std::size_t> fixed_shapes;
    std::vector<std::size_t> fixed_values;
  };

  std::function<Built(std::span<const TensorView> inputs)> build;

  void check(const Signature& signature) const;
};

[[nodiscard]] bool is_control_flow(const Operator& op);

}  // namespace ranvier::ops
