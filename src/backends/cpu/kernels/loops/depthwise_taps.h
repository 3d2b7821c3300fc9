#pragma once

// A depthwise convolution of any size, stride and dilation, through a list of pointers to its taps.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

/// Points at the input pixel of each tap, for `pixels` outputs from `column` on, or else at
/// padding. They are stored by tap, then by pixel. The taps that fill the last group have weights
/// of zero, and repeat the last real one.
template <std::size_t pixels>
RANVIER_INLINE void list_taps(const DepthwiseTask& task, std::int64_t line, std::int64_t column,
                              std::size_t padded_taps, const std::byte** taps) {
  // Copies, since the stores could change the task.
  const ops::SlidingAxis depth = task.depth;
  const ops::SlidingAxis height = task.height;
  const ops::SlidingAxis width = task.width;
  const LineRing x = task.x;
  const std::size_t pixel_bytes = task.pixel_bytes;
  const std::byte* const padding = task.padding;
  const std::byte** tap = taps;
  const auto columns = static_cast<std::uint64_t>(width.input);
  for (std::int64_t layer = 0; layer < depth.taps; ++layer) {
    const std::int64_t plane = depth.source(0, layer);
    for (std::int64_t row = 0; row < height.taps; ++row) {
      const std::int64_t number = height.source(line, row);
      const std::byte* const start =
          number < 0 || number >= height.input || plane < 0 || plane >= depth.input
              ? task.scratch
              : x.line(plane * height.input + number, columns * pixel_bytes);
      for (std::int64_t index = 0; index < width.taps; ++index) {
        RANVIER_UNROLL
        for (std::int64_t pixel = 0; pixel < static_cast<std::int64_t>(pixels); ++pixel) {
          const auto source = static_cast<std::uint64_t>(width.source(column + pixel, index));
          *tap++ = source < columns ? start + source * pixel_bytes : padding;
        }
      }
    }
  }
  for (; tap < taps + padded_taps * pixels; ++tap) *tap = *(tap - pixels);
}

/// Some pixels, whose taps `list_taps` has listed for those `shift` bytes before them.
struct ListedPixels {
  const std::byte* const* taps;
  std::size_t tap_count;  ///< In whole groups.
  std::size_t shift;
  std::size_t live;
  std::byte* y;
  std::int64_t spare;  ///< Input columns after the last that they read.
};

/// For floats, where each tap of a row reads what the next pixel's tap before it did. So a window
/// of inputs moves on in registers, and a tap takes one load. `read` takes a listed pointer.
template <std::size_t pixels, class Block, class Read>
RANVIER_INLINE void slide_along_rows(const ListedPixels& listed, std::size_t row_taps,
                                     const std::byte* weights, const Read& read,
                                     BlockSums<Block> (&sums)[pixels]) {
  const std::byte* const* taps = listed.taps;
  for (const auto* const end = taps + listed.tap_count * pixels; taps != end;) {
    const auto* const row_end = taps + row_taps * pixels;
    F32 window[pixels][1];
    RANVIER_UNROLL
    for (std::size_t pixel = 0; pixel + 1 < pixels; ++pixel)
      window[pixel][0] = as<F32>(read(taps[pixel]));
    do {
      RANVIER_UNROLL
      for (std::size_t turn = 0; turn < pixels; ++turn) {
        window[(turn + pixels - 1) % pixels][0] = as<F32>(read(taps[pixels - 1]));
        RANVIER_UNROLL
        for (std::size_t pixel = 0; pixel < pixels; ++pixel)
          sums[pixel].add(window[(turn + pixel) % pixels], weights);
        weights += vector_bytes;
        taps += pixels;
        if (taps == row_end) break;
      }
    } while (taps != row_end);
  }
}

/// It reads `read_bytes` of block `index` in each pixel, and stores `bytes`.
template <std::size_t pixels, class Block>
RANVIER_INLINE void sum_listed_taps(const DepthwiseTask& task, const Block& block,
                                    const ListedPixels& listed, std::size_t index,
                                    std::size_t read_bytes, std::size_t bytes) {
  const std::size_t planes = Block::group == 4 ? task.planes : 1;
  const std::size_t pixel_bytes = task.pixel_bytes;
  const std::size_t at = index * vector_bytes;
  const std::byte* const header = task.packed + index * task.packed_block_bytes;
  const std::byte* weights = header + BlockSums<Block>::header_bytes;
  BlockSums<Block> sums[pixels];
  RANVIER_UNROLL
  for (auto& pixel_sums : sums) pixel_sums.start(header);
  const auto read = [&](const std::byte* pixel) __attribute__((always_inline)) {
    return load_bytes(pixel + (listed.shift + at), read_bytes);
  };
  std::size_t tap = 0;
  if constexpr (Block::group == 1 && 2 * pixels < vector_registers && pixels > 4) {
    if (task.width.stride == task.width.dilation && task.width.taps > 2) {
      slide_along_rows(listed, static_cast<std::size_t>(task.width.taps), weights, read, sums);
      tap = listed.tap_count;
    }
  }
  for (; tap < listed.tap_count; tap += Block::group) {
    RANVIER_UNROLL
    for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
      U8 members[Block::group];
      RANVIER_UNROLL
      for (std::size_t member = 0; member < Block::group; ++member) {
        members[member] = read(listed.taps[(tap + member) * pixels + pixel]);
      }
      typename Block::Sum operands[Block::vectors];
      Block::zip(members, operands);
      for (std::size_t plane = 0; plane < planes; ++plane)
        sums[pixel].add(operands, weights + plane * BlockSums<Block>::row_bytes);
    }
    weights += planes * BlockSums<Block>::row_bytes;
  }
  RANVIER_UNROLL
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    if (pixel >= listed.live) break;
    store_bytes(listed.y + pixel * pixel_bytes + at,
                block.finish(header, sums[pixel].sums).bytes[0], bytes);
  }
}

