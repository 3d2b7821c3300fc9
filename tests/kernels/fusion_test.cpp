// Fusions that the CPU back end chooses when planning: chains of lines, residual additions and
// slopes.

#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/kernels/gemm.h"
#include "kernels/kernel_check.h"
#include "ops/binary.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/unary.h"

namespace ranvier::test {
namespace {

// Stacks convolutions with random weights on one input.
class LayerStack {
 public:
  LayerStack(Random& random, DataType dtype, const Shape& shape)
      : random_(random), dtype_(dtype), channels_(shape.back()) {
    top = test.input(random.tensor(activation_type(), shape));
  }

  void conv(std::int64_t outputs, std::int64_t size, ops::WindowAxis axis = {}) {
    add({window(axis), ops::Conv::FilterLayout::outputs_first, {}, 1},
        {outputs, size, size, channels_}, outputs);
  }

  void depthwise(std::int64_t size, ops::WindowAxis axis) {
    add({window(axis), ops::Conv::FilterLayout::outputs_last, ops::Activation::relu(), channels_},
        {1, size, size, channels_}, channels_);
  }

  void narrow_groups(std::int64_t inputs, ops::WindowAxis axis) {
    add({window(axis), ops::Conv::FilterLayout::outputs_first, {}, channels_ / inputs},
        {channels_, 3, 3, inputs}, channels_);
  }

  void add_to(ValueId other, ops::Activation activation = ops::Activation::relu6()) {
    const ops::Binary add{ops::Binary::Function::add, activation};
    top = test.node(add, random_.one_in(2) ? std::vector{top, other} : std::vector{other, top},
                    activation_type());
  }

  void pool(std::int64_t size, ops::WindowAxis axis) {
    ops::Pool op;
    op.function = random_.pick({ops::Pool::Function::max, ops::Pool::Function::average});
    op.window = window(axis);
    op.taps = {size, size};
    top = test.node(op, {top}, TensorType(test.graph.type(top)));
  }

  void batch_norm(std::int64_t axis, std::int64_t channels) {
    std::vector inputs{top};
    while (inputs.size() < 5) inputs.push_back(test.constant(random_.tensor({}, {channels})));
    top = test.node(ops::BatchNorm{axis, 1.5F}, inputs, {});
  }

  void hard_swish() {
    top = test.node(ops::Unary{ops::Unary::Function::hard_swish}, {top}, activation_type());
  }

  // A leaky ReLU, or a PReLU whose slopes have this shape.
  void slope(const std::optional<Shape>& slopes) {
    top = slopes
              ? test.node(ops::Binary{ops::Binary::Function::prelu, {-1, 2}},
                          {top, test.constant(random_.tensor({}, *slopes))}, {})
              : test.node(ops::Unary{.function = ops::Unary::Function::leaky_relu, .alpha = 0.3F},
                          {top}, {});
  }

  // With one number for each channel, or one for all.
  void subtract_constant() {
    const ValueId other = test.constant(
        random_.tensor(activation_type(), {random_.pick({channels_, std::int64_t{1}})}));
    top = test.node(ops::Binary{ops::Binary::Function::sub},
                    random_.one_in(2) ? std::vector{top, other} : std::vector{other, top},
                    activation_type());
  }

  // For a branch from an earlier layer.
  void go_back(ValueId layer, std::int64_t channels) {
    top = layer;
    channels_ = channels;
  }

  TestGraph finish() {
    test.output(top);
    return test;
  }

  TestGraph test;
  ValueId top;

 private:
  [[nodiscard]] bool is_float() const { return dtype_ == DataType::float32; }

  TensorType activation_type() {
    if (is_float()) return {};
    const auto zero = static_cast<std::int32_t>(range_of(dtype_).min + random_.pick({0, 100}));
    return TensorType::quantized(dtype_, 0.1F, zero);
  }

  static ops::Window window(ops::WindowAxis axis) {
    return {{axis, axis}, axis.pad_before > 0 ? ops::Padding::given : ops::Padding::same_upper};
  }

  void add(const ops::Conv& op, const Shape& filter, std::int64_t outputs) {
    const std::int64_t depth = filter.elements() / outputs;
    const float scale = 1 / (74 * std::sqrt(static_cast<float>(depth)));
    const TensorType type =
        is_float() ? TensorType{} : TensorType::quantized(DataType::int8, scale, 0);
    top = test.node(op, {top, test.constant(random_.tensor(type, filter))}, activation_type());
    channels_ = outputs;
  }

