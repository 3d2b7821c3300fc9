#include "backends/cpu/kernels/fold.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace ranvier::test {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;

TestGraph pool_case(Random& random, Fold fold, const TensorType& type) {
  Pool pool{fold == Fold::max   ? Pool::Function::max
            : fold == Fold::sum ? Pool::Function::average
                                : Pool::Function::l2,
            {{}, random.pick({Padding::given, Padding::same_upper, Padding::same_lower})},
            {},
            any_activation(random),
            random.one_in(3)};
  Shape shape{random.between(1, 2)};
  const std::int64_t axes = random.between(1, 3);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    // A long window on one axis passes the limits of 16-bit sums and of dividing by a factor.
    const bool is_long = axes == 1 && random.one_in(2);
    const std::int64_t taps = is_long ? random.pick({257, 600, 2048, 2500}) : random.between(1, 4);
    const WindowAxis sliding{is_long ? 900 : random.between(1, 3), random.pick({1, 1, 1, 2}),
                             random.between(0, 3), random.between(0, 3)};
    pool.taps.push_back(taps);
    pool.window.axes.push_back(sliding);
    shape.push_back((taps - 1) * sliding.dilation + random.between(1, 12 / axes));
  }
  if (axes == 2 && random.one_in(2))
    pool.taps[0] = pool.taps[1] = std::min(pool.taps[0], pool.taps[1]);
  shape.push_back(awkward_extent(random, pool.taps[0] > 4 ? 20 : 270 / axes));
  return single_node(pool, {values(random, type, shape, 4, {infinity, not_a_number})}, type);
}

TestGraph reduce_case(Random& random, const FoldKernel& row, TensorType type) {
  using enum Reduce::Function;
  Shape shape = random.one_in(8) ? Shape{700, 300} : any_shape(random, 5);
  shape[shape.rank() - 1] += 1;
  if (random.one_in(6)) shape[shape.rank() - 1] = 2;
  std::vector<std::int32_t> axes;
  for (std::size_t axis = 0; axis + 1 < shape.rank(); ++axis) {
    if (random.one_in(2)) axes.push_back(static_cast<std::int32_t>(axis));
  }
  if (row.joins_cell) axes.push_back(-1);
  // With another axis empty, the last one would not decide the kernel.
  if (!axes.empty() && random.one_in(15)) shape[resolve_axis(axes.back(), shape.rank())] = 0;
  // Many short rows would be turned into columns.
  Reduce::Axes reduced;
  for (const std::int32_t axis : axes) reduced.set(resolve_axis(axis, shape.rank()));
  const Lines lines = Reduce::lines(shape, reduced).value_or(Lines{});
  if (row.joins_cell && lines.outer >= 64 &&
      (row.takes_floats ? lines.extent > 2 && lines.extent < 8 : lines.extent <= 16))
    shape[shape.rank() - 1] += 16;
  auto function = row.fold == Fold::sum   ? random.pick({mean, sum})
                  : row.fold == Fold::max ? max
                                          : min;
  Tensor x = values(random, type, shape, function == sum ? 0.02F : 1, {-infinity, not_a_number});
  if (row.fold == Fold::sum && !row.takes_floats) type = bytes_of(random, type.dtype);
  if (row.fold != Fold::sum && !row.takes_floats && random.one_in(3)) {
    function = row.fold == Fold::max ? any : all;
    type = x.type = {boolean};
    for (std::byte& byte : x.bytes)
      byte = random.one_in(20) == (function == any) ? byte : std::byte{};
  }
  return single_node(Reduce{function, random.one_in(2)}, {x, Tensor::of({std::ssize(axes)}, axes)},
                     type);
}

TEST(FoldKernels, PoolsAndReductions) {
  check_every_row<FoldKernel>({.cases = 50}, [](const FoldKernel& row, Random& random) {
    const TensorType type = row.takes_floats ? TensorType{} : any_bytes(random);
    const bool can_pool = !row.joins_cell && row.fold != Fold::min;
    return row.fold == Fold::root_of_squares || (can_pool && random.one_in(2))
               ? pool_case(random, row.fold, type)
               : reduce_case(random, row, type);
  });
}

// Those of floats, and maxima, fold their lines first. Few rows make threads share the channels.
TEST(FoldKernels, WindowsThatOverlapWidely) {
  check_against_reference("_of_cells", {}, {.cases = 40}, [](Random& random) {
    const TensorType type = random.one_in(2) ? TensorType{} : any_bytes(random);
    const std::int64_t taps = random.pick({5, 6, 9, 13});
    const WindowAxis axis{1, random.pick({1, 1, 2}), random.between(0, taps),
                          random.between(0, taps)};
    const Pool pool{random.pick({Pool::Function::max, Pool::Function::average}),
                    {{axis, axis}, random.pick({Padding::given, Padding::same_upper})},
                    {taps, taps},
                    any_activation(random),
                    random.one_in(3)};
    const std::int64_t span = (taps - 1) * axis.dilation + 1;
    const Shape shape{1, span + random.pick({0, 3}), span + random.between(10, 20),
                      awkward_extent(random, 270)};
    return single_node(pool, {values(random, type, shape, 1, {infinity, not_a_number})}, type);
  });
}

