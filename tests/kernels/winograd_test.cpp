// Winograd's kernels, driven through convolutions.

#include "backends/cpu/kernels/winograd.h"
#include "kernels/sum_case.h"
#include "ops/binary.h"
#include "ops/conv.h"

namespace ranvier::test {
namespace {

using ops::Conv;

// The weights are transformed for the declared shape, which a run need not have.
TestGraph winograd_case(const cpu::WinogradKernel& kernel, Random& random) {
  Conv conv{
      .window = {}, .activation = random.pick({ops::Activation::none(), {-1, 2}}), .groups = 1};
  Shape x{random.between(1, 2)};
  Shape filter{random.pick({random.between(90, 140), std::int64_t{96}}), kernel.taps};
  add_axis(random, {}, kernel.taps, 13, conv.window, x);
  if (!random.one_in(5)) {
    filter.push_back(random.one_in(3) ? random.between(1, 3) : kernel.taps);
    add_axis(random, {random.pick({1, 1, 1, 2})}, filter.back(), 13, conv.window, x);
  }
  x.push_back(random.pick({random.between(65, 83), std::int64_t{80}}) +
              (filter.back() == 1 || x.rank() == 2 ? 128 : 0));
  filter.push_back(x.back());

  TestGraph test;
  std::vector<ValueId> operands{test.input(random.tensor({}, x)),
                                test.constant(random.tensor({}, filter))};
  if (!random.one_in(4)) operands.push_back(test.constant(random.tensor({}, {filter[0]})));
  Shape declared = x;
  for (std::size_t axis = 1; axis + 1 < x.rank(); ++axis) declared[axis] = Shape::dynamic;
  test.graph.values[operands[0]].shape = declared;
  ValueId y = test.node(conv, operands, {});
  if (random.one_in(2)) {
    const Shape shape = conv.window.output_shape(x, Conv::taps(filter), filter[0]);
    y = test.node(ops::Binary{ops::Binary::Function::add, ops::Activation::relu()},
                  {y, test.input(random.tensor({}, shape))}, {});
  }
  test.output(y);
  return test;
}

// Sums of up to 2,000 products, whose results are about 15.
TEST(Kernels, FloatWinograd) {
  check_every_row<cpu::FloatWinogradKernel>({12, {4e-4, 1e-5}}, winograd_case);
}

TestGraph conv_of_unknown_shape(Random& random, bool is_float, const Conv& conv, const Shape& x,
                                const Shape& filter) {
  const WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::any});
  return SumCase(random, is_float, zeros, x, filter, 0).open_graph(conv);
}

TestGraph integer_winograd_case(const cpu::WinogradKernel& /*kernel*/, Random& random) {
  Conv conv{.window = {}, .groups = 1};
  Shape x{random.between(1, 2)};
  Shape filter{random.pick({random.between(90, 140), std::int64_t{128}}), 3};
  add_axis(random, {}, 3, 9, conv.window, x);
  if (!random.one_in(5)) {
    filter.push_back(random.one_in(3) ? random.between(2, 3) : 3);
    add_axis(random, {random.pick({1, 1, 1, 2})}, filter.back(), 9, conv.window, x);
  }
  x.push_back(random.pick({random.between(97, 127), std::int64_t{96}}) + (x.rank() == 2 ? 128 : 0));
  filter.push_back(x.back());
  return conv_of_unknown_shape(random, false, conv, x, filter);
}

TEST(Kernels, IntegerWinograd) {
  check_every_row<cpu::IntegerWinogradKernel>({10}, integer_winograd_case, products_of_int16());
}

// The widest layers keep their taps.
TEST(Kernels, IntegerWinogradWhereBytesAreMultiplied) {
  check_every_row<cpu::WordGemmKernel>({10}, [](const cpu::GemmKernel& tile, Random& random) {
    Conv conv{.window = {}, .groups = 1};
    Shape x{random.between(1, 2)};
    for (int axis = 0; axis < 2; ++axis) add_axis(random, {}, 3, 14, conv.window, x);
    x.push_back(random.between(100, 130));
    // A narrow tile only ever takes one panel.
    const std::int64_t outputs = tile.columns < 64 ? 32 : 64 * random.between(1, 4);
    return SumCase(random, false, WeightZeros::none, x, {outputs, 3, 3, x.back()}, 0)
        .open_graph(conv);
  });
}

