// The kernels for groups of a few channels, driven through convolutions.

#include <cstring>
#include <limits>

#include "backends/cpu/kernels/depthwise.h"
#include "kernels/sum_case.h"
#include "ops/conv.h"

namespace ranvier::test {
namespace {

using ops::Conv;

TestGraph narrow_groups_case(const cpu::DepthwiseKernel& kernel, Random& random) {
  const bool is_float = kernel.tile.group == 1;
  const std::size_t size = is_float ? sizeof(float) : 1;
  auto inputs = static_cast<std::int64_t>(kernel.group_channels);
  if (!is_float && inputs == 4 && random.one_in(3)) inputs = 2;
  const auto block = static_cast<std::int64_t>(kernel.block_bytes / size);
  const auto least = static_cast<std::int64_t>(kernel.least_pixel_bytes / size);
  Conv conv{.window = {},
            .groups = std::max(least / inputs, std::int64_t{2}) +
                      random.between(0, 2 * block / inputs + 1)};
  conv.window.padding = random.pick({ops::Padding::given, ops::Padding::same_upper});
  const std::int64_t channels = conv.groups * inputs;
  Shape x{random.between(1, 2)};
  Shape filter{channels};
  const int axes = random.pick({1, 2, 2, 2, 3});
  for (int axis = 0; axis < axes; ++axis) {
    filter.push_back(random.between(1, axes == 3 ? 2 : 4));
    add_axis(random, {random.pick({1, 1, 2, 3}), random.pick({1, 1, 2})}, filter.back(),
             axes == 3 ? 5 : random.pick({3, 10, 30}), conv.window, x);
  }
  x.push_back(channels);
  filter.push_back(inputs);
  std::size_t channel_axis = 0;
  if (random.one_in(4)) {
    conv.layout = Conv::FilterLayout::outputs_last;
    channel_axis = filter.rank() - 1;
    std::swap(filter[0], filter[channel_axis]);
  }
  const WeightZeros zeros = kernel.tile.group == 4
                                ? WeightZeros::none
                                : random.pick({WeightZeros::none, WeightZeros::any});
  return SumCase(random, is_float, zeros, x, filter, channel_axis).open_graph(conv);
}

TEST(Kernels, FloatNarrowGroups) {
  check_every_row<cpu::FloatGroupKernel>({60, sum_tolerance}, narrow_groups_case);
}

TEST(Kernels, IntegerNarrowGroups) {
  check_every_row<cpu::IntegerGroupKernel>({60}, narrow_groups_case);
}

TEST(Kernels, AnInfiniteInputKeepsToItsNarrowGroup) {
  check_every_row<cpu::FloatGroupKernel>({4}, [](const cpu::DepthwiseKernel& row, Random& random) {
    constexpr std::int64_t groups = 9;
    const auto inputs = static_cast<std::int64_t>(row.group_channels);
    Tensor x = random.tensor({}, {1, 3, 5, groups * inputs});
    const float endless = std::numeric_limits<float>::infinity();
    const auto at = static_cast<std::size_t>(random.between(0, x.shape.elements() - 1));
    std::memcpy(&x.bytes[at * sizeof endless], &endless, sizeof endless);
    return single_node(Conv{.window = {{{}, {}}, ops::Padding::same_upper}, .groups = groups},
                       {x, random.tensor({}, {groups * inputs, 3, 3, inputs})}, {}, 1);
  });
}

}  // namespace
}  // namespace ranvier::test
