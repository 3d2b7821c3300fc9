#include "backends/cpu/kernels/fold.h"

#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/byte_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// A total takes raw vectors, lane by lane. `neutral` changes nothing, and `finish` gives stored
// outputs. `side_by_side` of them hide the latency of `add`. To fold across lanes as well,
// `in_lanes` gives 32-bit totals for `Combine`, and `finish_lanes` makes stored outputs of such.

template <Fold fold>
class FloatTotal {
 public:
  using Element = float;
  using Lanes = F32;
  using Combine = std::conditional_t<fold == Fold::max, Largest,
                                     std::conditional_t<fold == Fold::min, Smallest, Add>>;
  static constexpr std::size_t side_by_side = 4;

  FloatTotal() = default;
  // A sum still starts from 0, so that a box of -0 has one result in every loop.
  RANVIER_INLINE FloatTotal(U8 first, const FoldArithmetic& /*arithmetic*/)
      : total_(fold == Fold::sum ? as<F32>(first) + 0 : as<F32>(first)) {}

  RANVIER_INLINE static U8 neutral(const FoldArithmetic& /*arithmetic*/) {
    return as<U8>(splat<F32>(start));
  }

  RANVIER_INLINE void add(U8 raw, const FoldArithmetic& /*arithmetic*/) {
    const F32 x = as<F32>(raw);
    total_ = fold == Fold::root_of_squares ? multiply_add(x, x, total_) : Combine{}(x, total_);
  }
  RANVIER_INLINE void merge(const FloatTotal& other) { total_ = Combine{}(total_, other.total_); }
  [[nodiscard]] RANVIER_INLINE F32 in_lanes() const { return total_; }

  [[nodiscard]] RANVIER_INLINE U8 finish(const FoldArithmetic& arithmetic) const {
    return finish_lanes(total_, arithmetic);
  }
  RANVIER_INLINE static U8 finish_lanes(F32 total, const FoldArithmetic& arithmetic) {
    F32 result = std::is_same_v<Combine, Add> ? total * arithmetic.rescale.factor : total;
    if constexpr (fold == Fold::root_of_squares) result = square_root(result);
    return as<U8>(
        clamp(result, splat<F32>(arithmetic.epilogue.min), splat<F32>(arithmetic.epilogue.max)));
  }

 private:
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  static constexpr float start = fold == Fold::max ? -infinity : fold == Fold::min ? infinity : 0;

  F32 total_ = F32{} + start;
};

template <Fold fold>
class ByteExtreme {
 public:
  using Element = std::uint8_t;
  using Lanes = U8;
  using Combine = std::conditional_t<fold == Fold::max, Largest, Smallest>;
  static constexpr std::size_t side_by_side = 2;

  ByteExtreme() = default;
  RANVIER_INLINE ByteExtreme(U8 first, const FoldArithmetic& arithmetic)
      : extreme_(first ^ arithmetic.x_flip) {}

  RANVIER_INLINE static U8 neutral(const FoldArithmetic& arithmetic) {
    return splat<U8>(start ^ arithmetic.x_flip);
  }

  RANVIER_INLINE void add(U8 raw, const FoldArithmetic& arithmetic) {
    extreme_ = Combine{}(extreme_, raw ^ arithmetic.x_flip);
  }
  RANVIER_INLINE void merge(const ByteExtreme& other) {
    extreme_ = Combine{}(extreme_, other.extreme_);
  }
  [[nodiscard]] RANVIER_INLINE U8 in_lanes() const { return extreme_; }

  RANVIER_INLINE static U8 finish_lanes(U8 bytes, const FoldArithmetic& arithmetic) {
    bytes = Combine{}(bytes, as<U8>(as<U32>(bytes) >> 16));
    const I32 lowest = as<I32>(Combine{}(bytes, as<U8>(as<U32>(bytes) >> 8))) & 0xFF;
    ByteExtreme joined;
    joined.extreme_ = narrow_to_bytes(lowest, lowest, lowest, lowest);
    return joined.finish(arithmetic);
  }

