// The matrix and depthwise kernels, driven through the operators that use them.

#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/sifted_gemm.h"
#include "backends/cpu/kernels/thin_gemm.h"
#include "backends/cpu/kernels/winograd.h"
#include "kernels/kernel_check.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/transposed_conv.h"

namespace ranvier::test {
namespace {

using ops::Conv;

// Sums of hundreds of products, each of them up to 1.
constexpr Tolerance sum_tolerance{1e-4, 1e-5};

enum class WeightZeros : std::uint8_t { none, one, any, within_two_bytes };

// The operands of a weighted sum, with scales that spread the results over the output's range.
struct SumCase {
  SumCase(Random& random, bool is_float, WeightZeros zeros, const Shape& x_shape,
          const Shape& weight_shape, std::size_t channel_axis) {
    const std::int64_t channels = weight_shape[channel_axis];
    TensorType x;
    TensorType weights;
    if (!is_float) {
      x = random.quantized_type(random.pick({DataType::int8, DataType::uint8}), 0.5F);
      weights = weight_type(random, zeros, random.one_in(2) ? channels : 1, channel_axis);
      const auto depth = static_cast<float>(weight_shape.elements()) / static_cast<float>(channels);
      // A power of two makes ties, and a tiny scale makes factors above 1.
      const float spread = std::exp2(std::round(std::log2(std::sqrt(depth) * 32)));
      y = random.quantized_type(
          x.dtype, random.pick({spread, spread * random.real(0.5F, 2), spread, 0.01F}));
    }
    activation = random.pick({ops::Activation::none(), ops::Activation::relu(),
                              ops::Activation{-40 * y.scale(), 0.5F + 30 * y.scale()}});
    operands = {random.tensor(x, x_shape), random.tensor(weights, weight_shape)};
    if (!random.one_in(4)) {
      operands.push_back(
          random.tensor({is_float ? DataType::float32 : DataType::int32}, {channels}));
    }
    input_count = random.one_in(5) ? static_cast<std::size_t>(random.between(2, 3)) : 1;
  }

  static TensorType weight_type(Random& random, WeightZeros zeros, std::int64_t scales,
                                std::size_t axis) {
    TensorType type{random.pick({DataType::int8, DataType::uint8}), {{}, {}, axis}};
    const std::int64_t middle = type.dtype == DataType::uint8 ? 128 : 0;
    const auto any_zero = [&] {
      const std::int64_t lowest = zeros == WeightZeros::within_two_bytes ? -127 : -128;
      const std::int64_t offset = random.pick({lowest, std::int64_t{127}, random.between(1, 126)});
      return static_cast<std::int32_t>(middle + (zeros == WeightZeros::none ? 0 : offset));
    };
    const std::int32_t first = any_zero();
    for (std::int64_t index = 0; index < scales; ++index) {
      type.quantization.scales.edit().push_back(random.pick({1.0F, random.real(0.5F, 2)}));
      type.quantization.zero_points.edit().push_back(zeros == WeightZeros::one ? first
                                                                               : any_zero());
    }
    return type;
  }

  template <class Op>
  TestGraph graph(Op op) {
    op.activation = activation;
    TestGraph test = single_node(op, operands, y, input_count);
    // As importers do, declare the shape of weights that arrive at run time.
    if (input_count > 1) test.graph.values[test.graph.inputs[1]].shape = operands[1].shape;
    return test;
  }

