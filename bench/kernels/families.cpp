// A case for each row of each family, at a size that real models use and that the caches hold.

#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/bilinear.h"
#include "backends/cpu/kernels/binary.h"
#include "backends/cpu/kernels/block_gemm.h"
#include "backends/cpu/kernels/byte_weights.h"
#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/dynamic_quantize.h"
#include "backends/cpu/kernels/fold.h"
#include "backends/cpu/kernels/fourier.h"
#include "backends/cpu/kernels/grid_sample.h"
#include "backends/cpu/kernels/int16.h"
#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/kernels/paired_gemm.h"
#include "backends/cpu/kernels/ranking.h"
#include "backends/cpu/kernels/recurrent.h"
#include "backends/cpu/kernels/roi_bin.h"
#include "backends/cpu/kernels/sifted_gemm.h"
#include "backends/cpu/kernels/suppress.h"
#include "backends/cpu/kernels/thin_gemm.h"
#include "backends/cpu/kernels/unary.h"
#include "backends/cpu/kernels/winograd.h"
#include "harness.h"
#include "ops/block_weights.h"
#include "ops/compare.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/dynamic.h"
#include "ops/fourier.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/pick_boxes.h"
#include "ops/pool.h"
#include "ops/quantized_lstm.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/rnn.h"
#include "ops/transpose.h"