  [[nodiscard]] RANVIER_INLINE U8 finish(const FoldArithmetic& arithmetic) const {
    const Epilogue& epilogue = arithmetic.epilogue;
    return clamp(extreme_, splat<U8>(epilogue.low), splat<U8>(epilogue.high)) ^ epilogue.sign_flip;
  }

 private:
  static constexpr std::uint8_t start = fold == Fold::max ? 0 : 255;

  U8 extreme_ = U8{} + start;
};

RANVIER_INLINE I32 rescaled(I32 sum, const FoldArithmetic& arithmetic) {
  if (arithmetic.divisor != 0) [[unlikely]] {
    const I32 half = splat<I32>(arithmetic.divisor / 2);
    return (sum > 0 ? sum + half : sum - half) / arithmetic.divisor;
  }
  if (arithmetic.epilogue.kind == Epilogue::Kind::exact_bytes) {
    const FixedPointMultiplier multiplier = arithmetic.rescale.multiplier;
    return multiply_exact(sum, splat<I32>(multiplier.mantissa), splat<I32>(multiplier.exponent));
  }
  return round_to_int(min(to_float(sum) * arithmetic.rescale.factor, splat<F32>(512)));
}

// Only folds across lanes.
class ByteRowSum {
 public:
  using Element = std::uint8_t;
  using Lanes = U32;
  using Combine = Add;
  static constexpr std::size_t side_by_side = 4;

  RANVIER_INLINE static U8 neutral(const FoldArithmetic& arithmetic) {
    return splat<U8>(arithmetic.x_flip);
  }

  RANVIER_INLINE void add(U8 raw, const FoldArithmetic& arithmetic) {
    sums_ += partial_sums(raw ^ arithmetic.x_flip);
  }
  RANVIER_INLINE void merge(const ByteRowSum& other) { sums_ += other.sums_; }
  [[nodiscard]] RANVIER_INLINE U32 in_lanes() const { return sums_; }

  RANVIER_INLINE static U8 finish_lanes(U32 sums, const FoldArithmetic& arithmetic) {
    const I32 values[4] = {rescaled(as<I32>(sums - arithmetic.offset), arithmetic)};
    return gather_quarters(ByteWriter(arithmetic.epilogue).narrow(values));
  }

 private:
  U32 sums_{};
};

// Only keeps lanes apart. It adds in 16-bit lanes, with no shuffle: whole pairs of bytes, and their
// upper bytes alone. The sums of the lower bytes are then the difference.
class ByteSum {
 public:
  using Element = std::uint8_t;
  using Combine = Add;
  static constexpr std::size_t side_by_side = 1;

  RANVIER_INLINE void add(U8 raw, const FoldArithmetic& arithmetic) {
    const U16 pairs = as<U16>(raw ^ arithmetic.x_flip);
    pairs_ += pairs;
    uppers_ += pairs >> 8;
    if (--room_ == 0) [[unlikely]] {
      widen();
    }
  }