  std::vector<Tensor> operands;
  TensorType y;
  ops::Activation activation;
  std::size_t input_count;
};

// Adds an axis to a window, with an input extent that it fits.
void add_axis(Random& random, ops::WindowAxis axis, std::int64_t taps, std::int64_t most_extra,
              ops::Window& window, Shape& x) {
  axis.pad_before = random.between(0, taps);
  axis.pad_after = random.between(0, taps);
  const std::int64_t span = (taps - 1) * axis.dilation + 1;
  if (random.one_in(3)) axis.pad_before = axis.pad_after = 0;
  x.push_back(std::max<std::int64_t>(span - axis.pad_before - axis.pad_after, 1) +
              random.between(0, most_extra));
  window.axes.push_back(axis);
}

TestGraph conv_case(Random& random, bool is_float, WeightZeros zeros, std::int64_t columns,
                    std::int64_t least_depth) {
  Conv conv;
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
    conv.layout = Conv::FilterLayout::outputs_last;
    std::swap(filter[0], filter[filter.rank() - 1]);
  }
  const std::size_t axis = conv.layout == Conv::FilterLayout::outputs_last ? filter.rank() - 1 : 0;
  return SumCase(random, is_float, zeros, x, filter, axis).graph(conv);
}

TestGraph matmul_case(Random& random, bool is_float, WeightZeros zeros, std::int64_t columns,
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

TestGraph product_case(const cpu::GemmKernel& kernel, Random& random) {
  const WeightZeros zeros =
      random.pick({WeightZeros::none, kernel.group == 4 ? WeightZeros::one : WeightZeros::any});
  const auto make = random.one_in(2) ? conv_case : matmul_case;
  return make(random, kernel.group == 1, zeros, static_cast<std::int64_t>(kernel.columns),
              static_cast<std::int64_t>(kernel.span));
}

TestGraph depthwise_case(const cpu::DepthwiseKernel& kernel, Random& random) {
  const cpu::DepthwiseTile& tile = kernel.tile;
  const bool is_float = tile.group == 1;
  const auto block = static_cast<std::int64_t>(kernel.block_bytes / (is_float ? 4 : 1));
  const std::int64_t most = kernel.is_flat ? block * 6 / 10 : 2 * block + 9;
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
  const bool is_volume = random.one_in(6);
  if (is_volume) {
    filter.push_back(tile.size == 0 ? random.between(1, 3) : 1);
    add_axis(random, {random.between(1, 2), random.between(1, 2)}, filter.back(), 2, conv.window,
             x);
    if (tile.size != 0) conv.window.axes[0].pad_before = conv.window.axes[0].pad_after = 0;
  }
  for (const ops::WindowAxis& axis :
       std::span(axes).first(tile.size == 0 && !is_volume && random.one_in(4) ? 1 : 2)) {
    filter.push_back(tile.size == 0 ? random.between(1, 7) : tile.size);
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

// Some ways are only chosen where the CPU cannot multiply bytes.
cpu::PinnedKernels products_of_int16() {
  cpu::PinnedKernels pinned;
  for (const cpu::IntegerGemmKernel* row : cpu::kernel_table<cpu::IntegerGemmKernel>()) {
    if (row->group != 2 || !host_supports(row->info.isa())) continue;
    pinned.pin(*row);
    break;
  }
  return pinned;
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
  SumCase sum(random, false, random.pick({WeightZeros::none, WeightZeros::any}), x, filter, 0);
  sum.input_count = 1;
  TestGraph test = sum.graph(conv);
  test.graph.values[test.graph.inputs[0]].shape.reset();
  return test;
}

TEST(Kernels, IntegerWinograd) {
  check_every_row<cpu::IntegerWinogradKernel>({10}, integer_winograd_case, products_of_int16());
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
  SumCase sum(random, is_float, random.pick({WeightZeros::none, WeightZeros::any}), x, filter, 0);
  sum.input_count = 1;
  TestGraph test = sum.graph(conv);
  test.graph.values[test.graph.inputs[0]].shape.reset();
  return test;
}

TEST(Kernels, WinogradOverVolumes) {
  check_every_row<cpu::FloatWinogradKernel>(
      {4, {4e-4, 1e-5}}, [](const cpu::WinogradKernel& kernel, Random& random) {
        return winograd_volume_case(random, true, kernel.taps);
      });
  check_every_row<cpu::IntegerWinogradKernel>(
      {4},
      [](const cpu::WinogradKernel& kernel, Random& random) {
        return winograd_volume_case(random, false, kernel.taps);
      },
      products_of_int16());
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
        sum.input_count = 1;
        const ops::WindowAxis across{is_across ? 1 : 2};
        TestGraph test = sum.graph(Conv{.window = {{{}, across}}, .groups = 1});
        test.graph.values[test.graph.inputs[0]].shape.reset();
        return test;
      };
      check_against_reference(is_across ? "_from_taps+36*" : "_from_taps+6*", pinned, {2},
                              make_case);
    }
  }
}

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

TEST(Kernels, FloatDepthwise) {
  check_every_row<cpu::FloatDepthwiseKernel>({60, sum_tolerance}, depthwise_case);
}

TEST(Kernels, IntegerDepthwise) {
  check_every_row<cpu::IntegerDepthwiseKernel>({60}, depthwise_case);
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

TEST(TransposedConvStep, JoinsThePhasesOfFewChannels) {
  check_against_reference("deal_phases", {}, {150, sum_tolerance}, [](Random& random) {
    ops::TransposedConv op{
        .window = {{}, random.pick({ops::Padding::given, ops::Padding::same_upper})}};
    Shape x{random.between(1, 2)};
    Shape filter{random.between(1, 12)};
    for (std::size_t axis = 0, axes = random.pick({1U, 2U, 2U}); axis < axes; ++axis) {
      ops::WindowAxis window{random.between(1, axes == 1 ? 20 : 4)};
      x.push_back(random.between(1, 9));
      filter.push_back(window.stride * random.between(1, 2));
      const std::int64_t last = (x.back() - 1) * window.stride + filter.back() - 1;
      window.pad_before = random.between(0, last / 2);
      window.pad_after = random.between(0, last - window.pad_before);
      op.window.axes.push_back(window);
      op.output_padding[axis] = random.pick({0, 0, 1, 5});
    }
    filter.push_back(awkward_extent(random, 20));
    x.push_back(filter.back());
    const WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::one, WeightZeros::any});
    SumCase sum(random, random.one_in(2), zeros, x, filter, 0);
    sum.input_count = 1;
    return sum.graph(op);
  });
}

