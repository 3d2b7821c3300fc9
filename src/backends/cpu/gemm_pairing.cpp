// The parts of `Gemm` for paired products. See kernels/paired_gemm.h.

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/paired_gemm.h"
#include "base/arithmetic.h"
#include "base/buffer.h"

namespace ranvier::cpu {
namespace {

// Zen 3 brought VPCLMULQDQ, and the width to keep both adders and both multipliers busy.
bool has_spare_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("vpclmulqdq");
#else
  return false;
#endif
}

// Its time over a plain product's.
double paired_share(const PairingCosts& costs, double columns, double depth) {
  return costs.product + costs.input / columns + costs.result / depth +
         costs.row / (columns * depth);
}

// So many rows are scaled at a time. They stay in the second cache while all the panels pass, and
// the fewer they are, the more often the weights have to come.
std::size_t rows_together(const PairedGemmKernel& kernel, std::size_t depth) {
  const std::size_t rows = kernel.cached_bytes / ScaledRows{nullptr, 0, depth}.row_bytes();
  return rows - rows % ScaledRows::tile_rows;
}

}  // namespace

const PairedGemmKernel* paired_kernel(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                      const WeightLayout& layout,
                                      FunctionRef<std::int64_t()> likely_rows) {
  if (!arithmetic.is_float()) return nullptr;
  const Isa plain = kernels.best<FloatGemmKernel>().info.isa();
  const auto* const kernel = kernels.find<PairedGemmKernel>(
      [&](const PairedGemmKernel& row) { return row.info.isa() == plain; });
  if (kernel == nullptr || kernels.is_pinned<PairedGemmKernel>()) return kernel;
  if (kernels.is_pinned<FloatGemmKernel>() || !has_spare_adders()) return nullptr;
  constexpr double worthwhile = 0.97;
  const std::int64_t depth = layout.segments * layout.depth;
  const double share =
      paired_share(kernel->costs, static_cast<double>(layout.columns), static_cast<double>(depth));
  if (share > worthwhile) return nullptr;
  const std::int64_t rows = likely_rows();
  // There may be only a few, which are slower this way. So many must gain much, and the few should
  // have to wait for their weights in any case.
  if (rows == Shape::dynamic)
    return share < kernel->costs.most_for_any_rows && layout.columns * depth >= 128 << 10 ? kernel
                                                                                          : nullptr;
  const auto in_tiles = static_cast<double>(round_up<std::int64_t>(rows, ScaledRows::tile_rows));
  return rows >= 16 && share * in_tiles <= worthwhile * static_cast<double>(rows) ? kernel
                                                                                  : nullptr;
}

Gemm::Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
           const WeightLayout& layout, const PairedGemmKernel& paired)
    : Gemm(kernels, arithmetic, layout) {
  const auto depth = static_cast<std::size_t>(layout.segments * layout.depth);
  const std::size_t blocks = sums_in_blocks_ ? divide_up(depth, block_depth) : 1;
  Pairing& pairing = pairing_;
  pairing = {&paired, depth, round_up(divide_up(depth, blocks), ScaledRows::grain), 1 + blocks};
  pairing.rows_together = rows_together(paired, pairing.block_depth);
  for (Panel& panel : panels_) {
    panel.offset = pairing.scales_at;
    pairing.scales_at += panel_bytes(*panel.kernel);
  }
  // The end of a segment reads a whole vector of scales.
  pairing.flags_at = pairing.scales_at + (depth + ScaledRows::grain) * sizeof(float);
  packed_bytes_ = round_up(pairing.flags_at + panels_.size(), buffer_alignment);
}

std::string_view Gemm::kernel_name(const std::byte* packed) const {
  const bool has_paired = pairs() && packed != nullptr &&
                          std::memchr(packed + pairing_.flags_at, 1, panels_.size()) != nullptr;
  return has_paired ? pairing_.kernel->info.name() : kernel().info.name();
}

