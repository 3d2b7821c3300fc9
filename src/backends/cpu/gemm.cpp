#include "backends/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/sifted_gemm.h"
#include "backends/cpu/kernels/thin_gemm.h"
#include "backends/cpu/sifted_band.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// The tiles of the best set that suits, in their table's order.
template <class Row>
std::vector<const GemmKernel*> best_tiles(const KernelCatalog& kernels, bool may_use_bytes,
                                          std::int64_t depth) {
  std::vector<const GemmKernel*> tiles;
  for (const Row* row : kernels.rows<Row>()) {
    if ((row->group == 4 && !may_use_bytes) || std::cmp_less(depth, row->span)) continue;
    if (tiles.empty() || row->info.isa() == tiles.front()->info.isa()) tiles.push_back(row);
  }
  return tiles;
}

// Narrow layers gain nothing from bfloat16. An odd depth would read beyond a segment, and a weight
// of zero does not silence a float.
std::vector<const GemmKernel*> float_tiles(const KernelCatalog& kernels, bool allows_bf16,
                                           const WeightLayout& layout) {
  std::vector<const GemmKernel*> tiles = best_tiles<FloatGemmKernel>(kernels, false, layout.depth);
  if (!allows_bf16 || layout.depth % 2 != 0 || layout.columns < 32) return tiles;
  std::vector<const GemmKernel*> rounding;
  for (const Bf16GemmKernel* row : kernels.rows<Bf16GemmKernel>()) {
    const bool runs = row->info.isa() == Isa::generic ? tiles.front()->info.isa() == Isa::generic
                                                      : has_bf16_instructions();
    if (runs) rounding.push_back(row);
  }
  return rounding.empty() ? tiles : rounding;
}

// Null unless the layer is so narrow, and deep enough to repay adding the lanes up.
const GemmKernel* narrow_tile(const KernelCatalog& kernels, const WeightLayout& layout) {
  if (kernels.is_pinned<IntegerGemmKernel>()) return nullptr;
  const bool is_deep = layout.depth >= 8 && layout.depth * layout.segments >= 32;
  if (!is_deep && !kernels.is_pinned<NarrowGemmKernel>()) return nullptr;
  return kernels.find<NarrowGemmKernel>([&](const NarrowGemmKernel& row) {
    return std::cmp_less_equal(layout.columns, row.most_outputs);
  });
}

// One sum of each row corrects a zero point only if all columns have the same.
std::vector<const GemmKernel*> plain_tiles(const KernelCatalog& kernels,
                                           const SumArithmetic& arithmetic,
                                           const WeightLayout& layout) {
  if (arithmetic.is_float()) return float_tiles(kernels, arithmetic.allows_bf16(), layout);
  const GemmKernel* const narrow = narrow_tile(kernels, layout);
  if (narrow != nullptr && arithmetic.has_one_weight_zero()) return {narrow};
  return best_tiles<IntegerGemmKernel>(kernels, arithmetic.has_one_weight_zero(), layout.depth);
}

// About how many instructions a tile spends on each row, with its loads and its loop.
double instructions_per_row(const GemmKernel& tile, const WeightLayout& layout) {
  const auto vectors = static_cast<double>(tile.vectors);
  const auto steps =
      layout.segments * divide_up(layout.depth, static_cast<std::int64_t>(tile.span));
  double count =
      static_cast<double>(steps) * (vectors + 1 + (vectors + 5) / static_cast<double>(tile.rows));
  for (std::size_t left = tile.span, sums = tile.vectors; left > 1; left /= 2) {
    sums = divide_up<std::size_t>(sums, 2);
    count += 4 * static_cast<double>(sums);
  }
  return count;
}

// The tile for the next panel. A last panel of one vector would be bound by its loads, so the one
// before it gives up a vector, or takes that one in, where there is a tile for that.
const GemmKernel* next_tile(std::span<const GemmKernel* const> tiles, std::size_t columns_left,
                            const WeightLayout& layout) {
  const auto plain = static_cast<std::size_t>(std::ranges::count(tiles, 1, &GemmKernel::span));
  const std::size_t usual = tiles.front()->columns;
  if (plain > 2 && columns_left > usual && columns_left <= usual + tiles[plain - 1]->columns) {
    return tiles[1];
  }
  const GemmKernel* best = tiles.front();
  for (const GemmKernel* tile : tiles) {
    if (tile->columns >= columns_left &&
        (tile->span == 1
             ? tile->columns < best->columns
             : instructions_per_row(*tile, layout) < instructions_per_row(*best, layout))) {
      best = tile;
    }
  }
  return best;
}

