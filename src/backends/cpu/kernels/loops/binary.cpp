#include "backends/cpu/kernels/binary.h"

#include <cmath>
#include <numbers>

#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/byte_pairs.h"
#include "backends/cpu/kernels/loops/power.h"
#include "backends/cpu/kernels/loops/quotients.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

template <BinaryFunction function>
class FloatPairs {
 public:
  using Vector = F32;

  RANVIER_INLINE explicit FloatPairs(const BinaryArithmetic& arithmetic)
      : low_(splat<F32>(arithmetic.epilogue.min)), high_(splat<F32>(arithmetic.epilogue.max)) {}

  RANVIER_INLINE F32 operator()(F32 a, F32 b) const {
    if constexpr (function == BinaryFunction::min) {
      return clamp(minimum(a, b), low_, high_);
    } else if constexpr (function == BinaryFunction::max) {
      return clamp(maximum(a, b), low_, high_);
    } else if constexpr (function == BinaryFunction::pow) {
      return clamp(raise(a, b), low_, high_);
    } else if constexpr (function == BinaryFunction::mod) {
      return clamp(remainder_of(a, b), low_, high_);
    } else if constexpr (function == BinaryFunction::floor_mod) {
      return clamp(floored_remainder_of(a, b), low_, high_);
    } else if constexpr (function == BinaryFunction::floor_div) {
      return clamp(floor_to_whole(a / b), low_, high_);
    } else if constexpr (function == BinaryFunction::atan2) {
      return clamp(angle_of(a, b), low_, high_);
    } else {
      return clamp(combine_pair<function>(a, b), low_, high_);
    }
  }

 private:
  F32 low_;
  F32 high_;
};

using I64 [[gnu::vector_size(vector_bytes)]] = std::int64_t;

[[gnu::noinline]] I32 quotient_of(I32 a, I32 b) { return whole_quotient(a, b); }

// Indices nearly always fit the lower halves, which are far quicker to divide.
[[gnu::noinline]] I64 quotient_of(I64 a, I64 b) {
  if (any_lane(as<I32>(as<U64>(a | b) >> 31))) {
    for (std::size_t lane = 0; lane < lanes / 2; ++lane) a[lane] /= b[lane];
    return a;
  }
  return as<I64>(quotient_of(as<I32>(a), as<I32>(b | std::int64_t{1} << 32)));
}

// With no activation.
template <BinaryFunction function, class Signed>
struct IntegerPairs {
  using Vector = Signed;
  using Wrapping = std::conditional_t<std::is_same_v<Signed, I32>, U32, U64>;

  RANVIER_INLINE explicit IntegerPairs(const BinaryArithmetic& /*arithmetic*/) {}

  RANVIER_INLINE Vector operator()(Vector a, Vector b) const {
    using enum ops::Binary::Function;
    if constexpr (function == min || function == max) {
      return combine_pair<function>(a, b);
    } else if constexpr (function == add || function == sub || function == mul) {
      return as<Vector>(combine_pair<function>(as<Wrapping>(a), as<Wrapping>(b)));
    } else {
      // Dividing by 0 or -1 may trap. The quotient is then a b, and nothing remains.
      const Vector traps = b == 0 || b == -1;
      const Vector divisor = traps ? splat<Vector>(1) : b;
      const Vector quotient = quotient_of(a, divisor);
      const Vector remainder = a - quotient * divisor;
      if constexpr (function == mod) return remainder;
      const Vector rounded_up = remainder != 0 && (a ^ b) < 0;  // -1 where it holds.
      if constexpr (function == floor_mod) return remainder + (rounded_up & b);
      return traps                   ? as<Vector>(as<Wrapping>(a) * as<Wrapping>(b))
             : function == floor_div ? quotient + rounded_up
                                     : quotient;
    }
  }
};

struct DifferingTruths {
  using Vector = U8;

