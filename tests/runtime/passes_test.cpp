#include "passes/passes.h"

#include <gmock/gmock.h>

#include "base/format.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/hashing.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reshape.h"
#include "ops/split.h"
#include "ops/transpose.h"
#include "ops/transposed_conv.h"
#include "ops/unary.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using ops::Activation;
using ops::Unary;
using testing::ElementsAre;
using Pads = std::vector<std::int32_t>;

const ops::Window plain_window{{{}, {}}};
const TensorType q8 = TensorType::quantized(DataType::int8, 0.05F, -7);

// The operators that the passes leave. The reference back end must give the same bits as before.
std::string rewritten(const TestGraph& test) {
  std::vector<std::string_view> names;
  for (const bool exact : {false, true}) {
    TestGraph after = test;
    run_passes(after.graph, canonical_passes(), {exact ? Rounding::exact : Rounding::nearest_even});
    const std::vector<Tensor> expected = test.run({"reference", 1, exact});
    const std::vector<Tensor> outputs = after.run({"reference", 1, exact});
    for (std::size_t index = 0; index < expected.size(); ++index) {
      EXPECT_EQ(outputs.at(index).shape, expected[index].shape);
      EXPECT_EQ(outputs.at(index).as_doubles(), expected[index].as_doubles());
    }
    names.clear();
    for (const Node& node : after.graph.nodes) names.push_back(node.op.name());
  }
  return join(names, " ");
}

struct PaddedConv {
  TensorType type{};
  Shape shape{2, 5, 6, 2};
  Pads pads{0, 0, 1, 2, 3, 0, 0, 0};
  ops::Pad pad{};
  std::optional<Tensor> fill{};
  std::optional<TensorType> padded_type{};
  ops::Window window{{{2, 1, 1, 0}, {1, 2, 0, 1}}};
  bool exposes_padded = false;

  [[nodiscard]] TestGraph build() const {
    Random random(1);
    TestGraph test;
    const ValueId x = test.input(random.tensor(type, shape));
    test.graph.values[x].shape = shape;
    std::vector<ValueId> operands{x, test.constant(Tensor::of({4, 2}, pads))};
    if (fill) operands.push_back(test.constant(*fill));
    const ValueId padded = test.node(pad, operands, padded_type.value_or(type));
    const TensorType weights =
        type.is_quantized() ? TensorType::quantized(type.dtype, 0.002F, 0) : type;
    const ValueId filter = test.constant(random.tensor(weights, {4, 3, 2, 2 + pads[7]}));
    test.output(test.node(ops::Conv{window}, {padded, filter}, type));
    if (exposes_padded) test.output(padded);
    return test;
  }
};

TEST(FoldPadding, GivesRealZerosToTheConvolution) {
  EXPECT_EQ(rewritten(PaddedConv{}.build()), "Conv");
  EXPECT_EQ(rewritten(PaddedConv{.type = q8}.build()), "Conv");
  const Tensor zero_point = Tensor::of<std::int8_t>({}, {-7}, q8.quantization);
  EXPECT_EQ(rewritten(PaddedConv{.type = q8, .fill = zero_point}.build()), "Conv");
  EXPECT_EQ(rewritten(PaddedConv{.exposes_padded = true}.build()), "Pad Conv");
}

TEST(FoldPadding, LeavesAnyOtherPadding) {
  const PaddedConv cases[] = {
      {.pads = {0, 0, 1, 1, 1, 1, 0, 1}},
      {.pads = {1, 0, 1, 1, 1, 1, 0, 0}},
      {.pad = {ops::Pad::Mode::reflect}},
      {.fill = Tensor::of<float>({}, {1})},
      {.type = q8, .fill = Tensor::of<std::int8_t>({}, {0}, q8.quantization)},
      {.type = q8, .padded_type = TensorType::quantized(DataType::int8, 0.05F, 9)},
      {.window = {{{2}, {2}}, ops::Padding::same_upper}},
      {.shape = {1, 0, 6, 2}},
  };
  for (const PaddedConv& each : cases) {
    EXPECT_EQ(rewritten(each.build()), "Pad Conv") << "case " << &each - cases;
  }
}

TEST(FoldPadding, NeverIntoAPoolWhichIgnoresItsOwn) {
  TestGraph test;
  const ValueId x = test.input(Tensor::of<float>({1, 2, 2, 1}, {-1, -1, -1, -1}));
  test.graph.values[x].shape = test.inputs[0].shape;
  const ValueId pads = test.constant(Tensor::of({4, 2}, Pads{0, 0, 1, 1, 1, 1, 0, 0}));
  test.output(test.node(ops::Pool{ops::Pool::Function::max, {{{2}, {2}}}, {2, 2}},
                        {test.node(ops::Pad{}, {x, pads}, {})}, {}));
  EXPECT_EQ(rewritten(test), "Pad Pool");
  for (const Options& options : every_backend()) {
    EXPECT_THAT(test.run(options)[0].values<float>(), ElementsAre(0, 0, 0, 0)) << describe(options);
  }
}