TestGraph winograd_volume_case(Random& random, bool is_float, std::int64_t taps) {
  Conv conv{.window = {}, .groups = 1};
  Shape x{random.between(1, 2)};
  Shape filter{random.between(90, 110), random.between(1, 3), taps, random.pick({taps, taps - 1})};
  add_axis(random, {random.between(1, 2), random.between(1, 2)}, filter[1], 2, conv.window, x);
  add_axis(random, {}, taps, 5, conv.window, x);
  add_axis(random, {random.pick({1, 1, 2})}, filter[3], 5, conv.window, x);
  x.push_back(random.between(100, 127) / filter[1]);
  filter.push_back(x.back());
  return conv_of_unknown_shape(random, is_float, conv, x, filter);
}

void check_both_kinds(int cases,
                      TestGraph (*make_case)(Random&, bool is_float, std::int64_t taps)) {
  check_every_row<cpu::FloatWinogradKernel>(
      {.cases = cases, .tolerance = {4e-4, 1e-5}, .keeps_to_its_set = true},
      [=](const cpu::WinogradKernel& kernel, Random& random) {
        return make_case(random, true, kernel.taps);
      });
  check_every_row<cpu::IntegerWinogradKernel>(
      {.cases = cases, .keeps_to_its_set = true},
      [=](const cpu::WinogradKernel& kernel, Random& random) {
        return make_case(random, false, kernel.taps);
      });
}

TEST(Kernels, WinogradOverVolumes) { check_both_kinds(4, winograd_volume_case); }

// Long lines, which may be dilated, have taps for several parts, and lie along either axis.
TestGraph winograd_line_case(Random& random, bool is_float, std::int64_t kernel_taps) {
  const std::int64_t form = random.between(0, 2);
  // The last form may be a small image, on which only whole parts are sure to pay.
  const std::int64_t long_taps = form == 2 ? random.pick({3, 6}) : random.pick({3, 7, 8, 11});
  const std::int64_t taps = kernel_taps == 3 ? long_taps : kernel_taps;
  Conv conv{.window = {}, .groups = 1};
  Shape x{random.between(1, 2)};
  Shape filter{random.between(90, 100)};
  const auto add_single_tap = [&](std::int64_t extent) {
    conv.window.axes.emplace_back();
    x.push_back(extent);
    filter.push_back(1);
  };
  if (form == 1) add_single_tap(random.between(1, 2));
  add_axis(random, {1, random.pick({1, 2, 3, 7})}, taps, random.pick({9, 150}), conv.window, x);
  filter.push_back(taps);
  if (form == 2) add_single_tap(1);
  x.push_back(random.between(200, 240) / divide_up(taps, kernel_taps) + 60);
  filter.push_back(x.back());
  return conv_of_unknown_shape(random, is_float, conv, x, filter);
}

TestGraph dilated_winograd_case(Random& random, bool is_float, std::int64_t kernel_taps) {
  Conv conv{.window = {}, .groups = 1};
  Shape x{1};
  const Shape filter{random.between(90, 100),
                     kernel_taps == 3 ? random.pick({3, 3, 6}) : kernel_taps, kernel_taps,
                     random.between(50, 56)};
  add_axis(random, {1, random.between(1, 4)}, filter[1], 14, conv.window, x);
  add_axis(random, {1, random.between(2, 4)}, filter[2], 14, conv.window, x);
  x.push_back(filter.back());
  return conv_of_unknown_shape(random, is_float, conv, x, filter);
}

TEST(Kernels, WinogradOverLongLines) { check_both_kinds(12, winograd_line_case); }

// The stride takes one window across, and that lies in the padding.
TEST(Kernels, WinogradOverAColumnThatOnlyMeetsPadding) {
  check_both_kinds(1, [](Random& random, bool is_float, std::int64_t taps) {
    const Conv conv{.window = {{{}, {2, 1, 1, 0}}}, .groups = 1};
    return conv_of_unknown_shape(random, is_float, conv, {1, 60, 1, 200}, {96, taps, 1, 200});
  });
}

TEST(Kernels, WinogradOverColumnsInPaddedPlanes) {
  check_both_kinds(1, [](Random& random, bool is_float, std::int64_t taps) {
    const Conv conv{.window = {{{1, 1, 1, 1}, {}, {}}}, .groups = 1};
    return conv_of_unknown_shape(random, is_float, conv, {1, 2, 40, 1, 70}, {96, 3, taps, 1, 70});
  });
}