// Threads share out its positions, whichever way it lies.
TEST(FoldKernels, PoolsOfASignal) {
  check_against_reference("_of_cells", {}, {.cases = 40}, [](Random& random) {
    const TensorType type = random.one_in(2) ? TensorType{} : any_bytes(random);
    const std::size_t along = random.one_in(2) ? 0 : 1;
    Pool pool{random.pick({Pool::Function::max, Pool::Function::average}),
              {{{random.between(1, 2)}, {random.between(1, 2)}},
               random.pick({Padding::given, Padding::same_upper})},
              {1, 1},
              any_activation(random),
              random.one_in(3)};
    pool.taps[along] = random.pick({2, 3, 17, 30});
    pool.window.axes[along] = {random.between(1, 3), random.pick({1, 1, 2}), random.between(0, 12),
                               random.between(0, 12)};
    Shape shape{random.between(1, 2), 1, 1, awkward_extent(random, 150)};
    shape[1 + along] = random.between(60, 900);
    return single_node(pool, {values(random, type, shape, 1, {infinity, not_a_number})}, type);
  });
}

TEST(FoldKernels, ManyShortRows) {
  const auto make_case = [](const FoldKernel& row, Random& random) {
    using enum Reduce::Function;
    const TensorType type = row.takes_floats ? TensorType{} : any_bytes(random);
    const Shape shape{63 + awkward_extent(random, random.pick({600, 9000})),
                      row.takes_floats ? random.between(3, 7) : random.between(2, 16)};
    const bool sums = row.fold == Fold::sum;
    return single_node(
        Reduce{sums                    ? random.pick({mean, sum})
               : row.fold == Fold::max ? max
                                       : min},
        {values(random, type, shape, 1, {infinity, not_a_number}), Tensor::of({}, std::vector{1})},
        sums && !row.takes_floats ? bytes_of(random, type.dtype) : type);
  };
  check_every_row<FoldKernel>({.cases = 12}, make_case, {}, [](const FoldKernel& row) {
    return !row.joins_cell && row.fold != Fold::root_of_squares;
  });
}

TEST(FoldKernels, IntegersAndProducts) {
  check_against_reference(
      "reduce_generic", {}, {.cases = 200, .tolerance = {0, 2e-7}}, [](Random& random) {
        using enum Reduce::Function;
        const TensorType type = random.pick({TensorType{}, TensorType{int32}, TensorType{int64},
                                             TensorType::quantized(int16, 1, 0)});
        const Shape shape{random.pick({1, 3, 40}), random.between(1, 3), awkward_extent(random, 90),
                          random.one_in(2) ? 1 : awkward_extent(random, 70)};
        Tensor x = random.tensor(type, shape);
        if (type.dtype == float32) {
          std::vector<float> factors = x.values<float>();
          for (float& factor : factors) factor = std::copysign(std::exp2(factor), factor);
          x = Tensor::of(shape, factors);
        }
        // Even factors would soon leave nothing but zero.
        for (std::size_t at = 0; at < x.bytes.size(); at += size_of(type.dtype))
          x.bytes[at] |= std::byte{1};
        const auto function = type.dtype == float32 ? product
                              : type.dtype == int16 ? min
                                                    : random.pick({sum, product, min, max});
        const auto axes = random.pick<std::vector<std::int32_t>>({{2}, {1, 2}, {0}, {-1}, {}});
        return single_node(Reduce{function, random.one_in(2)},
                           {x, Tensor::of({std::ssize(axes)}, axes)}, type);
      });
}

TEST(FoldKernels, LongSumsOverPixels) {
  const auto make_case = [](const FoldKernel& row, Random& random) {
    const Shape shape{random.pick({1, 1, 2, 3}), random.between(20, 45), random.between(40, 70),
                      random.pick({0, 40}) + 1 + awkward_extent(random, 100)};
    const TensorType type = row.takes_floats ? TensorType{} : any_bytes(random);
    const Tensor x = values(random, type, shape, 0.02F, {});
    if (random.one_in(2)) {
      const Pool whole{
          Pool::Function::average, {{{}, {}}}, {shape[1], shape[2]}, any_activation(random)};
      return single_node(whole, {x}, type);
    }
    const auto axes = random.one_in(3)   ? std::vector{0, 1, 2}
                      : random.one_in(3) ? std::vector{0, 1}
                                         : std::vector{1, 2};
    return single_node(
        Reduce{random.pick({Reduce::Function::mean, Reduce::Function::sum}), random.one_in(2)},
        {x, Tensor::of({std::ssize(axes)}, axes)}, type);
  };
  check_every_row<FoldKernel>({.cases = 16}, make_case, {},
                              [](const FoldKernel& row) { return row.sum_stretch != nullptr; });
}

}  // namespace
}  // namespace ranvier::test
