#include "graph/control_flow.h"

#include <span>
#include <string>

#include "base/error.h"
#include "graph/verify.h"

namespace ranvier::ops {
namespace {

using Types = std::span<const TensorType* const>;

void expect_edges(std::string_view role, const Graph& graph, const std::vector<ValueId>& edges,
                  Types types) {
  require(edges.size() == types.size(), "must have {} {}s, got {}", types.size(), role,
          edges.size());
  for (std::size_t index = 0; index < edges.size(); ++index) {
    expect_same_type(format_text("{} {}", role, index), graph.type(edges[index]), *types[index]);
  }
}

void check_subgraph(const std::string& role, const Graph& graph, Types inputs, Types outputs) {
  with_context(role, [&] {
    verify(graph);
    expect_edges("input", graph, graph.inputs, inputs);
    expect_edges("output", graph, graph.outputs, outputs);
  });
}

void expect_every_input(const Signature& signature) {
  signature.expect_inputs(signature.inputs.size());
}

[[noreturn]] void fail_outside_run() {
  fail(ErrorKind::unsupported, "the results of control flow are only known in a run");
}

}  // namespace

std::vector<Shape> ControlFlow::infer(Operands /*inputs*/) const { fail_outside_run(); }

void ControlFlow::evaluate(Operands /*inputs*/, Results /*outputs*/,
                           const Evaluation& /*evaluation*/) const {
  fail_outside_run();
}

void If::check(const Signature& signature) const {
  require(signature.has_input(0), "the condition is missing");
  expect_every_input(signature);
  expect_dtype("the condition", signature.input(0), {DataType::boolean});
  const Types arguments = Types(signature.inputs).subspan(1);
  check_subgraph("the then branch", *then_branch, arguments, signature.outputs);
  check_subgraph("the else branch", *else_branch, arguments, signature.outputs);
}

void While::check(const Signature& signature) const {
  expect_every_input(signature);
  const std::size_t given = body->outputs.size();
  require(stacked <= signature.outputs.size() && given >= signature.outputs.size() &&
              given <= signature.inputs.size() + stacked,
          "the body must have {} to {} outputs, got {}", signature.outputs.size(),
          signature.inputs.size() + stacked, given);
  for (std::size_t index = 0; index + stacked < signature.outputs.size(); ++index) {
    expect_same_type(format_text("output {}", index), signature.output(index),
                     signature.input(index));
  }
  const TensorType boolean{DataType::boolean};
  const TensorType* const verdict = &boolean;
  check_subgraph("the condition", *condition, signature.inputs, {&verdict, 1});
  std::vector<const TensorType*> results = signature.inputs;
  results.resize(given - stacked);
  for (const TensorType* type : Types(signature.outputs).last(stacked)) results.push_back(type);
  check_subgraph("the body", *body, signature.inputs, results);
}

void Deferred::check(const Signature& signature) const { expect_every_input(signature); }

bool is_control_flow(const Operator& op) {
  return op.is_random() &&
         (op.as<If>() != nullptr || op.as<While>() != nullptr || op.as<Deferred>() != nullptr);
}

}  // namespace ranvier::ops