TEST(FoldClamps, IntoEachProducerWithWhateverActivationItHas) {
  constexpr Activation bounds[] = {
      Activation::none(), Activation::relu(), Activation::relu1(), {0.3F, 0.7F}, {-2.51F, -1.02F}};
  Random random(1);
  for (const TensorType& type : {TensorType{}, q8}) {
    const TensorType weights =
        type.is_quantized() ? TensorType::quantized(type.dtype, 0.004F, 0) : type;
    const Tensor x = random.tensor(type, {1, 6, 6, 4});
    const Tensor filter = random.tensor(weights, {4, 1, 1, 4});
    for (const Activation& own : bounds) {
      const TestGraph producers[] = {
          single_node(ops::Conv{plain_window, {}, own}, {x, filter}, type),
          single_node(ops::TransposedConv{plain_window, own}, {x, filter}, type),
          single_node(ops::MatMul{.activation = own}, {x, random.tensor(weights, {4, 4})}, type),
          single_node(ops::Binary{ops::Binary::Function::sub, own}, {x, random.tensor(type, {4})},
                      type),
          single_node(ops::Binary{ops::Binary::Function::max, own}, {x, random.tensor(type, {4})},
                      type),
          single_node(ops::Pool{ops::Pool::Function::average, plain_window, {2, 1}, own}, {x},
                      type),
      };
      for (const TestGraph& producer : producers) {
        for (const Activation& next : bounds) {
          TestGraph test = producer;
          const ValueId once = test.node(Unary::clamp(next), {test.graph.outputs[0]}, type);
          test.graph.outputs[0] = test.node(Unary::clamp({-2, 6}), {once}, type);
          EXPECT_EQ(rewritten(test), producer.graph.nodes[0].op.name());
        }
      }
    }
  }
}

TEST(FoldClamps, LeavesOneThatRescalesOrWhoseInputIsSeen) {
  Random random(1);
  const auto sum_then_relu = [&](const TensorType& result) {
    TestGraph test =
        single_node(ops::Binary{}, {random.tensor(q8, {64}), random.tensor(q8, {64})}, q8);
    test.graph.outputs[0] = test.node(Unary::clamp(Activation::relu()), test.graph.outputs, result);
    return test;
  };
  EXPECT_EQ(rewritten(sum_then_relu(TensorType::quantized(DataType::int8, 0.03F, -128))),
            "Binary Unary");

  TestGraph exposed = sum_then_relu(q8);
  const ValueId sum = exposed.graph.nodes[0].outputs[0];
  TestGraph read_twice = exposed;
  exposed.output(sum);
  EXPECT_EQ(rewritten(exposed), "Binary Unary");
  read_twice.output(read_twice.node(Unary{Unary::Function::neg}, {sum}, q8));
  EXPECT_EQ(rewritten(read_twice), "Binary Unary Unary");
}

TEST(Rewrites, AnOutputInsideAPatternKeepsItsValue) {
  TestGraph test = single_node(
      ops::MatMul{}, {Tensor::of<float>({1, 2}, {1, 2}), Tensor::of<float>({2, 2}, {1, 0, 0, -1})},
      {});
  const ValueId biased = test.node(
      ops::Binary{}, {test.graph.outputs[0], test.constant(Tensor::of<float>({2}, {10, 1}))}, {});
  test.output(test.node(Unary::clamp(Activation::relu()), {biased}, {}));
  for (const Options& options : every_backend()) {
    const std::vector<Tensor> outputs = test.run(options);
    EXPECT_THAT(outputs[0].values<float>(), ElementsAre(1, -2)) << describe(options);
    EXPECT_THAT(outputs[1].values<float>(), ElementsAre(11, 0)) << describe(options);
  }
}

struct Transposes : testing::Test {
  ValueId transposed(ValueId id, const std::vector<std::int32_t>& order,
                     const TensorType& type = q8) {
    return test.node(ops::Transpose{}, {id, test.constant(Tensor::of({std::ssize(order)}, order))},
                     type);
  }
  ValueId negated(ValueId id) { return test.node(Unary{Unary::Function::neg}, {id}, q8); }

  TestGraph test;
  ValueId x = test.input(Random(1).tensor(q8, {2, 3, 4}));
};

