#include "backends/cpu/lowering.h"

#include <utility>

#include "base/error.h"

namespace ranvier::cpu {

namespace {

std::size_t constant_bytes(const Graph& graph) {
  std::size_t bytes = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (graph.is_constant(id)) bytes += graph.operand(id).bytes();
    }
  }
  return bytes;
}

std::optional<ResolvedShapes> guess_shapes(const Graph& graph, const ShapeFlow& flow) {
  std::vector<Operand> inputs;
  for (std::size_t index = 0; index < graph.inputs.size(); ++index) {
    const Value& input = graph.values[graph.inputs[index]];
    const Shape* const declared = input.shape ? &*input.shape : input.initial_shape.get();
    if (declared == nullptr || flow.decides_shapes[index]) return std::nullopt;
    Shape shape = *declared;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != Shape::dynamic) continue;
      if (axis != 0 && shape.rank() != 4) return std::nullopt;
      shape[axis] = axis == 0 ? 1 : 256;
    }
    inputs.push_back({&input.type, shape});
  }
  try {
    return ResolvedShapes(graph, flow, inputs, {});
  } catch (const Error&) {
    return std::nullopt;  // The real shapes may still fit.
  }
}

}  // namespace

Lowering::Lowering(const Graph& partition, const ShapeFlow& flow,
                   const CompileOptions& compile_options, const KernelCatalog& catalog)
    : graph(partition),
      options(compile_options),
      kernels(catalog),
      weights(constant_bytes(partition), options.threads),
      flow_(flow),
      uses_(partition),
      is_taken_(flow.is_planned) {}

const Node* Lowering::fusable_reader(ValueId id) const {
  const std::optional<std::size_t> reader = uses_.sole_reader(id);
  return reader && !is_taken_[*reader] ? &graph.nodes[*reader] : nullptr;
}

const Node* Lowering::fusable_writer(ValueId id) const {
  const std::optional<std::size_t> writer = uses_.producer(id);
  return writer && !is_taken_[*writer] && uses_.sole_reader(id) ? &graph.nodes[*writer] : nullptr;
}

void Lowering::absorb(const Node& node, CpuOperator& op) {
  position_ = static_cast<std::size_t>(&node - graph.nodes.data());
  is_taken_[position_] = true;
  op.label += (op.label.empty() ? "" : " + ") + node.label;
  op.outputs = node.outputs;
}

const Shape* Lowering::likely_shape(ValueId id) {
  if (!std::exchange(has_guessed_shapes_, true)) likely_shapes_ = guess_shapes(graph, flow_);
  return likely_shapes_ ? &(*likely_shapes_)[id].shape : nullptr;
}

std::int64_t Lowering::likely_rows(ValueId id, std::int64_t columns) {
  const Shape* const shape = likely_shape(id);
  return shape == nullptr ? Shape::dynamic : shape->elements() / columns;
}

}  // namespace ranvier::cpu