namespace ranvier::bench {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;
using test::single_node;
using test::Tensor;
using test::TestGraph;

TensorType typed(DataType dtype) {
  if (dtype == uint8) return TensorType::quantized(uint8, 0x1p-7F, 128);
  return dtype == int8 || dtype == int16 ? TensorType::quantized(dtype, 0x1p-11F, 0)
                                         : TensorType{dtype};
}

Tensor noise(DataType dtype, const Shape& shape = {32, 128}) {
  return test::Random(0).tensor(typed(dtype), shape);
}

Tensor list(const std::vector<int>& values) { return Tensor::of({std::ssize(values)}, values); }

TestGraph with_outputs(const Operator& op, const std::vector<Tensor>& operands,
                       const std::vector<TensorType>& types) {
  TestGraph test = test::layer_graph(op, {operands.begin(), operands.end()}, types);
  test.graph.values[test.graph.inputs[0]].shape = operands[0].shape;
  return test;
}

TestGraph product(DataType x, DataType weights, std::size_t columns) {
  return single_node(
      MatMul{}, {noise(x, {192, 256}), noise(weights, {256, static_cast<std::int64_t>(columns)})},
      typed(x));
}

TestGraph depthwise(DataType x, DataType weights, const DepthwiseKernel& row) {
  const int size = row.tile.size == 0 ? 7 : row.tile.size;
  const WindowAxis axis{std::max(row.tile.stride, 1)};
  // A flat kernel takes only pixels that would leave much of a block empty.
  const auto block = static_cast<int>(row.block_bytes / size_of(x));
  const int channels = row.is_flat ? std::max(block * 3 / 8, 2) : row.wants_twins ? block / 2 : 128;
  return single_node(
      Conv{{{axis, axis}, Padding::same_upper}, Conv::FilterLayout::outputs_last, {}, channels},
      {noise(x, {1, 28, 28, channels}), noise(weights, {1, size, size, channels})}, typed(x));
}

TestGraph narrow_groups(DataType x, DataType weights, const DepthwiseKernel& row) {
  const auto inputs = static_cast<int>(row.group_channels);
  return single_node(Conv{.window = {{{}, {}}, Padding::same_upper}, .groups = 128 / inputs},
                     {noise(x, {1, 28, 28, 128}), noise(weights, {128, 3, 3, inputs})}, typed(x));
}

TestGraph recurrent_layer(bool is_float) {
  if (is_float) {
    return with_outputs(Rnn{},
                        {noise(float32, {1, 1, 128}), noise(float32, {128, 128}),
                         noise(float32, {128, 128}), noise(float32, {128})},
                        {{}, {}});
  }
  return with_outputs(JoinedLstm{},
                      {noise(uint8, {1, 128}), noise(uint8, {512, 256}), noise(int32, {512}),
                       noise(uint8, {1, 128}), noise(int16, {1, 128})},
                      {typed(uint8), typed(int16)});
}

void add_products() {
  add_family<FloatGemmKernel>(
      [](const auto& row) { return product(float32, float32, row.columns); });
  add_family<PairedGemmKernel>([](const auto& /*row*/) { return product(float32, float32, 256); });
  add_family<Bf16GemmKernel>([](const auto& row) {
    // A narrower layer stays in float32.
    return product(float32, float32, std::max<std::size_t>(row.columns, 32));
  });
  add_family<IntegerGemmKernel>([](const auto& row) { return product(uint8, int8, row.columns); });
  add_family<NarrowGemmKernel>(
      [](const auto& row) { return product(uint8, int8, row.most_outputs); });
  add_family<SiftedGemmKernel>([](const auto& row) {
    // As in trained networks, about one lane in 60 is set aside.
    TestGraph test = product(uint8, int8, 8 * row.columns);
    for (std::size_t at = 0; std::byte & byte : test.inputs[0].bytes) {
      byte =
          ++at % 241 == 0 ? std::byte{0} : static_cast<std::byte>(96 + static_cast<int>(byte) / 4);
    }
    return test;
  });
  add_family<FloatDepthwiseKernel>(
      [](const auto& row) { return depthwise(float32, float32, row); });
  add_family<IntegerDepthwiseKernel>([](const auto& row) {
    TestGraph test = depthwise(uint8, int8, row);
    if (row.planes > 1)
      test.graph.values[test.graph.nodes[0].inputs[1]].type.quantization.zero_points = {9};
    return test;
  });
  add_family<FloatGroupKernel>(
      [](const auto& row) { return narrow_groups(float32, float32, row); });
  add_family<IntegerGroupKernel>([](const auto& row) { return narrow_groups(uint8, int8, row); });
  add_family<FloatWinogradKernel>([](const auto& row) {
    return with_outputs(
        Conv{.window = {{{}, {}}, Padding::same_upper}, .groups = 1},
        {noise(float32, {1, 28, 28, 96}), noise(float32, {96, row.taps, row.taps, 96})}, {{}});
  });
  add_family<WordGemmKernel>([](const auto& row) {
    const auto outputs = static_cast<std::int64_t>(row.columns);
    return with_outputs(Conv{.window = {{{}, {}}, Padding::same_upper}, .groups = 1},
                        {noise(uint8, {1, 28, 28, 128}), noise(int8, {outputs, 3, 3, 128})},
                        {typed(uint8)});
  });
  for (const IntegerWinogradKernel* row : kernel_table<IntegerWinogradKernel>()) {
    if (!host_supports(row->info.isa())) continue;
    // Beside a set that multiplies bytes, it would not be chosen.
    PinnedKernels pinned;
    pinned.pin(
        *KernelCatalog(row->info.isa(), pinned).find<IntegerGemmKernel>([](const auto& tile) {
          return tile.group == 2;
        }));
    pinned.pin(*row);
    add_kernel(row->info, pinned, [] {
      return with_outputs(Conv{.window = {{{}, {}}, Padding::same_upper}, .groups = 1},
                          {noise(uint8, {1, 28, 28, 96}), noise(int8, {96, 3, 3, 96})},
                          {typed(uint8)});
    });
  }
  add_family<ThinGemmKernel>([](const auto& row) { return recurrent_layer(row.group == 1); });
  add_family<FloatCellKernel>([](const auto&) { return recurrent_layer(true); });
  add_family<QuantizedCellKernel>([](const auto&) { return recurrent_layer(false); });
  add_family<ByteWeightKernel>([](const ByteWeightKernel& row) {
    if (row.form == ByteWeightKernel::Form::depthwise) return depthwise(int16, int8, {});
    Tensor weights = noise(int8, {256, 128});
    for (std::byte& weight : weights.bytes) {
      if (row.form == ByteWeightKernel::Form::nibbles) weight &= std::byte{7};
      if (row.form == ByteWeightKernel::Form::small_bytes) weight &= std::byte{63};
    }
    return single_node(DynamicMatMul{}, {noise(float32, {96, 256}), weights}, {});
  });
  add_family<BlockGemmKernel>([](const BlockGemmKernel& row) {
    Tensor blocks = noise(uint8, {256, 512 * row.bits / 8});
    blocks.type = {uint8};
    return single_node(BlockMatMul{256, 512, 32, row.bits, !row.takes_floats},
                       {noise(float32, {1, 512}), blocks, noise(float32, {256, 16})}, {});
  });
  add_family<AttentionKernel>([](const auto&) {
    TestGraph test;
    const auto heads = [&] {
      return test.node(Transpose{},
                       {test.input(noise(float32, {128, 4, 64})), test.constant(list({1, 0, 2}))},
                       {});
    };
    const ValueId scores = test.node(MatMul{.transpose_b = true}, {heads(), heads()}, {});
    test.output(test.node(MatMul{}, {test.node(Softmax{}, {scores}, {}), heads()}, {}));
    return test;
  });
}

TestGraph of_two(Operator op, DataType dtype, DataType result) {
  return single_node(std::move(op), {noise(dtype), noise(dtype)}, typed(result), 2);
}

void add_elementwise() {
  add_family<FloatUnaryKernel>([](const FloatUnaryKernel& row) {
    TestGraph test = single_node(Unary{row.function}, {noise(float32)}, {});
    ValueId& y = test.graph.outputs[0];
    if (row.form == FloatUnaryKernel::Form::mish)
      y = test.node(Unary{Unary::Function::tanh}, {y}, {});
    if (row.form != FloatUnaryKernel::Form::plain)
      y = test.node(Binary{Binary::Function::mul}, {y, test.graph.inputs[0]}, {});
    return test;
  });
  add_family<ByteClampKernel>([](const auto&) {
    return single_node(Unary::clamp(Activation::relu()), {noise(uint8)}, typed(uint8));
  });
  add_family<ByteTableKernel>([](const auto&) {
    return single_node(Unary{Unary::Function::hard_swish}, {noise(uint8)}, typed(uint8));
  });
  add_family<ConvertKernel>([](const ConvertKernel& row) {
    using enum ConvertKernel::Kind;
    if (row.kind == from_int16) return single_node(Cast{}, {noise(int16)}, {});
    if (row.kind >= to_uint8) {
      return single_node(Cast{}, {noise(float32)},
                         {row.kind == to_uint8   ? uint8
                          : row.kind == to_int16 ? int16
                                                 : int32});
    }
    const DataType narrow = row.kind == quantize || row.kind == dequantize ? uint8 : float16;
    const bool narrows = row.kind == quantize || row.kind == to_float16;
    return single_node(Convert{}, {noise(narrows ? float32 : narrow)},
                       typed(narrows ? narrow : float32));
  });
  add_family<DynamicQuantizeKernel>([](const auto&) {
    return with_outputs(DynamicQuantize{}, {noise(float32)}, {{uint8}, {}, {uint8}});
  });
  add_family<BinaryKernel>(
      [](const auto& row) { return of_two(Binary{row.function}, row.dtype, row.dtype); });
  add_family<Int16Kernel>([](const auto&) { return of_two(Binary{}, int16, int16); });
  add_family<CompareKernel>([](const auto& row) { return of_two(Compare{}, row.dtype, boolean); });
  add_family<SelectKernel>([](const SelectKernel& row) {
    const DataType dtype = row.element_bytes == 1 ? uint8 : row.element_bytes == 4 ? int32 : int64;
    return single_node(Select{}, {noise(boolean), noise(dtype), noise(dtype)}, typed(dtype), 3);
  });
}

TestGraph float_norm(const FloatNormKernel& row) {
  const int axis = row.takes_columns ? 0 : 1;
  const Tensor x = noise(float32);
  const Tensor channels = noise(float32, {x.shape[1]});
  if (row.norm == Norm::l2) return single_node(L2Norm{axis}, {x}, {});
  if (row.norm == Norm::moments) return single_node(MomentNorm{axis, axis}, {x}, {});
  if (row.norm == Norm::local_response)
    return single_node(LocalResponseNorm{axis, 2, 1, 1, 0.75F}, {x}, {});
  if (row.norm == Norm::recorded)
    return single_node(BatchNorm{1, 2}, {x, channels, channels, channels, channels}, {});
  return single_node(Softmax{axis, 1, row.norm == Norm::log_softmax}, {x}, {});
}

void add_lines() {
  add_family<FoldKernel>([](const FoldKernel& row) {
    using enum Reduce::Function;
    const Tensor x = noise(row.takes_floats ? float32 : uint8, {1, 32, 256});
    if (row.fold == Fold::root_of_squares)
      return single_node(Pool{Pool::Function::l2, {{{}}}, {32}}, {x}, {});
    return single_node(Reduce{row.fold == Fold::sum   ? mean
                              : row.fold == Fold::min ? min
                                                      : max},
                       {x, list({row.joins_cell ? 2 : 1})}, x.type);
  });
  add_family<FloatNormKernel>(float_norm);
  add_family<ColumnMomentsKernel>(
      [](const auto&) { return single_node(MomentNorm{0, 0}, {noise(float32, {1024, 32})}, {}); });
  add_family<ByteL2Kernel>(
      [](const auto&) { return single_node(L2Norm{}, {noise(uint8)}, typed(uint8)); });
  add_family<ByteSoftmaxKernel>([](const auto&) {
    return single_node(Softmax{}, {noise(uint8)}, TensorType::quantized(uint8, 0x1p-8F, 0));
  });
  add_family<ByteSoftmaxColumnsKernel>([](const auto&) {
    return single_node(Softmax{1}, {noise(uint8, {1, 8, 1024})},
                       TensorType::quantized(uint8, 0x1p-8F, 0));
  });
  add_family<RankKernel>([](const RankKernel& row) {
    return single_node(ArgReduce{}, {noise(row.dtype), list({1})}, {int32});
  });
  add_family<SuppressKernel>([](const auto&) {
    const Tensor half = Tensor::of({}, std::vector{0.5F});
    return with_outputs(
        PickBoxes{}, {noise(float32, {2000, 4}), noise(float32, {2000}), list({100}), half, half},
        {{int32}, {}, {int32}});
  });
  add_family<FourierKernel>([](const auto&) {
    return single_node(Fourier{.one_sided = true}, {noise(float32, {32, 512, 1}), list({1})}, {});
  });
  add_family<CopyKernel>(
      [](const auto&) { return single_node(Transpose{}, {noise(float32)}, {}); });
  add_family<GridSampleKernel>([](const GridSampleKernel& row) {
    const Shape x = row.axes == 2 ? Shape{1, 16, 16, 32} : Shape{1, 4, 8, 8, 32};
    const Shape places{1, 256, static_cast<std::int64_t>(row.axes)};
    return single_node(GridSample{}, {noise(float32, x), noise(float32, places)}, {}, 2);
  });
  add_family<RoiBinKernel>([](const auto&) {
    const Tensor box = Tensor::of<float>({1, 4}, {1, 2, 14, 15});
    return single_node(RoiAlign{7, 7}, {noise(float32, {1, 16, 16, 128}), box, list({0})}, {}, 3);
  });
  add_family<BilinearKernel>([](const auto&) {
    return single_node(Resize{.method = Resize::Method::bilinear},
                       {noise(float32, {1, 8, 8, 32}), list({16, 16})}, {});
  });
}

}  // namespace

void add_every_family() {
  add_products();
  add_elementwise();
  add_lines();
}

}  // namespace ranvier::bench
