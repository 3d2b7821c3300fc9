#include "backends/cpu/depthwise_filter.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// How many int8 numbers it takes to sum to any weight less its zero point.
std::size_t planes_for(const DepthwiseKernel& kernel, const SumArithmetic& arithmetic) {
  std::size_t planes = 1;
  if (kernel.tile.group != 4) return planes;
  for (std::int64_t index = 0; index < std::ssize(arithmetic.weights().quantization.scales);
       ++index) {
    const std::int32_t zero = arithmetic.weight_zero(index);
    if (zero != 0) planes = std::max<std::size_t>(planes, zero == -128 ? 3 : 2);
  }
  return planes;
}

const DepthwiseKernel* choose_kernel(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                     const ops::Window& window, const Shape& filter_shape,
                                     std::int64_t channels) {
  const auto taps = ops::Conv::taps(filter_shape);
  const std::size_t pixel_bytes =
      static_cast<std::size_t>(channels) * size_of(arithmetic.x().dtype);
  const auto suits = [&](const DepthwiseKernel& kernel) {
    if (kernel.tile.size == 0) return true;
    // A flat kernel zips each column once for every tap, which pays if blocks would be this empty.
    const bool is_thin = pixel_bytes * 10 < round_up(pixel_bytes, kernel.block_bytes) * 7;
    return taps.size() == 2 && taps[0] == kernel.tile.size && taps[1] == kernel.tile.size &&
           kernel.planes == planes_for(kernel, arithmetic) && (is_thin || !kernel.is_flat) &&
           std::ranges::all_of(window.axes, [&](const ops::WindowAxis& axis) {
             return axis.stride == kernel.tile.stride && axis.dilation == 1;
           });
  };
  if (arithmetic.is_float()) return kernels.find<FloatDepthwiseKernel>(suits);
  return kernels.find<IntegerDepthwiseKernel>(suits);
}

// Where two zips leave a channel of a block: its vector by the middle bits, its lane by the others.
std::size_t zipped_position(std::size_t channel, std::size_t block_channels) {
  return channel % 16 / 4 * (block_channels / 4) + channel / 16 * 4 + channel % 4;
}

}  // namespace

DepthwiseFilter::DepthwiseFilter(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                 const ops::Window& window, const Shape& filter_shape,
                                 const ops::Conv::Filter& filter)
    : arithmetic_(arithmetic),
      filter_(filter),
      kernel_(choose_kernel(kernels, arithmetic, window, filter_shape, filter.outputs)),
      planes_(planes_for(*kernel_, arithmetic)),
      block_channels_(kernel_->block_bytes / size_of(arithmetic.x().dtype)) {
  const auto channels = static_cast<std::size_t>(filter.outputs);
  blocks_ =
      divide_up(kernel_->is_flat ? std::lcm(channels, block_channels_) : channels, block_channels_);
  list_taps();
}

void DepthwiseFilter::list_taps() {
  const DepthwiseTile& tile = kernel_->tile;
  if (tile.size == 0) {
    taps_.resize(round_up(static_cast<std::size_t>(filter_.tap_count), group()), -1);
    std::iota(taps_.begin(), taps_.begin() + filter_.tap_count, 0);
    return;
  }
  for (int first_row = 1 - tile.group; first_row < tile.size; ++first_row) {
    if (!tile.is_packed(first_row)) continue;
    for (int column = 0; column < tile.size; ++column) {
      for (int row = first_row; row < first_row + tile.group; ++row) {
        taps_.push_back(row >= 0 && row < tile.size ? row * tile.size + column : -1);
      }
    }
  }
}

DepthwiseTask DepthwiseFilter::blank_task() const {
  DepthwiseTask task;
  task.pixel_bytes = static_cast<std::size_t>(filter_.outputs) * size_of(arithmetic_.x().dtype);
  task.packed_block_bytes = block_bytes();
  task.planes = planes_;
  task.blocks = blocks_;
  return task;
}

void DepthwiseFilter::pack(const void* weights, const void* bias, std::byte* packed) const {
  std::memset(packed, 0, packed_bytes());
  const auto channels = static_cast<std::size_t>(filter_.outputs);
  const std::size_t filled = kernel_->is_flat ? blocks_ * block_channels_ : channels;
  for (std::size_t index = 0; index < filled; ++index) {
    const std::size_t in_block = index % block_channels_;
    const std::size_t lane =
        arithmetic_.is_float() ? in_block : zipped_position(in_block, block_channels_);
    pack_channel(weights, bias, static_cast<std::int64_t>(index % channels),
                 packed + index / block_channels_ * block_bytes(), lane * lane_bytes);
  }
}

void DepthwiseFilter::pack_channel(const void* weights, const void* bias, std::int64_t channel,
                                   std::byte* block, std::size_t at) const {
  std::byte* const header = block + at;
  const auto index_of = [&](std::int64_t tap) {
    return channel * filter_.output_step + tap * filter_.tap_step;
  };
  const std::size_t step = row_bytes();
  std::byte* lane = header + header_rows(group()) * step;
  if (arithmetic_.is_float()) {
    for (const std::int64_t tap : taps_) {
      std::memcpy(lane, static_cast<const float*>(weights) + index_of(tap), lane_bytes);
      lane += step;
    }
    arithmetic_.write_header(header, step, channel, bias, 0, 0);
    return;
  }
  // Locals, since a store of bytes could change any member.
  const std::int32_t zero = arithmetic_.weight_zero(channel);
  const std::uint8_t flip = arithmetic_.weight_flip();
  const std::uint8_t* const stored = static_cast<const std::uint8_t*>(weights) + index_of(0);
  const std::int64_t tap_step = filter_.tap_step;
  const std::size_t planes = planes_;
  const std::span<const std::int64_t> taps = taps_;
  const auto weight_at = [=](std::int64_t tap) -> std::int32_t {
    return tap < 0 ? 0 : static_cast<std::int8_t>(stored[tap * tap_step] ^ flip) - zero;
  };
  if (group() == 2) {
    const std::size_t part_step = kernel_->keeps_lines_apart ? step / 2 : 2;
    if (kernel_->keeps_lines_apart) lane -= at / 2;
    for (std::size_t index = 0; index < taps.size(); ++index) {
      const auto wide = static_cast<std::int16_t>(weight_at(taps[index]));
      std::memcpy(lane + index / 2 * step + index % 2 * part_step, &wide, sizeof wide);
    }
  } else if (planes == 1) {
    for (std::size_t first = 0; first < taps.size(); first += 4, lane += step) {
      const auto byte = [&](std::size_t part) {
        return static_cast<std::uint32_t>(weight_at(taps[first + part]) & 0xFF) << (8 * part);
      };
      const std::uint32_t four = byte(0) | byte(1) | byte(2) | byte(3);
      std::memcpy(lane, &four, sizeof four);
    }
  } else {
    for (std::size_t index = 0; index < taps.size(); ++index) {
      std::int32_t rest = weight_at(taps[index]);
      for (std::size_t plane = 0; plane < planes; ++plane) {
        const std::int32_t share = std::clamp(rest, -128, 127);
        lane[(index / 4 * planes + plane) * step + index % 4] = static_cast<std::byte>(share);
        rest -= share;
      }
    }
  }
  std::int64_t sum = 0;
  for (std::int64_t tap = 0; tap < filter_.tap_count; ++tap) sum += weight_at(tap);
  arithmetic_.write_header(header, step, channel, bias, sum, dot_offset_of(kernel_->info.isa()));
}

}  // namespace ranvier::cpu
