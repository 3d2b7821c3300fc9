#pragma once

// Makes the operands of a sifted product. See kernels/sifted_gemm.h.

#include "backends/cpu/kernels/loops/gemm_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

/// Reads rows a vector at a time, with the zero point after each one's end.
class RowReader {
 public:
  RANVIER_INLINE RowReader(const GemmRows& a, std::uint8_t zero_point)
      : whole_((a.segment_bytes - 1) / vector_bytes * vector_bytes),
        rest_(a.segment_bytes - whole_),
        end_(start_of(a.after(a.count - 1)) + a.segment_bytes),
        zero_(splat<U8>(zero_point)) {
    static constexpr auto ones_then_zeros = [] {
      std::array<std::uint8_t, 2 * vector_bytes> bytes{};
      std::fill_n(bytes.begin(), vector_bytes, 0xFF);
      return bytes;
    }();
    is_in_row_ = load<U8>(&ones_then_zeros[vector_bytes - rest_]);
  }

  RANVIER_INLINE static const std::uint8_t* start_of(const GemmRows& a) {
    return reinterpret_cast<const std::uint8_t*>(a.data + a.segments[0]);
  }

  /// Where the last vector begins.
  [[nodiscard]] RANVIER_INLINE std::size_t whole() const { return whole_; }

  [[nodiscard]] RANVIER_INLINE U8 cut(U8 last) const {
    return (last & is_in_row_) | (zero_ & ~is_in_row_);
  }

  [[nodiscard]] RANVIER_INLINE U8 last_of(const std::uint8_t* row) const {
    const bool has_room = end_ - row >= static_cast<std::ptrdiff_t>(whole_ + vector_bytes);
    return cut(load_bytes(row + whole_, has_room ? vector_bytes : rest_));
  }

 private:
  std::size_t whole_;
  std::size_t rest_;
  const std::uint8_t* end_;
  U8 zero_;
  U8 is_in_row_{};
};

/// Takes each channel's mean over a few rows, and writes row 0.
RANVIER_INLINE void choose_centres(const GemmRows& a, const RowReader& reader,
                                   const SiftedRows& sifted) {
  constexpr std::int64_t samples = 8;
  // A mean near an end of the range comes of values that lie at that end, and of a few far from it.
  constexpr std::uint8_t margin = 24;
  constexpr std::uint8_t step = SiftedRows::centre_step;
  const std::uint8_t* rows[samples];
  for (std::int64_t index = 0; index < samples; ++index)
    rows[index] = RowReader::start_of(a.after((2 * index + 1) * a.count / (2 * samples)));
  const U8 zero = splat<U8>(sifted.zero_point);
  for (std::size_t at = 0; at <= reader.whole(); at += vector_bytes) {
    const bool is_last = at == reader.whole();
    U8 means[samples];
    for (std::size_t index = 0; index < samples; ++index)
      means[index] = is_last ? reader.last_of(rows[index]) : load<U8>(rows[index] + at);
    RANVIER_UNROLL
    for (std::size_t index = 0; index + 1 < samples; ++index)
      means[index] = average(means[2 * index % samples], means[(2 * index + 1) % samples]);
    U8 mean = clamp(means[samples - 2], splat<U8>(margin), splat<U8>(255 - margin));
    if (is_last) mean = reader.cut(mean);
    const U8 up = (subtract_saturating(mean, zero) + step / 2) / step;
    const U8 down = (subtract_saturating(zero, mean) + step / 2) / step;
    store(sifted.operands + at, up - down);
    store(sifted.centres + at, zero + (up - down) * step);
  }
}

/// Writes one vector of two rows, with zeros for the pairs that fail, and has a bit for each of
/// those. `joining` is the shift that brings the even lanes' pairs to the odd lanes', or 32.
RANVIER_INLINE std::uint32_t sift_two(const U8* stored, U8 centres, U32 joining, std::byte* first,
                                      std::byte* second) {
  const auto reach = [&](U8 a, U8 b) {
    const U8 pairs = pack_to_u8(sum_of_pairs(a), sum_of_pairs(b));
    return add_saturating(pairs, as<U8>(shift_left(as<U32>(pairs), joining)));
  };
  // Only the top bits count.
  const U8 fails =
      reach(subtract_saturating(stored[0], centres), subtract_saturating(stored[1], centres)) |
      reach(subtract_saturating(centres, stored[0]), subtract_saturating(centres, stored[1]));
  store(first, select(zip_low(fails, fails), U8{}, stored[0] - centres));
  store(second, select(zip_high(fails, fails), U8{}, stored[1] - centres));
  return byte_signs(fails);
}