  RANVIER_INLINE explicit DifferingTruths(const BinaryArithmetic& /*arithmetic*/) {}
  RANVIER_INLINE U8 operator()(U8 a, U8 b) const {
    return min(a, splat<U8>(1)) ^ min(b, splat<U8>(1));
  }
};

template <BinaryFunction function>
constexpr BinaryKernel float_pairs_row(std::string_view name) {
  return {kernel_info("f32_", name), function, DataType::float32, map_rows<FloatPairs<function>>};
}

template <BinaryFunction function>
constexpr BinaryKernel byte_pairs_row(std::string_view name) {
  return {kernel_info("u8_", name), function, DataType::uint8, map_byte_rows<function>};
}

template <BinaryFunction function, class Signed = I32>
constexpr BinaryKernel integer_pairs_row(std::string_view name) {
  constexpr bool is_wide = std::is_same_v<Signed, I64>;
  return {kernel_info(is_wide ? "i64_" : "i32_", name), function,
          is_wide ? DataType::int64 : DataType::int32, map_rows<IntegerPairs<function, Signed>>};
}

template <class Vector, class Result = decltype(Vector{} < Vector{})>
RANVIER_INLINE Result relate(const Relation& relation, Vector a, Vector b) {
  Result result = a < b ? splat<Result>(relation.if_less) : splat<Result>(relation.if_unordered);
  result = a > b ? splat<Result>(relation.if_greater) : result;
  return a == b ? splat<Result>(relation.if_equal) : result;
}

// A byte for each element.
template <class Vector>
RANVIER_INLINE U8 relate_elements(const Relation& relation, Vector a, Vector b) {
  if constexpr (std::is_same_v<Vector, U8>) {
    I32 wide_a[4];
    I32 wide_b[4];
    widen_bytes(a ^ relation.a.sign_flip, wide_a);
    widen_bytes(b ^ relation.b.sign_flip, wide_b);
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) {
      wide_a[part] = relate(
          relation, to_float(wide_a[part] - relation.a.zero_point) * relation.a.rescale.factor,
          to_float(wide_b[part] - relation.b.zero_point) * relation.b.rescale.factor);
    }
    return pack_to_u8(pack_to_i16(wide_a[0], wide_a[1]), pack_to_i16(wide_a[2], wide_a[3]));
  } else {
    I32 results = as<I32>(relate(relation, a, b));
    if constexpr (std::is_same_v<Vector, I64>) results = fold_pairs(results, results, Add{});
    return narrow_to_bytes(results, results, results, results);
  }
}

template <class Vector>
void compare_rows(const Relation& shared_relation, const BroadcastRows& shared_rows) {
  constexpr std::size_t size = sizeof(ElementOf<Vector>);
  constexpr std::size_t step = vector_bytes / size;
  const Relation relation = shared_relation;
  const BroadcastRows rows = shared_rows;
  Vector spread[2];
  for (std::size_t row = 0; row < rows.rows; ++row) {
    const RowReader<Vector> a(rows.inputs[0], row, spread[0]);
    const RowReader<Vector> b(rows.inputs[1], row, spread[1]);
    for (std::size_t at = 0; at < rows.width; at += step) {
      const std::size_t count = std::min(rows.width - at, step);
      const U8 results = relate_elements(relation, a.read(at * size, count * size),
                                         b.read(at * size, count * size));
      store_bytes<step>(rows.y + row * rows.width + at, results, count);
    }
  }
}

