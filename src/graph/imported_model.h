#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/allowance.h"
#include "base/mapped_file.h"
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

  /// What it was read from, and how. Empty for a model that was built.
  FileBytes file{};
  std::filesystem::path path{};
  LoadOptions options{};
  ModelLimits limits{};
  std::vector<FileTensor> file_inputs{};
  std::vector<FileTensor> file_outputs{};
  std::vector<FileTensor> optional_inputs{};
  /// So many of the graph's first values are the file's tensors, by number.
  std::size_t numbered_values = 0;
  /// Of the main graph's nodes in the file, if the importer leaves some out of the graph.
  std::vector<std::string> node_labels{};
};

/// A value's declaration, with 1 as the default for each dynamic extent.
TensorInfo describe_tensor(const Value& value);

/// `shape` with 1 for each dynamic extent.
Shape with_default_extents(const std::optional<Shape>& shape);

/// How often each of `names` occurs, as a summary lists them.
std::vector<OperatorCount> tally_operators(const std::vector<std::string>& names);
/// Ties go by name.
void sort_commonest_first(std::span<OperatorCount> operators);

}  // namespace ranvier
