#include "backends/cpu/kernels/byte_weights.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/gemm_tiles.h"
#include "backends/cpu/kernels/loops/int16_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"
#include "backends/cpu/kernels/loops/weight_fields.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {
namespace byte_weights {

using Form = ByteWeightKernel::Form;
using Kind = ByteFinish::Kind;

constexpr std::size_t tile_rows = ByteWeightKernel::tile_rows;
constexpr std::size_t tile_vectors = vector_registers == 32 ? 4 : 2;

// What sets the kernels apart: how weights are held, and how many operands a lane has.
template <Form weight_form, std::size_t operand_group>
struct Scheme : WeightFields<weight_form == Form::nibbles ? 4 : 8, operand_group> {
  using Operand = std::conditional_t<operand_group == 4, std::uint8_t, std::uint16_t>;
  static constexpr Form form = weight_form;
  static constexpr std::size_t group = operand_group;
  static constexpr std::int32_t offset = form == Form::nibbles  ? 8
                                         : form == Form::sifted ? 128
                                         : group == 4           ? shared_weight_offset
                                                                : 0;
  // Of a row of operands, for each row of weights.
  static constexpr std::size_t step_bytes = (form == Form::nibbles ? 8 : 4) * sizeof(Operand);
};

// Some rows, and a stretch of their depth: `steps` rows of weights in each of `segments`.
struct Tile {
  const std::byte* a[tile_rows];
  std::span<const std::ptrdiff_t> segments;
  std::size_t steps;
  const std::byte* weights;
  std::uintptr_t ahead;  // What to prefetch.
  std::size_t ahead_step;
  I32 sums[tile_rows][tile_vectors];
};

template <class S, std::size_t rows, std::size_t vectors>
RANVIER_INLINE void add_step(const std::byte* const (&a)[rows], std::ptrdiff_t at,
                             const std::byte* weights, I32 (&sums)[rows][vectors]) {
  RANVIER_UNROLL
  for (std::size_t part = 0; part < (S::form == Form::depthwise ? 1 : S::parts); ++part) {
    I32 w[vectors];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v) {
      w[v] = load<I32>(weights + v * vector_bytes);
      if constexpr (S::form == Form::bytes) w[v] = S::signed_part(w[v], part);
      if constexpr (S::form == Form::nibbles) w[v] = S::unsigned_part(w[v], part);
      if constexpr (S::form == Form::sifted) w[v] = as<I32>(as<U8>(w[v]) ^ 0x80);
    }
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      const std::byte* const lane = a[row] + at + part * lane_bytes;
      const I32 shared = S::group == 4 ? load_shared(lane) : load_repeated<I32, 1>(lane);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        const I32 x = S::form == Form::depthwise ? load_int16(a[row] + at + v * lanes * 2) : shared;
        I32& sum = sums[row][v];
        sum = S::group == 4 ? dot_shared(sum, x, w[v]) : dot_int16(sum, x, w[v]);
      }
    }
    // Or g++ keeps the weights for the next part, in a register that the sums need.
    if constexpr (vector_registers == 16 && rows == tile_rows) asm("" : "+r"(weights));
  }
}

template <class S, std::size_t rows, std::size_t vectors>
void multiply_tile(Tile& tile) {
  const std::byte* a[rows];
  RANVIER_UNROLL
  for (std::size_t row = 0; row < rows; ++row) a[row] = tile.a[row];
  const std::byte* weights = tile.weights;
  std::uintptr_t ahead = tile.ahead;
  I32 sums[rows][vectors] = {};
  const std::ptrdiff_t* segment = tile.segments.data();
  do {
    std::ptrdiff_t at = *segment;
    const std::ptrdiff_t end = at + static_cast<std::ptrdiff_t>(tile.steps * S::step_bytes);
    do {
      if constexpr (S::form != Form::depthwise && rows == 1) {
        RANVIER_UNROLL
        for (std::size_t line = 0; line < vectors * vector_bytes; line += 64)
          prefetch<3>(reinterpret_cast<std::uintptr_t>(weights) + 2048 + line);
      } else if constexpr (S::form != Form::depthwise) {
        prefetch<2>(ahead += tile.ahead_step);
      }
      add_step<S>(a, at, weights, sums);
      weights += vectors * vector_bytes;
      at += S::step_bytes;
    } while (S::form != Form::depthwise && at < end);
  } while (++segment != tile.segments.data() + tile.segments.size());
  tile.ahead = ahead;
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index)
    tile.sums[index / vectors][index % vectors] = sums[index / vectors][index % vectors];
}

