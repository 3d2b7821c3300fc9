#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "backends/arena_planner.h"
#include "backends/host/plan_builder.h"
#include "base/arithmetic.h"
#include "ops/binary.h"
#include "ops/concat.h"
#include "ops/reshape.h"
#include "ops/unary.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using host::MemoryLayout;
using host::Slot;

std::vector<Lifetime> random_lifetimes(Random& random) {
  const auto pick = [&](int most) { return static_cast<std::size_t>(random.between(0, most)); };
  std::vector<Lifetime> buffers(pick(30));
  for (Lifetime& buffer : buffers) {
    buffer = {pick(random.pick({0, 3, 200, 5000, 90'000})), pick(12)};
    buffer.last_step = buffer.first_step + pick(4);
  }
  return buffers;
}

void expect_no_overlap(std::span<const Lifetime> buffers, const ArenaPlan& plan,
                       std::size_t alignment) {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    ASSERT_EQ(plan.offsets[i] % alignment, 0);
    ASSERT_LE(plan.offsets[i] + buffers[i].bytes, plan.bytes);
    for (std::size_t j = 0; j < i; ++j) {
      const bool together = std::max(buffers[i].first_step, buffers[j].first_step) <=
                            std::min(buffers[i].last_step, buffers[j].last_step);
      const bool overlap =
          std::max(plan.offsets[i], plan.offsets[j]) <
          std::min(plan.offsets[i] + buffers[i].bytes, plan.offsets[j] + buffers[j].bytes);
      ASSERT_FALSE(together && overlap) << "buffers " << i << " and " << j;
    }
  }
}

TEST(ArenaPlanner, NeverOverlapsBuffersThatAreLiveTogether) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const std::size_t alignment = random.pick<std::size_t>({1, 16, 64});
    const std::vector<Lifetime> buffers = random_lifetimes(random);
    std::size_t total = 0;
    for (const Lifetime& buffer : buffers) total += round_up(buffer.bytes, alignment);
    const ArenaPlan plan = plan_arena(buffers, alignment);
    EXPECT_LE(plan.bytes, total);
    expect_no_overlap(buffers, plan, alignment);
    const std::optional<ArenaPlan> centred = plan_centred_arena(buffers, alignment, 2 * total);
    if (!centred) FAIL();
    expect_no_overlap(buffers, *centred, alignment);
  }
}

TEST(ArenaPlanner, CentredBuffersThatShareMemoryShareTheirMiddle) {
  const std::vector<Lifetime> chain{{65536, 0, 1}, {32768, 1, 2}, {16384, 2, 3}, {8192, 3, 4}};
  const ArenaPlan plan = plan_centred_arena(chain, 64, 1 << 20).value_or(ArenaPlan{});
  ASSERT_EQ(plan.bytes, 65536 + 32768);
  const auto middle = [&](std::size_t i) { return plan.offsets[i] + chain[i].bytes / 2; };
  EXPECT_EQ(middle(2), middle(0));
  EXPECT_EQ(middle(3), middle(1));
  EXPECT_FALSE(plan_centred_arena(chain, 64, plan.bytes - 1));
}

TEST(ArenaPlanner, DoesNotCentreMoreThan64LiveBuffers) {
  EXPECT_TRUE(plan_centred_arena(std::vector<Lifetime>(64, {8192, 0, 1}), 64, 1 << 20));
  EXPECT_FALSE(plan_centred_arena(std::vector<Lifetime>(65, {8192, 0, 1}), 64, 1 << 20));
}

TEST(ArenaPlanner, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain(50);
  for (std::size_t step = 0; step < chain.size(); ++step) chain[step] = {1024, step, step + 1};
  EXPECT_EQ(plan_arena(chain, 64).bytes, 2048);
}

TEST(MemoryLayout, AViewLiesInItsParentWhereverThatIs) {
  std::array<std::byte, 64> weights{};
  std::array<std::byte, 64> input{};
  std::array<std::byte, 64> output{};
  MemoryLayout layout;
  const Slot temporary = layout.add_temporary(64, 0, 0);
  std::vector<Slot> views;
  for (const Slot whole :
       {layout.add_fixed(weights.data()), layout.add_input(0), layout.add_output(0), temporary}) {
    views.push_back(layout.add_view(layout.add_view(whole, 8, 0), 4, 0));
  }
  const Buffer arena(layout.finish());
  const std::array<const void*, 1> inputs{input.data()};
  const std::array<void*, 1> outputs{output.data()};
  const auto addresses = layout.bind({inputs, outputs, arena.data()});
  EXPECT_EQ(addresses[Slot{}.index], nullptr);
  EXPECT_EQ(addresses[views[0].index], &weights[12]);
  EXPECT_EQ(addresses[views[1].index], &input[12]);
  EXPECT_EQ(addresses[views[2].index], &output[12]);
  EXPECT_EQ(addresses[views[3].index], arena.data() + 12);
}

TEST(MemoryLayout, AViewKeepsItsParentAlive) {
  for (const std::size_t view_ends : {1, 2}) {
    MemoryLayout layout;
    const Slot parent = layout.add_temporary(64, 0, 1);
    layout.add_view(parent, 0, view_ends);
    layout.add_temporary(64, 2, 2);
    EXPECT_EQ(layout.is_free_after(parent, 1), view_ends == 1);
    EXPECT_EQ(layout.finish(), 64 * view_ends);
  }
}

TEST(MemoryLayout, OnlyAWholeTemporaryMovesIntoAnother) {
  MemoryLayout layout;
  const Slot part = layout.add_temporary(64, 0, 2);
  layout.add_temporary(64, 1, 1);
  const Slot whole = layout.add_temporary(128, 2, 3);
  EXPECT_FALSE(layout.try_move_into(layout.add_input(0), 64, whole, 0));
  EXPECT_FALSE(layout.try_move_into(layout.add_view(part, 32, 2), 32, whole, 0));
  EXPECT_TRUE(layout.try_move_into(part, 64, whole, 64));
  EXPECT_FALSE(layout.try_move_into(part, 64, whole, 0));
  EXPECT_TRUE(layout.share_memory(part, whole));
  EXPECT_EQ(layout.finish(), 192);  // The whole now begins with its part, beside the other buffer.
}

// Plans every node as an elementwise step would, and says whether each output took an input's
// place.
std::vector<bool> reuses_an_input(const TestGraph& test) {
  struct Elementwise final : host::HostOperator {
    using HostOperator::HostOperator;
    void plan(host::PlanBuilder& builder) const override {
      builder.write_in_place(outputs[0], inputs);
    }
  };
  const Graph& graph = test.graph;
  std::vector<std::size_t> last_use(graph.values.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) last_use[id] = index;
    last_use[graph.nodes[index].outputs[0]] = index;
  }
  const std::array inputs{Operand{&graph.type(graph.inputs[0]), test.inputs[0].shape}};
  const ResolvedShapes shapes(graph, ShapeFlow(graph), inputs, {});
  const CompileOptions options;
  MemoryLayout layout;
  std::vector<host::Step> steps;
  std::vector<std::unique_ptr<const host::HostOperator>> operators;
  operators.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) operators.push_back(std::make_unique<Elementwise>(node));
  host::StepStore store;
  host::PlanBuilder builder(graph, operators, shapes, last_use, options, layout, steps, store);
  builder.build();
  std::vector<bool> reuses;
  reuses.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    reuses.push_back(std::ranges::any_of(node.inputs, [&](ValueId id) {
      return layout.share_memory(builder.read(id), builder.read(node.outputs[0]));
    }));
  }
  return reuses;
}

