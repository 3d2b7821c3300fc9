#include "import/tflite/graph_builder.h"

#include <algorithm>
#include <utility>

#include "base/allowance.h"
#include "base/error.h"
#include "graph/shape_flow.h"
#include "graph/verify.h"
#include "import/tflite/lowering.h"
#include "import/tflite/operator_table.h"
#include "import/tflite/schema.h"
#include "import/tflite/tensor_reader.h"

namespace ranvier::tflite {
namespace {

// Real zero for int8, and otherwise all bits clear, as TensorFlow Lite resets a variable tensor.
Value cleared(const ModelFile& file, Value value, const Shape& shape) {
  Buffer elements = file.allocate(byte_size(value.type.dtype, shape));
  const int fill = value.type.dtype == DataType::int8 ? value.type.zero_point() : 0;
  std::fill_n(elements.data(), elements.size(), static_cast<std::byte>(fill));
  value.shape = shape;
  value.is_constant = true;
  value.data = share(std::move(elements));
  return value;
}

}  // namespace

GraphBuilder::GraphBuilder(const ModelFile& file, std::int64_t subgraph, GraphBuilder* caller)
    : file_(file), caller_(caller), index_(subgraph) {
  require(subgraph >= 0 && subgraph < std::ssize(file.subgraphs()),
          "subgraph {} does not exist; there are {}", subgraph, file.subgraphs().size());
  int depth = 0;
  for (const GraphBuilder* outer = caller; outer != nullptr; outer = outer->caller_) {
    require(outer->index_ != subgraph, "subgraph {} calls itself", subgraph);
    Allowance::check_depth(++depth);
  }
  subgraph_ = file.subgraphs()[static_cast<std::size_t>(subgraph)];
  tensors_ = subgraph_.tables(subgraph_field::tensors);
  graph.values.reserve(tensors_.size() * 3 / 2);  // Lowering adds some.
  graph.values.resize(tensors_.size());
  is_declared_.resize(tensors_.size());
}

void GraphBuilder::build(std::span<const std::int32_t> extra_outputs) {
  for (const std::int32_t index : subgraph_.list<std::int32_t>(subgraph_field::inputs)) {
    add_input(index);
  }
  lower_operators();
  for (const std::int32_t index : subgraph_.list<std::int32_t>(subgraph_field::outputs)) {
    graph.outputs.push_back(read(index));
  }
  for (const std::int32_t index : extra_outputs) graph.outputs.push_back(read(index));
  add_state_outputs();
  verify(graph);
}

void GraphBuilder::build_called(const Handles& arguments) {
  const auto inputs = subgraph_.list<std::int32_t>(subgraph_field::inputs);
  require(inputs.size() == arguments.size(), "it takes {} inputs, got {}", inputs.size(),
          arguments.size());
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (const std::optional<std::string>& name = arguments[position]) {
      bind_handle(inputs[position], *name);
    } else {
      add_input(inputs[position]);
      graph.values[graph.inputs.back()].shape.reset();  // It takes whatever it is given.
    }
  }
  lower_operators();
  for (const std::int32_t index : subgraph_.list<std::int32_t>(subgraph_field::outputs)) {
    if (!returned_handles_.emplace_back(handle_of(index))) graph.outputs.push_back(read(index));
  }
  if (!initial_state.empty()) {
    fail(ErrorKind::unsupported, "variable tensors are only supported outside branches and loops");
  }
}

void GraphBuilder::pass_resources(const std::set<std::string>& names, bool returns_them) {
  for (const std::string& name : names) {
    read_resource(name);
    Variable& variable = resources_[name];
    if (variable.initial == no_value) variable.initial = receive_resource(name);
    graph.inputs.push_back(variable.initial);
    if (returns_them) {
      graph.outputs.push_back(variable.current);
    } else if (variable.current != variable.initial) {
      fail(ErrorKind::unsupported, "a loop's condition may not assign variable '{}'", name);
    }
  }
}

std::set<std::string> GraphBuilder::resource_names() const {
  std::set<std::string> names;
  for (const auto& entry : resources_) names.insert(entry.first);
  return names;
}

ValueId GraphBuilder::receive_resource(const std::string& name) {
  const ValueId outer = caller_->read_resource(name);
  return graph.add_value({name, caller_->graph.type(outer)});
}

void GraphBuilder::add_input(std::int32_t index) {
  graph.inputs.push_back(declare(index));
  // Data stored with an input is only a leftover of the conversion.
  graph.values[graph.inputs.back()].is_constant = false;
  graph.values[graph.inputs.back()].data.reset();
}

void GraphBuilder::lower_operators() {
  std::size_t number = 0;
  std::map<const std::string*, const OperatorRow*> rows;  // A search of the table takes longer.
  for (const FlatTable& op : subgraph_.tables(subgraph_field::operators)) {
    Allowance::spend_nodes();
    const std::string& name = file_.operator_name(op);
    const std::string label = format_text("node {} ({})", number++, name);
    with_context(label, [&] {
      if (const CustomOperator* custom = file_.custom_operator(name)) {
        Lowering lowering(*this, op, 0, label);
        lower_custom(lowering, *custom);
        return;
      }
      const OperatorRow*& row = rows[&name];
      if (row == nullptr) row = find_operator(name);
      Lowering lowering(*this, op, row->options_type, label);
      row->lower(lowering);
    });
  }
}

