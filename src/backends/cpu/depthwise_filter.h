#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/kernel_catalog.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/sum_arithmetic.h"
#include "ops/conv.h"

namespace ranvier::cpu {

/// A depthwise filter: the kernel for it, and how its weights are packed. It
/// holds no data.
class DepthwiseFilter {
 public:
  DepthwiseFilter(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                  const ops::Window& window, const Shape& filter_shape,
                  const ops::Conv::Filter& filter);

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
  [[nodiscard]] std::size_t group() const { return static_cast<std::size_t>(kernel_->tile.group); }
  [[nodiscard]] std::size_t row_bytes() const { return block_channels_ * lane_bytes; }
  [[nodiscard]] std::size_t block_bytes() const {
    return (header_rows(group()) + taps_.size() / group() * planes_) * row_bytes();
  }

  SumArithmetic arithmetic_;
  ops::Conv::Filter filter_;
  const DepthwiseKernel* kernel_;
  std::size_t planes_;
  std::size_t block_channels_;
  std::size_t blocks_;
  std::vector<std::int64_t> taps_;  // For each row of weights and each part of its lanes; or -1.
};

}  // namespace ranvier::cpu
