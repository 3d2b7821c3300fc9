#include "backends/cpu/gemm.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// The tiles of the best set that suits, the widest first.
template <class Row>
std::vector<const GemmKernel*> best_tiles(const KernelCatalog& kernels, bool may_use_bytes) {
  std::vector<const GemmKernel*> tiles;
  for (const Row* row : kernels.rows<Row>()) {
    if (row->group == 4 && !may_use_bytes) continue;
    if (tiles.empty() || row->info.isa() == tiles.front()->info.isa()) tiles.push_back(row);
  }
  return tiles;
}

// The tile for the next panel. A last panel of one vector would be bound by its loads, so the one
// before it gives up a vector where there is a tile for that.
const GemmKernel* next_tile(std::span<const GemmKernel* const> tiles, std::size_t columns_left) {
  const std::size_t widest = tiles.front()->columns;
  if (tiles.size() > 2 && columns_left > widest && columns_left <= widest + tiles.back()->columns) {
    return tiles[1];
  }
  const GemmKernel* narrowest = tiles.front();
  for (const GemmKernel* tile : tiles) {
    if (tile->columns >= columns_left) narrowest = tile;
  }
  return narrowest;
}

// The sum of `count` stored weights, each read as int8 after `flip`.
std::int64_t sum_weights(const std::uint8_t* from, std::int64_t count, std::int64_t step,
                         std::uint8_t flip) {
  // With a fixed count the compiler uses vectors.
  constexpr std::int64_t run = 16;
  const std::uint8_t to_unsigned = flip ^ 0x80;
  std::int64_t sum = -128 * count;
  std::int64_t k = 0;
  for (; step == 1 && k + run <= count; k += run) {
    std::uint16_t part = 0;
    for (std::int64_t at = 0; at < run; ++at)
      part += static_cast<std::uint8_t>(from[k + at] ^ to_unsigned);
    sum += part;
  }
  for (; k < count; ++k) sum += from[k * step] ^ to_unsigned;
  return sum;
}

// Packs part of one column into lanes that are `row_bytes` apart. `Packed` is int8, or int16 with
// `zero` taken off.
template <class Packed>
void pack_bytes(const std::uint8_t* from, std::int64_t count, std::int64_t step, std::uint8_t flip,
                std::int32_t zero, std::byte* lane, std::size_t row_bytes) {
  constexpr std::int64_t group = lane_bytes / sizeof(Packed);
  for (std::int64_t k = 0; k < count; k += group, lane += row_bytes) {
    Packed parts[group] = {};
    for (std::int64_t part = 0; part < group && k + part < count; ++part) {
      const auto weight = static_cast<std::int8_t>(from[(k + part) * step] ^ flip);
      parts[part] = static_cast<Packed>(group == 4 ? weight : weight - zero);
    }
    std::memcpy(lane, parts, lane_bytes);
  }
}

void flip_weight_signs(std::byte* rows, std::size_t bytes) {
  constexpr std::size_t run = 16;  // Every row is a multiple of it.
  for (; bytes != 0; bytes -= run, rows += run) {
    for (std::size_t at = 0; at < run; ++at) rows[at] ^= std::byte{0x80};
  }
}

}  // namespace

Gemm::Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
           const WeightLayout& layout, const GemmKernel* only_tile)
    : arithmetic_(arithmetic), layout_(layout), copier_(&kernels.best<CopyKernel>()) {
  // One sum of each row corrects a zero point only if all columns have the same.
  const std::vector<const GemmKernel*> tiles =
      only_tile != nullptr ? std::vector{only_tile}
      : arithmetic.is_float()
          ? best_tiles<FloatGemmKernel>(kernels, false)
          : best_tiles<IntegerGemmKernel>(kernels, arithmetic.has_one_weight_zero());
  for (std::int64_t first = 0; first < layout.columns;) {
    const auto left = static_cast<std::size_t>(layout.columns - first);
    const GemmKernel* tile = next_tile(tiles, left);
    panels_.push_back({tile, first, std::min(left, tile->columns), packed_bytes_});
    packed_bytes_ += panel_bytes(*tile);
    first += static_cast<std::int64_t>(tile->columns);
  }
  packed_bytes_ = round_up(packed_bytes_, buffer_alignment);
  if (kernel().group == 4) row_sum_factor_ = -arithmetic.weight_zero(0);
}

std::size_t Gemm::panel_bytes(const GemmKernel& panel_kernel) const {
  const std::size_t segment_rows =
      divide_up(static_cast<std::size_t>(layout_.depth), panel_kernel.group);
  const std::size_t rows =
      header_rows(panel_kernel.group) + static_cast<std::size_t>(layout_.segments) * segment_rows;
  return rows * panel_kernel.columns * lane_bytes;
}

double Gemm::cycles_per_row() const {
  // A row meets each packed byte once, and the widest tile's row of them takes about two cycles.
  return static_cast<double>(packed_bytes_) /
         static_cast<double>(std::max<std::size_t>(kernel().columns, 16) * 2);
}

