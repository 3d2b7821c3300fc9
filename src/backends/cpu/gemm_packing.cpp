// How a `Gemm` lays its weights out in panels.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/gemm.h"
#include "base/arithmetic.h"
#include "base/mapped_file.h"

namespace ranvier::cpu {
namespace {

// Packs one column of floats for a tile with a span above 1.
void pack_spans(const std::byte* weights, const WeightLayout& layout, const GemmKernel& tile,
                std::byte* lanes) {
  const auto span = static_cast<std::int64_t>(tile.span);
  const std::int64_t shared_begin = layout.depth - span;
  const std::int64_t shared_end = (layout.depth - 1) / span * span;
  for (std::int64_t segment = 0; segment < layout.segments; ++segment) {
    for (std::int64_t first = 0; first < layout.depth; first += span, lanes += tile.row_bytes()) {
      for (std::int64_t lane = 0; lane < span; ++lane) {
        const std::int64_t k = std::min(first, shared_begin) + lane;
        const float weight =
            read_float(weights, segment * layout.segment_step + k * layout.depth_step);
        reinterpret_cast<float*>(lanes)[lane] =
            k >= shared_begin && k < shared_end ? weight / 2 : weight;
      }
    }
  }
}

void pack_bf16(const std::byte* weights, const WeightLayout& layout, const GemmKernel& tile,
               std::byte* lane) {
  constexpr std::int64_t run = 64;
  for (std::int64_t segment = 0; segment < layout.segments; ++segment) {
    for (std::int64_t first = 0; first < layout.depth; first += run) {
      const std::int64_t count = std::min(run, layout.depth - first);
      float floats[run];
      std::byte pairs[run / 2][lane_bytes];
      for (std::int64_t k = 0; k < count; ++k) {
        floats[k] =
            read_float(weights, segment * layout.segment_step + (first + k) * layout.depth_step);
      }
      tile.prepare(reinterpret_cast<const std::uint8_t*>(floats), static_cast<std::size_t>(count),
                   0, pairs[0]);
      for (std::int64_t pair = 0; pair < count / 2; ++pair, lane += tile.row_bytes()) {
        std::memcpy(lane, pairs[pair], lane_bytes);
      }
    }
  }
}

// For four columns: the sum of the weights in `count` packed rows. It may wrap, as the kernels' do.
template <std::size_t group>
FourWords sum_columns(const std::byte* lanes, std::size_t count, std::size_t row_bytes) {
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;
  // Made unsigned, 128 pairs of bytes fit 16 bits.
  constexpr std::size_t run = group == 4 ? 128 : 1;
  constexpr std::size_t offset = group == 4 ? 0x80 : 0x8000;
  FourWords sums = FourWords{} - static_cast<std::uint32_t>(count * group * offset);
  for (std::size_t first = 0; first < count; first += run) {
    Halves part{};
    for (std::size_t row = first; row < std::min(first + run, count); ++row) {
      Halves halves;
      std::memcpy(&halves, lanes + row * row_bytes, sizeof halves);
      halves ^= std::uint16_t{group == 4 ? 0x8080 : 0x8000};
      part += group == 4 ? (halves & 0xFF) + (halves >> 8) : halves;
    }
    sums +=
        (reinterpret_cast<FourWords>(part) & 0xFFFF) + (reinterpret_cast<FourWords>(part) >> 16);
  }
  return sums;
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

// Widens the bytes in the second half of `bytes` of rows to fill them, less `zeros`, of which there
// is one for each int16 of a row.
void widen_weights(std::byte* rows, std::size_t bytes, std::uint8_t flip,
                   std::span<const std::int16_t> zeros) {
  using Bytes [[gnu::vector_size(16)]] = std::uint8_t;
  using Halves [[gnu::vector_size(16)]] = std::int16_t;
  using Longs [[gnu::vector_size(16)]] = std::uint64_t;
  constexpr std::size_t run = 8;  // Every row is a multiple of it.
  const std::byte* from = rows + bytes / 2;
  for (const std::byte* const end = rows + bytes; rows != end;) {
    for (std::size_t first = 0; first < zeros.size(); first += run, from += run, rows += 2 * run) {
      std::uint64_t stored = 0;
      Halves zero;
      std::memcpy(&stored, from, run);
      std::memcpy(&zero, &zeros[first], sizeof zero);
      const Bytes narrow = reinterpret_cast<Bytes>(Longs{stored, 0}) ^ flip;
      const Bytes twice =
          __builtin_shufflevector(narrow, narrow, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
      const Halves wide = (reinterpret_cast<Halves>(twice) >> 8) - zero;
      std::memcpy(rows, &wide, sizeof wide);
    }
  }
}

}  // namespace

void Gemm::pack(const void* weights, const void* bias, std::int64_t first_column,
                std::byte* packed) const {
  pack_panels(weights, bias, first_column, packed);
  finish_packing(packed);
}

void Gemm::pack_panels(const void* weights, const void* bias, std::int64_t first_column,
                       std::byte* packed) const {
  const std::size_t dealt = deal_rows(column_at(weights, first_column), packed);
  for (const Panel& panel : std::span(panels_).first(dealt))
    write_headers(panel, bias, first_column + panel.first_column, packed + panel.offset);
  for (const Panel& panel : std::span(panels_).subspan(dealt)) {
    const std::int64_t first = first_column + panel.first_column;
    pack_panel(panel, column_at(weights, first), bias, first, packed);
  }
}

// Where floats are stored a row at a time, as ONNX has them, one panel would read a cache line from
// each page. So this takes a few rows through all the whole panels, and returns how many those are.
std::size_t Gemm::deal_rows(const std::byte* weights, std::byte* packed) const {
  const GemmKernel& tile = kernel();
  if (tile.group != 1 || tile.span != 1 || tile.arrange != nullptr || layout_.column_step != 1 ||
      layout_.segments != 1) {
    return 0;
  }
  const auto is_whole = [&](const Panel& panel) {
    return panel.kernel == &tile && panel.columns == tile.columns;
  };
  const std::ptrdiff_t count = std::ranges::find_if_not(panels_, is_whole) - panels_.begin();
  if (count < 2) return 0;
  constexpr std::int64_t rows = 16;
  const auto unit = static_cast<std::ptrdiff_t>(tile.row_bytes());
  const std::ptrdiff_t row_step = layout_.depth_step * std::ptrdiff_t{sizeof(float)};
  for (std::int64_t row = 0; row < layout_.depth; row += rows) {
    copier_->copy({.planes = {},
                   .rows = {count, unit, static_cast<std::ptrdiff_t>(panels_[1].offset)},
                   .columns = {std::min(rows, layout_.depth - row), row_step, unit},
                   .unit = unit},
                  weights + row * row_step, packed + (1 + row) * unit);
  }
  return static_cast<std::size_t>(count);
}

void Gemm::pack_in_parts(const Value& weights, const void* bias, Staging& staging,
                         std::byte* packed) const {
  constexpr std::int64_t least_elements = 16 << 10;
  for (auto panel = panels_.begin(); panel != panels_.end();) {
    const std::int64_t first = panel->first_column;
    const auto next = std::find_if(panel + 1, panels_.end(), [&](const Panel& later) {
      return (later.first_column - first) * layout_.column_step >= least_elements;
    });
    const std::int64_t count =
        ((next == panels_.end() ? layout_.columns : next->first_column) - first) *
        layout_.column_step;
    const SharedBytes part = weights.elements(staging, first * layout_.column_step, count);
    for (; panel != next; ++panel) {
      pack_panel(*panel, column_at(part.get(), panel->first_column - first), bias,
                 panel->first_column, packed);
    }
    release_mapped_pages(part, byte_size(weights.type.dtype, {count}));
  }
  finish_packing(packed);
}

bool Gemm::can_pack_in_parts(const Value& weights) const {
  return layout_.has_dense_columns() && layout_.column_step % weights.grain() == 0 &&
         weights.shape.value_or(Shape{}).elements() == layout_.columns * layout_.column_step;
}

const std::byte* Gemm::column_at(const void* weights, std::int64_t column) const {
  return static_cast<const std::byte*>(weights) +
         column * layout_.column_step *
             static_cast<std::int64_t>(size_of(arithmetic_.weights().dtype));
}

// `columns` are the panel's own weights. `first` is the number of their first channel.
void Gemm::pack_panel(const Panel& panel, const std::byte* columns, const void* bias,
                      std::int64_t first, std::byte* packed) const {
  const std::size_t row_bytes = panel.kernel->row_bytes();
  const std::size_t span = panel.kernel->span;
  std::byte* const header = packed + panel.offset;
  std::byte* const rows = header + header_rows(kernel().group) * row_bytes;
  const bool is_full = panel.columns == panel.kernel->columns;
  std::memset(header, 0,
              is_full ? static_cast<std::size_t>(rows - header) : panel_bytes(*panel.kernel));
  const bool is_bf16 = arithmetic_.is_float() && kernel().group == 2;
  const std::int64_t copied = span == 1 && !is_bf16 ? copy_lanes(panel, columns, first, rows) : 0;
  for (std::int64_t at = 0; std::cmp_less(at, panel.columns) && copied < layout_.depth; ++at) {
    std::byte* const lane = rows + static_cast<std::size_t>(at) * span * lane_bytes;
    if (!arithmetic_.is_float()) {
      finish_column(column_at(columns, at), first + at, copied, lane, row_bytes);
    } else {
      (is_bf16 ? pack_bf16 : pack_spans)(column_at(columns, at), layout_, *panel.kernel, lane);
    }
  }
  write_headers(panel, bias, first, header);
  if (arithmetic_.seeks_small_sums(kernel().info, layout_)) {
    bool are_small = true;
    for (std::int64_t at = 0; are_small && std::cmp_less(at, panel.columns); ++at) {
      are_small = arithmetic_.has_small_sums(column_at(columns, at), bias, layout_, first + at);
    }
    if (are_small) SumArithmetic::mark_small_sums(header, row_bytes);
  }
  if (panel.kernel->rescales_by_fma)
    arithmetic_.rewrite_for_fma(header, row_bytes, layout_.segments * layout_.depth);
  const std::size_t count = divide_up(static_cast<std::size_t>(layout_.depth), kernel().group);
  if (sifts_)
    flip_weight_signs(rows, static_cast<std::size_t>(layout_.segments) * count * row_bytes);
  if (panel.kernel->arrange == nullptr) return;
  for (std::size_t segment = 0; std::cmp_less(segment, layout_.segments); ++segment) {
    panel.kernel->arrange(rows + segment * count * row_bytes, count);
  }
}

void Gemm::write_headers(const Panel& panel, const void* bias, std::int64_t first_column,
                         std::byte* header) const {
  const std::size_t group = kernel().group;
  const std::size_t row_bytes = panel.kernel->row_bytes();
  const std::size_t rows = panel_bytes(*panel.kernel) / row_bytes - header_rows(group);
  const std::int32_t offset =
      sifts_ ? unsigned_zero_point(arithmetic_.x()) : dot_offset_of(kernel().info.isa());
  const bool needs_sums = !arithmetic_.is_float() && unsigned_zero_point(arithmetic_.x()) != offset;
  // Weights that stay bytes still have their zero point, which is the same in all columns.
  const auto zeros = static_cast<std::uint32_t>(
      group == 4 ? arithmetic_.weight_zero(0) * layout_.depth * layout_.segments : 0);
  const std::size_t column_bytes = panel.kernel->span * lane_bytes;
  for (std::size_t index = 0; index < panel.columns; index += 4) {
    const std::int64_t first = first_column + static_cast<std::int64_t>(index);
    const std::size_t count = std::min<std::size_t>(panel.columns - index, 4);
    std::byte* const lanes = header + index * column_bytes;
    FourWords sums{};
    if (needs_sums) {
      sums = (group == 4 ? sum_columns<4> : sum_columns<2>)(lanes + header_rows(group) * row_bytes,
                                                            rows, row_bytes);
      sums -= zeros;
    }
    if (count == 4 && column_bytes == lane_bytes) {
      arithmetic_.write_headers(lanes, row_bytes, {first, first + 1, first + 2, first + 3}, bias,
                                sums, offset);
      continue;
    }
    for (std::size_t at = 0; at < count; ++at) {
      arithmetic_.write_header(lanes + at * column_bytes, row_bytes,
                               first + static_cast<std::int64_t>(at), bias, sums[at], offset);
    }
  }
}

// Where a lane's weights are neighbours in the tensor, packing is a transpose of such units. Where
// the columns are, it interleaves a few rows. Both have a kernel. Returns how many weights of each
// segment that covers.
std::int64_t Gemm::copy_lanes(const Panel& panel, const std::byte* from, std::int64_t first_column,
                              std::byte* rows) const {
  const auto group = static_cast<std::ptrdiff_t>(kernel().group);
  const std::ptrdiff_t lanes = layout_.depth / group;
  const bool interleaves = group != 1 && layout_.depth_step != 1;
  if ((interleaves && (layout_.column_step != 1 || layout_.segments != 1)) || lanes == 0) return 0;
  const auto size = static_cast<std::ptrdiff_t>(size_of(arithmetic_.weights().dtype));
  const std::ptrdiff_t unit = group * size;
  const std::ptrdiff_t row_bytes = static_cast<std::ptrdiff_t>(panel.kernel->columns) * unit;
  CopyBlock block{
      {layout_.segments, layout_.segment_step * size, divide_up(layout_.depth, group) * row_bytes},
      {lanes, layout_.depth_step * unit, row_bytes},
      {static_cast<std::ptrdiff_t>(panel.columns), layout_.column_step * size, unit},
      unit};
  const auto bytes = static_cast<std::size_t>(layout_.segments * block.planes.to);
  if (interleaves) {
    block = {block.rows,
             {block.columns.count, size, unit},
             {group, layout_.depth_step * size, size},
             size};
  } else if (block.columns.from == unit) {
    block.unit *= std::exchange(block.columns.count, 1);
  }
  if (layout_.has_dense_columns())
    read_ahead(from, panel.columns * static_cast<std::size_t>(layout_.column_step * size));
  copier_->copy(block, from, group == 2 ? rows + bytes : rows);
  if (group == 2) {
    std::array<std::int16_t, 2 * GemmKernel::most_columns> zeros{};
    for (std::size_t at = 0; at < 2 * panel.columns; ++at) {
      zeros[at] = static_cast<std::int16_t>(
          arithmetic_.weight_zero(first_column + static_cast<std::int64_t>(at / 2)));
    }
    widen_weights(rows, 2 * bytes, arithmetic_.weight_flip(),
                  std::span(zeros).first(2 * panel.kernel->columns));
  } else if (arithmetic_.weight_flip() != 0) {
    flip_weight_signs(rows, bytes);
  }
  return lanes * group;
}

// Packs what `copy_lanes` left of an integer column.
void Gemm::finish_column(const void* stored, std::int64_t column, std::int64_t copied,
                         std::byte* lane, std::size_t row_bytes) const {
  const std::size_t group = kernel().group;
  const auto pack_rest = group == 4 ? pack_bytes<std::int8_t> : pack_bytes<std::int16_t>;
  const std::uint8_t flip = arithmetic_.weight_flip();
  const std::int32_t zero = arithmetic_.weight_zero(column);
  const std::size_t segment_bytes =
      divide_up(static_cast<std::size_t>(layout_.depth), group) * row_bytes;
  lane += static_cast<std::size_t>(copied) / group * row_bytes;
  for (std::int64_t segment = 0; segment < layout_.segments; ++segment) {
    const auto* from = static_cast<const std::uint8_t*>(stored) + segment * layout_.segment_step;
    pack_rest(from + copied * layout_.depth_step, layout_.depth - copied, layout_.depth_step, flip,
              zero, lane + static_cast<std::size_t>(segment) * segment_bytes, row_bytes);
  }
}

}  // namespace ranvier::cpu