TEST_F(Transposes, CancelBetweenWrappedOperators) {
  const auto wrapped = [&](ValueId id) {
    return transposed(negated(transposed(id, {1, 2, 0})), {-1, 0, 1});
  };
  test.output(wrapped(wrapped(wrapped(x))));
  EXPECT_EQ(rewritten(test), "Transpose Unary Unary Unary Transpose");
}

TEST_F(Transposes, MergeInTheirOrder) {
  test.output(transposed(transposed(transposed(x, {1, 0, 2}), {0, 2, 1}), {1, 0, 2}));
  test.output(transposed(transposed(x, {0, 2, 1}), {1, 0, 2}));
  EXPECT_EQ(rewritten(test), "Transpose Transpose");
}

TEST_F(Transposes, AreSharedWhenEqual) {
  test.output(negated(transposed(x, {2, 0, 1})));
  test.output(negated(transposed(x, {2, 0, 1})));
  test.output(negated(transposed(x, {1, 2, 0})));
  EXPECT_EQ(rewritten(test), "Transpose Unary Unary Transpose Unary");
}

TEST_F(Transposes, StayWhereTheyWriteAnOutput) {
  const ValueId there = transposed(x, {2, 0, 1});
  test.output(there);
  test.output(transposed(there, {1, 2, 0}));
  EXPECT_EQ(rewritten(test), "Transpose Transpose");
}

TEST_F(Transposes, StayIfTheyChangeTheScaleOrHaveNoConstantOrder) {
  test.output(negated(transposed(x, {0, 1, 2}, TensorType::quantized(DataType::int8, 0.1F, 0))));
  const ValueId order = test.input(Tensor::of<std::int32_t>({3}, {2, 1, 0}));
  test.output(transposed(test.node(ops::Transpose{}, {x, order}, q8), {2, 1, 0}));
  EXPECT_EQ(rewritten(test), "Transpose Unary Transpose Transpose");
}

TEST_F(Transposes, MoveTheBytesOfADequantisedOutput) {
  test.output(transposed(test.node(ops::Convert{}, {x}, {}), {2, 0, 1}, TensorType{}));
  EXPECT_EQ(rewritten(test), "Transpose Convert");
}

TEST_F(Transposes, MoveDequantisedFloatsThatAreSeenToo) {
  const ValueId floats = test.node(ops::Convert{}, {x}, {});
  test.output(floats);
  test.output(transposed(floats, {2, 0, 1}, TensorType{}));
  EXPECT_EQ(rewritten(test), "Convert Transpose");
}

TEST(Rewrites, ConstantsAreFoldedAndDeadNodesDropped) {
  TestGraph test;
  const Unary negate{Unary::Function::neg};
  const ValueId x = test.input(Tensor::of<float>({2}, {1, 2}));
  const ValueId c = test.node(negate, {test.constant(Tensor::of<float>({2}, {3, 4}))}, {});
  test.node(negate, {test.node(negate, {x}, {})}, {});
  test.output(test.node(ops::Binary{}, {x, test.node(ops::Binary{}, {c, c}, {})}, {}));
  EXPECT_EQ(rewritten(test), "Binary");
}

TEST(Rewrites, PartsOfAConstantAreNotCopiedWhereTheyLieTogether) {
  for (const std::int32_t axis : {1, 2}) {
    TestGraph test;
    const ValueId whole = test.constant(Random(0).tensor({}, {1, 4, 6}));
    const ValueId parts[] = {test.graph.add_value({}), test.graph.add_value({})};
    test.graph.nodes.push_back(
        {.op = ops::Split{2},
         .inputs = {whole, test.constant(Tensor::of<std::int32_t>({}, {axis}))},
         .outputs = {parts[0], parts[1]},
         .label = "split"});
    test.output(parts[0]);
    test.output(test.node(ops::Squeeze{}, {parts[1]}, {}));
    EXPECT_EQ(rewritten(test), "");

    const SharedBytes bytes = test.graph.values[whole].data;
    run_passes(test.graph, canonical_passes(), {});
    EXPECT_EQ(test.graph.values[test.graph.outputs[1]].data.get() == bytes.get() + 48, axis == 1);
  }
}

TEST(Rewrites, ARandomOperatorIsNotFolded) {
  EXPECT_EQ(rewritten(single_node(
                ops::Multinomial{4},
                {Tensor::of<float>({1, 2}, {0, 0}), Tensor::of<std::int32_t>({2}, {1, 2})},
                {DataType::int32}, 0)),
            "Multinomial");
}

}  // namespace
}  // namespace ranvier::test