using TileLoop = void (*)(Tile&);

template <class S, std::size_t rows, std::size_t vectors = tile_vectors>
TileLoop tile_loop(std::size_t wanted_vectors) {
  if constexpr (vectors > 1) {
    if (wanted_vectors < vectors) return tile_loop<S, rows, vectors - 1>(wanted_vectors);
  }
  return multiply_tile<S, rows, vectors>;
}

// One vector of a panel's columns.
struct Columns {
  RANVIER_INLINE Columns(const GemmPanel& panel, std::size_t vectors, std::size_t v)
      : header(panel.packed + v * vector_bytes),
        row_bytes(vectors * vector_bytes),
        count(std::min(panel.columns - v * lanes, lanes)) {}

  template <class Vector>
  [[nodiscard]] RANVIER_INLINE Vector row(std::size_t index) const {
    return load<Vector>(header + index * row_bytes);
  }

  const std::byte* header;
  std::size_t row_bytes;
  std::size_t count;
};

template <bool has_row_codes>
void finish_scaled(const I32 (*sums)[tile_vectors], std::size_t live, std::size_t vectors,
                   const GemmPanel& panel, const ByteFinish& finish) {
  const F32 low = splat<F32>(finish.min);
  const F32 high = splat<F32>(finish.max);
  const bool gives_sums = finish.kind == Kind::sums;
  const RowCode* const codes = finish.codes;
  const RowCode shared = *codes;
  const std::ptrdiff_t y_step = panel.y_step;
  for (std::size_t v = 0; v < vectors; ++v) {
    const Columns columns(panel, vectors, v);
    const U32 weight_sum = columns.row<U32>(byte_header::weight_sum);
    const U32 weight_zero = columns.row<U32>(byte_header::weight_zero);
    const F32 scale = columns.row<F32>(byte_header::scale);
    const F32 bias = columns.row<F32>(byte_header::bias);
    for (std::size_t row = 0; row < live; ++row) {
      std::byte* const y = panel.y + v * vector_bytes + static_cast<std::ptrdiff_t>(row) * y_step;
      const RowCode code = has_row_codes ? codes[row] : shared;
      U32 sum = as<U32>(sums[row][v]) - weight_sum * static_cast<unsigned>(code.zero_point);
      if (has_row_codes) sum -= weight_zero * static_cast<unsigned>(code.sum);
      if (!gives_sums)
        sum = as<U32>(clamp(to_float(as<I32>(sum)) * (code.scale * scale) + bias, low, high));
      store_first(y, sum, columns.count);
    }
  }
}

// One vector of columns of int16 results.
class Int16Columns : Columns {
 public:
  RANVIER_INLINE Int16Columns(const GemmPanel& panel, std::size_t vectors, std::size_t v,
                              const ByteFinish& finish)
      : Columns(panel, vectors, v),
        offset_(row<I32>(byte_header::offset)),
        mantissa_(row<I32>(byte_header::mantissa)),
        shift_(row<I32>(byte_header::shift)),
        carry_(row<U32>(byte_header::carry)),
        zero_point_(splat<I32>(finish.zero_point)),
        low_(finish.low - zero_point_),
        high_(finish.high - zero_point_),
        y_(panel.y + v * lanes * 2),
        y_step_(panel.y_step) {}

  [[nodiscard]] RANVIER_INLINE I32 rescale_wrapping(I32 sum) const {
    return multiply_exact(add_wrapping(sum, offset_), mantissa_, shift_);
  }

  // The 47 bits of the product are taken in two parts, so that no step needs more than 32.
  [[nodiscard]] RANVIER_INLINE I32 rescale(I32 sum) const {
    const I32 lower = dot_int16(I32{}, (sum & 0x7FFF) | 0x10000, mantissa_);
    const I32 product = (sum >> 15) * (mantissa_ & 0xFFFF) + (lower >> 15);
    const U32 rest = as<U32>(shift_ - 15);
    const U32 carried = ((as<U32>(product) & ((splat<U32>(1) << rest) - 1)) + carry_) >> rest;
    return add_wrapping(offset_, (product >> as<I32>(rest)) + as<I32>(carried));
  }

  [[nodiscard]] RANVIER_INLINE I32 rescale(const std::int64_t (&sums)[lanes]) const {
    I32 values{};
    for (std::size_t lane = 0; lane < count; ++lane) {
      const std::int64_t term = std::int64_t{carry_[lane]} << 15 | mantissa_[lane] >> 16;
      values[lane] = static_cast<std::int32_t>((sums[lane] * (mantissa_[lane] & 0xFFFF) + term) >>
                                               shift_[lane]);
    }
    return add_wrapping(offset_, values);
  }

