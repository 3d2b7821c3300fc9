// Convolutions, products, pools, resizing and LSTMs.

#include <cmath>

#include "opencl/strict_check.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/resize.h"
#include "ops/transposed_conv.h"
#include "support/recurrent_cases.h"

namespace ranvier::test {
namespace {

using namespace ops;

Activation any_activation(Draw& draw) {
  return draw.pick({Activation::none(), Activation::relu(), Activation::relu1()});
}

// A window with its taps, and an image that it fits, still without channels.
struct Sliding {
  Sliding(Draw& draw, std::int64_t axes) : image{draw.between(1, 2)} {
    window.padding = draw.pick({Padding::given, Padding::same_upper, Padding::same_lower});
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      taps.push_back(draw.between(1, axes == 3 ? 2 : 3));
      const std::int64_t pad = window.padding == Padding::given ? taps.back() - 1 : 0;
      window.axes.push_back({draw.between(1, 2), draw.between(1, 2), draw.between(0, pad), 0});
      image.push_back((taps.back() - 1) * window.axes.back().dilation + draw.between(1, 3));
    }
  }

  [[nodiscard]] Shape filter(std::int64_t first, std::int64_t last) const {
    Shape shape{first};
    for (const std::int64_t extent : taps) shape.push_back(extent);
    shape.push_back(last);
    return shape;
  }

  [[nodiscard]] Shape input(std::int64_t channels) const {
    Shape shape = image;
    shape.push_back(channels);
    return shape;
  }

