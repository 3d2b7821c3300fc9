#include "backends/cpu/kernels/suppress.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/pick_boxes.h"
#include "ops/search.h"

namespace ranvier::test {
namespace {

// Coarse numbers make ties, empty boxes, and overlaps of just the allowed size.
Tensor coarse_or_fine(Random& random, const Shape& shape) {
  std::vector<float> elements =
      values(random, {}, shape, 4, {0.F, -0.F, infinity, -infinity, not_a_number}).values<float>();
  if (random.one_in(2)) {
    for (float& element : elements) element = std::round(element);
  }
  return Tensor::of(shape, elements);
}

TestGraph suppression_case(Random& random, bool picks, float overlap) {
  const auto one = [](auto value) { return Tensor::of({}, std::vector{value}); };
  const std::int64_t images = random.between(1, 2);
  const std::int64_t count = awkward_extent(random, random.pick({40, 700}));
  Parts parts{
      coarse_or_fine(random, picks ? Shape{count, 4} : Shape{images, count, 4}),
      coarse_or_fine(random, picks ? Shape{count} : Shape{images, random.between(1, 3), count}),
      one(random.pick({1, 5, 17, 100, 1000})), one(overlap)};
  if (picks || random.one_in(2)) parts.emplace_back(one(random.pick({-infinity, 0.F, 3.F, 3.9F})));
  if (picks && random.one_in(2)) parts.emplace_back(one(0.F));
  const auto is_input = [](std::size_t at) { return at < 2 || at == 3; };
  using enum DataType;
  return picks ? layer_graph(ops::PickBoxes{}, parts, {{int32}, {}, {int32}}, is_input)
               : layer_graph(ops::SelectBoxes{random.one_in(2), true}, parts, {{int64}, {int64}},
                             is_input);
}

TEST(SuppressKernels, KeepTheReferencesBoxes) {
  check_every_row<cpu::SuppressKernel>({120, {0, 0}}, [](const auto&, Random& random) {
    return suppression_case(random, random.one_in(2),
                            random.pick({0.F, 0.25F, 0.5F, 1.F, random.real(0, 1)}));
  });
}

TEST(SuppressKernels, RefuseAnOverlapBeyondOne) {
  Random random(1);
  const TestGraph test = suppression_case(random, false, 1.5F);
  EXPECT_THAT(error_of([&] { static_cast<void>(test.run({.backend = "cpu"})); }),
              testing::HasSubstr("the overlap must be from 0 to 1"));
}

}  // namespace
}  // namespace ranvier::test