  RANVIER_INLINE void store_row(std::size_t index, I32 values) const {
    store_int16(y_ + static_cast<std::ptrdiff_t>(index) * y_step_,
                clamp(values, low_, high_) + zero_point_, count);
  }

 private:
  I32 offset_, mantissa_, shift_;
  U32 carry_;
  I32 zero_point_, low_, high_;
  std::byte* y_;
  std::ptrdiff_t y_step_;
};

template <bool wraps>
void finish_int16(const Tile& tile, std::size_t live, std::size_t vectors, const GemmPanel& panel,
                  const ByteFinish& finish) {
  for (std::size_t v = 0; v < vectors; ++v) {
    const Int16Columns columns(panel, vectors, v, finish);
    for (std::size_t row = 0; row < live; ++row) {
      const I32 sum = tile.sums[row][v];
      columns.store_row(row, wraps ? columns.rescale_wrapping(sum) : columns.rescale(sum));
    }
  }
}

// 511 products of an int16 and an int8 fit 32 bits. Deeper sums are taken in stretches.
constexpr std::size_t safe_steps = 511 / 4;

void multiply_deep(TileLoop loop, const Tile& whole, std::size_t live, std::size_t vectors,
                   const GemmPanel& panel, const ByteFinish& finish) {
  const std::size_t steps = whole.steps;
  std::int64_t totals[tile_rows][tile_vectors][lanes] = {};
  std::ptrdiff_t start = 0;
  Tile tile{{}, {&start, 1}, 0, whole.weights, whole.ahead, 0, {}};
  for (std::size_t row = 0; row < tile_rows; ++row) tile.a[row] = whole.a[row];
  for (const std::ptrdiff_t segment : whole.segments) {
    for (std::size_t first = 0; first < steps; first += safe_steps) {
      start = segment + static_cast<std::ptrdiff_t>(first * Scheme<Form::bytes, 2>::step_bytes);
      tile.steps = std::min(steps - first, safe_steps);
      loop(tile);
      tile.weights += tile.steps * vectors * vector_bytes;
      for (std::size_t row = 0; row < live; ++row) {
        for (std::size_t v = 0; v < vectors; ++v) {
          std::int32_t sums[lanes];
          store(sums, tile.sums[row][v]);
          for (std::size_t lane = 0; lane < lanes; ++lane) totals[row][v][lane] += sums[lane];
        }
      }
    }
  }
  for (std::size_t v = 0; v < vectors; ++v) {
    const Int16Columns columns(panel, vectors, v, finish);
    for (std::size_t row = 0; row < live; ++row)
      columns.store_row(row, columns.rescale(totals[row][v]));
  }
}

template <class S>
void multiply(const GemmRows& a, const GemmPanel& whole_panel, const ByteFinish& whole_finish) {
  GemmPanel panel = copy_by_fields(whole_panel);
  ByteFinish finish = whole_finish;
  const std::size_t vectors = (panel.columns + lanes - 1) / lanes;
  const std::size_t row_bytes = vectors * vector_bytes;
  const std::byte* const weights = panel.packed + byte_header::rows * row_bytes;
  const TileLoop full = tile_loop<S, tile_rows>(vectors);
  Tile tile;
  tile.segments = a.segments;
  tile.steps = (a.segment_bytes + S::step_bytes - 1) / S::step_bytes;
  const std::size_t all_steps = tile.steps * a.segments.size();
  // The next panel, or the next layer's first, comes from a slow cache while this one is used.
  tile.ahead = reinterpret_cast<std::uintptr_t>(weights) + all_steps * row_bytes;
  const std::size_t tiles = std::max<std::size_t>(static_cast<std::size_t>(a.count) / tile_rows, 1);
  tile.ahead_step = std::min<std::size_t>((row_bytes + tiles - 1) / tiles, 64);
  for (RowCursor cursor(a); cursor.left() > 0;) {
    const auto live = static_cast<std::size_t>(std::min<std::int64_t>(cursor.left(), tile_rows));
    TileLoop loop = live > 3    ? full
                    : live == 1 ? tile_loop<S, 1>(vectors)
                                : tile_loop<S, 3>(vectors);
    // With int16, even so few rows are bound by their products.
    if constexpr (set_isa == Isa::avx2 && S::group == 2 && S::form != Form::depthwise) {
      if (live == 4) loop = tile_loop<S, 4>(vectors);
    }
    cursor.take(tile.a);
    tile.weights = weights;
    const bool is_deep = finish.kind == Kind::int16 && all_steps > safe_steps;
    if (!is_deep) loop(tile);
    if (is_deep) {
      multiply_deep(loop, tile, live, vectors, panel, finish);
    } else if (finish.kind >= Kind::int16) {
      (finish.kind == Kind::int16 ? finish_int16<false> : finish_int16<true>)(tile, live, vectors,
                                                                              panel, finish);
    } else if (finish.has_row_codes) {
      finish_scaled<true>(tile.sums, live, vectors, panel, finish);
      finish.codes += live;
    } else {
      finish_scaled<false>(tile.sums, live, vectors, panel, finish);
    }
    if (cursor.left() > 0) panel.y += static_cast<std::ptrdiff_t>(live) * panel.y_step;
  }
}

