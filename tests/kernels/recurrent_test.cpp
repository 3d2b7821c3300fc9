#include "backends/cpu/kernels/recurrent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/kernels/thin_gemm.h"
#include "kernels/kernel_check.h"
#include "ops/recurrence.h"
#include "ops/rnn.h"
#include "support/recurrent_cases.h"

namespace ranvier::test {
namespace {

namespace lstm = ops::lstm;
using ops::CellFunction;

struct Walk {
  ops::Traversal traversal;
  Shape x;
  std::int64_t batch;
  std::optional<Tensor> lengths;
};

Walk random_walk(Random& random) {
  const std::int64_t steps = random.one_in(3) ? 1 : random.between(2, 5);
  const std::int64_t batch = random.one_in(2) ? 1 : random.between(2, 7);
  const std::int64_t width = awkward_extent(random, 40);
  Walk walk{{random.one_in(2), random.one_in(2)}, {steps, batch, width}, batch, {}};
  if (!walk.traversal.time_major) walk.x = {batch, steps, width};
  if (steps == 1 && random.one_in(2)) walk.x = {batch, width};
  if (random.one_in(4)) {
    std::vector<std::int32_t> lengths(batch);
    for (std::int32_t& length : lengths)
      length = static_cast<std::int32_t>(random.between(0, steps));
    walk.lengths = Tensor::of({batch}, lengths);
  }
  return walk;
}

CellFunction random_function(Random& random) {
  return static_cast<CellFunction>(random.between(0, static_cast<int>(CellFunction::logistic)));
}

// Some of the `optional` parts are left out. The parameters are all constants, or mostly inputs.
TestGraph random_layer(Operator op, Parts parts, const std::vector<TensorType>& outputs,
                       std::initializer_list<std::size_t> states,
                       std::initializer_list<std::size_t> optional, Random& random) {
  for (const auto& indices : {states, optional}) {
    for (const std::size_t index : indices) {
      if (random.one_in(4)) parts[index].reset();
    }
  }
  const bool packs_each_run = random.one_in(3);
  TestGraph test = layer_graph(std::move(op), parts, outputs, [&](std::size_t index) {
    return index == 0 || std::ranges::count(states, index) > 0 ||
           (packs_each_run && !random.one_in(4));
  });
  // A declared shape changes the choice of kernels.
  if (random.one_in(2)) test.graph.values[test.graph.inputs[0]].shape = test.inputs[0].shape;
  return test;
}

LstmCase random_lstm(Random& random, std::int64_t least_normalized_units) {
  const Walk walk = random_walk(random);
  const std::int64_t units = awkward_extent(random, 140);
  LstmCase layer(
      {walk.x, walk.batch, units, random.one_in(2) ? awkward_extent(random, 70) : 0,
       random.one_in(2), random.one_in(2), units >= least_normalized_units && random.one_in(2)},
      random);
  layer.op.traversal = walk.traversal;
  layer.op.cell_clip = random.pick({0.0F, 0.7F});
  layer.op.projection_clip = random.pick({0.0F, 0.2F});
  layer.parts[lstm::lengths] = walk.lengths;
  return layer;
}

TestGraph float_lstm(Random& random) {
  // Normalising two or three sums can magnify their rounding errors without bound.
  const LstmCase layer = random_lstm(random, 6);
  ops::Lstm op = layer.float_op();
  if (random.one_in(2)) op.function = random_function(random);
  return random_layer(op, layer.float_parts(), std::vector<TensorType>(3), {lstm::h, lstm::c},
                      {lstm::bias(lstm::forget_gate), lstm::projection_bias}, random);
}

Tensor float_matrix(Random& random, std::int64_t rows, std::int64_t depth) {
  const float scale = 1 / (128 * std::sqrt(static_cast<float>(depth)));
  return dequantized(random.tensor(TensorType::quantized(DataType::int8, scale, 0), {rows, depth}));
}

TestGraph rnn(Random& random) {
  const Walk walk = random_walk(random);
  const std::int64_t units = awkward_extent(random, 140);
  return random_layer(ops::Rnn{walk.traversal, random_function(random)},
                      {random.tensor({}, walk.x), float_matrix(random, units, walk.x.back()),
                       float_matrix(random, units, units), random.tensor({}, {units}),
                       random.tensor({}, {walk.batch, units}), walk.lengths},
                      std::vector<TensorType>(2), {ops::Rnn::state}, {ops::Rnn::bias}, random);
}

TestGraph svdf(Random& random) {
  const std::int64_t batch = random.between(1, 3);
  const std::int64_t width = awkward_extent(random, 40);
  const std::int64_t units = awkward_extent(random, 70);
  const std::int64_t rank = random.between(1, 3);
  const std::int64_t memory = random.one_in(5) ? 1 : awkward_extent(random, 35);
  return random_layer(ops::Svdf{rank, random_function(random)},
                      {random.tensor({}, {batch, width}), float_matrix(random, units * rank, width),
                       float_matrix(random, units * rank, memory), random.tensor({}, {units}),
                       random.tensor({}, {batch, units * rank * memory})},
                      std::vector<TensorType>(2), {ops::Svdf::state}, {ops::Svdf::bias}, random);
}

// Half of the cases have scales and zero points that no converter would choose, and saturate or
// wrap.
TestGraph quantized_lstm(Random& random) {
  LstmCase layer = random_lstm(random, 1);
  if (random.one_in(2)) {
    const auto stretch = [&](float& scale) {
      scale = std::ldexp(scale, static_cast<int>(random.between(-8, 16)));
    };
    for (std::size_t index = 0; index < lstm::lengths; ++index) {
      std::optional<Tensor>& part = layer.parts[index];
      if (part && random.one_in(3)) stretch(part->type.quantization.scales.edit()[0]);
    }
    if (random.one_in(3)) stretch(layer.op.hidden_scale);
    layer.op.hidden_zero_point = random.quantized_type(DataType::int8, 1).zero_point();
    const TensorType h = random.quantized_type(DataType::int8, 0.01F);
    const float cell_scale = std::ldexp(1.0F, static_cast<int>(random.between(-15, -9)));
    layer.outputs = {h, h, TensorType::quantized(DataType::int16, cell_scale, 0)};
    for (const std::size_t index : {lstm::h, lstm::c}) {
      std::optional<Tensor>& state = layer.parts[index];
      if (state) state = random.tensor(layer.outputs[1 + index - lstm::h], state->shape);
    }
  }
  return random_layer(layer.op, layer.parts, layer.outputs, {lstm::h, lstm::c},
                      {lstm::bias(lstm::forget_gate), lstm::projection_bias}, random);
}

TestGraph joined_lstm(Random& random) {
  const std::int64_t batch = random.between(1, 7);
  const std::int64_t width = awkward_extent(random, 40);
  const std::int64_t units = awkward_extent(random, 140);
  const TensorType h = TensorType::quantized(DataType::uint8, 0x1p-7F, 128);
  const TensorType c = TensorType::quantized(DataType::int16, 0x1p-11F, 0);
  const TensorType weights =
      random.quantized_type(DataType::uint8, random.pick({1e-3F, 4e-3F, 0.1F}));
  return random_layer(
      ops::JoinedLstm{},
      {random.tensor(h, {batch, width}), random.tensor(weights, {4 * units, width + units}),
       random.tensor({DataType::int32}, {4 * units}), random.tensor(h, {batch, units}),
       random.tensor(c, {batch, units})},
      {h, c}, {}, {}, random);
}

template <class Row>
void check_cells(int cases, TestGraph (*make_case)(Random&)) {
  check_every_row<Row>({.cases = cases, .tolerance = {5e-5, 5e-5}},
                       [&](const Row& /*row*/, Random& random) { return make_case(random); });
}

TEST(RecurrentKernels, Lstm) { check_cells<cpu::FloatCellKernel>(60, float_lstm); }
TEST(RecurrentKernels, Rnn) { check_cells<cpu::FloatCellKernel>(30, rnn); }
TEST(RecurrentKernels, Svdf) { check_cells<cpu::FloatCellKernel>(40, svdf); }
TEST(RecurrentKernels, QuantizedLstm) {
  check_cells<cpu::QuantizedCellKernel>(100, quantized_lstm);
}
TEST(RecurrentKernels, JoinedLstm) { check_cells<cpu::QuantizedCellKernel>(30, joined_lstm); }

TEST(RecurrentKernels, CellsWithAnyFunctions) {
  using Op = ops::Recurrence;
  using enum ops::Unary::Function;
  check_every_row<cpu::FloatCellKernel>({80, {1e-4, 1e-4}}, [](const auto&, Random& random) {
    using enum Op::Cell;
    Op op{random.pick({plain, gru, gru_reset_after, lstm, coupled_lstm}),
          {random.one_in(2), random.one_in(2)}};
    for (Op::Function& function : op.functions) {
      function = random.pick<Op::Function>({{{logistic}},
                                            {{tanh}},
                                            {ops::Unary::clamp({0, 1}), 0.2F, 0.5F},
                                            {.is_softsign = true},
                                            {{tanh}, 0.5F, 0, 0.9F}});
    }
    if (random.one_in(3)) op.clip = {-0.8F, 0.8F};
    const std::int64_t steps = random.between(1, 5);
    const std::int64_t batch = random.between(1, 7);
    const std::int64_t units = awkward_extent(random, 40);
    const std::int64_t width = op.gates() * units;
    const auto perhaps = [&](Tensor tensor) {
      return random.one_in(3) ? std::nullopt : std::optional(std::move(tensor));
    };
    std::vector<std::int32_t> lengths(static_cast<std::size_t>(batch));
    for (std::int32_t& length : lengths)
      length = static_cast<std::int32_t>(random.between(0, steps));
    Parts parts{random.tensor({}, op.traversal.time_major ? Shape{steps, batch, width}
                                                          : Shape{batch, steps, width}),
                random.tensor({}, {width, units}), perhaps(random.tensor({}, {width})),
                perhaps(random.tensor({}, {batch, units})), perhaps(Tensor::of({batch}, lengths))};
    if (op.is_lstm()) {
      parts.push_back(perhaps(random.tensor({}, {batch, units})));
      parts.push_back(perhaps(random.tensor({}, {3 * units})));
    }
    return layer_graph(op, parts, std::vector<TensorType>(op.is_lstm() ? 3 : 2));
  });
}

// Threads share out their weights, which every other turn takes backward.
TEST(RecurrentKernels, WideGatedUnits) {
  using Op = ops::Recurrence;
  check_against_reference("f32_cell", {}, {8, {1e-4, 1e-4}}, [](Random& random) {
    using enum ops::Unary::Function;
    Op op{random.pick({Op::Cell::gru, Op::Cell::gru_reset_after}), {true, random.one_in(2)}};
    op.functions[0] = {{logistic}};
    op.functions[1] = {{tanh}};
    const std::int64_t batch = random.between(1, 3);
    const std::int64_t units = random.between(250, 400);
    std::vector<float> weights(static_cast<std::size_t>(3 * units * units));
    for (float& weight : weights) weight = random.real(-0.1F, 0.1F);
    const Parts parts{random.tensor({}, {4, batch, 3 * units}),
                      Tensor::of({3 * units, units}, weights), random.tensor({}, {3 * units}),
                      random.tensor({}, {batch, units})};
    return layer_graph(op, parts, std::vector<TensorType>(2));
  });
}

TEST(RecurrentKernels, ThinProducts) {
  check_every_row<cpu::ThinGemmKernel>(
      {.cases = 20, .tolerance = {5e-5, 5e-5}}, [](const cpu::ThinGemmKernel& row, Random& random) {
        for (;;) {
          TestGraph test = row.group == 1     ? float_lstm(random)
                           : random.one_in(2) ? quantized_lstm(random)
                                              : joined_lstm(random);
          const Shape& x = test.inputs[0].shape;
          test.graph.values[test.graph.inputs[0]].shape = x;
          if (x.elements() <= x.back() * cpu::ThinGemmKernel::most_rows) return test;
        }
      });
}

// Deep enough for the kernel to read the weights as several streams, with some rows left over.
TEST(RecurrentKernels, ThinProductsOfDeepMatrices) {
  const KernelCheck check{.cases = 4, .tolerance = {5e-5, 5e-5}};
  check_against_reference("f32_thin", {}, check, [](Random& random) {
    const LstmCase layer({{1, random.between(768, 800)}, 1, 20}, random);
    TestGraph test = layer_graph(layer.float_op(), layer.float_parts(), std::vector<TensorType>(3));
    test.graph.values[test.graph.inputs[0]].shape = test.inputs[0].shape;
    return test;
  });
}

// The partial sums of 16-bit dot products are at their limit here.
TEST(RecurrentKernels, ThinProductsOfExtremeBytes) {
  constexpr std::int64_t width = 1027;
  Random random(0);
  LstmCase layer({{1, width}, 1, 3}, random);
  layer.parts[lstm::x] =
      Tensor::of({1, width}, std::vector<std::int8_t>(width, 127), per_tensor(1e-4F, -128));
  for (const lstm::Gate gate : lstm::gates) {
    const std::vector<std::int8_t> weights(3 * width, gate == lstm::cell_gate ? -128 : 127);
    layer.parts[lstm::weights(gate)] = Tensor::of({3, width}, weights, per_tensor(3e-4F));
  }
  TestGraph test = layer_graph(layer.op, layer.parts, layer.outputs);
  test.graph.values[test.graph.inputs[0]].shape = test.inputs[0].shape;
  const Tensor expected = test.run({"reference"})[2];
  for (const Options& options : every_backend()) {
    EXPECT_EQ(test.run(options)[2].bytes, expected.bytes) << describe(options);
  }
}

// The tests above pin one kernel, and leave the others to the best set. Here each set does all.
// A session's second run walks the weights the other way, which must not show.
TEST(RecurrentKernels, EverySetAndEveryRunGivesTheSameIntegers) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const TestGraph test = seed % 4 == 0 ? joined_lstm(random) : quantized_lstm(random);
    const std::vector<Tensor> expected = test.run({"reference"});
    for (const Options& options : every_backend()) {
      Session session{Program(test.model(), options)};
      for (int run = 0; run < 2; ++run) {
        std::size_t index = 0;
        for (const TensorView& output : session.run(test.input_views())) {
          ASSERT_EQ(Tensor::copy_of({output.type}, output).bytes, expected[index++].bytes)
              << describe(options) << ", seed " << seed << ", run " << run;
        }
      }
    }
  }
}

