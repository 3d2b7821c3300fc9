#include "backends/cpu/kernels/binary.h"

#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/byte_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

using BinaryFunction = ops::Binary::Function;

// For floats, and for integers that cannot overflow.
template <BinaryFunction function, class Vector>
RANVIER_INLINE Vector combine_pair(Vector a, Vector b) {
  if constexpr (function == BinaryFunction::add) return a + b;
  if constexpr (function == BinaryFunction::sub) return a - b;
  if constexpr (function == BinaryFunction::mul) return a * b;
  if constexpr (function == BinaryFunction::div) return a / b;
  if constexpr (function == BinaryFunction::min) return min(a, b);
  if constexpr (function == BinaryFunction::max) return max(a, b);
  if constexpr (function == BinaryFunction::prelu) return a < 0 ? a * b : a;
  if constexpr (function == BinaryFunction::squared_difference) return (a - b) * (a - b);
}

template <BinaryFunction function>
class FloatPairs {
 public:
  using Vector = F32;

  RANVIER_INLINE explicit FloatPairs(const BinaryArithmetic& arithmetic)
      : low_(splat<F32>(arithmetic.epilogue.min)), high_(splat<F32>(arithmetic.epilogue.max)) {}

  RANVIER_INLINE F32 operator()(F32 a, F32 b) const {
    if constexpr (function == BinaryFunction::min) return clamp(minimum(a, b), low_, high_);
    if constexpr (function == BinaryFunction::max) return clamp(maximum(a, b), low_, high_);
    return clamp(combine_pair<function>(a, b), low_, high_);
  }

 private:
  F32 low_;
  F32 high_;
};

template <BinaryFunction function, bool exact>
class BytePairs {
 public:
  using Vector = U8;

  RANVIER_INLINE explicit BytePairs(const BinaryArithmetic& arithmetic)
      : numbers_(arithmetic), writer_(arithmetic.epilogue) {}

  RANVIER_INLINE U8 operator()(U8 a, U8 b) const {
    // A byte under these bits is the float 2^23 + byte, which saves a conversion.
    const U16 upper = splat<U16>(exact ? 0 : 0x4B00);
    I32 wide_a[4];
    I32 wide_b[4];
    I32 results[4];
    widen_bytes(a ^ numbers_.a.sign_flip, wide_a, upper);
    widen_bytes(b ^ numbers_.b.sign_flip, wide_b, upper);
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) {
      if constexpr (exact) {
        results[part] = in_fixed_point(wide_a[part] - numbers_.a.zero_point,
                                       wide_b[part] - numbers_.b.zero_point);
      } else {
        results[part] =
            round_to_int(in_floats(as<F32>(wide_a[part]) - (0x1p23F + numbers_.a.zero_point),
                                   as<F32>(wide_b[part]) - (0x1p23F + numbers_.b.zero_point)));
      }
    }
    return writer_.narrow(results);
  }

 private:
  [[nodiscard]] RANVIER_INLINE F32 in_floats(F32 a, F32 b) const {
    const float a_factor = numbers_.a.rescale.factor;
    if constexpr (function == BinaryFunction::mul) return a * b * numbers_.y_rescale.factor;
    if constexpr (function == BinaryFunction::prelu) {
      return a < 0 ? a * b * numbers_.y_rescale.factor : a * a_factor;
    }
    const F32 result = combine_pair<function>(a * a_factor, b * numbers_.b.rescale.factor);
    return function == BinaryFunction::squared_difference ? min(result, splat<F32>(256)) : result;
  }

  [[nodiscard]] RANVIER_INLINE I32 in_fixed_point(I32 a, I32 b) const {
    if constexpr (function == BinaryFunction::mul) return times(a * b, numbers_.y_rescale);
    if constexpr (function == BinaryFunction::prelu) {
      return a < 0 ? times(a * b, numbers_.y_rescale) : times(a, numbers_.a.rescale);
    }
    const std::int32_t unit = 1 << numbers_.headroom;
    return times(combine_pair<function>(times(a * unit, numbers_.a.rescale),
                                        times(b * unit, numbers_.b.rescale)),
                 numbers_.y_rescale);
  }

  RANVIER_INLINE static I32 times(I32 value, const Rescale& rescale) {
    return multiply_exact(value, splat<I32>(rescale.multiplier.mantissa),
                          splat<I32>(rescale.multiplier.exponent));
  }

  BinaryArithmetic numbers_;  // A copy, which no store can change.
  ByteWriter writer_;
};