// A few rows at a time, so that each line of results stays in the cache until it is whole.
[[maybe_unused]] void finish_sums(const std::byte* rows, std::size_t count,
                                  const GemmPanel& whole_panel, const ByteFinish& whole_finish) {
  GemmPanel panel = copy_by_fields(whole_panel);
  ByteFinish finish = whole_finish;
  const auto* const sums = reinterpret_cast<const I32(*)[tile_vectors]>(rows);
  for (std::size_t first = 0; first < count; first += tile_rows) {
    panel.y = whole_panel.y + static_cast<std::ptrdiff_t>(first) * panel.y_step;
    if (finish.has_row_codes) finish.codes = whole_finish.codes + first;
    (finish.has_row_codes ? finish_scaled<true>
                          : finish_scaled<false>)(sums + first, std::min(count - first, tile_rows),
                                                  (panel.columns + lanes - 1) / lanes, panel,
                                                  finish);
  }
}

template <class Operand>
void prepare(const std::uint8_t* from, std::size_t count, std::uint8_t flip, std::byte* to) {
  constexpr std::size_t run = vector_bytes / sizeof(Operand);
  for (; count >= run; count -= run, from += run, to += vector_bytes) {
    std::uint8_t stored[run];
    Operand operands[run];
    std::memcpy(stored, from, sizeof stored);
    for (std::size_t at = 0; at < run; ++at) operands[at] = stored[at] ^ flip;
    std::memcpy(to, operands, sizeof operands);
  }
  if constexpr (sizeof(Operand) == 1) {
    if (count != 0) store_bytes(to, load_bytes(from, count) ^ flip, count);
  } else {
    for (std::size_t at = 0; at < count; ++at)
      store(to + at * sizeof(Operand), static_cast<Operand>(from[at] ^ flip));
  }
}

template <std::size_t group>
void sum_rows(const GemmRows& a, RowCode* codes) {
  const I32 ones = splat<I32>(group == 4 ? 0x01010101 : 0x10001);
  for (RowCursor cursor(a); cursor.left() > 0; ++codes) {
    const std::byte* row[1];
    cursor.take(row);
    I32 sum{};
    for (const std::ptrdiff_t segment : a.segments) {
      for (std::size_t at = 0; at < a.segment_bytes; at += vector_bytes) {
        const std::size_t count = std::min(a.segment_bytes - at, vector_bytes);
        const I32 operands = as<I32>(load_bytes(row[0] + segment + at, count));
        sum = group == 4 ? add_wrapping(dot_small(sum, operands, ones), splat<I32>(4 * dot_offset))
                         : dot_int16(sum, operands, ones);
      }
    }
    codes->sum = fold_lanes(sum, [](I32 x, I32 y) { return add_wrapping(x, y); })[0];
  }
}

// Up to four weights, from `first` on, of a vector of columns, as the bytes of its lanes.
[[gnu::noinline]] U32 load_any_quads(const ByteColumns& weights, const std::uint8_t* first,
                                     std::size_t columns, std::int64_t count) {
  std::uint32_t words[lanes] = {};
  for (std::uint32_t& word : std::span(words, columns)) {
    const std::uint8_t* const from = first + (&word - words) * weights.column_step;
    for (std::int64_t k = 0; k < count; ++k)
      word |= std::uint32_t{from[k * weights.depth_step]} << (8 * k);
  }
  return load<U32>(words);
}

template <std::size_t... lane>
RANVIER_INLINE U32 load_quads(const ByteColumns& weights, const std::uint8_t* first,
                              std::size_t columns, std::int64_t count,
                              std::index_sequence<lane...> /*lanes*/) {
  if (columns >= lanes && count >= 4) {
    if (weights.depth_step == 1)
      return U32{load<std::uint32_t>(first + std::int64_t{lane} * weights.column_step)...};
    if (weights.column_step == 1) {
      U32 quads{};
      RANVIER_UNROLL
      for (int k = 0; k < 4; ++k)
        quads |= as<U32>(load_widened(first + k * weights.depth_step)) << (8 * k);
      return quads;
    }
  }
  return load_any_quads(weights, first, std::min(columns, lanes), std::min<std::int64_t>(count, 4));
}

