#include "backends/cpu/kernels/sifted_gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/integer_output.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {
#if defined(RANVIER_AVX2_SET)

// Reads rows a vector at a time, with the centre after each one's end.
class RowReader {
 public:
  RANVIER_INLINE RowReader(const GemmRows& a, std::uint8_t centre)
      : cursor_(a),
        first_(a.segments[0]),
        whole_((a.segment_bytes - 1) / vector_bytes * vector_bytes),
        rest_(a.segment_bytes - whole_),
        centre_(splat<U8>(centre)) {
    const std::int64_t last = a.count - 1;
    const std::int64_t line = a.line_rows == 0 ? 0 : last / a.line_rows;
    end_ = a.data + line * a.line_step + (last - line * a.line_rows) * a.row_step + first_ +
           a.segment_bytes;
    static constexpr auto ones_then_zeros = [] {
      std::array<std::uint8_t, 2 * vector_bytes> bytes{};
      std::fill_n(bytes.begin(), vector_bytes, 0xFF);
      return bytes;
    }();
    is_in_row_ = load<U8>(&ones_then_zeros[vector_bytes - rest_]);
  }

  /// Calls `use(bytes, at)` for each vector of the next row.
  template <class Use>
  RANVIER_INLINE void read_next(const Use& use) {
    const std::byte* starts[1];
    cursor_.take(starts);
    const std::byte* const row = starts[0] + first_;
    for (std::size_t at = 0; at < whole_; at += vector_bytes) use(load<U8>(row + at), at);
    const bool has_room = end_ - row >= static_cast<std::ptrdiff_t>(whole_ + vector_bytes);
    const U8 last = load_bytes(row + whole_, has_room ? vector_bytes : rest_);
    use((last & is_in_row_) | (centre_ & ~is_in_row_), whole_);
  }

  [[nodiscard]] RANVIER_INLINE std::size_t bytes_read() const { return whole_ + vector_bytes; }

 private:
  RowCursor cursor_;
  std::ptrdiff_t first_;
  std::size_t whole_;
  std::size_t rest_;
  const std::byte* end_;
  U8 centre_;
  U8 is_in_row_{};
};

RANVIER_INLINE SetAsideLane* set_aside(U8 bytes, std::uint32_t chosen, std::uint8_t centre,
                                       std::size_t row, std::size_t first_lane, SetAsideLane* to) {
  std::uint8_t stored[lanes][4];
  store(stored, bytes);
  for (; chosen != 0; chosen &= chosen - 1, ++to) {
    const int lane = std::countr_zero(chosen);
    const auto centred = [&](int at) {
      return static_cast<std::int16_t>(stored[lane][at] - centre);
    };
    *to = {{centred(0), centred(2), centred(1), centred(3)},
           static_cast<std::uint32_t>(row),
           static_cast<std::uint32_t>(first_lane + lane)};
  }
  return to;
}

bool sift(const GemmRows& a, const SiftedRows& target) {
  const SiftedRows sifted = target;  // A copy, which stores of bytes cannot change.
  const U8 centre = splat<U8>(sifted.centre);
  RowReader reader(a, sifted.centre);
  const auto centres = static_cast<std::uint32_t>(reader.bytes_read() * sifted.centre);
  std::byte* operands = sifted.operands;
  SetAsideLane* next = sifted.set_aside;
  for (std::size_t row = 0; row < sifted.count; ++row, operands += sifted.lanes * lane_bytes) {
    U64 total{};
    reader.read_next([&](U8 bytes, std::size_t at) {
      total += sum_of_eights(bytes);
      const I16 above = sum_of_pairs(subtract_saturating(bytes, centre));
      const I16 below = sum_of_pairs(subtract_saturating(centre, bytes));
      const I32 is_safe = as<I32>(max(above, below) & -128) == 0;
      store(operands + at, as<I32>(bytes - centre) & is_safe);
      if (const std::uint32_t unsafe = lane_signs(is_safe) ^ ((1U << lanes) - 1)) [[unlikely]] {
        next = set_aside(bytes, unsafe, sifted.centre, row, at / lane_bytes, next);
      }
    });
    if (std::cmp_greater(next - sifted.set_aside, sifted.most_set_aside(row))) return false;
    const std::uint32_t sum = static_cast<std::uint32_t>(add_lanes(total)) - centres;
    sifted.terms[row] =
        static_cast<std::int32_t>(sum * static_cast<std::uint32_t>(-sifted.weight_zero));
  }
  next->row = std::numeric_limits<std::uint32_t>::max();
  return true;
}

void widen_rows(const GemmRows& a, const SiftedRows& target) {
  const SiftedRows widened = target;
  const U16 centre = splat<U16>(widened.centre);
  RowReader reader(a, widened.centre);
  for (std::size_t row = 0; row < widened.count; ++row) {
    std::byte* const operands = widened.operands + row * widened.lanes * 2 * lane_bytes;
    reader.read_next([&](U8 bytes, std::size_t at) {
      const U32 even = as<U32>((as<U16>(bytes) & 0xFF) - centre);
      const U32 odd = as<U32>((as<U16>(bytes) >> 8) - centre);
      store(operands + 2 * at, __builtin_shufflevector(even, odd, 0, 8, 1, 9, 2, 10, 3, 11));
      store(operands + 2 * at + vector_bytes,
            __builtin_shufflevector(even, odd, 4, 12, 5, 13, 6, 14, 7, 15));
    });
  }
}