  // Four at a time, with one check for room, and one addition that waits for the last.
  RANVIER_INLINE void add_four(const std::byte* first, std::size_t step, std::size_t bytes,
                               const FoldArithmetic& arithmetic) {
    if (room_ <= 4) [[unlikely]]
      widen();
    U16 pairs[4];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < 4; ++index)
      pairs[index] = as<U16>(load_bytes(first + index * step, bytes) ^ arithmetic.x_flip);
    pairs_ += (pairs[0] + pairs[1]) + (pairs[2] + pairs[3]);
    uppers_ += ((pairs[0] >> 8) + (pairs[1] >> 8)) + ((pairs[2] >> 8) + (pairs[3] >> 8));
    room_ -= 4;
  }

  RANVIER_INLINE void add_sums(const std::byte* from) {
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part)
      sums_[part] += load<U32>(from + part * vector_bytes);
  }
  RANVIER_INLINE void store_sums(std::byte* to) {
    widen();
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) store(to + part * vector_bytes, sums_[part]);
  }

  [[nodiscard]] RANVIER_INLINE U8 finish(const FoldArithmetic& arithmetic) {
    widen();
    I32 values[4];
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) {
      values[part] = rescaled(as<I32>(sums_[part] - arithmetic.offset), arithmetic);
    }
    return ByteWriter(arithmetic.epilogue).narrow(values);
  }

 private:
  static constexpr int capacity = 256;

  RANVIER_INLINE void widen() {
    const U16 lowers = pairs_ - (uppers_ << 8);
    I32 wide[4];
    widen_halves(zip_low(lowers, uppers_), zip_high(lowers, uppers_), wide);
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) sums_[part] += as<U32>(wide[part]);
    pairs_ = uppers_ = U16{};
    room_ = capacity;
  }

  U16 pairs_{};
  U16 uppers_{};
  U32 sums_[4]{};
  int room_ = capacity;
};

RANVIER_INLINE std::size_t place_of(std::size_t part, std::size_t last) {
  return std::min(part * vector_bytes, last);
}

template <class Total, std::size_t width>
RANVIER_INLINE void add_channels(const FoldArithmetic& arithmetic, const std::byte* cell,
                                 std::size_t bytes, Total (&totals)[width],
                                 std::size_t last = (width - 1) * vector_bytes) {
  RANVIER_UNROLL
  for (std::size_t part = 0; part < width; ++part) {
    totals[part].add(load_bytes(cell + place_of(part, last), bytes), arithmetic);
  }
}

// Folds `width` vectors of channels over one box. `bytes` of each are read, and `kept` stored. None
// begins after `last`, so the last ones may overlap.
template <class Total, std::size_t width>
RANVIER_INLINE void fold_channels(const FoldArithmetic& arithmetic, const FoldRun& run,
                                  const std::byte* x, std::byte* y, std::size_t bytes,
                                  std::size_t kept, std::size_t last = (width - 1) * vector_bytes) {
  const auto& [depth, height, across] = run.box;
  Total totals[width];
  for (std::size_t plane = 0; plane < depth.count; ++plane) {
    for (std::size_t row = 0; row < height.count; ++row) {
      const std::byte* cells = x + plane * depth.step + row * height.step;
      std::size_t column = 0;
      if constexpr (std::is_same_v<Total, ByteSum>) {
        for (; column + 4 <= across.count; column += 4) {
          RANVIER_UNROLL
          for (std::size_t part = 0; part < width; ++part)
            totals[part].add_four(cells + column * across.step + place_of(part, last), across.step,
                                  bytes, arithmetic);
        }
      }
      for (; column < across.count; ++column) {
        add_channels(arithmetic, cells + column * across.step, bytes, totals, last);
      }
    }
  }
  RANVIER_UNROLL
  for (std::size_t part = 0; part < width; ++part) {
    store_bytes(y + place_of(part, last), totals[part].finish(arithmetic), kept);
  }
}

// Out of line, since only the last boxes of a tensor need it. Of a long one, only the last cells
// have to be read in part, which is slow without masks.
template <class Total>
[[gnu::noinline]] void fold_last_channels(const FoldArithmetic& arithmetic, const FoldRun& run,
                                          const std::byte* x, std::byte* y, std::size_t bytes) {
  if constexpr (has_masks) return fold_channels<Total, 1>(arithmetic, run, x, y, bytes, bytes);
  const auto [depth, height, across] = run.box;
  Total total;
  for (std::size_t plane = 0; plane < depth.count; ++plane) {
    for (std::size_t row = 0; row < height.count; ++row) {
      for (std::size_t column = 0; column < across.count; ++column) {
        const std::byte* const cell =
            x + plane * depth.step + row * height.step + column * across.step;
        const bool has_room = run.x_end - cell >= std::ptrdiff_t{vector_bytes};
        total.add(has_room ? load<U8>(cell) : load_bytes(cell, bytes), arithmetic);
      }
    }
  }
  store_bytes(y, total.finish(arithmetic), bytes);
}

