#pragma once

// The loop over the rows of two operands, for any `Pairs` that makes one vector of two.

namespace ranvier::cpu::RANVIER_SET {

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

// One row of an operand. A spread element is read again and again from a vector of its own, so that
// one loop serves all the ways to broadcast.
template <class Vector>
class RowReader {
 public:
  RANVIER_INLINE RowReader(const BroadcastRows::Input& input, std::size_t row, Vector& spread)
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
void map_rows(const BinaryArithmetic& arithmetic, const BroadcastRows& shared_rows) {
  using Vector = typename Pairs::Vector;
  const Pairs pairs(arithmetic);
  const BroadcastRows rows = shared_rows;
  const std::size_t row_bytes = rows.width * sizeof(ElementOf<Vector>);
  Vector spread[2];
  for (std::size_t row = 0; row < rows.rows; ++row) {
    const RowReader<Vector> a(rows.inputs[0], row, spread[0]);
    const RowReader<Vector> b(rows.inputs[1], row, spread[1]);
    std::byte* y = rows.y + row * row_bytes;
    std::size_t at = 0;
    for (; at + vector_bytes <= row_bytes; at += vector_bytes) {
      store(y + at, pairs(a.read(at, vector_bytes), b.read(at, vector_bytes)));
    }
    if (const std::size_t left = row_bytes % vector_bytes; left > 0) {
      store_bytes(y + at, as<U8>(pairs(a.read(at, left), b.read(at, left))), left);
    }
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
