#include "backends/cpu/depthwise_filter.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// Whether the flat kernel of any size is quicker than one that leaves the rest of its blocks empty.
// It loads each input anew for every tap, so it takes more to beat one that keeps them in
// registers.
bool gains_by_flatness(const DepthwiseKernel& by_pixel, std::size_t pixel_bytes) {
  const bool is_float = by_pixel.tile.group == 1;
  const std::size_t most_eighths =
      by_pixel.tile.size == 0 ? (is_float ? 4 : 6) : (is_float ? 1 : 3);
  return !by_pixel.is_flat &&
         pixel_bytes * 8 <= round_up(pixel_bytes, by_pixel.block_bytes) * most_eighths;
}

const DepthwiseKernel* choose_kernel(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                     const ops::Window& window, const Shape& filter_shape,
                                     std::int64_t channels, FunctionRef<bool()> has_short_lines) {
  auto taps = ops::Conv::taps(filter_shape);
  std::span axes(window.axes);
  // A volume whose planes stay apart is a batch of images.
  if (taps.size() == 3 && taps[0] == 1 && axes[0].pad_before == 0 && axes[0].pad_after == 0) {
    taps = taps.last(2);
    axes = axes.last(2);
  }
  const std::size_t pixel_bytes =
      static_cast<std::size_t>(channels) * size_of(arithmetic.x().dtype);
  const auto suits = [&](const DepthwiseKernel& kernel) {
    if (kernel.least_pixel_bytes != 0 &&
        (pixel_bytes < kernel.least_pixel_bytes || pixel_bytes % kernel.block_bytes != 0)) {
      return false;
    }
    if (kernel.wants_dilation)
      return axes.size() == 2 && std::min(axes[0].dilation, axes[1].dilation) > 1;
    if (kernel.tile.size == 0) return !kernel.is_flat;
    if (kernel.wants_twins) {
      const std::size_t last = pixel_bytes > kernel.block_bytes ? 1 : 0;
      if (!BlockPlace::of(last, kernel.block_bytes, pixel_bytes, kernel.last_block).is_twin)
        return false;
    }
    // A flat kernel zips each column once for every tap, which pays if blocks would be this empty.
    const bool is_thin = pixel_bytes * 10 < round_up(pixel_bytes, kernel.block_bytes) * 7;
    return taps.size() == 2 && taps[0] == kernel.tile.size && taps[1] == kernel.tile.size &&
           kernel.planes == DepthwiseFilter::planes_for(kernel, arithmetic) &&
           (is_thin || !kernel.is_flat) && kernel.slides_as(axes[0], axes[1]);
  };
  const auto find =
      [&](FunctionRef<bool(const DepthwiseKernel&)> wanted) -> const DepthwiseKernel* {
    if (arithmetic.is_float()) return kernels.find<FloatDepthwiseKernel>(wanted);
    return kernels.find<IntegerDepthwiseKernel>(wanted);
  };
  const DepthwiseKernel* const kernel = find(suits);
  if (taps.empty() || taps.size() > 2) return kernel;
  // An image of one column is laid down as a line.
  const bool steps_by_one = axes.back().stride == 1 && (taps.back() > 1 || axes[0].stride == 1);
  if (!steps_by_one ||
      (kernel != nullptr && (!gains_by_flatness(*kernel, pixel_bytes) || has_short_lines())))
    return kernel;
  const DepthwiseKernel* const flat =
      find([](const DepthwiseKernel& row) { return row.is_flat && row.tile.size == 0; });
  return flat != nullptr ? flat : kernel;
}

}  // namespace

std::size_t DepthwiseFilter::planes_for(const DepthwiseKernel& kernel,
                                        const SumArithmetic& arithmetic) {
  std::size_t planes = 1;
  if (kernel.tile.group != 4) return planes;
  for (std::int64_t index = 0; index < std::ssize(arithmetic.weights().quantization.scales);
       ++index) {
    const std::int32_t zero = arithmetic.weight_zero(index);
    if (zero != 0) planes = std::max<std::size_t>(planes, zero == -128 ? 3 : 2);
  }
  return planes;
}

