#include <gmock/gmock.h>

#include "ranvier/ranvier.h"

namespace ranvier {
namespace {

using enum DataType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

template <class T>
std::vector<T> result_of(const Model& model, const std::vector<T>& x, const Shape& shape) {
  Session session{Program(model)};
  const auto y = session.run({TensorView::of(std::span(x), shape)}).back().template elements<T>();
  return {y.begin(), y.end()};
}

TEST(ModelBuilder, AttributesReachTheOperator) {
  ModelBuilder builder;
  const TensorId x = builder.input("x", float32, {1, 5, 1});
  const TensorId filter = builder.constant<float>({1, 10}, {1, 2, 1});
  const TensorId y = builder.add(
      {"Conv",
       {x, filter},
       {{"strides", {2}}, {"dilations", {2}}, {"pads_before", {2}}, {"activation", {0, 50}}}});
  EXPECT_EQ(builder.shape(y), Shape({1, 3, 1}));
  builder.output("y", y);
  const Model model = builder.build();
  EXPECT_EQ(model.outputs()[0].name, "y");
  EXPECT_EQ(model.summary().multiply_adds, 6);
  EXPECT_EQ(model.summary().operators.at(0).name, "Conv");
  // 0 - 10, -1 + 30 and 3 + 50, within the bounds.
  EXPECT_THAT(result_of<float>(model, {-1, 2, 3, 4, 5}, {1, 5, 1}), ElementsAre(0, 29, 50));
}

TEST(ModelBuilder, QuantisedTensorsKeepTheirScales) {
  ModelBuilder builder;
  const TensorId x = builder.input("x", {int8, 0.5F, 1}, {1, 2});
  const TensorId weights =
      builder.constant<std::int8_t>({1, 1, 1, 1}, {2, 2}, {{1, 0.25F}, {0, 0}, 0});
  builder.output(
      "y", builder.add({"MatMul", {x, weights, {}}, {{"transpose_b", true}}, {{int8, 1, -3}}}));
  EXPECT_THAT(result_of<std::int8_t>(builder.build(), {21, 21}, {1, 2}), ElementsAre(17, 2));
}

TEST(ModelBuilder, Float16IsComputedInFloat32) {
  ModelBuilder builder;
  const TensorId x = builder.input("x", float16, {1});
  builder.output("y", builder.add({"Unary", {x}, {{"function", "sqrt"}}}));
  EXPECT_EQ(static_cast<float>(result_of<Float16>(builder.build(), {Float16(9)}, {1})[0]), 3);
}

TEST(ModelBuilder, DynamicShapesAreJudgedInARun) {
  ModelBuilder builder;
  const TensorId x = builder.input("x", int32, {Shape::dynamic});
  const TensorId axis = builder.constant<std::int32_t>({0}, {});
  const auto halves = builder.add_many({"Split", {x, axis}, {{"count", 2}}, {int32, int32}});
  EXPECT_FALSE(builder.shape(halves[0]));
  builder.output("y", builder.add({"Binary", halves, {{"function", "sub"}}}));
  const Model model = builder.build();
  EXPECT_THAT(result_of<std::int32_t>(model, {9, 7, 1, 2}, {4}), ElementsAre(8, 5));
  EXPECT_THROW(result_of<std::int32_t>(model, {9, 7, 1}, {3}), Error);
}

// x `function` `operand`, on one int32.
Model with_constant(const char* op, const char* function, std::int32_t operand, DataType result) {
  ModelBuilder builder;
  const TensorId x = builder.input("x", int32, {1});
  const TensorId other = builder.constant<std::int32_t>({operand}, {1});
  builder.output("y", builder.add({op, {x, other}, {{"function", function}}, {result}}));
  return builder.build();
}

TEST(ModelBuilder, ModelsServeAsSubgraphs) {
  ModelBuilder builder;
  const TensorId x = builder.input("x", int32, {1});
  const TensorId grown =
      builder.add({"While",
                   {x},
                   {{"condition", with_constant("Compare", "less", 100, boolean)},
                    {"body", with_constant("Binary", "mul", 3, int32)}}});
  const TensorId is_same = builder.add({"Compare", {x, grown}, {}, {boolean}});
  builder.output("y", builder.add({"If",
                                   {is_same, grown},
                                   {{"then_branch", with_constant("Binary", "mul", -1, int32)},
                                    {"else_branch", with_constant("Binary", "add", 1, int32)}},
                                   {int32}}));
  const Model model = builder.build();
  EXPECT_THAT(result_of<std::int32_t>(model, {2}, {1}), ElementsAre(163));
  EXPECT_THAT(result_of<std::int32_t>(model, {500}, {1}), ElementsAre(-500));
}

TEST(ModelBuilder, MistakesAreNamedAndLeaveItUsable) {
  ModelBuilder builder("net");
  const TensorId x = builder.input("x", float32, {1, 2, 2, 1});
  const TensorId three = builder.input("three", float32, {3, 1});
  const TensorId foreign = ModelBuilder().input("x", float32, {1});
  const std::vector<std::pair<Operation, std::string>> mistakes{
      {{"Relu", {x}}, "net: node 0 (Relu): there is no such operator; the names are "},
      {{"Softmax", {x}, {{"axes", 1}}}, "no attribute 'axes'; the operator has axis, beta, log"},
      {{"Softmax", {x}, {{"axis", 1.5}}}, "'axis' takes an integer; got 1.5"},
      {{"Softmax", {x}, {{"axis", 1}, {"axis", 2}}}, "more than once"},
      {{"Softmax", {x}, {{"log", "yes"}}}, "takes true or false; got 'yes'"},
      {{"Split", {x}, {{"count", -1}}}, "takes an integer from 0; got -1"},
      {{"Pool", {x}, {{"function", "min"}}}, "takes average, max, l2; got 'min'"},
      {{"Einsum", {x}}, "'equation' is missing"},
      {{"Pool", {x}}, "node 0 (Pool): "},
      {{"Conv", {x, x}, {{"strides", {1, 1}}, {"dilations", {1, 1, 1}}}}, "got [1, 1, 1]"},
      {{"While", {x}}, "'condition' is missing"},
      {{"Binary", {x, three}}, "[3,1]"},
      {{"Binary", {x}}, "input"},
      {{"Unary", {}}, "the first input is missing"},
      {{"Unary", {foreign}}, "not one that this builder made"},
      {{"Convert", {x}, {}, {{int8, -1, 0}}}, "a scale must be positive"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { builder.add(mistake.first); },
                ThrowsMessage<Error>(HasSubstr(mistake.second)));
    EXPECT_FALSE(builder.support(mistake.first).supported) << mistake.second;
  }
  EXPECT_THROW(builder.add({"TopK", {x}, {}, {float32, int32}}), Error);
  EXPECT_THROW(builder.input("bad", float32, {-2}), Error);
  EXPECT_THROW(builder.constant<float>({1, 2}, {3}), Error);
  EXPECT_THROW(builder.constant({float32, {3}, nullptr}), Error);
  EXPECT_THROW(builder.output("y", {}), Error);
  EXPECT_THAT([&] { return builder.build(); }, ThrowsMessage<Error>(HasSubstr("no output")));

  builder.output("y", builder.add({"Unary", {x}, {{"bounds", "relu6"}}}));
  const Model model = builder.build();
  EXPECT_EQ(model.inputs().size(), 2U);
  EXPECT_EQ(model.summary().operators.size(), 1U);
  EXPECT_NO_THROW(Program{model});
}

TEST(Support, NamesTheKernelOrTheReason) {
  ModelBuilder builder;
  const auto product = [&](DataType type) {
    const TensorId a = builder.input("a", type, {Shape::dynamic, 8});
    return Operation{"MatMul", {a, builder.input("b", type, {8, 8})}};
  };
  const Options cpu{.backend = "cpu"};

  const Support tuned = builder.support(product(float32), cpu);
  EXPECT_TRUE(tuned.supported);
  EXPECT_THAT(tuned.kernels, testing::Contains(HasSubstr("gemm")));
  EXPECT_THAT(tuned.reason, IsEmpty());

  const Support plain = builder.support(product(float32), {.backend = "reference"});
  EXPECT_TRUE(plain.supported);
  EXPECT_THAT(plain.kernels, ElementsAre("reference"));
  EXPECT_THAT(plain.reason, HasSubstr("plain loops"));

  const Support refused = builder.support(product(boolean), cpu);
  EXPECT_FALSE(refused.supported);
  EXPECT_THAT(refused.reason, HasSubstr("bool"));

  const Support open = builder.support(
      {"Reshape", {builder.input("x", float32, {4}), builder.input("to", int32, {2})}}, cpu);
  EXPECT_TRUE(open.supported);
  EXPECT_THAT(open.reason, HasSubstr("in a run"));

  EXPECT_THROW((void)builder.support(product(float32), {.backend = "abacus"}), Error);
}

}  // namespace
}  // namespace ranvier