template <class Total>
void fold_boxes(const FoldArithmetic& shared_arithmetic, const FoldRun& shared_run) {
  // A cache line is best read once.
  constexpr std::size_t width =
      std::max<std::size_t>(Total::side_by_side, vector_bytes == 32 ? 2 : 1);
  const FoldArithmetic arithmetic = shared_arithmetic;  // Copies, which no store can change.
  FoldRun run = shared_run;
  const bool is_dense = run.y_step == run.cell_bytes;
  // With a stride of 1, thin pixels are channels of one wide pixel.
  if (is_dense && run.x_step == run.cell_bytes && run.cell_bytes % vector_bytes != 0)
    run.cell_bytes *= std::exchange(run.pixels, 1);
  // Before this, what a vector holds beyond its pixel is replaced by the next ones.
  const std::byte* const y_end =
      run.y + (is_dense && !has_masks ? shared_run.pixels * run.y_step : 0);
  std::size_t reach = vector_bytes;
  for (const FoldRun::Axis& axis : run.box) reach += (axis.count - 1) * axis.step;
  // Over many cells, one vector waits for its own sums for as long as several would take.
  const bool is_long = run.box[1].count * run.box[2].count >= 16;
  const std::size_t least_together = is_long ? vector_bytes + 1 : width * vector_bytes;
  for (std::size_t pixel = 0; pixel < run.pixels; ++pixel) {
    const std::byte* x = run.x + pixel * run.x_step;
    std::byte* y = run.y + pixel * run.y_step;
    std::size_t at = 0;
    if constexpr (width > 1) {
      for (; at + least_together <= run.cell_bytes; at += width * vector_bytes) {
        fold_channels<Total, width>(arithmetic, run, x + at, y + at, vector_bytes, vector_bytes,
                                    run.cell_bytes - at - vector_bytes);
      }
    }
    for (; at < run.cell_bytes; at += vector_bytes) {
      // Over many cells, a last vector that overlaps the one before is as quick as a whole one.
      if (is_long && run.cell_bytes > vector_bytes)
        at = std::min(at, run.cell_bytes - vector_bytes);
      // Whole vectors are quicker to read, and what they hold of other cells is not stored.
      const std::size_t kept = std::min(run.cell_bytes - at, vector_bytes);
      if (reach <= static_cast<std::size_t>(run.x_end - (x + at))) [[likely]] {
        fold_channels<Total, 1>(
            arithmetic, run, x + at, y + at, vector_bytes,
            y_end - (y + at) >= std::ptrdiff_t{vector_bytes} ? vector_bytes : kept);
      } else {
        fold_last_channels<Total>(shared_arithmetic, shared_run, x + at, y + at, kept);
      }
    }
  }
}

// Nearly every pool has one of a few windows, which are too small to hide any other work.
template <class Total, std::size_t lines, std::size_t columns>
RANVIER_INLINE U8 fold_window(const FoldArithmetic& arithmetic, const std::byte* x,
                              std::size_t down, std::size_t across) {
  Total total(load<U8>(x), arithmetic);
  RANVIER_UNROLL
  for (std::size_t cell = 1; cell < lines * columns; ++cell)
    total.add(load<U8>(x + cell / columns * down + cell % columns * across), arithmetic);
  return total.finish(arithmetic);
}