  Random& random_;
  DataType dtype_;
  std::int64_t channels_;
};

constexpr Tolerance deep_sum_tolerance{2e-3, 1e-4};

TEST(Fusion, ChainsOfLinesMatchTheLayersOneByOne) {
  const KernelCheck check{40, deep_sum_tolerance, 256 << 10};
  check_against_reference(" + ", {}, check, [](Random& random) {
    const DataType dtype = random.pick({DataType::float32, DataType::int8, DataType::uint8});
    const std::int64_t wide = random.between(20, 36) * (dtype == DataType::float32 ? 1 : 4);
    LayerStack stack(random, dtype,
                     {random.between(1, 2), random.between(75, 100), random.between(33, 40), 3});
    stack.conv(wide, random.pick({1, 3}));
    for (std::int64_t block = random.between(1, 3); block > 0; --block) {
      // Padding wider than the filter makes lines that read no input at all.
      const std::int64_t pad = random.pick({0, 0, 0, 7});
      stack.depthwise(random.pick({3, 3, 5, 2}),
                      {random.pick({1, 1, 2, 3}), random.pick({1, 1, 1, 2}), pad, pad});
      if (!random.one_in(4)) stack.conv(random.pick({wide, std::int64_t{9}}), 1);
    }
    return stack.finish();
  });
}

TEST(Fusion, ChainsCarryNarrowGroups) {
  const KernelCheck check{12, deep_sum_tolerance, 256 << 10};
  check_against_reference(" + ", {}, check, [](Random& random) {
    const DataType dtype = random.pick({DataType::float32, DataType::int8, DataType::uint8});
    LayerStack stack(random, dtype, {1, random.between(75, 100), random.between(33, 40), 3});
    stack.conv(random.between(3, 5) * (dtype == DataType::float32 ? 8 : 24), 1);
    stack.narrow_groups(random.pick({2, 4, 8}), {random.pick({1, 2}), random.pick({1, 1, 2})});
    stack.conv(9, 1);
    return stack.finish();
  });
}

TEST(Fusion, ChainsCarryElementwiseStepsPoolsAndWindows) {
  const KernelCheck check{60, deep_sum_tolerance, 256 << 10};
  check_against_reference(" + ", {}, check, [](Random& random) {
    const DataType dtype = random.pick({DataType::float32, DataType::int8, DataType::uint8});
    const std::int64_t wide = random.between(9, 14) * (dtype == DataType::float32 ? 1 : 4);
    const Shape shape{random.between(1, 2), random.between(70, 80), random.between(33, 40), wide};
    LayerStack stack(random, dtype, shape);
    const ValueId input = stack.top;
    stack.conv(wide, 1);
    if (random.one_in(2)) stack.add_to(input);
    stack.hard_swish();
    for (std::int64_t layer = random.between(1, 4); layer > 0; --layer) {
      const ops::WindowAxis axis{random.pick({1, 1, 2, 3})};
      const std::int64_t pad = random.pick({0, 0, 5});
      switch (random.between(0, 3)) {
        case 0:
          stack.pool(random.between(2, 3), axis);
          break;
        case 1:
          stack.conv(wide, 2, {axis.stride, random.between(1, 2), pad, pad});
          break;
        case 2:
          stack.depthwise(3, axis);
          break;
        default:
          stack.subtract_constant();
      }
    }
    return stack.finish();
  });
}

// Convolutions write their channels straight into it, unless something else reads them too.
TEST(Fusion, BranchesThatAreConcatenated) {
  check_against_reference("_gemm", {}, {120, deep_sum_tolerance}, [](Random& random) {
    const DataType dtype = random.pick({DataType::float32, DataType::int8, DataType::uint8});
    const Shape shape{random.between(1, 2), random.between(1, 13), random.between(1, 13), 40};
    LayerStack stack(random, dtype, shape);
    const ValueId input = stack.top;
    std::vector<ValueId> parts;
    for (std::int64_t count = random.between(2, 4); count > 0; --count) {
      stack.go_back(input, shape.back());
      const bool has_residual = random.one_in(5);
      stack.conv(has_residual ? shape.back() : awkward_extent(random, 70), random.pick({1, 3}));
      if (has_residual) stack.add_to(input);
      if (dtype == DataType::float32 && random.one_in(4)) stack.slope(std::nullopt);
      if (random.one_in(8)) stack.test.output(stack.top);
      parts.insert(parts.end(), random.one_in(8) ? 2 : 1, stack.top);
      if (random.one_in(5)) parts.push_back(input);
    }
    const auto join = [&](const std::vector<ValueId>& values, std::int64_t axis) {
      return stack.test.node(ops::Concat{axis}, values,
                             TensorType(stack.test.graph.type(values[0])));
    };
    stack.top = join(parts, 3);
    if (random.one_in(3)) stack.top = join({stack.top, stack.top}, 0);
    if (random.one_in(3)) stack.hard_swish();
    return stack.finish();
  });
}

TEST(Fusion, AConcatenationOfConvolutionsTakesNoStep) {
  check_against_reference("f32_winograd", {}, {1, deep_sum_tolerance}, [](Random& random) {
    LayerStack stack(random, DataType::float32, {2, 24, 24, 64});
    const ValueId input = stack.top;
    stack.conv(20, 1);
    const ValueId first = stack.top;
    stack.go_back(input, 64);
    stack.conv(96, 3);
    stack.top = stack.test.node(ops::Concat{3}, {first, stack.top}, {});
    const TestGraph test = stack.finish();
    EXPECT_EQ(test.profile({.backend = "cpu", .threads = 1}).size(), 2);
    return test;
  });
}

TEST(Fusion, AChainMayEndInAResidualAddition) {
  check_against_reference("+ f32_gemm", {}, {6, deep_sum_tolerance, 256 << 10}, [](Random& random) {
    LayerStack stack(random, DataType::float32, {2, 60, 33, random.between(3, 17)});
    const ValueId input = stack.top;
    stack.conv(24, 1);
    stack.depthwise(3, {});
    stack.conv(stack.test.inputs[0].shape.back(), 1);
    stack.add_to(input);
    return stack.finish();
  });
}

TEST(Fusion, LinesThatOverflowTheSecondCacheStillMakeAChainIfTheImagesAreStreamed) {
  KernelCheck check{6, deep_sum_tolerance, 8 << 10};
  check.streamed_bytes = 256 << 10;
  check_against_reference(" + ", {}, check, [](Random& random) {
    LayerStack stack(random, DataType::float32, {1, 90, random.between(60, 70), 3});
    stack.conv(32, 1);
    stack.depthwise(3, {random.between(1, 2)});
    return stack.finish();
  });
}

TEST(Fusion, WinogradsWayTakesAResidualAndSlopes) {
  check_against_reference("f32_winograd", {}, {12, deep_sum_tolerance}, [](Random& random) {
    const Shape y{1, 12, 12, random.between(90, 140)};
    LayerStack stack(random, DataType::float32, {1, 12, 12, 80});
    stack.conv(y.back(), 3);
    if (random.one_in(2)) stack.add_to(stack.test.input(random.tensor({}, y)), {});
    stack.slope(random.pick<std::optional<Shape>>({std::nullopt, Shape{}, Shape{1, y.back()}}));
    const TestGraph test = stack.finish();
    EXPECT_EQ(test.profile({.backend = "cpu"}).size(), 1);
    return test;
  });
}

TEST(Fusion, ChainsThatCannotBeOneArePartedAtTheNarrowestImage) {
  Random random(1);
  LayerStack stack(random, DataType::float32, {1, 2048, 24, 3});
  // More layers than a chain holds. Even the narrow image is too large for any second cache's
  // share.
  for (const std::int64_t channels : {24, 24, 24, 24, 16, 24, 24, 24, 24, 3})
    stack.conv(channels, 1);
  const std::vector<StepProfile> steps = stack.finish().profile({.backend = "cpu", .threads = 1});
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].output, "float32[1,2048,24,16]");
}

