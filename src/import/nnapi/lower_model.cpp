#include "import/nnapi/lower_model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/control_flow.h"
#include "graph/verify.h"
#include "graph/widen_float16.h"
#include "import/nnapi/lowering.h"

namespace ranvier::nnapi {
namespace {

using SharedDescription = std::shared_ptr<const Description>;

ValueId add_operand(Graph& graph, const Description& model, std::uint32_t index) {
  const Declaration& operand = model.operands[index];
  const bool is_constant = operand.lifetime == Lifetime::constant;
  return graph.add_value({.name = format_text("operand {}", index),
                          .type = operand.type(),
                          .shape = operand.shape,
                          .is_constant = is_constant,
                          .data = is_constant ? operand.data : nullptr});
}

std::vector<ValueId> lower_now(Graph& graph, const Declarations& operands,
                               const std::vector<ValueId>& inputs, RunTimeFacts* facts) {
  const OperationRow* row = find_row(operands.operation.code);
  if (row == nullptr) fail(ErrorKind::unsupported, "no device runs an OEM's operations");
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    require(inputs[index] != no_value || operands.input(index).lifetime == Lifetime::model ||
                is_optional_input(operands, index),
            "input {} is required, but has no value", index);
  }
  Lowering lowering(graph, operands, inputs, facts);
  row->lower(lowering);
  const auto outputs = lowering.outputs();
  require(std::ranges::find(outputs, no_value) == outputs.end(), "an output was not computed");
  return {outputs.begin(), outputs.end()};
}

// Starts a graph for one operation: its constants, and an input for each other operand with a
// value.
std::vector<ValueId> add_operands(Graph& graph, const Declarations& operands,
                                  const std::vector<bool>& present) {
  std::vector<ValueId> inputs(operands.input_count(), no_value);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!present[index]) continue;
    inputs[index] = add_operand(graph, operands.model, operands.operation.inputs[index]);
    if (!graph.is_constant(inputs[index])) graph.inputs.push_back(inputs[index]);
  }
  return inputs;
}

void complete(Graph& graph) {
  widen_float16(graph);
  verify(graph);
}

std::vector<ValueId> defer(Graph& graph, const SharedDescription& model, const Operation& operation,
                           const std::vector<ValueId>& inputs) {
  std::vector<bool> present;
  std::vector<ValueId> passed;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    present.push_back(inputs[index] != no_value);
    if (present.back() && model->operands[operation.inputs[index]].lifetime != Lifetime::constant) {
      passed.push_back(inputs[index]);
    }
  }
  ops::Deferred deferred;
  deferred.build = [model, &operation, present](std::span<const TensorView> arrived) {
    const Declarations operands{*model, operation};
    RunTimeFacts facts{arrived, {}, {}};
    Graph built;
    built.outputs = lower_now(built, operands, add_operands(built, operands, present), &facts);
    complete(built);
    return ops::Deferred::Built{std::move(built), std::move(facts.shapes_read),
                                std::move(facts.values_read)};
  };
  std::vector<ValueId> outputs;
  outputs.reserve(operation.outputs.size());
  for (const std::uint32_t index : operation.outputs) {
    outputs.push_back(add_operand(graph, *model, index));
  }
  graph.nodes.push_back({std::move(deferred), passed, outputs, Lowering::label(operation)});
  return outputs;
}

std::vector<ValueId> lower_operation(Graph& graph, const SharedDescription& model,
                                     const Operation& operation,
                                     const std::vector<ValueId>& inputs) {
  const auto nodes_before = std::ssize(graph.nodes);
  try {
    return with_context(Lowering::label(operation),
                        [&] { return lower_now(graph, {*model, operation}, inputs, nullptr); });
  } catch (const NotKnownYet&) {
    graph.nodes.erase(graph.nodes.begin() + nodes_before, graph.nodes.end());
    return defer(graph, model, operation, inputs);
  }
}

// The shapes that follow from the declarations of the inputs, without running anything.
std::vector<std::optional<Shape>> evident_shapes(const Graph& graph) {
  std::vector<std::optional<Shape>> shapes(graph.values.size());
  for (ValueId id = 0; id < shapes.size(); ++id) {
    if (graph.is_constant(id)) shapes[id] = graph.values[id].shape;
  }
  for (const ValueId id : graph.inputs) {
    const std::optional<Shape>& declared = graph.values[id].shape;
    if (declared && declared->is_static()) shapes[id] = declared;
  }
  for (const Node& node : graph.nodes) {
    std::vector<Operand> inputs = graph.operands(node);
    bool is_evident = !ops::is_control_flow(node.op);
    for (std::size_t index = 0; index < inputs.size() && is_evident; ++index) {
      const ValueId id = node.inputs[index];
      if (id == no_value) continue;
      is_evident = shapes[id] && (graph.is_constant(id) || !node.op.shape_reads(index));
      inputs[index].shape = shapes[id].value_or(Shape{});
    }
    if (!is_evident) continue;
    const std::vector<Shape> results =
        with_context(node.label, [&] { return node.op.infer(inputs); });
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      static_cast<void>(results[index].elements());  // Throws if the shape is absurd.
      shapes[node.outputs[index]] = results[index];
    }
  }
  return shapes;
}

void check_temporaries(const Description& model, const Graph& graph,
                       const std::vector<ValueId>& ids) {
  const std::vector<std::optional<Shape>> shapes = evident_shapes(graph);
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (model.operands[index].lifetime != Lifetime::temporary) continue;
    const std::optional<Shape>& declared = model.operands[index].shape;
    const std::optional<Shape>& found = shapes[ids[index]];
    if (declared && found && !combine_shapes(declared, found)) {
      fail(ErrorKind::bad_model, "operand {} has shape {}, but {} was declared", index, *found,
           *declared);
    }
  }
}

}  // namespace

Graph lower_model(const SharedDescription& model, const std::vector<bool>& omitted) {
  Graph graph;
  std::vector<ValueId> ids(model->operands.size(), no_value);
  for (std::size_t index = 0; index < model->inputs.size(); ++index) {
    if (omitted[index]) continue;
    const std::uint32_t operand = model->inputs[index];
    graph.inputs.push_back(ids[operand] = add_operand(graph, *model, operand));
  }
  for (const Operation& operation : model->operations) {
    std::vector<ValueId> inputs;
    inputs.reserve(operation.inputs.size());
    for (const std::uint32_t operand : operation.inputs) {
      if (ids[operand] == no_value && model->operands[operand].lifetime == Lifetime::constant) {
        ids[operand] = add_operand(graph, *model, operand);
      }
      inputs.push_back(ids[operand]);
    }
    const std::vector<ValueId> outputs = lower_operation(graph, model, operation, inputs);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      ids[operation.outputs[index]] = outputs[index];
    }
  }
  for (const std::uint32_t operand : model->outputs) graph.outputs.push_back(ids[operand]);
  complete(graph);
  check_temporaries(*model, graph, ids);
  return graph;
}

Graph lower_alone(const SharedDescription& model, const Operation& operation) {
  std::vector<bool> present;
  for (const std::uint32_t operand : operation.inputs) {
    const Lifetime lifetime = model->operands[operand].lifetime;
    present.push_back(lifetime != Lifetime::no_value && lifetime != Lifetime::model);
  }
  Graph graph;
  graph.outputs =
      lower_operation(graph, model, operation, add_operands(graph, {*model, operation}, present));
  complete(graph);
  return graph;
}

}  // namespace ranvier::nnapi
