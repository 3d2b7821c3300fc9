// The depthwise kernels, driven through convolutions.

#include "backends/cpu/kernels/depthwise.h"
#include "kernels/sum_case.h"
#include "ops/conv.h"

namespace ranvier::test {
namespace {

using ops::Conv;

TestGraph depthwise_case(const cpu::DepthwiseKernel& kernel, Random& random) {
  const cpu::DepthwiseTile& tile = kernel.tile;
  const bool is_float = tile.group == 1;
  const auto block = static_cast<std::int64_t>(kernel.block_bytes / (is_float ? 4 : 1));
  const bool is_flat_for_any = kernel.is_flat && tile.size == 0;
  const std::int64_t most = kernel.is_flat && !is_flat_for_any ? block * 6 / 10 : 2 * block + 9;
  const std::int64_t multiplier =
      std::min<std::int64_t>(random.pick({1, 1, 1, 1, 2, 3, 4, 8}), kernel.wants_twins ? 2 : most);
  const auto least_blocks =
      static_cast<std::int64_t>(kernel.least_pixel_bytes / kernel.block_bytes);
  std::int64_t channels = least_blocks == 0 ? awkward_extent(random, most / multiplier)
                                            : block * (least_blocks + random.between(0, 3));
  if (kernel.wants_twins) {
    channels =
        divide_up(random.pick({block / 2, block + random.between(1, block / 2)}), multiplier);
  }

  Conv conv{.window = {},
            .layout = Conv::FilterLayout::outputs_last,
            .groups = channels == 1 ? 0 : channels};
  conv.window.padding = random.pick({ops::Padding::given, ops::Padding::same_upper});
  Shape x{random.between(1, 2)};
  Shape filter{1};
  std::array<ops::WindowAxis, 2> axes;
  do {
    for (ops::WindowAxis& axis : axes)
      axis = {random.between(1, 3), random.pick({1, 1, 1, 2, 3, 6})};
  } while (tile.size != 0 && !kernel.slides_as(axes[0], axes[1]));
  if (kernel.wants_dilation) {
    for (ops::WindowAxis& axis : axes) axis.dilation = random.pick({2, 9});
  }
  if (is_flat_for_any) axes[1].stride = 1;
  const bool is_volume = random.one_in(6);
  const bool reads_one_plane = tile.size != 0 || kernel.wants_dilation || kernel.is_flat;
  if (is_volume) {
    filter.push_back(reads_one_plane ? 1 : random.between(1, 3));
    add_axis(random, {random.between(1, 2), random.between(1, 2)}, filter.back(), 2, conv.window,
             x);
    if (reads_one_plane) conv.window.axes[0].pad_before = conv.window.axes[0].pad_after = 0;
  }
  for (const ops::WindowAxis& axis :
       std::span(axes).first(!reads_one_plane && !is_volume && random.one_in(4) ? 1 : 2)) {
    // A flat kernel takes no single column with a stride down it.
    const bool may_be_one = !is_flat_for_any || axes[0].stride == 1 || &axis == axes.data();
    filter.push_back(tile.size == 0 ? random.between(may_be_one ? 1 : 2, 7) : tile.size);
    add_axis(random, axis, filter.back(),
             is_volume ? 9 : random.pick({3, 10, 22, x.rank() == 2 ? 80 : 3}), conv.window, x);
  }
  x.push_back(channels);
  filter.push_back(channels * multiplier);
  if (random.one_in(4)) {
    conv.layout = Conv::FilterLayout::outputs_first;
    std::swap(filter[0], filter[filter.rank() - 1]);
  }
  WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::any});
  if (tile.group == 4 && kernel.planes != 0) {
    zeros = kernel.planes == 1 ? WeightZeros::none : WeightZeros::within_two_bytes;
  }
  const std::size_t axis = conv.layout == Conv::FilterLayout::outputs_last ? filter.rank() - 1 : 0;
  return SumCase(random, is_float, zeros, x, filter, axis).graph(conv);
}

TEST(Kernels, FloatDepthwise) {
  check_every_row<cpu::FloatDepthwiseKernel>({60, sum_tolerance}, depthwise_case);
}

TEST(Kernels, IntegerDepthwise) {
  check_every_row<cpu::IntegerDepthwiseKernel>({60}, depthwise_case);
}

TEST(Kernels, ALargeImageIsSpreadAFewLinesAtATime) {
  const KernelCheck check{.cases = 30, .tolerance = sum_tolerance, .streamed_bytes = 16 << 10};
  check_against_reference("spread_channels + ", {}, check, [](Random& random) {
    const bool is_float = random.one_in(2);
    const std::int64_t channels = random.between(2, 9);
    const std::int64_t outputs = channels * random.between(2, 4);
    const std::int64_t taps = random.pick({2, 3, 5});
    const ops::WindowAxis axis{random.between(1, 2)};
    const Conv conv{
        {{axis, axis}, ops::Padding::same_upper}, Conv::FilterLayout::outputs_last, {}, channels};
    const std::int64_t width = random.between(20, 40);
    return SumCase(random, is_float, WeightZeros::none,
                   {random.between(1, 2), 20'000 / width / outputs + random.between(0, 5), width,
                    channels},
                   {1, taps, taps, outputs}, 3)
        .open_graph(conv);
  });
}

// Threads share out its positions, whichever way it lies.
TestGraph signal_case(const cpu::DepthwiseKernel& kernel, Random& random) {
  const std::int64_t channels =
      kernel.wants_dilation ? 8 * random.between(16, 20) : 1 + awkward_extent(random, 140);
  const std::size_t along = random.one_in(2) ? 0 : 1;
  const std::int64_t dilation = kernel.wants_dilation ? 3 : random.pick({1, 1, 2, 16});
  Conv conv{.window = {{{1, dilation}, {1, dilation}},
                       random.pick({ops::Padding::given, ops::Padding::same_upper})},
            .layout = Conv::FilterLayout::outputs_last,
            .groups = channels};
  conv.window.axes[along] = {random.between(1, kernel.is_flat ? 1 : 3), dilation,
                             random.between(0, 40), random.between(0, 40)};
  Shape x{random.between(1, 2), 1, 1, channels};
  Shape filter{1, 1, 1, channels};
  filter[1 + along] = random.between(2, 12);
  x[1 + along] = random.between(200, 700);
  return SumCase(random, kernel.tile.group == 1, random.pick({WeightZeros::none, WeightZeros::any}),
                 x, filter, 3)
      .graph(conv);
}

TEST(Kernels, DepthwiseAlongASignal) {
  const auto takes_any_size = [](const auto& row) { return row.tile.size == 0; };
  check_every_row<cpu::FloatDepthwiseKernel>({12, sum_tolerance}, signal_case, {}, takes_any_size);
  check_every_row<cpu::IntegerDepthwiseKernel>({12}, signal_case, {}, takes_any_size);
}

}  // namespace
}  // namespace ranvier::test