template <class Total, std::size_t lines, std::size_t columns>
void fold_windows(const FoldArithmetic& shared_arithmetic, const FoldRun& run, std::size_t down,
                  std::size_t across) {
  const FoldArithmetic arithmetic = shared_arithmetic;  // Copies, which no store can change.
  const std::size_t x_step = run.x_step;
  const std::size_t y_step = run.y_step;
  const bool is_dense = y_step == run.cell_bytes;
  // With a stride of 1, pixels are channels of one wide pixel.
  const bool is_flat = is_dense && x_step == y_step;
  const std::size_t bytes = run.cell_bytes * (is_flat ? run.pixels : 1);
  std::size_t left = is_flat ? 1 : run.pixels;
  const std::byte* x = run.x;
  std::byte* y = run.y;
  if (bytes >= vector_bytes) {
    // The last vector overlaps the one before.
    const std::size_t last = bytes - vector_bytes;
    for (; left > 0; --left, x += x_step, y += y_step) {
      for (std::size_t at = 0; at < last; at += vector_bytes)
        store(y + at, fold_window<Total, lines, columns>(arithmetic, x + at, down, across));
      store(y + last, fold_window<Total, lines, columns>(arithmetic, x + last, down, across));
    }
    return;
  }
  // Whole vectors are quicker to read. Without masks they are quicker to store too, where the next
  // pixels replace what they hold beyond their own.
  const auto reach =
      static_cast<std::ptrdiff_t>((lines - 1) * down + (columns - 1) * across + vector_bytes);
  const std::byte* const x_end = run.x_end;
  for (; left > 0 && x_end - x >= reach; --left, x += x_step, y += y_step) {
    const U8 folded = fold_window<Total, lines, columns>(arithmetic, x, down, across);
    if (!has_masks && is_dense && left * bytes >= vector_bytes) {
      store(y, folded);
    } else {
      store_bytes(y, folded, bytes);
    }
  }
  for (; left > 0; --left, x += x_step, y += y_step)
    fold_last_channels<Total>(shared_arithmetic, run, x, y, bytes);
}

template <class Total>
void fold_cells(const FoldArithmetic& arithmetic, const FoldRun& run) {
  if constexpr (std::is_same_v<typename Total::Combine, Largest> ||
                std::is_same_v<Total, FloatTotal<Fold::sum>>) {
    const auto& [depth, height, across] = run.box;
    const FoldRun::Axis along = across.count == 1 ? height : across;
    const std::size_t cells = depth.count == 1 ? height.count * across.count : 0;
    const bool is_line = along.count == cells;
    if (cells == 2) return fold_windows<Total, 1, 2>(arithmetic, run, 0, along.step);
    if (cells == 3) return fold_windows<Total, 1, 3>(arithmetic, run, 0, along.step);
    if (cells == 4)
      return fold_windows<Total, 2, 2>(arithmetic, run, is_line ? 2 * along.step : height.step,
                                       along.step);
    if (cells == 9)
      return fold_windows<Total, 3, 3>(arithmetic, run, is_line ? 3 * along.step : height.step,
                                       along.step);
  }
  fold_boxes<Total>(arithmetic, run);
}

void sum_float_stretch(const FoldArithmetic& /*arithmetic*/, const FoldRun& run) {
  FoldArithmetic plain{};
  plain.rescale.factor = 1;
  plain.epilogue.max = std::numeric_limits<float>::infinity();
  plain.epilogue.min = -plain.epilogue.max;
  fold_cells<FloatTotal<Fold::sum>>(plain, run);
}