TestGraph transposed_case(Random& random, bool is_depthwise) {
  using enum ops::Padding;
  ops::TransposedConv op{
      .window = {{}, random.pick({given, given, same_upper, same_lower})},
      .groups = is_depthwise ? 1 + awkward_extent(random, 40) : random.pick({1, 1, 2, 3})};
  Shape x{random.between(1, 2)};
  Shape filter{op.groups * (is_depthwise ? 1 : awkward_extent(random, 20))};
  for (std::size_t axis = 0, axes = random.pick({1U, 2U, 2U, 3U}); axis < axes; ++axis) {
    x.push_back(random.between(1, axes == 3 ? 3 : 7));
    filter.push_back(random.between(1, axes == 3 ? 3 : 5));
    ops::WindowAxis window{random.between(1, 4), random.pick({1, 1, 2, 3, 4})};
    const std::int64_t last =
        (x.back() - 1) * window.stride + (filter.back() - 1) * window.dilation;
    window.pad_before = random.between(0, random.one_in(4) ? last : last / 4);
    window.pad_after = random.between(0, (last - window.pad_before) / 2);
    op.window.axes.push_back(window);
    op.output_padding[axis] = random.pick({0, 0, 1, 5});
  }
  const bool is_float = is_depthwise || random.one_in(3);
  const std::int64_t least_inputs = is_float && op.groups > 1 && filter[0] == op.groups ? 2 : 1;
  filter.push_back(is_depthwise ? 1 : std::max(awkward_extent(random, 20), least_inputs));
  x.push_back(filter.back() * op.groups);
  const WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::one});
  return SumCase(random, is_float, zeros, x, filter, 0).graph(op);
}

TEST(TransposedConvStep, MatchesTheReference) {
  check_against_reference("gemm", {}, {400, sum_tolerance},
                          [](Random& random) { return transposed_case(random, false); });
  check_against_reference("depthwise", {}, {150, sum_tolerance},
                          [](Random& random) { return transposed_case(random, true); });
}

}  // namespace
}  // namespace ranvier::test