// Whichever way they take. Many are a single pixel wide, or lie mostly in padding.
TEST(Kernels, DeepFiltersOverOddWindows) {
  check_against_reference("", products_of_int16(), {12, {4e-4, 1e-5}}, [](Random& random) {
    Conv conv{.window = {}, .groups = 1};
    Shape x{random.between(1, 2)};
    Shape filter{random.between(40, 70)};
    for (std::int64_t left = random.between(1, 3); left > 0; --left) {
      filter.push_back(left == 3 ? random.between(1, 2) : random.pick({1, 3, 3, 3, 5, 6}));
      const std::int64_t stride = random.one_in(5) ? 2 : 1;
      add_axis(random, {stride, random.pick({1, 1, 2, 4})}, filter.back(),
               left == 3 ? 1 : random.pick({0, 2, 20}), conv.window, x);
    }
    x.push_back(random.between(33, 50));
    filter.push_back(x.back());
    return conv_of_unknown_shape(random, random.one_in(2), conv, x, filter);
  });
}

TEST(Kernels, WinogradOverDilatedImages) { check_both_kinds(5, dilated_winograd_case); }

// A strip would overflow the cache, so it is cut into slabs. The padding may reach beyond one.
TEST(Kernels, WinogradOverWideImages) {
  for (const bool is_float : {true, false}) {
    const KernelCheck check{8, {4e-4, 1e-5}, 64 << 10};
    check_against_reference("+36*", products_of_int16(), check, [=](Random& random) {
      const std::int64_t taps = is_float && random.one_in(4) ? 5 : 3;
      const ops::WindowAxis down{1, random.pick({1, 1, 2}), 2 * taps, random.between(0, 1)};
      const ops::WindowAxis across{1, random.pick({1, 1, 3}), random.pick({0, 1, 1, 260}),
                                   random.pick({0, 1, 1, 260})};
      return conv_of_unknown_shape(random, is_float, {.window = {{down, across}}, .groups = 1},
                                   {1, random.between(2, 5), random.between(400, 700), 48},
                                   {random.between(40, 64), taps, taps, 48});
    });
  }
}

TEST(Kernels, IntegerWinogradToFewChannels) {
  const auto make_case = [](const cpu::WinogradKernel& /*kernel*/, Random& random) {
    return conv_of_unknown_shape(
        random, false, {.window = {{{}, {}}, ops::Padding::same_upper}, .groups = 1},
        {1, random.between(1, 9), random.between(1, 40), 96}, {random.between(17, 47), 3, 3, 96});
  };
  check_every_row<cpu::IntegerWinogradKernel>({8}, make_case, products_of_int16());
}

// Weights of 2 MiB, once transformed. A small image is only transformed down.
TEST(Kernels, IntegerWinogradFromTaps) {
  for (const cpu::IntegerWinogradKernel* row : cpu::kernel_table<cpu::IntegerWinogradKernel>()) {
    if (!host_supports(row->info.isa())) continue;
    cpu::PinnedKernels pinned = products_of_int16();
    pinned.pin(*row);
    for (const bool is_across : {false, true}) {
      const auto make_case = [&](Random& random) {
        const std::int64_t channels = random.between(245, 260);
        SumCase sum(random, false, WeightZeros::none, {1, random.between(3, 7), 6, channels},
                    {random.between(245, 260), 3, 3, channels}, 0);
        const ops::WindowAxis across{is_across ? 1 : 2};
        return sum.open_graph({.window = {{{}, across}}, .groups = 1});
      };
      check_against_reference(is_across ? "_from_taps+36*" : "_from_taps+6*", pinned, {2},
                              make_case);
    }
  }
}

// Each channel adds 9 * 127 * 255 to a sum, so 115 stay below 2^25, and 920 below 2^28.
TEST(Kernels, IntegerWinogradYieldsWhereASumCouldBeTooLarge) {
  const auto check = [](std::int64_t channels, std::int8_t weight, std::string_view kernel) {
    check_against_reference(kernel, products_of_int16(), {1}, [&](Random& random) {
      Tensor x = random.tensor(TensorType::quantized(DataType::uint8, 1, 0), {1, 6, 6, channels});
      Tensor filter =
          random.tensor(TensorType::quantized(DataType::int8, 1, 0), {128, 3, 3, channels});
      std::ranges::fill(x.bytes, std::byte{255});
      std::ranges::fill(filter.bytes, static_cast<std::byte>(weight));
      const float scale = static_cast<float>(channels) * 3000;
      TestGraph test = single_node(Conv{.window = {{{}, {}}}, .groups = 1}, {x, filter},
                                   TensorType::quantized(DataType::uint8, scale, 128), 1);
      test.graph.values[test.graph.inputs[0]].shape.reset();
      return test;
    });
  };
  for (const std::int8_t weight : {std::int8_t{127}, std::int8_t{-127}}) {
    check(115, weight, "+36*");
    check(116, weight, "+6*");
    check(920, weight, "+6*");
    check(921, weight, "q8_gemm");
  }
}

}  // namespace
}  // namespace ranvier::test