// Moves the four weights of each lane, which begin at `first`, to their fields.
template <class S>
RANVIER_INLINE U32 to_fields(U32 quads, std::size_t first) {
  if constexpr (S::group == 4) return quads << S::place(first);
  U32 fields{};
  RANVIER_UNROLL
  for (std::size_t k = 0; k < 4; ++k) fields |= (quads >> (8 * k) & 0xFF) << S::place(first + k);
  return fields;
}

template <class S>
void pack(const ByteColumns& stored, std::byte* rows, std::int32_t* sums) {
  constexpr std::uint32_t each_byte = 0x01010101;
  const ByteColumns weights = stored;  // A copy, which stores of bytes cannot change.
  U32 totals[tile_vectors] = {};
  for (std::int64_t segment = 0; segment < weights.segments; ++segment) {
    for (std::int64_t first = 0; first < weights.depth; first += std::int64_t{S::depth}) {
      for (std::size_t column = 0; column < weights.columns; column += lanes) {
        const std::uint8_t* const from = weights.data + segment * weights.segment_step +
                                         static_cast<std::int64_t>(column) * weights.column_step;
        U32 lane{};
        for (std::size_t k = 0; k < S::depth; k += 4) {
          const std::int64_t at = first + static_cast<std::int64_t>(k);
          const std::int64_t left = weights.depth - at;
          if (left <= 0) break;
          const std::uint32_t is_weight = left >= 4 ? ~0U : (1U << (8 * left)) - 1;
          const U32 quads =
              (load_quads(weights, from + at * weights.depth_step, weights.columns - column, left,
                          std::make_index_sequence<lanes>()) ^
               weights.flip * each_byte) &
              is_weight;
          const U16 raised = as<U16>(quads ^ 128 * each_byte);
          const U32 pairs = as<U32>((raised & 0xFF) + (raised >> 8));
          totals[column / lanes] += (pairs & 0xFFFF) + (pairs >> 16) - 4 * 128;
          // `run` takes a sifted offset off again, also where it meets whatever follows the row.
          const U32 fields = as<U32>(as<U8>(quads) + static_cast<std::uint8_t>(S::offset));
          lane |= to_fields<S>(S::form == Form::sifted ? fields : fields & is_weight, k);
        }
        store(rows, lane);
        rows += vector_bytes;
      }
    }
  }
  std::memcpy(sums, totals, weights.columns * sizeof *sums);
}

template <Form form, std::size_t group>
constexpr ByteWeightKernel kernel(std::string_view name) {
  using S = Scheme<form, group>;
  ByteWeightKernel row{kernel_info(name, tile_rows, "x", tile_vectors * lanes),
                       form,
                       form == Form::sifted ? 0 : S::offset,
                       lanes,
                       tile_vectors * lanes,
                       sizeof(typename S::Operand),
                       multiply<S>,
                       prepare<typename S::Operand>,
                       sum_rows<group>,
                       nullptr};
  if constexpr (form == Form::sifted) row.finish_sums = finish_sums;
  if constexpr (form != Form::depthwise) row.pack = pack<S>;
  return row;
}

// Those after the third are for the weights or the operands that the first is not the best for.
template <std::size_t group>
constexpr auto kernels() {
  constexpr std::array all{kernel<Form::bytes, group>("w8_gemm_"),
                           kernel<Form::nibbles, small_group>("w4_gemm_"),
                           kernel<Form::depthwise, 2>("w8_depthwise_")};
  if constexpr (group == 4) {
    return std::array{all[0], all[1], all[2], kernel<Form::bytes, 2>("w8_gemm16_")};
  } else if constexpr (set_isa == Isa::avx2) {
    return std::array{all[0], all[1], all[2], kernel<Form::small_bytes, 2 * group>("w8_gemm7_"),
                      kernel<Form::sifted, 2 * group>("w8_gemm_sifted_")};
  } else if constexpr (has_small_dot) {
    return std::array{all[0], all[1], all[2], kernel<Form::small_bytes, 2 * group>("w8_gemm7_")};
  } else {
    return all;
  }
}

}  // namespace byte_weights

constexpr auto byte_weight_rows = byte_weights::kernels<dot_group>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ByteWeightKernel, byte_weight_rows);