// Narrower panels only come last.
bool fills_row_kernel(std::span<const Gemm::Panel> panels) {
  const GemmKernel* const tile = panels.front().kernel;
  if (tile->run_row == nullptr || panels.size() < tile->row_panels) return false;
  const Gemm::Panel& last = panels[tile->row_panels - 1];
  return last.kernel == tile && last.columns == tile->columns;
}

}  // namespace

bool has_bf16_instructions() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

const GemmKernel* thin_tile(const KernelCatalog& kernels, const TensorType& x, std::int64_t rows) {
  if (rows == Shape::dynamic || rows > ThinGemmKernel::most_rows) return nullptr;
  return kernels.find<ThinGemmKernel>(
      [&](const ThinGemmKernel& row) { return row.group * size_of(x.dtype) == lane_bytes; });
}

std::vector<const GemmKernel*> quickly_packed_tiles(const KernelCatalog& kernels) {
  return best_tiles<FloatGemmKernel>(kernels, false, 1);
}

bool widens_weights(const KernelCatalog& kernels, const SumArithmetic& arithmetic) {
  return !arithmetic.is_float() && kernels.best<IntegerGemmKernel>().group == 2;
}

std::vector<const GemmKernel*> word_tiles(const KernelCatalog& kernels,
                                          const SumArithmetic& arithmetic, std::int64_t columns) {
  if (kernels.is_pinned<NarrowGemmKernel>()) return {};
  std::vector tiles = best_tiles<IntegerGemmKernel>(kernels, arithmetic.has_one_weight_zero(), 1);
  if (tiles.front()->group == 2 && !kernels.is_pinned<WordGemmKernel>()) return tiles;
  if (kernels.is_pinned<IntegerGemmKernel>()) return {};
  tiles = best_tiles<WordGemmKernel>(kernels, false, 1);
  if (!tiles.empty() && static_cast<std::size_t>(columns) % tiles.back()->columns != 0) return {};
  return tiles;
}

bool thin_tile_suits(const SumArithmetic& arithmetic, const WeightLayout& layout) {
  return arithmetic.has_one_weight_zero() && layout.segments == 1 && layout.columns >= 32;
}

bool suits_sifting(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                   const WeightLayout& layout, std::int64_t likely_rows) {
  if (arithmetic.is_float() || !arithmetic.has_one_weight_zero()) return false;
  if (kernels.is_pinned<SiftedGemmKernel>()) return true;
  if (kernels.is_pinned<IntegerGemmKernel>()) return false;
  // As int16, these would leave the caches, however few rows they have.
  const bool is_large = layout.columns * layout.depth * layout.segments > 64 << 10;
  const Isa best = kernels.best<IntegerGemmKernel>().info.isa();
  return repays_sifting(layout, is_large ? Shape::dynamic : likely_rows) &&
         kernels.find<SiftedGemmKernel>(
             [&](const SiftedGemmKernel& row) { return row.info.isa() == best; }) != nullptr;
}

Gemm::Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
           const WeightLayout& layout, const GemmKernel* only_tile, bool sifts)
    : Gemm(kernels, arithmetic, layout,
           only_tile != nullptr ? std::vector{only_tile}
           : sifts              ? best_tiles<SiftedGemmKernel>(kernels, true, layout.depth)
                                : plain_tiles(kernels, arithmetic, layout),
           sifts && only_tile == nullptr) {
  sums_in_blocks_ = sums_in_blocks_ && only_tile == nullptr;
}

Gemm::Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
           const WeightLayout& layout, std::span<const GemmKernel* const> tiles, bool sifts)
    : arithmetic_(arithmetic),
      layout_(layout),
      copier_(&kernels.best<CopyKernel>()),
      result_bytes_(size_of(arithmetic.y().dtype)),
      sifts_(sifts) {
  for (std::int64_t first = 0; first < layout.columns;) {
    const auto left = static_cast<std::size_t>(layout.columns - first);
    const GemmKernel* tile = next_tile(tiles, left, layout);
    panels_.push_back({tile, first, std::min(left, tile->columns), packed_bytes_});
    packed_bytes_ += panel_bytes(*tile);
    first += static_cast<std::int64_t>(tile->columns);
  }
  packed_bytes_ = round_up(packed_bytes_, buffer_alignment);
  sums_in_blocks_ =
      kernel().group == 1 && std::cmp_greater(layout.segments * layout.depth, 2 * block_depth);
  if (kernel().group == 4 && !sifts_) row_sum_factor_ = -arithmetic.weight_zero(0);
}

