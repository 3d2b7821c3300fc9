// Large models' weights are packed on several threads.

#include "backends/cpu/weight_store.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <future>

#include "base/error.h"
#include "kernels/kernel_check.h"
#include "ops/block_weights.h"
#include "ops/dynamic.h"
#include "ops/matmul.h"

namespace ranvier::test {
namespace {

constexpr std::size_t large = 4 << 20;

TEST(WeightStore, FillsEachPartOnceAndKeepsThemApart) {
  for (const int threads : {1, 3}) {
    Random random(1);
    cpu::WeightStore store(large, threads);
    std::vector<std::pair<std::shared_ptr<std::byte>, std::size_t>> parts;
    std::vector<int> calls(100);
    store.pack_during([&] {
      for (std::size_t index = 0; index < calls.size(); ++index) {
        const auto bytes = static_cast<std::size_t>(random.between(1, random.pick({900, 400'000})));
        const auto pack = [&calls, index, bytes](std::byte* to, Staging&) {
          std::fill_n(to, bytes, static_cast<std::byte>(index));
          ++calls[index];
        };
        const bool is_at_once = random.one_in(4);
        parts.emplace_back(is_at_once ? store.allocate(bytes) : store.fill(bytes, pack), bytes);
        if (Staging staging; is_at_once) pack(parts.back().first.get(), staging);
        if (random.one_in(2)) store.hand_over();
      }
    });
    EXPECT_THAT(calls, testing::Each(1));
    for (std::size_t index = 0; const auto& [data, bytes] : parts) {
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(data.get()) % buffer_alignment, 0);
      EXPECT_EQ(std::count(data.get(), data.get() + bytes, static_cast<std::byte>(index++)), bytes);
    }
  }
}

TEST(WeightStore, PacksWhatWasHandedOverWhileMoreIsAskedFor) {
  cpu::WeightStore store(large, 2);
  std::promise<void> first;
  const std::future<void> is_first_packed = first.get_future();
  bool is_last_packed = false;
  store.pack_during([&] {
    store.fill(large / 2, [&](std::byte*, Staging&) { first.set_value(); });
    store.hand_over();
    store.fill(large / 2, [&](std::byte*, Staging&) { is_last_packed = true; });
    EXPECT_EQ(is_first_packed.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    EXPECT_FALSE(is_last_packed);
  });
  EXPECT_TRUE(is_last_packed);
}

TEST(WeightStore, PassesOnAnErrorOfAnyThread) {
  cpu::WeightStore store(large, 3);
  const auto ask = [&] {
    for (int part = 0; part < 8; ++part) {
      store.fill(large / 8, [](std::byte*, Staging&) { fail(ErrorKind::limit, "out of memory"); });
      store.hand_over();
    }
  };
  EXPECT_EQ(error_of([&] { store.pack_during(ask); }), "out of memory");
}

// What it reads may have gone with the operator that was being made.
TEST(WeightStore, NeverPacksWhatWasNotHandedOverBeforeAnError) {
  cpu::WeightStore store(large, 3);
  bool is_packed = false;
  const auto ask = [&] {
    store.fill(large / 2, [](std::byte* to, Staging&) { std::fill_n(to, large / 2, std::byte{}); });
    store.hand_over();
    store.fill(large / 2, [&](std::byte*, Staging&) { is_packed = true; });
    fail(ErrorKind::bad_model, "a bad node");
  };
  EXPECT_EQ(error_of([&] { store.pack_during(ask); }), "a bad node");
  EXPECT_FALSE(is_packed);
}

TEST(WeightStore, EveryKindOfLayerGivesItsResultsOnAnyNumberOfThreads) {
  check_against_reference("gemm", {}, {2, {1e-3, 1e-4}}, [](Random& random) {
    constexpr std::int64_t depth = 512;
    TestGraph test;
    const ValueId x = test.input(random.tensor({}, {3, depth}));
    const auto constant = [&](const TensorType& type, const Shape& shape) {
      return test.constant(random.tensor(type, shape));
    };
    for (const std::int64_t columns : {1100, 7, 20, 300}) {
      test.output(test.node(ops::MatMul{}, {x, constant({}, {depth, columns})}, {}));
      const TensorType bytes = TensorType::quantized(DataType::int8, 0x1p-7F, 0);
      test.output(test.node(ops::DynamicMatMul{}, {x, constant(bytes, {depth, columns})}, {}));
      test.output(test.node(ops::BlockMatMul{columns, depth, 32, 4, false},
                            {x, constant({DataType::uint8}, {columns, depth / 2}),
                             constant({}, {columns, depth / 32})},
                            {}));
    }
    return test;
  });
}

}  // namespace
}  // namespace ranvier::test
