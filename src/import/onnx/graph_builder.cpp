#include "import/onnx/graph_builder.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/allowance.h"
#include "base/error.h"
#include "graph/known_shapes.h"
#include "graph/prune.h"
#include "import/custom_operators.h"
#include "import/onnx/custom_node.h"
#include "import/onnx/deferred_node.h"
#include "import/onnx/fuse_quantized.h"
#include "import/onnx/guard_phases.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/tensor_reader.h"
#include "ops/convert.h"
#include "ops/fill.h"
#include "ops/gather.h"
#include "ops/slice.h"

namespace ranvier::onnx {
namespace {

// Enough for shapes and attributes. Weights are left to the passes, so that loading stays quick.
constexpr std::int64_t max_folded_elements = 4096;
constexpr std::int64_t oldest_opset = 7;
constexpr std::int64_t float16_code = 10;

bool casts_to_float16(const NodeProto& node) {
  const Attribute* to = node.find("to");
  return node.type == "Cast" && to != nullptr && to->integers == Integers{float16_code};
}

// Whether a real first output is sure to have the type of the real inputs.
bool keeps_real_type(const NodeProto& node) {
  return node.domain.empty() && std::ranges::none_of(node.attributes, [](const Attribute& given) {
           return given.graph || given.name == "to" || given.name.ends_with("dtype");
         });
}

NodeProto with_references_resolved(NodeProto node, const NodeProto* call) {
  for (Attribute& attribute : std::exchange(node.attributes, {})) {
    const Attribute* source = &attribute;
    if (!attribute.reference.empty())
      source = call == nullptr ? nullptr : call->find(attribute.reference);
    if (source != nullptr) node.attributes.emplace_back(*source).name = attribute.name;
  }
  return node;
}

// Replaces the node's outputs by constants.
void evaluate_now(Graph& graph, const Node& node) {
  graph.derive_inputs(node);
  std::vector<Operand> inputs = graph.operands(node);
  if (node.op.reads_shapes_only())
    inputs[0].shape = graph.values[node.inputs[0]].shape.value_or(Shape{});
  // The known shapes hold only if the operands fit together, which this checks.
  const std::vector<Shape> shapes = node.op.infer(inputs);
  std::vector<Buffer> buffers;
  std::vector<Result> results;
  for (const ValueId id : node.outputs) {
    const Shape& shape = shapes[results.size()];
    require(graph.values[id].shape == shape, "the output's shape turns out to be {}", shape);
    results.push_back({&graph.type(id), shape,
                       buffers.emplace_back(byte_size(graph.type(id).dtype, shape)).data()});
  }
  node.op.evaluate_early(inputs, results, {});
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    graph.values[node.outputs[index]].data = share(std::move(buffers[index]));
    graph.values[node.outputs[index]].is_constant = true;
  }
}

}  // namespace

GraphBuilder::GraphBuilder(const ModelProto& model)
    : model_(model), root_{.opsets = &model.opsets}, scope_(&root_), budget_(own_budget_) {}

GraphBuilder::GraphBuilder(GraphBuilder* outer)
    : model_(outer->model_), outer_(outer), scope_(outer->scope_), budget_(outer->budget_) {}

std::int64_t GraphBuilder::opset(std::string_view domain) const {
  for (const Opsets* opsets : {scope_->opsets, &model_.opsets}) {
    if (const auto found = opsets->find(domain); found != opsets->end()) return found->second;
  }
  return 1;
}

std::vector<ValueId> GraphBuilder::add_graph(const GraphProto& body,
                                             std::span<const ValueId> arguments) {
  return add_scope({.outer = scope_, .opsets = scope_->opsets, .call = scope_->call}, body,
                   arguments);
}

