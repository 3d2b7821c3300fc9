#include "backends/cpu/sifted_band.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/buffer.h"

namespace ranvier::cpu {
namespace {

constexpr std::size_t panel_row_bytes = SiftedGemmKernel::widest * lane_bytes;

// Where the parts of the workspace begin, after the operands.
struct Workspace {
  Workspace(const WeightLayout& layout, std::size_t count) : rows{count, sifted_lanes(layout)} {
    const std::size_t row_bytes = rows.lanes * lane_bytes;
    // Whole vectors and sets of rows may reach beyond each part.
    const auto add = [this](std::size_t bytes) {
      return std::exchange(end, end + round_up(bytes, buffer_alignment) + buffer_alignment);
    };
    const std::size_t room = 1 + round_up(count, SiftedRows::tile_rows);
    add(room * 2 * row_bytes);
    gathered = add(layout.segments > 1 ? count * row_bytes : 0);
    results = add(count * panel_row_bytes);
    // Either what follows is there, or a panel's widened weights.
    centres = add(row_bytes);
    terms = add(room * lane_bytes);
    sources = add(room * sizeof(std::uint8_t*));
    failed = add((room / SiftedRows::tile_rows + 1) * (rows.lanes / 8 + 1) * sizeof(FailedPairs));
    set_aside = add(rows.most_set_aside(room) * sizeof(SetAsidePair));
    sums = add(room * panel_row_bytes);
    end = std::max(end, centres + 2 * rows.lanes * panel_row_bytes);
  }

  SiftedRows rows;
  std::size_t gathered, results, centres, terms, sources, failed, set_aside, sums;
  std::size_t end = 0;
};

GemmRows dense_rows(const std::byte* data, std::size_t count, std::size_t row_bytes) {
  return GemmRows::plain(data, static_cast<std::int64_t>(count),
                         static_cast<std::ptrdiff_t>(row_bytes), row_bytes);
}

// Copies each row's segments together, in whole lanes, as the weights are packed.
GemmRows gather(const GemmRows& rows, std::uint8_t zero_point, std::byte* to) {
  const std::size_t segment_step = round_up(rows.segment_bytes, lane_bytes);
  const GemmRows gathered =
      dense_rows(to, static_cast<std::size_t>(rows.count), rows.segments.size() * segment_step);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::byte* const from = rows.after(row).data;
    for (const std::ptrdiff_t segment : rows.segments) {
      std::memset(to + segment_step - lane_bytes, zero_point, lane_bytes);
      std::memcpy(to, from + segment, rows.segment_bytes);
      to += segment_step;
    }
  }
  return gathered;
}

}  // namespace

std::size_t sifted_lanes(const WeightLayout& layout) {
  const std::size_t segment_lanes = divide_up(static_cast<std::size_t>(layout.depth), lane_bytes);
  return round_up<std::size_t>(static_cast<std::size_t>(layout.segments) * segment_lanes, 2);
}

bool repays_sifting(const WeightLayout& layout, std::int64_t likely_rows) {
  // Gathering and sifting a row must be spread over enough products.
  const std::int64_t least = layout.segments > 1 ? 32 : 16;
  const bool has_products = layout.columns * layout.depth * layout.segments >= 768;
  // The centres are one more row.
  const bool has_rows = likely_rows == Shape::dynamic || likely_rows >= 12;
  return layout.columns >= least && layout.depth >= least && has_products && has_rows;
}

std::size_t SiftedBand::scratch_bytes(const WeightLayout& layout, std::size_t rows) {
  return Workspace(layout, rows).end;
}

SiftedBand::SiftedBand(const SiftedGemmKernel& kernel, const WeightLayout& layout,
                       const GemmRows& rows, std::uint8_t zero_point, std::int32_t weight_zero,
                       std::byte* scratch) {
  const Workspace parts(layout, static_cast<std::size_t>(rows.count));
  results_ = scratch + parts.results;
  rows_ = parts.rows;
  rows_.zero_point = zero_point;
  rows_.weight_zero = weight_zero;
  rows_.operands = scratch;
  rows_.centres = reinterpret_cast<std::uint8_t*>(scratch + parts.centres);
  rows_.terms = reinterpret_cast<std::int32_t*>(scratch + parts.terms);
  rows_.sources = reinterpret_cast<const std::uint8_t**>(scratch + parts.sources);
  rows_.failed = reinterpret_cast<FailedPairs*>(scratch + parts.failed);
  rows_.set_aside = reinterpret_cast<SetAsidePair*>(scratch + parts.set_aside);
  rows_.sums = scratch + parts.sums;
  const GemmRows whole =
      rows.segments.size() == 1 ? rows : gather(rows, zero_point, scratch + parts.gathered);
  is_sifted_ = kernel.sift(whole, rows_);
  if (!is_sifted_) kernel.widen_rows(whole, rows_);
}

void SiftedBand::multiply(const SiftedGemmKernel& tile, const GemmPanel& panel,
                          const Epilogue& epilogue) const {
  if (is_sifted_) return tile.run_sifted(rows_, panel, epilogue);
  auto* const weights = reinterpret_cast<std::byte*>(rows_.centres);
  tile.widen_weights(panel.weights, rows_.lanes * tile.row_bytes(), rows_.weight_zero, weights);
  GemmPanel widened = panel;
  widened.weights = weights;
  tile.run(dense_rows(rows_.operands, rows_.count, rows_.lanes * 2 * lane_bytes), widened,
           epilogue);
}

const std::byte* SiftedBand::sums(const SiftedGemmKernel& tile, const std::byte* weights) const {
  static constexpr std::array<std::byte, panel_row_bytes> no_bias{};
  multiply(tile,
           {.packed = no_bias.data(),
            .columns = tile.columns,
            .y = results_,
            .y_step = panel_row_bytes,
            .weights = weights},
           {.kind = Epilogue::Kind::sums});
  return results_;
}

}  // namespace ranvier::cpu
