// What explain says of each node, and which node verify blames.

#include "ranvier/inspect.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <memory>

#include "backends/cpu/cpu_backend.h"
#include "graph/control_flow.h"
#include "inspect/comparison.h"
#include "inspect/explain.h"
#include "inspect/json_text.h"
#include "inspect/verifier.h"
#include "ops/binary.h"
#include "ops/fill.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "ops/unary.h"
#include "runtime/settings.h"
#include "support/fake_backend.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using UnaryFunction = ops::Unary::Function;
using BinaryFunction = ops::Binary::Function;

template <class Look>
auto on_device(const TestGraph& test, const FakeDevice& device, const Look& look) {
  const Model model = test.model();
  return look(inspect::Subject(model.contents(), test.input_views(), resolve_settings({}),
                               {&device, &cpu_backend()}));
}

Verification verify_on(const TestGraph& test, const FakeDevice& device) {
  return on_device(test, device, [](const inspect::Subject& subject) {
    return inspect::verify_steps(subject, std::nullopt);
  });
}

Explanation explain_on_cpu(const TestGraph& test) {
  return explain_model(test.model(), test.input_views(), {.backend = "cpu"});
}

std::vector<Fate> fates_of(const Explanation& explanation) {
  std::vector<Fate> fates;
  fates.reserve(explanation.nodes.size());
  for (const NodeReport& node : explanation.nodes) fates.push_back(node.fate);
  return fates;
}

// Layer i is node 2i, a product, and node 2i + 1, a ReLU that is fused into it.
TestGraph dense_layers(int count) {
  Random random(1);
  TestGraph test;
  ValueId x = test.input(random.tensor({}, {4, 32}));
  for (int layer = 0; layer < count; ++layer) {
    x = test.node(ops::MatMul{}, {x, test.constant(random.tensor({}, {32, 32}))}, {});
    x = test.node(ops::Unary::clamp(ops::Activation::relu()), {x}, {});
  }
  test.output(x);
  return test;
}

void scale_weights(Graph& graph, const Node& node, float factor) {
  const Operand weights = graph.operand(node.inputs[1]);
  std::vector<float> scaled(weights.as<float>(), weights.as<float>() + weights.shape.elements());
  for (float& weight : scaled) weight *= factor;
  graph.values[node.inputs[1]].data = share_copy(scaled.data(), weights.bytes());
}

// A device whose weights for the step `label` are off by `factor`.
FakeDevice device_with_fault(const std::string& label, float factor) {
  FakeDevice device;
  device.tamper = [=](Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.label.starts_with(label)) scale_weights(graph, node, factor);
    }
  };
  return device;
}

TEST(Explain, SaysWhatBecameOfEachNode) {
  Random random(1);
  TestGraph test;
  const ValueId x = test.input(random.tensor({}, {4, 8}));
  const ValueId stored = test.constant(random.tensor({}, {8, 8}));
  const ValueId weights = test.node(ops::Unary{UnaryFunction::neg}, {stored}, {});
  const ValueId product = test.node(ops::MatMul{}, {x, weights}, {});
  const ValueId clamped = test.node(ops::Unary::clamp(ops::Activation::relu()), {product}, {});
  const ValueId shape = test.node(ops::ShapeOf{}, {x}, {DataType::int32});
  const ValueId viewed = test.node(ops::Reshape{}, {clamped, shape}, {});
  test.node(ops::Unary{UnaryFunction::exp}, {viewed}, {});
  test.output(test.node(ops::MatMul{}, {viewed, stored}, {}));

  const Explanation explanation = explain_on_cpu(test);
  EXPECT_THAT(fates_of(explanation),
              ElementsAre(Fate::constant, Fate::runs, Fate::fused, Fate::planned, Fate::view,
                          Fate::removed, Fate::runs));
  const NodeReport& layer = explanation.nodes[1];
  EXPECT_EQ(layer.name, "node 1 (MatMul)");
  EXPECT_EQ(layer.backend, "cpu");
  EXPECT_THAT(layer.kernels, ElementsAre(HasSubstr("gemm")));
  EXPECT_THAT(layer.fused, ElementsAre(2));
  EXPECT_EQ(explanation.nodes[2].fused_into, 1);
  EXPECT_THAT(explanation.nodes[4].reads, ElementsAre(2, 3));
  // The one tensor between the two steps.
  EXPECT_GE(explanation.arena_bytes, sizeof(float) * 4 * 8);
  for (const StepProfile& step : explanation.steps) {
    EXPECT_GE(step.live_bytes, sizeof(float) * 4 * 8);
    EXPECT_LE(step.live_bytes, explanation.arena_bytes);
  }
}