void Gemm::pack(const void* weights, const void* bias, std::int64_t first_column,
                std::byte* packed) const {
  for (const Panel& panel : panels_) {
    const std::size_t row_bytes = panel.kernel->columns * lane_bytes;
    const std::int64_t first = first_column + panel.first_column;
    std::byte* const header = packed + panel.offset;
    std::byte* const rows = header + header_rows(kernel().group) * row_bytes;
    const bool is_full = panel.columns == panel.kernel->columns;
    std::memset(header, 0,
                is_full ? static_cast<std::size_t>(rows - header) : panel_bytes(*panel.kernel));
    const std::int64_t copied = copy_lanes(panel, weights, first, rows);
    for (std::size_t index = 0; index < panel.columns; ++index) {
      const std::int64_t column = first + static_cast<std::int64_t>(index);
      const std::size_t lane = index * lane_bytes;
      const std::int64_t sum = arithmetic_.is_float()
                                   ? 0
                                   : finish_column(weights, column, copied, rows + lane, row_bytes);
      arithmetic_.write_header(header + lane, row_bytes, column, bias, sum);
    }
  }
}

// Where a lane's weights are neighbours in the tensor, packing is a transpose of 4-byte units,
// which has a kernel. Returns how many weights of each segment that covers.
std::int64_t Gemm::copy_lanes(const Panel& panel, const void* weights, std::int64_t first_column,
                              std::byte* rows) const {
  const auto group = static_cast<std::ptrdiff_t>(kernel().group);
  const std::ptrdiff_t lanes = layout_.depth / group;
  if (group == 2 || (group == 4 && layout_.depth_step != 1) || lanes == 0) return 0;
  constexpr auto unit = static_cast<std::ptrdiff_t>(lane_bytes);
  const std::ptrdiff_t size = unit / group;
  const std::ptrdiff_t row_bytes = static_cast<std::ptrdiff_t>(panel.kernel->columns) * unit;
  CopyBlock block{
      {layout_.segments, layout_.segment_step * size, divide_up(layout_.depth, group) * row_bytes},
      {lanes, layout_.depth_step * unit, row_bytes},
      {static_cast<std::ptrdiff_t>(panel.columns), layout_.column_step * size, unit},
      unit};
  if (block.columns.from == unit) block.unit *= std::exchange(block.columns.count, 1);
  copier_->copy(block,
                static_cast<const std::byte*>(weights) + first_column * layout_.column_step * size,
                rows);
  for (std::int64_t segment = 0; arithmetic_.weight_flip() != 0 && segment < layout_.segments;
       ++segment) {
    flip_weight_signs(rows + segment * block.planes.to,
                      static_cast<std::size_t>(lanes * row_bytes));
  }
  return lanes * group;
}

// Packs what `copy_lanes` left of an integer column. Returns the sum of all of its weights, less
// their zero point.
std::int64_t Gemm::finish_column(const void* weights, std::int64_t column, std::int64_t copied,
                                 std::byte* lane, std::size_t row_bytes) const {
  const std::size_t group = kernel().group;
  const auto pack_rest = group == 4 ? pack_bytes<std::int8_t> : pack_bytes<std::int16_t>;
  const std::uint8_t flip = arithmetic_.weight_flip();
  const std::int32_t zero = arithmetic_.weight_zero(column);
  const std::size_t segment_bytes =
      divide_up(static_cast<std::size_t>(layout_.depth), group) * row_bytes;
  lane += static_cast<std::size_t>(copied) / lane_bytes * row_bytes;
  std::int64_t sum = 0;
  for (std::int64_t segment = 0; segment < layout_.segments; ++segment) {
    const auto* from = static_cast<const std::uint8_t*>(weights) + column * layout_.column_step +
                       segment * layout_.segment_step;
    if (copied < layout_.depth) {
      pack_rest(from + copied, layout_.depth - copied, layout_.depth_step, flip, zero,
                lane + static_cast<std::size_t>(segment) * segment_bytes, row_bytes);
    }
    sum += sum_weights(from, layout_.depth, layout_.depth_step, flip) - zero * layout_.depth;
  }
  return sum;
}

bool Gemm::reads_in_place(std::uint8_t sign_flip) const {
  return arithmetic_.is_float() ||
         (kernel().group == 4 && sign_flip == 0 && layout_.depth % 4 == 0);
}

void Gemm::prepare(const std::byte* from, std::size_t count, std::uint8_t sign_flip,
                   std::byte* to) const {
  if (arithmetic_.is_float()) {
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

GemmRows Gemm::plain_rows(const std::byte* data, std::int64_t count,
                          std::ptrdiff_t row_step) const {
  static constexpr std::ptrdiff_t whole_row = 0;
  return {.data = data,
          .count = count,
          .row_step = row_step,
          .segments = {&whole_row, 1},
          .segment_bytes = static_cast<std::size_t>(layout_.depth) * operand_bytes()};
}

void Gemm::multiply(const GemmRows& rows, const std::byte* packed,
                    std::span<const Panel> some_panels, const GemmOutput& output) const {
  const std::size_t element_bytes = size_of(arithmetic_.y().dtype);
  const bool has_column_addends = arithmetic_.is_float() && output.addends != nullptr;
  for (const Panel& panel : some_panels) {
    const std::size_t at = static_cast<std::size_t>(panel.first_column) * element_bytes;
    panel.kernel->run(rows,
                      {packed + panel.offset, panel.columns, output.y + at, output.row_step,
                       output.addends + (has_column_addends ? at : 0)},
                      output.epilogue);
  }
}

}  // namespace ranvier::cpu
