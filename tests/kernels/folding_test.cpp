// Constants that the CPU's kernels fold, beside the reference loops.

#include <gmock/gmock.h>

#include <numeric>

#include "backends/cpu/cpu_backend.h"
#include "kernels/kernel_check.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/matmul.h"
#include "ops/transpose.h"

namespace ranvier::test {
namespace {

// The reference loop's result, and that of each set that takes the node.
std::vector<Tensor> folded_every_way(const Operator& op, const std::vector<Tensor>& operands,
                                     const TensorType& type) {
  std::vector<Operand> inputs;
  inputs.reserve(operands.size());
  for (const Tensor& tensor : operands)
    inputs.push_back({&tensor.type, tensor.shape, tensor.bytes.data()});
  const auto as_result = [&](Tensor& y) {
    return std::array{Result{&type, y.shape, y.bytes.data()}};
  };
  const Tensor blank = Random(7).tensor(type, op.infer(inputs).front());
  std::vector<Tensor> results{blank};
  op.evaluate(inputs, as_result(results[0]), {});
  for (const Isa isa : host_isas()) {
    Tensor y = blank;
    if (cpu_backend().try_fold(op, inputs, as_result(y), {.isa = isa})) results.push_back(y);
  }
  return results;
}

TEST(Folding, FiltersGetTheirChannelsLast) {
  Random random(1);
  const Tensor order = Tensor::of<std::int64_t>({4}, {0, 2, 3, 1});
  for (const DataType dtype : {DataType::int8, DataType::float32}) {
    for (const std::int64_t inputs : {1, 3, 16, 17, 70}) {
      for (const auto& [height, width] :
           {std::pair{1, 1}, {1, 7}, {2, 4}, {3, 3}, {3, 5}, {5, 5}}) {
        const std::vector<Tensor> results = folded_every_way(
            ops::Transpose{}, {random.tensor({dtype}, {3, inputs, height, width}), order}, {dtype});
        ASSERT_EQ(results.size(), 1 + host_isas().size());
        for (const Tensor& result : results) EXPECT_EQ(result.bytes, results[0].bytes);
      }
    }
  }
}

TEST(Folding, LongWorkRunsOnTheKernels) {
  Random random(1);
  const TensorType q8 = TensorType::quantized(DataType::int8, 0.5F, -3);
  const TensorType centred = TensorType::quantized(DataType::int8, 0.001F, 0);
  const TensorType u8 = TensorType::quantized(DataType::uint8, 0.3F, 131);
  const auto check = [](const Operator& op, const std::vector<Tensor>& operands,
                        const TensorType& type, Tolerance tolerance) {
    const std::vector<Tensor> results = folded_every_way(op, operands, type);
    ASSERT_EQ(results.size(), 1 + host_isas().size()) << op.name();
    for (const Tensor& result : results) EXPECT_TRUE(agrees(result, results[0], tolerance));
  };
  check(ops::MatMul{}, {random.tensor({}, {2, 30, 50}), random.tensor({}, {50, 20})}, {},
        {1e-5, 1e-5});
  check(ops::MatMul{}, {random.tensor(q8, {30, 50}), random.tensor(centred, {50, 20})}, q8, {0, 0});
  check(ops::Conv{{{{}, {}}}},
        {random.tensor({}, {1, 9, 9, 8}), random.tensor({}, {7, 3, 3, 8}), random.tensor({}, {7})},
        {}, {1e-5, 1e-5});
  check(ops::Binary{ops::Binary::Function::mul},
        {random.tensor({}, {300, 70}), random.tensor({}, {300, 1})}, {}, {0, 0});
  check(ops::Convert{}, {random.tensor(u8, {300, 70})}, {}, {0, 0});
}

TEST(Folding, EveryFloat16KeepsItsValue) {
  std::vector<std::uint16_t> bits((1 << 16) + 3);
  std::iota(bits.begin(), bits.end(), 0);
  Tensor halves = Tensor::of({std::ssize(bits)}, bits);
  halves.type = {DataType::float16};
  const std::vector<Tensor> results = folded_every_way(ops::Convert{}, {halves}, {});
  EXPECT_EQ(results.size() > 1, host_isas().back() >= Isa::avx2);
  const std::vector<float> expected = results[0].values<float>();
  for (const Tensor& result : results)
    EXPECT_THAT(result.values<float>(),
                testing::Pointwise(testing::NanSensitiveFloatNear(0), expected));
}

}  // namespace
}  // namespace ranvier::test
