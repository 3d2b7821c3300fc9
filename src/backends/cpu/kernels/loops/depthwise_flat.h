#pragma once

// A depthwise convolution of few channels, with a stride of 1. A line is one long row of channels,
// and the next tap is one pixel further along.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

/// A block's weights recur every `period` bytes, and `places` of those share each load of them.
template <class Block, DepthwiseTile tile, std::size_t planes>
class FlatLines {
  static_assert(tile.lines % 2 == 0);
  static constexpr auto block_bytes = static_cast<std::int64_t>(vector_bytes);
  static constexpr int places = Block::group == 4 && has_masks ? 2 : 1;

 public:
  RANVIER_INLINE FlatLines(const DepthwiseTask& task, std::int64_t first)
      : padding_(task.padding),
        y_(output_line(task, first)),
        live_lines_(task.end_line - first),
        pixel_bytes_(static_cast<std::int64_t>(task.pixel_bytes)),
        input_bytes_(task.width.input * pixel_bytes_),
        output_bytes_(task.width.output * pixel_bytes_),
        lead_(task.width.pad_before * pixel_bytes_),
        period_(static_cast<std::int64_t>(task.blocks) * block_bytes) {
    RANVIER_UNROLL
    for (int line = 0; line < input_lines<tile>; ++line) {
      const std::byte* start = input_line(task, task.height.source(first, 0) + line);
      inputs_[line] = start == nullptr ? task.scratch : start;
    }
  }

  template <class Finisher>
  RANVIER_INLINE void run(const Finisher& block, const std::byte* header, std::int64_t at) const {
    for (; at < output_bytes_; at += places * period_) {
      BlockSums<Block> sums[places][tile.lines];
      RANVIER_UNROLL
      for (int index = 0; index < places * tile.lines; ++index)
        sums[index / tile.lines][index % tile.lines].start(header);
      RANVIER_UNROLL
      for (int tap = 0; tap < tile.size; ++tap) {
        Column<Block, tile, planes> columns[places];
        RANVIER_UNROLL
        for (int place = 0; place < places; ++place)
          read(at + place * period_ - lead_ + tap * pixel_bytes_, columns[place]);
        RANVIER_UNROLL
        for (int index = 0; index < places * tile.lines; ++index) {
          columns[index % places].template add_to<(places > 1)>(
              sums[index % places][index / places], index / places, tap, header);
        }
      }
      RANVIER_UNROLL
      for (int place = 0; place < places; ++place) {
        const std::int64_t to = at + place * period_;
        if (place > 0 && to >= output_bytes_) break;
        const std::int64_t bytes = std::min(block_bytes, output_bytes_ - to);
        RANVIER_UNROLL
        for (int line = 0; line < tile.lines; line += 2) {
          if (line > 0 && line >= live_lines_) break;
          const Stored<2> pair =
              block.finish(header, sums[place][line].sums, sums[place][line + 1].sums);
          store_bytes(y_ + line * output_bytes_ + to, pair.bytes[0], bytes);
          if (line + 1 < live_lines_)
            store_bytes(y_ + (line + 1) * output_bytes_ + to, pair.bytes[1], bytes);
        }
      }
    }
  }

 private:
  RANVIER_INLINE void read(std::int64_t from, Column<Block, tile, planes>& column) const {
    U8 lines[input_lines<tile>];
    if (from >= 0 && from + block_bytes <= input_bytes_) [[likely]] {
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        lines[line] = in_register(load<U8>(inputs_[line] + from));
    } else {
      const std::int64_t begin = std::clamp<std::int64_t>(-from, 0, block_bytes);
      const std::int64_t end = std::clamp(input_bytes_ - from, begin, block_bytes);
      const std::int64_t inside = std::clamp<std::int64_t>(from, 0, input_bytes_);
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        lines[line] = load_between(inputs_[line] + inside, begin, end, load<U8>(padding_));
    }
    column.set(lines);
  }

  const std::byte* inputs_[input_lines<tile>];
  const std::byte* padding_;
  std::byte* y_;
  std::int64_t live_lines_;
  std::int64_t pixel_bytes_;
  std::int64_t input_bytes_;
  std::int64_t output_bytes_;
  std::int64_t lead_;
  std::int64_t period_;
};

template <class Block, DepthwiseTile tile, std::size_t planes>
void depthwise_flat(const DepthwiseTask& task) {
  const Block block(task.epilogue);
  fill_padding_line(task, vector_bytes);
  for (std::int64_t first = task.first_line; first < task.end_line; first += tile.lines) {
    const FlatLines<Block, tile, planes> lines(task, first);
    for (std::size_t index = 0; index < task.blocks; ++index) {
      const std::byte* const header = task.packed + index * task.packed_block_bytes;
      lines.run(block, header, static_cast<std::int64_t>(index * vector_bytes));
    }
  }
}

template <class Block, int size, int lines, std::size_t planes = 1>
constexpr DepthwiseKernel flat_kernel() {
  constexpr DepthwiseTile tile{size, 1, lines, Block::group};
  return {kernel_info(Block::type_name, "_depthwise_", size, "x", size, "s1_thin",
                      planes == 1 ? "" : "_9bit"),
          tile,
          vector_bytes,
          planes,
          true,
          depthwise_flat<Block, tile, planes>};
}

}  // namespace ranvier::cpu::RANVIER_SET
