#pragma once

// A depthwise convolution of few channels, with a stride of 1. A line is one long row of channels,
// and the next tap is one pixel further along.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

/// Reads the vector at offset `from` in any line of a size, where some of it lies beyond the ends.
class EdgeReader {
  static constexpr auto block_bytes = static_cast<std::int64_t>(vector_bytes);

 public:
  RANVIER_INLINE EdgeReader(std::int64_t line_bytes, std::int64_t from)
      : begin_(std::clamp<std::int64_t>(-from, 0, block_bytes)),
        end_(std::clamp(line_bytes - from, begin_, std::int64_t{block_bytes})),
        inside_(std::clamp<std::int64_t>(from, 0, line_bytes)) {}

  RANVIER_INLINE U8 operator()(const std::byte* line, const std::byte* padding) const {
    return load_between(line + inside_, begin_, end_, load<U8>(padding));
  }

 private:
  std::int64_t begin_;
  std::int64_t end_;
  std::int64_t inside_;
};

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
      const EdgeReader read_edge(input_bytes_, from);
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        lines[line] = read_edge(inputs_[line], padding_);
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

/// The same for a filter of any size. A lane takes any `group` taps, wherever they lie.
template <class Block, std::size_t places>
class FlatTaps {
  static constexpr auto block_bytes = static_cast<std::int64_t>(vector_bytes);

 public:
  RANVIER_INLINE explicit FlatTaps(const DepthwiseTask& task)
      : block_(task.epilogue),
        padding_(task.padding),
        taps_(reinterpret_cast<Tap*>(task.scratch + DepthwiseKernel::padding_line_bytes(task)),
              round_up(task.taps(), Block::group)),
        planes_(Block::group == 4 ? task.planes : 1),
        pixel_bytes_(static_cast<std::int64_t>(task.pixel_bytes)),
        input_bytes_(task.width.input * pixel_bytes_),
        output_bytes_(task.width.output * pixel_bytes_),
        period_(static_cast<std::int64_t>(task.blocks) * block_bytes) {}

  RANVIER_INLINE void run(const DepthwiseTask& task, std::int64_t line) const {
    list_taps(task, line);
    std::byte* const y = output_line(task, line);
    const std::byte* const packed = task.packed;
    const std::size_t header_step = task.packed_block_bytes;
    const std::int64_t first_inside = -taps_.front().offset;
    const std::int64_t last_inside = std::min(input_bytes_ - taps_.back().offset, output_bytes_) -
                                     block_bytes - (std::int64_t{places} - 1) * period_;
    for (std::int64_t first = 0; first < output_bytes_; first += places * period_) {
      const std::int64_t end = std::min(first + period_, output_bytes_);
      const std::byte* header = packed;
      for (std::int64_t at = first; at < end; at += block_bytes, header += header_step) {
        if (at >= first_inside && at <= last_inside) [[likely]] {
          sum<places, false>(header, at, y);
        } else {
          sum_at_edge(header, at, y);
        }
      }
    }
  }

 private:
  struct Tap {
    const std::byte* line;
    std::int64_t offset;  // Of what the line's first output reads.
  };

  // Those that fill the last group have weights of zero, and repeat the last real one.
  RANVIER_INLINE void list_taps(const DepthwiseTask& task, std::int64_t line) const {
    auto tap = taps_.begin();
    for (std::int64_t row = 0; row < task.height.taps; ++row) {
      const std::byte* const start = input_line(task, task.height.source(line, row));
      for (std::int64_t column = 0; column < task.width.taps; ++column)
        *tap++ = {start == nullptr ? task.scratch : start,
                  task.width.source(0, column) * pixel_bytes_};
    }
    for (; tap != taps_.end(); ++tap) *tap = tap[-1];
  }

  RANVIER_INLINE void sum_at_edge(const std::byte* header, std::int64_t at, std::byte* y) const {
    for (std::size_t place = 0; place < places && at < output_bytes_; ++place, at += period_)
      sum<1, true>(header, at, y);
  }

  template <bool is_at_edge>
  [[nodiscard]] RANVIER_INLINE U8 read(const Tap& tap, std::int64_t at) const {
    const std::int64_t from = at + tap.offset;
    if (!is_at_edge || (from >= 0 && from + block_bytes <= input_bytes_)) [[likely]]
      return load<U8>(tap.line + from);
    if (from <= -block_bytes || from >= input_bytes_) return load<U8>(padding_);
    return EdgeReader(input_bytes_, from)(tap.line, padding_);
  }

  template <std::size_t count, bool is_at_edge>
  RANVIER_INLINE void sum(const std::byte* header, std::int64_t at, std::byte* y) const {
    BlockSums<Block> sums[count];
    RANVIER_UNROLL
    for (auto& place_sums : sums) place_sums.start(header);
    const std::byte* weights = header + BlockSums<Block>::header_bytes;
    const Tap* tap = taps_.data();
    do {
      RANVIER_UNROLL
      for (std::size_t place = 0; place < count; ++place) {
        U8 members[Block::group];
        RANVIER_UNROLL
        for (std::size_t member = 0; member < Block::group; ++member)
          members[member] =
              read<is_at_edge>(tap[member], at + static_cast<std::int64_t>(place) * period_);
        typename Block::Sum operands[Block::vectors];
        Block::zip(members, operands);
        sums[place].add(operands, weights);
        for (std::size_t plane = 1; plane < planes_; ++plane) [[unlikely]]
          sums[place].add(operands, weights + plane * BlockSums<Block>::row_bytes);
      }
      weights += planes_ * BlockSums<Block>::row_bytes;
      tap += Block::group;
    } while (tap != taps_.data() + taps_.size());
    RANVIER_UNROLL
    for (std::size_t place = 0; place < count; ++place, at += period_) {
      const U8 results = block_.finish(header, sums[place].sums).bytes[0];
      is_at_edge ? store_bytes(y + at, results, std::min(block_bytes, output_bytes_ - at))
                 : store(y + at, results);
    }
  }

  Block block_;
  const std::byte* padding_;
  std::span<Tap> taps_;
  std::size_t planes_;
  std::int64_t pixel_bytes_;
  std::int64_t input_bytes_;
  std::int64_t output_bytes_;
  std::int64_t period_;
};

template <class Block, std::size_t places>
void depthwise_flat_any(const DepthwiseTask& task) {
  const FlatTaps<Block, places> taps(task);
  fill_padding_line(task, vector_bytes);
  for (std::int64_t line = task.first_line; line < task.end_line; ++line) taps.run(task, line);
}

template <class Block, std::size_t places>
constexpr DepthwiseKernel flat_any_kernel() {
  return {kernel_info(Block::type_name, "_depthwise_any_thin"),
          {.group = Block::group},
          vector_bytes,
          0,
          true,
          depthwise_flat_any<Block, places>};
}

}  // namespace ranvier::cpu::RANVIER_SET
