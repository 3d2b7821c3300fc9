#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/function_ref.h"
#include "graph/control_flow.h"
#include "import/onnx/graph_builder.h"
#include "import/onnx/operator_table.h"
#include "ops/binary.h"
#include "ops/compare.h"
#include "ops/fill.h"
#include "ops/gather.h"
#include "ops/slice.h"

namespace ranvier::onnx {
namespace {

using ValueList = std::vector<ValueId>;

void lower_constant(Lowering& op) {
  if (op.has("value")) return op.set_output(op.tensor("value"));
  if (op.has("sparse_value")) return op.set_output(op.tensor("sparse_value"));
  if (op.has("value_int")) return op.set_output(op.constant(Integers{op.integer("value_int")}, {}));
  if (op.has("value_ints")) return op.set_output(op.constant(op.integers("value_ints")));
  if (op.has("value_float")) return op.set_output(op.scalar(op.real("value_float")));
  if (!op.has("value_floats")) fail(ErrorKind::unsupported, "only numeric constants are supported");
  const std::vector<float> reals = op.reals("value_floats");
  op.set_output(op.constant(reals, {std::ssize(reals)}));
}

const GraphProto& subgraph_of(const Lowering& op, std::string_view name) {
  require(op.attribute(name).graph != nullptr, "attribute '{}' must be a graph", name);
  return *op.attribute(name).graph;
}

void set_outputs(Lowering& op, const ValueList& values) {
  require(op.output_count() <= values.size(), "it has {} outputs, but its graph gives {}",
          op.output_count(), values.size());
  for (std::size_t index = 0; index < values.size(); ++index) op.set_output(index, values[index]);
}

std::vector<TensorType> types_of(const Graph& graph, std::span<const ValueId> values) {
  std::vector<TensorType> types;
  for (const ValueId id : values) types.push_back(graph.type(id));
  return types;
}

void lower_if(Lowering& op) {
  const ValueId condition = op.input(0);
  if (op.is_constant(condition) && op.shape(condition).elements() == 1) {
    const char* taken = op.constant_integers(0)[0] != 0 ? "then_branch" : "else_branch";
    return set_outputs(op, op.builder().add_graph(subgraph_of(op, taken), {}));
  }
  GraphBuilder yes(&op.builder());
  GraphBuilder no(&op.builder());
  const ValueList yes_outputs = yes.add_graph(subgraph_of(op, "then_branch"), {});
  const ValueList no_outputs = no.add_graph(subgraph_of(op, "else_branch"), {});
  const std::vector<TensorType> types = types_of(yes.graph, yes_outputs);
  ValueList inputs = GraphBuilder::close(std::array{&yes, &no});
  inputs.insert(inputs.begin(), condition);
  const ops::If branches{{},
                         std::make_shared<const Graph>(yes.finish(yes_outputs)),
                         std::make_shared<const Graph>(no.finish(no_outputs))};
  set_outputs(op, op.add_many(branches, inputs, types));
}

std::optional<Shape> with_any_extents(std::optional<Shape> shape) {
  for (std::size_t axis = 0; shape && axis < shape->rank(); ++axis) (*shape)[axis] = Shape::dynamic;
  return shape;
}

std::optional<Shape> stack_of(const std::optional<Shape>& item) {
  if (!item || item->rank() == Shape::max_rank) return std::nullopt;
  Shape stack{Shape::dynamic};
  for (const std::int64_t extent : *item) stack.push_back(extent);
  return stack;
}

// What all the loops come to.
struct CountedLoop {
  ValueId trips;                             // An int64 scalar.
  ValueId goes_on;                           // A boolean scalar.
  ValueList carried;                         // Their first values.
  std::vector<std::optional<Shape>> shapes;  // What holds for those in every pass.

  // Takes the count of passes, `goes_on` and the carried values. Gives the next `goes_on`, the next
  // carried values, and any that are to be stacked.
  using Body = FunctionRef<ValueList(Lowering& inner, const ValueList& arguments)>;