// Through the biases, the forget and cell gates meet every int16, and the new c shows their values.
TEST(RecurrentKernels, Q15FunctionsAgreeOnEveryInput) {
  constexpr std::int64_t units = 65536;
  std::vector<std::int32_t> every(units);
  std::iota(every.begin(), every.end(), -32768);
  for (const lstm::Gate swept : {lstm::forget_gate, lstm::cell_gate}) {
    const auto make_case = [&](const cpu::QuantizedCellKernel& /*row*/, Random& random) {
      LstmCase layer({{1, 1}, 1, units, 1}, random);
      layer.outputs[2] = TensorType::quantized(DataType::int16, 0x1p-15F, 0);
      const std::int16_t c = swept == lstm::forget_gate ? 32767 : 0;
      layer.parts[lstm::c] = Tensor::of({1, units}, std::vector(units, c), per_tensor(0x1p-15F));
      layer.parts[lstm::h].reset();
      layer.parts[lstm::x] = Tensor::of<std::int8_t>({1, 1}, {0}, per_tensor(1));
      for (const lstm::Gate gate : lstm::gates) {
        const std::int32_t fixed = gate == lstm::input_gate ? 32767 : 0;
        layer.parts[lstm::weights(gate)] =
            random.tensor(TensorType::quantized(DataType::int8, 0x1p-12F, 0), {units, 1});
        layer.parts[lstm::bias(gate)] =
            Tensor::of({units}, gate == swept ? every : std::vector(units, fixed));
      }
      return layer_graph(layer.op, layer.parts, layer.outputs);
    };
    check_every_row<cpu::QuantizedCellKernel>({.cases = 1}, make_case);
  }
}

}  // namespace
}  // namespace ranvier::test
