#pragma once

// The loops of a depthwise convolution, for floats and integers alike. `Block` says how stored
// vectors become operands, and how sums become a stored vector:
//
//     using Sum;  group;  vectors;                          // sums in a block
//     static void zip(const U8* lines, Sum (&operands)[vectors]);    // of `group` lines
//     static void add<is_shared>(Sum (&sums)[vectors], const Sum (&operands)[vectors],
//                     const std::byte* weights, int first, int end);  // other lines meet zeros
//     Stored<n> finish(const std::byte* header, const Sum (&sums)[vectors]...) const;
//     void with_finisher(const std::byte* header, use) const;  // calls `use` with a `finish`
//                                                              // for that header alone

namespace ranvier::cpu::RANVIER_SET {

// As constants, since g++ does not unroll a loop whose bound is a call.
template <DepthwiseTile tile>
constexpr int input_lines = tile.input_lines();
template <DepthwiseTile tile>
constexpr int line_groups = tile.groups();

/// With a turned row, the last line's columns follow it, from the latest but one backwards.
template <DepthwiseTile tile>
constexpr int column_vectors = tile.input_lines() + (tile.turns_last_row ? tile.group - 1 : 0);

template <class Block>
struct BlockSums {
  static constexpr std::size_t row_bytes = Block::vectors * vector_bytes;
  static constexpr std::size_t header_bytes = header_rows(Block::group) * row_bytes;

  RANVIER_INLINE void start(const std::byte* header) {
    // On Arm, each set of sums loads its own biases, since copying them would take a vector pipe.
    if constexpr (is_arm(set_isa) && Block::group == 4) asm volatile("" : "+r"(header));
    RANVIER_UNROLL
    for (std::size_t v = 0; v < Block::vectors; ++v) {
      sums[v] = load<typename Block::Sum>(header + v * vector_bytes);
    }
  }

  /// If `is_shared`, other sums are about to take the same weights, which are then loaded once.
  template <bool is_shared = false>
  RANVIER_INLINE void add(const typename Block::Sum (&operands)[Block::vectors],
                          const std::byte* weights, int first = 0, int end = Block::group) {
    Block::template add<is_shared>(sums, operands, weights, first, end);
  }

  RANVIER_INLINE void copy_from(const BlockSums& other) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < Block::vectors; ++v) sums[v] = other.sums[v];
  }

  typename Block::Sum sums[Block::vectors];
};

/// One block of one input column, over all the lines that a tile needs.
template <class Block, DepthwiseTile tile, std::size_t planes>
class Column {
 public:
  RANVIER_INLINE void set(const U8 (&lines)[column_vectors<tile>]) {
    RANVIER_UNROLL
    for (int g = 0; g < line_groups<tile>; ++g) {
      // Lines beyond the last meet only weights of zero, so any will do.
      U8 members[Block::group];
      RANVIER_UNROLL
      for (int member = 0; member < tile.group; ++member) {
        members[member] = lines[tile.is_turned(g * tile.group)
                                    ? column_vectors<tile> - 1 - member
                                    : std::min(g * tile.group + member, input_lines<tile> - 1)];
      }
      Block::zip(members, operands_[g]);
    }
  }

  RANVIER_INLINE void copy_from(const Column& other) {
    RANVIER_UNROLL
    for (std::size_t index = 0; index < line_groups<tile> * Block::vectors; ++index) {
      operands_[index / Block::vectors][index % Block::vectors] =
          other.operands_[index / Block::vectors][index % Block::vectors];
    }
  }

  /// Adds its products with the filter's column `tap` to the sums of output line `line`.
  template <bool is_shared = false>
  RANVIER_INLINE void add_to(BlockSums<Block>& sums, int line, int tap,
                             const std::byte* header) const {
    RANVIER_UNROLL
    for (int g = 0; g < line_groups<tile>; ++g) {
      const int row = tile.first_row(line, g);
      if (!tile.overlaps(row) || (tile.is_turned(row) && !tile.ends_turned(tap))) continue;
      const int in_set = tile.is_turned(row) ? tap / tile.group : tap;
      const std::size_t first = (packed_before[row + tile.group] * tile.size + in_set) * planes;
      RANVIER_UNROLL
      for (std::size_t plane = 0; plane < planes; ++plane) {
        sums.template add<is_shared>(operands_[g],
                                     header + sums.header_bytes + (first + plane) * sums.row_bytes,
                                     -row, tile.size - row);
      }
    }
  }

 private:
  static constexpr auto packed_before = [] {
    std::array<std::size_t, tile.group + tile.size> counts{};
    for (int row = -tile.group; row < tile.size; ++row) {
      counts[row + tile.group] = tile.packed_before(row);
    }
    return counts;
  }();

  typename Block::Sum operands_[line_groups<tile>][Block::vectors];
};

/// Input line number `line`, or null in the padding. So are those after the last that the task
/// needs, which a short tile asks for, and a ring does not hold.
RANVIER_INLINE const std::byte* input_line(const DepthwiseTask& task, std::int64_t line) {
  const ops::SlidingAxis& height = task.height;
  if (line < 0 || line >= height.input || line > height.source(task.end_line - 1, height.taps - 1))
    return nullptr;
  return task.x.line(line, static_cast<std::size_t>(task.width.input) * task.pixel_bytes);
}

