#pragma once

// A depthwise convolution of bytes for sets with few registers, which the sliding loop's sums of a
// 5x5 filter would overflow. Each pair of lines is zipped once, into the first cache, and the
// products then take one vector of channels at a time.

#include "backends/cpu/kernels/loops/block_line.h"
#include "backends/cpu/kernels/loops/depthwise_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

inline constexpr LastBlock last_staged_block =
    vector_bytes == 32 ? LastBlock::overlaps_or_twins : LastBlock::overlaps;

/// One block of channels over a few columns, and all of a task's lines.
template <class Block, DepthwiseTile tile>
class StagedStrip {
  static constexpr std::size_t row_bytes = BlockSums<Block>::row_bytes;
  static constexpr int groups = line_groups<tile>;
  static_assert(tile.group == 2 && tile.lines * tile.stride == tile.group);

 public:
  static constexpr std::int64_t most_outputs = 32 / tile.stride;

  /// Takes `outputs` columns from `first_output` on, which are `across` apart.
  RANVIER_INLINE StagedStrip(const DepthwiseTask& task, std::size_t block,
                             std::int64_t first_output, std::int64_t outputs, std::int64_t across)
      : task_(task),
        header_(task.packed + block * task.packed_block_bytes),
        line_(task, block, outputs, across),
        x_at_(static_cast<std::size_t>(task.width.source(first_output, 0)) * task.pixel_bytes),
        y_at_(static_cast<std::size_t>(first_output) * task.pixel_bytes + line_.at()) {}

  /// The lines from `line` on that are `down` apart.
  RANVIER_INLINE void run(const Block& block, std::int64_t line, std::int64_t down) {
    Zipped zipped[groups];
    for (int g = 0; g < groups; ++g) zipped[g] = {stage_[g], false};
    const bool slides = task_.height.stride == tile.stride;
    for (int kept = 0; line < task_.end_line; kept = slides ? groups - 1 : 0) {
      for (int g = kept; g < groups; ++g)
        zip(task_.height.source(line, 0) + down * g * tile.group, down, zipped[g]);
      for (int index = 0; index < tile.lines && line < task_.end_line; ++index, line += down) {
        multiply(zipped, index);
        finish(block, output_line(task_, line) + y_at_);
      }
      const Zipped oldest = zipped[0];
      RANVIER_UNROLL
      for (int g = 0; g < groups; ++g) zipped[g] = g + 1 < groups ? zipped[g + 1] : oldest;
    }
  }

 private:
  static constexpr std::int64_t most_columns = (most_outputs - 1) * tile.stride + tile.size;

  // A pair of lines. If both are padding, all columns are alike, and only the first is there.
  struct Zipped {
    std::byte* columns;
    bool is_padding;
  };

  // What one line of outputs adds up.
  struct Products {
    const std::byte* biases;
    std::size_t count;
    const std::byte* weights[groups];
    const std::byte* columns[groups];
  };

