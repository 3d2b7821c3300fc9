#include "support/test_graph.h"

#include <utility>

#include "base/environment.h"
#include "base/format.h"
#include "base/isa.h"
#include "graph/imported_model.h"
#include "graph/verify.h"

namespace ranvier::test {

ValueId TestGraph::input(const Tensor& tensor) {
  const ValueId id = graph.add_value({format_text("input{}", inputs.size()), tensor.type});
  graph.inputs.push_back(id);
  inputs.push_back(tensor);
  return id;
}

ValueId TestGraph::constant(const Tensor& tensor) {
  return graph.add_constant(tensor.type, tensor.shape,
                            share_copy(tensor.bytes.data(), tensor.bytes.size()));
}

ValueId TestGraph::node(Operator op, std::vector<ValueId> operands, TensorType type) {
  std::string label = format_text("node {} ({})", graph.nodes.size(), op.name());
  return graph.add_node(std::move(op), std::move(operands), std::move(type), std::move(label));
}

Model TestGraph::model() const {
  verify(graph);
  const auto contents = std::make_shared<Model::Contents>();
  contents->name = "test";
  contents->graph = graph;
  for (const ValueId id : graph.inputs) {
    contents->inputs.push_back(describe_tensor(graph.values[id]));
  }
  for (const ValueId id : graph.outputs) {
    contents->outputs.push_back(describe_tensor(graph.values[id]));
  }
  return Model(contents);
}

std::vector<TensorView> TestGraph::input_views() const {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& tensor : inputs) views.push_back(tensor.view());
  return views;
}

std::vector<Tensor> TestGraph::run(const Options& options) const {
  Session session{Program(model(), options)};
  std::vector<Tensor> outputs;
  for (const TensorView& view : session.run(input_views())) {
    outputs.push_back(Tensor::copy_of(graph.type(graph.outputs[outputs.size()]), view));
  }
  return outputs;
}

std::vector<StepProfile> TestGraph::profile(const Options& options) const {
  return Session(Program(model(), options)).profile(input_views());
}

TestGraph single_node(Operator op, const std::vector<Tensor>& operands, const TensorType& output,
                      std::size_t input_count) {
  TestGraph test;
  std::vector<ValueId> ids;
  ids.reserve(operands.size());
  for (const Tensor& operand : operands) {
    ids.push_back(ids.size() < input_count ? test.input(operand) : test.constant(operand));
  }
  test.output(test.node(std::move(op), std::move(ids), output));
  return test;
}

TestGraph layer_graph(Operator op, const Parts& parts, const std::vector<TensorType>& outputs,
                      const std::function<bool(std::size_t)>& is_input) {
  TestGraph test;
  Node node{std::move(op), {}, {}, "node 0"};
  for (const std::optional<Tensor>& part : parts) {
    node.inputs.push_back(!part                          ? no_value
                          : is_input(node.inputs.size()) ? test.input(*part)
                                                         : test.constant(*part));
  }
  for (const TensorType& type : outputs) node.outputs.push_back(test.graph.add_value({"", type}));
  test.graph.outputs = node.outputs;
  test.graph.nodes.push_back(std::move(node));
  return test;
}

void misalign(Value& constant) {
  const std::size_t bytes = byte_size(constant.type.dtype, constant.shape.value_or(Shape{}));
  Buffer room(bytes + 1);
  std::byte* const moved = room.data() + 1;
  copy_bytes(moved, std::exchange(constant.data, nullptr).get(), bytes);
  constant.derivation =
      std::make_shared<const Derivation>(Derivation::of_unaligned({share(std::move(room)), moved}));
}

bool is_emulated() { return environment_variable("RANVIER_TEST_EMULATED").has_value(); }

std::vector<Options> every_backend(bool exact, int threads) {
  std::vector<Options> all{{"reference", threads, exact, "generic"}};
  for (const Isa isa : host_isas()) all.push_back({"cpu", threads, exact, to_string(isa)});
  return all;
}

std::string describe(const Options& options) {
  return format_text("{} {}, {} threads{}", options.backend.value_or("default"),
                     options.isa.value_or(""), options.threads.value_or(0),
                     options.exact.value_or(false) ? ", exact" : "");
}

}  // namespace ranvier::test
