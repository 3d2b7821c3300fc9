#include "builder/probes.h"

#include <array>
#include <utility>

#include "ops/convert.h"

namespace ranvier::test {

using enum DataType;

ElementType ProbeOperands::type(float scale, std::int32_t int8_zero_point) const {
  if (dtype == int8) return {dtype, scale, int8_zero_point};
  if (dtype == uint8) return {dtype, scale, int8_zero_point + 128};
  return dtype == int16 ? ElementType(dtype, scale, 0) : dtype;
}

TensorId ProbeOperands::input(const Shape& shape, const ElementType& element) {
  return builder.input("x", element, shape);
}

TensorId ProbeOperands::constant(const Shape& shape, const ElementType& element, int value) {
  std::vector<std::int64_t> storage(shape.elements());
  const std::vector<std::int32_t> values(storage.size(), value);
  const TensorType from{int32};
  const TensorType to{element.type};
  const Operand source{&from, shape, values.data()};
  const Result result{&to, shape, storage.data()};
  Operator(ops::Cast{}).evaluate({&source, 1}, {&result, 1}, {});
  return builder.constant({element.type, shape, storage.data()}, element.quantization);
}

TensorId ProbeOperands::bias(std::int64_t count) {
  return constant({count}, is_floating(dtype) ? dtype : int32);
}

TensorId ProbeOperands::integers(const std::vector<std::int32_t>& values) {
  return builder.constant(values, {std::ssize(values)});
}

namespace {

using P = ProbeOperands;

Operation with(std::vector<TensorId> inputs, std::vector<Attribute> attributes = {},
               std::vector<ElementType> outputs = {}) {
  return {"", std::move(inputs), std::move(attributes), std::move(outputs)};
}

Operation one_image(P& p) { return with({p.image()}); }
Operation two_images(P& p) { return with({p.image(), p.image()}); }
Operation image_and_axis(P& p) { return with({p.image(), p.integers({1})}); }
Operation image_to_int32(P& p) { return with({p.image()}, {}, {int32}); }

Operation convolution(P& p, const Shape& filter, std::vector<Attribute> attributes) {
  const TensorId x = filter.rank() == 5 ? p.input({1, 4, 4, 4, 8}) : p.image();
  const TensorId weights =
      p.constant(filter, p.dtype == int16 ? ElementType(int8, 1, 0) : p.type());
  return with({x, weights, p.bias(8)}, std::move(attributes));
}

// Without peepholes, norms, a projection or an initial state.
Operation lstm(P& p, std::vector<Attribute> attributes, const ElementType& cell) {
  std::vector<TensorId> inputs(16);
  inputs[0] = p.input({3, 1, 8});
  for (std::size_t index = 1; index <= 8; ++index) inputs[index] = p.constant({8, 8});
  for (std::size_t index = 12; index <= 15; ++index) inputs[index] = p.bias(8);
  return with(inputs, std::move(attributes), {p.type(), p.type(), cell});
}

// A subgraph of one image, which gives that back, or false.
Model subgraph(DataType type, bool is_condition) {
  ProbeOperands inner{type};
  const TensorId x = inner.image();
  inner.builder.output("y", is_condition ? inner.constant({1}, boolean) : x);
  return inner.builder.build();
}

const ElementType cell_state(int16, 1.0F / 2048, 0);

// clang-format off
constexpr auto all_probes = std::to_array<Probe>({
  {"AdjustBoxes", "", [](P& p) {
    return with({p.input({2, 4}), p.input({2, 4}), p.integers({0, 0}), p.input({1, 2})}); }},
  {"Arange", "", [](P& p) {
    return with({p.constant({}), p.constant({}, p.type(), 3), p.constant({}, p.type(), 1)}); }},
  {"ArgPool", "", [](P& p) { return with({p.image()}, {{"taps", {2, 2}}}, {int32}); }},
  {"ArgReduce", "function", [](P& p) { return with({p.image(), p.integers({3})}, {}, {int32}); }},
  {"BatchNorm", "", [](P& p) {
    return with({p.image(), p.constant({8}), p.constant({8}), p.constant({8}), p.constant({8})}); }},
  {"BatchToSpace", "", [](P& p) { return with({p.input({4, 2, 2, 8}), p.integers({2, 2})}); }},
  {"Binary", "function", two_images},
  {"BitCast", "", one_image},
  {"BlockMatMul", "", [](P& p) {
    return with({p.input({2, 32}), p.constant({4, 16}, uint8), p.constant({4, 1})},
                {{"columns", 4}, {"depth", 32}}); }},
  {"Broadcast", "", [](P& p) { return with({p.input({8}), p.integers({4, 8})}); }},
  {"ByteMap", "", [](P& p) { return with({p.image(), p.constant({256})}); }},
  {"Cast", "to int32", image_to_int32},
  {"ChannelShuffle", "", [](P& p) { return with({p.image()}, {{"groups", 2}}); }},
  {"Compare", "function", [](P& p) { return with({p.image(), p.image()}, {}, {boolean}); }},
  {"Concat", "", [](P& p) { return with({p.image(), p.image()}, {{"axis", 3}}); }},
  {"Conv", "dense", [](P& p) { return convolution(p, {8, 3, 3, 8}, {{"groups", 1}}); }},
  {"Conv", "grouped", [](P& p) { return convolution(p, {8, 3, 3, 4}, {{"groups", 2}}); }},
  {"Conv", "depthwise", [](P& p) {
    return convolution(p, {1, 3, 3, 8}, {{"layout", "outputs_last"}}); }},
  {"Conv", "3-D", [](P& p) { return convolution(p, {8, 3, 3, 3, 8}, {{"groups", 1}}); }},
  {"Convert", "to float32", [](P& p) { return with({p.image()}, {}, {float32}); }},
  {"Convert", "from float32", [](P& p) { return with({p.input({8}, float32)}, {}, {p.type()}); }},
  {"Convert", "to int8", [](P& p) { return with({p.image()}, {}, {{int8, 0.5F, 1}}); }},
  {"Cumulate", "function", image_and_axis},
  {"DecodeDetections", "", [](P& p) {
    return with({p.input({1, 2, 2}), p.input({1, 2, 4}), p.constant({2, 4})}, {},
                {p.type(), p.type(), int32, int32}); }},
  {"DepthToSpace", "", one_image},
  {"Determinant", "", [](P& p) { return with({p.input({3, 3})}); }},
  {"DynamicConv", "", [](P& p) {
    return with({p.image(), p.constant({8, 3, 3, 8}, {int8, 0.5F, 0}), p.constant({8}, float32),
                 p.input({}, float32)}, {}, {float32}); }},
  {"DynamicMatMul", "", [](P& p) {
    return with({p.input({2, 8}), p.constant({8, 4}, {int8, 0.5F, 0})}, {}, {p.type()}); }},
  {"DynamicQuantize", "", [](P& p) { return with({p.image()}, {}, {uint8, float32, uint8}); }},
  {"Einsum", "", [](P& p) {
    return with({p.input({2, 8}), p.input({8, 4})}, {{"equation", "ij,jk->ik"}}); }},
  {"ExpandDims", "", image_and_axis},
  {"Fill", "", [](P& p) { return with({p.integers({2, 8}), p.input({})}, {}, {p.type()}); }},
  {"Fourier", "", [](P& p) { return with({p.input({1, 8, 2}), p.integers({1})}); }},
  {"Gather", "", [](P& p) { return with({p.image(), p.input({2}, int32)}); }},
  {"GatherElements", "", [](P& p) { return with({p.input({4, 8}), p.input({2, 8}, int32)}); }},
  {"GatherNd", "", [](P& p) { return with({p.image(), p.input({3, 2}, int32)}); }},
  {"GridSample", "interpolation", [](P& p) { return with({p.image(), p.input({1, 3, 3, 2})}); }},
  {"HeatmapPeaks", "", [](P& p) {
    return with({p.image(), p.input({1, 4})}, {}, {p.type(), p.type()}); }},
  {"If", "", [](P& p) {
    const Model branch = subgraph(p.dtype, false);
    return with({p.input({1}, boolean), p.image()},
                {{"then_branch", branch}, {"else_branch", branch}}, {p.type()}); }},
  {"JoinedLstm", "", [](P& p) {
    return with({p.input({1, 8}), p.constant({32, 16}), p.bias(32), p.input({1, 8}),
                 p.input({1, 8}, cell_state)}, {}, {p.type(), cell_state}); }},
  {"L2Norm", "", one_image},
  {"LinearAttention", "", [](P& p) {
    return with({p.input({1, 3, 2, 1, 4}), p.input({1, 3, 2, 4}), p.input({1, 3, 2, 8})}, {},
                {p.type(), p.type()}); }},
  {"LocalResponseNorm", "", [](P& p) { return with({p.image()}, {{"radius", 2}}); }},
  {"LshProjection", "", [](P& p) {
    return with({p.constant({2, 4}, float32), p.image()}, {}, {int32}); }},
  {"Lstm", "", [](P& p) { return lstm(p, {}, p.type()); }},
  {"MatMul", "constant weights", [](P& p) {
    return with({p.input({2, 8}), p.constant({4, 8})}, {{"transpose_b", true}}); }},
  {"MatMul", "batched", [](P& p) { return with({p.input({2, 3, 8}), p.input({2, 8, 4})}); }},
  {"MomentNorm", "", one_image},
  {"Multinomial", "", [](P& p) { return with({p.input({1, 8}), p.integers({1, 2})}, {}, {int32}); }},
  {"Noise", "distribution", [](P& p) { return with({p.integers({8})}, {}, {p.type()}); }},
  {"NonZero", "", [](P& p) { return with({p.constant({8}, p.type(), 1)}, {}, {int64}); }},
  {"Pad", "mode", [](P& p) {
    return with({p.input({4, 8}), p.builder.constant<std::int32_t>({1, 1, 0, 2}, {2, 2})}); }},
  {"PickBoxes", "", [](P& p) {
    return with({p.input({2, 4}), p.input({2}), p.integers({2}), p.constant({}), p.constant({})}, {},
                {int32, p.type(), int32}); }},
  {"Pool", "function", [](P& p) { return with({p.image()}, {{"taps", {2, 2}}}); }},
  {"Positions", "", [](P& p) { return with({p.image()}, {}, {int64}); }},
  {"ProposeBoxes", "", [](P& p) {
    return with({p.constant({1, 2, 2, 1}), p.constant({1, 2, 2, 4}),
                 p.builder.constant<float>({8, 8, 12, 12}, {1, 4}),
                 p.builder.constant<float>({16, 16}, {1, 2})}, {}, {p.type(), p.type(), int32}); }},
  {"QuantizedLstm", "", [](P& p) { return lstm(p, {{"hidden_scale", 1.0 / 128}}, cell_state); }},
  {"RankOf", "", image_to_int32},
  {"Recurrence", "", [](P& p) {
    return with({p.input({3, 1, 24}), p.constant({24, 8})},
                {{"cell", "gru"}, {"f.core.function", "logistic"}, {"g.core.function", "tanh"}},
                {p.type(), p.type()}); }},
  {"Reduce", "function", image_and_axis},
  {"Resample", "interpolation", [](P& p) {
    return with({p.input({1, 4, 4, 2}), p.integers({1, 8, 8, 2})}); }},
  {"Reshape", "", [](P& p) { return with({p.image(), p.integers({-1})}); }},
  {"Resize", "method", [](P& p) { return with({p.image(), p.integers({8, 8})}); }},
  {"Reverse", "", image_and_axis},
  {"Rnn", "", [](P& p) {
    return with({p.input({3, 1, 8}), p.constant({8, 8}), p.constant({8, 8})}, {},
                {p.type(), p.type()}); }},
  {"RoiAlign", "", [](P& p) { return with({p.image(), p.input({1, 4}), p.integers({0})}); }},
  {"RoiPool", "kind", [](P& p) {
    return with({p.image(), p.input({1, 4}, float32), p.integers({0})}); }},
  {"ScatterElements", "combine", [](P& p) {
    return with({p.input({4, 8}), p.input({2, 8}, int32), p.input({2, 8})}); }},
  {"ScatterNd", "combine", [](P& p) {
    return with({p.input({4, 8}), p.input({2, 1}, int32), p.input({2, 8})}); }},
  {"Select", "", [](P& p) {
    return with({p.input({8}, boolean), p.image(), p.image()}, {}, {p.type()}); }},
  {"SelectBoxes", "", [](P& p) {
    return with({p.constant({1, 2, 4}), p.constant({1, 1, 2}), p.integers({2}), p.constant({})},
                {{"pads", true}}, {int64, int64}); }},
  {"ShapeOf", "", image_to_int32},
  {"Slice", "", [](P& p) { return with({p.input({4, 8}), p.integers({1, 2}), p.integers({3, 6})}); }},
  {"Softmax", "", [](P& p) { return with({p.image()}, {}, {p.type(1.0F / 256, -128)}); }},
  {"Softmax", "logarithm", [](P& p) {
    return with({p.image()}, {{"log", true}}, {p.type(1.0F / 16, 127)}); }},
  {"SpaceToBatch", "", [](P& p) { return with({p.image(), p.integers({2, 2})}); }},
  {"SpaceToDepth", "", one_image},
  {"Split", "", [](P& p) {
    return with({p.image(), p.integers({3})}, {{"count", 2}}, {p.type(), p.type()}); }},
  {"Squeeze", "", one_image},
  {"Stack", "", two_images},
  {"SuppressBoxes", "", [](P& p) {
    return with({p.builder.constant<float>({0, 1}, {1, 2}), p.constant({1, 8}), p.integers({0})}, {},
                {p.type(), p.type(), int32, int32}); }},
  {"Svdf", "", [](P& p) {
    return with({p.input({1, 8}), p.constant({4, 8}), p.constant({4, 3})}, {},
                {p.type(), p.type()}); }},
  {"TableLookup", "", [](P& p) {
    return with({p.input({2}, int32), p.integers({0, 5}), p.constant({2, 8})}, {},
                {p.type(), uint8}); }},
  {"Tile", "", [](P& p) { return with({p.input({4, 8}), p.integers({2, 2})}); }},
  {"TopK", "", [](P& p) { return with({p.image(), p.integers({2})}, {}, {p.type(), int32}); }},
  {"Transpose", "", one_image},
  {"TransposedConv", "", [](P& p) { return convolution(p, {8, 3, 3, 8}, {{"strides", {2, 2}}}); }},
  {"Unary", "function", one_image},
  {"Unique", "", [](P& p) { return with({p.constant({8})}, {}, {int64, int64, int64}); }},
  {"UnpackWeights", "", [](P& p) {
    return with({p.input({2, 16}, uint8), p.input({2, 1})}, {{"rows", 2}, {"depth", 32}},
                {p.type()}); }},
  {"Unpool", "", [](P& p) {
    return with({p.input({1, 2, 2, 8}), p.input({1, 2, 2, 8}, int32)},
                {{"taps", {2, 2}}, {"strides", {2, 2}}}); }},
  {"Unstack", "", [](P& p) {
    return with({p.input({8, 2})}, {{"axis", 1}, {"count", 2}}, {p.type(), p.type()}); }},
  {"UpdateSlice", "", [](P& p) {
    return with({p.input({4, 8}), p.input({1, 8}), p.integers({2, 0})}); }},
  {"While", "", [](P& p) {
    return with({p.image()},
                {{"condition", subgraph(p.dtype, true)}, {"body", subgraph(p.dtype, false)}}); }},
});
// clang-format on

}  // namespace

std::span<const Probe> probes() { return all_probes; }

}  // namespace ranvier::test
