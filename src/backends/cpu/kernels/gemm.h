#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/weighted_sum.h"

namespace ranvier::cpu {

/// The left matrix of a product, read where it lies. A row may be in several segments, and the rows
/// in several lines, so the windows over a padded image are a matrix too, with no copy for each.
/// The operands are floats, 16-bit numbers or unsigned bytes, as the kernel's `group` says.
struct GemmRows {
  static constexpr std::ptrdiff_t whole_row[] = {0};

  const std::byte* data = nullptr;
  std::int64_t count = 0;
  std::ptrdiff_t row_step = 0;  ///< In bytes, as are the other steps and offsets.
  std::int64_t line_rows = 0;   ///< 0 if the rows are all in one line.
  std::ptrdiff_t line_step = 0;
  std::span<const std::ptrdiff_t> segments;  ///< Where each begins, from the row's start.
  /// The rest of a segment's last lane is read too, but only meets weights of zero.
  std::size_t segment_bytes = 0;
  std::int64_t first_in_line = 0;  ///< Where in its line the row at `data` is.

  /// `count` rows of one segment, in one line.
  static constexpr GemmRows plain(const std::byte* data, std::int64_t count,
                                  std::ptrdiff_t row_step, std::size_t row_bytes) {
    return {.data = data,
            .count = count,
            .row_step = row_step,
            .segments = whole_row,
            .segment_bytes = row_bytes};
  }

  /// All but the first `skipped`, of which there are fewer than `count`.
  [[nodiscard]] constexpr GemmRows after(std::int64_t skipped) const {
    GemmRows rest = *this;
    rest.count -= skipped;
    if (line_rows == 0) {
      rest.data += skipped * row_step;
    } else {
      rest.first_in_line = (first_in_line + skipped) % line_rows;
      rest.data += (first_in_line + skipped) / line_rows * line_step +
                   (rest.first_in_line - first_in_line) * row_step;
    }
    return rest;
  }
};

/// A few columns of the right matrix, packed, and where their results go.
struct GemmPanel {
  static constexpr std::size_t spare_slopes = 192;  ///< For a tile whose rows are joined.

  const std::byte* packed = nullptr;  ///< The header, then a row of lanes for each lane of a row.
  std::size_t columns = 0;            ///< At most the kernel's.
  std::byte* y = nullptr;
  std::ptrdiff_t y_step = 0;
  /// For integers, null or one for each row. For floats, null or laid out as `y`, which it may be.
  /// They are added to the sums.
  const std::byte* addends = nullptr;
  const std::byte* weights = nullptr;  ///< If they do not follow the header.
  /// For floats, null or what each column's negative sums are multiplied by, after the addends.
  /// After the last column they start again, for `spare_slopes` more.
  const float* slopes = nullptr;
  std::size_t gap = 0;  ///< From its end to the weights that are used next, which it prefetches.
  /// For floats: if not 0, `Upcoming` memory lies there, and each step of a tile fetches so much.
  std::size_t fetched = 0;
};

struct GemmKernel {
  static constexpr std::size_t most_columns = 64;

  KernelInfo info;
  std::size_t rows;  ///< Of a full tile.
  std::size_t columns;
  std::size_t group;  ///< Operands in a lane: 1, 2 or 4.
  void (*run)(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue);
  /// Unless the group is 1: turns `count` stored elements into operands.
  void (*prepare)(const std::uint8_t* from, std::size_t count, std::uint8_t sign_flip,
                  std::byte* to) = nullptr;
  /// With a group of 4: `factor` times the sum of each row's operands, each less the set's
  /// `dot_offset_of`. It corrects a zero point on the weights. `sums` has room for a multiple of 4.
  void (*sum_rows)(const GemmRows& a, std::int32_t factor, std::int32_t* sums) = nullptr;
  /// Float kernels for few columns fill their vectors by giving each column this many lanes, for as
  /// many neighbours of a row, and add them up at the end. A segment must be at least that long.
  /// Its last span may overlap the one before, and each then has half of the weights they share:
  /// a weight of zero would turn an infinite operand into NaN.
  std::size_t span = 1;
  std::size_t vectors = 0;  ///< In a row of the tile. Only given for floats.
  /// Null, or reorders one segment's `count` rows of packed weights for the set's instructions.
  void (*arrange)(std::byte* rows, std::size_t count) = nullptr;
  /// Null, or for a single row: runs `row_panels` full panels, `panel_step` bytes apart, at once.
  /// The few sums of one panel would wait for each other. If the first has `weights` apart, its
  /// header serves them all.
  void (*run_row)(const GemmRows& a, const GemmPanel& first, std::size_t panel_step,
                  const Epilogue& epilogue) = nullptr;
  std::size_t row_panels = 1;
  bool rescales_by_fma = false;  ///< Its headers go through `SumArithmetic::rewrite_for_fma`.

  /// Of a header's row, or a row of weights.
  [[nodiscard]] constexpr std::size_t row_bytes() const { return columns * span * lane_bytes; }
};

// Within a set, those with a span of 1 come first: the usual one, and then the others from the
// widest to the narrowest.
struct FloatGemmKernel : GemmKernel {};
/// Its operands and weights are pairs of bfloat16, so a segment must have an even length. The
/// generic set has it in portable code, and the AVX-512 VNNI set with an instruction that not all
/// of its CPUs have.
struct Bf16GemmKernel : GemmKernel {
  static constexpr bool uses_dot = true;
};
struct IntegerGemmKernel : GemmKernel {
  static constexpr bool uses_dot = true;
};
/// For a layer of bytes with at most `most_outputs` columns, which would leave most of its one
/// vector empty.
struct NarrowGemmKernel : GemmKernel {
  static constexpr bool uses_dot = true;

  std::size_t most_outputs;
};
/// Multiplies int16 in a set whose other tiles multiply bytes. It only gives plain sums, of whole
/// panels, and has no `prepare`.
struct WordGemmKernel : GemmKernel {
  static constexpr bool uses_dot = true;
};

}  // namespace ranvier::cpu
