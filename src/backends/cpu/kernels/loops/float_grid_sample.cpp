// A vector of places gets its corners and their weights at once. Each place then blends its pixels.

#include "backends/cpu/kernels/grid_sample.h"

#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// A corner with no weight counts as zeros, since an infinite pixel would make NaN of it.
template <std::size_t axes>
struct Corners {
  static constexpr std::size_t count = 1 << axes;

  std::int32_t offsets[count][lanes];  // In elements.
  float weights[count][lanes];
};

struct Neighbours {
  I32 positions[2];
  F32 weights[2];
};

RANVIER_INLINE Neighbours neighbours_of(const ops::GridSample& op, F32 given, std::int32_t extent) {
  using enum ops::GridSample::Units;
  const auto size = static_cast<float>(extent);
  F32 place = op.units == pixels    ? given
              : op.units == centres ? (given + 1) / 2 * (size - 1)
                                    : ((given + 1) * size - 1) / 2;
  place = place > -1 ? min(place, splat<F32>(size)) : splat<F32>(-1);  // NaN lies outside.
  const F32 nearest = round_to_whole(place);
  if (op.interpolation == ops::Interpolation::nearest) place = nearest;
  const F32 below = nearest > place ? nearest - 1 : nearest;
  Neighbours pair{{round_to_int(below), round_to_int(below) + 1},
                  {1 - (place - below), place - below}};
  RANVIER_UNROLL
  for (std::size_t side = 0; side < 2; ++side) {
    const I32 inside = clamp(pair.positions[side], I32{}, splat<I32>(extent - 1));
    if (op.outside == ops::GridSample::Outside::zeros)
      pair.weights[side] = inside == pair.positions[side] ? pair.weights[side] : F32{};
    pair.positions[side] = inside;
  }
  return pair;
}

template <std::size_t axes>
RANVIER_INLINE void find_corners(const GridPlaces& task, const float* places, std::size_t count,
                                 Corners<axes>& corners) {
  float given[axes][lanes] = {};
  for (std::size_t place = 0; place < count; ++place) {
    RANVIER_UNROLL
    for (std::size_t axis = 0; axis < axes; ++axis) given[axis][place] = *places++;
  }
  Neighbours pairs[axes];
  auto step = static_cast<std::int32_t>(task.channels);
  for (std::size_t axis = 0; axis < axes; step *= task.extents[axis++]) {
    pairs[axis] = neighbours_of(task.op, load<F32>(given[axis]), task.extents[axis]);
    for (I32& position : pairs[axis].positions) position *= step;
  }
  for (std::size_t corner = 0; corner < Corners<axes>::count; ++corner) {
    I32 offset{};
    F32 weight = splat<F32>(1);
    RANVIER_UNROLL
    for (std::size_t axis = 0; axis < axes; ++axis) {
      offset += pairs[axis].positions[corner >> axis & 1];
      weight *= pairs[axis].weights[corner >> axis & 1];
    }
    store(corners.offsets[corner], offset);
    store(corners.weights[corner], weight);
  }
}

template <std::size_t axes>
RANVIER_INLINE void blend_pixels(const GridPlaces& task, const Corners<axes>& corners,
                                 std::size_t place, float* y) {
  const float* pixels[Corners<axes>::count];
  RANVIER_UNROLL
  for (std::size_t corner = 0; corner < Corners<axes>::count; ++corner) {
    const float* const choices[] = {task.x + corners.offsets[corner][place], task.zeros};
    // A branch would be a guess.
    pixels[corner] = choices[load<std::uint32_t>(&corners.weights[corner][place]) == 0 ? 1 : 0];
  }
  F32 weights[Corners<axes>::count];
  RANVIER_UNROLL
  for (std::size_t corner = 0; corner < Corners<axes>::count; ++corner)
    weights[corner] = splat<F32>(corners.weights[corner][place]);
  for (std::size_t next = 0; next < task.channels; next += lanes) {
    const std::size_t channel = std::min(next, task.channels - lanes);
    F32 sum{};
    RANVIER_UNROLL
    for (std::size_t corner = 0; corner < Corners<axes>::count; ++corner)
      sum = multiply_add(weights[corner], load<F32>(pixels[corner] + channel), sum);
    store(y + channel, sum);
  }
}

template <std::size_t... lane>
RANVIER_INLINE F32 pick_floats(const float* x, const std::int32_t* offsets,
                               std::index_sequence<lane...> /*lanes*/) {
  return F32{x[offsets[lane]]...};
}

// Too few channels for a vector, so its lanes are the places.
template <std::size_t axes>
RANVIER_INLINE void blend_channels(const GridPlaces& task, const Corners<axes>& corners,
                                   std::size_t count, float* y) {
  for (std::size_t channel = 0; channel < task.channels; ++channel) {
    F32 sums{};
    for (std::size_t corner = 0; corner < Corners<axes>::count; ++corner) {
      const F32 weights = load<F32>(corners.weights[corner]);
      const F32 values =
          pick_floats(task.x + channel, corners.offsets[corner], std::make_index_sequence<lanes>{});
      sums = multiply_add(weights, weights == 0 ? F32{} : values, sums);
    }
    for (std::size_t place = 0; place < count; ++place)
      y[place * task.channels + channel] = sums[place];
  }
}

template <std::size_t axes>
void sample_places(const GridPlaces& shared) {
  const GridPlaces task = shared;  // A copy, which no store can change.
  Corners<axes> corners;
  for (std::size_t first = 0; first < task.count; first += lanes) {
    const std::size_t count = std::min(task.count - first, lanes);
    find_corners(task, task.places + first * axes, count, corners);
    float* const y = task.y + first * task.channels;
    if (task.channels < lanes) {
      blend_channels(task, corners, count, y);
      continue;
    }
    for (std::size_t place = 0; place < count; ++place)
      blend_pixels(task, corners, place, y + place * task.channels);
  }
}

constexpr std::array grid_rows{
    GridSampleKernel{kernel_info("grid_sample_2d"), 2, sample_places<2>},
    GridSampleKernel{kernel_info("grid_sample_3d"), 3, sample_places<3>}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(GridSampleKernel, grid_rows);
