#include <algorithm>
#include <optional>
#include <utility>

#include "graph/uses.h"
#include "ops/convert.h"
#include "ops/transpose.h"
#include "passes/passes.h"

namespace ranvier {

void transpose_before_widening(Graph& graph, const Evaluation& /*evaluation*/) {
  std::optional<Uses> uses;
  for (Node& node : graph.nodes) {
    if (node.op.as<ops::Transpose>() == nullptr || !graph.is_constant(node.input(1)) ||
        std::ranges::count(graph.outputs, node.outputs[0]) == 0)
      continue;
    if (!uses) uses.emplace(graph);
    const ValueId floats = node.inputs[0];
    const std::optional<std::size_t> producer = uses->producer(floats);
    if (!producer || !uses->sole_reader(floats)) continue;
    Node& convert = graph.nodes[*producer];
    if (convert.op.as<ops::Convert>() == nullptr || graph.type(floats).dtype != DataType::float32)
      continue;
    const TensorType type = graph.type(convert.inputs[0]);
    if (!type.is_quantized_8bit()) continue;
    const ValueId bytes = graph.add_value({.type = type});
    std::swap(convert.op, node.op);
    std::swap(convert.label, node.label);
    convert.inputs = {convert.inputs[0], node.inputs[1]};
    convert.outputs = {bytes};
    node.inputs = {bytes};
  }
}

}  // namespace ranvier
