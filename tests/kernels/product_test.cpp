// The matrix kernels, driven through the operators that use them.

#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/sifted_gemm.h"
#include "backends/cpu/kernels/thin_gemm.h"
#include "kernels/product_case.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace ranvier::test {
namespace {

using ops::Conv;

// The layer is packed for one row, and a run may still bring several.
TEST(Kernels, ThinLayersOfBytes) {
  const auto make_case = [](Random& random) {
    const WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::one});
    const std::int64_t depth = awkward_extent(random, 300);
    const std::int64_t columns = 31 + awkward_extent(random, 130);
    const bool is_conv = random.one_in(2);
    const std::int64_t batch = random.pick({1, 1, 2, 7});
    Shape x = is_conv ? Shape{batch, 1, 3, depth} : Shape{batch, depth};
    SumCase sum(random, false, zeros, x,
                is_conv ? Shape{columns, 1, 2, depth} : Shape{columns, depth}, 0);
    sum.input_count = 1;
    TestGraph test = is_conv ? sum.graph(Conv{.window = {{{}, {}}}, .groups = 1})
                             : sum.graph(ops::MatMul{.transpose_b = true});
    x[0] = Shape::dynamic;
    test.graph.values[test.graph.inputs[0]].shape = x;
    return test;
  };
  for (const cpu::ThinGemmKernel* row : cpu::kernel_table<cpu::ThinGemmKernel>()) {
    if (row->group != 4 || !host_supports(row->info.isa())) continue;
    cpu::PinnedKernels pinned = products_of_int16();
    pinned.pin(*row);
    check_against_reference(row->info.name(), pinned, {40}, make_case);
  }
}

// Brings all but one in `rarity` of the bytes within `reach` of a centre for their channel.
void calm_down(Tensor& x, Random& random, int reach, int rarity) {
  std::vector<std::int64_t> centres(static_cast<std::size_t>(x.shape.back()));
  for (std::int64_t& centre : centres) centre = random.between(0, 255);
  const int sign = x.type.dtype == DataType::int8 ? 128 : 0;
  for (std::size_t at = 0; at < x.bytes.size(); ++at) {
    if (random.one_in(rarity)) continue;
    const std::int64_t value = centres[at % centres.size()] + random.between(-reach, reach);
    x.bytes[at] = static_cast<std::byte>(std::clamp<std::int64_t>(value, 0, 255) ^ sign);
  }
}

// Within 25, two lanes pass together, and within 70 one does. Plain noise has too much to set
// aside, so those cases take the way of int16.
TEST(Kernels, SiftedProducts) {
  check_every_row<cpu::SiftedGemmKernel>({300}, [](const cpu::GemmKernel& kernel, Random& random) {
    for (;;) {
      TestGraph test = product_case(kernel, random);
      const Node& node = test.graph.nodes[0];
      const Conv* conv = node.op.as<Conv>();
      const std::size_t down = conv != nullptr && conv->window.axes.size() == 3 ? 1 : 0;
      const bool may_be_winograds = conv != nullptr && conv->window.axes[down].stride == 1 &&
                                    (*test.graph.values[node.inputs[1]].shape)[1 + down] == 3;
      if (may_be_winograds) continue;
      calm_down(test.inputs[0], random, random.pick({25, 70}), random.pick({1, 30, 100, 1000}));
      return test;
    }
  });
}