RANVIER_INLINE void list_set_aside(const FailedPairs* end, std::size_t row_bytes,
                                   const SiftedRows& sifted) {
  SetAsidePair* next = sifted.set_aside;
  for (const FailedPairs* failed = sifted.failed; failed != end; ++failed) {
    std::uint64_t bits = failed->bits;
    do {
      // As the packs leave them: eight pairs of one row, of the next, and then the rest of both.
      const auto bit = static_cast<std::uint32_t>(std::countr_zero(bits));
      const std::uint32_t row = failed->first_row + bit / 32 * 2 + bit / 8 % 2;
      const std::uint32_t at = failed->at + (bit & 16) + bit % 8 * 2;
      const auto centred = [&](std::size_t index) {
        return static_cast<std::int16_t>(
            index < row_bytes ? sifted.sources[row][index] - sifted.centres[index] : 0);
      };
      *next++ = {{centred(at), centred(at + 1)}, row, at / 4, at / 2 % 2};
      bits &= bits - 1;
    } while (bits != 0);
  }
}

inline bool sift(const GemmRows& a, SiftedRows& target) {
  constexpr std::size_t rows = SiftedRows::tile_rows;
  const SiftedRows sifted = target;  // A copy, which stores of bytes cannot change.
  const RowReader reader(a, sifted.zero_point);
  choose_centres(a, reader, sifted);
  sifted.terms[0] = 0;
  const auto zeros =
      static_cast<std::uint32_t>((reader.whole() + vector_bytes) * sifted.zero_point);
  const std::size_t step = sifted.lanes * lane_bytes;
  const std::ptrdiff_t start = a.segments[0];
  FailedPairs* failed = sifted.failed;
  std::size_t failures = 0;
  target.joined_rows = sifted.count + rows;
  U32 joining = splat<U32>(16);
  std::uint32_t first = 1;
  for (RowCursor cursor(a); cursor.left() > 0; first += rows) {
    const std::byte* taken[rows];
    cursor.take(taken);
    const std::uint8_t* from[rows];
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row)
      sifted.sources[first + row] = from[row] =
          reinterpret_cast<const std::uint8_t*>(taken[row] + start);
    I32 totals[rows] = {};
    const auto sift_vectors = [&](std::size_t at, const auto& read) __attribute__((always_inline)) {
      U8 stored[rows];
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; ++row) {
        stored[row] = read(from[row]);
        totals[row] = add_wrapping(totals[row], as<I32>(partial_sums(stored[row])));
      }
      const U8 centres = load<U8>(sifted.centres + at);
      std::byte* const to = sifted.operands + first * step + at;
      std::uint64_t bits = sift_two(stored, centres, joining, to, to + step);
      bits |= std::uint64_t{sift_two(stored + 2, centres, joining, to + 2 * step, to + 3 * step)}
              << 32;
      *failed = {bits, first, static_cast<std::uint32_t>(at)};
      failed += bits != 0 ? 1 : 0;
      failures += static_cast<std::size_t>(std::popcount(bits));
    };
    // The last vector comes first, since it may reach into the next row.
    sift_vectors(reader.whole(), [&](const std::uint8_t* row) { return reader.last_of(row); });
    for (std::size_t at = 0; at < reader.whole(); at += vector_bytes)
      sift_vectors(at, [&](const std::uint8_t* row) { return load<U8>(row + at); });
    const U32 terms =
        (as<U32>(sum_lanes(totals)) - zeros) * static_cast<std::uint32_t>(-sifted.weight_zero);
    store_bytes<16>(sifted.terms + first, as<U8>(terms), 16);

    // A failure costs about as much as joining gains on this many lanes.
    constexpr std::size_t break_even = 20;
    const std::size_t end = first + rows;
    if (failures * break_even <= end * sifted.lanes + 128) [[likely]]
      continue;
    if (failures > sifted.most_set_aside(end - 1)) return false;
    target.joined_rows = std::min(target.joined_rows, end);
    joining = splat<U32>(32);
  }
  target.set_aside_count = failures;
  list_set_aside(failed, a.segment_bytes, sifted);
  return true;
}

inline void widen_rows(const GemmRows& a, const SiftedRows& target) {
  const SiftedRows widened = target;
  const U16 zero = splat<U16>(widened.zero_point);
  const RowReader reader(a, widened.zero_point);
  std::byte* operands = widened.operands;
  for (RowCursor cursor(a); cursor.left() > 0; operands += widened.lanes * 2 * lane_bytes) {
    const std::byte* taken[1];
    cursor.take(taken);
    const auto* const row = reinterpret_cast<const std::uint8_t*>(taken[0] + a.segments[0]);
    for (std::size_t at = 0; at <= reader.whole(); at += vector_bytes) {
      const U16 bytes = as<U16>(at == reader.whole() ? reader.last_of(row) : load<U8>(row + at));
      const U32 even = as<U32>((bytes & 0xFF) - zero);
      const U32 odd = as<U32>((bytes >> 8) - zero);
      store(operands + 2 * at, __builtin_shufflevector(even, odd, 0, 8, 1, 9, 2, 10, 3, 11));
      store(operands + 2 * at + vector_bytes,
            __builtin_shufflevector(even, odd, 4, 12, 5, 13, 6, 14, 7, 15));
    }
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
