// Convolutions of floats in narrow groups. Each lane has two sums, for its own output and for its
// neighbour's, and the group's pairs of inputs pass through it in turn. No weight is a filler of
// zero, which would turn another group's infinity into NaN.

#include "backends/cpu/kernels/depthwise.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/depthwise_taps.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// Lane i gets lane i ^ distance.
template <std::size_t distance, std::size_t... lane>
RANVIER_INLINE F32 swap_lanes(F32 vector, std::index_sequence<lane...> /*lanes*/) {
  return __builtin_shufflevector(vector, vector, (lane ^ distance)...);
}

template <std::size_t channels, std::size_t pixels, std::size_t turn = 0>
RANVIER_INLINE void add_turns(F32 (&sums)[pixels][2], const F32 (&x)[pixels],
                              const std::byte* weights) {
  const F32 own = load<F32>(weights + turn * vector_bytes);
  const F32 other = load<F32>(weights + (turn + 1) * vector_bytes);
  RANVIER_UNROLL
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    const F32 turned = swap_lanes<turn>(x[pixel], std::make_index_sequence<lanes>{});
    sums[pixel][0] = multiply_add(turned, own, sums[pixel][0]);
    sums[pixel][1] = multiply_add(turned, other, sums[pixel][1]);
  }
  if constexpr (turn + 2 < channels) add_turns<channels, pixels, turn + 2>(sums, x, weights);
}

template <std::size_t channels, std::size_t pixels>
RANVIER_INLINE void sum_float_groups(const DepthwiseTask& task, const ListedPixels& listed,
                                     const std::byte* header, std::size_t at, std::size_t bytes) {
  const std::byte* weights = header + vector_bytes;
  F32 sums[pixels][2];
  RANVIER_UNROLL
  for (auto& [own, other] : sums) {
    own = load<F32>(header);
    other = F32{};
  }
  for (std::size_t tap = 0; tap < listed.tap_count; ++tap, weights += channels * vector_bytes) {
    F32 x[pixels];
    RANVIER_UNROLL
    for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
      x[pixel] =
          as<F32>(load_bytes(listed.taps[tap * pixels + pixel] + (listed.shift + at), bytes));
    }
    add_turns<channels>(sums, x, weights);
  }
  const F32 low = splat<F32>(task.epilogue.min);
  const F32 high = splat<F32>(task.epilogue.max);
  const std::size_t pixel_bytes = task.pixel_bytes;
  RANVIER_UNROLL
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    if (pixel >= listed.live) break;
    const F32 sum =
        sums[pixel][0] + swap_lanes<1>(sums[pixel][1], std::make_index_sequence<lanes>{});
    store_bytes(listed.y + pixel * pixel_bytes + at, as<U8>(clamp(sum, low, high)), bytes);
  }
}

template <std::size_t channels>
constexpr FloatGroupKernel float_group_kernel() {
  constexpr std::size_t pixels = has_masks ? 7 : 4;
  return {{.info = kernel_info("f32_groups_of_", channels),
           .tile = {},
           .block_bytes = vector_bytes,
           .planes = 1,
           .is_flat = false,
           .run = depthwise_groups<pixels, sum_float_groups<channels, pixels>>,
           .least_pixel_bytes = has_masks ? vector_bytes * 3 / 4 : vector_bytes,
           .last_block = last_block_of_groups,
           .group_channels = channels}};
}

template <std::size_t width>
constexpr auto float_group_kernels() {
  if constexpr (width == 16) {
    return std::array{float_group_kernel<width / 8>(), float_group_kernel<width / 4>(),
                      float_group_kernel<width / 2>()};
  } else if constexpr (width == 8) {
    return std::array{float_group_kernel<width / 4>(), float_group_kernel<width / 2>()};
  } else {
    return std::array<FloatGroupKernel, 0>{};
  }
}

constexpr auto float_group_rows = float_group_kernels<lanes>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatGroupKernel, float_group_rows);
