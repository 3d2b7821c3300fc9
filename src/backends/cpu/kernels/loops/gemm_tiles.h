#pragma once

// The loops of a matrix product, for floats and integers alike. `Output` finishes a tile of sums.

#include "backends/cpu/kernels/loops/tile_steps.h"

namespace ranvier::cpu::RANVIER_SET {

/// Copies a tile for code that needs it in memory, which leaves the tile itself in registers.
template <class Sum, std::size_t rows, std::size_t vectors>
RANVIER_INLINE void spill(const Sum (&sums)[rows][vectors], Sum (&spilled)[rows][vectors]) {
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index) {
    spilled[index / vectors][index % vectors] = sums[index / vectors][index % vectors];
  }
}

/// The caller has just stored each field, and a wider load would have to wait for them all.
RANVIER_INLINE GemmPanel copy_by_fields(const GemmPanel& panel) {
  const auto alone = [](auto field) {
    asm("" : "+r"(field));
    return field;
  };
  return {alone(panel.packed),  alone(panel.columns), alone(panel.y),     alone(panel.y_step),
          alone(panel.addends), alone(panel.weights), alone(panel.slopes)};
}

template <std::size_t rows, std::size_t bytes>
RANVIER_INLINE void prefetch_rows(const std::byte* first, std::ptrdiff_t step) {
  auto row = reinterpret_cast<std::uintptr_t>(first);
  RANVIER_UNROLL
  for (std::size_t left = rows; left > 0; --left, row += static_cast<std::size_t>(step)) {
    RANVIER_UNROLL
    for (std::size_t line = 0; line < bytes; line += 64) prefetch(row + line);
  }
}

/// Walks the rows of a `GemmRows`, and stays on the last one, so a short tile reads nothing else.
class RowCursor {
 public:
  RANVIER_INLINE explicit RowCursor(const GemmRows& a)
      : row_(a.data),
        row_step_(a.row_step),
        line_gap_(a.line_step - (a.line_rows - 1) * a.row_step),
        line_rows_(a.line_rows == 0 ? a.count : a.line_rows),
        left_in_line_(line_rows_ - a.first_in_line),
        left_(a.count) {}

  [[nodiscard]] RANVIER_INLINE std::int64_t left() const { return left_; }

  template <std::size_t count>
  RANVIER_INLINE void take(const std::byte* (&rows)[count]) {
    constexpr auto taken = static_cast<std::int64_t>(count);
    if (std::min(left_in_line_, left_) > taken) [[likely]] {
      RANVIER_UNROLL
      for (const std::byte*& row : rows) {
        row = row_;
        row_ += row_step_;
      }
      left_in_line_ -= taken;
      left_ -= taken;
      return;
    }
    RANVIER_UNROLL
    for (const std::byte*& row : rows) {
      row = row_;
      const bool ends_line = --left_in_line_ == 0;
      if (ends_line) left_in_line_ = line_rows_;
      if (--left_ > 0) row_ += ends_line ? line_gap_ : row_step_;
    }
  }

 private:
  const std::byte* row_;
  std::ptrdiff_t row_step_;
  std::ptrdiff_t line_gap_;
  std::int64_t line_rows_;
  std::int64_t left_in_line_;
  std::int64_t left_;
};

/// Such an output only stores its tile, and needs no register of its own.
template <class Output>
concept LeavesSums = Output::leaves_sums;

template <class Output, std::size_t span>
using StepsOf = std::conditional_t<std::is_integral_v<ElementOf<typename Output::Sum>>,
                                   IntegerSteps, SpreadingSteps<typename Output::Operand, span>>;

/// Multiplies rows by one panel that is `vectors` wide.
template <class Output, std::size_t vectors, std::size_t span, class Steps = StepsOf<Output, span>>
class PanelProduct {
  using Sum = typename Output::Sum;
  static constexpr std::size_t row_bytes = vectors * vector_bytes;
  static constexpr std::size_t span_bytes = span * lane_bytes;
  static_assert(vectors * lanes <= GemmKernel::most_columns);

 public:
  RANVIER_INLINE PanelProduct(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue,
                              std::size_t tiles)
      : cursor_(a),
        segments_(a.segments),
        segment_bytes_(a.segment_bytes),
        panel_(copy_by_fields(panel)),
        weights_(panel.weights != nullptr ? panel.weights
                                          : panel.packed + header_rows(Output::group) * row_bytes),
        ahead_(reinterpret_cast<std::uintptr_t>(weights_) + panel.gap +
               a.segments.size() * ((a.segment_bytes + span_bytes - 1) / span_bytes) * row_bytes),
        ahead_step_((Output::group == 1 && panel.fetched != 0) || span > 1
                        ? panel.fetched
                        : std::min<std::size_t>((row_bytes + tiles - 1) / tiles, 64)),
        output_(epilogue) {}

