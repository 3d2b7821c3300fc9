#include "backends/cpu/kernels/normalize.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/normalization.h"

namespace ranvier::test {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;

TEST(NormKernels, Floats) {
  check_every_row<FloatNormKernel>({.cases = 24}, [](const FloatNormKernel& row, Random& random) {
    const std::int64_t inner = row.takes_columns ? awkward_extent(random, 50) + 1 : 1;
    const Shape shape{random.pick({1, 3, 20}), awkward_extent(random, 100), inner};
    const Tensor x = values(random, {}, shape, random.pick({1.F, 20.F}),
                            {0.F, random.one_in(4) ? not_a_number : 1});
    const auto parameter = [&] {
      return values(random, {},
                    random.one_in(3) ? Shape{}
                    : inner > 1      ? Shape{inner}
                                     : Shape{shape[1], 1});
    };
    switch (row.norm) {
      case Norm::softmax:
      case Norm::log_softmax:
        return single_node(Softmax{1, random.real(0.1F, 3), row.norm == Norm::log_softmax},
                           {values(random, {}, shape, 20, {-infinity, 300, not_a_number})}, {});
      case Norm::l2:
        return single_node(L2Norm{-2, random.pick({1e-6F, 3.F})}, {x}, {});
      case Norm::local_response:
        return single_node(
            LocalResponseNorm{1, random.pick({0, 2, 5, 20, 1000}), random.real(0.5F, 2),
                              random.real(0, 1), random.pick({0.5F, 0.75F, 1.3F})},
            {x}, {});
      case Norm::moments:
        if (random.one_in(4)) return single_node(MomentNorm{0, 1}, {x}, {});
        return single_node(MomentNorm{1, 1, 0.01F}, {x, parameter(), parameter()}, {}, 3);
      case Norm::recorded:
        break;
    }
    const std::int64_t axis = random.between(0, 1);
    std::vector<Tensor> operands{x};
    for (int more = 0; more < 4; ++more) operands.push_back(random.tensor({}, {shape[axis]}));
    return single_node(BatchNorm{axis, 1.5F}, operands, {}, 5);
  });
}

TEST(NormKernels, LayerNormsOfShortAndLongRows) {
  const auto make_case = [](const FloatNormKernel& /*row*/, Random& random) {
    const Shape row{awkward_extent(random, random.pick({40, 256, 600}))};
    return single_node(MomentNorm{1, 1, 0.01F},
                       {values(random, {}, {awkward_extent(random, 70), row[0]}, 4,
                               {0.F, random.one_in(4) ? not_a_number : 1}),
                        values(random, {}, row), values(random, {}, row)},
                       {});
  };
  check_every_row<FloatNormKernel>({}, make_case, {}, [](const FloatNormKernel& row) {
    return row.norm == Norm::moments && !row.takes_columns;
  });
}

TEST(NormKernels, ABatchNormTakesShortPixelsTogether) {
  check_against_reference("f32_batch_norm_rows", {}, {}, [](Random& random) {
    const std::int64_t channels = awkward_extent(random, 70);
    std::vector<Tensor> operands{
        values(random, {}, {awkward_extent(random, random.pick({20, 900})), channels})};
    for (int more = 0; more < 4; ++more) operands.push_back(random.tensor({}, {channels}));
    return single_node(BatchNorm{1, 1.5F}, operands, {});
  });
}

TEST(NormKernels, LongColumnsGoByStretches) {
  check_every_row<ColumnMomentsKernel>({.cases = 12}, [](const auto& /*row*/, Random& random) {
    const std::int64_t inner = awkward_extent(random, 200) + 1;
    const std::int64_t rows = std::max<std::int64_t>(33'000 / inner, 256) + random.between(0, 99);
    const Tensor x = values(random, {}, {random.between(1, 3), rows, inner},
                            random.pick({1.F, 20.F}), {0.F, random.one_in(6) ? not_a_number : 1});
    if (random.one_in(4)) return single_node(MomentNorm{1, 1}, {x}, {});
    const auto parameter = [&] {
      return values(random, {}, random.one_in(3) ? Shape{} : Shape{inner});
    };
    return single_node(MomentNorm{1, 1, 0.01F}, {x, parameter(), parameter()}, {}, 3);
  });
}

TEST(NormKernels, GroupsOfColumns) {
  check_every_row<ColumnMomentsKernel>({.cases = 30}, [](const auto& /*row*/, Random& random) {
    const std::int64_t group = random.between(2, 20);
    const std::int64_t inner = group * random.between(1, 9);
    const Tensor x =
        values(random, {},
               {random.between(1, 3), random.pick<std::int64_t>({1, 16, 70, 9000 / group}), inner},
               random.pick({1.F, 20.F}), {0.F, random.one_in(6) ? not_a_number : 1});
    const MomentNorm norm{1, 1, 0.01F, group};
    if (random.one_in(4)) return single_node(norm, {x}, {});
    return single_node(norm, {x, values(random, {}, {inner}), values(random, {}, {inner})}, {}, 3);
  });
}

TEST(NormKernels, StretchesWithMeansOfTheirOwnAreJoined) {
  check_against_reference("f32_moments_of_columns", {}, {.cases = 2}, [](Random& random) {
    const Shape shape{2, 700, 70};
    std::vector<float> ramp;
    while (std::ssize(ramp) < shape.elements())
      ramp.push_back(static_cast<float>(ramp.size()) / 1000 + random.real(-1, 1));
    return single_node(MomentNorm{1, 1}, {Tensor::of(shape, ramp)}, {});
  });
}

TEST(NormKernels, ManyShortRowsRunAsColumns) {
  check_against_reference("_columns", {}, {.cases = 30}, [](Random& random) {
    const Tensor x =
        values(random, {}, {random.between(17, 2000), random.between(1, 24)}, 20, {-infinity});
    return single_node(random.one_in(3) ? Operator(L2Norm{}) : Softmax{-1, 1, random.one_in(2)},
                       {x}, {});
  });
}

TEST(NormKernels, ByteL2) {
  check_every_row<ByteL2Kernel>({}, [](const ByteL2Kernel& /*row*/, Random& random) {
    const TensorType type = any_bytes(random);
    const Shape shape{random.between(1, 2), random.pick({1, 3, 20, 70}),
                      awkward_extent(random, random.pick({20, 130, 260, 1200, 9000}))};
    const std::int64_t axis = shape[2] > 1200 ? -1 : random.pick({-1, -1, 1});
    TestGraph test;
    const ValueId x = pass_on(random, test, test.input(random.tensor(type, shape)));
    const ValueId y =
        test.node(L2Norm{.axis = axis}, {x},
                  TensorType::quantized(type.dtype, 1.F / 128, type.dtype == int8 ? 0 : 128));
    test.output(pass_on(random, test, y));
    return test;
  });
}

TestGraph byte_softmax_case(Random& random, const Shape& shape, std::int64_t axis) {
  const TensorType type = any_bytes(random);
  Tensor scores = random.tensor(type, shape);
  // Then every sum is the largest that there is.
  if (random.one_in(10)) std::ranges::fill(scores.bytes, std::byte{77});
  TestGraph test;
  const ValueId x = pass_on(random, test, test.input(scores));
  const bool rescales = random.one_in(2);
  const float scale = rescales ? random.pick({0x1p-20F, 1e-4F, 1.F / 255, 0.3F, 9.F}) : 0x1p-8F;
  const ValueId y =
      test.node(Softmax{axis, random.pick({0.001F, 0.1F, 1.F, 1.F, 500.F}), false, rescales}, {x},
                TensorType::quantized(type.dtype, scale, type.dtype == int8 ? -128 : 0));
  test.output(pass_on(random, test, y));
  return test;
}

TEST(NormKernels, ByteSoftmax) {
  check_every_row<ByteSoftmaxKernel>({}, [](const ByteSoftmaxKernel& /*row*/, Random& random) {
    const std::int64_t last = awkward_extent(random, random.pick({20, 130, 260, 1200, 9000}));
    const std::int64_t axis = last > 1200 ? -1 : random.pick({-1, -1, 1});
    // Many short lines are for the kernel of columns.
    const std::int64_t middle =
        axis == 1 ? (last < 64 ? random.pick({1, 3, 20, 70}) : random.pick({33, 70}))
                  : random.pick({1, 3, 20, last > 32 ? 70 : 31});
    return byte_softmax_case(random, {random.between(1, 2), middle, last}, axis);
  });
}

TEST(NormKernels, ByteSoftmaxOfManyShortLines) {
  check_every_row<ByteSoftmaxColumnsKernel>({}, [](const auto& row, Random& random) {
    const std::int64_t lines = random.between(64, random.pick({130, 3000}));
    if (random.one_in(2))
      return byte_softmax_case(random, {random.between(1, 3), awkward_extent(random, 32), lines},
                               1);
    return byte_softmax_case(
        random, {1, lines, random.between(3, static_cast<std::int64_t>(row.longest_turned))}, -1);
  });
}

TEST(NormKernels, ByteSoftmaxOfManyPairs) {
  check_every_row<ByteSoftmaxKernel>(
      {.cases = 30}, [](const ByteSoftmaxKernel& /*row*/, Random& random) {
        return byte_softmax_case(random, {1, random.between(500, 6000), 2}, -1);
      });
}

}  // namespace
}  // namespace ranvier::test
