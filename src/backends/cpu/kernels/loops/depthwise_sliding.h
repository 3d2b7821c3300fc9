#pragma once

// A depthwise convolution of a fixed size, which takes each block of channels along a few lines.

#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

/// Reads one block of a few lines, column by column. It holds little, so that all is in registers.
template <DepthwiseTile tile>
class ColumnReader {
 public:
  RANVIER_INLINE ColumnReader(const DepthwiseTask& task,
                              const std::byte* const (&starts)[input_lines<tile>], BlockPlace place,
                              std::int64_t first_column, std::size_t step)
      : padding_(task.padding),
        bytes_(place.bytes),
        step_(step),
        line_bytes_(static_cast<std::size_t>(task.width.input) * task.pixel_bytes),
        whole_end_(place.whole_reads_end(line_bytes_, vector_bytes)),
        at_(static_cast<std::size_t>(first_column - task.width.pad_before) * task.pixel_bytes) {
    RANVIER_UNROLL
    for (int line = 0; line < input_lines<tile>; ++line) {
      lines_[line] = starts[line] == nullptr ? task.scratch : starts[line] + place.at;
    }
  }

  [[nodiscard]] RANVIER_INLINE std::size_t bytes() const { return bytes_; }
  /// From one column to the next, in bytes. Outputs are as far apart.
  [[nodiscard]] RANVIER_INLINE std::size_t step() const { return step_; }

  template <class TileColumn>
  RANVIER_INLINE void read_next(TileColumn& column) {
    RANVIER_UNROLL
    for (int index = column_vectors<tile> - 1; index >= input_lines<tile>; --index) {
      read_[index] = read_[index - 1];
    }
    if (!has_masks && at_ < whole_end_) [[likely]] {
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        read_[line] = load<U8>(lines_[line] + at_);
    } else if (at_ >= line_bytes_) [[unlikely]] {
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line) read_[line] = load<U8>(padding_);
    } else {
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        read_[line] = load_bytes(lines_[line] + at_, bytes_);
    }
    at_ += step_;
    column.set(read_);
  }

 private:
  const std::byte* padding_;
  std::size_t bytes_;
  std::size_t step_;
  std::size_t line_bytes_;
  std::size_t whole_end_;
  std::size_t at_;  // It has wrapped around in the padding before a line.
  const std::byte* lines_[input_lines<tile>];
  U8 read_[column_vectors<tile>] = {};
};

/// Each input column is read and zipped once, and added to all the outputs that it reaches, whose
/// partial sums wait in registers.
template <class Block, DepthwiseTile tile, std::size_t planes>
class SumSlider {
  using TileColumn = Column<Block, tile, planes>;
  static constexpr int in_flight = (tile.size + tile.stride - 1) / tile.stride;

 public:
  static constexpr int first_column = tile.size - in_flight * tile.stride;

  template <class Fetcher, class Finisher>
  RANVIER_INLINE static void run(ColumnReader<tile> reader, Fetcher& fetcher, const Finisher& block,
                                 const std::byte* header, std::byte* y, std::int64_t outputs,
                                 std::size_t line_bytes, std::int64_t live_lines) {
    const std::size_t pixel_bytes = reader.step();
    BlockSums<Block> waiting[in_flight - 1][tile.lines];
    RANVIER_UNROLL
    for (int index = 0; index < (in_flight - 1) * tile.lines; ++index) {
      waiting[index / tile.lines][index % tile.lines].start(header);
    }
    // Each step reads the last columns of one output. The first few only fill `waiting`.
    for (std::int64_t output = 1 - in_flight; output < outputs; ++output) {
      fetcher.fetch();
      TileColumn columns[tile.stride];
      RANVIER_UNROLL
      for (TileColumn& column : columns) reader.read_next(column);
      // With no branch between them, the lines of floats share each load of a weight.
      constexpr bool sums_first = Block::vectors == 1;
      RANVIER_UNROLL
      for (int line = 0; line < (sums_first ? tile.lines : 0); ++line) {
        add_columns(waiting[0][line], columns, line, 0, header);
      }
      RANVIER_UNROLL
      for (int later = 0; later < in_flight; ++later) {
        RANVIER_UNROLL
        for (int line = 0; line < tile.lines; ++line) {
          BlockSums<Block> sums;
          if (later < in_flight - 1) {
            sums.copy_from(waiting[later][line]);
          } else {
            sums.start(header);
          }
          if (later > 0) {
            add_columns(sums, columns, line, later, header);
            waiting[later - 1][line].copy_from(sums);
          } else if (output >= 0 && (line == 0 || line < live_lines)) [[likely]] {
            if (!sums_first) add_columns(sums, columns, line, later, header);
            store_bytes(y + line * line_bytes, block.finish(header, sums.sums).bytes[0],
                        reader.bytes());
          }
        }
      }
      if (output >= 0) y += pixel_bytes;
    }
  }