TEST(Fusion, AResidualAdditionJoinsTheConvolutionUnlessItBroadcasts) {
  check_against_reference("f32_gemm", {}, {40, deep_sum_tolerance}, [](Random& random) {
    const std::int64_t channels = awkward_extent(random, 100);
    const bool broadcasts = random.one_in(3);
    LayerStack stack(random, DataType::float32, {2, 5, 7, 6});
    stack.conv(channels, random.pick({1, 3}));
    stack.add_to(stack.test.input(random.tensor({}, {2, broadcasts ? 1 : 5, 7, channels})));
    const TestGraph test = stack.finish();
    EXPECT_EQ(test.profile({.backend = "cpu"})[0].node,
              broadcasts ? "node 0 (Conv)" : "node 0 (Conv) + node 1 (Binary)");
    return test;
  });
}

TEST(Fusion, AMatrixProductOfSeveralRowsTakesAResidualAndSlopes) {
  check_against_reference("f32_gemm", {}, {60, deep_sum_tolerance}, [](Random& random) {
    const std::int64_t rows = random.pick({1, 2, 7, 90});
    const std::int64_t depth = random.pick({5, 70, 1100});
    const std::int64_t columns = awkward_extent(random, 150);
    LayerStack stack(random, DataType::float32, {1, rows, depth});
    const Tensor weights = random.tensor({}, {depth, columns});
    const bool is_constant = !random.one_in(4);
    stack.top = stack.test.node(
        ops::MatMul{},
        {stack.top, is_constant ? stack.test.constant(weights) : stack.test.input(weights)}, {});
    stack.add_to(stack.test.input(random.tensor({}, {1, rows, columns})), {});
    if (random.one_in(2)) stack.slope(Shape{columns});
    const TestGraph test = stack.finish();
    const std::string last = test.profile({.backend = "cpu"}).back().node;
    EXPECT_EQ(last.starts_with("node 0 (MatMul) + node 1"), rows > 1) << last;
    return test;
  });
}

