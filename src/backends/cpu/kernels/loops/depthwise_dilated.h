#pragma once

// Widely dilated windows share no input with their neighbours, and many of their taps meet padding.
// So this takes one pixel of floats through all of its channels, with only the taps that are
// inside.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

struct InsideTap {
  const std::byte* pixel;
  std::size_t weights_at;  ///< Within a packed block.
};

template <class Block>
RANVIER_INLINE InsideTap* list_inside_taps(const DepthwiseTask& task, std::int64_t line,
                                           std::int64_t column, InsideTap* next) {
  const ops::SlidingAxis height = task.height;  // Copies, since the stores could change the task.
  const ops::SlidingAxis width = task.width;
  const std::size_t pixel_bytes = task.pixel_bytes;
  for (std::int64_t row = 0; row < height.taps; ++row) {
    const std::byte* const start = input_line(task, height.source(line, row));
    for (std::int64_t tap = 0; start != nullptr && tap < width.taps; ++tap) {
      const std::int64_t source = width.source(column, tap);
      if (source < 0 || source >= width.input) continue;
      *next++ = {start + source * pixel_bytes,
                 BlockSums<Block>::header_bytes +
                     static_cast<std::size_t>(row * width.taps + tap) * vector_bytes};
    }
  }
  return next;
}

template <std::size_t blocks, class Block>
RANVIER_INLINE void sum_inside_taps(const Block& block, std::span<const InsideTap> taps,
                                    const std::byte* packed, std::size_t packed_step,
                                    std::size_t first, std::byte* y) {
  packed += first * packed_step;
  BlockSums<Block> sums[blocks];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < blocks; ++index)
    sums[index].start(packed + index * packed_step);
  for (const InsideTap& tap : taps) {
    RANVIER_UNROLL
    for (std::size_t index = 0; index < blocks; ++index) {
      const F32 operands[] = {load<F32>(tap.pixel + (first + index) * vector_bytes)};
      sums[index].add(operands, packed + tap.weights_at + index * packed_step);
    }
  }
  RANVIER_UNROLL
  for (std::size_t index = 0; index < blocks; ++index)
    store(y + (first + index) * vector_bytes, block.finish(nullptr, sums[index].sums).bytes[0]);
}

template <class Block, std::size_t blocks>
void depthwise_dilated(const DepthwiseTask& task) {
  static_assert(sizeof(InsideTap) <= DepthwiseKernel::most_pixels * sizeof(void*));
  const Block block(task.epilogue);
  auto* const list = reinterpret_cast<InsideTap*>(task.scratch);
  const std::byte* const packed = task.packed;
  const std::size_t step = task.packed_block_bytes;
  const std::size_t end = task.end_block;
  for (std::int64_t line = task.first_line; line < task.end_line; ++line) {
    std::byte* y = output_line(task, line);
    for (std::int64_t column = 0; column < task.width.output; ++column, y += task.pixel_bytes) {
      const std::span<const InsideTap> taps(list,
                                            list_inside_taps<Block>(task, line, column, list));
      std::size_t first = task.first_block;
      for (; first + blocks <= end; first += blocks)
        sum_inside_taps<blocks>(block, taps, packed, step, first, y);
      for (; first < end; ++first) sum_inside_taps<1>(block, taps, packed, step, first, y);
    }
  }
}

template <class Block>
constexpr DepthwiseKernel dilated_kernel() {
  return {.info = kernel_info(Block::type_name, "_depthwise_dilated"),
          .tile = {},
          .block_bytes = vector_bytes,
          .planes = 0,
          .is_flat = false,
          .run = depthwise_dilated<Block, 8>,
          .least_pixel_bytes = 16 * vector_bytes,
          .wants_dilation = true};
}

}  // namespace ranvier::cpu::RANVIER_SET
