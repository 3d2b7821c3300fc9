// The kernels that find the best elements, and the steps that are built on them.

#include "backends/cpu/kernels/ranking.h"

#include <limits>

#include "kernels/kernel_check.h"
#include "ops/detection.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/top_k.h"

namespace ranvier::test {
namespace {

using cpu::RankKernel;

// Often with ties, and with each value that has an order of its own.
Tensor to_be_ranked(Random& random, DataType dtype, const Shape& shape) {
  if (dtype == DataType::uint8) {
    return random.tensor(random.quantized_type(random.pick({dtype, DataType::int8}), 0.01F), shape);
  }
  const std::int64_t rarity = random.pick<std::int64_t>({1, 10, 1000});
  const auto with = [&]<class T>(std::initializer_list<T> specials) {
    std::vector<T> elements = random.tensor({dtype}, shape).values<T>();
    for (T& element : elements) element = random.one_in(rarity) ? random.pick(specials) : element;
    return Tensor::of(shape, elements);
  };
  if (dtype == DataType::int32) return with({cpu::KeyRule::best, cpu::KeyRule::worst, 0});
  using Limits = std::numeric_limits<float>;
  if (random.one_in(2)) return with({0.F, -0.F});
  return with({Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(), -Limits::quiet_NaN()});
}

ops::ArgReduce any_arg_reduce(Random& random) {
  using enum ops::ArgReduce::Function;
  return {random.pick({min, max}), random.one_in(2)};
}

TensorType any_index_type(Random& random) {
  return {random.pick({DataType::int32, DataType::int64})};
}

TEST(RankKernels, ArgReduce) {
  check_every_row<RankKernel>({}, [](const RankKernel& row, Random& random) {
    const Shape shape{random.pick({1, 3, 40}), awkward_extent(random, 300),
                      random.one_in(2) ? 1 : awkward_extent(random, 40)};
    return single_node(any_arg_reduce(random),
                       {to_be_ranked(random, row.dtype, shape), Tensor::of({}, std::vector{1})},
                       any_index_type(random));
  });
}

TEST(RankKernels, TopK) {
  check_every_row<RankKernel>({.tolerance = {0, 0}}, [](const RankKernel& row, Random& random) {
    const Shape shape{random.pick({1, 7}), awkward_extent(random, random.pick({20, 3000})),
                      random.pick({1, 1, 3})};
    const std::int64_t k =
        random.between(1, std::min(shape[1], random.pick<std::int64_t>({5, 200, 2000})));
    TestGraph test;
    const ValueId x = test.input(to_be_ranked(random, row.dtype, shape));
    test.graph.outputs = {test.graph.add_value({.type = test.graph.type(x)}),
                          test.graph.add_value({.type = any_index_type(random)})};
    test.graph.nodes.push_back({ops::TopK{-2, random.one_in(2), random.one_in(2)},
                                {x, test.constant(Tensor::of({}, std::vector{k}))},
                                test.graph.outputs,
                                "top k"});
    return test;
  });
}

TEST(RankKernels, Detections) {
  check_against_reference("_rank", {}, {.cases = 150, .tolerance = {0, 0}}, [](Random& random) {
    const std::int64_t images = random.between(1, 2);
    const std::int64_t anchors = awkward_extent(random, 100);
    const DataType dtype = random.pick({DataType::float32, DataType::uint8});
    TestGraph test;
    const std::vector operands{
        test.input(to_be_ranked(random, dtype, {images, anchors, 1 + awkward_extent(random, 40)})),
        test.input(random.tensor(
            random.one_in(2) ? TensorType{} : random.quantized_type(DataType::int8, 0.01F),
            {images, anchors, random.between(4, 6)})),
        test.constant(
            random.tensor(TensorType::quantized(DataType::uint8, 0.01F, 0), {anchors, 4}))};
    for (const DataType output :
         {DataType::float32, DataType::float32, DataType::int32, DataType::int32}) {
      test.output(test.graph.add_value({.type = {output}}));
    }
    const ops::DecodeDetections op{.y_scale = 10,
                                   .x_scale = 8,
                                   .height_scale = 5,
                                   .width_scale = 4,
                                   .by_class = random.one_in(2),
                                   .limit = random.between(1, 30),
                                   .classes_per_box = random.between(1, 4),
                                   .limit_per_class = random.between(1, 9),
                                   .min_score = random.real(-1, 1),
                                   .max_overlap = random.real(0, 0.8F),
                                   .first_label = random.pick({0, 1})};
    test.graph.nodes.push_back({op, operands, test.graph.outputs, "detections"});
    return test;
  });
}

TestGraph ranked_resize(Random& random, std::int32_t axis) {
  TestGraph test;
  const Shape shape{random.between(1, 2), random.between(1, 9), random.between(1, 9),
                    awkward_extent(random, 40)};
  const ValueId x = test.input(to_be_ranked(random, DataType::uint8, shape));
  const std::vector sides{random.between(1, 70), random.between(1, 70)};
  const ValueId resized = test.node(ops::Resize{.method = ops::Resize::Method::bilinear},
                                    {x, test.constant(Tensor::of({2}, sides))}, test.graph.type(x));
  test.output(test.node(any_arg_reduce(random),
                        {resized, test.constant(Tensor::of({}, std::vector{axis}))},
                        any_index_type(random)));
  return test;
}

TEST(RankKernels, AResizeRanksItsOwnChannels) {
  check_against_reference("bilinear", {}, {}, [](Random& random) {
    return ranked_resize(random, random.pick({-1, 3, 2}));
  });
  Random random(1);
  EXPECT_EQ(ranked_resize(random, -1).profile({.backend = "cpu"}).size(), 1);
}

// Patches in which one channel leads, by anything from nothing to much.
template <class Score>
Tensor patches(Random& random, const Shape& shape, int sign, Score base, Score step) {
  std::vector<Score> scores;
  const int most_lead = random.pick({1, 3, 40});
  const std::int64_t width = random.between(2, 9);
  for (std::int64_t pixel = 0; pixel < shape.elements(0, 3); ++pixel) {
    const std::int64_t leader = (pixel % shape[2] / width + pixel / shape[2] / 4 + 1) % shape[3];
    const int lead = random.one_in(12) ? 0 : random.between(1, most_lead);
    const int level = random.between(-20, 20);
    for (std::int64_t channel = 0; channel < shape[3]; ++channel) {
      const int rank = channel == leader ? lead : -random.pick({0, 0, 1, 30});
      scores.push_back(static_cast<Score>(base + static_cast<Score>(level + sign * rank) * step));
    }
  }
  return Tensor::of(shape, scores);
}

TEST(RankKernels, CellsWithOneLeaderGiveWhatRankingTheResizedScoresWould) {
  Random random(2);
  for (int round = 0; round < 300; ++round) {
    const ops::ArgReduce ranking = any_arg_reduce(random);
    const int sign = ranking.function == ops::ArgReduce::Function::max ? 1 : -1;
    const Shape shape{random.between(1, 2), random.between(1, 9), random.between(1, 12),
                      random.between(1, 21)};
    Tensor x = patches<std::int8_t>(random, shape, sign, random.between(-60, 60), 1);
    x.type = TensorType::quantized(random.pick({DataType::int8, DataType::uint8}), 0.1F, 3);
    if (random.one_in(2)) {
      const float base = random.pick({0.F, 1.F, -1e30F});
      x = patches<float>(random, shape, sign, base,
                         random.pick({1e-39F, 0x1p-23F, 1e-5F, 1.F}) * std::max(-base, 1.F));
      if (random.one_in(3)) {
        using Limits = std::numeric_limits<float>;
        std::vector<float> scores = x.values<float>();
        scores[random.between(0, std::ssize(scores) - 1)] =
            random.pick({Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()});
        x = Tensor::of(shape, scores);
      }
    }
    TestGraph test;
    ops::Resize resize{.method = ops::Resize::Method::bilinear};
    (random.one_in(2) ? resize.half_pixel_centers : resize.align_corners) = !random.one_in(3);
    const std::vector sides{random.between(4, 9) * shape[1] + 1, random.between(4, 9) * shape[2]};
    const ValueId resized =
        test.node(resize, {test.input(x), test.constant(Tensor::of({2}, sides))}, x.type);
    test.output(test.node(ranking, {resized, test.constant(Tensor::of({}, std::vector{3}))},
                          any_index_type(random)));
    const Tensor fused = test.run({.backend = "cpu", .threads = random.pick({1, 3})})[0];
    // Scores that are an output are ranked in a step of their own.
    test.output(resized);
    ASSERT_EQ(test.profile({.backend = "cpu"}).size(), 2);
    ASSERT_EQ(fused.bytes, test.run({.backend = "cpu"})[0].bytes) << "round " << round;
  }
}

}  // namespace
}  // namespace ranvier::test
