#pragma once

// Random operands and windows for the layers with weights.

#include <cmath>

#include "backends/cpu/kernels/gemm.h"
#include "kernels/kernel_check.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/window.h"

namespace ranvier::test {

// Sums of hundreds of products, each of them up to 1.
inline constexpr Tolerance sum_tolerance{1e-4, 1e-5};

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
    Value& weights = test.graph.values[test.graph.nodes[0].inputs[1]];
    if ((std::is_same_v<Op, ops::Conv> || std::is_same_v<Op, ops::MatMul>) && weights.is_constant &&
        weights.type.dtype == DataType::float32 &&
        operands[1].shape.elements() >= Derivation::least_elements) {
      misalign(weights);
    }
    return test;
  }

  // With constant weights, and an input of any shape.
  TestGraph open_graph(const ops::Conv& conv) {
    input_count = 1;
    TestGraph test = graph(conv);
    test.graph.values[test.graph.inputs[0]].shape.reset();
    return test;
  }

  std::vector<Tensor> operands;
  TensorType y;
  ops::Activation activation;
  std::size_t input_count;
};

// Adds an axis to a window, with an input extent that it fits.
inline void add_axis(Random& random, ops::WindowAxis axis, std::int64_t taps,
                     std::int64_t most_extra, ops::Window& window, Shape& x) {
  axis.pad_before = random.between(0, taps);
  axis.pad_after = random.between(0, taps);
  const std::int64_t span = (taps - 1) * axis.dilation + 1;
  if (random.one_in(3)) axis.pad_before = axis.pad_after = 0;
  x.push_back(std::max<std::int64_t>(span - axis.pad_before - axis.pad_after, 1) +
              random.between(0, most_extra));
  window.axes.push_back(axis);
}

// Some ways are only chosen where the CPU cannot multiply bytes.
inline cpu::PinnedKernels products_of_int16() {
  cpu::PinnedKernels pinned;
  for (const cpu::IntegerGemmKernel* row : cpu::kernel_table<cpu::IntegerGemmKernel>()) {
    if (row->group != 2 || !host_supports(row->info.isa())) continue;
    pinned.pin(*row);
    break;
  }
  return pinned;
}

}  // namespace ranvier::test