TEST(Explain, TracesAFormulaThatARewriteReplaced) {
  TestGraph test;
  const ValueId x = test.input(Random(1).tensor({}, {16}));
  const auto number = [&](float value) { return test.constant(Tensor::of<float>({}, {value})); };
  ValueId gate = test.node(ops::Binary{}, {x, number(3)}, {});
  gate = test.node(ops::Unary::clamp(ops::Activation::relu6()), {gate}, {});
  gate = test.node(ops::Binary{BinaryFunction::mul}, {x, gate}, {});
  test.output(test.node(ops::Binary{BinaryFunction::div}, {gate, number(6)}, {}));
  const Explanation explanation = explain_on_cpu(test);
  EXPECT_EQ(explanation.steps.size(), 1);
  EXPECT_THAT(explanation.nodes[3].fused, ElementsAre(0, 1, 2));
}

TEST(Explain, NamesTheKernelOfAFusedAttention) {
  TestGraph test;
  const ValueId x = test.input(Random(1).tensor({}, {5, 2, 8}));
  const auto transposed = [&](const std::vector<int>& order) {
    return test.node(ops::Transpose{}, {x, test.constant(Tensor::of({3}, order))}, {});
  };
  const ValueId queries = transposed({1, 0, 2});
  const ValueId scores = test.node(ops::MatMul{}, {queries, transposed({1, 2, 0})}, {});
  const ValueId shares = test.node(ops::Softmax{}, {scores}, {});
  test.output(test.node(ops::MatMul{}, {shares, test.input(Random(2).tensor({}, {2, 5, 8}))}, {}));
  const Explanation explanation = explain_on_cpu(test);
  EXPECT_THAT(fates_of(explanation),
              ElementsAre(Fate::runs, Fate::fused, Fate::fused, Fate::fused, Fate::fused));
  for (const NodeReport& node : explanation.nodes)
    EXPECT_THAT(node.kernels, ElementsAre(HasSubstr("attention")));
}

TEST(Explain, KeepsApartTheNodesOfSubgraphsAndThoseWithOddNames) {
  TestGraph branch;
  const ValueId inner = branch.input(Random(1).tensor({}, {2}));
  branch.output(branch.node(ops::Unary{UnaryFunction::neg}, {inner}, {}));
  ops::If choice;
  choice.then_branch = choice.else_branch = std::make_shared<const Graph>(branch.graph);
  TestGraph test;
  const ValueId x = test.input(Random(1).tensor({}, {2}));
  const ValueId flag = test.input({{DataType::boolean}, {1}, {std::byte{1}}});
  const ValueId y = test.node(ops::Binary{}, {x, x}, {});
  test.graph.nodes[0].label = "node 'a + b' (Add)";
  test.output(test.node(choice, {flag, y}, {}));

  const Explanation explanation = explain_on_cpu(test);
  EXPECT_THAT(fates_of(explanation),
              ElementsAre(Fate::runs, Fate::control_flow, Fate::runs, Fate::not_reached));
  EXPECT_EQ(explanation.nodes[3].name, "node 1 (If) else > node 0 (Unary)");
}