 private:
  RANVIER_INLINE static void add_columns(BlockSums<Block>& sums,
                                         const TileColumn (&columns)[tile.stride], int line,
                                         int later, const std::byte* header) {
    RANVIER_UNROLL
    for (int index = 0; index < tile.stride; ++index) {
      const int tap = tile.size - (later + 1) * tile.stride + index;
      if (tap >= 0) columns[index].add_to(sums, line, tap, header);
    }
  }
};

/// The zipped columns wait in registers instead, and two outputs share each load of a weight.
/// Blocks of bytes have too many weights to hold, and are bound by those loads otherwise.
template <class Block, DepthwiseTile tile, std::size_t planes>
struct PairSlider {
  static constexpr int first_column = 0;
  static constexpr int kept = tile.size - tile.stride;  ///< Columns that the next pair reads too.

  template <class Fetcher, class Finisher>
  RANVIER_INLINE static void run(ColumnReader<tile> reader, Fetcher& fetcher, const Finisher& block,
                                 const std::byte* header, std::byte* y, std::int64_t outputs,
                                 std::size_t line_bytes, std::int64_t live_lines) {
    const std::size_t pixel_bytes = reader.step();
    Column<Block, tile, planes> columns[tile.size + tile.stride];
    RANVIER_UNROLL
    for (int index = 0; index < kept; ++index) reader.read_next(columns[index]);
    for (; outputs > 0; outputs -= 2, y += 2 * pixel_bytes) {
      fetcher.fetch();
      fetcher.fetch();
      RANVIER_UNROLL
      for (int index = kept; index < tile.size + 1; ++index) reader.read_next(columns[index]);
      RANVIER_UNROLL
      for (int line = 0; line < tile.lines; ++line) {
        if (line > 0 && line >= live_lines) break;
        BlockSums<Block> left;
        BlockSums<Block> right;
        left.start(header);
        right.start(header);
        RANVIER_UNROLL
        for (int tap = 0; tap < tile.size; ++tap) {
          // As late as can be, since a stride of 2 has more columns than fit the registers.
          if (line == 0 && tap + tile.stride > tile.size)
            reader.read_next(columns[tap + tile.stride]);
          columns[tap].template add_to<true>(left, line, tap, header);
          columns[tap + tile.stride].template add_to<true>(right, line, tap, header);
        }
        const Stored<2> pair = block.finish(header, left.sums, right.sums);
        store_bytes(y + line * line_bytes, pair.bytes[0], reader.bytes());
        if (outputs > 1)
          store_bytes(y + line * line_bytes + pixel_bytes, pair.bytes[1], reader.bytes());
      }
      RANVIER_UNROLL
      for (int index = 0; index < kept; ++index)
        columns[index].copy_from(columns[index + 2 * tile.stride]);
    }
  }
};

template <class Block, DepthwiseTile tile>
constexpr bool holds_columns = tile.size == 3 && Block::group == 4 && vector_registers == 32 &&
                               (tile.stride == 1 || has_masks);

template <class Block>
constexpr LastBlock last_slid_block =
    has_masks || Block::group == 1 ? LastBlock::is_partial : LastBlock::overlaps;