  // Returns the last carried values, and then the stacks.
  ValueList add_to(Lowering& op, Body add_body) const {
    const NodeProto no_node;
    GraphBuilder body(&op.builder());
    GraphBuilder test(&op.builder());
    for (GraphBuilder* builder : {&body, &test}) {
      builder->add_input(DataType::int64, Shape{});
      builder->add_input(DataType::boolean, Shape{});
      for (std::size_t index = 0; index < carried.size(); ++index)
        builder->add_input(op.dtype(carried[index]), shapes[index]);
    }
    Lowering in_test(test, no_node, test.graph.inputs, op.label());
    const ValueId has_trips =
        in_test.add(ops::Compare{ops::Compare::Function::less},
                    {in_test.input(0), test.capture(trips)}, {DataType::boolean});
    const ValueId verdict =
        in_test.add(ops::Binary{ops::Binary::Function::logical_and}, {has_trips, in_test.input(1)});

    Lowering in_body(body, no_node, body.graph.inputs, op.label());
    ValueList next = add_body(in_body, in_body.inputs());
    require(next.size() > carried.size(), "the body has too few outputs for {} carried values",
            carried.size());
    next[0] = in_body.reshape(next[0], {});
    next.insert(next.begin(),
                in_body.add(ops::Binary{}, {in_body.input(0), in_body.scalar(1, DataType::int64)}));
    const std::vector<TensorType> types = types_of(body.graph, next);

    ValueList inputs{op.scalar(0, DataType::int64), goes_on};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const std::size_t stacked = next.size() - inputs.size();
    std::ranges::copy(GraphBuilder::close(std::array{&body, &test}), std::back_inserter(inputs));
    const ops::While loop{{},
                          std::make_shared<const Graph>(test.finish({&verdict, 1})),
                          std::make_shared<const Graph>(body.finish(next)),
                          stacked};
    const ValueList results = op.add_many(loop, inputs, types);
    for (std::size_t index = 0; index < stacked; ++index) {
      const std::size_t place = results.size() - 1 - index;
      op.builder().graph.values[results[place]].shape =
          stack_of(loop.body->values[loop.body->outputs[place]].shape);
    }
    return {results.begin() + 2, results.end()};
  }
};

void lower_loop(Lowering& op) {
  const GraphProto& body = subgraph_of(op, "body");
  require(body.inputs.size() == std::max<std::size_t>(op.inputs().size(), 2),
          "the body must have {} inputs, got {}", op.inputs().size(), body.inputs.size());
  const ValueId endless = op.constant(Integers{std::numeric_limits<std::int64_t>::max()}, {});
  CountedLoop loop{op.has_input(0) ? op.reshape(op.input(0), {}) : endless,
                   op.has_input(1) ? op.reshape(op.input(1), {}) : op.scalar(1, DataType::boolean),
                   {},
                   {}};
  for (std::size_t index = 2; index < op.inputs().size(); ++index) {
    loop.carried.push_back(op.input(index));
    const std::optional<Shape> first = with_any_extents(op.known_shape(op.input(index)));
    loop.shapes.push_back(first == with_any_extents(body.inputs[index].shape) ? first
                                                                              : std::nullopt);
  }
  set_outputs(op, loop.add_to(op, [&](Lowering& inner, ValueList arguments) {
    for (std::size_t index = 0; index < 2; ++index) {
      if (body.inputs[index].shape == Shape{1})
        arguments[index] = inner.unsqueeze(arguments[index], {0});
    }
    ValueList next = inner.builder().add_graph(body, arguments);
    if (!op.has_input(1) && !next.empty()) next[0] = inner.scalar(1, DataType::boolean);
    return next;
  }));
}

// Entry `index` of a list whose entries are all 0 by default.
std::int64_t entry_of(const Lowering& op, std::string_view name, std::size_t index) {
  const Integers list = op.integers(name);
  require(list.empty() || index < list.size(), "attribute '{}' has too few entries", name);
  return list.empty() ? 0 : list[index];
}

ValueId pick_along(Lowering& op, ValueId x, ValueId index, std::int64_t axis) {
  return op.add(ops::Gather{axis, 0, ops::NegativeIndices::from_end}, {x, index});
}

ValueId extent_value(Lowering& op, ValueId x, std::int64_t axis) {
  return pick_along(op, op.add(ops::ShapeOf{}, {x}, {DataType::int64}),
                    op.constant(Integers{axis}, {}), 0);
}

// `op` has the attributes, and `at` adds the nodes. `inputs` are the states, then what is scanned.
ValueList add_scan(const Lowering& op, Lowering& at, const ValueList& inputs) {
  const std::int64_t scanned = op.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(inputs), "num_scan_inputs must be 1 to {}, got {}",
          inputs.size(), scanned);
  const std::size_t states = inputs.size() - static_cast<std::size_t>(scanned);
  CountedLoop loop{extent_value(at, inputs[states], entry_of(op, "scan_input_axes", 0)),
                   at.scalar(1, DataType::boolean),
                   {inputs.begin(), inputs.end() - scanned},
                   {}};
  for (const ValueId state : loop.carried) loop.shapes.push_back(at.known_shape(state));
  ValueList results = loop.add_to(at, [&](Lowering& inner, const ValueList& given) {
    ValueList arguments(given.begin() + 2, given.end());
    for (std::size_t index = 0; states + index < inputs.size(); ++index) {
      ValueId step = given[0];
      if (entry_of(op, op.opset() < 9 ? "directions" : "scan_input_directions", index) != 0) {
        step = inner.add(ops::Binary{ops::Binary::Function::sub},
                         {inner.scalar(-1, DataType::int64), step});
      }
      const ValueId sequence = inner.builder().capture(inputs[states + index]);
      arguments.push_back(
          pick_along(inner, sequence, step, entry_of(op, "scan_input_axes", index)));
    }
    ValueList next = inner.builder().add_graph(subgraph_of(op, "body"), arguments);
    next.insert(next.begin(), given[1]);
    return next;
  });
  for (std::size_t index = 0; states + index < results.size(); ++index) {
    ValueId& stack = results[states + index];
    if (entry_of(op, "scan_output_directions", index) != 0)
      stack = at.add(ops::Reverse{}, {stack, at.constant(Integers{0})});
    if (const std::int64_t axis = entry_of(op, "scan_output_axes", index); axis != 0) {
      Integers order(at.rank(stack));
      std::iota(order.begin(), order.end(), 0);
      std::rotate(
          order.begin(), order.begin() + 1,
          order.begin() + 1 + static_cast<std::ptrdiff_t>(resolve_axis(axis, order.size())));
      stack = at.transpose(stack, order);
    }
  }
  return results;
}

void lower_scan(Lowering& op) {
  ValueList inputs;
  for (std::size_t index = op.opset() < 9 ? 1 : 0; index < op.inputs().size(); ++index)
    inputs.push_back(op.input(index));
  if (op.opset() >= 9) return set_outputs(op, add_scan(op, op, inputs));
  // In opset 8 everything has a batch axis in front.
  if (op.has_input(0)) fail(ErrorKind::unsupported, "sequence_lens is not supported");
  const CountedLoop batch{
      extent_value(op, op.input(1), 0), op.scalar(1, DataType::boolean), {}, {}};
  set_outputs(op, batch.add_to(op, [&](Lowering& inner, const ValueList& given) {
    ValueList item;
    for (const ValueId id : inputs)
      item.push_back(pick_along(inner, inner.builder().capture(id), given[0], 0));
    ValueList next = add_scan(op, inner, item);
    next.insert(next.begin(), given[1]);
    return next;
  }));
}

}  // namespace

std::span<const OperatorRow> control_flow_rows() {
  static constexpr auto rows = std::to_array<OperatorRow>({
      {"Constant", lower_constant},
      {"Identity", [](Lowering& op) { op.set_output(op.input(0)); }},
      {"If", lower_if},
      {"Loop", lower_loop},
      {"Scan", lower_scan},
  });
  return rows;
}

}  // namespace ranvier::onnx
