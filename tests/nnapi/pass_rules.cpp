#include "nnapi/pass_rules.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ranvier::test {
namespace {

double from_float16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  if (exponent == 31) return NAN;  // No expected value is infinite either.
  const double size =
      std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -size : size;
}

template <class T, class Convert = std::identity>
std::vector<double> doubles(const Bytes& bytes, const Convert& convert = {}) {
  const std::vector<T> elements = elements_of<T>(bytes);
  std::vector<double> values(elements.size());
  std::ranges::transform(elements, values.begin(), convert);
  return values;
}

std::vector<double> stored_values(std::int32_t type, const Bytes& bytes) {
  switch (type) {
    case ANEURALNETWORKS_TENSOR_FLOAT32:
      return doubles<float>(bytes);
    case ANEURALNETWORKS_TENSOR_FLOAT16:
      return doubles<std::uint16_t>(bytes, from_float16);
    case ANEURALNETWORKS_INT32:
    case ANEURALNETWORKS_TENSOR_INT32:
      return doubles<std::int32_t>(bytes);
    case ANEURALNETWORKS_TENSOR_QUANT16_SYMM:
      return doubles<std::int16_t>(bytes);
    case ANEURALNETWORKS_TENSOR_QUANT16_ASYMM:
      return doubles<std::uint16_t>(bytes);
    case ANEURALNETWORKS_TENSOR_QUANT8_ASYMM:
      return doubles<std::uint8_t>(bytes);
    case ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED:
    case ANEURALNETWORKS_TENSOR_QUANT8_SYMM:
      return doubles<std::int8_t>(bytes);
    case ANEURALNETWORKS_TENSOR_BOOL8:
      return doubles<std::uint8_t>(bytes, [](std::uint8_t byte) { return byte != 0; });
    default:
      throw std::runtime_error("no rule for type " + std::to_string(type));
  }
}

bool has_float16(const Subgraph& graph) {
  return std::ranges::any_of(graph.operands, [](const Operand& operand) {
    return operand.type == ANEURALNETWORKS_TENSOR_FLOAT16;
  });
}

struct Tolerance {
  double absolute;
  double relative;
};

Tolerance tolerance_of(const Case& test, std::int32_t type) {
  if (type == ANEURALNETWORKS_TENSOR_BOOL8) return {0, 0};
  if (type != ANEURALNETWORKS_TENSOR_FLOAT32 && type != ANEURALNETWORKS_TENSOR_FLOAT16)
    return {1, 0};
  if (test.relaxed || has_float16(test.main) || std::ranges::any_of(test.referenced, has_float16)) {
    return {5 * 0x1p-10, 5 * 0x1p-10};
  }
  return {1e-5, 5 * 0x1p-23};
}

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw std::runtime_error((testing::Message() << ... << parts).GetString());
}

void judge_samples(const Case& test, double tolerance, const Bytes& actual) {
  const Operand& input = test.main.operands[test.main.inputs[0]];
  std::vector<double> weights = stored_values(input.type, input.data);
  for (double& weight : weights) weight = std::exp(weight);
  const std::vector<std::int32_t> draws = elements_of<std::int32_t>(actual);
  const std::ptrdiff_t classes = input.dims[1];
  const std::ptrdiff_t samples = std::ssize(draws) / input.dims[0];
  for (std::ptrdiff_t batch = 0; batch < input.dims[0]; ++batch) {
    const auto row = weights.begin() + batch * classes;
    const auto drawn = draws.begin() + batch * samples;
    const double total = std::accumulate(row, row + classes, 0.0);
    for (std::ptrdiff_t label = 0; label < classes; ++label) {
      const double share = 1.0 * std::count(drawn, drawn + samples, label) / samples;
      if (!(std::abs(share - row[label] / total) <= tolerance)) {
        reject("class ", label, " has a share of ", share, ", not ", row[label] / total);
      }
    }
  }
}

void judge_output(const Case& test, std::size_t index, const Dims& dims, const Bytes& actual) {
  if (test.multinomial_tolerance) return judge_samples(test, *test.multinomial_tolerance, actual);
  const Operand& output = test.main.operands[test.main.outputs[index]];
  if (output.is_ignored) return;
  if (dims != output.dims) {
    reject("output ", index, " has shape ", testing::PrintToString(dims), ", not ",
           testing::PrintToString(output.dims));
  }
  const Tolerance tolerance = tolerance_of(test, output.type);
  const std::vector<double> expected = stored_values(output.type, output.data);
  const std::vector<double> found = stored_values(output.type, actual);
  for (std::size_t at = 0; at < expected.size(); ++at) {
    const double limit = tolerance.absolute + tolerance.relative * std::abs(expected[at]);
    if (!(std::abs(found.at(at) - expected[at]) <= limit)) {
      reject("output ", index, " has ", found[at], " at ", at, ", not ", expected[at]);
    }
  }
}

}  // namespace

void Judge::check(std::size_t index, const Dims& dims, const Bytes& actual) {
  auto& passed = passed_[index];
  if (passed && passed->first == dims && passed->second == actual) return;
  judge_output(test, index, dims, actual);
  passed.emplace(dims, actual);
}

}  // namespace ranvier::test
