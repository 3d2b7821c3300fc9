#pragma once

// Brings the weights and the rows of a paired product to one size. See kernels/paired_gemm.h.

#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/gemm_tiles.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

/// Places in depth that a turn of a tile's loop takes. What is left of a block is not paired.
inline constexpr std::size_t turn_places = lanes == 8 ? 8 : 4;

/// Which pairs of places vector `v` of a tile takes with one multiplication: bit 0 stands for the
/// even ones, and bit 1 for the odd ones. The best share is two thirds, if the core can keep up.
constexpr std::size_t pairing_of(std::size_t vectors, std::size_t v) {
  if (vectors == 2) return v + 1;
  return v % 2 == 0 ? 3 : v + 3 == vectors ? 1 : 0;
}

/// What precedes a scaled row.
struct RowHeader {
  static constexpr float irregular = -1;

  float scale;     ///< Or `irregular`, and then the row has only the scales of its places.
  float terms[3];  ///< Less the sums of x0 x1, for each `pairing_of` from 1 on.
};

/// With AVX2, the rows of a tile take turns, a vector each. Its loop has nearly as many loads as
/// the core can do, and is a twentieth quicker if they follow one pointer.
inline constexpr bool interleaves = lanes == 8;

/// From a row's header to that of the next in its tile.
RANVIER_INLINE std::size_t row_step_of(std::size_t row_bytes) {
  return interleaves ? vector_bytes : row_bytes;
}

/// From the first row's header to this one's.
RANVIER_INLINE std::size_t row_offset(std::size_t row, std::size_t row_bytes) {
  const std::size_t in_tile = interleaves ? row % ScaledRows::tile_rows : 0;
  return (row - in_tile) * row_bytes + in_tile * vector_bytes;
}

/// From a row's header to its operand for `place`, in floats.
constexpr std::size_t place_offset(std::size_t place) {
  return interleaves ? (1 + place / lanes) * ScaledRows::tile_rows * lanes + place % lanes
                     : ScaledRows::header_bytes / sizeof(float) + place;
}

/// A size must lie between this and its inverse, so that its square is a float.
inline constexpr float least_size = 0x1p-50F;

RANVIER_INLINE F32 power_of_two_below(F32 x) { return as<F32>(as<U32>(x) & 0x7F800000U); }

/// One vector of a panel's columns.
class WeightColumns {
 public:
  RANVIER_INLINE WeightColumns(const PairedWeights& panel, std::size_t v)
      : first_(panel.rows + v * vector_bytes),
        row_bytes_(panel.vectors * vector_bytes),
        depth_(panel.depth) {}

  [[nodiscard]] RANVIER_INLINE std::byte* at(std::size_t row) const {
    return first_ + row * row_bytes_;
  }
  [[nodiscard]] RANVIER_INLINE F32 size(std::size_t row) const {
    return magnitude(load<F32>(at(row)));
  }

  /// The sum of magnitudes, with each row's times its factor, if there are any.
  [[nodiscard]] RANVIER_INLINE F32 total(const float* factors) const {
    F32 sum{};
    F32 other{};
    for (std::size_t row = 0; row < depth_; ++row) {
      const F32 weights = load<F32>(at(row));
      const F32 next = sum + magnitude(factors == nullptr ? weights : weights * factors[row]);
      sum = other;
      other = next;
    }
    return sum + other;
  }

 private:
  std::byte* first_;
  std::size_t row_bytes_;
  std::size_t depth_;
};

inline bool weigh(const PairedWeights& shared_panel, float* shares) {
  const PairedWeights panel = shared_panel;
  for (std::size_t v = 0; v < panel.vectors; ++v) {
    const WeightColumns columns(panel, v);
    const F32 total = columns.total(nullptr);
    if (any_lane(~(total < 1 / least_size))) return false;
    const F32 factor = 1 / (total + least_size);
    for (std::size_t row = 0; row < panel.depth; ++row) {
      float* const share = shares + row * lanes;
      store(share, multiply_add(columns.size(row), factor, load<F32>(share)));
    }
  }
  return true;
}

inline std::size_t scale_depth(std::size_t depth, float* shares, float* scales) {
  F32 largest = splat<F32>(least_size);
  for (std::size_t place = 0; place < depth; place += lanes) {
    const F32 totals = fold_each(reinterpret_cast<const F32*>(shares) + place, Add{});
    largest = max(largest, totals);
    store(shares + place, totals);
  }
  const float whole = fold_lanes(largest, Largest{})[0];
  // Inputs mostly have one sign. Then x0 x1 would make the sums far larger than their results.
  const F32 signs = (lane_positions() & 5) == 0 ? splat<F32>(-1) : splat<F32>(1);
  I32 live{};
  for (std::size_t place = 0; place < depth; place += lanes) {
    const F32 share = load<F32>(shares + place) / whole;
    const F32 scale = power_of_two_below(max(share, splat<F32>(least_size))) * signs;
    live -= share >= least_size;
    store(scales + place, scale);
    store(shares + place, 1 / scale);
  }
  return static_cast<std::size_t>(fold_lanes(live, Add{})[0]);
}