// One row of an operand. A spread element is read again and again from a vector of its own, so that
// one loop serves all the ways to broadcast.
template <class Vector>
class RowReader {
 public:
  RANVIER_INLINE RowReader(const BinaryRows::Input& input, std::size_t row, Vector& spread)
      : data_(input.data + row * input.row_step), offset_mask_(input.is_spread ? 0 : ~0UL) {
    if (input.is_spread) {
      spread = splat<Vector>(load<ElementOf<Vector>>(data_));
      data_ = reinterpret_cast<const std::byte*>(&spread);
    }
  }

  [[nodiscard]] RANVIER_INLINE Vector read(std::size_t offset, std::size_t bytes) const {
    const std::byte* from = data_ + (offset & offset_mask_);
    return bytes == vector_bytes ? load<Vector>(from) : as<Vector>(load_bytes(from, bytes));
  }

 private:
  const std::byte* data_;
  std::size_t offset_mask_;
};

template <class Pairs>
void map_rows(const BinaryArithmetic& arithmetic, const BinaryRows& shared_rows) {
  using Vector = typename Pairs::Vector;
  const Pairs pairs(arithmetic);
  const BinaryRows rows = shared_rows;
  Vector spread[2];
  for (std::size_t row = 0; row < rows.rows; ++row) {
    const RowReader<Vector> a(rows.a, row, spread[0]);
    const RowReader<Vector> b(rows.b, row, spread[1]);
    std::byte* y = rows.y + row * rows.row_bytes;
    std::size_t at = 0;
    for (; at + vector_bytes <= rows.row_bytes; at += vector_bytes) {
      store(y + at, pairs(a.read(at, vector_bytes), b.read(at, vector_bytes)));
    }
    if (const std::size_t left = rows.row_bytes - at; left > 0) {
      store_bytes(y + at, as<U8>(pairs(a.read(at, left), b.read(at, left))), left);
    }
  }
}

template <BinaryFunction function>
constexpr BinaryKernel float_pairs_row(std::string_view name) {
  return {kernel_info("f32_", name), function, true, map_rows<FloatPairs<function>>};
}

template <BinaryFunction function>
void map_byte_rows(const BinaryArithmetic& arithmetic, const BinaryRows& rows) {
  const bool exact = arithmetic.epilogue.kind == Epilogue::Kind::exact_bytes;
  (exact ? map_rows<BytePairs<function, true>> : map_rows<BytePairs<function, false>>)(arithmetic,
                                                                                       rows);
}

template <BinaryFunction function>
constexpr BinaryKernel byte_pairs_row(std::string_view name) {
  return {kernel_info("u8_", name), function, false, map_byte_rows<function>};
}

constexpr std::array binary_rows{
    float_pairs_row<BinaryFunction::add>("add"),
    float_pairs_row<BinaryFunction::sub>("sub"),
    float_pairs_row<BinaryFunction::mul>("mul"),
    float_pairs_row<BinaryFunction::div>("div"),
    float_pairs_row<BinaryFunction::min>("min"),
    float_pairs_row<BinaryFunction::max>("max"),
    float_pairs_row<BinaryFunction::prelu>("prelu"),
    float_pairs_row<BinaryFunction::squared_difference>("squared_difference"),
    byte_pairs_row<BinaryFunction::add>("add"),
    byte_pairs_row<BinaryFunction::sub>("sub"),
    byte_pairs_row<BinaryFunction::mul>("mul"),
    byte_pairs_row<BinaryFunction::min>("min"),
    byte_pairs_row<BinaryFunction::max>("max"),
    byte_pairs_row<BinaryFunction::prelu>("prelu"),
    byte_pairs_row<BinaryFunction::squared_difference>("squared_difference"),
};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(BinaryKernel, binary_rows);
