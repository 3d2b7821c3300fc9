// The steps that read at computed places: grids, indices of elements, and resampling on any axes.

#include <gmock/gmock.h>

#include <cstring>
#include <limits>

#include "backends/cpu/kernels/grid_sample.h"
#include "backends/cpu/kernels/roi_bin.h"
#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/algebra.h"
#include "ops/gather.h"

namespace ranvier::test {
namespace {

constexpr float endless = std::numeric_limits<float>::infinity();

Shape small_shape(Random& random, std::int64_t rank, std::int64_t most) {
  Shape shape;
  for (std::int64_t axis = 0; axis < rank; ++axis) shape.push_back(random.between(1, 4));
  shape[static_cast<std::size_t>(random.between(0, rank - 1))] = awkward_extent(random, most);
  return shape;
}

// Some places lie on a pixel, halfway between two, or far outside.
Tensor grid_for(Random& random, const ops::GridSample& op, const Shape& x) {
  const auto axes = static_cast<std::int64_t>(x.rank()) - 2;
  const Shape shape{x[0], random.between(1, 3), awkward_extent(random, random.pick({40, 900})),
                    axes};
  std::vector<float> places(static_cast<std::size_t>(shape.elements()));
  const bool are_pixels = op.units == ops::GridSample::Units::pixels;
  for (float& place : places) {
    place = are_pixels ? random.real(-2, 10) : random.real(-1.3F, 1.3F);
    if (random.one_in(4)) place = static_cast<float>(random.between(-4, 8)) / (are_pixels ? 2 : 4);
    if (random.one_in(30))
      place = random.pick({endless, -endless, 3e9F, std::numeric_limits<float>::quiet_NaN()});
  }
  return Tensor::of(shape, places);
}

TEST(GridSampleKernels, MatchTheReference) {
  check_every_row<cpu::GridSampleKernel>(
      {80, {1e-6, 1e-6}}, [](const cpu::GridSampleKernel& row, Random& random) {
        using Op = ops::GridSample;
        using enum ops::Interpolation;
        const Op op{random.pick({linear, linear, nearest}),
                    random.pick({Op::Outside::zeros, Op::Outside::edge}),
                    random.pick({Op::Units::edges, Op::Units::centres, Op::Units::pixels})};
        Shape shape{random.between(1, 3)};
        for (std::size_t axis = 0; axis < row.axes; ++axis) shape.push_back(random.between(1, 9));
        shape.push_back(random.one_in(2) ? random.between(1, 3) : awkward_extent(random, 40));
        Tensor x = random.tensor({}, shape);
        // It must not reach the places that give it no weight.
        if (random.one_in(2)) std::memcpy(x.bytes.data(), &endless, sizeof endless);
        return single_node(op, {x, grid_for(random, op, shape)}, {}, 2);
      });
}

TEST(RoiBinKernels, MatchTheReference) {
  check_every_row<cpu::RoiBinKernel>({80, {1e-5, 1e-5}}, [](const auto&, Random& random) {
    const ops::RoiAlign op{random.between(1, 7), random.between(1, 7), random.pick({0, 0, 1, 2, 5}),
                           random.pick({1.F, 0.25F}), random.one_in(2)};
    const Shape x{random.between(1, 3), random.between(1, 12), random.between(1, 12),
                  awkward_extent(random, random.pick({5, 40, 300}))};
    const std::int64_t count = awkward_extent(random, 20);
    // Boxes may be back to front, far larger than the image, or have samples on its very edge.
    std::vector<float> boxes(static_cast<std::size_t>(4 * count));
    for (std::size_t at = 0; at < boxes.size(); ++at) {
      float corner = random.real(-3, 9) + (at % 4 < 2 ? 0.F : 6.F);
      if (random.one_in(3)) corner = static_cast<float>(random.between(-3, 14));
      if (random.one_in(30)) corner *= 8;
      if (op.samples > 0 && random.one_in(30))
        corner = random.pick({endless, -endless, 3e9F, not_a_number});
      boxes[at] = corner / op.scale;
    }
    std::vector<std::int64_t> images(static_cast<std::size_t>(count));
    for (std::int64_t& image : images) image = random.between(0, x[0] - 1);
    return single_node(
        op,
        {random.tensor({}, x), Tensor::of({count, 4}, boxes),
         random.one_in(2) ? Tensor::of({count}, images)
                          : Tensor::of<std::int32_t>({count}, {images.begin(), images.end()})},
        {}, 3);
  });
}

TEST(RoiAlignStep, RefusesAWrongLastBoxOnAnyNumberOfThreads) {
  constexpr std::int64_t count = 500;
  const auto error_with = [](std::int64_t image, float corner, int threads) {
    Random random(1);
    std::vector<float> boxes(4 * count, 1);
    std::vector<std::int64_t> images(count);
    boxes.back() = corner;
    images.back() = image;
    const TestGraph test = single_node(ops::RoiAlign{7, 7},
                                       {random.tensor({}, {2, 4, 4, 16}),
                                        Tensor::of({count, 4}, boxes), Tensor::of({count}, images)},
                                       {}, 3);
    return error_of([&] { static_cast<void>(test.run({.backend = "cpu", .threads = threads})); });
  };
  for (const int threads : {1, 3}) {
    EXPECT_THAT(error_with(2, 3, threads), testing::HasSubstr("out of range for an extent of 2"));
    EXPECT_THAT(error_with(1, 1e9F, threads), testing::HasSubstr("needs too many samples"));
  }
}

TestGraph resample_case(Random& random, ops::Interpolation interpolation) {
  using Op = ops::Resample;
  const Shape x = small_shape(random, random.between(1, 5), 80);
  std::vector<std::int64_t> extents(x.begin(), x.end());
  for (std::int64_t& extent : extents) {
    if (random.one_in(2)) extent = random.between(1, 2 * extent + 1);
  }
  const auto grown = static_cast<std::size_t>(random.between(0, std::ssize(extents) - 1));
  extents[grown] = x[grown] + random.between(1, 5);
  const TensorType type{interpolation == ops::Interpolation::linear
                            ? DataType::float32
                            : random.pick({DataType::uint8, DataType::float32, DataType::int64})};
  const Op op{interpolation, random.pick({Op::Mapping::half_pixel, Op::Mapping::asymmetric,
                                          Op::Mapping::align_corners})};
  return single_node(op, {random.tensor(type, x), Tensor::of({std::ssize(extents)}, extents)},
                     type);
}

TEST(ResampleSteps, TakeAnyAxes) {
  check_against_reference("bilinear", {}, {200, {1e-6, 1e-6}}, [](Random& random) {
    return resample_case(random, ops::Interpolation::linear);
  });
  check_against_reference("strided_copy", {}, {200, {0, 0}}, [](Random& random) {
    return resample_case(random, ops::Interpolation::nearest);
  });
}

TEST(ResampleSteps, KeepAnInfinityToThePlacesThatReadIt) {
  const ops::Resample op{ops::Interpolation::linear, ops::Resample::Mapping::align_corners};
  const TestGraph test = single_node(
      op, {Tensor::of<float>({3}, {endless, 2, 4}), Tensor::of<std::int64_t>({1}, {5})}, {});
  for (const Options& options : every_backend()) {
    EXPECT_THAT(test.run(options)[0].values<float>(),
                testing::ElementsAre(endless, endless, 2, 3, 4))
        << describe(options);
  }
}

TEST(ResampleSteps, KeepAnInfinityToThePlacesThatReadItInALongLine) {
  std::vector<float> line(40, 1);
  line[20] = endless;
  const ops::Resample op{ops::Interpolation::linear, ops::Resample::Mapping::asymmetric};
  const TestGraph test = single_node(op, {Tensor::of({40}, line), Tensor::of<float>({1}, {2})}, {});
  std::vector<float> expected(80, 1);
  expected[39] = expected[40] = expected[41] = endless;
  for (const Options& options : every_backend())
    EXPECT_EQ(test.run(options)[0].values<float>(), expected) << describe(options);
}

TEST(ResampleSteps, KeepAnInfinityToThePlacesThatReadItInAnImage) {
  const ops::Resample op{ops::Interpolation::linear, ops::Resample::Mapping::align_corners};
  const TestGraph test = single_node(op,
                                     {Tensor::of<float>({1, 3, 2, 1}, {2, 4, 6, endless, 10, 12}),
                                      Tensor::of<std::int64_t>({4}, {1, 5, 3, 1})},
                                     {});
  for (const Options& options : every_backend()) {
    EXPECT_THAT(test.run(options)[0].values<float>(),
                testing::ElementsAre(2, 3, 4, 4, endless, endless, 6, endless, endless, 8, endless,
                                     endless, 10, 11, 12))
        << describe(options);
  }
}

TestGraph elements_case(Random& random, bool scatters) {
  using enum DataType;
  const bool combines = scatters && random.one_in(2);
  const TensorType type{combines ? float32 : random.pick({uint8, int16, float32, int64})};
  Shape x = small_shape(random, random.between(1, 4), 30);
  if (random.one_in(3)) x[x.rank() - 1] += 50;
  const auto rank = static_cast<std::int64_t>(x.rank());
  const std::int64_t axis = random.between(-rank, rank - 1);
  Shape shape = x;
  for (std::size_t other = 0; other < x.rank(); ++other) shape[other] = random.between(1, x[other]);
  const std::size_t picked = resolve_axis(axis, x.rank());
  shape[picked] = random.between(1, 9);
  std::vector<std::int64_t> picks(static_cast<std::size_t>(shape.elements()));
  for (std::int64_t& pick : picks) pick = random.between(-x[picked], x[picked] - 1);
  // Rows of one index, but for a few.
  for (std::int64_t at = random.one_in(2) ? 0 : std::ssize(picks); at < std::ssize(picks); ++at) {
    if (at % shape.back() != 0 && !random.one_in(200)) picks[at] = picks[at - 1];
  }
  const Tensor indices = random.one_in(2)
                             ? Tensor::of(shape, picks)
                             : Tensor::of<std::int32_t>(shape, {picks.begin(), picks.end()});
  if (!scatters)
    return single_node(ops::GatherElements{axis}, {random.tensor(type, x), indices}, type, 2);
  using enum ops::ScatterNd::Combine;
  const auto operand = [&](const Shape& extents) {
    return values(random, type, extents, 1, {not_a_number});
  };
  return single_node(
      ops::ScatterElements{axis, combines ? random.pick({add, minimum, maximum}) : replace},
      {operand(x), indices, operand(shape)}, type, 3);
}

TEST(ElementSteps, MatchTheReference) {
  check_against_reference("gather_elements", {}, {200, {0, 0}},
                          [](Random& random) { return elements_case(random, false); });
  check_against_reference("scatter_elements", {}, {200, {0, 0}},
                          [](Random& random) { return elements_case(random, true); });
}

TEST(ElementSteps, RefuseAnIndexOutOfRange) {
  const Tensor x = Tensor::of<float>({3}, {1, 2, 3});
  for (const std::int64_t index : {3, -4}) {
    const Tensor indices = Tensor::of<std::int64_t>({3}, {0, index, 1});
    for (const TestGraph& test : {single_node(ops::GatherElements{}, {x, indices}, {}, 2),
                                  single_node(ops::ScatterElements{}, {x, indices, x}, {}, 2)}) {
      EXPECT_THAT(error_of([&] { static_cast<void>(test.run({.backend = "cpu"})); }),
                  testing::HasSubstr("is out of range for an extent of 3"));
    }
  }
}

TEST(RunningSumStep, GivesTheReferencesBits) {
  check_against_reference("running_sum", {}, {200, {0, 0}}, [](Random& random) {
    const TensorType type{random.pick({DataType::float32, DataType::int32, DataType::int64})};
    Shape shape = small_shape(random, random.between(1, 4), 300);
    shape[0] += random.between(0, 20);
    const auto rank = static_cast<std::int64_t>(shape.rank());
    const std::vector axis{random.between(-rank, rank - 1)};
    return single_node(ops::Cumulate{.reverse = random.one_in(2)},
                       {random.tensor(type, shape), Tensor::of({}, axis)}, type);
  });
}

}  // namespace
}  // namespace ranvier::test