std::size_t Gemm::panel_bytes(const GemmKernel& panel_kernel) const {
  const std::size_t segment_rows =
      divide_up(static_cast<std::size_t>(layout_.depth), panel_kernel.group * panel_kernel.span);
  const std::size_t rows =
      sifts_ ? sifted_lanes(layout_) : static_cast<std::size_t>(layout_.segments) * segment_rows;
  return (header_rows(panel_kernel.group) + rows + pairing_.tail_rows) * panel_kernel.row_bytes();
}

double Gemm::cycles_per_row() const {
  // A row meets each packed byte once, and the widest tile's row of them takes about two cycles.
  return static_cast<double>(packed_bytes_) /
         static_cast<double>(std::max<std::size_t>(kernel().row_bytes() / 2, 32));
}

bool Gemm::reads_in_place(std::uint8_t sign_flip) const {
  return kernel().group == 1 ||
         (kernel().group == 4 && sign_flip == 0 && (sifts_ || layout_.depth % 4 == 0));
}

void Gemm::prepare(const std::byte* from, std::size_t count, std::uint8_t sign_flip,
                   std::byte* to) const {
  if (kernel().group == 1) {
    std::memcpy(to, from, count * sizeof(float));
  } else {
    kernel().prepare(reinterpret_cast<const std::uint8_t*>(from), count, sign_flip, to);
  }
}

void Gemm::pad(std::size_t count, std::byte* to) const {
  const std::int32_t zero = unsigned_zero_point(arithmetic_.x());
  if (kernel().group == 2 && zero != 0) {
    std::fill_n(reinterpret_cast<std::int16_t*>(to), count, static_cast<std::int16_t>(zero));
  } else {
    std::memset(to, zero, count * operand_bytes());
  }
}

std::size_t Gemm::scratch_bytes(std::size_t rows) const {
  if (pairs()) return paired_scratch_bytes(rows);
  return sifts_ ? SiftedBand::scratch_bytes(layout_, rows) : 0;
}

GemmRows Gemm::plain_rows(const std::byte* data, std::int64_t count,
                          std::ptrdiff_t row_step) const {
  return GemmRows::plain(data, count, row_step,
                         static_cast<std::size_t>(layout_.depth) * operand_bytes());
}

std::vector<Gemm::RowCall> Gemm::row_calls() const {
  std::vector<RowCall> calls;
  if (reworks_rows() || sums_in_blocks_ || needs_row_sums()) return calls;
  for (std::span rest = panels(); !rest.empty();) {
    const auto& [tile, first_column, columns, offset] = rest.front();
    const bool joins = fills_row_kernel(rest);
    calls.push_back({tile->run, joins ? tile->run_row : nullptr, offset, panel_bytes(*tile),
                     columns, static_cast<std::size_t>(first_column) * result_bytes_});
    rest = rest.subspan(joins ? tile->row_panels : 1);
  }
  return calls;
}

void Gemm::multiply_sifted(const GemmRows& rows, const std::byte* packed,
                           std::span<const Panel> some_panels, const GemmOutput& output) const {
  const SiftedBand band(static_cast<const SiftedGemmKernel&>(kernel()), layout_, rows,
                        static_cast<std::uint8_t>(unsigned_zero_point(arithmetic_.x())),
                        arithmetic_.weight_zero(0) + 128, output.scratch);
  for (const auto& [tile, first_column, columns, offset] : some_panels) {
    band.multiply(static_cast<const SiftedGemmKernel&>(*tile),
                  {.packed = packed + offset,
                   .columns = columns,
                   .y = output.y + static_cast<std::size_t>(first_column) * result_bytes_,
                   .y_step = output.row_step,
                   .weights = packed + offset + header_rows(tile->group) * tile->row_bytes()},
                  output.epilogue);
  }
}

void Gemm::multiply(const GemmRows& rows, const std::byte* packed,
                    std::span<const Panel> some_panels, const GemmOutput& output) const {
  if (sifts_) return multiply_sifted(rows, packed, some_panels, output);
  if (pairs()) return multiply_paired(rows, packed, some_panels, output);
  multiply_plainly(rows, packed, some_panels, output);
}

