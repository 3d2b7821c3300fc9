// Converters pass everything that a subgraph reads as its inputs, and have a loop carry all of
// them, weights included. Those would then be packed again, and copied, in every pass.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "graph/control_flow.h"
#include "graph/prune.h"
#include "graph/uses.h"
#include "ops/convert.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// A node's subgraphs, and what it gives to their inputs.
struct Call {
  std::vector<ValueId> arguments;
  std::array<Graph, 2> graphs;

  // Of the arguments from `first` on, makes the constants the subgraphs' own.
  void inline_constants(const Graph& outer, std::size_t first) {
    for (std::size_t index = arguments.size(); index-- > first;) {
      const Value& given = outer.values[arguments[index]];
      // Otherwise the run reports it.
      const auto accepts = [&](const Graph& graph) {
        const std::optional<Shape>& declared = graph.values[graph.inputs[index]].shape;
        return !declared || shape_fits(outer.operand(arguments[index]).shape, *declared);
      };
      if (!given.is_constant || !std::ranges::all_of(graphs, accepts)) continue;
      const auto offset = static_cast<std::ptrdiff_t>(index);
      for (Graph& graph : graphs) {
        graph.values[graph.inputs[index]] = given;
        graph.inputs.erase(graph.inputs.begin() + offset);
      }
      arguments.erase(arguments.begin() + offset);
    }
  }

  std::shared_ptr<const Graph> take(std::size_t index) {
    prune(graphs[index]);
    return std::make_shared<const Graph>(std::move(graphs[index]));
  }
};

Node simplified(const Graph& outer, const Node& node, const ops::If& op) {
  Call call{{node.inputs.begin() + 1, node.inputs.end()}, {*op.then_branch, *op.else_branch}};
  call.inline_constants(outer, 0);
  call.arguments.insert(call.arguments.begin(), node.inputs[0]);
  return {ops::If{{}, call.take(0), call.take(1)}, call.arguments, node.outputs, node.label};
}

class LoopRewriter {
 public:
  LoopRewriter(Graph& outer, const Node& node, const ops::While& op)
      : outer_(outer),
        node_(node),
        stacked_(op.stacked),
        carried_(op.body->outputs.size() - op.stacked),
        outputs_(node.outputs),
        call_{node.inputs, {*op.condition, *op.body}} {}

  // Adds the nodes that come before the loop, and then the loop.
  void add_to(std::vector<Node>& nodes, const Uses& uses) {
    stop_carrying_invariants(uses);
    call_.inline_constants(outer_, carried_);
    hoist_products(nodes);
    nodes.push_back({ops::While{{}, call_.take(0), call_.take(1), stacked_}, call_.arguments,
                     outputs_, node_.label});
  }

 private:
  Graph& body() { return call_.graphs[1]; }

  bool is_passed_on(const Uses& inner, std::size_t index) {
    ValueId id = body().outputs[index];
    while (const std::optional<std::size_t> producer = inner.producer(id)) {
      const Node& copy = body().nodes[*producer];
      if (copy.op.as<ops::Cast>() == nullptr || body().type(copy.inputs[0]) != body().type(id))
        break;
      id = copy.inputs[0];
    }
    return id == body().inputs[index];
  }

  void stop_carrying_invariants(const Uses& uses) {
    const Uses inner(body());
    for (std::size_t index = carried_; index-- > 0;) {
      const bool is_result = index + stacked_ < outputs_.size();
      if (is_result && (uses.is_output(outputs_[index]) || !uses.readers(outputs_[index]).empty()))
        continue;
      if (!is_passed_on(inner, index)) continue;
      const auto offset = static_cast<std::ptrdiff_t>(index);
      for (std::vector<ValueId>* list : {&call_.arguments, &call_.graphs[0].inputs, &body().inputs})
        std::rotate(list->begin() + offset, list->begin() + offset + 1, list->end());
      body().outputs.erase(body().outputs.begin() + offset);
      if (is_result) outputs_.erase(outputs_.begin() + offset);
      --carried_;
    }
  }

