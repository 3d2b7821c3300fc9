// What the conformance suites leave out of the elementwise, folding and normalising operators.
// Tables of floats come from TensorFlow 2.19 and NumPy.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ops/binary.h"
#include "ops/compare.h"
#include "ops/convert.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/scalar_math.h"
#include "ops/softmax.h"
#include "ops/unary.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::HasSubstr;

constexpr float float_infinity = std::numeric_limits<float>::infinity();
constexpr float float_nan = std::numeric_limits<float>::quiet_NaN();

Tensor sawtooth(const Shape& shape) {
  std::vector<float> elements;
  elements.reserve(static_cast<std::size_t>(shape.elements()));
  for (std::int64_t index = 0; index < shape.elements(); ++index) {
    elements.push_back(static_cast<float>(index * 7 % 11 - 5));
  }
  return Tensor::of(shape, elements);
}

template <class T>
Tensor list_of(const std::vector<T>& elements, const Quantization& quantization = {}) {
  return Tensor::of({std::ssize(elements)}, elements, quantization);
}

void expect_everywhere(const TestGraph& test, const Shape& shape, const std::vector<double>& values,
                       bool exact = false) {
  for (const Options& options : every_backend(exact)) {
    const Tensor y = test.run(options)[0];
    EXPECT_EQ(y.shape, shape) << describe(options);
    EXPECT_THAT(y.as_doubles(), testing::Pointwise(testing::NanSensitiveDoubleNear(2e-6), values))
        << describe(options);
  }
}

std::string refusal(const Operator& op, const std::vector<Tensor>& operands, const TensorType& y) {
  return error_of([&] { static_cast<void>(single_node(op, operands, y).run({})); });
}

TEST(Pool, ThreeAxes) {
  using enum ops::Pool::Function;
  const Tensor x = sawtooth({1, 3, 3, 2, 2});
  expect_everywhere(
      single_node(ops::Pool{average, {{{2}, {2}, {1}}, ops::Padding::same_upper}, {2, 3, 2}}, {x},
                  {}),
      {1, 2, 2, 2, 2},
      {0.25, 0.375, 1.75, 0.5, -0.625, -0.5, -0.5, -1.75, -0.25, 1.25, -1.5, 0, 0.25, -1, -1, 0.5});
  expect_everywhere(single_node(ops::Pool{max, {{{1}, {2}, {1}}}, {2, 2, 1}}, {x}, {}),
                    {1, 2, 1, 2, 2}, {2, 4, 5, 5, 4, 5, 5, 3});
  expect_everywhere(single_node(ops::Pool{l2, {{{1}, {1}, {1}}}, {2, 3, 2}}, {x}, {}),
                    {1, 2, 1, 1, 2}, {3.354102, 3.082207, 3.082207, 3.082207});
}

TEST(Pool, PaddingCountsOnlyIfAsked) {
  ops::Pool pool{ops::Pool::Function::average, {{{.pad_after = 1}}}, {2}};
  const Tensor x = Tensor::of<float>({1, 3, 1}, {2, 4, 6});
  expect_everywhere(single_node(pool, {x}, {}), {1, 3, 1}, {3, 5, 6});
  pool.counts_padding = true;
  expect_everywhere(single_node(pool, {x}, {}), {1, 3, 1}, {3, 5, 3});
  const Tensor bytes = Tensor::of<std::int8_t>({1, 3, 1}, {-8, -6, -4}, per_tensor(1, -10));
  expect_everywhere(single_node(pool, {bytes}, bytes.type), {1, 3, 1}, {-7, -5, -7});
}

TEST(Reduce, MeanOfTheLastAxisHasItsOwnScale) {
  const Tensor x = Tensor::of<std::int8_t>({1, 1, 2, 3}, {7, 7, 3, 0, 2, 3}, per_tensor(1));
  for (const bool exact : {false, true}) {
    expect_everywhere(single_node(ops::Reduce{ops::Reduce::Function::mean, true},
                                  {x, list_of<int>({3})}, {DataType::int8, per_tensor(0.5F, -10)}),
                      {1, 1, 2, 1}, {1, -7}, exact);
  }
}

TEST(Reduce, NoElementsGiveTheIdentity) {
  using enum ops::Reduce::Function;
  for (const auto& [function, identity] : {std::pair{max, -float_infinity},
                                           {min, float_infinity},
                                           {sum, 0},
                                           {product, 1},
                                           {mean, float_nan}}) {
    expect_everywhere(single_node(ops::Reduce{function}, {sawtooth({0, 4})}, {}), {}, {identity});
  }
}

TEST(Reduce, TakesFourSeparateAxes) {
  const Tensor ones =
      Tensor::of({2, 1, 2, 2, 2, 2, 2, 2}, std::vector<std::int8_t>(128, 1), per_tensor(1));
  const ops::Reduce sum{ops::Reduce::Function::sum};
  expect_everywhere(single_node(sum, {ones, list_of<int>({0, 2, 4, 6, -2})}, ones.type),
                    {1, 2, 2, 2}, std::vector<double>(8, 16));
  const Tensor more =
      Tensor::of({2, 2, 2, 2, 2, 2, 2, 2}, std::vector<std::int8_t>(256, 1), per_tensor(1));
  expect_everywhere(single_node(sum, {more, list_of<int>({0, 2, 4, 6})}, ones.type), {2, 2, 2, 2},
                    std::vector<double>(16, 16));
}

