#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/stage.h"

namespace ranvier {

/// A graph as a list of stages. It is immutable, and refers to nothing of the graph it came from.
class CompiledGraph {
 public:
  /// `graph` must have been verified. `backends` are in order of preference.
  CompiledGraph(Graph graph, std::span<const Backend* const> backends,
                const CompileOptions& options);

 private:
  friend class GraphRunner;

  Graph edges_;  // The values, inputs and outputs; the nodes have moved into the stages.
  std::vector<std::unique_ptr<const Stage>> stages_;
};

/// One session's means of running a compiled graph, which must outlive it.
class GraphRunner {
 public:
  explicit GraphRunner(const CompiledGraph& graph);

  /// `inputs` have the graph's count and types. The outputs last until the next run, which may take
  /// them as inputs.
  std::span<const TensorView> run(std::span<const TensorView> inputs, Buffer& arena,
                                  const RunContext& context);

 private:
  void bind_inputs(std::span<const TensorView> inputs);

  const Graph& edges_;
  Frame frame_;
  std::vector<std::unique_ptr<StageRunner>> stages_;
  std::vector<Buffer> input_copies_;
  std::vector<TensorView> outputs_;
};

}  // namespace ranvier
