#include <gmock/gmock.h>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/gather.h"
#include "ops/slice.h"
#include "ops/unary.h"

namespace ranvier::test {
namespace {

using Combine = ops::ScatterNd::Combine;
using enum DataType;

// Its first operand is an input, or is no longer needed, or is read again later.
TestGraph scatter_case(Random& random, Combine combine, DataType dtype) {
  const Shape x{random.between(1, 6), random.between(1, 5), awkward_extent(random, 50)};
  const std::int64_t depth = random.between(0, 3);
  const std::int64_t rows = random.pick<std::int64_t>({x[0], 0, 1, 20, 20, 20});
  std::vector<std::int64_t> picks;
  picks.reserve(static_cast<std::size_t>(rows * depth));
  for (std::int64_t at = 0; at < rows * depth; ++at)
    picks.push_back(random.between(-x[at % depth], x[at % depth] - 1));
  const Tensor indices =
      random.one_in(2) ? Tensor::of({rows, depth}, picks)
                       : Tensor::of<std::int32_t>({rows, depth}, {picks.begin(), picks.end()});
  Shape shape{rows};
  for (std::int64_t axis = depth; axis < 3; ++axis) shape.push_back(x[axis]);
  TestGraph test;
  const auto operand = [&](const Shape& extents) {
    const ValueId id = test.input(values(random, {dtype}, extents, 1, {not_a_number, infinity}));
    return dtype == float32 && random.one_in(2)
               ? test.node(ops::Unary{ops::Unary::Function::neg}, {id}, {})
               : id;
  };
  const ValueId whole = operand(x);
  const ValueId updates = shape == x && random.one_in(2) ? whole : operand(shape);
  test.output(test.node(
      ops::ScatterNd{combine, ops::NegativeIndices::from_end},
      {whole, random.one_in(2) ? test.input(indices) : test.constant(indices), updates}, {dtype}));
  if (dtype != float32) return test;
  const ops::Unary magnitude{ops::Unary::Function::abs};
  test.graph.outputs[0] = test.node(magnitude, {test.graph.outputs[0]}, {});
  if (random.one_in(4)) test.output(test.node(magnitude, {whole}, {}));
  return test;
}

TEST(ScatterSteps, Replace) {
  check_against_reference("scatter_generic", {}, {300, {0, 0}}, [](Random& random) {
    return scatter_case(random, Combine::replace, random.pick({float32, float32, uint8, int64}));
  });
}

TEST(ScatterSteps, Combine) {
  for (const auto& [combine, name] : {std::pair{Combine::add, "_add"},
                                      {Combine::subtract, "_sub"},
                                      {Combine::multiply, "_mul"},
                                      {Combine::minimum, "_min"},
                                      {Combine::maximum, "_max"}}) {
    check_against_reference(name, {}, {60, {1e-37, 0}}, [way = combine](Random& random) {
      return scatter_case(random, way, random.pick({float32, int32, int64}));
    });
  }
}

TEST(ScatterSteps, ReadUpdatesThatArePartOfWhatTheyChange) {
  TestGraph test;
  const auto list = [&](std::int32_t value) {
    return test.constant(Tensor::of({1}, std::vector{value}));
  };
  const ops::Unary negate{ops::Unary::Function::neg};
  const ValueId x = test.node(negate, {test.input(Tensor::of<float>({4}, {1, 2, 3, 4}))}, {});
  const ValueId first_two = test.node(ops::Slice{}, {x, list(0), list(2)}, {});
  const ValueId indices = test.input(Tensor::of<std::int32_t>({2, 1}, {1, 0}));
  test.output(test.node(negate, {test.node(ops::ScatterNd{}, {x, indices, first_two}, {})}, {}));
  EXPECT_THAT(test.run({.backend = "cpu"})[0].values<float>(), testing::ElementsAre(2, 1, 3, 4));
}

TEST(ScatterSteps, RefuseAnIndexOutOfRange) {
  const Tensor x = Tensor::of<float>({3}, {1, 2, 3});
  for (const std::int64_t index : {3, -1}) {
    const TestGraph test =
        single_node(ops::ScatterNd{Combine::add},
                    {x, Tensor::of<std::int64_t>({3, 1}, {0, index, 1}), x}, {}, 3);
    EXPECT_THAT(error_of([&] { static_cast<void>(test.run({.backend = "cpu"})); }),
                testing::HasSubstr("is out of range for an extent of 3"));
  }
}

}  // namespace
}  // namespace ranvier::test
