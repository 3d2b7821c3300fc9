#include <gmock/gmock.h>

#include <algorithm>

#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/transpose.h"
#include "ops/unary.h"
#include "passes/passes.h"
#include "passes/regroup_axes.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::ElementsAre;
using testing::Optional;

constexpr std::int64_t open_extent = Shape::dynamic;

TEST(OrderAfterReshape, JoinsAndPartsNeighbours) {
  EXPECT_THAT(order_after_reshape({0, 3, 1, 2}, {2, 8, 4, 6}, {2, 8, 24}),
              Optional(ElementsAre(0, 2, 1)));
  EXPECT_THAT(order_after_reshape({0, 2, 1}, {2, 8, 24}, {2, 8, 4, 6}),
              Optional(ElementsAre(0, 3, 1, 2)));
  EXPECT_THAT(order_after_reshape({0, 3, 1, 2}, {open_extent, 8, 4, 6}, {open_extent, 2, 4, 3, 8}),
              Optional(ElementsAre(0, 3, 4, 1, 2)));
}

TEST(OrderAfterReshape, ALineBecomesAChannelsLastImage) {
  EXPECT_THAT(order_after_reshape({0, 2, 1}, {1, 8, 24}, {1, 8, 1, 24}),
              Optional(ElementsAre(0, 3, 1, 2)));
  EXPECT_THAT(order_after_reshape({0, 2, 1}, {1, 8, 24}, {1, 8, 24, 1}),
              Optional(ElementsAre(0, 3, 1, 2)));
}

TEST(OrderAfterReshape, HasNoneWhereElementsWouldMoveOrShapesDoNotFit) {
  EXPECT_FALSE(order_after_reshape({0, 3, 1, 2}, {2, 8, 4, 6}, {2, 32, 6}));
  EXPECT_FALSE(order_after_reshape({0, 3, 1, 2}, {2, 8, 4, 6}, {2, 8, 12}));
  EXPECT_FALSE(order_after_reshape({0, 3, 1, 2}, {2, 8, 4, 6}, {2, 2, 8, 24}));
  EXPECT_FALSE(order_after_reshape({0, 2, 1}, {2, 8, open_extent}, {2, 8, 1, open_extent}));
  EXPECT_FALSE(order_after_reshape({1, 0}, {open_extent, 8}, {open_extent, 2, 4}));
  EXPECT_FALSE(order_after_reshape({1, 0}, {0, 8}, {0, 2, 4}));
  EXPECT_FALSE(order_after_reshape({1, 0}, {1LL << 40, 1LL << 40}, {1LL << 40, 1LL << 40}));
}

// Two images of 4 by 6 pixels and 8 channels, in a batch that is declared open.
class ReshapedTransposes : public testing::Test {
 protected:
  ReshapedTransposes() {
    Random random(1);
    image = test.input(random.tensor({}, {2, 4, 6, 8}));
    test.graph.values[image].shape = Shape{open_extent, 4, 6, 8};
  }

  ValueId with(Operator op, ValueId x, const std::vector<int>& list) {
    return test.node(std::move(op), {x, test.constant(Tensor::of({std::ssize(list)}, list))}, {});
  }
  ValueId transpose(ValueId x, const std::vector<int>& order) {
    return with(ops::Transpose{}, x, order);
  }
  ValueId reshape(ValueId x, const std::vector<int>& to) { return with(ops::Reshape{}, x, to); }
  ValueId pool(ValueId x) {
    return test.node(ops::Pool{ops::Pool::Function::max, {{{}, {}}}, {1, 1}}, {x}, {});
  }
  ValueId negate(ValueId x) {
    return test.node(ops::Unary{ops::Unary::Function::neg}, {x}, TensorType(test.graph.type(x)));
  }

  std::ptrdiff_t transposes_left() {
    const auto tuned = test.run({"cpu"});
    const auto expected = test.run({"reference"});
    for (std::size_t index = 0; index < expected.size(); ++index)
      EXPECT_EQ(tuned[index].bytes, expected[index].bytes);
    run_passes(test.graph, canonical_passes(), {});
    return std::ranges::count_if(test.graph.nodes,
                                 [](const Node& node) { return node.op.name() == "Transpose"; });
  }

  TestGraph test;
  ValueId image;
};

TEST_F(ReshapedTransposes, CancelFromAnImageToItsTokensAndBack) {
  const ValueId planes = negate(reshape(transpose(pool(image), {0, 3, 1, 2}), {-1, 8, 24}));
  const ValueId tokens = negate(transpose(planes, {0, 2, 1}));
  test.output(pool(transpose(reshape(transpose(tokens, {0, 2, 1}), {-1, 8, 4, 6}), {0, 2, 3, 1})));
  EXPECT_EQ(transposes_left(), 0);
}

TEST_F(ReshapedTransposes, CancelWhereNoWindowCameBefore) {
  test.output(negate(transpose(reshape(transpose(image, {0, 3, 1, 2}), {-1, 8, 24}), {0, 2, 1})));
  EXPECT_EQ(transposes_left(), 0);
}

TEST_F(ReshapedTransposes, EndAtTheRankingOfChannels) {
  const ValueId planes = reshape(transpose(pool(image), {0, 3, 1, 2}), {-1, 8, 24});
  const ValueId axis = test.constant(Tensor::of({}, std::vector{1}));
  test.output(negate(test.node(ops::ArgReduce{}, {planes, axis}, {DataType::int64})));
  EXPECT_EQ(transposes_left(), 0);
}

TEST_F(ReshapedTransposes, StaySharedByReshapesThatNeedThem) {
  const ValueId planes = transpose(pool(image), {0, 3, 1, 2});
  test.output(reshape(planes, {-1, 8, 24}));
  test.output(reshape(planes, {-1, 2, 4, 24}));
  EXPECT_EQ(transposes_left(), 1);
}

TEST_F(ReshapedTransposes, StayWhereChannelsAndPixelsAreJoined) {
  const ValueId joined = reshape(transpose(pool(image), {0, 3, 1, 2}), {-1, 32, 6});
  test.output(negate(transpose(joined, {0, 2, 1})));
  EXPECT_EQ(transposes_left(), 2);
}

TEST_F(ReshapedTransposes, AWrongExtentIsStillAnError) {
  const ValueId planes = reshape(transpose(pool(image), {0, 3, 1, 2}), {-2, 8, 24});
  test.output(negate(transpose(planes, {0, 2, 1})));
  EXPECT_THROW(test.run({"cpu"}), Error);
}

}  // namespace
}  // namespace ranvier::test