TEST(ArgReduce, TheFirstTieOrNanWins) {
  using enum ops::ArgReduce::Function;
  const Tensor x = Tensor::of<float>({2, 4}, {1, 5, 5, 1, 3, float_nan, 9, float_nan});
  expect_everywhere(single_node(ops::ArgReduce{max}, {x, list_of<int>({1})}, {DataType::int64}),
                    {2}, {1, 1});
  expect_everywhere(
      single_node(ops::ArgReduce{min, true}, {x, list_of<int>({-1})}, {DataType::int32}), {2, 1},
      {0, 1});
}

TEST(Binary, KeepsTheOrderOfItsOperands) {
  const Tensor matrix = Tensor::of<float>({2, 2}, {5, 6, 7, 8});
  const ops::Binary sub{ops::Binary::Function::sub};
  expect_everywhere(single_node(sub, {matrix, list_of<float>({1})}, {}), {2, 2}, {4, 5, 6, 7});
  expect_everywhere(single_node(sub, {list_of<float>({1}), matrix}, {}), {2, 2}, {-4, -5, -6, -7});
}

TEST(Binary, IntegersNeverTrap) {
  using enum ops::Binary::Function;
  constexpr int lowest = std::numeric_limits<int>::min();
  const std::vector operands{list_of<int>({7, -7, 7, -7, 7, lowest}),
                             list_of<int>({2, 2, -2, -2, 0, -1})};
  const auto expect = [&](ops::Binary::Function function, const std::vector<double>& values) {
    expect_everywhere(single_node(ops::Binary{function}, operands, {DataType::int32}), {6}, values);
  };
  expect(div, {3, -3, -3, 3, 0, lowest});
  expect(floor_div, {3, -4, -4, 3, 0, lowest});
  expect(floor_mod, {1, 1, -1, -1, 0, 0});
  expect(pow, {49, 49, 0, 0, 1, 0});
  expect(add, {9, -5, 5, -9, 7, std::numeric_limits<int>::max()});
}

TEST(Select, BroadcastsAllThreeAndRequantises) {
  Tensor mask = Tensor::of<std::uint8_t>({2, 1}, {0, 200});
  mask.type = {DataType::boolean};
  expect_everywhere(single_node(ops::Select{},
                                {mask, list_of<std::int8_t>({4, 6, 100}, per_tensor(2)),
                                 list_of<std::int8_t>({11}, per_tensor(1, 10))},
                                {DataType::int8, per_tensor(1)}),
                    {2, 3}, {1, 1, 1, 8, 12, 127});
}

TEST(Convert, TiesFollowTheRounding) {
  const TestGraph test = single_node(
      ops::Convert{}, {list_of<float>({1, 3, -1, -5, 1e9F, -float_infinity, float_nan})},
      {DataType::int8, per_tensor(2, 1)});
  expect_everywhere(test, {7}, {1, 3, 1, -1, 127, -128, -128});
  expect_everywhere(test, {7}, {2, 3, 0, -2, 127, -128, -128}, true);
}

TEST(Convert, HasAScaleForEachChannel) {
  const TensorType type{DataType::int16, {{0.5F, 0.001F}, {0, 100}, 1}};
  const Tensor reals = Tensor::of<float>({2, 2, 1}, {1, 1, -3, 0.25F});
  const Tensor stored = Tensor::of<std::int16_t>({2, 2, 1}, {2, 1100, -6, 350}, type.quantization);
  expect_everywhere(single_node(ops::Convert{}, {reals}, type), reals.shape, stored.as_doubles());
  expect_everywhere(single_node(ops::Convert{}, {stored}, {}), reals.shape, reals.as_doubles());
}

TEST(Convert, RoundsToFloat16) {
  expect_everywhere(
      single_node(ops::Convert{}, {list_of<float>({0.1F, 2049, 2051, 65519, 65520, float_nan})},
                  {DataType::float16}),
      {6}, {0.0999755859375, 2048, 2052, 65504, float_infinity, float_nan});
}

TEST(Cast, TruncatesSaturatesOrWraps) {
  const Tensor reals = list_of<float>({-1.9F, 0.5F, 3e9F, -float_infinity, float_nan});
  expect_everywhere(single_node(ops::Cast{}, {reals}, {DataType::int32}), {5},
                    {-1, 0, 2147483647, -2147483648.0, 0});
  expect_everywhere(single_node(ops::Cast{}, {reals}, {DataType::boolean}), {5}, {1, 1, 1, 1, 1});
  const Tensor integers = list_of<std::int64_t>({-1, 256, 300});
  expect_everywhere(single_node(ops::Cast{}, {integers}, {DataType::uint8}), {3}, {255, 0, 44});
  expect_everywhere(single_node(ops::Cast{true}, {integers}, {DataType::uint8}), {3},
                    {0, 255, 255});
}