const FlatTable& GraphBuilder::tensor(std::int32_t index) const {
  require(index >= 0 && index < std::ssize(tensors_), "tensor {} does not exist; there are {}",
          index, tensors_.size());
  return tensors_[static_cast<std::size_t>(index)];
}

ValueId GraphBuilder::declare(std::int32_t index) {
  const FlatTable& table = tensor(index);
  const auto id = static_cast<ValueId>(index);
  if (is_declared_[id]) return id;
  try {
    graph.values[id] = read_tensor(file_, table);
  } catch (const Error& error) {
    fail(error.kind(), "tensor {} ('{}'): {}", index, table.text(tensor_field::name), error.what());
  }
  is_declared_[id] = true;
  return id;
}

ValueId GraphBuilder::read(std::int32_t index) {
  const FlatTable& table = tensor(index);
  if (const auto found = variable_tensors_.find(index); found != variable_tensors_.end()) {
    return found->second.current;
  }
  const bool is_new = !is_declared_[static_cast<ValueId>(index)];
  const ValueId id = declare(index);
  if (!is_new || graph.is_constant(id)) return id;

  const Shape shape = stored_shape(table);
  if (table.flag(tensor_field::is_variable)) {
    Value initial = cleared(file_, graph.values[id], shape);
    // Sessions share variables by name, and this one belongs to its subgraph alone.
    initial.name = format_text("tensor {} of subgraph {}", index, index_);
    const ValueId state = add_state(std::move(initial));
    variable_tensors_[index] = {state, state};
    return state;
  }
  // An empty constant cannot be told from a tensor with no buffer, except that nothing writes it.
  if (shape.elements() == 0) graph.values[id] = cleared(file_, graph.values[id], shape);
  return id;
}

void GraphBuilder::update_variable(std::int32_t index, ValueId value) {
  const auto found = variable_tensors_.find(index);
  if (found != variable_tensors_.end()) found->second.current = value;
}

void GraphBuilder::bind_handle(std::int32_t handle, std::string name) {
  handles_[handle] = std::move(name);
}

std::optional<std::string> GraphBuilder::handle_of(std::int32_t index) const {
  const auto found = handles_.find(index);
  return found == handles_.end() ? std::nullopt : std::optional(found->second);
}

ValueId GraphBuilder::read_resource(const std::string& name) {
  if (!resources_.contains(name)) {
    const auto initial = initial_resources_.find(name);
    require(caller_ != nullptr || initial != initial_resources_.end(),
            "variable '{}' is read before it has a value", name);
    const ValueId state = caller_ != nullptr ? receive_resource(name) : add_state(initial->second);
    resources_[name] = {state, state};
  }
  return resources_[name].current;
}

void GraphBuilder::write_resource(const std::string& name, ValueId value) {
  // Even if this graph never reads it, another signature may.
  if (initial_resources_.contains(name)) read_resource(name);
  resources_.try_emplace(name, Variable{no_value, value}).first->second.current = value;
}

void GraphBuilder::initialize_resources(std::int64_t subgraph) {
  GraphBuilder initializer(file_, subgraph, this);
  initializer.lower_operators();
  Graph& once = initializer.graph;
  require(once.inputs.empty(), "the initialising subgraph {} reads a variable", subgraph);
  for (const auto& [name, variable] : initializer.resources_) {
    require(variable.initial == no_value, "it reads variable '{}'", name);
    once.outputs.push_back(variable.current);
  }
  verify(once);
  ShapeFlow everything(once);
  everything.is_planned.assign(once.nodes.size(), true);
  const ResolvedShapes results(once, everything, {}, {});
  for (const auto& [name, variable] : initializer.resources_) {
    const Operand& result = results[variable.current];
    file_.charge(result.bytes());
    initial_resources_[name] = {name, *result.type, result.shape, true,
                                share_copy(result.data, result.bytes())};
  }
}

ValueId GraphBuilder::add_state(Value initial) {
  Value state{.name = initial.name, .type = initial.type};
  if (initial.shape) state.initial_shape = std::make_shared<const Shape>(*initial.shape);
  graph.inputs.push_back(graph.add_value(std::move(state)));
  initial_state.push_back(std::move(initial));
  return graph.inputs.back();
}

void GraphBuilder::add_state_outputs() {
  // Ids grow as state is added, so this is in the order of the inputs.
  std::map<ValueId, ValueId> final_values;
  for (const auto& [index, variable] : variable_tensors_) {
    final_values[variable.initial] = variable.current;
  }
  for (const auto& [name, variable] : resources_) {
    if (variable.initial != no_value) final_values[variable.initial] = variable.current;
  }
  for (const auto& [initial, last] : final_values) {
    require(graph.type(last).dtype == graph.type(initial).dtype,
            "variable '{}' is {}, but is assigned {}", graph.values[initial].name,
            graph.type(initial).dtype, graph.type(last).dtype);
    graph.outputs.push_back(last);
  }
}

}  // namespace ranvier::tflite
