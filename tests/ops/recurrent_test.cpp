// What Android's conformance cases leave untested in the recurrent operators.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/format.h"
#include "ops/q15.h"
#include "ops/rnn.h"
#include "support/recurrent_cases.h"
#include "support/shared_data.h"

namespace ranvier::test {
namespace {

namespace lstm = ops::lstm;
using testing::ElementsAre;
using testing::HasSubstr;

const Options reference{"reference", 1};

std::vector<Tensor> run_float(const ops::Lstm& op, const Parts& parts) {
  return layer_graph(op, parts, std::vector<TensorType>(3)).run(reference);
}

double largest_difference(const Tensor& a, const Tensor& b) {
  const std::vector<double> first = dequantized(a).as_doubles();
  const std::vector<double> second = dequantized(b).as_doubles();
  double largest = 0;
  for (std::size_t index = 0; index < first.size(); ++index) {
    largest = std::max(largest, std::abs(first[index] - second.at(index)));
  }
  return largest;
}

TEST(Q15, FollowsTheRealFunctions) {
  for (int stored = -32768; stored <= 32767; ++stored) {
    const auto value = static_cast<std::int16_t>(stored);
    ASSERT_NEAR(ops::q15::logistic(value), 32768 / (1 + std::exp(-stored / 4096.0)), 8) << stored;
    for (int bits = 9; bits <= 15; ++bits) {
      ASSERT_NEAR(ops::q15::tanh(value, bits), 32768 * std::tanh(std::ldexp(stored, -bits)), 16)
          << stored << " with " << bits << " fraction bits";
    }
  }
}

TEST(QuantizedLstm, StaysWithAFloatLstmFor100StepsInEveryForm) {
  // About three steps of h, whose own rounding is half of one.
  constexpr double tolerance = 0.03;
  for (int options = 0; options < 64; ++options) {
    SCOPED_TRACE(format_text("options {:06b}", options));
    const auto has = [&](int bit) { return (options >> bit & 1) != 0; };
    Random random(options);
    LstmCase layer({{100, 2, 9}, 2, 20, has(0) ? 12 : 0, has(1), has(2), has(3)}, random);
    layer.op.cell_clip = has(4) ? 0.6F : 0;
    layer.op.projection_clip = has(5) ? 0.2F : 0;
    const std::vector<Tensor> expected = run_float(layer.float_op(), layer.float_parts());
    for (const bool exact : {false, true}) {
      const std::vector<Tensor> actual =
          layer_graph(layer.op, layer.parts, layer.outputs).run({"reference", 1, exact});
      for (std::size_t output = 0; output < 3; ++output) {
        EXPECT_LT(largest_difference(actual[output], expected[output]), tolerance) << output;
      }
    }

    // The tolerance is tight enough to notice a part that is ignored.
    const auto expect_effect = [&](const ops::Lstm& op, const std::vector<std::size_t>& dropped) {
      Parts parts = layer.float_parts();
      for (const std::size_t index : dropped) parts[index].reset();
      EXPECT_GT(largest_difference(run_float(op, parts)[0], expected[0]), tolerance);
    };
    const ops::Lstm whole = layer.float_op();
    expect_effect(whole, {lstm::bias(lstm::cell_gate)});
    if (has(0)) expect_effect(whole, {lstm::projection_bias});
    if (has(2)) {
      expect_effect(whole, {lstm::peephole(lstm::input_gate), lstm::peephole(lstm::forget_gate),
                            lstm::peephole(lstm::output_gate)});
    }
    if (has(4)) expect_effect({.projection_clip = whole.projection_clip}, {});
    if (has(0) && has(5)) expect_effect({.cell_clip = whole.cell_clip}, {});
  }
}

// The layer that data/record_tflite_lstm.py builds for these options.
TestGraph recorded_lstm(int options) {
  constexpr std::int64_t steps = 20, batch = 2, width = 9, units = 21;
  const auto has = [&](int bit) { return (options >> bit & 1) != 0; };
  Parts parts(lstm::input_count);
  const auto fill = [&]<class T>(std::size_t index, T, const Shape& shape, int exponent) {
    std::vector<T> values;
    for (std::uint64_t at = 1000 * index + 1; std::ssize(values) < shape.elements(); ++at) {
      values.push_back(
          static_cast<T>(static_cast<std::int16_t>(at * at * 0x9E3779B97F4A7C15 >> 32)));
    }
    const float scale = std::ldexp(static_cast<float>(16 + index), exponent);
    parts[index] =
        Tensor::of(shape, values, index == 0 ? per_tensor(0.015F, -7) : per_tensor(scale));
  };
  fill(lstm::x, std::int8_t{}, {steps, batch, width}, 0);
  for (const lstm::Gate gate : lstm::gates) {
    if (has(1) && gate == lstm::input_gate) continue;
    fill(lstm::weights(gate), std::int8_t{}, {units, width}, -12);
    fill(lstm::recurrent_weights(gate), std::int8_t{}, {units, units}, -13);
    fill(lstm::bias(gate), std::int32_t{}, {units}, -20);
    if (has(2) && gate != lstm::cell_gate) fill(lstm::peephole(gate), std::int16_t{}, {units}, -20);
    if (has(3)) fill(lstm::norm(gate), std::int16_t{}, {units}, -20);
  }
  if (has(0)) {
    fill(lstm::projection, std::int8_t{}, {units, units}, -14);
    fill(lstm::projection_bias, std::int32_t{}, {units}, -20);
  }
  const TensorType h = TensorType::quantized(DataType::int8, 0.012F, has(5) ? 0 : 11);
  const TensorType c =
      TensorType::quantized(DataType::int16, std::ldexp(1.0F, -9 - options % 7), 0);
  return layer_graph(
      ops::QuantizedLstm{
          {}, has(4) ? 0.6F : 0, has(5) ? 0.7F : 0, {3e-4F, 4e-4F, 5e-4F, 6e-4F}, 0.009F, -5},
      parts, {h, h, c});
}

TEST(QuantizedLstm, ExactModeEqualsTensorFlowLiteInEveryForm) {
  const auto checksum = [](const Tensor& tensor) {
    double sum = 0;
    double place = 0;
    for (const double value : tensor.as_doubles()) sum += value * ++place;
    return sum;
  };
  std::ifstream file(source_dir() / "tests/ops/data/tflite_lstm.txt");
  for (int options = 0; options < 64; ++options) {
    double y = 0;
    double c = 0;
    ASSERT_TRUE(file >> y >> c);
    for (const char* backend : {"reference", "cpu"}) {
      const std::vector<Tensor> outputs = recorded_lstm(options).run({backend, 1, true});
      EXPECT_THAT((std::array{checksum(outputs[0]), checksum(outputs[2])}), ElementsAre(y, c))
          << format_text("options {:06b} on {}", options, backend);
    }
  }
}

TEST(Rnn, AShorterItemStartsItsWalkBackAtItsOwnEnd) {
  // With weights of 1, h is a running sum.
  const Tensor one = Tensor::of<float>({1, 1}, {1});
  const auto run = [&](std::int32_t length, const Options& options) {
    return layer_graph(
               ops::Rnn{{.time_major = false, .reverse = true}, ops::CellFunction::identity},
               {Tensor::of<float>({2, 3, 1}, {1, 2, 4, 10, 20, 40}), one, one, std::nullopt,
                std::nullopt, Tensor::of<std::int32_t>({2}, {3, length})},
               std::vector<TensorType>(2))
        .run(options);
  };
  for (const Options& options : every_backend()) {
    SCOPED_TRACE(describe(options));
    const std::vector<Tensor> outputs = run(2, options);
    EXPECT_THAT(outputs[0].values<float>(), ElementsAre(7, 6, 4, 30, 20, 0));
    EXPECT_THAT(outputs[1].values<float>(), ElementsAre(7, 30));
    EXPECT_THAT(error_of([&] { run(4, options); }),
                HasSubstr("sequence 1 has length 4; it must be from 0 to 3"));
  }
}

TEST(Lstm, NoStepsLeaveTheStateAsItWas) {
  Random random(1);
  const LstmCase layer({{0, 2, 3}, 2, 5}, random);
  for (const Options& options : every_backend()) {
    const std::vector<Tensor> outputs =
        layer_graph(layer.op, layer.parts, layer.outputs).run(options);
    EXPECT_EQ(outputs[0].shape, Shape({0, 2, 5}));
    EXPECT_EQ(outputs[1].bytes, layer.parts[lstm::h].value_or(Tensor{}).bytes);
    EXPECT_EQ(outputs[2].bytes, layer.parts[lstm::c].value_or(Tensor{}).bytes);
  }
}

TEST(Lstm, NamesWhatIsWrong) {
  Random random(1);
  const LstmCase whole({{4, 2, 3}, 2, 5, 6, false, true, true}, random);
  const auto of_shape = [&](DataType dtype, const Shape& shape, std::int32_t zero_point = 0) {
    return random.tensor(TensorType::quantized(dtype, 1, zero_point), shape);
  };
  const struct {
    std::size_t input;
    std::optional<Tensor> replacement;
    const char* message;
  } faults[] = {
      {lstm::weights(lstm::input_gate), {}, "but the input gate's weight matrix is left out"},
      {lstm::peephole(lstm::forget_gate), {}, "but the forget gate's peephole is left out"},
      {lstm::norm(lstm::cell_gate), {}, "but the cell gate's norm is left out"},
      {lstm::projection, {}, "the projection's bias is given, but the projection is left out"},
      {lstm::bias(lstm::cell_gate), of_shape(DataType::int32, {4}),
       "the cell gate's bias must be [5], got [4]"},
      {lstm::recurrent_weights(lstm::forget_gate), of_shape(DataType::int8, {5, 5}),
       "the forget gate's recurrent weight matrix must be [5,6], got [5,5]"},
      {lstm::projection, of_shape(DataType::int8, {6, 5}, 3), "must have a zero point of 0"},
      {lstm::x, of_shape(DataType::int8, {4, 2, 7}), "expect rows of 3, but the input is [4,2,7]"},
      {lstm::x, of_shape(DataType::int8, {4, 3, 3}), "the output state must be [3,6], got [2,6]"},
  };
  for (const auto& fault : faults) {
    Parts parts = whole.parts;
    parts[fault.input] = fault.replacement;
    for (const char* backend : {"reference", "cpu"}) {
      EXPECT_THAT(
          error_of([&] { return layer_graph(whole.op, parts, whole.outputs).run({backend}); }),
          HasSubstr(fault.message));
    }
  }
}

}  // namespace
}  // namespace ranvier::test