// A few cells at a time, so that memory is read in order. A cell's last vector overlaps the one
// before it.
void sum_byte_stretch(const FoldArithmetic& shared_arithmetic, const FoldRun& shared_run) {
  constexpr std::size_t together = 32;
  const FoldArithmetic arithmetic = shared_arithmetic;
  const FoldRun run = shared_run;
  const auto [count, step] = run.box[2];
  const std::size_t bytes = std::min(run.cell_bytes, vector_bytes);
  for (std::size_t first = 0; first < count; first += together) {
    for (std::size_t at = 0; at < run.cell_bytes; at += vector_bytes) {
      ByteSum total;
      if (first > 0) total.add_sums(run.y + at * lane_bytes);
      const std::byte* x = run.x + first * step + std::min(at, run.cell_bytes - bytes);
      std::size_t left = std::min(count - first, together);
      for (; bytes == vector_bytes && left >= 4; left -= 4, x += 4 * step)
        total.add_four(x, step, vector_bytes, arithmetic);
      for (; left > 0; --left, x += step) total.add(load_bytes(x, bytes), arithmetic);
      total.store_sums(run.y + at * lane_bytes);
    }
  }
}

void join_byte_stretches(const FoldArithmetic& arithmetic, const FoldRun& run) {
  const auto [count, step] = run.box[2];
  const std::size_t bytes = std::min(run.cell_bytes, vector_bytes);
  for (std::size_t at = 0; at < run.cell_bytes; at += vector_bytes) {
    ByteSum total;
    for (std::size_t stretch = 0; stretch < count; ++stretch)
      total.add_sums(run.x + stretch * step + at * lane_bytes);
    store_bytes(run.y + std::min(at, run.cell_bytes - bytes), total.finish(arithmetic), bytes);
  }
}

template <class Total, std::size_t width>
RANVIER_INLINE void add_cell(const FoldArithmetic& arithmetic, const std::byte* cell,
                             std::size_t bytes, Total (&totals)[width]) {
  std::size_t at = 0;
  for (; at + width * vector_bytes <= bytes; at += width * vector_bytes)
    add_channels(arithmetic, cell + at, vector_bytes, totals);
  for (; at + vector_bytes <= bytes; at += vector_bytes) {
    totals[0].add(load<U8>(cell + at), arithmetic);
  }
  if (at < bytes) {
    totals[0].add(load_between(cell + at, 0, bytes - at, Total::neutral(arithmetic)), arithmetic);
  }
}

template <class Total>
RANVIER_INLINE typename Total::Lanes fold_box(const FoldArithmetic& arithmetic, const FoldRun& run,
                                              const std::byte* x) {
  constexpr std::size_t width = Total::side_by_side;
  const auto& [depth, height, across] = run.box;
  Total totals[width];
  for (std::size_t plane = 0; plane < depth.count; ++plane) {
    for (std::size_t row = 0; row < height.count; ++row) {
      const std::byte* cells = x + plane * depth.step + row * height.step;
      for (std::size_t column = 0; column < across.count; ++column) {
        add_cell(arithmetic, cells + column * across.step, run.cell_bytes, totals);
      }
    }
  }
  RANVIER_UNROLL
  for (std::size_t part = 1; part < width; ++part) totals[0].merge(totals[part]);
  return totals[0].in_lanes();
}

// Short rows are not worth merging several totals for. Four of them hide each other's latency.
template <class Total>
RANVIER_INLINE void fold_four_rows(const FoldArithmetic& arithmetic, const FoldRun& run,
                                   std::size_t first, typename Total::Lanes* results) {
  const std::byte* rows[4];
  RANVIER_UNROLL
  for (std::size_t row = 0; row < 4; ++row)
    rows[row] = run.x + std::min(first + row, run.pixels - 1) * run.x_step;
  Total totals[4];
  std::size_t at = 0;
  for (; at + vector_bytes <= run.cell_bytes; at += vector_bytes) {
    RANVIER_UNROLL
    for (std::size_t row = 0; row < 4; ++row) totals[row].add(load<U8>(rows[row] + at), arithmetic);
  }
  RANVIER_UNROLL
  for (std::size_t row = 0; row < 4; ++row) results[row] = totals[row].in_lanes();
  for (std::size_t row = 0; row < 4 && at < run.cell_bytes; ++row) {
    Total last;
    last.add(load_between(rows[row] + at, 0, run.cell_bytes - at, Total::neutral(arithmetic)),
             arithmetic);
    results[row] = typename Total::Combine{}(results[row], last.in_lanes());
  }
}