inline bool balance(const PairedWeights& shared_panel, const float* factors,
                    std::size_t live_places) {
  const PairedWeights panel = shared_panel;
  const float per_weight = 2 / static_cast<float>(std::max<std::size_t>(live_places, 1));
  const auto least_felt = static_cast<std::int32_t>(live_places - live_places / 4);
  for (std::size_t v = 0; v < panel.vectors; ++v) {
    const WeightColumns columns(panel, v);
    const F32 total = columns.total(factors);
    const F32 scale = power_of_two_below(max(total * per_weight, splat<F32>(0x1p-120F)));
    I32 felt{};
    for (std::size_t row = 0; row < panel.depth; ++row)
      felt -= magnitude(load<F32>(columns.at(row)) * factors[row]) >= scale * 0x1p-6F;
    if (any_lane(felt < least_felt && total >= least_size)) return false;
    store(columns.at(panel.depth), total == 0 ? F32{} : scale);
  }
  for (std::size_t v = 0; v < panel.vectors; ++v) {
    const WeightColumns columns(panel, v);
    const std::size_t pairing = pairing_of(panel.vectors, v);
    const F32 factor = 1 / max(load<F32>(columns.at(panel.depth)), splat<F32>(0x1p-120F));
    std::size_t row = 0;
    for (std::size_t terms_row = panel.depth + 1; row < panel.depth; ++terms_row) {
      const std::size_t end = std::min(row + panel.block_depth, panel.depth);
      F32 terms{};
      F32 before{};
      for (; row < end; ++row) {
        const F32 weights = load<F32>(columns.at(row)) * factors[row] * factor;
        store(columns.at(row), weights);
        if (row % 2 == 1 && (pairing >> (row / 2 % 2)) % 2 == 1 && row < end - end % turn_places)
          terms = multiply_add(-before, weights, terms);
        before = weights;
      }
      store(columns.at(terms_row), terms);
    }
  }
  return true;
}

/// Scales four rows at a time, so that they share the work across their lanes.
class RowScaler {
 public:
  static constexpr std::size_t rows = 4;

  RANVIER_INLINE RowScaler(const GemmRows& a, const float* scales, const ScaledRows& scaled)
      : cursor_(a),
        segment_(a.segments.data() + scaled.first_place / (a.segment_bytes / sizeof(float))),
        skipped_bytes_(scaled.first_place * sizeof(float) % a.segment_bytes),
        segment_bytes_(a.segment_bytes),
        scales_(reinterpret_cast<const std::byte*>(scales + scaled.first_place)),
        bytes_(scaled.depth * sizeof(float)),
        row_bytes_(scaled.row_bytes()),
        data_(scaled.data),
        to_(data_ + ScaledRows::header_bytes +
            (interleaves ? (a.count + 2 * ScaledRows::tile_rows) * row_bytes_ : 0)),
        per_place_(2 / static_cast<float>(scaled.depth)) {}

  [[nodiscard]] RANVIER_INLINE bool is_done() const { return cursor_.left() <= 0; }

