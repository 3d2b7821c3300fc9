#include "backends/cpu/gemm.h"

#include <algorithm>
#include <cstring>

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

// Each of these packs one segment of one column, into lanes that are `row_bytes` apart.

void pack_floats(const float* from, std::int64_t step, std::int64_t depth, std::byte* lane,
                 std::size_t row_bytes) {
  for (std::int64_t k = 0; k < depth; ++k, lane += row_bytes) {
    std::memcpy(lane, from + k * step, lane_bytes);
  }
}

// Returns the sum of the weights as int8. `Packed` is int8, or int16 with `zero` taken off.
template <class Packed>
std::int64_t pack_bytes(const std::uint8_t* from, std::int64_t step, std::int64_t depth,
                        std::uint8_t flip, std::int32_t zero, std::byte* lane,
                        std::size_t row_bytes) {
  constexpr std::int64_t group = lane_bytes / sizeof(Packed);
  std::int64_t sum = 0;
  std::int64_t k = 0;
  if constexpr (group == 4) {
    // Nearly all of a model's bytes come this way: a lane at a time, summed as unsigned pairs.
    const std::uint32_t flips = flip * 0x01010101U;
    for (; step == 1 && k + group <= depth; k += group, lane += row_bytes) {
      std::uint32_t word = 0;
      std::memcpy(&word, from + k, sizeof word);
      word ^= flips;
      std::memcpy(lane, &word, sizeof word);
      word ^= 0x80808080U;
      const std::uint32_t pairs = (word & 0x00FF00FFU) + ((word >> 8) & 0x00FF00FFU);
      sum += std::int64_t{(pairs * 0x00010001U) >> 16} - group * 128;
    }
  }
  for (; k < depth; k += group, lane += row_bytes) {
    for (std::int64_t part = 0; part < std::min(group, depth - k); ++part) {
      const auto weight = static_cast<std::int8_t>(from[(k + part) * step] ^ flip);
      const auto packed = static_cast<Packed>(group == 4 ? weight : weight - zero);
      std::memcpy(lane + static_cast<std::size_t>(part) * sizeof packed, &packed, sizeof packed);
      sum += weight;
    }
  }
  return sum;
}

}  // namespace

Gemm::Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
           const WeightLayout& layout, const GemmKernel* only_tile)
    : arithmetic_(arithmetic), layout_(layout) {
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
  const auto pack_integers =
      kernel().group == 4 ? pack_bytes<std::int8_t> : pack_bytes<std::int16_t>;
  for (const Panel& panel : panels_) {
    const std::size_t row_bytes = panel.kernel->columns * lane_bytes;
    const std::size_t segment_bytes =
        divide_up(static_cast<std::size_t>(layout_.depth), panel.kernel->group) * row_bytes;
    std::memset(packed + panel.offset, 0, panel_bytes(*panel.kernel));
    for (std::size_t index = 0; index < panel.columns; ++index) {
      const std::int64_t column =
          first_column + panel.first_column + static_cast<std::int64_t>(index);
      std::byte* const header = packed + panel.offset + index * lane_bytes;
      std::byte* lane = header + header_rows(panel.kernel->group) * row_bytes;
      std::int64_t sum = 0;
      for (std::int64_t segment = 0; segment < layout_.segments; ++segment, lane += segment_bytes) {
        const std::int64_t at = column * layout_.column_step + segment * layout_.segment_step;
        if (arithmetic_.is_float()) {
          pack_floats(static_cast<const float*>(weights) + at, layout_.depth_step, layout_.depth,
                      lane, row_bytes);
        } else {
          const std::int32_t zero = arithmetic_.weight_zero(column);
          sum += pack_integers(static_cast<const std::uint8_t*>(weights) + at, layout_.depth_step,
                               layout_.depth, arithmetic_.weight_flip(), zero, lane, row_bytes) -
                 zero * layout_.depth;
        }
      }
      arithmetic_.write_header(header, row_bytes, column, bias, sum);
    }
  }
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
