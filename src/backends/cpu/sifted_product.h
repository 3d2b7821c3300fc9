#pragma once

// Runs the panels of a `Gemm` whose tiles are `SiftedGemmKernel`s.

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/gemm.h"

namespace ranvier::cpu {

/// Whether such tiles may take this product, and should. `likely_rows` may be `Shape::dynamic`.
bool suits_sifting(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                   const WeightLayout& layout, std::int64_t likely_rows);

std::size_t sifting_scratch_bytes(const Gemm& gemm, std::size_t rows);

void multiply_sifted(const Gemm& gemm, const GemmRows& rows, const std::byte* packed,
                     std::span<const Gemm::Panel> panels, const GemmOutput& output);

}  // namespace ranvier::cpu
