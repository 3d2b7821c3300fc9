// Resource variables, and the operators that call subgraphs.

#include <array>
#include <memory>
#include <utility>

#include "base/error.h"
#include "graph/control_flow.h"
#include "import/tflite/operator_table.h"

namespace ranvier::tflite {
namespace {

void lower_var_handle(Lowering& op) {
  constexpr int container = 0, shared_name = 1;
  const std::string prefix = op.options().text(container);
  op.builder().bind_handle(op.output_tensor(),
                           (prefix.empty() ? "" : prefix + ":") + op.options().text(shared_name));
}

void lower_read_variable(Lowering& op) {
  op.emit_copy(op.builder().read_resource(op.input_tensor(0)));
}

void lower_assign_variable(Lowering& op) {
  op.builder().write_resource(op.input_tensor(0), op.input(1));
}

void lower_call_once(Lowering& op) {
  constexpr int init_subgraph_index = 0;
  const std::int32_t subgraph = op.options().integer(init_subgraph_index);
  with_context(format_text("subgraph {}", subgraph),
               [&] { op.builder().initialize_resources(subgraph); });
}

std::shared_ptr<const Graph> called_graph(const Lowering& op, int field) {
  const std::int32_t subgraph = op.options().integer(field);
  return with_context(format_text("subgraph {}", subgraph), [&] {
    GraphBuilder called(op.builder().file(), subgraph, &op.builder());
    called.build();
    return std::make_shared<const Graph>(std::move(called.graph));
  });
}

void lower_if(Lowering& op) {
  constexpr int then_subgraph = 0, else_subgraph = 1;
  op.emit(ops::If{{}, called_graph(op, then_subgraph), called_graph(op, else_subgraph)});
}

void lower_while(Lowering& op) {
  constexpr int condition_subgraph = 0, body_subgraph = 1;
  op.emit(ops::While{{}, called_graph(op, condition_subgraph), called_graph(op, body_subgraph)});
}

}  // namespace

std::span<const OperatorRow> state_rows() {
  static constexpr auto rows = std::to_array<OperatorRow>({
      {"ASSIGN_VARIABLE", lower_assign_variable},
      {"CALL_ONCE", lower_call_once, 103},
      {"IF", lower_if, 92},
      {"READ_VARIABLE", lower_read_variable},
      {"VAR_HANDLE", lower_var_handle, 111},
      {"WHILE", lower_while, 93},
  });
  return rows;
}

}  // namespace ranvier::tflite
