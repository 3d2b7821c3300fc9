#include <gmock/gmock.h>

#include "ops/rnn.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

constexpr std::int64_t steps = 20;
constexpr std::int64_t units = 48;

// Two recurrent layers, of which the second reads the first one's result if they are `stacked`.
// Only the second has lengths.
TestGraph two_layers(bool stacked, std::int32_t length = steps - 3) {
  Random random(1);
  TestGraph test;
  const ValueId x = test.input(random.tensor({}, {1, steps, units}));
  const ValueId lengths = test.input(Tensor::of<std::int32_t>({1}, {length}));
  const auto layer = [&](ValueId input, bool reverse) {
    std::vector operands{input, test.constant(random.tensor({}, {units, units})),
                         test.constant(random.tensor({}, {units, units}))};
    if (reverse) operands.insert(operands.end(), {no_value, no_value, lengths});
    const ValueId y =
        test.node(ops::Rnn{{.time_major = false, .reverse = reverse}, ops::CellFunction::tanh},
                  std::move(operands), {});
    test.graph.nodes.back().outputs.push_back(test.graph.add_value({}));
    test.output(y);
    return y;
  };
  const ValueId first = layer(x, false);
  layer(stacked ? first : x, true);
  return test;
}

Options cpu_with(int threads) { return {.backend = "cpu", .threads = threads}; }

void expect_the_bits_of_one_thread(const TestGraph& test, int threads) {
  const std::vector<Tensor> expected = test.run(cpu_with(1));
  const std::vector<Tensor> found = test.run(cpu_with(threads));
  for (const std::size_t output : {0, 1}) EXPECT_EQ(found[output].bytes, expected[output].bytes);
}

TEST(SideBySide, IndependentLayersAreOneStepWithTheSameResults) {
  const TestGraph test = two_layers(false);
  const std::vector<StepProfile> apart = test.profile(cpu_with(1));
  ASSERT_EQ(apart.size(), 2);
  for (const int threads : {2, 3}) {
    const std::vector<StepProfile> together = test.profile(cpu_with(threads));
    ASSERT_EQ(together.size(), 1);
    EXPECT_EQ(together[0].multiply_adds, apart[0].multiply_adds + apart[1].multiply_adds);
    expect_the_bits_of_one_thread(test, threads);
  }
}

TEST(SideBySide, ALayerWaitsForTheOneThatItReads) {
  const TestGraph test = two_layers(true);
  EXPECT_EQ(test.profile(cpu_with(2)).size(), 2);
  expect_the_bits_of_one_thread(test, 2);
}

TEST(SideBySide, AnErrorOfEitherThreadReachesTheCaller) {
  const TestGraph test = two_layers(false, steps + 1);
  for (int round = 0; round < 20; ++round) {
    EXPECT_THAT(error_of([&] { return test.run(cpu_with(2)); }),
                testing::HasSubstr("sequence 0 has length 21"));
  }
}

}  // namespace
}  // namespace ranvier::test
