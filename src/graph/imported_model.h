#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "ranvier/model.h"

namespace ranvier {

/// What an importer makes of a file.
struct Model::Contents {
  std::string name;
  Graph graph;
  /// One for each of the graph's inputs, and outputs, but for those of variables.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// All but `weight_bytes` and `multiply_adds`, which come from the graph when asked for.
  ModelSummary summary;
  /// A constant for each variable. After the model's own, the graph has one more input for each,
  /// and one more output, which a session passes to that input in its next run.
  std::vector<Value> initial_state{};
};

/// A value's declaration, with 1 as the default for each dynamic extent.
TensorInfo describe_tensor(const Value& value);

/// How often each of `names` occurs, as a summary lists them.
std::vector<OperatorCount> tally_operators(const std::vector<std::string>& names);

}  // namespace ranvier
