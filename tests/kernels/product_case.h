#pragma once

// Random convolutions and matrix products, for a tile of so many columns.

#include "kernels/sum_case.h"

namespace ranvier::test {

inline TestGraph conv_case(Random& random, bool is_float, WeightZeros zeros, std::int64_t columns,
                           std::int64_t least_depth) {
  ops::Conv conv;
  conv.window.padding =
      random.pick({ops::Padding::given, ops::Padding::given, ops::Padding::same_upper});
  const std::int64_t groups = random.one_in(4) ? random.between(2, 3) : 1;
  const std::int64_t group_inputs = std::max({awkward_extent(random, 40), groups, least_depth});
  conv.groups = group_inputs > 1 && random.one_in(4) ? 0 : groups;
  const bool is_pointwise = random.one_in(3);
  Shape x{random.between(1, 2)};
  Shape filter{awkward_extent(random, 2 * columns + 1) * groups};
  const int axes = random.pick({1, 2, 2, 2, 3});
  const int sliding_axes = is_pointwise ? (axes == 3 && random.one_in(2) ? 1 : 0) : axes;
  for (int axis = 0; axis < axes; ++axis) {
    filter.push_back(axis < sliding_axes ? random.between(1, 3) : 1);
    add_axis(random, {random.pick({1, 1, 2, 3}), random.pick({1, 1, 2})}, filter.back(),
             axes == 3 ? 3 : 9, conv.window, x);
    if (axis >= sliding_axes) conv.window.axes.back() = {};
  }
  x.push_back(group_inputs * groups);
  filter.push_back(group_inputs);
  if (random.one_in(4)) {
    conv.layout = ops::Conv::FilterLayout::outputs_last;
    std::swap(filter[0], filter[filter.rank() - 1]);
  }
  const std::size_t axis =
      conv.layout == ops::Conv::FilterLayout::outputs_last ? filter.rank() - 1 : 0;
  return SumCase(random, is_float, zeros, x, filter, axis).graph(conv);
}

inline TestGraph matmul_case(Random& random, bool is_float, WeightZeros zeros, std::int64_t columns,
                             std::int64_t least_depth) {
  const ops::MatMul matmul{.transpose_a = random.one_in(4), .transpose_b = random.one_in(2)};
  const std::int64_t rows = random.one_in(4) ? 1 : random.between(1, random.pick({20, 150}));
  const std::int64_t depth = std::max(awkward_extent(random, 140), least_depth);
  const std::int64_t width = awkward_extent(random, 3 * columns);
  Shape a;
  Shape b;
  for (std::int64_t axis = random.pick({0, 0, 1, 2}); axis > 0; --axis) {
    const std::int64_t batch = random.between(2, 3);
    a.push_back(random.pick<std::int64_t>({batch, batch, 1}));
    b.push_back(random.pick<std::int64_t>({batch, 1}));
  }
  a.push_back(matmul.transpose_a ? depth : rows);
  a.push_back(matmul.transpose_a ? rows : depth);
  b.push_back(matmul.transpose_b ? width : depth);
  b.push_back(matmul.transpose_b ? depth : width);
  return SumCase(random, is_float, zeros, a, b, b.rank() - (matmul.transpose_b ? 2 : 1))
      .graph(matmul);
}

inline TestGraph product_case(const cpu::GemmKernel& kernel, Random& random) {
  const WeightZeros zeros =
      random.pick({WeightZeros::none, kernel.group == 4 ? WeightZeros::one : WeightZeros::any});
  const auto make = random.one_in(2) ? conv_case : matmul_case;
  return make(random, kernel.group == 1, zeros, static_cast<std::int64_t>(kernel.columns),
              static_cast<std::int64_t>(kernel.span));
}

}  // namespace ranvier::test
