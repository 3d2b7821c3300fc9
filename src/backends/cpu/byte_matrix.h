#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/byte_weights.h"
#include "backends/cpu/kernels/dynamic_quantize.h"
#include "backends/cpu/sifted_band.h"
#include "base/function_ref.h"
#include "base/requantize.h"
#include "ops/operand.h"

namespace ranvier::cpu {

/// One matrix of 8-bit weights for a `ByteWeightKernel`: the panels that its columns are packed in.
/// It holds no data, and nothing but its constructor allocates.
class ByteMatrix {
 public:
  /// No extent of `layout` may be zero. For a depthwise kernel its depth is 1.
  ByteMatrix(const ByteWeightKernel& kernel, const WeightLayout& layout);

  [[nodiscard]] const ByteWeightKernel& kernel() const { return *kernel_; }
  [[nodiscard]] const WeightLayout& layout() const { return layout_; }
  [[nodiscard]] std::int64_t panels() const { return panels_; }
  [[nodiscard]] std::size_t packed_bytes() const;
  /// About what one core takes for each row.
  [[nodiscard]] double cycles_per_row() const;
  /// Whether weights of that type need each `RowCode` to have its sum.
  [[nodiscard]] bool needs_row_sums(const TensorType& weights) const;

  /// Packs columns `first_column` onwards, for floats or sums. `bias` may be null.
  void pack_scaled(const Operand& weights, const float* bias, std::int64_t first_column,
                   std::byte* packed) const;

  /// What finishes a column of int16 results. See `ops::Int16Sums`.
  struct Int16Column {
    std::int64_t bias;
    FixedPointMultiplier multiplier;
  };
  /// The same for int16, with weights whose zero point is 0, and unless the sums wrap, multipliers
  /// below 1. `describe(column, sum_of_weights)`.
  void pack_int16(const Operand& weights, std::int64_t first_column, bool wraps, std::byte* packed,
                  FunctionRef<Int16Column(std::int64_t, std::int64_t)> describe) const;

  /// Computes one panel on this thread. `y` is column 0 of the first row.
  void multiply(GemmRows rows, const std::byte* packed, std::int64_t panel, std::byte* y,
                std::ptrdiff_t y_step, const ByteFinish& finish,
                const SiftedBand* sifted = nullptr) const;

  [[nodiscard]] bool sifts() const { return kernel_->form == ByteWeightKernel::Form::sifted; }
  /// If it `sifts`, `multiply` needs this of its rows, unless the weights lie from -64 to 64.
  [[nodiscard]] SiftedBand sift(const GemmRows& rows, std::byte* scratch) const;

 private:
  // One column of a packed panel.
  struct Lane;

  [[nodiscard]] std::size_t panel_columns(std::int64_t panel) const;
  void pack(const Operand& weights, std::int64_t first_column, std::byte* packed,
            FunctionRef<void(const Lane&)> write_header) const;

  const ByteWeightKernel* kernel_;
  WeightLayout layout_;
  std::int64_t panels_;
  std::size_t column_bytes_;
  const SiftedGemmKernel* wide_tile_ = nullptr;
  const SiftedGemmKernel* narrow_tile_ = nullptr;
};

/// The best kernel of a form. With `takes_int16`, only those whose operands are int16 count.
const ByteWeightKernel& byte_weight_kernel(const KernelCatalog& kernels,
                                           ByteWeightKernel::Form form, bool takes_int16 = false);

/// Rows of floats, each `row_step` elements after the last.
struct FloatRows {
  const float* data;
  std::size_t count;
  std::size_t depth;
  std::ptrdiff_t row_step;
};

/// Quantises each row over its own range, into dense rows of `product`'s operands.
void quantize_rows(const DynamicQuantizeKernel& quantizer, const ByteWeightKernel& product,
                   const FloatRows& x, std::byte* operands, RowCode* codes);

}  // namespace ranvier::cpu
