#include <gmock/gmock.h>

#include <numeric>

#include "ops/binary.h"
#include "ops/convert.h"
#include "ops/unary.h"
#include "support/passed_graph.h"

namespace ranvier::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

// x + sin(x) factor, on every byte.
TestGraph float_island(const Tensor& factor, DataType dtype = DataType::int8) {
  std::vector<std::int8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), -128);
  Tensor input = Tensor::of({128, 2}, bytes);
  input.type = TensorType::quantized(DataType::int8, 0.25F, -3);
  TestGraph test;
  const ValueId x = test.node(ops::Convert{}, {test.input(input)}, {});
  const ValueId wave = test.node(ops::Unary{ops::Unary::Function::sin}, {x}, {});
  const ValueId scaled =
      test.node(ops::Binary{ops::Binary::Function::mul}, {wave, test.constant(factor)}, {});
  const ValueId sum = test.node(ops::Binary{ops::Binary::Function::add}, {x, scaled}, {});
  test.output(test.node(ops::Convert{}, {sum}, TensorType::quantized(dtype, 0.5F, 9)));
  return test;
}

TEST(ByteFunctionPass, MakesOneTableWithTheReferencesBits) {
  // With a factor of 0, every other result is a tie.
  for (const float factor : {0.F, 3.F}) {
    for (const DataType dtype : {DataType::int8, DataType::uint8}) {
      const TestGraph test = float_island(Tensor::of({}, std::vector{factor}), dtype);
      EXPECT_THAT(operators_after_passes(test), ElementsAre("ByteMap"));
      for (const bool exact : {false, true}) {
        const Tensor expected = test.run({.backend = "reference", .exact = exact})[0];
        for (const Options& options : every_backend(exact))
          EXPECT_EQ(test.run(options)[0].bytes, expected.bytes) << describe(options);
      }
    }
  }
}

TEST(ByteFunctionPass, LeavesWhatDependsOnMoreThanTheByte) {
  for (const Tensor& factor : {Tensor::of<float>({2}, {1, 2}), Tensor::of<float>({1, 1, 1}, {2})})
    EXPECT_THAT(operators_after_passes(float_island(factor)), Not(Contains("ByteMap")));
}

}  // namespace
}  // namespace ranvier::test
