#include <gmock/gmock.h>

#include "ops/pool.h"
#include "ops/reshape.h"
#include "ops/transpose.h"
#include "support/passed_graph.h"

namespace ranvier::test {
namespace {

// A channels-first network as an importer leaves it: a pool, the given reshapes around a transpose,
// and another pool.
TestGraph shuffled_between_pools(const std::vector<int>& parts, const std::vector<int>& order,
                                 const std::vector<int>& whole) {
  Random random(1);
  TestGraph test;
  const auto with = [&](Operator op, ValueId x, const std::vector<int>& list) {
    return test.node(std::move(op), {x, test.constant(Tensor::of({std::ssize(list)}, list))}, {});
  };
  const auto pool = [&](ValueId x) {
    return test.node(ops::Pool{ops::Pool::Function::max, {{{}, {}}}, {1, 1}}, {x}, {});
  };
  ValueId x = test.input(random.tensor({}, {2, 4, 6, 6}));
  test.graph.values[x].shape = Shape{Shape::dynamic, 4, 6, 6};
  x = with(ops::Transpose{}, pool(x), {0, 3, 1, 2});
  x = with(ops::Reshape{}, with(ops::Transpose{}, with(ops::Reshape{}, x, parts), order), whole);
  test.output(pool(with(ops::Transpose{}, x, {0, 2, 3, 1})));
  return test;
}

TEST(ShufflePass, AChannelShuffleStaysChannelsLast) {
  EXPECT_THAT(operators_after_passes(
                  shuffled_between_pools({-1, 2, 3, 4, 6}, {0, 2, 1, 3, 4}, {-1, 6, 4, 6}), 0),
              testing::ElementsAre("Pool", "ChannelShuffle", "Pool"));
}

TEST(ShufflePass, OtherRearrangementsAreLeftAlone) {
  for (const TestGraph& test : {
           shuffled_between_pools({-1, 2, 3, 4, 6}, {0, 1, 3, 2, 4}, {-1, 6, 4, 6}),
           shuffled_between_pools({-1, 2, 3, 4, 6}, {0, 2, 1, 4, 3}, {-1, 6, 4, 6}),
           shuffled_between_pools({-1, 2, 3, 4, 6}, {0, 2, 1, 3, 4}, {-1, 6, 6, 4}),
           shuffled_between_pools({-1, 2, 6, 4, 6}, {0, 2, 1, 3, 4}, {-1, 6, 4, 6}),
       }) {
    EXPECT_THAT(operators_after_passes(test, 0), testing::Not(testing::Contains("ChannelShuffle")));
  }
}

}  // namespace
}  // namespace ranvier::test