// Raw sums show an error of 1. Each row has a few operands that share an int16, on the edge of what
// the largest weights allow. In some cases, the first rows make the sifting stop joining lanes.
TEST(Kernels, SiftingSetsAsideEveryPairThatCouldSaturate) {
  check_every_row<cpu::SiftedGemmKernel>({40}, [](const cpu::GemmKernel& /*row*/, Random& random) {
    constexpr std::int64_t rows = 150;
    constexpr std::int64_t depth = 90;
    const auto zero = static_cast<std::int32_t>(random.between(0, 255));
    Tensor x = random.tensor(TensorType::quantized(DataType::uint8, 1, zero), {rows, depth});
    const std::int64_t centre = zero % 8 + 8 * random.between(3, 27);
    std::ranges::fill(x.bytes, static_cast<std::byte>(centre));
    const auto move = [&](std::int64_t row, std::int64_t at, std::int64_t distance) {
      x.bytes[static_cast<std::size_t>(row * depth + at)] =
          static_cast<std::byte>(std::clamp<std::int64_t>(centre + distance, 0, 255));
    };
    const std::int64_t loud_rows = random.pick({0, 4});
    for (std::int64_t at = 0; at < loud_rows * depth; ++at) move(0, at, centre < 128 ? 40 : -40);
    for (std::int64_t row = loud_rows; row < rows; ++row) {
      const std::int64_t sign = random.pick({-1, 1});
      const std::int64_t first = 8 * random.between(0, depth / 8 - 1) + random.pick({0, 2});
      std::int64_t left = random.between(126, 130);
      for (const std::int64_t at : {first, first + 1, first + 4}) {
        const std::int64_t part =
            random.pick({left, left / 2, std::int64_t{0}, random.between(-20, left)});
        move(row, at, sign * part);
        left -= part;
      }
      move(row, first + 5, sign * left);
    }
    Tensor weights = random.tensor(TensorType::quantized(DataType::int8, 1, 0), {depth, 16});
    for (std::byte& weight : weights.bytes)
      weight = static_cast<std::byte>(random.pick({-128, 127, 127}));
    return single_node(ops::MatMul{}, {x, weights}, {DataType::int32});
  });
}

// Arm rounds small sums another way. These reach to either side of both limits for that, since the
// first pixel has the inputs that make the highest sum, and the last those for the lowest.
TEST(Kernels, SumsAtTheLimitsOfSmallOnes) {
  const auto make_case = [](bool is_depthwise, Random& random) {
    constexpr std::int64_t channels = 16;
    constexpr std::int32_t span = 9 * 127 * 255;
    const std::int32_t reach = random.pick({span, 1 << 21, 1 << 22, 1 << 22}) +
                               static_cast<std::int32_t>(random.between(0, 4)) * 20000 - 1;
    const float result = random.pick({100.0F, 200.0F, 32766.0F, 32768.0F, 33000.0F, 65600.0F});
    Tensor x = random.tensor(TensorType::quantized(DataType::uint8, 1, 0),
                             is_depthwise ? Shape{1, 9, 3, channels} : Shape{1, 9, 3, 1});
    const auto third = static_cast<std::ptrdiff_t>(x.bytes.size() / 3);
    std::fill_n(x.bytes.begin(), third, std::byte{255});
    std::fill_n(x.bytes.rbegin(), third, std::byte{0});
    Tensor filter =
        random.tensor(TensorType::quantized(DataType::int8, 1, 0),
                      is_depthwise ? Shape{1, 3, 3, channels} : Shape{channels, 3, 3, 1});
    std::ranges::fill(filter.bytes, std::byte{127});
    const std::vector<std::int32_t> biases(channels, random.pick({reach - span, -reach}));
    const Conv conv{.window = {{{}, {}}},
                    .layout = is_depthwise ? Conv::FilterLayout::outputs_last : Conv{}.layout,
                    .groups = is_depthwise ? channels : 1};
    return single_node(conv, {x, filter, Tensor::of({channels}, biases)},
                       TensorType::quantized(DataType::uint8, static_cast<float>(reach) / result,
                                             random.pick({0, 131})));
  };
  check_against_reference("q8_gemm", {}, {300},
                          [&](Random& random) { return make_case(false, random); });
  check_against_reference("q8_depthwise", {}, {300},
                          [&](Random& random) { return make_case(true, random); });
}

TEST(Kernels, AnInfiniteOperandStaysInfiniteWhereSpansOverlap) {
  check_every_row<cpu::FloatGemmKernel>({4}, [](const cpu::GemmKernel& kernel, Random& random) {
    const auto depth = static_cast<std::int64_t>(kernel.span + 1);
    Tensor x = random.tensor({}, {2, depth});
    const float endless = std::numeric_limits<float>::infinity();
    std::memcpy(&x.bytes[sizeof endless], &endless, sizeof endless);
    return single_node(ops::MatMul{}, {x, random.tensor({}, {depth, 3})}, {}, 1);
  });
}

TEST(Kernels, FloatGemm) {
  check_every_row<cpu::FloatGemmKernel>({60, sum_tolerance}, product_case);
}

