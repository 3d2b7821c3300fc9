#include "backends/cpu/kernels/unary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/convert.h"

namespace ranvier::test {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;

TEST(UnaryKernels, Floats) {
  check_every_row<FloatUnaryKernel>(
      {.cases = 12, .tolerance = {1e-30, 1e-6}}, [](const FloatUnaryKernel& row, Random& random) {
        using enum Unary::Function;
        // The error of these grows with the argument, and the reference's would too in float32.
        const bool is_steep = row.function == gelu || row.function == gelu_tanh;
        const float size =
            is_steep ? random.pick({0.01F, 1.5F}) : random.pick({1e-4F, 1.F, 8.F, 80.F});
        TestGraph test;
        const ValueId x =
            test.input(values(random, {}, flat_shape(random), size,
                              {0.F, -0.F, 0.5F, 1.F, -1.F, -1.5F, 2.5F, 88.5F, 89.F, -200.F, 9000.F,
                               -1e9F, 1e-20F, 3e38F, infinity, -infinity, not_a_number}));
        ValueId y =
            test.node(Unary{row.function, random.real(-1, 2), any_activation(random)}, {x}, {});
        if (row.form == FloatUnaryKernel::Form::mish) y = test.node(Unary{tanh}, {y}, {});
        if (row.form != FloatUnaryKernel::Form::plain)
          y = test.node(Binary{Binary::Function::mul}, {y, x}, {});
        test.output(y);
        return test;
      });
}

TEST(UnaryKernels, ByteClamp) {
  check_every_row<ByteClampKernel>({}, [](const ByteClampKernel&, Random& random) {
    const TensorType x =
        TensorType::quantized(random.pick({int8, uint8}), 0.1F, random.between(1, 9));
    TestGraph test;
    ValueId y = test.input(random.tensor(x, flat_shape(random)));
    const bool changes_sign = random.one_in(2);
    if (changes_sign) {
      const bool is_signed = x.dtype == int8;
      y = test.node(Convert{}, {y},
                    TensorType::quantized(is_signed ? uint8 : int8, x.scale(),
                                          x.zero_point() + (is_signed ? 128 : -128)));
    }
    if (!changes_sign || random.one_in(2)) {
      y = test.node(Unary::clamp(Activation::relu6()), {y}, test.graph.type(y));
    }
    test.output(y);
    return test;
  });
}

TEST(UnaryKernels, ChainsOfBytes) {
  check_every_row<ByteTableKernel>({}, [](const ByteTableKernel&, Random& random) {
    using enum Unary::Function;
    using B = Binary::Function;
    TestGraph test;
    const Shape shape{1, 1, flat_shape(random)[0]};
    const ValueId x = pass_on(random, test, test.input(random.tensor(any_bytes(random), shape)));
    const DataType dtype = test.graph.type(x).dtype;
    // It falls, so it is no clamp, and as an output it ends a chain.
    const ValueId negated = test.node(Unary{neg}, {x}, TensorType::quantized(dtype, 0.2F, 100));
    test.output(negated);
    ValueId y = test.node(Unary{random.pick({logistic, hard_swish, leaky_relu, exp}), 0.3F}, {x},
                          bytes_of(random, dtype));
    for (std::int64_t more = random.between(0, 3); more > 0; --more) {
      const ValueId other =
          random.one_in(2) ? x : test.constant(random.tensor(bytes_of(random, dtype), {1}));
      y = test.node(Binary{random.pick({B::mul, B::sub, B::div}), any_activation(random)},
                    random.one_in(2) ? std::vector{y, other} : std::vector{other, y},
                    bytes_of(random, dtype));
    }
    test.output(pass_on(random, test, test.node(Convert{}, {y}, any_bytes(random))));
    return test;
  });
}

TEST(UnaryKernels, AChainIsOneStep) {
  Random random(1);
  TestGraph test;
  const ValueId x = test.input(random.tensor(bytes_of(random, int8), {100}));
  const ValueId gate = test.node(Unary{Unary::Function::logistic}, {x}, bytes_of(random, int8));
  const ValueId swish = test.node(Binary{Binary::Function::mul}, {x, gate}, bytes_of(random, int8));
  test.output(test.node(Convert{}, {swish}, bytes_of(random, uint8)));
  EXPECT_EQ(test.profile({.backend = "cpu"}).size(), 1);
}

// At steps of 1/4096, against the C library in float64.
TEST(UnaryKernels, GeluAndTanhAreCloseEverywhere) {
  std::vector<float> xs;
  for (int step = -50'000; step <= 50'000; ++step) xs.push_back(static_cast<float>(step) / 4096);
  const auto map = [&](Unary::Function function, const Options& options) {
    return single_node(Unary{function}, {Tensor::of({std::ssize(xs)}, xs)}, {})
        .run(options)[0]
        .values<float>();
  };
  for (const Options& options : every_backend()) {
    if (options.backend != "cpu") continue;
    const std::vector<float> gelus = map(Unary::Function::gelu, options);
    const std::vector<float> tanhs = map(Unary::Function::tanh, options);
    for (std::size_t at = 0; at < xs.size(); ++at) {
      const double x = xs[at];
      const double gelu = x * std::erfc(-x / std::numbers::sqrt2) / 2;
      ASSERT_NEAR(gelus[at], gelu, 1e-6 * std::abs(gelu) + 5e-9) << x << ' ' << describe(options);
      ASSERT_NEAR(tanhs[at], std::tanh(x), 4e-7 * std::abs(std::tanh(x)))
          << x << ' ' << describe(options);
      ASSERT_LE(std::abs(tanhs[at]), 1) << x << ' ' << describe(options);
    }
    EXPECT_EQ(tanhs.back(), 1) << describe(options);
  }
}

}  // namespace
}  // namespace ranvier::test
