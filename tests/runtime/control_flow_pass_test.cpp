#include <gmock/gmock.h>

#include "graph/control_flow.h"
#include "ops/binary.h"
#include "ops/compare.h"
#include "ops/convert.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/unary.h"
#include "passes/passes.h"
#include "support/agreement.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::Contains;
using testing::Not;

std::vector<ValueId> add_node(TestGraph& test, Operator op, std::vector<ValueId> inputs,
                              const std::vector<TensorType>& types) {
  Node node{std::move(op), std::move(inputs), {}, "control flow"};
  for (const TensorType& type : types) node.outputs.push_back(test.graph.add_value({.type = type}));
  return test.graph.nodes.emplace_back(std::move(node)).outputs;
}

std::vector<std::string> kernels_of_right_run(const TestGraph& test) {
  const std::vector<Tensor> expected = test.run({"reference"});
  const std::vector<Tensor> actual = test.run({"cpu"});
  for (std::size_t index = 0; index < expected.size(); ++index)
    EXPECT_TRUE(agrees(actual[index], expected[index], {})) << "output " << index;
  std::vector<std::string> kernels;
  for (const StepProfile& step : test.profile({"cpu"})) kernels.push_back(step.kernel);
  return kernels;
}

// A recurrent layer as converters write it: h = tanh(x[step] W + h R), with everything carried.
struct WrittenOutLayer {
  enum Place : std::uint8_t { w, step, x, h, r };
  static constexpr std::int32_t steps = 5;

  bool changes_x = false;
  bool swaps_weights = false;
  std::vector<Place> results{h};
  Shape declared_w{8, 8};

  [[nodiscard]] TestGraph graph() const {
    Random random(1);
    const std::vector<Tensor> first{random.tensor({}, {8, 8}), Tensor::of({}, std::vector{0}),
                                    random.tensor({}, {steps, 2, 8}), random.tensor({}, {2, 8}),
                                    random.tensor({}, {8, 8})};
    const TensorType index{DataType::int32};
    TestGraph condition;
    TestGraph body;
    TestGraph test;
    std::vector<ValueId> arguments;
    for (std::size_t place = 0; place < first.size(); ++place) {
      for (TestGraph* part : {&condition, &body})
        part->graph.values[part->input(first[place])].shape =
            place == w ? declared_w : first[place].shape;
      arguments.push_back(place == x ? test.input(first[place]) : test.constant(first[place]));
    }
    condition.output(condition.node(ops::Compare{ops::Compare::Function::less},
                                    {step, condition.constant(Tensor::of({}, std::vector{steps}))},
                                    {DataType::boolean}));

    const ops::Unary tanh{ops::Unary::Function::tanh};
    const ValueId given =
        body.node(ops::MatMul{}, {body.node(ops::Gather{}, {x, step}, {}), w}, {});
    const ValueId sum = body.node(ops::Binary{}, {given, body.node(ops::MatMul{}, {h, r}, {})}, {});
    body.graph.outputs = {
        body.node(ops::Cast{}, {swaps_weights ? r : w}, {}),
        body.node(ops::Binary{}, {step, body.constant(Tensor::of({}, std::vector{1}))}, index),
        changes_x ? body.node(tanh, {x}, {}) : ValueId{x}, body.node(tanh, {sum}, {}),
        swaps_weights ? w : r};

    const ops::While loop{
        {}, std::make_shared<Graph>(condition.graph), std::make_shared<Graph>(body.graph)};
    const std::vector<ValueId> last = add_node(test, loop, arguments, {{}, index, {}, {}, {}});
    for (const Place place : results) test.output(last[place]);
    return test;
  }
};

TEST(ControlFlowPass, WeightsThatALoopOnlyPassesOnArePackedOnce) {
  EXPECT_THAT(kernels_of_right_run(WrittenOutLayer{}.graph()), Not(Contains("pack_weights")));
}

TEST(ControlFlowPass, WeightsThatChangePlacesStayCarried) {
  EXPECT_THAT(kernels_of_right_run(WrittenOutLayer{.swaps_weights = true}.graph()),
              Contains("pack_weights"));
}

TEST(ControlFlowPass, WhatIsPassedOnCanStillBeAResult) {
  using enum WrittenOutLayer::Place;
  for (const WrittenOutLayer::Place place : {w, x, r})
    EXPECT_FALSE(kernels_of_right_run(WrittenOutLayer{.results = {place, h}}.graph()).empty());
}

TEST(ControlFlowPass, OnlyASequenceThatStaysTheSameIsMultipliedBeforeTheLoop) {
  for (const bool changes_x : {false, true}) {
    TestGraph test = WrittenOutLayer{.changes_x = changes_x}.graph();
    kernels_of_right_run(test);
    run_passes(test.graph, canonical_passes(), {});
    EXPECT_EQ(test.graph.nodes.front().op.name(), changes_x ? "While" : "MatMul");
  }
}

TEST(ControlFlowPass, AConstantOfTheWrongShapeIsStillReported) {
  EXPECT_THAT(error_of([] { return WrittenOutLayer{.declared_w = {8, 9}}.graph().run({"cpu"}); }),
              testing::HasSubstr("of a subgraph must have shape [8,9]"));
}

TEST(ControlFlowPass, ConstantArgumentsOfBranchesArePackedOnce) {
  Random random(1);
  const Tensor x = random.tensor({}, {3, 8});
  const Tensor weights = random.tensor({}, {8, 8});
  const auto branch = [&](bool transposes) {
    TestGraph part;
    const ValueId matrix = part.input(weights);
    part.output(part.node(ops::MatMul{.transpose_b = transposes}, {part.input(x), matrix}, {}));
    return std::make_shared<Graph>(part.graph);
  };
  for (const std::byte choice : {std::byte{0}, std::byte{1}}) {
    Tensor condition = random.tensor({DataType::boolean}, {});
    condition.bytes[0] = choice;
    TestGraph test;
    test.graph.outputs =
        add_node(test, ops::If{{}, branch(true), branch(false)},
                 {test.input(condition), test.constant(weights), test.input(x)}, {{}});
    EXPECT_THAT(kernels_of_right_run(test), Not(Contains("pack_weights")));
  }
}

}  // namespace
}  // namespace ranvier::test