/// Whether the loop has a second form, for streamed tensors. A test within it would cost every
/// layer a few percent, and a second form takes room, so only the commonest have one. With AVX2,
/// those go by patches.
template <class Block, DepthwiseTile tile, std::size_t planes>
constexpr bool may_fetch = set_isa != Isa::generic && set_isa != Isa::avx2 && tile.lines > 1 &&
                           (Block::group == 1
                                ? tile.size < 7 || tile.stride == 1
                                : holds_columns<Block, tile> && planes == 1 && has_masks);

template <class Block, DepthwiseTile tile, std::size_t planes, bool fetches = false>
[[gnu::noinline]] void depthwise_sliding(const DepthwiseTask& task) {
  if constexpr (may_fetch<Block, tile, planes> && !fetches) {
    if ((task.streams.input || task.streams.output) && task.height.dilation == 1)
      return depthwise_sliding<Block, tile, planes, true>(task);
  }
  using Slider = std::conditional_t<holds_columns<Block, tile>, PairSlider<Block, tile, planes>,
                                    SumSlider<Block, tile, planes>>;
  const Block block(task.epilogue);
  fill_padding_line(task, task.pixel_bytes);  // Every block reads a pixel's first.
  // With dilation, the outputs that lie that far apart make an image of their own.
  const std::int64_t down = tile.stride == 1 ? task.height.dilation : 1;
  const std::int64_t across = tile.stride == 1 ? task.width.dilation : 1;
  const auto share = [](std::int64_t count, std::int64_t parts) {
    return parts == 1 ? count : divide_up(count, parts);
  };
  const std::size_t line_bytes =
      static_cast<std::size_t>(down * task.width.output) * task.pixel_bytes;
  for (std::int64_t line = task.first_line, left = down; line < task.end_line; ++line) {
    const std::byte* starts[input_lines<tile>];
    for (int index = 0; index < input_lines<tile>; ++index)
      starts[index] = input_line(task, task.height.source(line, 0) + index * down);
    const std::int64_t live_lines = share(task.end_line - line, down);
    LineFetcher<tile, fetches> fetcher(task, line);
    for (std::int64_t column = 0; column < std::min(across, task.width.output); ++column) {
      std::byte* const y =
          output_line(task, line) + static_cast<std::size_t>(column) * task.pixel_bytes;
      const std::int64_t outputs = share(task.width.output - column, across);
      for (std::size_t index = task.first_block; index < task.end_block; ++index) {
        const std::byte* const header = task.packed + index * task.packed_block_bytes;
        const auto place =
            BlockPlace::of(index, vector_bytes, task.pixel_bytes, last_slid_block<Block>);
        block.with_finisher(header, [&](const auto& finisher) __attribute__((always_inline)) {
          Slider::run({task, starts, place, column + Slider::first_column * across,
                       static_cast<std::size_t>(across) * task.pixel_bytes},
                      fetcher, finisher, header, y + place.at, outputs, line_bytes, live_lines);
        });
      }
    }
    if (--left == 0) {
      left = down;
      line += (tile.lines - 1) * down;
    }
  }
}

template <class Block, int size, int stride, int lines, std::size_t planes = 1>
constexpr DepthwiseKernel sliding_kernel(std::string_view suffix = "") {
  constexpr bool turns =
      lines == 1 && Block::group > 1 && size % Block::group == 1 && set_isa != Isa::neon;
  constexpr DepthwiseTile tile{size, stride, lines, Block::group, turns};
  return {.info = kernel_info(Block::type_name, "_depthwise_", size, "x", size, "s", stride, suffix,
                              planes == 1 ? "" : "_9bit"),
          .tile = tile,
          .block_bytes = vector_bytes,
          .planes = planes,
          .is_flat = false,
          .run = depthwise_sliding<Block, tile, planes>,
          .last_block = last_slid_block<Block>};
}

}  // namespace ranvier::cpu::RANVIER_SET