TEST(Explain, SaysWhyADeviceDeclined) {
  TestGraph test = dense_layers(1);
  test.graph.values[test.graph.inputs[0]].shape = test.inputs[0].shape;
  test.output(test.node(ops::Binary{}, {test.graph.outputs[0], test.graph.outputs[0]}, {}));
  FakeDevice device;
  device.declined = {"Binary"};
  const Explanation explanation = on_device(test, device, inspect::explain);
  std::vector<std::string> reasons;
  for (const NodeReport& node : explanation.nodes) {
    EXPECT_EQ(node.backend, "cpu");
    for (const Fallback& fallback : node.declined) reasons.push_back(fallback.reason);
  }
  EXPECT_THAT(reasons,
              ElementsAre(HasSubstr("island"), HasSubstr("island"), "no kernel for Binary"));

  const Explanation whole = on_device(dense_layers(2), device, inspect::explain);
  EXPECT_EQ(whole.nodes[0].backend, "fake");
  EXPECT_GT(whole.device_bytes, 0);
}

TEST(Explain, SeesAFallbackInAGraphThatARunBuilds) {
  const Tensor x = Random(1).tensor({}, {2});
  ops::Deferred deferred;
  deferred.build = [&](std::span<const TensorView> /*inputs*/) {
    return ops::Deferred::Built{single_node(ops::Binary{}, {x, x}, {}).graph, {}, {}};
  };
  FakeDevice device;
  device.declined = {"Binary"};
  const Explanation explanation =
      on_device(single_node(deferred, {x}, {}), device, inspect::explain);
  ASSERT_EQ(explanation.nodes[0].declined.size(), 1);
  EXPECT_EQ(explanation.nodes[0].declined[0].reason, "no kernel for Binary");
}

TEST(Verify, NamesTheFirstOfTwoFaultyNodes) {
  const TestGraph test = dense_layers(4);
  EXPECT_FALSE(verify_on(test, FakeDevice()).departure);

  FakeDevice device;
  device.tamper = [](Graph& graph) {
    device_with_fault("node 2 ", 1.002F).tamper(graph);
    device_with_fault("node 6 ", 2).tamper(graph);
  };
  const Departure departure = verify_on(test, device).departure.value_or(Departure{});
  EXPECT_THAT(departure.nodes, ElementsAre("node 2 (MatMul)"));
  EXPECT_EQ(departure.backend, "fake");
  EXPECT_EQ(departure.output, "float32[4,32]");
  EXPECT_NEAR(departure.value / departure.expected, 1.002, 1e-5);
}

TEST(Verify, SeesAFaultThatOnlyTheFusedStepHas) {
  const FakeDevice device = device_with_fault("node 2 (MatMul) + node 3", 1.01F);
  const Departure departure = verify_on(dense_layers(3), device).departure.value_or(Departure{});
  EXPECT_THAT(departure.nodes, ElementsAre("node 2 (MatMul)", "node 3 (Unary)"));
  EXPECT_THAT(departure.note, HasSubstr("not fused"));
}

TEST(Verify, SeesAFaultThatWatchingHides) {
  FakeDevice device;
  device.tamper = [](Graph& graph) {
    for (const Node& node : graph.nodes) {
      const bool reads_shared_memory = std::ranges::count(graph.outputs, node.inputs[0]) == 0;
      if (node.label.starts_with("node 4 ") && reads_shared_memory) scale_weights(graph, node, 2);
    }
  };
  const Departure departure = verify_on(dense_layers(5), device).departure.value_or(Departure{});
  EXPECT_THAT(departure.nodes, ElementsAre("node 4 (MatMul)", "node 5 (Unary)"));
  EXPECT_THAT(departure.note, HasSubstr("memory of its own"));
}