std::vector<ValueId> GraphBuilder::add_scope(Scope scope, const GraphProto& body,
                                             std::span<const ValueId> arguments) {
  scope.builder = this;
  scope.depth = scope_->depth + 1;
  Allowance::check_depth(scope.depth);
  require(arguments.size() <= body.inputs.size(), "the graph takes {} inputs, got {}",
          body.inputs.size(), arguments.size());
  const auto restore = [this](const Scope* outer) { scope_ = outer; };
  const std::unique_ptr<const Scope, decltype(restore)> leave(std::exchange(scope_, &scope),
                                                              restore);

  for (std::size_t index = 0; index < arguments.size(); ++index) {
    scope.values[body.inputs[index].name] = arguments[index];
    if (body.inputs[index].type_code == float16_code) scope.halves.insert(body.inputs[index].name);
  }
  for (const TensorProto& tensor : body.initializers) {
    if (tensor.type_code == float16_code) scope.halves.insert(tensor.value.name);
    const std::string label = format_text("initializer '{}'", printable_name(tensor.value.name));
    scope.values[tensor.value.name] =
        with_context(label, [&] { return widened(add_tensor(tensor), label); });
  }
  for (std::size_t index = 0; index < body.nodes.size(); ++index) {
    const NodeProto& node = body.nodes[index];
    const std::string label = node_label(node, index);
    with_context(label, [&] {
      // A cast from float16 to itself must not round what has been computed in float32.
      const bool from_half = reads_float16(node);
      const std::vector<ValueId> results =
          from_half && casts_to_float16(node) && node.inputs.size() == 1
              ? std::vector{look_up(node.inputs[0])}
              : lower_node(node, label);
      if (!node.outputs.empty() &&
          (casts_to_float16(node) || (from_half && keeps_real_type(node)))) {
        scope.halves.insert(node.outputs[0]);
      }
      for (std::size_t output = 0; output < node.outputs.size(); ++output) {
        const std::string& name = node.outputs[output];
        if (name.empty()) continue;
        if (output >= results.size() || results[output] == no_value) {
          fail(ErrorKind::unsupported, "output {} is not supported", output);
        }
        require(scope.values.emplace(name, results[output]).second,
                "'{}' is written more than once", printable_name(name));
        std::string& known_as = graph.values[results[output]].name;
        if (known_as.empty()) known_as = printable_name(name);
      }
    });
  }
  std::vector<ValueId> outputs;
  for (const ValueInfo& info : body.outputs) {
    const ValueId id = look_up(info.name);
    require(id != no_value, "output {} of the graph is left out", outputs.size());
    outputs.push_back(id);
  }
  return outputs;
}

ValueId GraphBuilder::look_up(const std::string& name, bool is_weights) {
  if (name.empty()) return no_value;
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->outer) {
    const auto found = scope->values.find(name);
    if (found == scope->values.end()) continue;
    if (found->second == no_value) return no_value;
    // Subgraphs copy the value, and can then share its data.
    if (!is_weights || scope->builder != this)
      scope->builder->graph.values[found->second].derive_now();
    return bring_from(scope->builder, found->second);
  }
  fail(ErrorKind::bad_model, "'{}' is read, but nothing before writes it", printable_name(name));
}

// Whether the node has real inputs, and all of them are known to be float16 in the file.
bool GraphBuilder::reads_float16(const NodeProto& node) {
  if (scope_->halves.empty()) return false;
  bool has_one = false;
  for (const std::string& name : node.inputs) {
    const ValueId id = look_up(name);
    if (id == no_value || !is_floating(graph.type(id).dtype)) continue;
    if (!scope_->halves.contains(name)) return false;
    has_one = true;
  }
  return has_one;
}

ValueId GraphBuilder::bring_from(const GraphBuilder* owner, ValueId id) {
  return owner == this ? id : capture(outer_->bring_from(owner, id));
}

ValueId GraphBuilder::capture(ValueId outer) {
  const auto [entry, is_new] = captures_.try_emplace(outer);
  if (is_new) entry->second = graph.add_value(outer_->graph.values[outer]);
  if (outer_->narrow_.contains(outer)) narrow_.insert(entry->second);
  return entry->second;
}