/// Calls `use` with all of a task's outputs, `pixels` at a time.
template <std::size_t pixels, class Use>
RANVIER_INLINE void for_each_listed(const DepthwiseTask& task, std::size_t padded_taps,
                                    const Use& use) {
  static_assert(pixels <= DepthwiseKernel::most_pixels);
  auto** const sources =
      reinterpret_cast<const std::byte**>(task.scratch + DepthwiseKernel::padding_line_bytes(task));
  const ops::SlidingAxis width = task.width;
  const std::size_t pixel_bytes = task.pixel_bytes;
  const std::int64_t last_inside = width.input - (width.taps - 1) * width.dilation - 1;
  fill_padding_line(task, vector_bytes);
  for (std::int64_t line = task.first_line; line < task.end_line; ++line) {
    std::int64_t listed_first = -1;  // The first input column of a list that has none of padding.
    for (std::int64_t column = 0; column < width.output; column += pixels) {
      const std::int64_t first = width.source(column, 0);
      const std::int64_t spare = last_inside - width.source(column + std::int64_t{pixels} - 1, 0);
      const bool is_inside = first >= 0 && spare >= 0;
      ListedPixels listed{sources,
                          padded_taps,
                          0,
                          static_cast<std::size_t>(width.output - column),
                          output_line(task, line) + column * pixel_bytes,
                          spare};
      if (is_inside && listed_first >= 0) {
        listed.shift = static_cast<std::size_t>(first - listed_first) * pixel_bytes;
      } else {
        list_taps<pixels>(task, line, column, padded_taps, sources);
        listed_first = is_inside ? first : -1;
      }
      use(listed);
    }
  }
}

inline constexpr LastBlock last_block_of_groups =
    has_masks ? LastBlock::is_partial : LastBlock::overlaps;

/// Runs a task of narrow groups. `sum` gets some outputs, a block's header, and the block's offset
/// and size in a pixel.
template <std::size_t pixels, auto sum>
void depthwise_groups(const DepthwiseTask& task) {
  const auto sum_blocks = [&](const ListedPixels& listed) __attribute__((always_inline)) {
    for (std::size_t block = task.first_block; block < task.end_block; ++block) {
      const BlockPlace place =
          BlockPlace::of(block, vector_bytes, task.pixel_bytes, last_block_of_groups);
      sum(task, listed, task.packed + block * task.packed_block_bytes, place.at,
          has_masks ? place.bytes : vector_bytes);
    }
  };
  for_each_listed<pixels>(task, task.taps(), sum_blocks);
}

/// A lane takes any `group` taps, wherever they lie.
template <class Block, std::size_t pixels>
void depthwise_any(const DepthwiseTask& task) {
  const Block block(task.epilogue);
  const std::size_t pixel_bytes = task.pixel_bytes;
  // A block of floats is too little work to hide a test of its size.
  const std::size_t end_of_whole =
      Block::group == 1 && !has_masks ? std::min(task.end_block, pixel_bytes / vector_bytes) : 0;
  const auto sum_blocks = [&](const ListedPixels& listed) __attribute__((always_inline)) {
    std::size_t index = task.first_block;
    for (; index < end_of_whole; ++index)
      sum_listed_taps<pixels>(task, block, listed, index, vector_bytes, vector_bytes);
    // Then a part of a block is read with the next pixels' bytes, which is quicker.
    const bool has_room = !has_masks && listed.spare > 0 &&
                          static_cast<std::size_t>(listed.spare) * pixel_bytes >= vector_bytes;
    for (; index < task.end_block; ++index) {
      const std::size_t bytes = std::min(vector_bytes, pixel_bytes - index * vector_bytes);
      sum_listed_taps<pixels>(task, block, listed, index, has_room ? vector_bytes : bytes, bytes);
    }
  };
  for_each_listed<pixels>(task, round_up(task.taps(), Block::group), sum_blocks);
}

// Twice the pixels hide more latency, unless many of them would lie past the line's end.
template <class Block, std::size_t pixels>
void depthwise_any_by_width(const DepthwiseTask& task) {
  const auto outputs = static_cast<std::size_t>(task.width.output);
  const bool is_wide = outputs >= 8 * pixels || (outputs - 1) % (2 * pixels) >= pixels;
  (is_wide ? depthwise_any<Block, 2 * pixels> : depthwise_any<Block, pixels>)(task);
}

template <class Block, std::size_t pixels, bool may_double = false>
constexpr DepthwiseKernel any_size_kernel() {
  auto* run = depthwise_any<Block, pixels>;
  if constexpr (may_double) run = depthwise_any_by_width<Block, pixels>;
  return {kernel_info(Block::type_name, "_depthwise_any"),
          {.group = Block::group},
          vector_bytes,
          0,
          false,
          run};
}

}  // namespace ranvier::cpu::RANVIER_SET
