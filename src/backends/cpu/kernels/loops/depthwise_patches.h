#pragma once

// A depthwise loop for pixels so wide that sliding would jump from page to page, and use half of
// each cache line. A small patch of pixels goes through all of its blocks, in the order of memory.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

template <class Block, DepthwiseTile tile, int pixels>
class Patch {
  static constexpr int columns = (pixels - 1) * tile.stride + tile.size;
  static constexpr int outputs = pixels * tile.lines;

 public:
  RANVIER_INLINE Patch(const DepthwiseTask& task, std::int64_t top, std::int64_t left) {
    for (int line = 0; line < input_lines<tile>; ++line) {
      const std::byte* const start = input_line(task, task.height.source(top, 0) + line);
      for (int column = 0; column < columns; ++column) {
        const std::int64_t source = task.width.source(left, 0) + column;
        const bool is_inside = start != nullptr && source >= 0 && source < task.width.input;
        inputs_[column][line] = is_inside ? start + source * task.pixel_bytes : task.padding;
      }
    }
  }

  /// The block that is `at` in each pixel. The results are by pixel, then by line.
  RANVIER_INLINE Stored<outputs> compute(const Block& block, const std::byte* header,
                                         std::size_t at) const {
    BlockSums<Block> sums[outputs];
    RANVIER_UNROLL
    for (BlockSums<Block>& output : sums) output.start(header);
    RANVIER_UNROLL
    for (int index = 0; index < columns; ++index) {
      U8 lines[input_lines<tile>];
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        lines[line] = load<U8>(inputs_[index][line] + at);
      Column<Block, tile, 1> column;
      column.set(lines);
      RANVIER_UNROLL
      for (int output = 0; output < outputs; ++output) {
        const int tap = index - output / tile.lines * tile.stride;
        if (tap >= 0 && tap < tile.size)
          column.add_to(sums[output], output % tile.lines, tap, header);
      }
    }
    Stored<outputs> results;
    RANVIER_UNROLL
    for (int output = 0; output < outputs; ++output) {
      U8 result = block.finish(header, sums[output].sums).bytes[0];
      asm("" : "+x"(result));  // Or each sum is made apart, where it is stored.
      results.bytes[output] = result;
    }
    return results;
  }

 private:
  const std::byte* inputs_[columns][input_lines<tile>];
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
    for (std::int64_t left = 0; left < task.width.output; left += pixels) {
      const std::int64_t live_pixels = task.width.output - left;
      const Patch<Block, tile, pixels> patch(task, top, left);
      std::byte* const y = output_line(task, top) + left * pixel_bytes;
      const std::byte* header = task.packed + task.first_block * header_step;
      for (std::size_t at = task.first_block * vector_bytes; at < end; at += vector_bytes) {
        const auto results = patch.compute(block, header, at);
        header += header_step;
        RANVIER_UNROLL
        for (int output = 0; output < pixels * tile.lines; ++output) {
          const int pixel = output / tile.lines;
          const int line = output % tile.lines;
          if (pixel < live_pixels && line < live_lines) {
            store(y + line * line_bytes + pixel * pixel_bytes + at, results.bytes[output]);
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
      .least_pixel_bytes = 256};
}

}  // namespace ranvier::cpu::RANVIER_SET
