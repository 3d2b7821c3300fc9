#pragma once

// What the loops of a depthwise convolution share, for floats and integers alike. `Block` says how
// stored vectors become operands, and how sums become a stored vector:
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

/// A tile's passes over its lines, one for each block, jump from pixel to pixel. So they fetch the
/// next tile's new lines of a streamed tensor meanwhile, in the order of memory. If only one
/// tensor is streamed, it is fetched twice, which spares a test.
template <DepthwiseTile tile, bool is_on>
class LineFetcher {
 public:
  RANVIER_INLINE LineFetcher(const DepthwiseTask& task, std::int64_t line) {
    if constexpr (!is_on) return;
    const auto address = [&](const std::byte* first, std::int64_t lines, std::int64_t pixels) {
      return reinterpret_cast<std::uintptr_t>(first) +
             static_cast<std::size_t>(lines * pixels) * task.pixel_bytes;
    };
    if (task.streams.input) {
      x_ = y_ = address(task.x.data, task.height.source(line, input_lines<tile>), task.width.input);
    }
    if (task.streams.output) {
      y_ = address(output_line(task, line), tile.lines, task.width.output);
      if (x_ == 0) x_ = y_;
    }
  }

  /// The share of one output of each line.
  RANVIER_INLINE void fetch() {
    if constexpr (!is_on) return;
    fetch_next<tile.lines * tile.stride * tile.stride>(x_);
    fetch_next<tile.lines>(y_);
  }

 private:
  template <std::size_t vectors>
  RANVIER_INLINE static void fetch_next(std::uintptr_t& address) {
    RANVIER_UNROLL
    for (std::size_t at = 0; at < vectors * vector_bytes; at += 64) prefetch<2>(address + at);
    address += vectors * vector_bytes;
  }

  std::uintptr_t x_ = 0;
  std::uintptr_t y_ = 0;
};

/// Makes a line of padding in the scratch, if the task reads one: a block of it every `step` bytes.
RANVIER_INLINE void fill_padding_line(const DepthwiseTask& task, std::size_t step) {
  if (task.height.source(task.first_line, 0) >= 0 &&
      task.height.source(task.end_line - 1, task.height.taps - 1) < task.height.input &&
      task.depth.pad_before == 0 && task.depth.span() <= task.depth.input) {
    return;
  }
  const U8 padding = load<U8>(task.padding);
  std::byte* const line = task.scratch;
  const std::size_t line_bytes = static_cast<std::size_t>(task.width.input) * task.pixel_bytes;
  for (std::size_t at = 0; at < line_bytes; at += step) store(line + at, padding);
}

}  // namespace ranvier::cpu::RANVIER_SET