TEST(PlanBuilder, WorksInPlaceOnlyOnADeadTemporary) {
  TestGraph test;
  const ValueId x = test.input(Tensor::of<float>({2}, {1, 2}));
  const ValueId a = test.node(ops::Unary{}, {x}, {});  // The caller's memory is never written.
  const ValueId b = test.node(ops::Unary{}, {a}, {});  // a is needed again.
  const ValueId c = test.node(ops::Unary{}, {b}, {});  // b is not.
  const ValueId d = test.node(ops::Binary{}, {a, c}, {});
  test.output(test.node(ops::Unary{}, {d}, {}));  // An output has a place of its own.
  EXPECT_THAT(reuses_an_input(test), testing::ElementsAre(false, false, true, true, false));
}

// Views, in-place steps and producers that write into a concatenation, in every tangle.
TEST(PlanBuilder, SharingMemoryChangesNoResult) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    TestGraph test;
    struct Made {
      ValueId id;
      std::int64_t size;
    };
    std::vector<Made> made{{test.input(random.tensor({}, {24})), 24}};
    const auto any = [&] {
      const std::int64_t last = std::ssize(made) - 1;
      return made[static_cast<std::size_t>(
          random.between(std::max<std::int64_t>(last - 3, 0), last))];
    };
    const ValueId flat = test.constant(Tensor::of<std::int32_t>({1}, {-1}));
    while (made.size() < 10) {
      const Made a = any();
      const Made b = any();
      const std::int64_t kind = random.between(0, 3);
      if (kind == 0 && a.size == b.size) {
        made.push_back(
            {test.node(ops::Binary{ops::Binary::Function::sub}, {a.id, b.id}, {}), a.size});
      } else if (kind == 1) {
        made.push_back({test.node(ops::Concat{}, {a.id, b.id}, {}), a.size + b.size});
      } else if (kind == 2) {
        made.push_back({test.node(ops::Reshape{}, {a.id, flat}, {}), a.size});
      } else {
        made.push_back({test.node(ops::Unary{ops::Unary::Function::neg}, {a.id}, {}), a.size});
      }
      if (random.one_in(4) || made.size() == 10) test.output(made.back().id);
    }
    const std::vector<Tensor> expected = test.run({"reference"});
    const std::vector<Tensor> outputs = test.run({"cpu"});
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      ASSERT_EQ(outputs[index].values<float>(), expected[index].values<float>()) << seed;
    }
  }
}

}  // namespace
}  // namespace ranvier::test