std::vector<ValueId> GraphBuilder::close(std::span<GraphBuilder* const> subgraphs) {
  std::set<ValueId> captured;
  for (const GraphBuilder* subgraph : subgraphs) {
    for (const auto& [outer, inner] : subgraph->captures_) {
      if (!subgraph->graph.is_constant(inner)) captured.insert(outer);
    }
  }
  for (GraphBuilder* subgraph : subgraphs) {
    for (const ValueId outer : captured) {
      const ValueId inner = subgraph->capture(outer);
      subgraph->graph.inputs.push_back(inner);
    }
  }
  return {captured.begin(), captured.end()};
}

std::vector<ValueId> GraphBuilder::lower_node(const NodeProto& stored, const std::string& label) {
  Allowance::spend_nodes();
  const NodeProto node = with_references_resolved(stored, scope_->call);
  std::vector<ValueId> inputs;
  inputs.reserve(node.inputs.size());
  const CustomOperator* const custom = find_custom_operator(model_.custom_operators, node.type);
  const auto function = model_.functions.find(node.type);
  const bool is_layer = custom == nullptr && function == model_.functions.end() &&
                        (node.type == "Conv" || node.type == "Gemm" || node.type == "MatMul");
  for (const std::string& name : node.inputs)
    inputs.push_back(look_up(name, is_layer && inputs.size() == 1));
  if (custom != nullptr) {
    Lowering lowering(*this, node, inputs, label);
    lower_custom_node(lowering, node, *custom);
    return lowering.outputs();
  }
  if (function != model_.functions.end()) return call_function(function->second, node, inputs);
  // Not has had one version only, so a model of it alone may name the first opset.
  if (node.domain.empty() && opset("") < oldest_opset && node.type != "Not") {
    fail(ErrorKind::unsupported,
         "opset {} is too old: convert the model to {} or later with onnx.version_converter",
         opset(""), oldest_opset);
  }
  const bool takes_4bit = node.type.ends_with("DequantizeLinear") || node.type == "Cast";
  if (!takes_4bit &&
      std::ranges::any_of(inputs, [&](ValueId id) { return narrow_.contains(id); })) {
    fail(ErrorKind::unsupported, "4-bit tensors are only supported in DequantizeLinear and Cast");
  }
  const OperatorRow* row = find_operator(node.type);
  if (row == nullptr) fail(ErrorKind::unsupported, "Ranvier lacks this operator");
  return lower_by_row(*row, node, inputs, label);
}

std::vector<ValueId> GraphBuilder::call_function(const FunctionProto& function, NodeProto call,
                                                 std::span<const ValueId> arguments) {
  call.attributes.insert(call.attributes.end(), function.defaults.begin(), function.defaults.end());
  std::vector<ValueId> padded(arguments.begin(), arguments.end());
  padded.resize(std::max(padded.size(), function.body.inputs.size()), no_value);
  return add_scope({.opsets = &function.opsets, .call = &call}, function.body, padded);
}

std::vector<ValueId> GraphBuilder::lower_by_row(const OperatorRow& row, const NodeProto& node,
                                                const std::vector<ValueId>& inputs,
                                                const std::string& label) {
  Lowering lowering(*this, node, inputs, label);
  try {
    row.lower(lowering);
    return lowering.outputs();
  } catch (const Lowering::NeedsRun&) {
    return defer_node(lowering, row, node);
  }
}

ValueId GraphBuilder::add_tensor(const TensorProto& tensor) {
  if (!tensor.value.is_constant) element_type(tensor.type_code);  // Throws.
  require(tensor.value.is_constant, "a tensor has no elements");
  const ValueId id = graph.add_value(tensor.value);
  graph.values[id].name = printable_name(tensor.value.name);
  if (is_4bit(tensor.type_code)) narrow_.insert(id);
  return id;
}

