#include <gmock/gmock.h>

#include "ops/concat.h"
#include "ops/fill.h"
#include "ops/gather.h"
#include "ops/reshape.h"
#include "passes/passes.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

// x [?,?,12] is reshaped to two picks from a shape, and `rest`.
TestGraph reshaped_by_picks(const Shape& shape, std::array<std::int64_t, 2> picks,
                            const std::vector<std::int64_t>& rest,
                            bool picks_from_another = false) {
  Random random(1);
  TestGraph test;
  const auto input = [&] {
    const ValueId id = test.input(random.tensor({}, shape));
    test.graph.values[id].shape = Shape{Shape::dynamic, Shape::dynamic, 12};
    return id;
  };
  const auto constant = [&](const Shape& extents, const std::vector<std::int64_t>& list) {
    return test.constant(Tensor::of(extents, list));
  };
  const TensorType integers{DataType::int64};
  const ValueId x = input();
  const ValueId extents = test.node(ops::ShapeOf{}, {picks_from_another ? input() : x}, integers);
  std::vector<ValueId> parts;
  for (const std::int64_t axis : picks) {
    const ValueId extent = test.node(ops::Gather{}, {extents, constant({}, {axis})}, integers);
    parts.push_back(test.node(ops::ExpandDims{}, {extent, constant({1}, {0})}, integers));
  }
  parts.push_back(constant({std::ssize(rest)}, rest));
  test.output(test.node(ops::Reshape{}, {x, test.node(ops::Concat{}, parts, integers)}, {}));
  return test;
}

std::vector<std::string_view> operators_left(TestGraph test, const Shape& result) {
  EXPECT_EQ(test.run({"cpu"})[0].shape, result);
  run_passes(test.graph, canonical_passes(), {});
  std::vector<std::string_view> names;
  names.reserve(test.graph.nodes.size());
  for (const Node& node : test.graph.nodes) names.push_back(node.op.name());
  return names;
}

TEST(KeptExtentsPass, AReshapeThatKeepsItsOpenAxesNeedsNoArithmetic) {
  EXPECT_THAT(operators_left(reshaped_by_picks({2, 5, 12}, {0, 1}, {3, 4}), {2, 5, 3, 4}),
              ElementsAre("Reshape"));
  EXPECT_THAT(operators_left(reshaped_by_picks({2, 0, 12}, {0, 1}, {3, 4}), {2, 0, 3, 4}),
              ElementsAre("Reshape"));
  EXPECT_THAT(operators_left(reshaped_by_picks({2, 5, 12}, {0, 2}, {-1}), {2, 12, 5}),
              ElementsAre("Reshape"));
}

TEST(KeptExtentsPass, OtherExtentsAreStillComputed) {
  EXPECT_THAT(operators_left(reshaped_by_picks({2, 5, 12}, {1, 0}, {3, 4}), {5, 2, 3, 4}),
              Contains("ShapeOf"));
  EXPECT_THAT(operators_left(reshaped_by_picks({2, 5, 12}, {0, 1}, {3, 4}, true), {2, 5, 3, 4}),
              Contains("ShapeOf"));
  // This 0 is an extent.
  EXPECT_THAT(operators_left(reshaped_by_picks({0, 5, 12}, {0, 1}, {0}), {0, 5, 0}),
              Contains("ShapeOf"));
}

TEST(KeptExtentsPass, APickBeyondTheShapeIsStillAnError) {
  const TestGraph test = reshaped_by_picks({2, 5, 12}, {0, 3}, {-1});
  EXPECT_THAT(error_of([&] { return test.run({"cpu"}); }), testing::HasSubstr("index 3"));
}

}  // namespace
}  // namespace ranvier::test
