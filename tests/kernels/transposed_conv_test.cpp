// Transposed convolutions, phase by phase and with their phases joined.

#include "ops/transposed_conv.h"
#include "kernels/sum_case.h"

namespace ranvier::test {
namespace {

TEST(TransposedConvStep, JoinsThePhasesOfFewChannels) {
  check_against_reference("deal_phases", {}, {150, sum_tolerance}, [](Random& random) {
    ops::TransposedConv op{
        .window = {{}, random.pick({ops::Padding::given, ops::Padding::same_upper})}};
    Shape x{random.between(1, 2)};
    Shape filter{random.between(1, 12)};
    for (std::size_t axis = 0, axes = random.pick({1U, 2U, 2U}); axis < axes; ++axis) {
      ops::WindowAxis window{random.between(1, axes == 1 ? 20 : 4)};
      x.push_back(random.between(1, 9));
      filter.push_back(window.stride * random.between(1, 2));
      const std::int64_t last = (x.back() - 1) * window.stride + filter.back() - 1;
      window.pad_before = random.between(0, last / 2);
      window.pad_after = random.between(0, last - window.pad_before);
      op.window.axes.push_back(window);
      op.output_padding[axis] = random.pick({0, 0, 1, 5});
    }
    filter.push_back(awkward_extent(random, 20));
    x.push_back(filter.back());
    const WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::one, WeightZeros::any});
    SumCase sum(random, random.one_in(2), zeros, x, filter, 0);
    sum.input_count = 1;
    return sum.graph(op);
  });
}

TestGraph transposed_case(Random& random, bool is_depthwise) {
  using enum ops::Padding;
  ops::TransposedConv op{
      .window = {{}, random.pick({given, given, same_upper, same_lower})},
      .groups = is_depthwise ? 1 + awkward_extent(random, 40) : random.pick({1, 1, 2, 3})};
  Shape x{random.between(1, 2)};
  Shape filter{op.groups * (is_depthwise ? 1 : awkward_extent(random, 20))};
  for (std::size_t axis = 0, axes = random.pick({1U, 2U, 2U, 3U}); axis < axes; ++axis) {
    x.push_back(random.between(1, axes == 3 ? 3 : 7));
    filter.push_back(random.between(1, axes == 3 ? 3 : 5));
    ops::WindowAxis window{random.between(1, 4), random.pick({1, 1, 2, 3, 4})};
    const std::int64_t last =
        (x.back() - 1) * window.stride + (filter.back() - 1) * window.dilation;
    window.pad_before = random.between(0, random.one_in(4) ? last : last / 4);
    window.pad_after = random.between(0, (last - window.pad_before) / 2);
    op.window.axes.push_back(window);
    op.output_padding[axis] = random.pick({0, 0, 1, 5});
  }
  const bool is_float = is_depthwise || random.one_in(3);
  const std::int64_t least_inputs = is_float && op.groups > 1 && filter[0] == op.groups ? 2 : 1;
  filter.push_back(is_depthwise ? 1 : std::max(awkward_extent(random, 20), least_inputs));
  x.push_back(filter.back() * op.groups);
  const WeightZeros zeros = random.pick({WeightZeros::none, WeightZeros::one});
  return SumCase(random, is_float, zeros, x, filter, 0).graph(op);
}

TEST(TransposedConvStep, MatchesTheReference) {
  check_against_reference("gemm", {}, {400, sum_tolerance},
                          [](Random& random) { return transposed_case(random, false); });
  check_against_reference("depthwise", {}, {150, sum_tolerance},
                          [](Random& random) { return transposed_case(random, true); });
}

}  // namespace
}  // namespace ranvier::test