ValueId GraphBuilder::add_input(DataType type, const std::optional<Shape>& shape) {
  return graph.inputs.emplace_back(graph.add_value({.type = {type}, .shape = shape}));
}

ValueId GraphBuilder::widened(ValueId id, const std::string& label) {
  if (graph.type(id).dtype != DataType::float16) return id;
  return add_node(ops::Convert{}, {id}, {{DataType::float32}}, label).front();
}

std::vector<ValueId> GraphBuilder::add_node(Operator op, std::vector<ValueId> inputs,
                                            const std::vector<TensorType>& results,
                                            const std::string& label) {
  Node node{std::move(op), std::move(inputs), {}, label};
  for (const TensorType& type : results) {
    check_quantization(type);
    node.outputs.push_back(graph.add_value({.type = type}));
  }
  node.op.check(graph.signature(node));
  infer_known_shapes(graph, node);
  std::vector<ValueId> outputs = node.outputs;
  if (!fold(node)) graph.nodes.push_back(std::move(node));
  return outputs;
}

bool GraphBuilder::fold(const Node& node) {
  if (node.op.is_random() || node.outputs.empty()) return false;
  std::size_t bytes = 0;
  for (const ValueId id : node.outputs) {
    const Value& value = graph.values[id];
    if (!value.shape || !value.shape->is_static() || value.type.is_quantized() ||
        value.shape->elements() > max_folded_elements) {
      return false;
    }
    bytes += byte_size(value.type.dtype, *value.shape);
  }
  if (bytes > budget_.folded_bytes) return false;

  Node evaluated = node;
  const ValueId first = node.input(0);
  const ValueId result = node.outputs.front();
  const bool picks_extents =
      known_extents_.contains(first) &&
      (node.op.as<ops::Gather>() != nullptr || node.op.as<ops::Slice>() != nullptr);
  if (picks_extents) evaluated.inputs[0] = known_extents_[first];
  if (node.op.reads_shapes_only()) {
    const std::optional<Shape> shape = graph.values[first].shape;
    if (!shape) return false;
    if (!shape->is_static() && node.op.as<ops::RankOf>() == nullptr) {
      if (node.op.as<ops::ShapeOf>() != nullptr && graph.type(result).dtype == DataType::int64) {
        known_extents_[result] = graph.add_constant(Integers(shape->begin(), shape->end()),
                                                    {static_cast<std::int64_t>(shape->rank())});
      }
      return false;
    }
  } else if (!std::ranges::all_of(evaluated.inputs, [&](ValueId id) {
               // What is quantised stays so, for the integer kernels.
               return id == no_value || (graph.is_constant(id) && !graph.type(id).is_quantized());
             })) {
    return false;
  }
  try {
    evaluate_now(graph, evaluated);
  } catch (const Error&) {
    return false;  // It may stand in a branch that is never taken.
  }
  budget_.folded_bytes -= bytes;
  if (picks_extents && std::ranges::count(graph.operand(result).integers(), Shape::dynamic) > 0) {
    graph.values[result].is_constant = false;
    graph.values[result].data.reset();
    return false;
  }
  return true;
}

Graph GraphBuilder::finish(std::span<const ValueId> outputs) {
  std::unordered_set<ValueId> taken;
  for (ValueId id : outputs) {
    if (!taken.insert(id).second) {
      id = graph.add_node(ops::Cast{}, {id}, graph.type(id), "a repeated output");
      infer_known_shapes(graph, graph.nodes.back());
    }
    graph.outputs.push_back(id);
  }
  prune(graph);
  fuse_quantized(graph);
  guard_phases(graph);
  prune(graph);
  return std::move(graph);
}

std::string node_label(const NodeProto& node, std::size_t index) {
  return node.name.empty() ? format_text("node {} ({})", index, node.type)
                           : format_text("node '{}' ({})", node.name, node.type);
}

}  // namespace ranvier::onnx
