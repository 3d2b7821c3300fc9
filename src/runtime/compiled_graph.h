#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/partitioner.h"
#include "runtime/placement.h"
#include "runtime/stage.h"

namespace ranvier {

/// A graph as a list of stages. It is immutable, and refers to nothing of the graph it came from.
class CompiledGraph {
 public:
  /// `graph` must have been verified. `backends` are in order of preference.
  CompiledGraph(Graph graph, std::span<const Backend* const> backends,
                const CompileOptions& options, Islands islands = Islands::weigh);

  /// Those of its subgraphs too.
  [[nodiscard]] const std::vector<Fallback>& fallbacks() const { return fallbacks_; }
  void add_to(Census& census) const;

 private:
  friend class GraphRunner;

  /// On the partition's back end or, if that fails, on a later one.
  std::unique_ptr<Stage> compile(const Partition& partition, const Uses& uses,
                                 std::span<const Backend* const> backends,
                                 const CompileOptions& options);

  Graph edges_;  // The values, inputs and outputs; the nodes have moved into the stages.
  std::vector<std::unique_ptr<const Stage>> stages_;
  std::vector<Fallback> fallbacks_;
};

/// One session's means of running a compiled graph, which must outlive it.
class GraphRunner {
 public:
  explicit GraphRunner(const CompiledGraph& graph);

  /// `inputs` have the graph's count and types. The outputs last until the next run, which may take
  /// them as inputs. `destinations` may offer memory for each output, aligned for its type and
  /// apart from every input and from each other; the result tells which offers were taken.
  std::span<const TensorView> run(std::span<const TensorView> inputs, Buffer& arena,
                                  const RunContext& context,
                                  std::span<const std::span<std::byte>> destinations = {});

  /// The graph's values, inputs and outputs.
  [[nodiscard]] const Graph& edges() const { return edges_; }
  void add_to(RunCensus& census) const;

 private:
  void bind_inputs(std::span<const TensorView> inputs);

  const Graph& edges_;
  Frame frame_;
  std::vector<std::unique_ptr<StageRunner>> stages_;
  std::vector<Buffer> input_copies_;
  std::vector<ValueId> passed_on_;                         // The inputs that are also outputs.
  std::vector<std::span<const std::byte>> output_memory_;  // What the outputs own before a run.
  std::vector<TensorView> outputs_;
};

}  // namespace ranvier
