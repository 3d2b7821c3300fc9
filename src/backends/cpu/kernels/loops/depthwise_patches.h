#pragma once

// A depthwise loop for floats, in which a small patch of pixels goes through all of its blocks, in
// the order of memory. Sliding would use half of each cache line, and jump from page to page.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"
#include "backends/cpu/kernels/loops/in_order.h"

namespace ranvier::cpu::RANVIER_SET {

template <DepthwiseTile tile, int pixels>
class Patch {
  static constexpr int lines = input_lines<tile>;
  static constexpr int columns = (pixels - 1) * tile.stride + tile.size;

 public:
  using Sums = F32[tile.lines][pixels];

  RANVIER_INLINE Patch(const DepthwiseTask& task, std::int64_t top) {
    for (int line = 0; line < lines; ++line) {
      const std::byte* const start = input_line(task, task.height.source(top, 0) + line);
      starts_[line] = start != nullptr ? start : task.padding;
      offset_masks_[line] = start != nullptr ? ~0UL : 0;
    }
  }

  RANVIER_INLINE void move_to(const DepthwiseTask& task, std::int64_t left) {
    const std::int64_t first = task.width.source(left, 0);
    std::size_t offsets[columns];
    RANVIER_UNROLL
    for (int column = 0; column < columns; ++column)
      offsets[column] = static_cast<std::size_t>(first + column) * task.pixel_bytes;
    RANVIER_UNROLL
    for (int line = 0; line < lines; ++line) {
      RANVIER_UNROLL
      for (int column = 0; column < columns; ++column)
        inputs_[line][column] = starts_[line] + (offsets[column] & offset_masks_[line]);
    }
    if (first >= 0 && first + columns <= task.width.input) [[likely]]
      return;
    for (int column = 0; column < columns; ++column) {
      if (first + column >= 0 && first + column < task.width.input) continue;
      for (auto& line : inputs_) line[column] = task.padding;
    }
  }

  /// Of the block that is `at` in each pixel. A row of the filter is loaded once, and so is an
  /// input, where the registers hold two rows.
  RANVIER_INLINE void sum(const std::byte* header, std::size_t at, Sums& sums) const {
    const F32 bias = load<F32>(header);
    RANVIER_UNROLL
    for (int output = 0; output < tile.lines * pixels; ++output)
      sums[output / pixels][output % pixels] = bias;
    const std::byte* const filter = header + vector_bytes;
    if constexpr (tile.size == 3) {
      F32 weights[3][3];
      RANVIER_UNROLL
      for (int line = 0; line < lines; ++line) {
        if (line < 3) load_row(filter, line, weights[line]);
        RANVIER_UNROLL
        for (int column = 0; column < columns; ++column) {
          const F32 x = load_in_order(inputs_[line][column] + at);
          RANVIER_UNROLL
          for (int output = 0; output < tile.lines; ++output) {
            const int row = line - output * tile.stride;
            if (row >= 0 && row < 3) add_input(x, column, weights[row], sums[output]);
          }
        }
      }
    } else if constexpr (tile.size == 5 && tile.stride == 1) {
      RANVIER_UNROLL
      for (int row = 0; row < tile.size; ++row) add_row(filter, row, at, sums);
    } else {
      for (int row = 0; row < tile.size; ++row) add_row(filter, row, at, sums);
    }
  }

 private:
  RANVIER_INLINE void add_row(const std::byte* filter, int row, std::size_t at, Sums& sums) const {
    F32 weights[tile.size];
    load_row(filter, row, weights);
    RANVIER_UNROLL
    for (int index = 0; index < tile.lines * columns; ++index) {
      const int output = index / columns;
      const int column = index % columns;
      add_input(load_in_order(inputs_[output * tile.stride + row][column] + at), column, weights,
                sums[output]);
    }
  }

  RANVIER_INLINE static void load_row(const std::byte* filter, int row, F32 (&weights)[tile.size]) {
    RANVIER_UNROLL
    for (int tap = 0; tap < tile.size; ++tap)
      weights[tap] = load_in_order(filter + (row * tile.size + tap) * vector_bytes);
  }

  RANVIER_INLINE static void add_input(F32 x, int column, const F32 (&weights)[tile.size],
                                       F32 (&sums)[pixels]) {
    RANVIER_UNROLL
    for (int pixel = 0; pixel < pixels; ++pixel) {
      const int tap = column - pixel * tile.stride;
      if (tap >= 0 && tap < tile.size) accumulate_in_order(sums[pixel], x, weights[tap]);
    }
  }

  const std::byte* starts_[lines];
  std::size_t offset_masks_[lines];  // None for a line of padding.
  const std::byte* inputs_[lines][columns];
};

template <class Block, DepthwiseTile tile, int pixels>
void depthwise_patches(const DepthwiseTask& task) {
  const Block block(task.epilogue);
  const std::size_t pixel_bytes = task.pixel_bytes;
  const std::size_t line_bytes = static_cast<std::size_t>(task.width.output) * pixel_bytes;
  const std::size_t header_step = task.packed_block_bytes;
  const std::size_t end = task.end_block * vector_bytes;
  for (std::int64_t top = task.first_line; top < task.end_line; top += tile.lines) {
    const std::int64_t live_lines = task.end_line - top;
    Patch<tile, pixels> patch(task, top);
    for (std::int64_t left = 0; left < task.width.output; left += pixels) {
      const std::int64_t live_pixels = task.width.output - left;
      patch.move_to(task, left);
      std::byte* const y = output_line(task, top) + left * pixel_bytes;
      const std::byte* header = task.packed + task.first_block * header_step;
      for (std::size_t at = task.first_block * vector_bytes; at < end; at += vector_bytes) {
        F32 sums[tile.lines][pixels];
        patch.sum(header, at, sums);
        header += header_step;
        RANVIER_UNROLL
        for (int output = 0; output < pixels * tile.lines; ++output) {
          const int pixel = output % pixels;
          const int line = output / pixels;
          if (pixel < live_pixels && line < live_lines) {
            const F32 sum[]{sums[line][pixel]};
            store(y + line * line_bytes + pixel * pixel_bytes + at,
                  block.finish(header, sum).bytes[0]);
          }
        }
      }
    }
  }
}

template <class Block, int size, int stride, int lines, int pixels>
constexpr DepthwiseKernel patch_kernel() {
  constexpr DepthwiseTile tile{size, stride, lines, Block::group};
  return {
      .info = kernel_info(Block::type_name, "_depthwise_", size, "x", size, "s", stride, "_wide"),
      .tile = tile,
      .block_bytes = vector_bytes,
      .planes = 1,
      .is_flat = false,
      .run = depthwise_patches<Block, tile, pixels>,
      .least_pixel_bytes = 64};
}

}  // namespace ranvier::cpu::RANVIER_SET