TEST(Fusion, ABatchNormalisationTakesItsClampAndJoinsAChain) {
  check_against_reference(
      "f32_batch_norm", {}, {20, deep_sum_tolerance, 64 << 10}, [](Random& random) {
        LayerStack stack(random, DataType::float32, {2, 60, 33, 8});
        stack.depthwise(3, {});  // Its activation keeps the normalisation from being folded.
        const bool is_by_channel = !random.one_in(3);
        is_by_channel ? stack.batch_norm(-1, 8) : stack.batch_norm(1, 60);
        stack.top = stack.test.node(
            ops::Unary{.function = ops::Unary::Function::clamp, .bounds = {-0.25F, 0.5F}},
            {stack.top}, {});
        stack.conv(5, 1);
        const TestGraph test = stack.finish();
        for (const StepProfile& step : test.profile({.backend = "cpu"}))
          EXPECT_THAT(step.kernel, testing::Not(testing::ContainsRegex("factors|clamp")));
        return test;
      });
}

TEST(Fusion, AShortcutThatIsPooledDoesNotPartAConvolutionFromItsAddition) {
  check_against_reference("f32_gemm", {}, {6, deep_sum_tolerance}, [](Random& random) {
    LayerStack stack(random, DataType::float32, {1, 8, 8, 6});
    if (random.one_in(2)) stack.hard_swish();
    const ValueId source = stack.top;
    stack.conv(6, 1, {2});
    const ValueId main_path = std::exchange(stack.top, source);
    stack.pool(2, {2});
    if (random.one_in(2)) stack.pool(2, {});
    stack.add_to(main_path);
    const TestGraph test = stack.finish();
    EXPECT_THAT(test.profile({.backend = "cpu"}).back().node, testing::HasSubstr("(Conv) + node"));
    return test;
  });
}

TEST(Fusion, EveryTileOfFloatsTakesAResidualAndSlopes) {
  check_every_row<cpu::FloatGemmKernel>({30, deep_sum_tolerance}, [](const cpu::GemmKernel& kernel,
                                                                     Random& random) {
    const auto columns = static_cast<std::int64_t>(kernel.columns);
    const std::int64_t channels = random.pick({columns, random.between(1, 9 * columns)});
    const Shape y{1, random.pick({1, 5}), random.pick({1, 7}), channels};
    LayerStack stack(random, DataType::float32, {1, y[1], y[2], random.pick({16, 16, 21, 1100})});
    stack.conv(channels, 1);
    if (random.one_in(2)) stack.add_to(stack.test.input(random.tensor({}, y)), {});
    stack.slope(random.pick<std::optional<Shape>>({std::nullopt, Shape{}, Shape{1, channels}}));
    const TestGraph test = stack.finish();
    EXPECT_EQ(test.profile({.backend = "cpu"}).size(), 1);
    return test;
  });
}

TEST(Fusion, SlopesThatVaryByPixelOrFollowABoundStayApart) {
  check_against_reference("f32_prelu", {}, {8, deep_sum_tolerance}, [](Random& random) {
    LayerStack stack(random, DataType::float32, {1, 6, 6, 4});
    stack.conv(6, 1);
    const bool is_bounded = random.one_in(2);
    if (is_bounded) stack.add_to(stack.test.input(random.tensor({}, {1, 6, 6, 6})), {-0.25F, 1});
    stack.slope(is_bounded ? Shape{6} : Shape{6, 1});
    return stack.finish();
  });
}

TEST(Fusion, ATensorThatIsAlsoAnOutputIsNotFusedAway) {
  check_against_reference("f32_gemm", {}, {2, deep_sum_tolerance, 64 << 10}, [](Random& random) {
    LayerStack stack(random, DataType::float32, {1, 60, 33, 8});
    const ValueId input = stack.top;
    stack.conv(8, 1);
    stack.test.output(stack.top);
    stack.depthwise(3, {});
    stack.conv(8, 1);
    stack.test.output(stack.top);
    stack.add_to(input);
    return stack.finish();
  });
}

}  // namespace
}  // namespace ranvier::test