// A vector of outputs at a time, which are dense.
template <class Total>
void fold_elements(const FoldArithmetic& shared_arithmetic, const FoldRun& shared_run) {
  using Lanes = typename Total::Lanes;
  constexpr std::size_t size = sizeof(typename Total::Element);
  constexpr typename Total::Combine combine;
  const FoldArithmetic arithmetic = shared_arithmetic;
  const FoldRun run = shared_run;
  const bool is_one_cell = run.box[0].count * run.box[1].count * run.box[2].count == 1;
  // Such as the parts of complex numbers.
  const bool has_float_pairs = size == 4 && is_one_cell && run.cell_bytes == 8 && run.x_step == 8;
  Lanes totals[lanes]{};
  for (std::size_t first = 0; first < run.pixels; first += lanes) {
    const std::size_t count = std::min(run.pixels - first, lanes);
    const std::byte* x = run.x + first * run.x_step;
    Lanes joined;
    if (has_float_pairs && count == lanes) {
      joined = fold_pairs(load<Lanes>(x), load<Lanes>(x + vector_bytes), combine);
    } else {
      // The widest vectors read long rows sooner one at a time.
      if (is_one_cell && run.cell_bytes <= (vector_bytes == 64 ? 1024 : 4096)) {
        for (std::size_t pixel = 0; pixel < count; pixel += 4)
          fold_four_rows<Total>(arithmetic, run, first + pixel, totals + pixel);
      } else {
        for (std::size_t pixel = 0; pixel < count; ++pixel)
          totals[pixel] = fold_box<Total>(arithmetic, run, x + pixel * run.x_step);
      }
      joined = fold_each(totals, combine);
    }
    store_bytes<lanes * size>(run.y + first * size, Total::finish_lanes(joined, arithmetic),
                              count * size);
  }
}

template <class Total>
constexpr FoldKernel cell_row(std::string_view name, Fold fold,
                              FoldKernel::Run sum_stretch = nullptr,
                              FoldKernel::Run join_stretches = nullptr) {
  return {kernel_info(name, "_of_cells"),
          fold,
          sizeof(typename Total::Element) > 1,
          false,
          fold_cells<Total>,
          sum_stretch,
          join_stretches};
}

template <class Total>
constexpr FoldKernel element_row(std::string_view name, Fold fold) {
  return {kernel_info(name, "_of_rows"), fold, sizeof(typename Total::Element) > 1, true,
          fold_elements<Total>};
}

constexpr std::array fold_rows{
    cell_row<FloatTotal<Fold::sum>>("f32_sum", Fold::sum, sum_float_stretch,
                                    fold_cells<FloatTotal<Fold::sum>>),
    cell_row<FloatTotal<Fold::root_of_squares>>("f32_l2", Fold::root_of_squares),
    cell_row<FloatTotal<Fold::min>>("f32_min", Fold::min),
    cell_row<FloatTotal<Fold::max>>("f32_max", Fold::max),
    cell_row<ByteSum>("u8_sum", Fold::sum, sum_byte_stretch, join_byte_stretches),
    cell_row<ByteExtreme<Fold::min>>("u8_min", Fold::min),
    cell_row<ByteExtreme<Fold::max>>("u8_max", Fold::max),
    element_row<FloatTotal<Fold::sum>>("f32_sum", Fold::sum),
    element_row<FloatTotal<Fold::min>>("f32_min", Fold::min),
    element_row<FloatTotal<Fold::max>>("f32_max", Fold::max),
    element_row<ByteRowSum>("u8_sum", Fold::sum),
    element_row<ByteExtreme<Fold::min>>("u8_min", Fold::min),
    element_row<ByteExtreme<Fold::max>>("u8_max", Fold::max),
};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FoldKernel, fold_rows);