  [[nodiscard]] RANVIER_INLINE std::int64_t rows_left() const { return cursor_.left(); }

  template <std::size_t rows>
  RANVIER_INLINE void run_tile() {
    const auto live = static_cast<std::size_t>(std::min<std::int64_t>(cursor_.left(), rows));
    const std::byte* a[rows];
    cursor_.take(a);
    Sum sums[rows][vectors];
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        sums[row][v] = load<Sum>(panel_.packed + v * vector_bytes);
      }
    }
    if (std::is_same_v<Sum, F32> && panel_.addends != nullptr)
      prefetch_rows<rows, row_bytes / span>(panel_.addends, panel_.y_step);
    Steps::reorder(sums);
    multiply(a, sums);
    if constexpr (requires { Steps::restore(sums); }) {
      Steps::restore(sums);
    } else {
      Steps::reorder(sums);
    }
    if constexpr (vector_bytes == 64 && Output::group != 4) {
      // Otherwise g++ keeps some of the sums in memory throughout the loop.
      RANVIER_UNROLL
      for (std::size_t index = 0; index < rows * vectors; ++index) {
        Sum& sum = sums[index / vectors][index % vectors];
        sum = in_register(sum);
      }
    }
    constexpr bool is_bf16 = Output::group == 2 && std::is_same_v<Sum, F32>;
    if constexpr ((vector_registers == 16 || is_bf16) && Output::group != 1 && rows * vectors > 8 &&
                  !LeavesSums<Output>) {
      // The loop needs every register. If the epilogue's needs are weighed with its own, g++ keeps
      // some sums in memory throughout, at half the speed.
      Sum spilled[rows][vectors];
      spill(sums, spilled);
      asm("" : "+m"(spilled));
      output_.finish(spilled, live, panel_);
    } else {
      output_.finish(sums, live, panel_);
    }
  }

 private:
  template <std::size_t rows>
  RANVIER_INLINE void multiply(const std::byte* (&a)[rows], Sum (&sums)[rows][vectors]) {
    const std::byte* weights = weights_;
    const std::ptrdiff_t* segment = segments_.data();
    do {
      std::ptrdiff_t at = *segment;
      const std::ptrdiff_t end = at + static_cast<std::ptrdiff_t>(segment_bytes_);
      if constexpr (Steps::most_lanes == 4) {
        // The last lane may be a part of one.
        constexpr auto lane = static_cast<std::ptrdiff_t>(lane_bytes);
        for (; end - at > 3 * lane; at += 4 * lane) add<4>(a, at, weights, sums);
        if (end - at > lane) add<2>(a, std::exchange(at, at + 2 * lane), weights, sums);
        if (end > at) add<1>(a, at, weights, sums);
      } else {
        const std::ptrdiff_t last = end - static_cast<std::ptrdiff_t>(span_bytes);
        do {
          add<1>(a, span == 1 ? at : std::min(at, last), weights, sums);
          at += span_bytes;
        } while (at < end);
      }
    } while (++segment != segments_.data() + segments_.size());
  }

  template <std::size_t count, std::size_t rows>
  RANVIER_INLINE void add(const std::byte* (&a)[rows], std::ptrdiff_t at, const std::byte*& weights,
                          Sum (&sums)[rows][vectors]) {
    if constexpr (rows == 1) {
      // One row is bound by its own weights. The CPU streams the widest rows best by itself.
      constexpr std::size_t fetched = row_bytes < 256 ? count * row_bytes : 0;
      RANVIER_UNROLL
      for (std::size_t line = 0; line < fetched; line += 64)
        prefetch(reinterpret_cast<std::uintptr_t>(weights) + 2048 + line);
    } else if (span == 1 || ahead_step_ != 0) {
      // The next panel, or the next layer's first, comes from a slow cache while this one is used.
      // A tile for few columns only fetches upcoming memory.
      prefetch<2>(ahead_);
      ahead_ += count * ahead_step_;
    }
    Steps::template add<count>(a, at, weights, sums);
    weights += count * row_bytes;
  }

  RowCursor cursor_;
  std::span<const std::ptrdiff_t> segments_;
  std::size_t segment_bytes_;
  GemmPanel panel_;  // Its `y` and `addends` move on with each tile.
  const std::byte* weights_;
  std::uintptr_t ahead_;
  std::size_t ahead_step_;  // The tiles share out the fetching, so that it goes at an even pace.
  Output output_;
};

