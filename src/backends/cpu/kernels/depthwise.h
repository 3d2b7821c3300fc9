#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/line_ring.h"
#include "backends/cpu/kernels/upcoming.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "base/arithmetic.h"
#include "base/buffer.h"
#include "ops/window.h"

// Depthwise kernels work on blocks: one vector of stored channels. For 8-bit channels they zip the
// same block of several lines, so that each lane holds one channel's neighbours above and below,
// and one dot product applies a whole column of the filter. The zips shuffle the channels, the
// packs at the end shuffle them back, and the weights are packed in the order between.

namespace ranvier::cpu {

/// How a kernel of a fixed size covers `lines` output lines at once.
struct DepthwiseTile {
  int size = 0;  ///< The filter's height and width. 0 for the kernel that takes any.
  int stride = 0;
  int lines = 1;
  int group = 1;  ///< Input lines in a lane.
  /// For one output line, where the last input line would have a group to itself: that group's
  /// lanes hold its latest few columns instead, so the filter's last row takes fewer products.
  bool turns_last_row = false;

  [[nodiscard]] constexpr int input_lines() const { return (lines - 1) * stride + size; }
  [[nodiscard]] constexpr int groups() const { return (input_lines() + group - 1) / group; }
  /// The filter's row that meets the first input line of group `g`, for output line `line`.
  [[nodiscard]] constexpr int first_row(int line, int g) const { return g * group - line * stride; }
  [[nodiscard]] constexpr bool overlaps(int row) const { return row > -group && row < size; }

  /// Whether some line and group need the filter's rows from `row` on. If so, those are packed.
  [[nodiscard]] constexpr bool is_packed(int row) const {
    for (int line = 0; line < lines; ++line) {
      if (overlaps(row) && row + line * stride >= 0 && (row + line * stride) % group == 0)
        return true;
    }
    return false;
  }
  /// How many such sets of rows are packed before those from `row` on.
  [[nodiscard]] constexpr int packed_before(int row) const {
    int count = 0;
    for (int earlier = 1 - group; earlier < row; ++earlier) count += is_packed(earlier) ? 1 : 0;
    return count;
  }

  [[nodiscard]] constexpr bool is_turned(int row) const {
    return turns_last_row && row == size - 1;
  }
  /// Whether a product with the turned row ends at the filter's column `tap`.
  [[nodiscard]] constexpr bool ends_turned(int tap) const { return (size - 1 - tap) % group == 0; }
};

/// What a kernel does about a last block that the channels do not fill, where parts of vectors are
/// slow to load and store.
enum class LastBlock : std::uint8_t {
  is_partial,
  overlaps,  ///< It ends with the pixel, and repeats some channels of the block before.
  /// The same, but if half a block is enough, it holds that half twice: for the left half of a
  /// line, and for the right.
  overlaps_or_twins,
};

/// Where a block lies in a pixel.
struct BlockPlace {
  std::size_t at;
  std::size_t bytes;
  bool is_twin = false;

  /// Pixels that begin before this offset in a line may be read as a whole block. One that is only
  /// a part then brings bytes of the next pixels along, whose results are not stored.
  [[nodiscard]] constexpr std::size_t whole_reads_end(std::size_t line_bytes,
                                                      std::size_t block_bytes) const {
    if (is_twin) return 0;
    return line_bytes + 1 - std::min(at + block_bytes, line_bytes + 1);
  }

  static constexpr BlockPlace of(std::size_t block, std::size_t block_bytes,
                                 std::size_t pixel_bytes, LastBlock last) {
    const std::size_t left = pixel_bytes - block * block_bytes;
    const std::size_t half = block_bytes / 2;
    if (last == LastBlock::overlaps_or_twins && left <= half && pixel_bytes >= half)
      return {pixel_bytes - half, half, true};
    if (last != LastBlock::is_partial && left < block_bytes && block > 0)
      return {pixel_bytes - block_bytes, block_bytes};
    return {block * block_bytes, std::min(left, block_bytes)};
  }
};

/// Some lines and some blocks of one image.
struct DepthwiseTask {
  LineRing x;              ///< Floats or unsigned bytes, with as many channels as `y`.
  std::byte* y = nullptr;  ///< Of `first_line`.
  /// For the first plane of a volume's output. A kernel of a fixed size only reads the first of
  /// `x`.
  ops::SlidingAxis depth;
  ops::SlidingAxis height;
  ops::SlidingAxis width;
  std::size_t pixel_bytes = 0;
  const std::byte* padding = nullptr;  ///< A pixel of real zeros, rounded up to whole blocks.
  /// For each block: the header, then rows of weights, each in `planes` parts. A kernel of a fixed
  /// size has them by set of filter rows, then by column. The other has `group` taps to a row.
  const std::byte* packed = nullptr;
  std::size_t packed_block_bytes = 0;
  std::size_t planes = 1;
  std::size_t blocks = 0;
  std::size_t first_block = 0;
  std::size_t end_block = 0;
  std::int64_t first_line = 0;
  std::int64_t end_line = 0;
  std::byte* scratch = nullptr;  ///< See `DepthwiseKernel::scratch_bytes`.
  Epilogue epilogue;
  Streams streams{};  ///< A streamed `x` is a whole image.