TEST(Verify, GoesIntoTheBranchThatIsTaken) {
  ops::If choice;
  choice.then_branch = std::make_shared<const Graph>(dense_layers(1).graph);
  choice.else_branch = std::make_shared<const Graph>(dense_layers(3).graph);
  TestGraph test;
  const ValueId flag = test.input({{DataType::boolean}, {1}, {std::byte{0}}});
  test.output(test.node(choice, {flag, test.input(Random(1).tensor({}, {4, 32}))}, {}));
  EXPECT_EQ(verify_on(test, FakeDevice()).checked_nodes, 7);
  const Verification report = verify_on(test, device_with_fault("node 2 ", 2));
  EXPECT_THAT(report.departure.value_or(Departure{}).nodes,
              ElementsAre("node 0 (If) else > node 2 (MatMul)"));
}

TEST(Verify, BlamesNoNodeForErrorsThatAddUp) {
  const Verification report = verify_on(dense_layers(40), device_with_fault("node", 1.00003F));
  EXPECT_FALSE(report.departure);
  EXPECT_EQ(report.checked_nodes, 80);
  // More than ten times what one node is allowed.
  EXPECT_GT(report.outputs[0].largest_difference, 1e-3 * report.outputs[0].largest_magnitude);
}

TEST(Verify, BlamesNoNodeForASumThatCancels) {
  Random random(1);
  std::vector<float> values(4000);
  for (std::size_t index = 0; index < 2000; ++index) {
    values[index] = random.real(0, 1e4);
    values[3999 - index] = -values[index];
  }
  const Verification report = verify_on(
      single_node(ops::Reduce{ops::Reduce::Function::sum}, {Tensor::of<float>({4000}, values)}, {}),
      FakeDevice());
  EXPECT_GT(report.outputs[0].largest_difference, 1e-3);
  EXPECT_FALSE(report.departure);
}

TEST(Verify, AllowsIntegersNoDifference) {
  const TensorType type = TensorType::quantized(DataType::int8, 0.5F, 0);
  const Tensor x = Tensor::of<std::int8_t>({3}, {1, 2, 3}, type.quantization);
  const TestGraph test = single_node(ops::Binary{}, {x, x}, type);
  FakeDevice device;
  device.tamper = [](Graph& graph) {
    graph.values[graph.nodes[0].inputs[1]].data =
        share_copy(std::vector<std::int8_t>{1, 2, 4}.data(), 3);
  };
  const Departure departure = verify_on(test, device).departure.value_or(Departure{});
  EXPECT_EQ(departure.wrong_elements, 1);
  EXPECT_EQ(departure.index, 2);
  EXPECT_EQ(departure.value, 7);
  EXPECT_EQ(departure.expected, 6);
}

TEST(Verify, HugeOrMissingNumbersExcuseNothing) {
  const auto departs = [](const std::vector<float>& got, const std::vector<float>& want) {
    return inspect::find_departure(TensorView::of(std::span(got), {3}),
                                   TensorView::of(std::span(want), {3}), {1e-4})
        .has_value();
  };
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(departs({-1e9F, 1, 2.01F}, {-1e9F, 1, 2}));
  EXPECT_TRUE(departs({std::nanf(""), 1, 2}, {0, 1, 2}));
  EXPECT_TRUE(departs({0, 1, 2}, {infinity, 1, 2}));
  EXPECT_FALSE(departs({infinity, std::nanf(""), 2.00001F}, {infinity, -std::nanf(""), 2}));
}

TEST(Reports, EscapeWhatATerminalOrAPageWouldActOn) {
  EXPECT_EQ(inspect::Json("</a>\"\\\x1b\xc3\xa9\xf0\x9f\x98\x80\xff\xc0\x80\xe2").text(),
            R"("\u003c/a\u003e\u0022\u005c\u001b\u00e9\ud83d\ude00\ufffd\ufffd\ufffd")");
  EXPECT_EQ(inspect::Json(std::vector{0.5, std::nan("")}).text(), "[0.5, null]");
}

}  // namespace
}  // namespace ranvier::test
