#include "nnapi/small_models.h"

#include <unistd.h>

#include <utility>

namespace ranvier::test {

using enum Lifetime;

Subgraph sum_graph(const Dims& inputs, const Dims& result) {
  Subgraph graph;
  const Indices operands{graph.add(floats(inputs, input)), graph.add(floats(inputs, input)),
                         graph.integer(ANEURALNETWORKS_FUSED_NONE)};
  graph.operations.push_back({ANEURALNETWORKS_ADD, operands, {graph.add(floats(result, output))}});
  return graph;
}

std::vector<Subgraph> counting_loop() {
  std::vector<Subgraph> graphs(3);
  for (Subgraph& graph : graphs) {
    for (int count = 0; count < 3; ++count) graph.add(floats({1}, input));
  }
  Subgraph& main = graphs[0];
  Subgraph& condition = graphs[1];
  Subgraph& body = graphs[2];
  main.operations.push_back({ANEURALNETWORKS_WHILE,
                             {main.add(model_operand(1)), main.add(model_operand(2)), 0, 1, 2},
                             {main.add(floats({1}, output))}});
  condition.operations.push_back(
      {ANEURALNETWORKS_LESS, {0, 1}, {condition.add({ANEURALNETWORKS_TENSOR_BOOL8, {1}, output})}});
  body.operations.push_back(
      {ANEURALNETWORKS_ADD, {0, 2, body.integer(0)}, {body.add(floats({1}, output))}});
  return graphs;
}

Compiled::Compiled(std::vector<Subgraph> graphs, const char* device)
    : graphs_(std::move(graphs)), model_(graphs_.front(), graphs_) {
  NN_OK(Model_finish(model()));
  compilation_ = start_compilation(model(), device == nullptr ? nullptr : find_device(device));
  NN_OK(Compilation_finish(compilation_));
}

Execution Compiled::execution() const {
  Execution created;
  NN_OK(Execution_create(compilation_, created.out()));
  return created;
}

Execution Compiled::bound(const std::vector<Floats>& inputs, Floats& result) const {
  Execution created = execution();
  for (std::int32_t index = 0; const Floats& values : inputs) {
    NN_OK(Execution_setInput(created, index++, nullptr, values.data(),
                             values.size() * sizeof(float)));
  }
  NN_OK(Execution_setOutput(created, 0, nullptr, result.data(), result.size() * sizeof(float)));
  return created;
}

int result_of_building(const Subgraph& graph, const std::vector<Subgraph>& referenced) {
  try {
    return ANeuralNetworksModel_finish(BuiltModel(graph, referenced).get());
  } catch (const CallFailed& failure) {
    return failure.code;
  }
}

Fence::Fence() {
  if (pipe(ends_) != 0) throw std::runtime_error("cannot make a pipe");
}

Fence::~Fence() {
  close(ends_[0]);
  abandon();
}

Event Fence::event() const {
  Event created;
  NN_OK(Event_createFromSyncFenceFd(ends_[0], created.out()));
  return created;
}

void Fence::signal() const { ASSERT_EQ(write(ends_[1], "x", 1), 1); }

void Fence::abandon() {
  if (ends_[1] >= 0) close(std::exchange(ends_[1], -1));
}

}  // namespace ranvier::test