// A row of lanes becomes one of their even bytes and one of their odd ones, as `widen_rows` orders
// the operands.
template <std::size_t vectors>
void widen_weights(const std::byte* from, std::size_t bytes, std::int32_t zero, std::byte* to) {
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  const U16 offset = splat<U16>(static_cast<std::uint16_t>(zero));
  for (std::size_t row = 0; row < bytes; row += row_bytes) {
    RANVIER_UNROLL
    for (std::size_t at = 0; at < row_bytes; at += vector_bytes) {
      const U16 weights = load<U16>(from + row + at);
      store(to + 2 * row + at, (weights & 0xFF) - offset);
      store(to + 2 * row + row_bytes + at, (weights >> 8) - offset);
    }
  }
}

template <std::size_t vectors>
class SiftedPanel {
  static constexpr std::size_t row_bytes = vectors * vector_bytes;

 public:
  RANVIER_INLINE SiftedPanel(const SiftedRows& a, const GemmPanel& panel, const Epilogue& epilogue,
                             std::size_t tiles)
      : a_(a),
        panel_(copy_by_fields(panel)),
        weights_(panel.packed + header_rows(4) * row_bytes),
        ahead_(reinterpret_cast<std::uintptr_t>(weights_) + a.lanes * row_bytes),
        ahead_step_((row_bytes + tiles - 1) / tiles),
        output_(epilogue) {}

  [[nodiscard]] RANVIER_INLINE std::size_t rows_left() const { return a_.count - row_; }

  template <std::size_t rows>
  RANVIER_INLINE void run_tile() {
    I32 sums[rows][vectors];
    const std::byte* operands[rows];
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      operands[row] = a_.operands + (row_ + row) * a_.lanes * lane_bytes;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        sums[row][v] = add_wrapping(load<I32>(panel_.packed + v * vector_bytes),
                                    splat<I32>(a_.terms[row_ + row]));
      }
    }
    std::size_t lane = 0;
    do {
      // The next panel, or the next layer's first, comes from a slow cache while this one is used.
      prefetch<2>(ahead_);
      ahead_ += ahead_step_;
      I32 weights[vectors];
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) weights[v] = load<I32>(weights_of(lane, v));
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; ++row) {
        const I32 four = load_repeated<I32, 1>(operands[row] + lane * lane_bytes);
        RANVIER_UNROLL
        for (std::size_t v = 0; v < vectors; ++v) {
          sums[row][v] = dot_small(sums[row][v], weights[v], four);
        }
      }
    } while (++lane < a_.lanes);
    I32 spilled[rows][vectors];
    spill(sums, spilled);
    asm("" : "+m"(spilled));
    const std::size_t live = std::min(rows_left(), rows);
    for (; a_.set_aside->row < row_ + rows; ++a_.set_aside) {
      add_set_aside(*a_.set_aside, spilled[a_.set_aside->row - row_]);
    }
    output_.finish(spilled, live, panel_);
    row_ += live;
  }

 private:
  [[nodiscard]] RANVIER_INLINE const std::byte* weights_of(std::size_t lane, std::size_t v) const {
    return weights_ + lane * row_bytes + v * vector_bytes;
  }

  RANVIER_INLINE void add_set_aside(const SetAsideLane& aside, I32 (&sums)[vectors]) const {
    const I32 even = splat<I32>(load<std::int32_t>(aside.operands));
    const I32 odd = splat<I32>(load<std::int32_t>(aside.operands + 2));
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v) {
      const U16 weights = load<U16>(weights_of(aside.lane, v));
      sums[v] = dot(dot(sums[v], even, as<I32>(weights & 0xFF)), odd, as<I32>(weights >> 8));
    }
  }

  SiftedRows a_;     // Its `set_aside` moves on with each tile,
  GemmPanel panel_;  // and so does its `y`.
  std::size_t row_ = 0;
  const std::byte* weights_;
  std::uintptr_t ahead_;
  std::size_t ahead_step_;
  IntegerOutput output_;
};

template <std::size_t rows, std::size_t vectors>
void multiply_sifted(const SiftedRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  SiftedPanel<vectors> product(a, panel, epilogue, std::max<std::size_t>(a.count / rows, 1));
  while (product.rows_left() > rows / 2) product.template run_tile<rows>();
  if (product.rows_left() > 1) {
    product.template run_tile<rows / 2>();
  } else if (product.rows_left() > 0) {
    product.template run_tile<1>();
  }
}

void make_unsigned(std::byte* rows, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += vector_bytes)
    store(rows + at, load<U8>(rows + at) ^ 0x80);
}

template <std::size_t rows, std::size_t vectors>
constexpr SiftedGemmKernel kernel() {
  SiftedGemmKernel row{
      {kernel_info("q8_gemm_sifted_", rows, "x", vectors * lanes), rows, vectors * lanes, 4,
       multiply_panel<IntegerOutput, rows, vectors>, prepare_operands<std::uint8_t>},
      sift,
      multiply_sifted<rows, vectors>,
      widen_rows,
      widen_weights<vectors>};
  row.arrange = [](std::byte* weights, std::size_t count) {
    make_unsigned(weights, count * vectors * vector_bytes);
  };
  return row;
}

constexpr std::array sifted_gemm_rows{kernel<6, 2>(), kernel<8, 1>()};
#else
constexpr std::array<SiftedGemmKernel, 0> sifted_gemm_rows{};
#endif

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(SiftedGemmKernel, sifted_gemm_rows);
