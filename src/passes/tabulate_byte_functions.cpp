// Where a converter has no 8-bit form of a function, it dequantises before it and quantises after.

#include <algorithm>

#include "graph/byte_functions.h"
#include "ops/byte_map.h"
#include "ops/convert.h"
#include "passes/passes.h"

namespace ranvier {

void tabulate_byte_functions(Graph& graph, const Evaluation& evaluation) {
  const auto quantizes = [&](const Node& node) {
    return node.op.as<ops::Convert>() != nullptr &&
           graph.type(node.inputs[0]).dtype == DataType::float32 &&
           graph.type(node.outputs[0]).is_quantized_8bit() &&
           std::ranges::count(graph.inputs, node.inputs[0]) == 0;
  };
  if (std::ranges::none_of(graph.nodes, quantizes)) return;
  ByteFunctions functions(graph);
  for (Node& node : graph.nodes) {
    functions.follow(node);
    if (!quantizes(node)) continue;
    const TensorType& type = graph.type(node.outputs[0]);
    if (auto inputs = functions.map_inputs(node.inputs[0], type, evaluation.rounding)) {
      node.op = ops::ByteMap{};
      node.inputs = std::move(*inputs);
    }
  }
}

}  // namespace ranvier