void Gemm::finish_packing(std::byte* packed) const {
  if (!pairs()) return;
  const PairedGemmKernel& paired = *pairing_.kernel;
  const std::size_t depth = round_up(pairing_.depth, ScaledRows::grain);
  const std::size_t share_bytes = depth * ScaledRows::grain * sizeof(float);
  Buffer work(share_bytes);
  auto* const shares = static_cast<float*>(std::memset(work.data(), 0, share_bytes));
  auto* const scales = static_cast<float*>(
      std::memset(packed + pairing_.scales_at, 0, packed_bytes_ - pairing_.scales_at));
  auto* const is_paired = reinterpret_cast<bool*>(packed + pairing_.flags_at);
  const auto weights_of = [&](const Panel& panel) {
    return PairedWeights{packed + panel.offset + panel.kernel->row_bytes(), panel.kernel->vectors,
                         pairing_.depth, pairing_.block_depth};
  };
  for (std::size_t index = 0; index < panels_.size(); ++index) {
    const GemmKernel& tile = *panels_[index].kernel;
    is_paired[index] = tile.span == 1 && tile.vectors > 1 && tile.vectors <= paired.most_vectors &&
                       paired.weigh(weights_of(panels_[index]), shares);
  }
  const std::size_t live_places = paired.scale_depth(depth, shares, scales);
  // The last ones are still in the cache.
  for (std::size_t index = panels_.size(); index-- > 0;) {
    is_paired[index] =
        is_paired[index] && paired.balance(weights_of(panels_[index]), shares, live_places);
  }
}

std::size_t Gemm::paired_scratch_bytes(std::size_t rows) const {
  return (std::min(rows, pairing_.rows_together) + ScaledRows::spare_rows) *
         ScaledRows{nullptr, 0, pairing_.block_depth}.row_bytes();
}

void Gemm::multiply_paired(const GemmRows& rows, const std::byte* packed,
                           std::span<const Panel> some_panels, const GemmOutput& output) const {
  const bool* const is_paired = reinterpret_cast<const bool*>(packed + pairing_.flags_at) +
                                (some_panels.data() - panels_.data());
  bool has_paired = false;
  for (std::size_t index = 0; index < some_panels.size(); ++index) {
    has_paired = has_paired || is_paired[index];
    if (!is_paired[index]) multiply_plainly(rows, packed, some_panels.subspan(index, 1), output);
  }
  if (!has_paired) return;

  const auto most = static_cast<std::int64_t>(pairing_.rows_together);
  const std::int64_t together =
      rows.count <= most
          ? rows.count
          : round_up<std::int64_t>(divide_up(rows.count, divide_up(rows.count, most)),
                                   ScaledRows::tile_rows);
  const std::size_t depth = pairing_.depth;
  const auto* const scales = reinterpret_cast<const float*>(packed + pairing_.scales_at);
  for (std::size_t block = 0, place = 0; place < depth; ++block, place += pairing_.block_depth) {
    ScaledRows scaled{output.scratch, place, std::min(pairing_.block_depth, depth - place)};
    const bool is_last = place + scaled.depth == depth;
    const std::byte* const addends = block == 0 ? output.addends : output.y;
    for (std::int64_t first = 0; first < rows.count; first += together) {
      GemmRows some = first == 0 ? rows : rows.after(first);
      const bool has_more_rows = some.count > together;
      some.count = std::min(some.count, together);
      pairing_.kernel->scale_rows(some, scales, scaled);
      PairedPanel waiting[PairedPanel::together];
      std::size_t count = 0;
      const auto run_waiting = [&] {
        pairing_.kernel->run(scaled, {waiting, std::exchange(count, 0)},
                             is_last ? output.epilogue : unbounded_floats);
      };
      for (std::size_t index = 0; index < some_panels.size(); ++index) {
        if (!is_paired[index]) continue;
        const auto& [tile, column, columns, offset] = some_panels[index];
        const std::size_t row_bytes = tile->row_bytes();
        const std::byte* const header = packed + offset;
        const std::ptrdiff_t at = first * output.row_step + column * std::ptrdiff_t{sizeof(float)};
        PairedPanel& panel = waiting[count++] = {
            {.packed = block == 0 ? header : no_bias(),
             .columns = columns,
             .y = output.y + at,
             .y_step = output.row_step,
             .addends = addends == nullptr ? nullptr : addends + at,
             .weights = header + (1 + place) * row_bytes,
             .slopes = is_last && output.slopes != nullptr ? output.slopes + column : nullptr},
            tile->vectors,
            header + (1 + depth) * row_bytes,
            header + (2 + depth + block) * row_bytes,
            (depth + pairing_.tail_rows) * row_bytes};
        if (index + 1 == some_panels.size() && (has_more_rows || !is_last)) {
          panel.next =
              some_panels.front().offset - offset + (has_more_rows ? 0 : scaled.depth * row_bytes);
        }
        if (output.upcoming.bytes != 0 && is_last && !has_more_rows) {
          const Upcoming share = output.upcoming.share(index, index + 1, some_panels.size());
          panel.next = share.offset_from(panel.weights);
          panel.fetched = fetched_in_each_step(share, *tile, some.count);
        }
        if (count == std::size(waiting)) run_waiting();
      }
      if (count > 0) run_waiting();
    }
  }
}

}  // namespace ranvier::cpu
