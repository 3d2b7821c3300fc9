#include "backends/cpu/sifted_product.h"

#include <algorithm>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/sifted_gemm.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// Where the parts of the workspace begin, after the operands.
struct Workspace {
  Workspace(const Gemm& gemm, std::size_t count)
      : rows{count, divide_up(static_cast<std::size_t>(gemm.layout().depth), lane_bytes)} {
    const GemmKernel& widest = *gemm.panels().front().kernel;
    const std::size_t room = count + SiftedGemmKernel::most_rows;
    // A row's last vector may reach beyond it.
    terms = round_up(room * rows.lanes * 2 * lane_bytes, buffer_alignment) + buffer_alignment;
    // Either the lanes that are set aside are there, or a panel's widened weights.
    rest = terms + round_up(room * lane_bytes, buffer_alignment);
    end = rest + std::max((rows.most_set_aside(count) + rows.lanes + 1) * sizeof(SetAsideLane),
                          2 * rows.lanes * widest.row_bytes());
  }

  SiftedRows rows;
  std::size_t terms;
  std::size_t rest;
  std::size_t end;
};

const SiftedGemmKernel& tile_of(const Gemm::Panel& panel) {
  return static_cast<const SiftedGemmKernel&>(*panel.kernel);
}

}  // namespace

bool suits_sifting(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                   const WeightLayout& layout) {
  if (arithmetic.is_float() || !arithmetic.has_one_weight_zero() || layout.segments != 1) {
    return false;
  }
  if (kernels.is_pinned<SiftedGemmKernel>()) return true;
  if (kernels.is_pinned<IntegerGemmKernel>()) return false;
  const Isa best = kernels.best<IntegerGemmKernel>().info.isa();
  // Sifting a row must be spread over enough products.
  return layout.columns >= 32 && layout.depth >= 24 &&
         kernels.find<SiftedGemmKernel>(
             [&](const SiftedGemmKernel& row) { return row.info.isa() == best; }) != nullptr;
}

std::uint8_t sifting_centre(const TensorType& x) {
  return static_cast<std::uint8_t>(std::clamp(unsigned_zero_point(x), 63, 192));
}

std::size_t sifting_scratch_bytes(const Gemm& gemm, std::size_t rows) {
  return round_up(Workspace(gemm, rows).end, buffer_alignment);
}

void multiply_sifted(const Gemm& gemm, const GemmRows& rows, const std::byte* packed,
                     std::span<const Gemm::Panel> panels, const GemmOutput& output) {
  Workspace workspace(gemm, static_cast<std::size_t>(rows.count));
  std::byte* const rest = output.scratch + workspace.rest;
  SiftedRows& sifted = workspace.rows;
  sifted.centre = sifting_centre(gemm.arithmetic().x());
  sifted.weight_zero = gemm.arithmetic().weight_zero(0) + 128;
  sifted.operands = output.scratch;
  sifted.terms = reinterpret_cast<std::int32_t*>(output.scratch + workspace.terms);
  sifted.set_aside = reinterpret_cast<SetAsideLane*>(rest);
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
