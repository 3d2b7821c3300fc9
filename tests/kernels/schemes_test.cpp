// The kernels of dynamic quantisation, of 16-bit activations and of weights in blocks.

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/block_gemm.h"
#include "backends/cpu/kernels/byte_weights.h"
#include "backends/cpu/kernels/dynamic_quantize.h"
#include "backends/cpu/kernels/int16.h"
#include "base/arithmetic.h"
#include "kernels/kernel_check.h"
#include "ops/block_weights.h"
#include "ops/convert.h"
#include "ops/dynamic.h"
#include "ops/lstm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/transposed_conv.h"
#include "support/recurrent_cases.h"

namespace ranvier::test {
namespace schemes {
namespace {

using enum DataType;
using Form = cpu::ByteWeightKernel::Form;

constexpr Tolerance same_bits{0, 0};

TensorType symmetric(float scale) { return TensorType::quantized(int16, scale, 0); }

ops::Window random_window(Random& random, Shape& x, Shape& taps) {
  ops::Window window;
  for (std::int64_t axis = random.pick({1, 2, 2}); axis > 0; --axis) {
    taps.push_back(random.between(1, 3));
    const ops::WindowAxis& added =
        window.axes.emplace_back(ops::WindowAxis{random.pick({1, 1, 2}), random.pick({1, 1, 2}),
                                                 random.pick({0, 0, 2}), random.pick({0, 0, 1})});
    x.push_back((taps.back() - 1) * added.dilation + random.between(1, 9));
  }
  return window;
}

// The shapes of a layer that a kernel of some form suits.
struct Layer {
  Layer(const cpu::ByteWeightKernel& kernel, Random& random) {
    const std::int64_t width = awkward_extent(random, 2 * std::int64_t{64} + 1);
    is_conv = kernel.form == Form::depthwise || (kernel.form != Form::nibbles && random.one_in(2));
    if (!is_conv) {
      const std::int64_t depth = awkward_extent(random, random.pick({70, 70, 1200}));
      matmul.transpose_b = random.one_in(2);
      x = {random.between(1, 2), random.between(1, depth > 70 ? 4 : random.pick({3, 110})), depth};
      weights = matmul.transpose_b ? Shape{width, depth} : Shape{depth, width};
      axis = matmul.transpose_b ? 0 : 1;
      return;
    }
    const bool is_depthwise = kernel.form == Form::depthwise;
    conv.groups = is_depthwise ? width + 1 : random.pick({1, 1, 3});
    const std::int64_t inputs = is_depthwise ? 1 : awkward_extent(random, 70) + conv.groups / 2;
    x = {random.between(1, 2)};
    weights = {is_depthwise ? conv.groups : (width / conv.groups + 1) * conv.groups};
    conv.window = random_window(random, x, weights);
    // Images with one line of outputs each, which share tiles.
    if (x.rank() == 3 && random.one_in(4)) {
      conv.window.axes[0] = {2};
      x = {random.between(2, 20), weights[1] + random.between(0, 1), x[2]};
    }
    x.push_back(inputs * conv.groups);
    weights.push_back(inputs);
    if (random.one_in(2)) return;
    conv.layout = ops::Conv::FilterLayout::outputs_last;
    axis = weights.rank() - 1;
    std::swap(weights[0], weights[axis]);
  }

  Tensor random_weights(Random& random, DataType dtype, bool has_zeros) const {
    TensorType type{dtype, {{}, {}, axis}};
    for (std::int64_t count = random.one_in(2) ? weights[axis] : 1; count > 0; --count) {
      type.quantization.scales.edit().push_back(random.real(0.5F, 2));
      type.quantization.zero_points.edit().push_back(
          has_zeros        ? random.quantized_type(dtype, 1).zero_point()
          : dtype == uint8 ? 128
                           : 0);
    }
    Tensor tensor = random.tensor(type, weights);
    tensor.bytes[0] = std::byte{100};  // So that they do not fit 4 bits by chance.
    return tensor;
  }