TEST(Softmax, ALongFlatLineOfBytesDoesNotOverflow) {
  std::vector<std::uint8_t> line(10'000, 100);
  line[7] = 192;  // As likely as all the others together.
  std::vector<double> expected(line.size(), 0);
  expected[7] = 127;
  expect_everywhere(single_node(ops::Softmax{}, {list_of(line, per_tensor(0.1F))},
                                {DataType::uint8, per_tensor(1.0F / 256)}),
                    {10'000}, expected);
}

TEST(Normalization, BatchAndLayer) {
  const Tensor x = sawtooth({2, 3, 2});
  expect_everywhere(single_node(ops::BatchNorm{1, 0.01F},
                                {x, list_of<float>({2, 1, -1}), list_of<float>({0.5F, 0, -1}),
                                 list_of<float>({1, -2, 0}), list_of<float>({4, 1, 0.25F})},
                                {}),
                    x.shape,
                    {-5.492515, 1.498752, 0, 6.96526, -2.961161, 4.883484, 3.496257, -0.4987524,
                     -1.990074, 4.975186, 0.9611614, 8.805807});
  expect_everywhere(
      single_node(ops::MomentNorm{1, -1, 0.01F},
                  {x, list_of<float>({1, 2}), Tensor::of<float>({3, 1}, {0, 1, 2})}, {}),
      x.shape,
      {-1.392432, 1.392432, 0.502703, 4.182701, 2.397838, 0.4086493, 1.361346, 0.3025214,
       -0.05882502, 3.11765, 1.848739, -0.7226927});
  // The first group has 1, 3, 5 and 7: a mean of 4, and a variance of 5. The second has no spread.
  expect_everywhere(single_node(ops::MomentNorm{1, 1, 11, 2},
                                {Tensor::of<float>({1, 2, 4}, {1, 3, 9, 9, 5, 7, 9, 9})}, {}),
                    {1, 2, 4}, {-0.75, -0.25, 0, 0, 0.25, 0.75, 0, 0});
}

TEST(PortableMath, AgreesWithTheCLibrary) {
  for (double size = 1e-9; size < 25; size *= 1.07) {
    for (const double x : {size, -size}) {
      EXPECT_NEAR(ops::portable::exp(x) / std::exp(x), 1, 1e-14) << x;
      EXPECT_NEAR(ops::portable::expm1(x) / std::expm1(x), 1, 1e-14) << x;
      EXPECT_NEAR(ops::portable::tanh(x) / std::tanh(x), 1, 1e-14) << x;
      EXPECT_NEAR(ops::portable::erf(x) / std::erf(x), 1, 1e-14) << x;
      EXPECT_NEAR(ops::portable::erfc(x) / std::erfc(x), 1, 1e-12) << x;
    }
    EXPECT_NEAR(ops::portable::log(size) / std::log(size), 1, 1e-14) << size;
  }
}

TEST(MathOperators, SayWhatTheyRefuse) {
  const Tensor x = sawtooth({2, 3});
  const Tensor bytes = list_of<std::int8_t>({1, 2}, per_tensor(1));
  EXPECT_THAT(refusal(ops::Binary{}, {x, sawtooth({2})}, {}),
              HasSubstr("[2,3] and [2] do not broadcast"));
  EXPECT_THAT(refusal(ops::Binary{}, {x, bytes}, {}), HasSubstr("the second input is int8"));
  EXPECT_THAT(refusal(ops::Reduce{}, {x, list_of<int>({2})}, {}),
              HasSubstr("axis 2 is out of range"));
  EXPECT_THAT(refusal(ops::ArgReduce{}, {sawtooth({2, 0}), list_of<int>({1})}, {DataType::int32}),
              HasSubstr("no element to choose"));
  EXPECT_THAT(refusal(ops::Softmax{2}, {x}, {}), HasSubstr("axis 2 is out of range"));
  EXPECT_THAT(refusal(ops::Softmax{}, {bytes}, bytes.type),
              HasSubstr("zero point -128), got int8"));
  EXPECT_THAT(refusal(ops::Unary{ops::Unary::Function::sin}, {bytes}, bytes.type),
              HasSubstr("the input is int8"));
  EXPECT_THAT(refusal(ops::Convert{}, {x}, {DataType::int8}), HasSubstr("has no scale"));
  EXPECT_THAT(refusal(ops::Pool{{}, {{{}}}, {4}}, {sawtooth({1, 3, 1})}, {}),
              HasSubstr("a window of 4 does not fit"));
  EXPECT_THAT(refusal(ops::Pool{{}, {{{}}}, {1}}, {bytes}, {DataType::int8, per_tensor(2)}),
              HasSubstr("the output must be int8(scale 1"));
  EXPECT_THAT(refusal(ops::MomentNorm{}, {x, sawtooth({4, 1, 1})}, {}),
              HasSubstr("does not broadcast to"));
  EXPECT_THAT(refusal(ops::BatchNorm{}, {x, x, x, x, x}, {}), HasSubstr("must have 3 elements"));
}

}  // namespace
}  // namespace ranvier::test
