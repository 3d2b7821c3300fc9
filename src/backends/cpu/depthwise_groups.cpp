// The part of `DepthwiseFilter` that is for groups of a few channels.

#include <algorithm>
#include <cstring>

#include "backends/cpu/depthwise_filter.h"

namespace ranvier::cpu {

const DepthwiseKernel* DepthwiseFilter::group_kernel(const KernelCatalog& kernels,
                                                     const SumArithmetic& arithmetic,
                                                     const ops::Conv::Filter& filter) {
  const auto inputs = static_cast<std::size_t>(filter.group_inputs);
  const bool is_float = arithmetic.is_float();
  // Integers may share a wider group, in which the weights between them are zero.
  const std::size_t width = !is_float && inputs == 2 ? 4 : inputs;
  const auto suits = [&](const DepthwiseKernel& row) { return row.group_channels == width; };
  const DepthwiseKernel* kernel = nullptr;
  if (is_float) {
    kernel = kernels.find<FloatGroupKernel>(suits);
  } else {
    kernel = kernels.find<IntegerGroupKernel>(suits);
  }
  if (kernel == nullptr || planes_for(*kernel, arithmetic) != 1) return nullptr;
  return byte_size(arithmetic.x().dtype, {filter.outputs}) >= kernel->least_pixel_bytes ? kernel
                                                                                        : nullptr;
}

void DepthwiseFilter::pack_groups(const void* weights, const void* bias, std::byte* packed) const {
  const std::size_t size = size_of(arithmetic_.x().dtype);
  const auto channels = static_cast<std::size_t>(filter_.outputs);
  for (std::size_t block = 0; block < blocks_; ++block, packed += block_bytes()) {
    std::memset(packed, 0, block_bytes());
    const std::size_t first =
        BlockPlace::of(block, kernel_->block_bytes, channels * size, kernel_->last_block).at / size;
    std::byte* const rows = packed + header_rows(group()) * row_bytes();
    for (std::size_t place = 0; place < block_channels_; ++place) {
      // Lanes beyond the last channel repeat it, and are not stored.
      const auto channel = static_cast<std::int64_t>(std::min(first + place, channels - 1));
      std::size_t lane = place;
      std::int64_t sum = 0;
      if (arithmetic_.is_float()) {
        place_floats(weights, channel, place, rows);
      } else {
        lane = zipped_position(place);
        sum = place_integers(weights, channel, place, rows + lane * lane_bytes);
      }
      arithmetic_.write_header(packed + lane * lane_bytes, row_bytes(), channel, bias, sum,
                               dot_offset_of(kernel_->info.isa()));
    }
    if (kernel_->rescales_by_fma)
      arithmetic_.rewrite_for_fma(packed, row_bytes(), filter_.tap_count * filter_.group_inputs);
  }
}

// A tap has a row for each distance, by XOR, from an output to an input. The odd ones are
// summed in the neighbouring lane.
void DepthwiseFilter::place_floats(const void* weights, std::int64_t channel, std::size_t place,
                                   std::byte* rows) const {
  const std::size_t inputs = kernel_->group_channels;
  const std::size_t step = row_bytes();
  const ops::Conv::Filter filter = filter_;
  for (std::size_t input = 0; input < inputs; ++input) {
    const std::size_t distance = (place ^ input) % inputs;
    std::byte* to = rows + distance * step + (place ^ distance % 2) * lane_bytes;
    const std::int64_t from =
        channel * filter.output_step + static_cast<std::int64_t>(input) * filter.input_step;
    for (std::int64_t tap = 0; tap < filter.tap_count; ++tap, to += inputs * step) {
      const float weight = read_float(weights, from + tap * filter.tap_step);
      std::memcpy(to, &weight, sizeof weight);
    }
  }
}

// A tap has a row for each lane of inputs. It returns the sum of the weights.
std::int64_t DepthwiseFilter::place_integers(const void* weights, std::int64_t channel,
                                             std::size_t place, std::byte* lanes) const {
  const auto inputs = static_cast<std::size_t>(filter_.group_inputs);
  const std::size_t first = place % kernel_->group_channels / inputs * inputs;
  const std::size_t size = lane_bytes / group();
  const std::size_t tap_bytes = kernel_->group_channels / group() * row_bytes();
  const ops::Conv::Filter filter = filter_;
  const std::int32_t to_unsigned = arithmetic_.weight_flip() ^ 0x80;
  const std::int32_t zero = arithmetic_.weight_zero(channel) + 128;
  const auto* from = static_cast<const std::uint8_t*>(weights) + channel * filter.output_step;
  std::int64_t sum = 0;
  for (std::size_t index = 0; index < inputs; ++index) {
    const std::size_t input = first + index;
    std::byte* to = lanes + input / group() * row_bytes() + input % group() * size;
    std::int64_t at = static_cast<std::int64_t>(index) * filter.input_step;
    for (std::int64_t tap = 0; tap < filter.tap_count; ++tap, at += filter.tap_step) {
      const std::int32_t weight = (from[at] ^ to_unsigned) - zero;
      sum += weight;
      to[0] = static_cast<std::byte>(weight);
      if (size == 2) to[1] = static_cast<std::byte>(weight >> 8);
      to += tap_bytes;
    }
  }
  return sum;
}

}  // namespace ranvier::cpu
