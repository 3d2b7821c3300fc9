#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace ranvier {

/// A model's variables, which a session carries from each run to the next. The graph takes them as
/// its last inputs, and gives their next values as its last outputs.
class SessionState {
 public:
  /// `initial` holds a constant for each variable, and must outlive this.
  explicit SessionState(std::span<const Value> initial);

  /// `inputs`, followed by the variables.
  std::span<const TensorView> graph_inputs(std::span<const TensorView> inputs);
  /// Keeps the variables at the end of `graph_outputs`, and returns the outputs before them.
  std::span<const TensorView> take_from(std::span<const TensorView> graph_outputs);
  void reset();

 private:
  std::span<const Value> initial_;
  std::vector<TensorView> variables_;
  // Copies, so that a run that fails halfway changes no variable.
  std::vector<Buffer> buffers_;
  std::vector<TensorView> graph_inputs_;
};

}  // namespace ranvier