DepthwiseFilter::DepthwiseFilter(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                 const ops::Window& window, const Shape& filter_shape,
                                 const ops::Conv::Filter& filter,
                                 FunctionRef<bool()> has_short_lines)
    : arithmetic_(arithmetic),
      filter_(filter),
      kernel_(filter.group_inputs > 1 ? group_kernel(kernels, arithmetic, filter)
                                      : choose_kernel(kernels, arithmetic, window, filter_shape,
                                                      filter.outputs, has_short_lines)),
      planes_(planes_for(*kernel_, arithmetic)),
      block_channels_(kernel_->block_bytes / size_of(arithmetic.x().dtype)) {
  const auto channels = static_cast<std::size_t>(filter.outputs);
  blocks_ =
      divide_up(kernel_->is_flat ? std::lcm(channels, block_channels_) : channels, block_channels_);
  if (filter.group_inputs > 1) {
    weight_rows_ = static_cast<std::size_t>(filter.tap_count) * kernel_->group_channels / group();
  } else {
    list_taps();
    weight_rows_ = taps_.size() / group() * planes_;
  }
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
      if (tile.is_turned(first_row)) {
        for (int tap = column + 1 - tile.group; tap <= column && tile.ends_turned(column); ++tap) {
          taps_.push_back(tap >= 0 ? first_row * tile.size + tap : -1);
        }
        continue;
      }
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

// Four channels stay neighbours through the zips, so they are packed together. Lanes beyond the
// last channel repeat earlier ones: the pixel's for a flat kernel, and otherwise the block's.
void DepthwiseFilter::pack(const void* weights, const void* bias, std::byte* packed) const {
  if (filter_.group_inputs > 1) return pack_groups(weights, bias, packed);
  const bool is_float = arithmetic_.is_float();
  const std::int32_t operand_offset = dot_offset_of(kernel_->info.isa());
  const std::size_t step = row_bytes();
  // By tap, after one of zeros for the parts of lanes that have none.
  std::vector<FourWords> values(static_cast<std::size_t>(filter_.tap_count) + 1);
  const WeightLayout layout{filter_.outputs, filter_.output_step, filter_.tap_count,
                            filter_.tap_step};
  const bool seeks_small_sums = arithmetic_.seeks_small_sums(kernel_->info, layout);
  std::int64_t first_channel = 0;
  std::int64_t next_channel = 0;
  for (std::size_t block = 0; block < blocks_; ++block, packed += block_bytes()) {
    std::memset(packed, 0, header_rows(group()) * step);
    bool are_small = seeks_small_sums;
    if (!kernel_->is_flat) {
      const std::size_t size = size_of(arithmetic_.x().dtype);
      const auto pixel_bytes = static_cast<std::size_t>(filter_.outputs) * size;
      first_channel = next_channel = static_cast<std::int64_t>(
          BlockPlace::of(block, kernel_->block_bytes, pixel_bytes, kernel_->last_block).at / size);
    }
    for (std::size_t first = 0; first < block_channels_; first += 4) {
      FourChannels channels;
      for (std::int64_t& channel : channels) {
        channel = next_channel;
        if (++next_channel == filter_.outputs) next_channel = first_channel;
      }
      const FourWords sums = gather(weights, channels, std::span(values).subspan(1));
      const std::size_t at = (is_float ? first : zipped_position(first)) * lane_bytes;
      arithmetic_.write_headers(packed + at, step, channels, bias, sums, operand_offset);
      are_small = are_small && std::ranges::all_of(channels, [&](std::int64_t channel) {
                    return arithmetic_.has_small_sums(
                        static_cast<const std::byte*>(weights) + channel * layout.column_step, bias,
                        layout, channel);
                  });
      write_rows(values.data() + 1, packed + header_rows(group()) * step, at);
    }
    if (are_small) SumArithmetic::mark_small_sums(packed, step);
    if (kernel_->rescales_by_fma) arithmetic_.rewrite_for_fma(packed, step, filter_.tap_count);
  }
}

// Gives the bits of floats, or integers less their zero point, and returns the sum of those.
FourWords DepthwiseFilter::gather(const void* weights, const FourChannels& channels,
                                  std::span<FourWords> by_tap) const {
  const auto each = [&](const auto& word) {
    return FourWords{word(channels[0]), word(channels[1]), word(channels[2]), word(channels[3])};
  };
  const std::int64_t output_step = filter_.output_step;
  const std::int64_t tap_step = filter_.tap_step;
  FourWords sums{};
  if (arithmetic_.is_float()) {
    for (std::int64_t tap = 0; FourWords & four : by_tap) {
      four = each([&](std::int64_t at) {
        return std::bit_cast<std::uint32_t>(read_float(weights, tap + at * output_step));
      });
      tap += tap_step;
    }
    return sums;
  }
  const std::uint32_t to_unsigned = arithmetic_.weight_flip() ^ 0x80U;
  const FourWords zeros = each([&](std::int64_t at) {
    return static_cast<std::uint32_t>(arithmetic_.weight_zero(at) + 128);
  });
  for (const auto* tap = static_cast<const std::uint8_t*>(weights); FourWords & four : by_tap) {
    four = each([&](std::int64_t at) -> std::uint32_t { return tap[at * output_step]; });
    four = (four ^ to_unsigned) - zeros;
    sums += four;
    tap += tap_step;
  }
  return sums;
}

// `at` is the offset of the first channel's lane in a row.
void DepthwiseFilter::write_rows(const FourWords* by_tap, std::byte* row, std::size_t at) const {
  using Signed [[gnu::vector_size(sizeof(FourWords))]] = std::int32_t;
  using Halves [[gnu::vector_size(sizeof(FourWords) / 2)]] = std::uint16_t;
  // Locals, since a store of bytes could change any member.
  const std::size_t step = row_bytes();
  const std::size_t parts = group();
  const std::size_t planes = planes_;
  const bool keeps_lines_apart = kernel_->keeps_lines_apart;
  const auto put = [&](std::size_t offset, auto lanes) {
    std::memcpy(row + offset, &lanes, sizeof lanes);
  };
  for (std::span taps(taps_); !taps.empty(); taps = taps.subspan(parts), row += planes * step) {
    if (parts == 1) {
      put(at, by_tap[taps[0]]);
    } else if (keeps_lines_apart) {
      put(at / 2, __builtin_convertvector(by_tap[taps[0]], Halves));
      put((step + at) / 2, __builtin_convertvector(by_tap[taps[1]], Halves));
    } else if (parts == 2) {
      put(at, (by_tap[taps[0]] & 0xFFFF) | by_tap[taps[1]] << 16);
    } else {
      FourWords rests[] = {by_tap[taps[0]], by_tap[taps[1]], by_tap[taps[2]], by_tap[taps[3]]};
      for (std::size_t plane = 0; plane < planes; ++plane) {
        FourWords lanes{};
        for (FourWords& rest : rests) {
          auto share = reinterpret_cast<Signed>(rest);
          if (plane + 1 < planes) share = share > 127 ? 127 : share < -128 ? -128 : share;
          rest -= reinterpret_cast<FourWords>(share);
          lanes = lanes >> 8 | reinterpret_cast<FourWords>(share) << 24;
        }
        put(at + plane * step, lanes);
      }
    }
  }
}

}  // namespace ranvier::cpu
