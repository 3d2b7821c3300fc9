// The copy and bilinear kernels, driven through the operators that use them.

#include <gmock/gmock.h>

#include <numeric>

#include "backends/cpu/kernels/bilinear.h"
#include "backends/cpu/kernels/copy.h"
#include "kernels/kernel_check.h"
#include "ops/blocks.h"
#include "ops/concat.h"
#include "ops/gather.h"
#include "ops/pad.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/slice.h"
#include "ops/split.h"
#include "ops/transpose.h"
#include "ops/unary.h"

namespace ranvier::test {
namespace {

using Integers = std::vector<std::int64_t>;

Tensor list_of(const Integers& values) { return Tensor::of({std::ssize(values)}, values); }

// One type of each size.
TensorType movable_type(Random& random) {
  using enum DataType;
  return random.pick<TensorType>({random.quantized_type(int8, 1), {int16}, {float32}, {int64}});
}

// Extents are a mix of the few planes that narrow tiles take, and long ones.
Shape movable_shape(Random& random, std::int64_t rank) {
  Shape shape;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    shape.push_back(random.one_in(2) ? random.pick<std::int64_t>({1, 2, 3, 4, 8})
                                     : awkward_extent(random, 150));
  }
  while (shape.elements() > 20'000) {
    std::int64_t& extent = shape[static_cast<std::size_t>(random.between(0, rank - 1))];
    extent = (extent + 3) / 4;
  }
  return shape;
}

// The result is also reversed, so that a case that turns out to be a view still runs the kernel.
TestGraph mover_graph(Operator op, const std::vector<Tensor>& operands, std::size_t inputs = 1) {
  TestGraph test = single_node(std::move(op), operands, operands[0].type, inputs);
  const ValueId pair = test.input(Tensor::of<float>({2}, {1, 2}));
  test.output(test.node(ops::Reverse{}, {pair, test.constant(list_of({0}))}, {}));
  return test;
}

void check_copies(int cases, TestGraph (*make_case)(Random&)) {
  check_every_row<cpu::CopyKernel>(
      {cases, {0, 0}}, [&](const cpu::CopyKernel&, Random& random) { return make_case(random); });
}

TEST(CopyKernels, Transpose) {
  check_copies(300, [](Random& random) {
    const Shape shape = movable_shape(random, random.pick({2, 2, 2, 3, 3, 4, 6}));
    Integers order(shape.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    for (std::size_t axis = 2; axis < order.size(); ++axis) {
      std::swap(order[axis],
                order[static_cast<std::size_t>(random.between(0, std::ssize(order) - 1))]);
    }
    return mover_graph(ops::Transpose{},
                       {random.tensor(movable_type(random), shape), list_of(order)});
  });
}

TEST(CopyKernels, TransposeToRowsThatShareACacheSetOrJustMissIt) {
  for (const std::int64_t pixels : {1023, 1024, 2048}) {
    for (const std::int64_t channels : {15, 16, 37, 64, 70}) {
      check_every_row<cpu::CopyKernel>({1, {0, 0}}, [&](const cpu::CopyKernel&, Random& random) {
        return mover_graph(
            ops::Transpose{},
            {random.tensor({DataType::float32}, {pixels, channels}), list_of({1, 0})});
      });
    }
  }
}

TEST(CopyKernels, TransposeThroughABuffer) {
  check_copies(40, [](Random& random) {
    const bool is_narrow = random.one_in(2);
    const TensorType type =
        is_narrow || random.one_in(2) ? TensorType{DataType::uint8} : TensorType{};
    const std::int64_t pixels =
        is_narrow ? random.pick({1024, 1536}) + random.between(0, 40) : 2048;
    const std::int64_t planes =
        is_narrow ? random.between(5, 7) : random.pick({16, 48, 49, 81, 130});
    const std::int64_t images = random.between(1, 2);
    const Shape shape =
        random.one_in(2) ? Shape{images, pixels, planes} : Shape{images, planes, pixels};
    return mover_graph(ops::Transpose{}, {random.tensor(type, shape), list_of({0, 2, 1})});
  });
}

TEST(CopyKernels, InterleaveEachNumberOfPlanes) {
  using enum DataType;
  for (const DataType dtype : {uint8, int16, float32}) {
    for (const std::int64_t planes : {2, 3, 4, 5, 8, 9, 15}) {
      check_every_row<cpu::CopyKernel>({2, {0, 0}}, [&](const cpu::CopyKernel&, Random& random) {
        const std::int64_t pixels = random.between(32, 300);
        TestGraph test = mover_graph(
            ops::Transpose{}, {random.tensor({dtype}, {2, planes, pixels}), list_of({0, 2, 1})});
        test.output(test.node(ops::Transpose{},
                              {test.graph.outputs[0], test.graph.nodes[0].inputs[1]}, {dtype}));
        return test;
      });
    }
  }
}

TEST(CopyKernels, SliceTileAndPad) {
  check_copies(200, [](Random& random) {
    const Tensor x =
        random.tensor(movable_type(random), movable_shape(random, random.between(1, 4)));
    Integers begins, ends, steps, copies, pads;
    for (const std::int64_t extent : x.shape) {
      steps.push_back(random.pick({1, 1, 1, -1, -1, 2, -3}));
      begins.push_back(random.one_in(2) ? 0 : random.between(0, extent / 2));
      ends.push_back(random.one_in(2) ? extent : random.between(extent / 2, extent));
      if (steps.back() < 0) std::swap(begins.back(), ends.back());
      copies.push_back(extent == 1 ? random.between(1, 40) : random.between(1, 2));
      for (int side = 0; side < 2; ++side) {
        pads.push_back(
            random.one_in(2) ? 0 : random.between(0, std::min<std::int64_t>(extent - 1, 20)));
      }
    }
    using enum ops::Pad::Mode;
    switch (random.between(0, 3)) {
      case 0:
        return mover_graph(ops::Slice{}, {x, list_of(begins), list_of(ends), list_of(steps)});
      case 1:
        return mover_graph(ops::Tile{}, {x, list_of(copies)});
      case 2:
        return mover_graph(ops::Pad{}, {x, list_of(pads), random.tensor(x.type, {})}, 3);
      default:
        return mover_graph(ops::Pad{random.pick({constant, reflect, symmetric, edge})},
                           {x, list_of(pads)});
    }
  });
}

TEST(CopyKernels, BlockMoves) {
  check_copies(100, [](Random& random) {
    const std::int64_t block = random.between(1, 3);
    const Shape s = {random.between(1, 2), random.between(1, 6), awkward_extent(random, 40),
                     random.pick<std::int64_t>({1, 2, 3, 17})};
    const TensorType type = movable_type(random);
    const Tensor space = random.tensor(type, {s[0], s[1] * block, s[2] * block, s[3]});
    const Tensor depth = random.tensor(type, {s[0], s[1], s[2], s[3] * block * block});
    const std::int64_t before = random.between(0, block);
    switch (random.between(0, 4)) {
      case 0:
        return mover_graph(ops::SpaceToDepth{block}, {space});
      case 1:
        return mover_graph(ops::DepthToSpace{block, random.one_in(2)}, {depth});
      case 2:
        return mover_graph(ops::ChannelShuffle{block, random.between(1, 2)}, {space});
      case 3:
        return mover_graph(ops::SpaceToBatch{},
                           {space, list_of({block, block}),
                            list_of({before, block - before, before, 2 * block - before})});
      default:
        return mover_graph(ops::BatchToSpace{},
                           {random.tensor(type, {s[0] * block * 2, s[1], s[2], s[3]}),
                            list_of({2, block}), list_of({1, 0, before / 2, 0})});
    }
  });
}

// The parts come from graph inputs or from other steps, and some are read again afterwards.
TEST(CopyKernels, JoinAndSplit) {
  check_copies(100, [](Random& random) {
    TestGraph test = mover_graph(ops::Reverse{}, {list_of({1}), list_of({0})});
    const TensorType type = movable_type(random);
    Shape shape = movable_shape(random, random.between(1, 4));
    const std::int64_t axis = random.between(0, shape.end() - shape.begin() - 1);
    const ValueId axes = test.constant(list_of({axis}));
    std::vector<ValueId> parts;
    Integers sizes;
    for (std::int64_t part = random.between(1, 4); part > 0; --part) {
      if (parts.empty() || !random.one_in(4)) {
        shape[static_cast<std::size_t>(axis)] = random.between(0, 20);
        const bool rescaled = type.is_quantized() && random.one_in(2);
        const TensorType own =
            rescaled ? random.quantized_type(type.dtype, random.real(0.3F, 2)) : type;
        parts.push_back(test.input(random.tensor(own, shape)));
        if (!random.one_in(3)) parts.back() = test.node(ops::Reverse{}, {parts.back(), axes}, own);
      } else {
        parts.push_back(parts.back());
      }
      sizes.push_back(shape[static_cast<std::size_t>(axis)]);
    }
    const ValueId whole = test.node(ops::Concat{axis}, parts, type);
    if (random.one_in(2)) test.output(whole);
    std::ranges::reverse(sizes);
    Node split{ops::Split{sizes.size()}, {whole, axes, test.constant(list_of(sizes))}, {}, "split"};
    for (std::size_t part = 0; part < sizes.size(); ++part) {
      split.outputs.push_back(test.graph.add_value({.type = type}));
    }
    test.graph.nodes.push_back(split);
    for (const ValueId part : {split.outputs.front(), split.outputs.back(), parts.front()}) {
      test.output(test.node(ops::Stack{axis}, {part, part}, test.graph.type(part)));
    }
    return test;
  });
}

TEST(CopyKernels, ManyShortRowsAreRescaledIntoAConcatenation) {
  check_copies(12, [](Random& random) {
    const DataType dtype = random.pick({DataType::int8, DataType::uint8});
    const std::int64_t rows = random.between(1000, 5000);
    const auto part = [&] {
      return random.tensor(random.quantized_type(dtype, random.real(0.3F, 2)),
                           {rows, random.between(1, 40)});
    };
    return single_node(ops::Concat{1}, {part(), part()}, random.quantized_type(dtype, 1), 2);
  });
}

TEST(CopyKernels, AProfileCountsOnlyTheRowsThatAGatherReads) {
  Random random(1);
  const TestGraph test = single_node(
      ops::Gather{}, {random.tensor({}, {1000, 8}), Tensor::of<std::int32_t>({2}, {7, 3})}, {}, 2);
  const std::vector<StepProfile> steps = test.profile({.backend = "cpu"});
  ASSERT_EQ(steps.size(), 1);
  EXPECT_EQ(steps[0].bytes, 64 + 64 + 8);  // The rows, as read and as written, and the indices.
}

TEST(CopyKernels, Gather) {
  check_copies(100, [](Random& random) {
    const Shape shape = movable_shape(random, 3);
    const std::int64_t axis = random.between(0, 2);
    const std::int64_t batch_axes = axis > 0 && random.one_in(2) ? 1 : 0;
    const Shape picks{batch_axes == 1 ? shape[0] : 2, random.between(1, 9)};
    const std::int64_t extent = shape[static_cast<std::size_t>(axis)];
    Integers wide(static_cast<std::size_t>(picks.elements()));
    for (std::int64_t& index : wide) index = random.between(-extent, extent - 1);
    const Tensor indices = random.one_in(2)
                               ? Tensor::of(picks, wide)
                               : Tensor::of<std::int32_t>(picks, {wide.begin(), wide.end()});
    const Tensor x = random.tensor(movable_type(random), shape);
    return single_node(ops::Gather{axis, batch_axes, ops::NegativeIndices::from_end}, {x, indices},
                       x.type, 2);
  });
}

TEST(CopyKernels, GatherAtConstantIndices) {
  check_copies(100, [](Random& random) {
    const Shape shape = movable_shape(random, 3);
    const std::int64_t axis = random.between(0, 2);
    const Shape picks = random.pick({Shape{}, Shape{random.between(1, 9)}, Shape{3, 2, 4}});
    const std::int64_t width = picks.rank() == 0 ? 1 : picks.back();
    const Integers steps{random.between(0, 9), random.between(-1, 3), random.between(0, 2)};
    // They count along two axes, unless they wrap around the end.
    Integers indices;
    for (std::int64_t at = 0; at < picks.elements(); ++at) {
      indices.push_back((steps[0] + at / width * steps[1] + at % width * steps[2]) %
                        shape[static_cast<std::size_t>(axis)]);
    }
    return mover_graph(ops::Gather{axis, 0, ops::NegativeIndices::from_end},
                       {random.tensor(movable_type(random), shape), Tensor::of(picks, indices)});
  });
}

TEST(CopyKernels, GatherNd) {
  check_copies(60, [](Random& random) {
    const Shape shape = movable_shape(random, 3);
    const auto batch_axes = static_cast<std::size_t>(random.between(0, 1));
    const Shape picks{batch_axes == 1 ? shape[0] : 2, random.between(1, 9), random.between(0, 2)};
    Integers wide;
    for (std::int64_t at = 0; at < picks.elements(); ++at) {
      const std::int64_t extent = shape[batch_axes + static_cast<std::size_t>(at % picks[2])];
      wide.push_back(random.between(-extent, extent - 1));
    }
    const Tensor indices = random.one_in(2)
                               ? Tensor::of(picks, wide)
                               : Tensor::of<std::int32_t>(picks, {wide.begin(), wide.end()});
    const Tensor x = random.tensor(movable_type(random), shape);
    return single_node(ops::GatherNd{batch_axes, ops::NegativeIndices::from_end}, {x, indices},
                       x.type, 2);
  });
}

// Between tuned steps int8 is stored unsigned, and at the graph's edge it is not.
TEST(CopyKernels, MovesBetweenTensorsOfEitherSign) {
  check_copies(150, [](Random& random) {
    const TensorType type = random.quantized_type(DataType::int8, 1);
    TestGraph test = mover_graph(ops::Transpose{}, {random.tensor(type, movable_shape(random, 2))});
    ValueId x = test.graph.outputs[0];
    const auto with = [&](Operator op, const std::vector<Tensor>& lists) {
      std::vector operands{x};
      for (const Tensor& list : lists) operands.push_back(test.constant(list));
      return test.node(std::move(op), operands, type);
    };
    for (int step = 0; step < 6; ++step) {
      const std::int64_t kind = random.between(0, 7);
      const ValueId negated = with(ops::Unary{ops::Unary::Function::neg}, {});
      x = kind == 0   ? with(ops::Transpose{}, {})
          : kind == 1 ? with(ops::Reshape{}, {list_of({1, -1})})
          : kind == 2 ? with(ops::Pad{}, {Tensor::of({2, 2}, Integers{0, 1, 2, 0})})
          : kind == 3 ? with(ops::Slice{}, {list_of({0, 0}), list_of({3, 100})})
          : kind == 4
              ? test.node(ops::Concat{random.between(0, 1)}, {x, negated},
                          random.one_in(2) ? type : random.quantized_type(DataType::int8, 2))
          : kind == 5 ? with(ops::Reverse{}, {list_of({1})})
                      : negated;
      if (step == 5 || random.one_in(6)) test.output(x);
    }
    return test;
  });
}

TestGraph resize_graph(Random& random, ops::Resize::Method method, const TensorType& type) {
  const std::int64_t flags = random.between(0, 2);
  const Shape shape{random.between(1, 2), random.between(1, 9), random.between(1, 20),
                    random.one_in(2) ? random.between(1, 4) : awkward_extent(random, 70)};
  // Powers of two make ties.
  const auto grown = [&, times = random.pick({2, 2, 4, 8})](std::int64_t extent) {
    return flags == 1 ? times * (extent - 1) + 1 : times * extent;
  };
  const Integers size = random.one_in(3) ? Integers{grown(shape[1]), grown(shape[2])}
                                         : Integers{random.between(1, 20), random.between(1, 40)};
  return single_node(ops::Resize{method, flags == 1, flags == 2, random.one_in(3)},
                     {random.tensor(type, shape), list_of(size)}, type);
}

TEST(CopyKernels, ResizeNearest) {
  check_copies(60, [](Random& random) {
    return resize_graph(random, ops::Resize::Method::nearest, movable_type(random));
  });
}

TEST(CopyKernels, ResizeSmallPixelsByWholeFactors) {
  check_copies(60, [](Random& random) {
    const TensorType type = movable_type(random);
    const Shape shape{random.between(1, 3), random.between(1, 40), awkward_extent(random, 90),
                      random.pick({1, 1, 2})};
    return single_node(ops::Resize{ops::Resize::Method::nearest},
                       {random.tensor(type, shape), list_of({shape[1] * random.between(1, 4),
                                                             shape[2] * random.between(2, 9)})},
                       type);
  });
}

TEST(BilinearKernels, MatchTheReference) {
  check_every_row<cpu::BilinearKernel>({260}, [](const cpu::BilinearKernel&, Random& random) {
    const TensorType type = random.pick<TensorType>({{},
                                                     random.quantized_type(DataType::int8, 1),
                                                     random.quantized_type(DataType::uint8, 1),
                                                     random.quantized_type(DataType::int16, 1)});
    TestGraph test = resize_graph(random, ops::Resize::Method::bilinear, type);
    // Between two of them, an int8 image is stored unsigned.
    if (type.is_quantized() && random.one_in(2)) {
      test.graph.outputs[0] = test.node(
          test.graph.nodes[0].op, {test.graph.outputs[0], test.constant(list_of({5, 7}))}, type);
    }
    return test;
  });
}

TEST(BilinearKernels, StretchNarrowPixelsByShuffles) {
  check_every_row<cpu::BilinearKernel>({60}, [](const cpu::BilinearKernel&, Random& random) {
    const Shape shape{random.between(1, 2), random.between(1, 5), random.between(4, 70),
                      random.pick({1, 1, 2, 3, 4})};
    const std::int64_t flags = random.between(0, 2);
    return single_node(
        ops::Resize{ops::Resize::Method::bilinear, flags == 1, flags == 2},
        {random.tensor({}, shape),
         list_of({shape[1] + random.pick({0, 1, 9}), 2 * shape[2] + random.between(-1, 200)})},
        {});
  });
}

TestGraph enlarged_and_transposed(Random& random, ops::Resize::Method method,
                                  const Integers& order) {
  const Shape shape{random.between(1, 2), random.between(1, 9), random.between(16, 40),
                    1 + awkward_extent(random, 24)};
  const Integers size{shape[1] * random.between(2, 4), shape[2] * random.between(2, 5)};
  TestGraph test = single_node(ops::Resize{method, false, random.one_in(2)},
                               {random.tensor({}, shape), list_of(size)}, {});
  test.graph.outputs[0] =
      test.node(ops::Transpose{}, {test.graph.outputs[0], test.constant(list_of(order))}, {});
  return test;
}

TEST(BilinearKernels, AnImageThatEndsChannelsFirstIsTransposedWhileItIsSmall) {
  using enum ops::Resize::Method;
  check_every_row<cpu::BilinearKernel>({30}, [](const cpu::BilinearKernel&, Random& random) {
    return enlarged_and_transposed(
        random, bilinear, random.pick<Integers>({{0, 3, 1, 2}, {0, 3, 1, 2}, {0, 3, 2, 1}}));
  });
  check_copies(
      30, [](Random& random) { return enlarged_and_transposed(random, nearest, {0, 3, 1, 2}); });
  Random random(1);
  const auto steps =
      enlarged_and_transposed(random, bilinear, {0, 3, 1, 2}).profile({.backend = "cpu"});
  ASSERT_EQ(steps.size(), 2);
  EXPECT_TRUE(steps[1].kernel.starts_with("bilinear")) << steps[1].kernel;
}

TEST(MoveSteps, ContiguousMovesNeedNone) {
  TestGraph test;
  Random random(1);
  const ValueId x = test.input(random.tensor({}, {1, 6, 10}));
  const auto compute = [&](ValueId id) {
    return test.node(ops::Unary{ops::Unary::Function::exp}, {id}, {});
  };
  const auto with = [&](Operator op, ValueId id, const std::vector<Integers>& lists) {
    std::vector<ValueId> operands{id};
    for (const Integers& list : lists) operands.push_back(test.constant(list_of(list)));
    return test.node(std::move(op), operands, {});
  };
  const ValueId rows = with(ops::Slice{}, with(ops::Squeeze{}, x, {}), {{2}, {5}});
  const ValueId column = with(ops::Transpose{}, with(ops::Reshape{}, rows, {{1, -1}}), {});
  const ValueId joined =
      test.node(ops::Concat{0}, {compute(column), with(ops::Reshape{}, compute(x), {{60, 1}})}, {});
  test.output(with(ops::ExpandDims{}, joined, {{0}}));

  const Options options{"cpu"};
  EXPECT_EQ(test.profile(options).size(), 2U);
  EXPECT_THAT(
      test.run(options)[0].values<float>(),
      testing::Pointwise(testing::FloatNear(1e-5F), test.run({"reference"})[0].values<float>()));
}

}  // namespace
}  // namespace ranvier::test