template <class Vector>
void select_rows(const BroadcastRows& shared_rows) {
  constexpr std::size_t size = sizeof(ElementOf<Vector>);
  constexpr std::size_t step = vector_bytes / size;
  const BroadcastRows rows = shared_rows;
  U8 spread_mask;
  Vector spread[2];
  for (std::size_t row = 0; row < rows.rows; ++row) {
    const RowReader<U8> mask(rows.inputs[0], row, spread_mask);
    const RowReader<Vector> if_true(rows.inputs[1], row, spread[0]);
    const RowReader<Vector> if_false(rows.inputs[2], row, spread[1]);
    for (std::size_t at = 0; at < rows.width; at += step) {
      const std::size_t count = std::min(rows.width - at, step);
      const U8 flags = mask.read(at, std::min(rows.width - at, vector_bytes));
      const U8 doubled = size == 8 ? zip_low(flags, flags) : flags;  // For both halves.
      const Vector wide_flags =
          size == 1 ? as<Vector>(flags)
                    : as<Vector>(load_widened(reinterpret_cast<const std::uint8_t*>(&doubled)));
      const Vector chosen = wide_flags != 0 ? if_true.read(at * size, count * size)
                                            : if_false.read(at * size, count * size);
      store_first(rows.y + (row * rows.width + at) * size, chosen, count);
    }
  }
}

constexpr std::array compare_kernels{
    CompareKernel{kernel_info("f32_compare"), DataType::float32, compare_rows<F32>},
    CompareKernel{kernel_info("i32_compare"), DataType::int32, compare_rows<I32>},
    CompareKernel{kernel_info("i64_compare"), DataType::int64, compare_rows<I64>},
    CompareKernel{kernel_info("u8_compare"), DataType::uint8, compare_rows<U8>},
};

constexpr std::array select_kernels{
    SelectKernel{kernel_info("x64_select"), 8, select_rows<U64>},
    SelectKernel{kernel_info("x32_select"), 4, select_rows<U32>},
    SelectKernel{kernel_info("x8_select"), 1, select_rows<U8>},
};

constexpr std::array binary_rows{
    float_pairs_row<BinaryFunction::add>("add"),
    float_pairs_row<BinaryFunction::sub>("sub"),
    float_pairs_row<BinaryFunction::mul>("mul"),
    float_pairs_row<BinaryFunction::div>("div"),
    float_pairs_row<BinaryFunction::min>("min"),
    float_pairs_row<BinaryFunction::max>("max"),
    float_pairs_row<BinaryFunction::prelu>("prelu"),
    float_pairs_row<BinaryFunction::squared_difference>("squared_difference"),
    float_pairs_row<BinaryFunction::pow>("pow"),
    float_pairs_row<BinaryFunction::floor_div>("floor_div"),
    float_pairs_row<BinaryFunction::floor_mod>("floor_mod"),
    float_pairs_row<BinaryFunction::mod>("mod"),
    float_pairs_row<BinaryFunction::atan2>("atan2"),
    integer_pairs_row<BinaryFunction::add>("add"),
    integer_pairs_row<BinaryFunction::sub>("sub"),
    integer_pairs_row<BinaryFunction::mul>("mul"),
    integer_pairs_row<BinaryFunction::min>("min"),
    integer_pairs_row<BinaryFunction::max>("max"),
    integer_pairs_row<BinaryFunction::div>("div"),
    integer_pairs_row<BinaryFunction::floor_div>("floor_div"),
    integer_pairs_row<BinaryFunction::floor_mod>("floor_mod"),
    integer_pairs_row<BinaryFunction::mod>("mod"),
    integer_pairs_row<BinaryFunction::add, I64>("add"),
    integer_pairs_row<BinaryFunction::sub, I64>("sub"),
    integer_pairs_row<BinaryFunction::mul, I64>("mul"),
    integer_pairs_row<BinaryFunction::min, I64>("min"),
    integer_pairs_row<BinaryFunction::max, I64>("max"),
    integer_pairs_row<BinaryFunction::div, I64>("div"),
    integer_pairs_row<BinaryFunction::floor_mod, I64>("floor_mod"),
    BinaryKernel{kernel_info("bool_xor"), BinaryFunction::logical_xor, DataType::boolean,
                 map_rows<DifferingTruths>},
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
RANVIER_KERNEL_ROWS(CompareKernel, compare_kernels);
RANVIER_KERNEL_ROWS(SelectKernel, select_kernels);