  /// Returns whether they are regular.
  RANVIER_INLINE bool scale_next() {
    const F32 means = gather() * per_place_;
    const I32 has_size = means > least_size * least_size && means < 1 / (least_size * least_size);
    // Half of the exponent, and the inverse of that.
    const F32 sizes = power_of_two_below(as<F32>((as<U32>(means) >> 1) + (127U << 22)));
    const F32 factors = has_size ? as<F32>((254U << 23) - as<U32>(sizes)) : splat<F32>(1);
    F32 products[rows];
    std::byte* headers[rows];
    RANVIER_UNROLL
    for (std::byte*& header : headers) header = data_ + row_offset(row_++, row_bytes_);
    apply(factors, headers, products);
    bool are_regular = true;
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      const F32 sums = fold_segments(products[row]);
      store(headers[row], RowHeader{sizes[row], {sums[0], sums[2], sums[0] + sums[2]}});
    }
    if (any_lane(~has_size & (lane_positions() < std::int32_t{rows}))) [[unlikely]]
      are_regular = mark_sizeless(has_size, data_, row_ - rows, row_bytes_, bytes_ / sizeof(float));
    if constexpr (!interleaves) to_ += rows * row_bytes_;
    return are_regular;
  }

 private:
  RANVIER_INLINE static F32 fold_segments(F32 sums) {
    sums += as<F32>(from_quarter<2>(as<U8>(sums)));
    return lanes == 8 ? sums : sums + as<F32>(from_quarter<1>(as<U8>(sums)));
  }

  // Copies the rows, times the scales of their places. The first lanes get their sums of squares.
  RANVIER_INLINE F32 gather() {
    const std::byte* from[rows];
    cursor_.take(from);
    F32 squares[rows]{};
    const std::ptrdiff_t* segment = segment_;
    for (std::size_t at = 0, skipped = skipped_bytes_; at < bytes_; skipped = 0, ++segment) {
      const std::size_t end = std::min(at + segment_bytes_ - skipped, bytes_);
      const std::ptrdiff_t shift = *segment + static_cast<std::ptrdiff_t>(skipped - at);
      for (; at + vector_bytes <= end; at += vector_bytes) copy<true>(from, shift, at, 0, squares);
      if (at < end) copy<false>(from, shift, at, (end - at) / sizeof(float), squares);
      at = end;
    }
    return fold_segments(fold_each<rows>(squares, Add{}));
  }

  template <bool is_whole>
  RANVIER_INLINE void copy(const std::byte* (&from)[rows], std::ptrdiff_t shift, std::size_t at,
                           std::size_t count, F32 (&squares)[rows]) const {
    const F32 scales = load<F32>(scales_ + at);
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      const std::byte* const place = from[row] + (shift + static_cast<std::ptrdiff_t>(at));
      const F32 x = (is_whole ? load<F32>(place) : load_first<F32>(place, count)) * scales;
      store(to_ + row * row_bytes_ + at, x);
      squares[row] = multiply_add(x, x, squares[row]);
    }
  }

  // In each segment of `products`, lane 0 gets the even pairs, and lane 2 the odd ones.
  RANVIER_INLINE void apply(F32 factors, std::byte* (&headers)[rows], F32 (&products)[rows]) const {
    RANVIER_UNROLL
    for (F32& product : products) product = F32{};
    auto paired = static_cast<std::int32_t>(bytes_ / sizeof(float) / turn_places * turn_places);
    std::size_t to = place_offset(0) * sizeof(float);
    for (std::size_t at = 0; at < bytes_; at += vector_bytes, paired -= std::int32_t{lanes}) {
      const I32 counts = lane_positions() < paired;
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; ++row) {
        const F32 x = load<F32>(to_ + row * row_bytes_ + at) * factors[row];
        store(headers[row] + to, x);
        const F32 swapped = swap_neighbours(x, std::make_index_sequence<lanes>{});
        products[row] = counts ? multiply_add(-x, swapped, products[row]) : products[row];
      }
      to += (place_offset(lanes) - place_offset(0)) * sizeof(float);
    }
  }

  template <std::size_t... lane>
  RANVIER_INLINE static F32 swap_neighbours(F32 x, std::index_sequence<lane...> /*lanes*/) {
    return __builtin_shufflevector(x, x, (lane ^ 1)...);
  }

  // A row of zeros is regular, with a scale of 0. Returns whether they are all such.
  [[gnu::noinline]] static bool mark_sizeless(I32 has_size, std::byte* data, std::size_t first,
                                              std::size_t row_bytes, std::size_t depth) {
    bool are_regular = true;
    for (std::size_t row = 0; row < rows; ++row) {
      if (has_size[row] != 0) continue;
      auto* const header = reinterpret_cast<float*>(data + row_offset(first + row, row_bytes));
      bool is_zero = true;
      for (std::size_t place = 0; place < depth && is_zero; place += lanes) {
        const auto left = static_cast<std::int32_t>(depth - place);
        is_zero =
            !any_lane(load<F32>(header + place_offset(place)) != 0 && lane_positions() < left);
      }
      store(header, is_zero ? 0 : RowHeader::irregular);
      are_regular = are_regular && is_zero;
    }
    return are_regular;
  }

  RowCursor cursor_;
  const std::ptrdiff_t* segment_;
  std::size_t skipped_bytes_;
  std::size_t segment_bytes_;
  const std::byte* scales_;
  std::size_t bytes_;
  std::size_t row_bytes_;
  std::byte* data_;
  std::byte* to_;  // Where four rows are gathered: in their places, unless those are interleaved.
  std::size_t row_ = 0;
  float per_place_;
};

inline void scale_rows(const GemmRows& a, const float* scales, ScaledRows& scaled) {
  bool are_regular = true;
  for (RowScaler scaler(a, scales, scaled); !scaler.is_done();) are_regular &= scaler.scale_next();
  scaled.count = static_cast<std::size_t>(a.count);
  scaled.are_regular = are_regular;
}

}  // namespace ranvier::cpu::RANVIER_SET
