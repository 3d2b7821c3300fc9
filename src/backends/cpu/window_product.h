#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/work_split.h"
#include "base/thread_pool.h"
#include "ops/window.h"

namespace ranvier::cpu {

/// Images [images, height, width, channels], and the windows over them that are a product's rows.
struct WindowGeometry {
  std::int64_t images = 1;
  ops::SlidingAxis height;
  ops::SlidingAxis width;
  std::int64_t channels = 0;
  /// Each group of channels has a packed matrix of its own, and the next columns of the output.
  std::int64_t groups = 1;
  /// For volumes [images, depth, height, width, channels].
  ops::SlidingAxis depth{};

  /// Of the output, in all images.
  [[nodiscard]] std::int64_t planes() const { return images * depth.output; }

  /// The line of the input at which the image of one of those planes begins.
  [[nodiscard]] std::int64_t first_input_line(std::int64_t plane) const {
    return plane / depth.output * depth.input * height.input;
  }

  /// Work is split by lines, so a single line stands upright.
  [[nodiscard]] WindowGeometry upright() const {
    return height.is_trivial() ? WindowGeometry{images, width, height, channels, groups, depth}
                               : *this;
  }

  /// Small images with one line of outputs each become the lines of one, so that their windows
  /// share tiles.
  [[nodiscard]] WindowGeometry stacked() const;

  /// `count` plain rows of `channels`, as a matrix product or a 1x1 convolution has.
  static WindowGeometry of_rows(std::int64_t count, std::int64_t channels, std::int64_t groups = 1);
};

/// A whole convolution or matrix product for one shape, cut into tasks that suit the caches and the
/// threads. Where the input needs padding or converting, each task prepares just its own lines.
class WindowProduct {
 public:
  struct Memory {
    const std::byte* x = nullptr;
    const std::byte* packed = nullptr;  ///< The groups' matrices, one after another.
    std::byte* y = nullptr;
    std::byte* scratch = nullptr;
    const std::byte* residual = nullptr;  ///< Floats to add, laid out as `y`, which it may be.
    Upcoming upcoming{};                  ///< For `run_lines`.
  };

  /// The layout of `gemm`, which must outlive it, has a segment for each tap or each line of taps.
  WindowProduct(const Gemm& gemm, const WindowGeometry& geometry, std::uint8_t input_flip,
                std::uint8_t output_flip, int threads);

  /// For all threads together.
  [[nodiscard]] std::size_t scratch_bytes() const { return thread_bytes_ * threads_; }

  /// `team` is no larger than the threads that it was made for.
  void run(const Memory& memory, Team& team) const;

  /// Computes lines `first` up to `end` of one image, on this thread. `memory.x` is that of input
  /// line `x_line`, and `memory.y` and `memory.residual` are those of line `first`.
  void run_lines(const Memory& memory, std::int64_t x_line, std::int64_t first,
                 std::int64_t end) const;

  /// Replaces the activation of a product of floats.
  void set_bounds(const ops::Activation& activation) {
    epilogue_.min = activation.min;
    epilogue_.max = activation.max;
  }
  /// Has each band fetch the next one's input, if that is streamed and the weights stay cached.
  void fetch_ahead(const CompileOptions& options);
  /// From one pixel of `y` to the next, in bytes, if they lie apart. There is then no residual.
  void set_output_step(std::ptrdiff_t step) { y_step_ = step; }
  /// Has a product of floats multiply its negative results, before those bounds. There is one
  /// slope, or one for each output channel.
  void set_slopes(std::span<const float> slopes);

 private:
  // Some lines, with `Memory` as for `run_lines`, and some panels.
  struct Piece {
    std::int64_t x_line;
    std::int64_t first_line;
    std::int64_t lines;
    std::int64_t first_panel;
    std::int64_t end_panel;
    std::int64_t plane = 0;  // Of the output, within the volume at `Memory::x`.
  };

  void split_work();
  [[nodiscard]] IndexRange chunk(std::int64_t index) const;
  [[nodiscard]] bool shares_rows_more_evenly() const;
  void lay_out_scratch();
  void list_segments();
  [[nodiscard]] Memory advanced(Memory memory, std::int64_t output_lines) const;
  void run_one_window(const Memory& memory) const;
  void run_piece(const Memory& memory, const Piece& piece) const;
  void prepare_planes(const std::byte* x, const Piece& piece, std::byte* to) const;
  void prepare_lines(const std::byte* x, const Piece& piece, std::byte* to) const;

  // A single window's weights push all else out of the first cache, so what it reads lies together.
  std::vector<Gemm::RowCall> row_calls_;
  std::vector<std::ptrdiff_t> segments_;
  std::size_t segment_bytes_;
  Epilogue epilogue_;
  bool in_place_;

  const Gemm* gemm_;
  WindowGeometry geometry_;
  std::uint8_t input_flip_;
  std::size_t threads_;
  std::int64_t line_pixels_;  // Of the image that the kernels read: the input, or a padded copy.
  std::ptrdiff_t pixel_bytes_;
  std::ptrdiff_t stored_line_bytes_;   // Of the input.
  std::ptrdiff_t tap_plane_step_ = 0;  // Between the planes that a window reads.
  std::ptrdiff_t y_step_;
  std::vector<float> slopes_;
  bool fetches_input_ = false;
  WorkSplit bands_;                  // Of an image's output lines.
  WorkSplit chunks_;                 // Of the panels of all groups.
  std::size_t gemm_scratch_at_ = 0;  // Its own, or the sums of rows.
  std::size_t thread_bytes_ = 0;
};

}  // namespace ranvier::cpu
