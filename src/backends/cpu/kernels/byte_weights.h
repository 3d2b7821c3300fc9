#pragma once

// Weighted sums whose weights stay 8-bit or 4-bit in every set, and whose results are wider than
// bytes: the layers of dynamic quantisation, and those with 16-bit activations.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/gemm.h"

namespace ranvier::cpu {

/// How one row of operands stands for real numbers.
struct RowCode {
  float scale = 1;
  std::int32_t zero_point = 0;
  std::int32_t sum = 0;  ///< Of its operands. It corrects the weights' zero points.
};

/// A packed panel begins with these rows, which have a 32-bit lane for each column. Rows of weights
/// follow. A panel is as many whole vectors wide as its columns need.
namespace byte_header {
// For floats and sums. The weights' sum is less their zero point.
inline constexpr std::size_t weight_sum = 0, weight_zero = 1, scale = 2, bias = 3;
// For int16. With bias * mantissa + 2^(shift - 1) = offset * 2^shift + carry * 2^15 + fraction, a
// sum gives offset + ((sum * mantissa + carry * 2^15 + fraction) >> shift). The mantissa's lane has
// the fraction in its upper half, and the shift is from 15 to 46.
inline constexpr std::size_t offset = 0, mantissa = 1, shift = 2, carry = 3;
// Where sums wrap, the first three hold the bias, and the mantissa and exponent of its multiplier.
inline constexpr std::size_t rows = 4;
}  // namespace byte_header

struct ByteFinish {
  enum class Kind : std::uint8_t {
    floats,          ///< As `ops::dynamic` has them, within `min` and `max`.
    sums,            ///< int32, both zero points taken off.
    int16,           ///< As `ops::Int16Sums` has them, within `low` and `high`.
    wrapping_int16,  ///< The same where those wrap.
  };

  Kind kind = Kind::floats;
  float min = 0;
  float max = 0;
  const RowCode* codes = nullptr;  ///< For floats and sums.
  bool has_row_codes = false;      ///< One for each row. Otherwise all share one, which has no sum.
  std::int32_t zero_point = 0;
  std::int32_t low = 0;
  std::int32_t high = 0;
};

/// The stored weights of one panel. The steps are those of a `WeightLayout`.
struct ByteColumns {
  const std::uint8_t* data;
  std::size_t columns;
  std::int64_t column_step;
  std::int64_t depth;
  std::int64_t depth_step;
  std::int64_t segments;
  std::int64_t segment_step;
  std::uint8_t flip;  ///< XORed in, to read them as int8.
};

struct ByteWeightKernel {
  static constexpr bool uses_dot = true;
  static constexpr std::int64_t tile_rows = 6;
  static constexpr std::size_t most_columns = 64;
  /// A row is read up to so many bytes beyond its end, unless it ends with a lane.
  static constexpr std::size_t slack_bytes = 64;

  enum class Form : std::uint8_t {
    bytes,        ///< A lane holds four int8 of one column.
    small_bytes,  ///< The same from -64 to 64, in the sets that multiply those faster.
    /// The same as `bytes` with 128 added, for a `SiftedBand`. `run` only takes small weights.
    sifted,
    nibbles,    ///< It holds eight from -8 to 7.
    depthwise,  ///< It holds one int16, and each column has its own operands, one to a segment.
  };

  KernelInfo info;
  Form form;
  std::int32_t weight_offset;  ///< What the sums count each weight as too large by.
  std::size_t lanes;
  std::size_t columns;        ///< Of the widest panel.
  std::size_t operand_bytes;  ///< 1 for unsigned bytes, or 2 for int16.
  void (*run)(const GemmRows& a, const GemmPanel& panel, const ByteFinish& finish);
  /// Turns stored bytes into operands. `from` may be the last `count` bytes of `to`.
  void (*prepare)(const std::uint8_t* from, std::size_t count, std::uint8_t flip, std::byte* to);
  /// Fills in each row's `sum`.
  void (*sum_rows)(const GemmRows& a, RowCode* codes);
  /// Writes a panel's rows of weights, and the sum of each column's int8. Null for `depthwise`.
  void (*pack)(const ByteColumns& weights, std::byte* rows, std::int32_t* sums);
  /// For `sifted`: makes the results of `count` rows of sums, each as wide as the widest panel.
  void (*finish_sums)(const std::byte* sums, std::size_t count, const GemmPanel& panel,
                      const ByteFinish& finish) = nullptr;

  [[nodiscard]] constexpr std::int64_t lane_depth() const {
    return form == Form::depthwise ? 1 : form == Form::nibbles ? 8 : 4;
  }
};

}  // namespace ranvier::cpu