  bool is_conv;
  ops::MatMul matmul;
  ops::Conv conv;
  Shape x;
  Shape weights;
  std::size_t axis = 0;
};

TestGraph dynamic_case(const cpu::ByteWeightKernel& kernel, Random& random) {
  const Layer layer(kernel, random);
  const bool is_small =
      kernel.form == Form::small_bytes || (kernel.form == Form::sifted && random.one_in(3));
  const bool is_narrow = kernel.form == Form::nibbles || is_small;
  Tensor weights =
      layer.random_weights(random, is_narrow ? int8 : random.pick({int8, uint8}), random.one_in(2));
  for (std::byte& weight : weights.bytes) {
    const auto value = static_cast<std::int8_t>(weight);
    if (kernel.form == Form::nibbles) weight = static_cast<std::byte>(value >> 4);
    // Half of them are at the bounds, where a saturating sum would show.
    if (is_small) weight = static_cast<std::byte>(std::clamp<int>(value, -64, 64));
  }
  const DataType dtype = random.pick({uint8, int8, layer.is_conv ? uint8 : float32});
  const bool gives_sums = dtype != float32 && random.one_in(4);
  const Shape codes{layer.is_conv && random.one_in(2) ? layer.x[0] : 1};
  TestGraph test;
  std::vector<ValueId> operands(5, no_value);
  Tensor x = random.tensor({dtype}, layer.x);
  // Plain noise would not pass sifting.
  if (kernel.form == Form::sifted && dtype != float32 && !random.one_in(4)) {
    for (std::byte& byte : x.bytes) {
      if (!random.one_in(60)) byte = std::byte{64} | (byte & std::byte{63});
    }
  }
  operands[ops::dynamic::x] = test.input(x);
  operands[ops::dynamic::weights] = test.constant(weights);
  if (!gives_sums && !random.one_in(4))
    operands[ops::dynamic::bias] = test.constant(random.tensor({}, {layer.weights[layer.axis]}));
  if (!gives_sums && dtype != float32)
    operands[ops::dynamic::x_scale] = test.input(random.tensor({}, codes));
  if (dtype != float32 && !random.one_in(4))
    operands[ops::dynamic::x_zero_point] = test.input(random.tensor({dtype}, codes));
  const ops::Activation bounds =
      gives_sums || random.one_in(2) ? ops::Activation{} : ops::Activation{-100, 5000};
  const Operator op = layer.is_conv
                          ? Operator(ops::DynamicConv{layer.conv.window, layer.conv.layout, bounds,
                                                      layer.conv.groups})
                          : ops::DynamicMatMul{layer.matmul.transpose_b, false, bounds};
  test.output(test.node(op, operands, {gives_sums ? int32 : float32}));
  return test;
}

TestGraph int16_layer_case(const cpu::ByteWeightKernel& kernel, Random& random) {
  Layer layer(kernel, random);
  const std::int64_t channels = layer.weights[layer.axis];
  const float depth = static_cast<float>(layer.weights.elements()) / static_cast<float>(channels);
  std::vector<Tensor> operands{
      random.tensor(random.one_in(3) ? random.quantized_type(int16, 1) : symmetric(1), layer.x),
      layer.random_weights(random, int8, false)};
  float scale = std::sqrt(depth) * random.real(40, 200);
  if (random.one_in(4)) {
    // The largest sums that there are.
    std::ranges::fill(operands[1].bytes, std::byte{0x80});
    operands[0] =
        Tensor::of(layer.x, std::vector<std::int16_t>(layer.x.elements(), -32768), per_tensor(1));
    scale = depth * 300;
  }
  if (!random.one_in(4))
    operands.push_back(random.tensor({random.pick({int32, int64})}, {channels}));
  layer.conv.activation = layer.matmul.activation =
      random.pick({ops::Activation::none(), ops::Activation::relu()});
  return single_node(layer.is_conv ? Operator(layer.conv) : layer.matmul, operands,
                     random.one_in(3) ? random.quantized_type(int16, scale) : symmetric(scale));
}

TEST(SchemeKernels, LayersWithByteWeights) {
  check_every_row<cpu::ByteWeightKernel>(
      {120, same_bits}, [](const cpu::ByteWeightKernel& kernel, Random& random) {
        const bool takes_int16 = kernel.operand_bytes == 2 && kernel.form != Form::nibbles;
        return (takes_int16 && random.one_in(2) ? int16_layer_case : dynamic_case)(kernel, random);
      });
}

TEST(SchemeKernels, Int16TransposedConv) {
  check_against_reference("deal_phases", {}, {60, same_bits}, [](Random& random) {
    ops::TransposedConv op;
    op.window.padding = random.pick({ops::Padding::given, ops::Padding::same_upper});
    Shape x{random.between(1, 2)};
    Shape filter{awkward_extent(random, 40)};
    for (std::size_t axis = 0, axes = random.pick({1U, 2U, 2U}); axis < axes; ++axis) {
      op.window.axes.push_back({random.between(1, 3), 1, random.between(0, 1), 0});
      op.output_padding[axis] = random.between(0, 2);
      x.push_back(random.between(2, 7));
      filter.push_back(random.between(1, 5));
    }
    x.push_back(awkward_extent(random, 40));
    filter.push_back(x.back());
    const TensorType weights = TensorType::quantized(int8, 1, 0);
    return single_node(op,
                       {random.tensor(symmetric(1), x), random.tensor(weights, filter),
                        random.tensor({random.pick({int32, int64})}, {filter[0]})},
                       symmetric(random.real(300, 900)));
  });
}

TEST(SchemeKernels, DynamicQuantize) {
  check_every_row<cpu::DynamicQuantizeKernel>({60, same_bits}, [](const auto&, Random& random) {
    const Shape shape{random.between(1, 3), awkward_extent(random, random.pick({70, 30'000}))};
    std::vector<float> x = random.tensor({}, shape).values<float>();
    const float factor = random.pick({1.0F, 1e-20F, 1e30F, 0.0F, random.real(1, 100)});
    const float shift = random.pick({0.0F, 0.0F, 1.0F, -1.0F});
    const bool has_ties = random.one_in(2);
    for (float& value : x)
      value = ((has_ties ? std::round(value * 255) / 255 : value) + shift) * factor;
    if (random.one_in(5)) x[x.size() / 2] = random.pick({NAN, -NAN, INFINITY, -INFINITY});
    TestGraph test;
    const ValueId input = test.input(Tensor::of(shape, x));
    for (const DataType dtype : {uint8, float32, uint8})
      test.output(test.graph.add_value({.type = {dtype}}));
    test.graph.nodes.push_back(
        {ops::DynamicQuantize{random.one_in(2)}, {input}, test.graph.outputs, "quantize"});
    return test;
  });
}

// One step, since a last digit of h could tip a rounding in the next.
TEST(SchemeKernels, LstmWithByteWeights) {
  check_against_reference("w8_gemm", {}, {40, {1e-4, 1e-4}}, [](Random& random) {
    const std::int64_t batch = random.between(1, 8);
    const LstmCase layer({.x = {batch, awkward_extent(random, 70)},
                          .batch = batch,
                          .units = awkward_extent(random, 140),
                          .coupled = random.one_in(2),
                          .peepholes = random.one_in(2)},
                         random);
    Parts parts = layer.float_parts();
    for (std::size_t index = 0; index < parts.size(); ++index) {
      if (ops::lstm::is_matrix(index)) parts[index] = layer.parts[index];
    }
    return layer_graph(layer.float_op(), parts, std::vector<TensorType>(3));
  });
}

TEST(SchemeKernels, WeightsInBlocks) {
  check_every_row<cpu::BlockGemmKernel>({16, {1e-4, 1e-5}}, [](const cpu::BlockGemmKernel& kernel,
                                                               Random& random) {
    const ops::BlockMatMul op{awkward_extent(random, 140), awkward_extent(random, 300),
                              random.pick({8, 16, 32, 128}), kernel.bits, !kernel.takes_floats};
    const std::int64_t blocks = divide_up(op.depth, op.block);
    std::vector<float> scales = random.tensor({}, {op.columns, blocks}).values<float>();
    for (float& scale : scales) scale = std::ldexp(scale, -static_cast<int>(op.bits));
    TestGraph test;
    std::vector<ValueId> operands{
        test.input(random.tensor({}, {random.between(1, random.pick({2, 20})), op.depth})),
        test.constant(random.tensor({uint8}, {op.columns, blocks * op.block * op.bits / 8})),
        test.constant(Tensor::of({op.columns, blocks}, scales)), no_value, no_value};
    if (!random.one_in(3)) {
      operands[ops::BlockMatMul::zero_points] = test.constant(
          random.one_in(2) ? random.tensor({}, {op.columns, blocks})
                           : random.tensor({uint8}, {op.columns, divide_up(blocks * op.bits, 8)}));
    }
    if (random.one_in(2)) operands.back() = test.constant(random.tensor({}, {op.columns}));
    test.output(test.node(op, operands, {}));
    return test;
  });
}

// With AVX2, products of 4-bit codes are summed as int16 for as long as those can hold them.
TEST(SchemeKernels, TheLargestCodesMeetTheLargestOperands) {
  const auto make_case = [](const cpu::BlockGemmKernel& kernel, Random& random) {
    const ops::BlockMatMul op{20, 256, random.pick({32, 64, 256}), kernel.bits,
                              !kernel.takes_floats};
    const auto filled = [](const Shape& shape, auto value) {
      return Tensor::of(shape, std::vector(static_cast<std::size_t>(shape.elements()), value));
    };
    return single_node(op,
                       {filled({random.pick({1, 5}), op.depth}, random.pick({1.0F, -1.0F})),
                        filled({op.columns, op.depth * op.bits / 8}, std::uint8_t{255}),
                        filled({op.columns, op.depth / op.block}, 1.0F)},
                       {}, 1);
  };
  check_every_row<cpu::BlockGemmKernel>({12, {1e-4, 1e-5}}, make_case);
}

TestGraph int16_binary_case(Random& random) {
  using enum ops::Binary::Function;
  const ops::Binary op{random.pick({add, sub, mul, min, max, squared_difference}),
                       random.pick({ops::Activation::none(), ops::Activation::relu()})};
  const Shape shape{random.between(1, 4), awkward_extent(random, 100)};
  const auto operand = [&] {
    return random.tensor(symmetric(random.pick({1.0F, random.real(0.2F, 3)})),
                         random.pick({shape, shape, Shape{shape[1]}, Shape{shape[0], 1}}));
  };
  const bool multiplies = op.function == mul || op.function == squared_difference;
  const float scale = random.pick({2.0F, random.real(0.5F, 4)}) * (multiplies ? 8192 : 1);
  return single_node(op, {operand(), operand()}, symmetric(scale), 2);
}

TestGraph int16_fold_case(Random& random) {
  const TensorType type = random.quantized_type(int16, 1);
  Shape x{random.between(1, 2)};
  Shape taps;
  const ops::Window window = random_window(random, x, taps);
  x.push_back(awkward_extent(random, 40));
  if (random.one_in(2)) {
    const ops::Pool pool{random.pick({ops::Pool::Function::average, ops::Pool::Function::max}),
                         window,
                         {taps.begin(), taps.end()},
                         random.pick({ops::Activation::none(), ops::Activation::relu()}),
                         random.one_in(2)};
    const TensorType stored = random.one_in(4) ? TensorType{int16} : type;
    return single_node(pool, {random.tensor(stored, x)}, stored);
  }
  using enum ops::Reduce::Function;
  const ops::Reduce op{random.pick({mean, sum, max})};
  const auto axes = random.pick<std::vector<std::int32_t>>({{1}, {-1}, {1, 2}, {0, 1}});
  return single_node(
      op, {random.tensor(type, x), Tensor::of({std::ssize(axes)}, axes)},
      op.function == max ? type : random.quantized_type(int16, random.real(0.5F, 4)));
}

TestGraph int16_conversion_case(Random& random) {
  const Shape shape{awkward_extent(random, 300)};
  const TensorType type = random.quantized_type(random.pick({int16, uint16}),
                                                random.pick({0.5F, random.real(0.1F, 1)}));
  if (random.one_in(2)) return single_node(ops::Convert{}, {random.tensor(type, shape)}, {});
  std::vector<float> x = random.tensor({}, shape).values<float>();
  for (float& value : x) value = std::round(value * 80'000) / 4;
  x[0] = random.pick({x[0], NAN, INFINITY, -INFINITY});
  return single_node(ops::Convert{}, {Tensor::of(shape, x)}, type);
}

TestGraph int16_product_case(Random& random) {
  ops::MatMul op;
  op.transpose_a = random.one_in(3);
  op.transpose_b = random.one_in(2);
  const std::int64_t depth = awkward_extent(random, 70);
  const auto operand = [&](std::int64_t lines, bool depth_first) {
    Tensor tensor = random.tensor(
        random.one_in(3) ? random.quantized_type(int16, 1) : symmetric(1),
        {random.pick({1, 3}), depth_first ? depth : lines, depth_first ? lines : depth});
    // Sums of these go beyond 32 bits at once.
    if (random.one_in(4)) std::ranges::fill(tensor.bytes, std::byte{0x80});
    return tensor;
  };
  return single_node(
      op,
      {operand(awkward_extent(random, 150), op.transpose_a),
       operand(awkward_extent(random, 40), !op.transpose_b)},
      random.quantized_type(int16, random.real(2e4F, 9e4F) * static_cast<float>(depth)), 2);
}

TestGraph int16_softmax_case(Random& random) {
  const std::int64_t extent = random.one_in(8) ? 32768 : awkward_extent(random, 300);
  const TensorType type = symmetric(random.pick({1e-7F, 1e-4F, random.real(1e-4F, 1e-2F), 3.0F}));
  return single_node(ops::Softmax{.beta = random.pick({1.0F, 0.3F})},
                     {random.tensor(type, {divide_up<std::int64_t>(256, extent), extent})},
                     symmetric(1.0F / 32768));
}

TEST(SchemeKernels, Int16Attention) {
  check_every_row<cpu::Int16Kernel>({40, same_bits}, [](const auto&, Random& random) {
    return random.pick({int16_product_case, int16_softmax_case})(random);
  });
}

TEST(SchemeKernels, Int16Activations) {
  check_every_row<cpu::Int16Kernel>({150, same_bits}, [](const auto&, Random& random) {
    return random.pick({int16_binary_case, int16_fold_case, int16_conversion_case})(random);
  });
}

}  // namespace
}  // namespace schemes
}  // namespace ranvier::test
