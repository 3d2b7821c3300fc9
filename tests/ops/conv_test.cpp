#include "ops/conv.h"

#include <gmock/gmock.h>

#include "ops/matmul.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using ops::Conv;
using testing::ElementsAre;
using testing::HasSubstr;

ops::Window window(ops::WindowAxis axis = {}) { return {{axis, axis}}; }

// One 1x1 weight over a row of int8 inputs.
std::vector<std::int8_t> scaled(const std::vector<std::int8_t>& row, float weight_scale,
                                std::int32_t bias, const Quantization& output,
                                const Options& options) {
  return single_node(Conv{window()},
                     {Tensor::of({1, 1, std::ssize(row), 1}, row, per_tensor(1)),
                      Tensor::of<std::int8_t>({1, 1, 1, 1}, {1}, per_tensor(weight_scale)),
                      Tensor::of<std::int32_t>({1}, {bias})},
                     {DataType::int8, output})
      .run(options)[0]
      .values<std::int8_t>();
}

TEST(Conv, ExactModeRoundsTwice) {
  for (const Options& options : every_backend(true)) {
    EXPECT_THAT(scaled({1, 2, 5, -1, -2, -6}, 1, 0, per_tensor(4), options),
                ElementsAre(1, 1, 2, 0, -1, -2))
        << describe(options);
  }
}

// The least sums that TensorFlow Lite 2.19's reference kernels turn into 101 with these scales.
TEST(Conv, ExactModeDerivesItsFactorOtherwiseThanAFullyConnectedLayer) {
  const auto expect_step_at = [](const Operator& op, const Shape& x, const Shape& weights,
                                 std::int32_t sum) {
    const TestGraph test =
        single_node(op,
                    {Tensor::of<std::int8_t>(x, {0}, per_tensor(0.0123F)),
                     Tensor::of<std::int8_t>(weights, {0, 0}, per_tensor(0.00071F)),
                     Tensor::of<std::int32_t>({2}, {sum - 1, sum})},
                    {DataType::int8, per_tensor(97.3F)});
    for (const Options& options : every_backend(true)) {
      EXPECT_THAT(test.run(options)[0].values<std::int8_t>(), ElementsAre(100, 101))
          << op.name() << " on " << describe(options);
    }
  };
  expect_step_at(Conv{window()}, {1, 1, 1, 1}, {2, 1, 1, 1}, 1'119'735'569);
  expect_step_at(ops::MatMul{}, {1, 1}, {1, 2}, 1'119'735'527);
}

TEST(Conv, DefaultModeRoundsOnceToEven) {
  for (const Options& options : every_backend()) {
    EXPECT_THAT(scaled({1, 2, 5, 6, -1, -2, -6}, 1, 0, per_tensor(4), options),
                ElementsAre(0, 0, 1, 2, 0, 0, -2))
        << describe(options);
  }
}

TEST(Conv, RunsWithExtremeScales) {
  for (const bool exact : {false, true}) {
    for (const Options& options : every_backend(exact)) {
      SCOPED_TRACE(describe(options));
      EXPECT_THAT(scaled({-1, 0, 1}, 1, 0, per_tensor(1.0F / 300), options),
                  ElementsAre(-128, 0, 127));
      EXPECT_THAT(scaled({-1, 0, 1}, 1e-8F, -500'000'000, per_tensor(1), options),
                  ElementsAre(-5, -5, -5));
      EXPECT_THAT(scaled({-1, 0, 1}, 1e-12F, 0, per_tensor(1, 3), options), ElementsAre(3, 3, 3));
    }
  }
}

TEST(Conv, SaturatesWhenTheScaledSumLeavesInt32) {
  for (const Options& options : every_backend()) {
    EXPECT_THAT(scaled({-100, 0, 100}, 1e9F, 0, per_tensor(1, -128), options),
                ElementsAre(-128, -128, 127))
        << describe(options);
  }
}

TEST(Conv, PaddingStandsForRealZero) {
  const TestGraph test =
      single_node(Conv{window({.pad_before = 1, .pad_after = 1})},
                  {Tensor::of({1, 3, 3, 1}, std::vector<std::uint8_t>(9, 129), per_tensor(1, 128)),
                   Tensor::of({1, 3, 3, 1}, std::vector<std::uint8_t>(9, 1), per_tensor(1))},
                  TensorType::quantized(DataType::uint8, 1, 0));
  for (const Options& options : every_backend()) {
    EXPECT_THAT(test.run(options)[0].values<std::uint8_t>(), ElementsAre(4, 6, 4, 6, 9, 6, 4, 6, 4))
        << describe(options);
  }
}

TEST(Conv, DilatedDepthwiseWithMultiplierReadsTheRightChannel) {
  std::vector<float> x;
  std::vector<float> filter;
  for (int pixel = 0; pixel < 25; ++pixel) x.insert(x.end(), {1, 10});
  for (int tap = 0; tap < 9; ++tap) filter.insert(filter.end(), {1, 2, 3, 4});
  const TestGraph test =
      single_node(Conv{window({.dilation = 2}), Conv::FilterLayout::outputs_last},
                  {Tensor::of({1, 5, 5, 2}, x), Tensor::of({1, 3, 3, 4}, filter)}, {});
  for (const Options& options : every_backend()) {
    const Tensor y = test.run(options)[0];
    EXPECT_EQ(y.shape, Shape({1, 1, 1, 4}));
    EXPECT_THAT(y.values<float>(), ElementsAre(9, 18, 270, 360)) << describe(options);
  }
}

TEST(Conv, NamesTheChannelsThatDoNotFit) {
  Random random(1);
  const TestGraph test = single_node(
      Conv{window()}, {random.tensor({}, {1, 5, 5, 3}), random.tensor({}, {8, 3, 3, 4})}, {});
  for (const Options& options : every_backend()) {
    EXPECT_THAT(error_of([&] { return test.run(options); }),
                HasSubstr("node 0 (Conv): filter [8,3,3,4] expects 4 input channels"));
  }
}

}  // namespace
}  // namespace ranvier::test