// Operands that bfloat16 holds exactly leave only the rounding of the sums.
TestGraph bf16_case(Random& random) {
  const auto short_floats = [&](const Shape& shape) {
    Tensor tensor = random.tensor({}, shape);
    for (std::size_t at = 0; at < tensor.bytes.size(); at += 4)
      std::memset(&tensor.bytes[at], 0, 2);
    return tensor;
  };
  const std::int64_t channels = 2 * awkward_extent(random, 40);
  const std::int64_t outputs = 31 + awkward_extent(random, 100);
  const std::int64_t taps = random.between(1, 2);
  const Conv conv{.window = {{{}, {}}, ops::Padding::same_upper}, .groups = 1};
  return single_node(conv,
                     {short_floats({1, random.between(1, 9), random.between(1, 9), channels}),
                      short_floats({outputs, taps, taps, channels}), random.tensor({}, {outputs})},
                     {}, 1);
}

// 1 + 3/256 lies halfway between two bfloat16, and goes to the even one, 1 + 4/256.
TEST(Kernels, Bf16RoundsToTheNearestAndOnlyOnRequest) {
  const Tensor x = Tensor::of<float>({1, 2}, {1 + 3.0F / 256, 0});
  const TestGraph test =
      single_node(ops::MatMul{}, {x, Tensor::of<float>({2, 32}, std::vector<float>(64, 1))}, {}, 1);
  EXPECT_EQ(test.run({.backend = "cpu", .isa = "generic", .bf16 = true})[0].as_doubles()[0],
            1 + 4.0 / 256);
  EXPECT_EQ(test.run({.backend = "cpu", .isa = "generic"})[0].as_doubles()[0], 1 + 3.0 / 256);
}

TEST(Kernels, Bf16Gemm) {
  using enum cpu::KernelSet;
  std::vector<const cpu::Bf16GemmKernel*> rows;
  cpu::append_kernel_rows<cpu::Bf16GemmKernel, generic>(rows);
#if defined(__x86_64__)
  cpu::append_kernel_rows<cpu::Bf16GemmKernel, emulated512vnni>(rows);
#endif
  const KernelCheck check{.cases = 20, .tolerance = sum_tolerance, .bf16 = true};
  for (const cpu::Bf16GemmKernel* row : rows) {
    cpu::PinnedKernels pinned;
    pinned.pin(*row);
    // Portable rows only stand in for portable ones.
    pinned.pin(cpu::kernel_rows<cpu::FloatGemmKernel, generic>().front());
    check_against_reference(row->info.name(), pinned, check, bf16_case);
  }
  // The generic set models the instruction, also where it is all that a CPU can run.
  const bool rounds = cpu::has_bf16_instructions() || host_isas().back() == Isa::generic;
  check_against_reference(rounds ? "bf16_gemm" : "f32_gemm", {}, check, bf16_case);
}

TEST(Kernels, IntegerGemm) { check_every_row<cpu::IntegerGemmKernel>({80}, product_case); }

TEST(Kernels, NarrowIntegerGemm) {
  check_every_row<cpu::NarrowGemmKernel>(
      {150}, [](const cpu::NarrowGemmKernel& row, Random& random) {
        const auto most = static_cast<std::int64_t>(row.most_outputs);
        for (;;) {
          const auto make = random.one_in(2) ? conv_case : matmul_case;
          TestGraph test =
              make(random, false, random.pick({WeightZeros::none, WeightZeros::one}), most / 2, 1);
          if (test.run({"reference"})[0].shape.back() <= most) return test;
        }
      });
}

// With no kernel pinned, a product mixes tiles of several widths, and may fall back to another set.
TEST(Kernels, ProductsWithTheirOwnChoiceOfTiles) {
  check_against_reference("_gemm_", {}, {120, sum_tolerance}, [](Random& random) {
    const auto make = random.one_in(2) ? conv_case : matmul_case;
    const bool is_float = random.one_in(3);
    return make(random, is_float,
                random.pick({WeightZeros::none, WeightZeros::one, WeightZeros::any}),
                random.pick({8, 64}), 1);
  });
}

TEST(Kernels, ASingleRowOfFloatsMeetsSeveralPanelsAtOnce) {
  check_every_row<cpu::FloatGemmKernel>(
      {6, sum_tolerance}, [](const cpu::GemmKernel& kernel, Random& random) {
        const std::int64_t taps = random.between(1, 3);
        const std::int64_t channels = 16 + awkward_extent(random, 30);
        const auto columns = static_cast<std::int64_t>(kernel.columns);
        return SumCase(random, true, WeightZeros::none, {1, taps, taps, channels},
                       {random.between(4 * columns - 1, 9 * columns), taps, taps, channels}, 0)
            .graph(Conv{.window = {{{}, {}}}, .groups = 1});
      });
}