  Window window;
  std::vector<std::int64_t> taps;
  Shape image;
};

// The weights may be per channel along `axis`, and may arrive with the run. The bias is optional.
TestGraph weighted_graph(Draw& draw, Operator op, const Shape& x, const Shape& weights,
                         std::size_t axis) {
  TensorType type = draw.type(0.01F);
  if (draw.is_8bit() && draw.one_in(2)) {
    type = {DataType::int8, {{}, {}, axis}};
    for (std::int64_t channel = 0; channel < weights[axis]; ++channel) {
      type.quantization.scales.edit().push_back(draw.real(0.005F, 0.02F));
      type.quantization.zero_points.edit().push_back(static_cast<int>(draw.between(-3, 3)));
    }
  }
  std::vector operands{draw.values(x), draw.tensor(type, weights)};
  if (!draw.one_in(4)) {
    operands.push_back(
        draw.tensor({draw.is_8bit() ? DataType::int32 : draw.dtype}, {weights[axis]}));
  }
  const float depth = std::sqrt(static_cast<float>(weights.elements()) / weights[axis]);
  return single_node(std::move(op), operands, draw.type(0.15F * depth), draw.pick({1, 1, 2, 3}));
}

void check_conv(std::int64_t axes) {
  check_strictly("product", layer_types, [&](Draw& draw) {
    const Sliding sliding(draw, axes);
    const std::int64_t groups = draw.pick({1, 1, 2, 3});
    const std::int64_t depth = draw.pick({2, 3, 4, 16});
    return weighted_graph(draw, Conv{sliding.window, {}, any_activation(draw)},
                          sliding.input(groups * depth),
                          sliding.filter(groups * draw.pick({1, 3, 8, 11}), depth), 0);
  });
}

TEST(OpenClOperators, Conv1d) { check_conv(1); }
TEST(OpenClOperators, Conv2d) { check_conv(2); }
TEST(OpenClOperators, Conv3d) { check_conv(3); }

TEST(OpenClOperators, Depthwise) {
  check_strictly("depthwise", layer_types, [](Draw& draw) {
    const Sliding sliding(draw, draw.pick({1, 2, 2, 3}));
    const std::int64_t channels = draw.pick({1, 3, 4, 8, 13});
    return weighted_graph(
        draw, Conv{sliding.window, Conv::FilterLayout::outputs_last, any_activation(draw)},
        sliding.input(channels), sliding.filter(1, channels * draw.pick({1, 1, 3})),
        sliding.taps.size() + 1);
  });
}

TEST(OpenClOperators, TransposedConv) {
  check_strictly("product", layer_types, [](Draw& draw) {
    const Sliding sliding(draw, draw.pick({1, 2, 2, 3}));
    const std::int64_t groups = draw.between(1, 2);
    const std::int64_t depth = draw.pick({1, 3, 8});
    return weighted_graph(draw, TransposedConv{sliding.window, any_activation(draw), {}, groups},
                          sliding.input(groups * depth),
                          sliding.filter(groups * draw.between(1, 9), depth), 0);
  });
}

TEST(OpenClOperators, FullyConnected) {
  check_strictly("product", layer_types, [](Draw& draw) {
    const std::int64_t depth = draw.pick({1, 7, 64, 130, 256});
    return weighted_graph(draw, MatMul{false, true, true, any_activation(draw)},
                          {draw.between(1, 5), depth}, {draw.between(1, 20), depth}, 0);
  });
}

TEST(OpenClOperators, BatchedMatMul) {
  check_strictly("product", layer_types, [](Draw& draw) {
    const MatMul op{draw.one_in(2), draw.one_in(2)};
    const Shape batches = draw.shape(2, 3);
    const std::int64_t depth = draw.pick({3, 4, 24});
    const auto matrices = [&](std::int64_t other, bool depth_first) {
      Shape shape = draw.part_of(batches);
      shape.push_back(depth_first ? depth : other);
      shape.push_back(depth_first ? other : depth);
      return shape;
    };
    const Shape a = matrices(draw.between(1, 6), op.transpose_a);
    const Shape b = matrices(draw.between(1, 10), !op.transpose_b);
    return weighted_graph(draw, op, a, b, b.rank() - (op.transpose_b ? 2 : 1));
  });
}

TEST(OpenClOperators, ResidualSumIsFused) {
  check_strictly("product", {DataType::float32, DataType::int8, DataType::uint8}, [](Draw& draw) {
    const std::int64_t channels = draw.pick({5, 8});
    TestGraph test = weighted_graph(draw, Conv{{{{}, {}}, Padding::same_upper}},
                                    {1, 3, 5, channels}, {channels, 3, 3, channels}, 0);
    std::vector<ValueId> terms{test.graph.outputs[0], test.graph.inputs[0]};
    if (draw.one_in(2)) std::swap(terms[0], terms[1]);
    test.graph.outputs = {
        test.node(Binary{Binary::Function::add, any_activation(draw)}, terms, draw.type(1))};
    EXPECT_EQ(test.profile(on_opencl())[1].node, "node 0 (Conv) + node 1 (Binary)");
    return test;
  });
}

TEST(OpenClOperators, Pool) {
  for (const Pool::Function function :
       {Pool::Function::average, Pool::Function::max, Pool::Function::l2}) {
    const Types& types = function == Pool::Function::l2 ? float_types : layer_types;
    check_strictly("pool", types, [&](Draw& draw) {
      Sliding sliding(draw, 2 + draw.index % 2);
      if (draw.one_in(3)) sliding.image[1] += 2 * (sliding.taps[0] = 9);
      const Tensor x = draw.values(sliding.input(draw.pick({1, 4, 7})));
      return single_node(
          Pool{function, sliding.window, sliding.taps, any_activation(draw), draw.one_in(3)}, {x},
          x.type);
    });
  }
}

TEST(OpenClOperators, Resize) {
  for (const Resize::Method method : {Resize::Method::nearest, Resize::Method::bilinear}) {
    check_strictly("resize", layer_types, [&](Draw& draw) {
      const std::int64_t mode = draw.between(0, 2);
      const Tensor x = draw.values(draw.shape(4, 4));
      return single_node(Resize{method, mode == 1, mode == 2, draw.one_in(2)},
                         {x, int32s({draw.between(1, 9), draw.between(1, 9)})}, x.type);
    });
  }
}

LstmCase any_lstm(Draw& draw) {
  const Traversal traversal{draw.one_in(2), draw.one_in(2)};
  const std::int64_t batch = draw.between(1, 2);
  const std::int64_t steps = draw.between(1, 3);
  const std::int64_t width = draw.pick({5, 16});
  const bool is_sequence = draw.index % 3 != 2;
  const Shape x = !is_sequence           ? Shape{batch, width}
                  : traversal.time_major ? Shape{steps, batch, width}
                                         : Shape{batch, steps, width};
  const bool is_full = draw.index == 0;
  LstmCase layer({x, batch, draw.index % 4 == 3 ? 70 : 8, is_full || draw.one_in(2) ? 6 : 0,
                  draw.one_in(3), is_full || draw.one_in(2), is_full || draw.one_in(2)},
                 draw);
  layer.op.traversal = traversal;
  layer.op.cell_clip = draw.pick({0.0F, 1.0F});
  layer.op.projection_clip = draw.pick({0.0F, 0.5F});
  if (draw.one_in(3)) layer.parts[lstm::h] = layer.parts[lstm::c] = std::nullopt;
  if (is_sequence && draw.one_in(2)) {
    std::vector<std::int64_t> lengths(batch);
    for (std::int64_t& length : lengths) length = draw.between(0, steps);
    layer.parts[lstm::lengths] = int32s(lengths);
  }
  return layer;
}

TEST(OpenClOperators, Lstm) {
  check_strictly("lstm_cell_float", float_types, [](Draw& draw) {
    const LstmCase layer = any_lstm(draw);
    Lstm op = layer.float_op();
    op.function = draw.pick({CellFunction::tanh, CellFunction::logistic, CellFunction::relu6});
    return layer_graph(op, layer.float_parts(), std::vector<TensorType>(3));
  });
}

TEST(OpenClOperators, QuantizedLstm) {
  check_strictly("lstm_cell_integer", {DataType::int8}, [](Draw& draw) {
    const LstmCase layer = any_lstm(draw);
    return layer_graph(layer.op, layer.parts, layer.outputs);
  });
}

TEST(OpenClOperators, JoinedLstm) {
  check_strictly("joined_cell", {DataType::uint8}, [](Draw& draw) {
    const auto h = TensorType::quantized(DataType::uint8, 0x1p-7F, 128);
    const auto c = TensorType::quantized(DataType::int16, 0x1p-11F, 0);
    const Shape state = draw.shape(2, 8);
    const std::int64_t width = draw.between(1, 12);
    return layer_graph(JoinedLstm{},
                       {draw.tensor(h, {state[0], width}),
                        draw.tensor(draw.type(0.004F), {4 * state[1], width + state[1]}),
                        draw.tensor({DataType::int32}, {4 * state[1]}), draw.tensor(h, state),
                        draw.tensor(c, state)},
                       {h, c});
  });
}

}  // namespace
}  // namespace ranvier::test