  RANVIER_INLINE void zip(std::int64_t line, std::int64_t down, Zipped& zipped) const {
    const auto along = line_;  // A copy, which stores of bytes cannot change.
    const auto start = [&](std::int64_t number) {
      const std::byte* const data = input_line(task_, number);
      return data == nullptr ? task_.scratch : data + along.at();
    };
    const std::byte* const starts[] = {start(line), start(line + down)};
    zipped.is_padding = starts[0] == task_.scratch && starts[1] == task_.scratch;
    const std::int64_t columns = (along.outputs() - 1) * tile.stride + tile.size;
    std::byte* to = zipped.columns;
    std::byte* const end = to + (zipped.is_padding ? 1 : columns) * row_bytes;
    for (std::size_t at = x_at_; to != end; at += along.step(), to += row_bytes) {
      U8 lines[2];
      along.read(starts, at, lines);
      I32 operands[Block::vectors];
      Block::zip(lines, operands);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < Block::vectors; ++v) store(to + v * vector_bytes, operands[v]);
    }
  }

  RANVIER_INLINE void multiply(const Zipped (&zipped)[groups], int line) {
    Products products;
    products.biases = header_;
    products.count = 0;
    RANVIER_UNROLL
    for (int g = 0; g < groups; ++g) {
      const int set = line == 0 ? tile.packed_before(tile.first_row(0, g))
                                : tile.packed_before(tile.first_row(tile.lines - 1, g));
      const std::byte* const weights =
          header_ + BlockSums<Block>::header_bytes + row_bytes * set * tile.size;
      if (zipped[g].is_padding) [[unlikely]] {
        add_padding(products.biases, weights, zipped[g].columns, padded_biases_);
        products.biases = padded_biases_;
      } else {
        products.weights[products.count] = weights;
        products.columns[products.count++] = zipped[g].columns;
      }
    }
    const std::int64_t outputs = line_.outputs();
    const bool suits_seven =
        divide_up<std::int64_t>(outputs, 7) == divide_up<std::int64_t>(outputs, 8);
    (outputs <= 4  ? multiply_runs<4>
     : suits_seven ? multiply_runs<7>
                   : multiply_runs<8>)(products, outputs, sums_);
  }

  [[gnu::noinline]] static void add_padding(const std::byte* biases, const std::byte* weights,
                                            const std::byte* column, std::byte* to) {
    for (std::size_t at = 0; at < row_bytes; at += vector_bytes) {
      I32 sum = load<I32>(biases + at);
      RANVIER_UNROLL
      for (int tap = 0; tap < tile.size; ++tap)
        sum = dot(sum, load<I32>(column + at), load<I32>(weights + tap * row_bytes + at));
      store(to + at, sum);
    }
  }

  // A last run may reach beyond the outputs, where nothing has been zipped.
  template <int length>
  [[gnu::noinline]] static void multiply_runs(const Products& products, std::int64_t outputs,
                                              std::byte* to) {
    const std::byte* const header = products.biases;
    const std::size_t count = products.count;
    for (std::int64_t first = 0; first < outputs; first += length) {
      for (std::size_t at = 0; at < row_bytes; at += vector_bytes) {
        I32 sums[length];
        RANVIER_UNROLL
        for (I32& sum : sums) sum = load<I32>(header + at);
#pragma GCC unroll 1
        for (std::size_t g = 0; g < count; ++g) {
          const std::byte* filter = products.weights[g] + at;
          const std::byte* columns = products.columns[g] + first * tile.stride * row_bytes + at;
          asm("" : "+r"(filter), "+r"(columns));  // Or each offset from them takes a register.
          I32 taps[tile.size];
          RANVIER_UNROLL
          for (int tap = 0; tap < tile.size; ++tap) taps[tap] = load<I32>(filter + tap * row_bytes);
          RANVIER_UNROLL
          for (int column = 0; column < (length - 1) * tile.stride + tile.size; ++column) {
            const I32 operands = load<I32>(columns + column * row_bytes);
            RANVIER_UNROLL
            for (int tap = column % tile.stride; tap < tile.size; tap += tile.stride) {
              const int output = (column - tap) / tile.stride;
              if (column >= tap && output < length)
                sums[output] = dot(sums[output], operands, taps[tap]);
            }
          }
        }
        RANVIER_UNROLL
        for (int output = 0; output < length; ++output)
          store(to + (first + output) * row_bytes + at, sums[output]);
      }
    }
  }

  RANVIER_INLINE void finish(const Block& block, std::byte* y) const {
    const auto along = line_;
    const std::byte* const header = header_;
    for (const std::byte *from = sums_, *end = from + along.outputs() * row_bytes; from != end;
         from += row_bytes, y += along.step()) {
      I32 sums[Block::vectors];
      RANVIER_UNROLL
      for (std::size_t v = 0; v < Block::vectors; ++v) sums[v] = load<I32>(from + v * vector_bytes);
      along.write(y, block.finish(header, sums).bytes[0]);
    }
  }

  const DepthwiseTask& task_;
  const std::byte* header_;
  BlockLine<last_staged_block> line_;
  std::size_t x_at_;
  std::size_t y_at_;
  alignas(buffer_alignment) std::byte stage_[groups][most_columns * row_bytes];
  alignas(buffer_alignment) std::byte padded_biases_[row_bytes];
  alignas(buffer_alignment) std::byte sums_[most_outputs * row_bytes];
};

template <class Block, DepthwiseTile tile>
void depthwise_staged(const DepthwiseTask& task) {
  using Strip = StagedStrip<Block, tile>;
  const Block block(task.epilogue);
  fill_padding_line(task, task.pixel_bytes);
  // With dilation, the outputs that lie that far apart make an image of their own.
  const std::int64_t down = tile.stride == 1 ? task.height.dilation : 1;
  const std::int64_t across = tile.stride == 1 ? task.width.dilation : 1;
  for (std::int64_t column = 0; column < std::min(across, task.width.output); ++column) {
    const std::int64_t outputs = divide_up(task.width.output - column, across);
    // Most images are a multiple of 7 or of 8 wide, and then every run is whole.
    const std::int64_t longest =
        outputs % 7 == 0 ? Strip::most_outputs / 7 * 7 : Strip::most_outputs;
    for (std::int64_t first = 0; first < outputs; first += longest) {
      for (std::size_t index = task.first_block; index < task.end_block; ++index) {
        Strip strip(task, index, column + first * across, std::min(longest, outputs - first),
                    across);
        for (std::int64_t line = task.first_line;
             line < std::min(task.first_line + down, task.end_line); ++line)
          strip.run(block, line, down);
      }
    }
  }
}

template <class Block, int size, int stride>
constexpr DepthwiseKernel staged_kernel(bool wants_twins = false) {
  constexpr DepthwiseTile tile{size, stride, 2 / stride, Block::group};
  return {.info = kernel_info(Block::type_name, "_depthwise_", size, "x", size, "s", stride,
                              wants_twins ? "_twins" : ""),
          .tile = tile,
          .block_bytes = vector_bytes,
          .planes = 1,
          .is_flat = false,
          .run = depthwise_staged<Block, tile>,
          .last_block = last_staged_block,
          .wants_twins = wants_twins};
}

}  // namespace ranvier::cpu::RANVIER_SET