// More threads leave each fewer panels than it could join, and so take the other way.
TEST(Kernels, ADeepRowOfFloatsDoesSoInEachBlock) {
  check_every_row<cpu::FloatGemmKernel>(
      {4, {1e-3, 1e-5}},
      [](const cpu::GemmKernel& kernel, Random& random) {
        const auto columns = static_cast<std::int64_t>(kernel.columns);
        const std::int64_t depth = random.between(1025, 1700);
        return SumCase(random, true, WeightZeros::none, {1, depth},
                       {random.between(4 * columns, 9 * columns), depth}, 0)
            .graph(ops::MatMul{.transpose_b = true});
      },
      {}, [](const cpu::FloatGemmKernel& row) { return row.run_row != nullptr; });
}

// Short signals that lie either way, and windows as high as their images, or nearly.
TEST(Kernels, SmallImagesOfABatchShareTiles) {
  check_against_reference("_gemm_", {}, {200, sum_tolerance}, [](Random& random) {
    const std::int64_t groups = random.pick({1, 1, 2});
    const std::int64_t inputs = random.between(2, 7);
    const std::int64_t lines = random.pick({1, 1, 2, 4});
    const std::int64_t taps = random.pick({1, 2, 4});
    const ops::WindowAxis along{random.between(1, 3), random.between(1, 2), random.between(0, 2),
                                random.between(0, 2)};
    const std::int64_t length = (taps - 1) * along.dilation + random.between(1, 9);
    const ops::WindowAxis down{2, 1, random.pick({0, 0, 0, 1}), 0};
    const std::int64_t height = lines + random.pick({0, 0, 1});
    const bool stands = random.one_in(3);
    const auto shape = [&](std::int64_t count, std::int64_t y, std::int64_t x, std::int64_t depth) {
      return Shape{count, stands ? x : y, stands ? y : x, depth};
    };
    const Conv conv{.window = {{stands ? along : down, stands ? down : along}}, .groups = groups};
    return SumCase(random, random.one_in(2), random.pick({WeightZeros::none, WeightZeros::one}),
                   shape(random.between(2, 40), height, length, groups * inputs),
                   shape(groups * random.between(9, 40), lines, taps, inputs), 0)
        .graph(conv);
  });
}

// The way is chosen for an image of typical size, which a run need not have.
TEST(Kernels, TapsThatMeetPaddingAreLeftOut) {
  check_against_reference("trimmed+", {}, {30, sum_tolerance}, [](Random& random) {
    Conv conv{.window = {{}, random.pick({ops::Padding::given, ops::Padding::same_lower})},
              .groups = 1};
    Shape x{random.between(1, 2)};
    Shape filter{awkward_extent(random, 70)};
    for (int axis = 0; axis < 2; ++axis) {
      const std::int64_t dilation = random.between(18, 24);
      filter.push_back(random.pick({3, 3, 4}));
      conv.window.axes.push_back(
          {random.pick({1, 1, 2, 3}), dilation, dilation + random.between(0, 30), 2 * dilation});
      x.push_back(random.between(1, 30));
    }
    x.push_back(random.between(32, 37));
    filter.push_back(x.back());
    return SumCase(random, true, WeightZeros::none, x, filter, 0).open_graph(conv);
  });
}

TEST(Kernels, DeepFloatProductsAreSummedInBlocks) {
  check_against_reference("f32_gemm", {}, {12, {1e-3, 1e-5}}, [](Random& random) {
    const std::int64_t taps = random.between(2, 4);
    const std::int64_t channels =
        random.between(1100, 1700) / random.pick({std::int64_t{1}, taps * taps});
    const ops::WindowAxis axis{2, random.between(1, 2)};
    return SumCase(random, true, WeightZeros::none, {1, 9, 9, channels},
                   {random.between(25, 70), taps, taps, channels}, 0)
        .graph(Conv{.window = {{axis, axis}}, .groups = 1});
  });
}

}  // namespace
}  // namespace ranvier::test
