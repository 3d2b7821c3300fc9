#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ranvier/ranvier.h"
#include "support/tensor.h"

namespace ranvier::test {

/// A graph together with inputs for it.
class TestGraph {
 public:
  /// An input whose extents may all change; `tensor` is what `run` gives it.
  ValueId input(const Tensor& tensor);
  ValueId constant(const Tensor& tensor);
  ValueId node(Operator op, std::vector<ValueId> operands, TensorType type);
  void output(ValueId id) { graph.outputs.push_back(id); }

  /// Verifies the graph, as an importer would.
  [[nodiscard]] Model model() const;
  [[nodiscard]] std::vector<TensorView> input_views() const;
  [[nodiscard]] std::vector<Tensor> run(const Options& options) const;
  [[nodiscard]] std::vector<StepProfile> profile(const Options& options) const;

  Graph graph;
  std::vector<Tensor> inputs;
};

/// One node. Its first `input_count` operands are graph inputs, and the rest constants.
TestGraph single_node(Operator op, const std::vector<Tensor>& operands, const TensorType& output,
                      std::size_t input_count = 1);

/// A node's inputs, of which some may be left out.
using Parts = std::vector<std::optional<Tensor>>;

/// One node, all of whose outputs are the graph's. Parts that are not `is_input` are constants.
TestGraph layer_graph(
    Operator op, const Parts& parts, const std::vector<TensorType>& outputs,
    const std::function<bool(std::size_t)>& is_input = [](std::size_t at) { return at == 0; });

/// Moves a float constant off its alignment, as an ONNX file may have it.
void misalign(Value& constant);

/// Whether the program runs under qemu, to test what one CPU would choose.
bool is_emulated();

/// The reference back end, then the CPU back end on each instruction set that this machine has.
std::vector<Options> every_backend(bool exact = false, int threads = 1);
/// Such as "cpu avx2, 2 threads, exact".
std::string describe(const Options& options);

/// The message of the `Error` that `action` throws, or "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace ranvier::test
