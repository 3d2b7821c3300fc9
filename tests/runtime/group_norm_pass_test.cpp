#include <gmock/gmock.h>

#include "ops/binary.h"
#include "ops/fill.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/reshape.h"
#include "ops/transpose.h"
#include "support/passed_graph.h"

namespace ranvier::test {
namespace {

struct Spelling {
  std::vector<int> parts{0, 2, -1};
  std::vector<int> whole{};  // Empty for the input's own extents.
  Shape parameters{6, 1, 1};
  Shape declared{Shape::dynamic, Shape::dynamic, Shape::dynamic, 6};
};

// As the importer leaves PyTorch's export of one between two pools, with images of 6 by 4 pixels.
TestGraph group_norm_between_pools(const Spelling& spelling) {
  Random random(1);
  TestGraph test;
  const auto with = [&](Operator op, ValueId x, const std::vector<int>& list) {
    return test.node(std::move(op), {x, test.constant(Tensor::of({std::ssize(list)}, list))}, {});
  };
  const auto pool = [&](ValueId x) {
    return test.node(ops::Pool{ops::Pool::Function::max, {{{}, {}}}, {1, 1}}, {x}, {});
  };
  const auto noise = [&](const Shape& shape) { return test.constant(random.tensor({}, shape)); };
  const ValueId input = test.input(random.tensor({}, {2, 6, 4, 6}));
  test.graph.values[input].shape = spelling.declared;
  const ValueId x = with(ops::Transpose{}, pool(input), {0, 3, 1, 2});
  ValueId y = with(ops::Reshape{.zero_keeps_extent = true}, x, spelling.parts);
  const Shape groups{spelling.parts[1]};
  y = test.node(ops::MomentNorm{1, -2},
                {with(ops::Transpose{}, y, {0, 2, 1}), noise(groups), noise(groups)}, {});
  y = with(ops::Transpose{}, y, {0, 2, 1});
  y = spelling.whole.empty()
          ? test.node(ops::Reshape{}, {y, test.node(ops::ShapeOf{}, {x}, {DataType::int64})}, {})
          : with(ops::Reshape{}, y, spelling.whole);
  y = test.node(ops::Binary{ops::Binary::Function::mul}, {y, noise(spelling.parameters)}, {});
  y = test.node(ops::Binary{ops::Binary::Function::add}, {noise(spelling.parameters), y}, {});
  test.output(pool(with(ops::Transpose{}, y, {0, 2, 3, 1})));
  return test;
}

std::vector<std::string_view> operators_for(const Spelling& spelling) {
  return operators_after_passes(group_norm_between_pools(spelling));
}

TEST(GroupNormPass, StaysChannelsLast) {
  for (const Spelling& spelling : std::vector<Spelling>{
           {},
           {.parts = {0, 1, -1}},
           {.parts = {0, 6, -1}, .parameters = {1, 6, 1, 1}},
           {.parts = {2, 3, -1}, .whole = {2, 6, 6, 4}, .declared = {2, 6, 4, 6}},
           {.whole = {-1, 6, 6, 4}, .declared = {Shape::dynamic, 6, 4, 6}},
       }) {
    EXPECT_THAT(operators_for(spelling), testing::ElementsAre("Pool", "MomentNorm", "Pool"));
  }
}

TEST(GroupNormPass, TakesInOnlyWhatVariesByChannel) {
  EXPECT_THAT(operators_for({.parameters = {6, 1}}),
              testing::ElementsAre("Pool", "MomentNorm", "Binary", "Binary", "Pool"));
}

TEST(GroupNormPass, OtherGroupingsAreLeftAlone) {
  for (const Spelling& spelling : std::vector<Spelling>{
           {.parts = {0, 4, -1}},
           {.parts = {1, 2, -1}, .declared = {2, 6, 4, 6}},
           {.whole = {2, 6, 4, 6}, .declared = {2, 6, 4, 6}},
       }) {
    EXPECT_THAT(operators_for(spelling), testing::Contains("Reshape"));
  }
}

}  // namespace
}  // namespace ranvier::test
