// Convolutions of bytes in narrow groups. The packs leave each 16 bytes made of four lanes from
// each of four sums. Those four channels are of one group, so they all want the same inputs, which
// one shuffle within those 16 bytes brings.

#include "backends/cpu/kernels/depthwise.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/depthwise_taps.h"
#include "backends/cpu/kernels/loops/requantizer.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

constexpr std::size_t group_row_bytes = 4 * vector_bytes;

// Each lane gets the inputs from `first` on, of its own 16.
template <std::size_t first, std::size_t... lane>
RANVIER_INLINE I32 inputs_from(U8 bytes, std::index_sequence<lane...> /*lanes*/) {
  if constexpr (dot_group == 2) bytes = first < 8 ? zip_low(bytes, U8{}) : zip_high(bytes, U8{});
  const I32 words = as<I32>(bytes);
  return __builtin_shufflevector(words, words, (lane / 4 * 4 + first / dot_group % 4)...);
}

template <std::size_t channels, std::size_t pixels, std::size_t first = 0>
RANVIER_INLINE void add_group_products(I32 (&sums)[pixels][4], const U8 (&x)[pixels],
                                       const std::byte* weights) {
  constexpr std::size_t first_sum = first / channels * channels / 4;
  const std::byte* const row = weights + first % channels / dot_group * group_row_bytes;
  I32 rows[channels / 4];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < channels / 4; ++index)
    rows[index] = in_register(load<I32>(row + (first_sum + index) * vector_bytes));
  RANVIER_UNROLL
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    const I32 inputs = inputs_from<first>(x[pixel], std::make_index_sequence<lanes>{});
    RANVIER_UNROLL
    for (std::size_t index = 0; index < channels / 4; ++index) {
      I32& sum = sums[pixel][first_sum + index];
      sum = dot(sum, inputs, rows[index]);
    }
  }
  if constexpr (first + dot_group < 16)
    add_group_products<channels, pixels, first + dot_group>(sums, x, weights);
}

// All kernels share it, for its size.
[[gnu::noinline, maybe_unused]] void finish_groups(const DepthwiseTask& task,
                                                   const std::byte* header, const I32 (*sums)[4],
                                                   std::size_t pixels, std::byte* y,
                                                   std::size_t bytes) {
  const std::size_t pixel_bytes = task.pixel_bytes;
  with_requantizer(
      task.epilogue, header, group_row_bytes,
      [&](const auto& requantizer) __attribute__((always_inline)) {
        for (std::size_t pixel = 0; pixel < pixels; ++pixel, y += pixel_bytes) {
          store_bytes(y, requantizer.finish(header, group_row_bytes, sums[pixel]).bytes[0], bytes);
        }
      });
}

template <std::size_t channels, std::size_t pixels>
RANVIER_INLINE void sum_integer_groups(const DepthwiseTask& task, const ListedPixels& listed,
                                       const std::byte* header, std::size_t at, std::size_t bytes) {
  const std::byte* weights = header + header_rows(dot_group) * group_row_bytes;
  I32 sums[pixels][4];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < pixels * 4; ++index)
    sums[index / 4][index % 4] = load<I32>(header + index % 4 * vector_bytes);
  for (std::size_t tap = 0; tap < listed.tap_count; ++tap) {
    U8 x[pixels];
    RANVIER_UNROLL
    for (std::size_t pixel = 0; pixel < pixels; ++pixel)
      x[pixel] = load_bytes(listed.taps[tap * pixels + pixel] + (listed.shift + at), bytes);
    add_group_products<channels>(sums, x, weights);
    weights += channels / dot_group * group_row_bytes;
  }
  I32 spilled[pixels][4];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < pixels * 4; ++index)
    spilled[index / 4][index % 4] = sums[index / 4][index % 4];
  finish_groups(task, header, spilled, std::min(pixels, listed.live), listed.y + at, bytes);
}

template <std::size_t channels>
constexpr IntegerGroupKernel integer_group_kernel() {
  constexpr std::size_t pixels = has_masks ? 4 : 2;
  return {{.info = kernel_info("q8_groups_of_", channels),
           .tile = {.group = dot_group},
           .block_bytes = vector_bytes,
           .planes = 1,
           .is_flat = false,
           .run = depthwise_groups<pixels, sum_integer_groups<channels, pixels>>,
           .least_pixel_bytes = has_masks ? vector_bytes / 2 : vector_bytes,
           .rescales_by_fma = rescales_by_fma,
           .last_block = last_block_of_groups,
           .group_channels = channels}};
}

template <std::size_t width>
constexpr auto integer_group_kernels() {
  if constexpr (width == 16) {
    return std::array{integer_group_kernel<width / 4>(), integer_group_kernel<width / 2>()};
  } else if constexpr (width == 8) {
    return std::array{integer_group_kernel<width / 2>()};
  } else {
    return std::array<IntegerGroupKernel, 0>{};
  }
}

constexpr auto integer_group_rows = integer_group_kernels<lanes>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(IntegerGroupKernel, integer_group_rows);
