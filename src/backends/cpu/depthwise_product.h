#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/depthwise_filter.h"
#include "backends/cpu/line_chain.h"
#include "backends/cpu/window_product.h"

namespace ranvier::cpu {

/// A whole depthwise convolution for one shape, cut into tasks. Its input holds floats or unsigned
/// bytes, and has a channel for each one of the output.
class DepthwiseProduct {
 public:
  using Memory = WindowProduct::Memory;

  /// `filter` must outlive it.
  DepthwiseProduct(const DepthwiseFilter& filter, const WindowGeometry& geometry,
                   std::uint8_t output_flip, int threads);

  /// For all threads together.
  [[nodiscard]] std::size_t scratch_bytes() const { return thread_bytes_ * threads_; }
  /// It is fastest on a multiple of this many lines.
  [[nodiscard]] std::int64_t tile_lines() const;

  void set_streams(Streams streams) { whole_.streams = streams; }

  /// `team` is no larger than the threads that it was made for.
  void run(const Memory& memory, Team& team) const;
  /// Computes some lines of an image, on this thread.
  void run_lines(const std::byte* packed, const LineTask& lines) const;

 private:
  void split_work();
  [[nodiscard]] DepthwiseTask task_for(const std::byte* packed, const LineTask& lines) const;
  void run_task(const Memory& memory, std::int64_t index) const;

  const DepthwiseKernel* kernel_;
  std::int64_t tasks_ = 1;
  DepthwiseTask whole_;  // The task of a first plane, without its memory.
  std::vector<std::byte> padding_;
  WindowGeometry geometry_;
  std::size_t threads_;
  std::size_t thread_bytes_;
  WorkSplit lines_;
  WorkSplit blocks_;
  WorkSplit columns_;  // Only a signal has several ranges.
};

}  // namespace ranvier::cpu
