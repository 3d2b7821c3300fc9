// Kernels take shortcuts to the reference loops' roundings. Random operands seldom come near enough
// to a tie to show a wrong one, so these are made to.

#include <cmath>

#include "backends/cpu/kernels/binary.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/gemm.h"
#include "kernels/kernel_check.h"
#include "ops/binary.h"
#include "ops/conv.h"

namespace ranvier::test {
namespace {

TensorType unsigned_bytes(float scale, std::int64_t zero_point) {
  return {DataType::uint8, {{scale}, {static_cast<std::int32_t>(zero_point)}, 0}};
}

Tensor bytes_of_type(const TensorType& type, const Shape& shape,
                     const std::function<std::int64_t(std::int64_t)>& element) {
  std::vector<std::uint8_t> elements;
  elements.reserve(static_cast<std::size_t>(shape.elements()));
  for (std::int64_t at = 0; at < shape.elements(); ++at)
    elements.push_back(static_cast<std::uint8_t>(element(at)));
  Tensor tensor = Tensor::of(shape, elements);
  tensor.type = type;
  return tensor;
}

// Each channel has one weight of 1, and a bias at which its result changes. The pixels of a line
// then give the sums on either side of that.
TestGraph sums_at_ties(Random& random, ops::Conv conv, const Shape& filter, std::int64_t inputs) {
  constexpr std::int64_t pixels = 13;
  const std::int64_t channels = filter[0];
  const std::int64_t depth = filter.elements(1, filter.rank());
  const std::int64_t zero = random.pick({std::int64_t{0}, random.between(0, 255)});
  const auto shift = static_cast<int>(random.pick({random.between(0, 20), random.between(12, 16)}));
  TensorType weights{DataType::int8, {{}, {}, 0}};
  std::vector<std::int32_t> biases;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    weights.quantization.scales.edit().push_back(std::ldexp(
        random.pick({0.5F, 0.75F, random.real(0.5F, 0.99F), random.real(0.5F, 0.99F)}), -shift));
    weights.quantization.zero_points.edit().push_back(0);
  }
  // Two scales that nearly cancel give the multipliers all of their 31 bits.
  const float x_scale = random.real(1, 2);
  const float y_scale = random.one_in(3) ? x_scale : x_scale * random.real(0.99F, 1);
  for (const float scale : weights.quantization.scales) {
    const double tie = static_cast<double>(random.between(-1, 255) - zero) + 0.5;
    biases.push_back(static_cast<std::int32_t>(tie / (double{x_scale} * scale / y_scale)));
  }
  const std::int64_t stride = conv.window.axes.back().stride;
  const Shape x{1, filter[1], (pixels - 1) * stride + filter[2], inputs};
  return single_node(
      conv,
      {bytes_of_type(unsigned_bytes(x_scale, pixels / 2), x,
                     [&](std::int64_t at) { return at / inputs / stride; }),
       bytes_of_type(weights, filter, [&](std::int64_t at) { return at % depth == 0 ? 1 : 0; }),
       Tensor::of({channels}, biases)},
      unsigned_bytes(y_scale, zero));
}

TEST(Rounding, ProductsAtTies) {
  check_every_row<cpu::IntegerGemmKernel>({}, [](const cpu::GemmKernel& /*row*/, Random& random) {
    return sums_at_ties(random, {.window = {{{}, {}}}, .groups = 1}, {192, 1, 1, 4}, 4);
  });
}

// See `sum_raiser`. The weights are as large as can be, so the pixels take each sum across a bound.
TEST(Rounding, ProductsAroundTheBoundsOfRaisedSums) {
  check_every_row<cpu::IntegerGemmKernel>({120}, [](const cpu::GemmKernel& /*row*/,
                                                    Random& random) {
    constexpr std::int64_t pixels = 18;
    constexpr std::int64_t channels = 64;
    const std::int64_t depth = random.pick({4, 260, 260});
    const std::int32_t weight_zero = random.pick({0, 128});
    const std::int64_t reach = depth * 255 * (255 - weight_zero);
    const auto [bound, shift] = random.pick({std::pair{1 << 23, random.between(14, 17)},
                                             std::pair{1 << 26, random.between(0, 1)},
                                             std::pair{INT32_MIN, random.between(0, 16)}});
    const std::int64_t margin = reach * random.between(0, 5) / 4;
    const auto bias = static_cast<std::int32_t>(bound < 0 ? bound + margin : bound - margin);
    const float factor = std::ldexp(random.real(0.5F, 0.99F), -static_cast<int>(shift));
    return single_node(ops::Conv{.window = {{{}, {}}}, .groups = 1},
                       {bytes_of_type(unsigned_bytes(1, 0), {1, 1, pixels, depth},
                                      [&](std::int64_t at) { return at / depth * 15; }),
                        bytes_of_type(unsigned_bytes(factor, weight_zero), {channels, 1, 1, depth},
                                      [&](std::int64_t at) { return at / depth % 2 * 255; }),
                        Tensor::of({channels}, std::vector<std::int32_t>(channels, bias))},
                       unsigned_bytes(1, 0));
  });
}

TEST(Rounding, DepthwiseSumsAtTies) {
  check_every_row<cpu::IntegerDepthwiseKernel>({.cases = 30}, [](const cpu::DepthwiseKernel& row,
                                                                 Random& random) {
    const std::int64_t channels = row.is_flat ? 8 : row.wants_twins ? 48 : 128;
    const std::int64_t size = std::max(row.tile.size, 1);
    const ops::WindowAxis axis{std::max(row.tile.stride, 1)};
    TestGraph test = sums_at_ties(random, {.window = {{axis, axis}}, .groups = channels},
                                  {channels, size, size, 1}, channels);
    if (row.planes == 2) {
      // The first channel's weights become 9-bit ones.
      test.graph.values[test.graph.nodes[0].inputs[1]].type.quantization.zero_points.edit()[0] = 1;
    }
    return test;
  });
}

TEST(Rounding, SumsOfNarrowGroupsAtTies) {
  check_every_row<cpu::IntegerGroupKernel>(
      {.cases = 30}, [](const cpu::DepthwiseKernel& row, Random& random) {
        const auto inputs = static_cast<std::int64_t>(row.group_channels);
        return sums_at_ties(random, {.window = {{{}, {}}}, .groups = 128 / inputs},
                            {128, 1, 1, inputs}, 128);
      });
}

// One operand is a row that repeats, or is spelled out.
TEST(Rounding, EveryPairOfBytes) {
  using Function = ops::Binary::Function;
  check_every_row<cpu::BinaryKernel>(
      {.cases = 40},
      [](const cpu::BinaryKernel& row, Random& random) {
        // With powers of two, many results are ties.
        const bool are_powers = random.one_in(2);
        const auto scale = [&] {
          if (are_powers) return std::ldexp(1.0F, -random.pick({3, 3, 4, 4, 5, 6, 9, 11, 13}));
          return random.pick({0.0625F, 0.125F, random.real(0.02F, 0.2F), random.real(0.02F, 0.2F)});
        };
        const auto type = [&](float size) { return unsigned_bytes(size, random.between(0, 255)); };
        const Shape whole{256, 256};
        std::vector<Tensor> operands{
            bytes_of_type(type(scale()), whole, [](std::int64_t at) { return at / 256; }),
            bytes_of_type(type(scale()), random.one_in(3) ? whole : Shape{256},
                          [](std::int64_t at) { return at; })};
        if (random.one_in(2)) std::swap(operands[0], operands[1]);
        const float y_scale = scale() * (row.function == Function::mul
                                             ? random.pick({1.0F, 16.0F, 300.0F})
                                             : random.pick({are_powers ? 2 : 0.01F, 1.0F, 1.0F}));
        return single_node(ops::Binary{row.function}, operands, type(y_scale), 2);
      },
      {},
      [](const cpu::BinaryKernel& row) {
        return row.dtype == DataType::uint8 &&
               (row.function == Function::add || row.function == Function::sub ||
                row.function == Function::mul);
      });
}

}  // namespace
}  // namespace ranvier::test