RANVIER_INLINE std::byte* output_line(const DepthwiseTask& task, std::int64_t line) {
  return task.y +
         static_cast<std::size_t>((line - task.first_line) * task.width.output) * task.pixel_bytes;
}

/// Makes a line of padding in the scratch, if the task reads one: a block of it every `step` bytes.
RANVIER_INLINE void fill_padding_line(const DepthwiseTask& task, std::size_t step) {
  if (task.height.source(task.first_line, 0) >= 0 &&
      task.height.source(task.end_line - 1, task.height.taps - 1) < task.height.input) {
    return;
  }
  const U8 padding = load<U8>(task.padding);
  std::byte* const line = task.scratch;
  const std::size_t line_bytes = static_cast<std::size_t>(task.width.input) * task.pixel_bytes;
  for (std::size_t at = 0; at < line_bytes; at += step) store(line + at, padding);
}

/// Reads one block of a few lines, column by column. It holds little, so that all is in registers.
template <DepthwiseTile tile>
class ColumnReader {
 public:
  RANVIER_INLINE ColumnReader(const DepthwiseTask& task,
                              const std::byte* const (&starts)[input_lines<tile>],
                              std::size_t block, std::int64_t first_column, std::size_t step)
      : padding_(task.padding),
        bytes_(std::min(vector_bytes, task.pixel_bytes - block * vector_bytes)),
        step_(step),
        line_bytes_(static_cast<std::size_t>(task.width.input) * task.pixel_bytes),
        at_(static_cast<std::size_t>(first_column - task.width.pad_before) * task.pixel_bytes) {
    RANVIER_UNROLL
    for (int line = 0; line < input_lines<tile>; ++line) {
      lines_[line] = starts[line] == nullptr ? task.scratch : starts[line] + block * vector_bytes;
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
    if (at_ >= line_bytes_) [[unlikely]] {
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line) read_[line] = load<U8>(padding_);
    } else if (!has_masks && bytes_ == vector_bytes) [[likely]] {
      RANVIER_UNROLL
      for (int line = 0; line < input_lines<tile>; ++line)
        read_[line] = load<U8>(lines_[line] + at_);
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

  template <class Finisher>
  RANVIER_INLINE static void run(ColumnReader<tile> reader, const Finisher& block,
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

  template <class Finisher>
  RANVIER_INLINE static void run(ColumnReader<tile> reader, const Finisher& block,
                                 const std::byte* header, std::byte* y, std::int64_t outputs,
                                 std::size_t line_bytes, std::int64_t live_lines) {
    const std::size_t pixel_bytes = reader.step();
    Column<Block, tile, planes> columns[tile.size + tile.stride];
    RANVIER_UNROLL
    for (int index = 0; index < kept; ++index) reader.read_next(columns[index]);
    for (; outputs > 0; outputs -= 2, y += 2 * pixel_bytes) {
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

template <class Block, DepthwiseTile tile, std::size_t planes>
void depthwise_sliding(const DepthwiseTask& task) {
  constexpr bool holds_columns = tile.size == 3 && Block::group == 4 && vector_registers == 32 &&
                                 (tile.stride == 1 || has_masks);
  using Slider = std::conditional_t<holds_columns, PairSlider<Block, tile, planes>,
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
    for (std::int64_t column = 0; column < std::min(across, task.width.output); ++column) {
      std::byte* const y =
          output_line(task, line) + static_cast<std::size_t>(column) * task.pixel_bytes;
      const std::int64_t outputs = share(task.width.output - column, across);
      for (std::size_t index = task.first_block; index < task.end_block; ++index) {
        const std::byte* const header = task.packed + index * task.packed_block_bytes;
        block.with_finisher(header, [&](const auto& finisher) __attribute__((always_inline)) {
          Slider::run({task, starts, index, column + Slider::first_column * across,
                       static_cast<std::size_t>(across) * task.pixel_bytes},
                      finisher, header, y + index * vector_bytes, outputs, line_bytes, live_lines);
        });
      }
    }
    if (--left == 0) {
      left = down;
      line += (tile.lines - 1) * down;
    }
  }
}

/// For stride 1: a line is one long row of channels, and the next tap is one pixel further along.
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

// Rows of the table.

template <class Block, int size, int stride, int lines, std::size_t planes = 1>
constexpr DepthwiseKernel sliding_kernel(std::string_view suffix = "") {
  constexpr bool turns =
      lines == 1 && Block::group > 1 && size % Block::group == 1 && set_isa != Isa::neon;
  constexpr DepthwiseTile tile{size, stride, lines, Block::group, turns};
  return {kernel_info(Block::type_name, "_depthwise_", size, "x", size, "s", stride, suffix,
                      planes == 1 ? "" : "_9bit"),
          tile,
          vector_bytes,
          planes,
          false,
          depthwise_sliding<Block, tile, planes>};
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
