#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/window_product.h"
#include "backends/cpu/winograd_filter.h"
#include "base/function_ref.h"

namespace ranvier::cpu {

/// A convolution with a transformed filter, for one shape. A task takes a band of strips, each of
/// which is one tile high. It transforms their lines down, takes each of the six results through
/// its products, and transforms those back. A wide strip goes through all that a slab at a time.
class WinogradProduct {
 public:
  using Memory = WindowProduct::Memory;

  /// `filter` must outlive it. `y_step` is from one pixel of y to the next, in bytes.
  WinogradProduct(const WinogradFilter& filter, const WindowGeometry& geometry,
                  std::uint8_t input_flip, const Epilogue& epilogue, std::ptrdiff_t y_step,
                  const CompileOptions& options);

  /// As `WindowProduct::set_slopes`.
  void set_slopes(std::span<const float> slopes);

  /// For all threads together.
  [[nodiscard]] std::size_t scratch_bytes() const { return thread_bytes_ * threads_; }

  /// `team` is no larger than the threads that it was made for.
  void run(const Memory& memory, Team& team) const;

 private:
  // One buffer for each point, in a thread's scratch.
  struct Planes {
    std::size_t offset = 0;
    std::size_t step = 0;

    [[nodiscard]] std::byte* at(std::byte* scratch, std::int64_t point) const {
      return scratch + offset + static_cast<std::size_t>(point) * step;
    }
  };

  struct Band {
    Memory memory;       // Of one thread, with the input of one image and the output of one plane.
    std::int64_t plane;  // Of the output.
    std::int64_t first_strip;
    std::int64_t strips;
    std::span<const Gemm::Panel> panels;
    std::ptrdiff_t first_column_bytes;  // Among sums.
    std::size_t columns;
    std::int64_t slab = 0;
  };

  // Strips of a band, one from each of some successive rounds, that one pass takes.
  struct StripRun {
    std::int64_t strip;  // The first, within the band.
    std::int64_t count;
    std::int64_t first_line;  // Of its outputs.
  };

  [[nodiscard]] std::int64_t least_rows(std::size_t cache_bytes) const;
  void cut_into_slabs(std::size_t cache_bytes);
  void split_work(std::size_t cache_bytes);
  [[nodiscard]] IndexRange pixels_of(const Band& band) const;
  Planes add_planes(std::int64_t pixels, std::ptrdiff_t pixel_bytes);
  [[nodiscard]] GemmOutput sums_to(const Band& band, std::byte* plane) const;
  [[nodiscard]] bool is_column() const;
  void for_each_run(const Band& band, std::int64_t lowest, std::int64_t highest,
                    FunctionRef<void(const StripRun&)> visit) const;
  void transform_down(const Band& band) const;
  void transform_down(const Band& band, const StripRun& run) const;
  [[nodiscard]] GemmRows windows_of(const Band& band, std::int64_t point) const;
  void multiply_windows(const Band& band) const;
  void multiply_panel(const Band& band, const GemmRows& rows, const Gemm::Panel& panel,
                      const std::byte* weights, std::int64_t turn, std::byte* plane) const;
  [[nodiscard]] Upcoming upcoming_for(const Band& band, std::int64_t product) const;
  void multiply_tiles(const Band& band, std::int64_t point) const;
  void transform_back(const Band& band) const;
  void transform_back(const Band& band, const StripRun& run) const;

  const WinogradFilter* filter_;
  WindowGeometry geometry_;
  WinogradTiling down_;
  WinogradTiling across_;
  WinogradStart start_;
  Epilogue epilogue_;
  std::ptrdiff_t y_step_;
  std::size_t threads_;
  std::int64_t strip_rows_;           // Of each product: tiles, or else pixels.
  std::int64_t output_pixels_;        // Of a line in scratch, which has whole tiles.
  std::int64_t input_pixels_;         // Likewise, with its padding.
  std::ptrdiff_t stored_bytes_;       // Of an element of x or y.
  std::ptrdiff_t input_pixel_bytes_;  // In scratch, as the operands of each plane and part in turn.
  std::ptrdiff_t output_pixel_bytes_;  // In scratch, as sums.
  std::vector<std::byte> zeros_;       // A line of padding.
  std::vector<float> slopes_;
  WorkSplit slabs_;  // Of the rounds across. If there are several, a band has one strip.
  WorkSplit bands_;
  WorkSplit chunks_;  // Of the panels.
  Planes input_lines_, input_tiles_, output_tiles_, output_lines_;
  Planes
      panel_;  // Where the filter keeps its taps. Without points across, only the first is there.
  bool fetches_lines_ = false;
  std::size_t gemm_scratch_at_ = 0;
  std::size_t thread_bytes_ = 0;
};

}  // namespace ranvier::cpu