const std::byte* Gemm::no_bias() {
  alignas(buffer_alignment) static constexpr std::array<float, GemmKernel::most_columns> zeros{};
  return reinterpret_cast<const std::byte*>(zeros.data());
}

// Only the last block of a deep product fetches.
std::size_t Gemm::fetched_in_each_step(const Upcoming& upcoming, const GemmKernel& tile,
                                       std::int64_t rows) const {
  const std::size_t all_steps =
      panel_bytes(tile) / tile.row_bytes() - header_rows(tile.group) - pairing_.tail_rows;
  const std::size_t steps = sums_in_blocks_ ? block_depth : all_steps;
  const std::size_t tiles = divide_up(static_cast<std::size_t>(rows), tile_rows());
  return std::min(upcoming.bytes / (tiles * steps) + 1, buffer_alignment);
}

void Gemm::multiply_in_blocks(const GemmKernel& tile, const GemmRows& rows, GemmPanel panel,
                              std::size_t panel_step, const Epilogue& epilogue) {
  const std::size_t depth = rows.segment_bytes / sizeof(float);
  const std::size_t piece = divide_up(depth, divide_up(depth, block_depth));
  const std::size_t together = std::max<std::size_t>(block_depth / depth, 1);
  const std::byte* weights = panel.packed + tile.row_bytes();
  const std::size_t last_gap = std::exchange(panel.gap, 0);
  const std::size_t fetched = std::exchange(panel.fetched, 0);
  const float* const slopes = std::exchange(panel.slopes, nullptr);
  GemmRows block = rows;
  for (std::size_t segment = 0; segment < rows.segments.size(); segment += together) {
    block.segments =
        rows.segments.subspan(segment, std::min(together, rows.segments.size() - segment));
    for (std::size_t first = 0; first < depth; first += piece) {
      const std::size_t floats = std::min(piece, depth - first);
      block.data = rows.data + first * sizeof(float);
      block.segment_bytes = floats * sizeof(float);
      const bool is_last = segment + together >= rows.segments.size() && first + piece >= depth;
      if (is_last) {
        panel.gap = last_gap;
        panel.fetched = fetched;
        panel.slopes = slopes;
      }
      const Epilogue& bounds = is_last ? epilogue : unbounded_floats;
      panel_step != 0 ? tile.run_row(block, panel, panel_step, bounds)
                      : tile.run(block, panel, bounds);
      weights += block.segments.size() * floats * tile.row_bytes();
      panel.packed = no_bias();
      panel.weights = weights;
      panel.addends = panel.y;
    }
  }
}

void Gemm::multiply_plainly(const GemmRows& rows, const std::byte* packed,
                            std::span<const Panel> some_panels, const GemmOutput& output) const {
  const bool has_column_addends = arithmetic_.is_float() && output.addends != nullptr;
  for (std::size_t index = 0; index < some_panels.size(); ++index) {
    const Panel& panel = some_panels[index];
    const std::size_t at = static_cast<std::size_t>(panel.first_column) * result_bytes_;
    GemmPanel whole{packed + panel.offset, panel.columns, output.y + at, output.row_step,
                    output.addends + (has_column_addends ? at : 0)};
    if (output.slopes != nullptr) whole.slopes = output.slopes + panel.first_column;
    if (output.upcoming.bytes != 0) {
      const Upcoming share = output.upcoming.share(index, index + 1, some_panels.size());
      whole.gap = share.offset_from(whole.packed + panel_bytes(*panel.kernel) -
                                    pairing_.tail_rows * panel.kernel->row_bytes());
      whole.fetched = fetched_in_each_step(share, *panel.kernel, rows.count);
    } else if (output.is_in_series && index + 1 == some_panels.size()) {
      whole.gap =
          packed_bytes_ + some_panels.front().offset - panel.offset - panel_bytes(*panel.kernel);
    }
    const bool joins = rows.count == 1 && fills_row_kernel(some_panels.subspan(index));
    const std::size_t panel_step = joins ? some_panels[index + 1].offset - panel.offset : 0;
    if (sums_in_blocks_ && panel.kernel->span == 1) {
      multiply_in_blocks(*panel.kernel, rows, whole, panel_step, output.epilogue);
    } else if (joins) {
      panel.kernel->run_row(rows, whole, panel_step, output.epilogue);
    } else {
      panel.kernel->run(rows, whole, output.epilogue);
    }
    if (joins) index += panel.kernel->row_panels - 1;
  }
}

}  // namespace ranvier::cpu
