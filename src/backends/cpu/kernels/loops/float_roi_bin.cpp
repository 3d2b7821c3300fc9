#include "backends/cpu/kernels/roi_bin.h"

#include "backends/cpu/kernels/begin_set.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

using Taps = std::span<const BinTap>;

template <std::size_t vectors>
RANVIER_INLINE void sum_channels(const float* image, Taps rows, Taps columns, std::size_t channels,
                                 float* y) {
  for (std::size_t next = 0; next < channels; next += vectors * lanes) {
    const std::size_t first = std::min(next, channels - vectors * lanes);
    F32 sums[vectors] = {};
    for (const BinTap& row : rows) {
      for (const BinTap& column : columns) {
        const F32 weight = splat<F32>(row.weight * column.weight);
        const float* const pixel = image + row.offset + column.offset + first;
        RANVIER_UNROLL
        for (std::size_t at = 0; at < vectors; ++at)
          sums[at] = multiply_add(weight, load<F32>(pixel + at * lanes), sums[at]);
      }
    }
    RANVIER_UNROLL
    for (std::size_t at = 0; at < vectors; ++at) store(y + first + at * lanes, sums[at]);
  }
}

void sum_bin(const float* image, Taps rows, Taps columns, std::size_t channels, float* y) {
  if (channels >= 8 * lanes) return sum_channels<8>(image, rows, columns, channels, y);
  if (channels >= lanes) return sum_channels<1>(image, rows, columns, channels, y);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    float sum = 0;
    for (const BinTap& row : rows) {
      for (const BinTap& column : columns)
        sum += row.weight * column.weight * image[row.offset + column.offset + channel];
    }
    y[channel] = sum;
  }
}

constexpr std::array bin_rows{RoiBinKernel{kernel_info("f32_roi_bin"), sum_bin}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(RoiBinKernel, bin_rows);
