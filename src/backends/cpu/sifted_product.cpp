#include "backends/cpu/sifted_product.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/sifted_gemm.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

std::size_t segment_lanes(const Gemm& gemm) {
  return divide_up(static_cast<std::size_t>(gemm.layout().depth), lane_bytes);
}

// Where the parts of the workspace begin, after the operands.
struct Workspace {
  Workspace(const Gemm& gemm, std::size_t count)
      : rows{count,
             round_up<std::size_t>(
                 static_cast<std::size_t>(gemm.layout().segments) * segment_lanes(gemm), 2)} {
    const std::size_t panel_row_bytes = gemm.panels().front().kernel->row_bytes();
    const std::size_t row_bytes = rows.lanes * lane_bytes;
    // Whole vectors and sets of rows may reach beyond each part.
    const auto add = [this](std::size_t bytes) {
      return std::exchange(end, end + round_up(bytes, buffer_alignment) + buffer_alignment);
    };
    const std::size_t room = 1 + round_up(count, SiftedRows::tile_rows);
    add(room * 2 * row_bytes);
    gathered = add(gemm.layout().segments > 1 ? count * row_bytes : 0);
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
  std::size_t gathered, centres, terms, sources, failed, set_aside, sums;
  std::size_t end = 0;
};

const SiftedGemmKernel& tile_of(const Gemm::Panel& panel) {
  return static_cast<const SiftedGemmKernel&>(*panel.kernel);
}

// Copies each row's segments together, in whole lanes, as the weights are packed.
GemmRows gather(const Gemm& gemm, const GemmRows& rows, std::uint8_t zero_point, std::byte* to) {
  const std::size_t segment_step = segment_lanes(gemm) * lane_bytes;
  const std::size_t row_bytes = rows.segments.size() * segment_step;
  GemmRows gathered = gemm.plain_rows(to, rows.count, static_cast<std::ptrdiff_t>(row_bytes));
  gathered.segment_bytes = row_bytes;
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

bool suits_sifting(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                   const WeightLayout& layout, std::int64_t likely_rows) {
  if (arithmetic.is_float() || !arithmetic.has_one_weight_zero()) return false;
  if (kernels.is_pinned<SiftedGemmKernel>()) return true;
  if (kernels.is_pinned<IntegerGemmKernel>()) return false;
  // A few rows do not repay the centres' own, unless weights of int16 would leave the caches.
  if (likely_rows != Shape::dynamic && likely_rows < 12 && layout.columns * layout.depth * layout.segments <= 64 << 10) return false;
  const Isa best = kernels.best<IntegerGemmKernel>().info.isa();
  // Gathering and sifting a row must be spread over enough products.
  const std::int64_t least = layout.segments > 1 ? 32 : 16;
  return layout.columns >= least && layout.depth >= least &&
         kernels.find<SiftedGemmKernel>(
             [&](const SiftedGemmKernel& row) { return row.info.isa() == best; }) != nullptr;
}

std::size_t sifting_scratch_bytes(const Gemm& gemm, std::size_t rows) {
  return Workspace(gemm, rows).end;
}

void multiply_sifted(const Gemm& gemm, const GemmRows& given, const std::byte* packed,
                     std::span<const Gemm::Panel> panels, const GemmOutput& output) {
  Workspace workspace(gemm, static_cast<std::size_t>(given.count));
  std::byte* const rest = output.scratch + workspace.centres;
  SiftedRows& sifted = workspace.rows;
  sifted.zero_point = static_cast<std::uint8_t>(unsigned_zero_point(gemm.arithmetic().x()));
  sifted.weight_zero = gemm.arithmetic().weight_zero(0) + 128;
  sifted.operands = output.scratch;
  sifted.centres = reinterpret_cast<std::uint8_t*>(rest);
  sifted.terms = reinterpret_cast<std::int32_t*>(output.scratch + workspace.terms);
  sifted.sources = reinterpret_cast<const std::uint8_t**>(output.scratch + workspace.sources);
  sifted.failed = reinterpret_cast<FailedPairs*>(output.scratch + workspace.failed);
  sifted.set_aside = reinterpret_cast<SetAsidePair*>(output.scratch + workspace.set_aside);
  sifted.sums = output.scratch + workspace.sums;
  const GemmRows rows = given.segments.size() == 1 ? given
                                                   : gather(gemm, given, sifted.zero_point,
                                                            output.scratch + workspace.gathered);
  const bool is_sifted = tile_of(panels.front()).sift(rows, sifted);
  if (!is_sifted) tile_of(panels.front()).widen_rows(rows, sifted);

  const std::size_t wide_bytes = sifted.lanes * 2 * lane_bytes;
  GemmRows widened =
      gemm.plain_rows(sifted.operands, rows.count, static_cast<std::ptrdiff_t>(wide_bytes));
  widened.segment_bytes = wide_bytes;
  const std::size_t element_bytes = size_of(gemm.arithmetic().y().dtype);
  for (const Gemm::Panel& panel : panels) {
    const SiftedGemmKernel& tile = tile_of(panel);
    GemmPanel whole{packed + panel.offset, panel.columns,
                    output.y + static_cast<std::size_t>(panel.first_column) * element_bytes,
                    output.row_step};
    if (is_sifted) {
      tile.run_sifted(sifted, whole, output.epilogue);
      continue;
    }
    tile.widen_weights(whole.packed + header_rows(tile.group) * tile.row_bytes(),
                       sifted.lanes * tile.row_bytes(), sifted.weight_zero, rest);
    whole.weights = rest;
    tile.run(widened, whole, output.epilogue);
  }
}

}  // namespace ranvier::cpu