  [[nodiscard]] constexpr std::size_t taps() const {
    return static_cast<std::size_t>(depth.taps * height.taps * width.taps);
  }
  /// Then its kernel takes any size.
  [[nodiscard]] bool is_signal() const { return height.is_trivial() && depth.is_trivial(); }
};

struct DepthwiseKernel {
  /// The kernel of any size computes up to this many pixels at once.
  static constexpr std::size_t most_pixels = 8;

  KernelInfo info;
  DepthwiseTile tile;
  std::size_t block_bytes;
  /// Weights with a zero point taken off need 9 bits, so a kernel that multiplies bytes takes each
  /// as the sum of several. 0 means any number.
  std::size_t planes;
  /// Its blocks run along a whole line, across pixels, so that thin layers fill them too. The
  /// weights repeat until they end with a block.
  bool is_flat;
  void (*run)(const DepthwiseTask& task);
  /// With a group of 2: a row of weights has all of the first line's, and then the second's.
  bool keeps_lines_apart = false;
  /// If not 0, it takes only pixels of at least this size, made of whole blocks.
  std::size_t least_pixel_bytes = 0;
  bool rescales_by_fma = false;  ///< Its headers go through `SumArithmetic::rewrite_for_fma`.
  LastBlock last_block = LastBlock::is_partial;
  bool wants_twins = false;  ///< It is only the quickest for a twin after at most one whole block.
  bool wants_dilation = false;  ///< It takes any size, if both axes of an image are dilated.
  /// Above 1, each output reads all inputs of its group of this many. Pixels of
  /// `least_pixel_bytes` or more then need not be made of whole blocks.
  std::size_t group_channels = 1;

  /// Whether a kernel of a fixed size takes a window with these axes.
  [[nodiscard]] bool slides_as(const ops::WindowAxis& height, const ops::WindowAxis& width) const {
    // Beyond this, too little of a line is left between its ends.
    constexpr std::int64_t widest_dilation = 6;
    const std::int64_t dilation = std::max(height.dilation, width.dilation);
    const bool dilates = tile.stride == 1 && !is_flat && least_pixel_bytes == 0;
    return width.stride == tile.stride && (height.stride == tile.stride || tile.lines == 1) &&
           dilation <= (dilates ? widest_dilation : 1);
  }

  /// A scratch begins with an input line of padding, and a cache line more. A signal, whose line
  /// may be very long, has no use for that.
  static std::size_t padding_line_bytes(const DepthwiseTask& task) {
    if (task.is_signal()) return 0;
    const std::size_t line_bytes = static_cast<std::size_t>(task.width.input) * task.pixel_bytes;
    return round_up(line_bytes, buffer_alignment) + buffer_alignment;
  }
  /// After it, the kernel of any size keeps a pointer for each pixel and tap, the taps rounded up
  /// to whole groups.
  [[nodiscard]] std::size_t scratch_bytes(const DepthwiseTask& task) const {
    const std::size_t taps = task.taps() + static_cast<std::size_t>(tile.group);
    return padding_line_bytes(task) + (tile.size == 0 ? taps * sizeof(void*) * most_pixels : 0);
  }
};

// Within a set, the more specialised come first.
struct FloatDepthwiseKernel : DepthwiseKernel {
  static constexpr bool skips_sse41 = true;
};
struct IntegerDepthwiseKernel : DepthwiseKernel {
  static constexpr bool uses_dot = true;
};

// For groups with as many outputs as inputs, up to half of a set's 8 or 16 lanes. With wider
// groups, a matrix product is about as quick.
struct FloatGroupKernel : DepthwiseKernel {};
struct IntegerGroupKernel : DepthwiseKernel {
  static constexpr bool uses_dot = true;
};

}  // namespace ranvier::cpu
