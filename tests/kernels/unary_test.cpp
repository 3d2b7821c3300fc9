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

TEST(UnaryKernels, Conversions) {
  using Kind = ConvertKernel::Kind;
  check_every_row<ConvertKernel>(
      {.cases = 30, .tolerance = {0, 0}}, [](const ConvertKernel& row, Random& random) {
        const Shape shape{1, 1, flat_shape(random)[0]};
        const TensorType bytes = any_bytes(random);
        const float step = bytes.scale();
        const Tensor floats =
            values(random, {}, shape, random.pick({1e-5F, 20.F, 7e4F}),
                   {step / 2, -step / 2, 2.5F * step, -7.5F * step, std::nextafter(step / 2, 0.F),
                    1e30F, -1e30F, 65520.F, infinity, -infinity, not_a_number});
        if (row.kind == Kind::to_float16) return single_node(Convert{}, {floats}, {float16});
        if (row.kind == Kind::to_float32) {
          Tensor any_bits = random.tensor({uint16}, shape);
          any_bits.type = {float16};
          return single_node(Cast{}, {any_bits}, {});
        }
        TestGraph test;
        if (row.kind == Kind::dequantize) {
          const ValueId x = pass_on(random, test, test.input(random.tensor(bytes, shape)));
          test.output(test.node(random.one_in(3) ? Operator(Cast{}) : Convert{}, {x}, {}));
        } else {
          test.output(pass_on(random, test, test.node(Convert{}, {test.input(floats)}, bytes)));
        }
        return test;
      });
}

// Few enough that each decides alone whether its block is divided.
TEST(UnaryKernels, QuantisesWhatLiesNearATie) {
  const auto make_case = [](const ConvertKernel& /*row*/, Random& random) {
    const float step = std::ldexp(random.one_in(4) ? 1 : random.real(1, 2),
                                  random.pick({-110, -7, -3, 0, 9, 110, 126}));
    std::vector<float> floats(40'000);
    for (std::size_t at = 0; at < floats.size(); at += 67) {
      float value = (static_cast<float>(random.between(-256, 255)) + 0.5F) * step;
      const float towards = random.pick({infinity, -infinity});
      for (std::int64_t places = random.between(0, 12); places > 0; --places)
        value = std::nextafter(value, towards);
      floats[at] =
          random.one_in(20) ? value * random.pick({3e4F, 1e5F, 1e6F, 1e7F, not_a_number}) : value;
    }
    return single_node(Convert{}, {Tensor::of({std::ssize(floats)}, floats)},
                       random.quantized_type(random.pick({int8, uint8}), step));
  };
  check_every_row<ConvertKernel>(
      {.cases = 20, .tolerance = {0, 0}}, make_case, {},
      [](const ConvertKernel& row) { return row.kind == ConvertKernel::Kind::quantize; });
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

TEST(UnaryKernels, Casts) {
  check_against_reference("cast", {}, {.cases = 150, .tolerance = {0, 0}}, [](Random& random) {
    const DataType from = random.pick({boolean, uint8, int32, int64, float32, float32});
    const DataType to =
        random.pick({boolean, uint8, int32, int64, from == uint8 ? int32 : float32});
    const Tensor x =
        values(random, {from}, {awkward_extent(random, 300)}, random.pick({2.F, 500.F, 4e9F}),
               {0.F, 0x1p31F, -0x1p31F, 0x1p63F, -0x1p63F, infinity, -infinity, not_a_number});
    return single_node(Cast{}, {x}, {to == from ? (to == int32 ? int64 : int32) : to});
  });
}

}  // namespace
}  // namespace ranvier::test