/// Enough to hide their latency.
inline constexpr std::size_t row_sums = 8;

/// See `GemmKernel::run_row`.
template <class Output, std::size_t vectors>
void multiply_row(const GemmRows& a, const GemmPanel& first, std::size_t panel_step,
                  const Epilogue& epilogue) {
  using Sum = typename Output::Sum;
  using Operand = typename Output::Operand;
  constexpr bool are_floats = Output::group == 1;
  constexpr std::size_t panels = row_sums / vectors;
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  const bool is_apart = are_floats && first.weights != nullptr;
  const std::byte* weights =
      is_apart ? first.weights : first.packed + header_rows(Output::group) * row_bytes;
  const std::size_t header_step = is_apart ? 0 : panel_step;
  const auto place = [&](std::size_t v) {
    return weights + v / vectors * panel_step + v % vectors * vector_bytes;
  };
  Sum sums[panels][1][vectors];
  RANVIER_UNROLL
  for (std::size_t v = 0; v < row_sums; ++v) {
    sums[v / vectors][0][v % vectors] =
        load<Sum>(first.packed + v / vectors * header_step + v % vectors * vector_bytes);
  }
  for (const std::ptrdiff_t segment : a.segments) {
    for (std::size_t at = 0; at < a.segment_bytes; at += lane_bytes, weights += row_bytes) {
      const Operand operand = load_repeated<Operand, 1>(a.data + segment + at);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < row_sums; ++v) {
        Sum& sum = sums[v / vectors][0][v % vectors];
        sum = accumulate(sum, operand, load<Operand>(place(v)));
      }
    }
  }
  // One row waits for its weights, so the next panels' start to arrive during the epilogue.
  // Rows of floats mostly belong to recurrent layers, which also go through their panels backwards.
  const std::uintptr_t next = reinterpret_cast<std::uintptr_t>(weights) + (panels - 1) * panel_step;
  RANVIER_UNROLL
  for (std::size_t line = 0; line < (are_floats ? 0 : 32); ++line)
    prefetch(next + line % panels * panel_step + line / panels * 64);
  const Output output(epilogue);
  const std::size_t y_bytes =
      are_floats || epilogue.kind == Epilogue::Kind::sums ? row_bytes : vectors * lanes;
  RANVIER_UNROLL
  for (std::size_t index = 0; index < panels; ++index) {
    GemmPanel panel{first.packed + index * header_step, vectors * lanes, first.y + index * y_bytes,
                    0, first.addends};
    if (are_floats && panel.addends != nullptr) panel.addends += index * row_bytes;
    if (are_floats && first.slopes != nullptr)
      panel.slopes = first.slopes + index * vectors * lanes;
    output.finish(sums[index], 1, panel);
  }
}

/// Leaves the rows that do not fill a tile. There is at least one.
template <class Output, std::size_t rows, std::size_t vectors, class Steps>
[[gnu::noinline]] void multiply_whole_tiles(const GemmRows& a, const GemmPanel& panel,
                                            const Epilogue& epilogue) {
  const std::size_t tiles = static_cast<std::size_t>(a.count) / rows;
  PanelProduct<Output, vectors, 1, Steps> product(a, panel, epilogue, tiles);
  do {
    product.template run_tile<rows>();
  } while (product.rows_left() >= std::int64_t{rows});
}

/// Full tiles of `rows`, and for what is left the smallest tile that covers it.
template <class Output, std::size_t rows, std::size_t vectors, std::size_t span = 1,
          class Steps = StepsOf<Output, span>>
void multiply_panel(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  constexpr std::int64_t least = Steps::least_rows;
  constexpr std::int64_t half = ((rows + 1) / 2 + least - 1) / least * least;
  PanelProduct<Output, vectors, span, Steps> product(
      a, panel, epilogue, std::max<std::size_t>(static_cast<std::size_t>(a.count) / rows, 1));
  // Winograd's products have few rows, often 14 or 16.
  if constexpr (rows == 6 && span == 1 && vector_bytes >= 32 && !is_arm(set_isa) &&
                set_isa != Isa::generic && (Output::group == 1 || LeavesSums<Output>)) {
    const auto suits_four = [&] {
      return product.rows_left() == 4 || product.rows_left() == 7 || product.rows_left() == 8;
    };
    while (product.rows_left() > half && !suits_four()) product.template run_tile<rows>();
    while (suits_four()) product.template run_tile<4>();
  } else {
    while (product.rows_left() > half) product.template run_tile<rows>();
  }
  if (half > least && product.rows_left() > least) {
    product.template run_tile<half>();
  } else if (product.rows_left() > 0) {
    product.template run_tile<least>();
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
