#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/kernel_catalog.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/sum_arithmetic.h"
#include "base/function_ref.h"
#include "ops/conv.h"

namespace ranvier::cpu {

/// A depthwise filter, or one of narrow groups: the kernel for it, and how its weights are packed.
/// It holds no data.
class DepthwiseFilter {
 public:
  /// With a `window` of no axes, it gets the kernel that takes any window. Lines of a few outputs
  /// would not repay a kernel that runs along them.
  DepthwiseFilter(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                  const ops::Window& window, const Shape& filter_shape,
                  const ops::Conv::Filter& filter, FunctionRef<bool()> has_short_lines);

  /// For groups with as many outputs as inputs. A filter with several inputs needs it to be found.
  static const DepthwiseKernel* group_kernel(const KernelCatalog& kernels,
                                             const SumArithmetic& arithmetic,
                                             const ops::Conv::Filter& filter);
  /// How many int8 numbers it takes to sum to any weight less its zero point.
  static std::size_t planes_for(const DepthwiseKernel& kernel, const SumArithmetic& arithmetic);

  [[nodiscard]] const DepthwiseKernel& kernel() const { return *kernel_; }
  [[nodiscard]] const SumArithmetic& arithmetic() const { return arithmetic_; }

  /// A task with the fields that follow from the filter alone.
  [[nodiscard]] DepthwiseTask blank_task() const;

  [[nodiscard]] std::size_t packed_bytes() const { return blocks_ * block_bytes(); }
  void pack(const void* weights, const void* bias, std::byte* packed) const;

 private:
  void list_taps();
  FourWords gather(const void* weights, const FourChannels& channels,
                   std::span<FourWords> by_tap) const;
  void write_rows(const FourWords* by_tap, std::byte* row, std::size_t at) const;
  void pack_groups(const void* weights, const void* bias, std::byte* packed) const;
  void place_floats(const void* weights, std::int64_t channel, std::size_t place,
                    std::byte* rows) const;
  std::int64_t place_integers(const void* weights, std::int64_t channel, std::size_t place,
                              std::byte* lanes) const;
  // Where two zips leave a channel of a block: its vector by the middle bits, its lane by the
  // others.
  [[nodiscard]] std::size_t zipped_position(std::size_t channel) const {
    return channel % 16 / 4 * (block_channels_ / 4) + channel / 16 * 4 + channel % 4;
  }
  [[nodiscard]] std::size_t group() const { return static_cast<std::size_t>(kernel_->tile.group); }
  [[nodiscard]] std::size_t row_bytes() const { return block_channels_ * lane_bytes; }
  [[nodiscard]] std::size_t block_bytes() const {
    return (header_rows(group()) + weight_rows_) * row_bytes();
  }

  SumArithmetic arithmetic_;
  ops::Conv::Filter filter_;
  const DepthwiseKernel* kernel_;
  std::size_t planes_;
  std::size_t block_channels_;
  std::size_t blocks_;
  std::size_t weight_rows_;         // Of a block.
  std::vector<std::int64_t> taps_;  // For each row of weights and each part of its lanes; or -1.
};

}  // namespace ranvier::cpu
