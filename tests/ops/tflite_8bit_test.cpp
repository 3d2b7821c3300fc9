// 8-bit operators against what data/record_tflite_8bit.py recorded of TensorFlow Lite 2.19.

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <sstream>

#include "ops/binary.h"
#include "ops/convert.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/scrambled.h"
#include "ops/softmax.h"
#include "ops/unary.h"
#include "support/shared_data.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using namespace ops;

struct Recording {
  std::string line;
  std::string name;
  TensorType a;
  TensorType b;
  TensorType y;
  Activation activation;
  std::int64_t size = 0;
  float real = 0;
  std::uint64_t checksum = 0;
};

std::vector<Recording> recordings() {
  std::ifstream file(source_dir() / "tests/ops/data/tflite_8bit.txt");
  std::vector<Recording> all;
  for (Recording next; std::getline(file, next.line); all.push_back(next)) {
    std::istringstream fields(next.line);
    std::string dtype;
    fields >> next.name >> dtype;
    for (TensorType* type : {&next.a, &next.b, &next.y}) {
      *type = TensorType::quantized(dtype == "int8" ? DataType::int8 : DataType::uint8, 1, 0);
      fields >> type->quantization.scales.edit()[0] >> type->quantization.zero_points.edit()[0];
    }
    std::size_t code = 0;
    fields >> code >> next.size >> next.real >> next.checksum;
    next.activation = std::array{Activation::none(), Activation::relu(), Activation::relu1(),
                                 Activation::relu6()}[code];
  }
  return all;
}

Tensor filled(const TensorType& type, const Shape& shape, std::uint64_t (*byte_at)(std::uint64_t)) {
  Tensor tensor{type, shape, std::vector<std::byte>(byte_size(type.dtype, shape))};
  for (std::size_t index = 0; index < tensor.bytes.size(); ++index) {
    tensor.bytes[index] = static_cast<std::byte>(byte_at(index));
  }
  return tensor;
}

TestGraph graph_of(const Recording& r) {
  using U = Unary::Function;
  using B = Binary::Function;
  const auto counting = [](std::uint64_t index) { return index; };
  const auto odd = [](std::uint64_t index) { return index | 1; };
  const auto unary = [&](Operator op) {
    return single_node(std::move(op), {filled(r.a, {256}, counting)}, r.y);
  };
  static const std::map<std::string, U> unary_functions{{"LEAKY_RELU", U::leaky_relu},
                                                        {"LOGISTIC", U::logistic},
                                                        {"TANH", U::tanh},
                                                        {"HARD_SWISH", U::hard_swish},
                                                        {"ELU", U::elu},
                                                        {"GELU", U::gelu},
                                                        {"ABS", U::abs},
                                                        {"EXP", U::exp},
                                                        {"LOG", U::log},
                                                        {"RSQRT", U::rsqrt}};
  static const std::map<std::string, B> binary_functions{
      {"ADD", B::add}, {"SUB", B::sub},     {"MUL", B::mul},
      {"DIV", B::div}, {"PRELU", B::prelu}, {"SQUARED_DIFFERENCE", B::squared_difference}};
  if (unary_functions.contains(r.name)) return unary(Unary{unary_functions.at(r.name), r.real});
  if (r.name == "RELU") return unary(Unary::clamp(Activation::relu()));
  if (r.name == "RELU6") return unary(Unary::clamp(Activation::relu6()));
  if (r.name == "RELU_N1_TO_1") return unary(Unary::clamp(Activation::relu1()));
  if (r.name == "QUANTIZE") return unary(Convert{});
  if (binary_functions.contains(r.name)) {
    const Tensor b = filled(r.b, {1, 256}, r.name == "DIV" ? +odd : +counting);
    return single_node(Binary{binary_functions.at(r.name), r.activation},
                       {filled(r.a, {256, 1}, counting), b}, r.y, 2);
  }
  const Tensor image = filled(r.a, {2, r.size + 6, 7, 40}, scrambled);
  if (r.name.ends_with("POOL_2D")) {
    const auto function = r.name == "MAX_POOL_2D" ? Pool::Function::max : Pool::Function::average;
    const Window window{{{.stride = 2}, {.stride = 2}}, Padding::same_upper};
    return single_node(Pool{function, window, {r.size, 3}, r.activation}, {image}, r.y);
  }
  if (r.name == "MEAN" || r.name == "SUM") {
    return single_node(Reduce{r.name == "SUM" ? Reduce::Function::sum : Reduce::Function::mean},
                       {image, Tensor::of<std::int32_t>({2}, {1, 2})}, r.y);
  }
  const Tensor lines = filled(r.a, {20, r.size}, scrambled);
  if (r.name == "L2_NORMALIZATION") return single_node(L2Norm{}, {lines}, r.y);
  return single_node(Softmax{.beta = r.real, .log = r.name == "LOG_SOFTMAX"}, {lines}, r.y);
}

TEST(TfLite8Bit, ExactModeGivesTheSameBits) {
  const std::vector<Recording> all = recordings();
  ASSERT_GT(all.size(), 100);
  for (const Recording& recording : all) {
    const TestGraph test = graph_of(recording);
    for (const Options& options : every_backend(true)) {
      const Tensor y = test.run(options)[0];
      std::uint64_t checksum = 0;
      for (std::size_t index = 0; index < y.bytes.size(); ++index) {
        checksum += static_cast<std::uint64_t>(y.bytes[index]) * scrambled(index);
      }
      EXPECT_EQ(checksum, recording.checksum) << recording.line << " on " << describe(options);
    }
  }
}

TEST(TfLite8Bit, DefaultModeIsWithinOneStepOfIt) {
  for (const Recording& recording : recordings()) {
    const TestGraph test = graph_of(recording);
    const std::vector<double> exact = test.run(every_backend(true)[0])[0].as_doubles();
    const std::vector<double> usual = test.run(every_backend(false)[0])[0].as_doubles();
    double furthest = 0;
    for (std::size_t index = 0; index < exact.size(); ++index) {
      furthest = std::max(furthest, std::abs(exact[index] - usual[index]));
    }
    EXPECT_LE(furthest, 1) << recording.line;
  }
}

}  // namespace
}  // namespace ranvier::test