  // The place among the inputs that are not carried of a sequence [steps, rows, depth], if `pick`
  // takes one of its steps.
  std::optional<std::size_t> sequence_of(const Node& pick, std::int64_t depth) {
    const auto* gather = pick.op.as<ops::Gather>();
    if (gather == nullptr || gather->axis != 0 || gather->batch_axes != 0) return std::nullopt;
    // Only the shapes of inputs are binding.
    const std::vector<ValueId>& inputs = body().inputs;
    const auto place =
        static_cast<std::size_t>(std::ranges::find(inputs, pick.inputs[0]) - inputs.begin());
    const std::optional<Shape>& shape = body().values[pick.inputs[0]].shape;
    const bool is_step = place >= carried_ && place < inputs.size() && shape &&
                         shape->rank() == 3 && shape->back() == depth &&
                         std::ranges::count(inputs, pick.inputs[1]) != 0 &&
                         body().values[pick.inputs[1]].shape == Shape{};
    return is_step ? std::optional(place) : std::nullopt;
  }

  // One product for all steps of a sequence reads its weights once, where each pass would.
  void hoist_products(std::vector<Node>& before) {
    const Uses inner(body());
    for (Node& layer : body().nodes) {
      const auto* product = layer.op.as<ops::MatMul>();
      if (product == nullptr || product->transpose_a || !has_constant_matrix(layer)) continue;
      const std::optional<std::size_t> producer = inner.producer(layer.inputs[0]);
      if (!producer) continue;
      const Node& pick = body().nodes[*producer];
      const ops::MatMul::Weights weights =
          product->weights_of(body().operand(layer.inputs[1]).shape);
      const std::optional<std::size_t> place = sequence_of(pick, weights.depth);
      if (!place) continue;

      ops::MatMul whole = *product;
      whole.flatten_a = false;
      Shape shape = body().values[pick.inputs[0]].shape.value_or(Shape{});
      shape[2] = weights.columns;
      const Value results{.type = body().type(layer.outputs[0]), .shape = shape};
      Node hoisted{whole, {call_.arguments[*place]}, {outer_.add_value(results)}, layer.label};
      for (const ValueId id : std::span(layer.inputs).subspan(1))
        hoisted.inputs.push_back(id == no_value ? id : outer_.add_value(body().values[id]));
      call_.arguments.push_back(hoisted.outputs[0]);
      for (Graph& graph : call_.graphs) graph.inputs.push_back(graph.add_value(results));
      before.push_back(std::move(hoisted));
      layer.op = pick.op;
      layer.inputs = {body().inputs.back(), pick.inputs[1]};
    }
  }

  bool has_constant_matrix(const Node& layer) {
    return body().is_constant(layer.inputs[1]) &&
           body().operand(layer.inputs[1]).shape.rank() == 2 &&
           (layer.input(2) == no_value || body().is_constant(layer.input(2)));
  }

  Graph& outer_;
  const Node& node_;
  std::size_t stacked_;
  std::size_t carried_;
  std::vector<ValueId> outputs_;
  Call call_;  // The condition, then the body.
};

}  // namespace

void simplify_control_flow(Graph& graph, const Evaluation& /*evaluation*/) {
  if (std::ranges::none_of(graph.nodes, ops::is_control_flow, &Node::op)) return;
  const Uses uses(graph);
  for (const Node& node : std::exchange(graph.nodes, {})) {
    if (const auto* loop = node.op.as<ops::While>()) {
      LoopRewriter(graph, node, *loop).add_to(graph.nodes, uses);
    } else if (const auto* branches = node.op.as<ops::If>()) {
      graph.nodes.push_back(simplified(graph, node, *branches));
    } else {
      graph.nodes.push_back(node);
    }
  }
}

}  // namespace ranvier
