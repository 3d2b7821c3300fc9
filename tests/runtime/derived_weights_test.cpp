// Weights that have to be widened, transposed or aligned are only made as they are packed.

#include <gmock/gmock.h>

#include "base/format.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/fill.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/transpose.h"
#include "passes/passes.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using Integers = std::vector<std::int32_t>;

// A convolution of 40 channels to 500, whose weights are stored with their channels first.
// They are enough to be packed in several parts.
struct StoredLayer : TestGraph {
  StoredLayer(DataType stored, std::int64_t taps) {
    const ValueId x = input(whole_numbers({1, 3, 4, 40}));
    weights = constant(whole_numbers({500, 40 * taps * taps}));
    if (stored == DataType::float32) {
      misalign(graph.values[weights]);
    } else {
      const TensorType type{stored};
      weights = node(ops::Cast{}, {weights}, type);
      fold_constants(graph, {});
      weights = node(ops::Cast{}, {weights}, {});
    }
    const auto side = static_cast<std::int32_t>(taps);
    weights = node(ops::Reshape{}, {weights, list({500, 40, side, side})}, {});
    weights = node(ops::Transpose{}, {weights, list({0, 2, 3, 1})}, {});
    y = node(ops::Conv{{{{}, {}}}}, {x, weights}, {});
  }

  // Their sums are exact in any order.
  Tensor whole_numbers(const Shape& shape) {
    std::vector<float> values(static_cast<std::size_t>(shape.elements()));
    for (float& value : values) value = static_cast<float>(random.between(-9, 9));
    return Tensor::of(shape, values);
  }
  ValueId list(const Integers& values) {
    return constant(Tensor::of({std::ssize(values)}, values));
  }

  // Whether the passes leave the weights to be derived. Every back end must get the same results.
  [[nodiscard]] bool waits() const {
    const std::vector<Tensor> expected = run({"reference"});
    for (const Options& options : every_backend()) {
      const std::vector<Tensor> outputs = run(options);
      for (std::size_t index = 0; index < expected.size(); ++index) {
        EXPECT_EQ(outputs.at(index).shape, expected[index].shape) << describe(options);
        EXPECT_EQ(outputs.at(index).as_doubles(), expected[index].as_doubles())
            << describe(options);
      }
    }
    Graph rewritten = graph;
    run_passes(rewritten, canonical_passes(), {.defers_weights = true});
    return std::ranges::any_of(rewritten.nodes, [&](const Node& node) {
      return node.op.as<ops::Conv>() != nullptr && rewritten.values[node.inputs[1]].derivation;
    });
  }

  Random random{1};
  ValueId weights;
  ValueId y;
};

template <class Check>
void for_each_layer(const Check& check) {
  for (const DataType stored : {DataType::float32, DataType::float16, DataType::int8}) {
    for (const std::int64_t taps : {1, 2}) {
      SCOPED_TRACE(format_text("{}, {} taps", stored, taps));
      StoredLayer layer(stored, taps);
      check(layer);
    }
  }
}

TEST(DerivedWeights, WaitUntilTheyArePacked) {
  for_each_layer([](StoredLayer& layer) {
    layer.output(layer.y);
    EXPECT_TRUE(layer.waits());
  });
}

TEST(DerivedWeights, DoNotWaitIfAnythingElseReadsThem) {
  for_each_layer([](StoredLayer& layer) {
    layer.output(layer.y);
    layer.output(layer.weights);
    EXPECT_FALSE(layer.waits());
  });
}

TEST(DerivedWeights, TakeInAScale) {
  for_each_layer([](StoredLayer& layer) {
    const ValueId scale = layer.constant(layer.whole_numbers({1}));
    layer.output(layer.node(ops::Binary{ops::Binary::Function::mul}, {layer.y, scale}, {}));
    EXPECT_FALSE(layer.waits());
  });
}

TEST(DerivedWeights, ServeALayerThatIsPackedOnEachRun) {
  for_each_layer([](StoredLayer& layer) {
    const ValueId bias = layer.input(layer.whole_numbers({500}));
    layer.graph.nodes.back().inputs.push_back(bias);
    layer.output(layer.y);
    EXPECT_TRUE(layer.waits());
  });
}

TEST(DerivedWeights, ServeALayerThatDecidesAShape) {
  TestGraph test;
  const ValueId extents =
      test.node(ops::ShapeOf{}, {test.input(Tensor::of<float>({2, 1}, {5, 6}))}, {DataType::int32});
  std::vector<float> ones(1024, 1);
  const ValueId weights = test.constant(Tensor::of({2, 512}, ones));
  misalign(test.graph.values[weights]);
  const ValueId sums =
      test.node(ops::MatMul{}, {test.node(ops::Cast{}, {extents}, {}), weights}, {});
  const ValueId largest = test.node(ops::Reduce{ops::Reduce::Function::max, true},
                                    {sums, test.constant(Tensor::of({1}, Integers{-1}))}, {});
  const ValueId shape = test.node(ops::Cast{}, {largest}, {DataType::int32});
  const ValueId x = test.input(Tensor::of<float>({1, 3}, {7, 8, 9}));
  test.output(test.node(ops::Reshape{}, {x, shape}, {}));
  for (const Options& options : every_backend())
    EXPECT_EQ(test.run(options)[0].shape, Shape{3}) << describe(options);
}

TEST(Constants, AreCopiedUnlessTheirMemoryIsTheirOwn) {
  Graph graph;
  const ValueId whole = graph.add_constant(Integers{1, 2, 3}, {3});
  const SharedBytes memory = graph.values[whole].data;
  const ValueId part = graph.add_constant({DataType::int32}, {2}, memory);
  const std::array<std::int32_t, 3> outside{4, 5, 6};
  const auto* const lent = reinterpret_cast<const std::byte*>(outside.data());
  const ValueId borrowed = graph.add_constant({DataType::int32}, {3}, {memory, lent});
  graph.copy_constants();
  EXPECT_EQ(graph.values[whole].data, memory);
  EXPECT_NE(graph.values[part].data, memory);
  EXPECT_NE(graph.values[borrowed].data.get(), lent);
  EXPECT_THAT(graph.operand(part).integers(), testing::ElementsAre(1, 2));
  EXPECT_THAT(graph.operand(borrowed).integers(), testing::ElementsAre(4, 5, 6));
}

TEST(DerivedWeights, SurviveALongChainOfSteps) {
  StoredLayer layer(DataType::float16, 2);
  Node conv = layer.graph.nodes.back();
  layer.graph.nodes.pop_back();
  const ValueId swap = layer.list({0, 2, 1, 3});
  for (int step = 0; step < 41; ++step)
    conv.inputs[1] = layer.node(ops::Transpose{}, {conv.inputs[1], swap}, {});
  layer.graph.nodes.push_back(conv);
  layer.output(layer.y);
  EXPECT_TRUE(layer.waits());
}

}  // namespace
}  // namespace ranvier::test
