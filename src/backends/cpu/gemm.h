#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "backends/cpu/kernel_catalog.h"
#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/paired_gemm.h"
#include "backends/cpu/kernels/upcoming.h"
#include "backends/cpu/sum_arithmetic.h"
#include "backends/cpu/work_split.h"
#include "base/buffer.h"
#include "base/function_ref.h"
#include "graph/graph.h"

namespace ranvier::cpu {

inline constexpr Epilogue unbounded_floats{.min = -std::numeric_limits<float>::infinity(),
                                           .max = std::numeric_limits<float>::infinity()};

/// Whether this CPU multiplies bfloat16.
bool has_bf16_instructions();

/// The `ThinGemmKernel` for inputs of type `x`, or null if `rows` are too many or `Shape::dynamic`.
const GemmKernel* thin_tile(const KernelCatalog& kernels, const TensorType& x, std::int64_t rows);

/// The float tiles that give each column one lane, whose weights are quick to pack. There may be
/// none.
std::vector<const GemmKernel*> quickly_packed_tiles(const KernelCatalog& kernels);

/// Whether the plain tiles would hold the weights as int16.
bool widens_weights(const KernelCatalog& kernels, const SumArithmetic& arithmetic);

/// Tiles that multiply int16 into plain sums, as fast as this CPU can. There may be none.
std::vector<const GemmKernel*> word_tiles(const KernelCatalog& kernels,
                                          const SumArithmetic& arithmetic, std::int64_t columns);

/// Whether the thin tile could take such a layer.
bool thin_tile_suits(const SumArithmetic& arithmetic, const WeightLayout& layout);

/// Whether sifted tiles may take this product, and should. `likely_rows` may be `Shape::dynamic`.
bool suits_sifting(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                   const WeightLayout& layout, std::int64_t likely_rows);

/// The kernel for a product with constant weights that should be paired, or null. It asks for the
/// likely rows last, since that takes long.
const PairedGemmKernel* paired_kernel(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                      const WeightLayout& layout,
                                      FunctionRef<std::int64_t()> likely_rows);

/// Where the results of a product go.
struct GemmOutput {
  std::byte* y = nullptr;  ///< Column 0 of the first row, whichever panels are run.
  std::ptrdiff_t row_step = 0;
  Epilogue epilogue{};
  /// Floats: null, or values laid out as `y`, and perhaps `y` itself, added before the bounds.
  /// Integers: what `sum_rows` gave if `needs_row_sums`, and otherwise null.
  const std::byte* addends = nullptr;
  std::byte* scratch = nullptr;  ///< `Gemm::scratch_bytes`, aligned to `buffer_alignment`.
  /// The same panels of a like matrix, which follows this one in memory, will be used next.
  bool is_in_series = false;
  const float* slopes = nullptr;  ///< As in `GemmPanel`, from column 0 on.
  Upcoming upcoming{};            ///< Fetched instead of the weights, which must be in the cache.
};

/// The product of any number of rows with one matrix of weights: the kernels for it, and the panels
/// that its columns are packed in. It holds no data, and nothing but its constructor allocates.
class Gemm {
 public:
  /// No extent of `layout` may be zero. `only_tile` takes the place of those of the catalog.
  /// Otherwise `sifts` chooses sifted ones, which need scratch: see `suits_sifting`.
  Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic, const WeightLayout& layout,
       const GemmKernel* only_tile = nullptr, bool sifts = false);

  /// With tiles of one set, in their table's order.
  Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic, const WeightLayout& layout,
       std::span<const GemmKernel* const> tiles, bool sifts = false);
  /// Of floats, with what `paired_kernel` gave. It needs scratch.
  Gemm(const KernelCatalog& kernels, const SumArithmetic& arithmetic, const WeightLayout& layout,
       const PairedGemmKernel& paired);

  [[nodiscard]] const SumArithmetic& arithmetic() const { return arithmetic_; }
  [[nodiscard]] const WeightLayout& layout() const { return layout_; }
  /// Only the `packed` weights show whether they could be paired.
  [[nodiscard]] std::string_view kernel_name(const std::byte* packed = nullptr) const;
  [[nodiscard]] const PairedGemmKernel* paired() const { return pairing_.kernel; }
  [[nodiscard]] std::size_t tile_rows() const {
    return pairs() ? ScaledRows::tile_rows : kernel().rows;
  }
  /// About what one core takes for each row.
  [[nodiscard]] double cycles_per_row() const;
  [[nodiscard]] double cycles(std::int64_t rows) const {
    return product_cycles(cycles_per_row(), rows);
  }

  /// The upcoming bytes that it has time to fetch for each row: a cache line in each step of a tile
  /// of floats. Other tiles have no register to spare, and their inputs are a quarter of the size.
  [[nodiscard]] std::size_t fetches_per_row() const {
    return kernel().group != 1
               ? 0
               : packed_bytes_ / kernel().row_bytes() * buffer_alignment / tile_rows();
  }

  [[nodiscard]] std::size_t packed_bytes() const { return packed_bytes_; }
  /// Packs columns `first_column` onwards of `weights`, with their elements of `bias`, which may be
  /// null, and their scales. `packed` is aligned to `buffer_alignment`.
  void pack(const void* weights, const void* bias, std::int64_t first_column,
            std::byte* packed) const;
  /// `pack` in its two steps. After the first, packed floats are still linear in the weights.
  void pack_panels(const void* weights, const void* bias, std::int64_t first_column,
                   std::byte* packed) const;
  void finish_packing(std::byte* packed) const;
  /// Whether the constant is this matrix alone, and each column can be found by itself.
  [[nodiscard]] bool can_pack_in_parts(const Value& weights) const;
  /// Then only a few columns are in memory at a time.
  void pack_in_parts(const Value& weights, const void* bias, Staging& staging,
                     std::byte* packed) const;

  /// The size of one element of a row, as the kernels read it: 4, 2 or 1.
  [[nodiscard]] std::size_t operand_bytes() const { return lane_bytes >> (kernel().group / 2); }
  [[nodiscard]] std::size_t result_bytes() const { return result_bytes_; }
  /// Whether the kernels can read a tensor's own memory, rather than what `prepare` makes of it.
  [[nodiscard]] bool reads_in_place(std::uint8_t sign_flip) const;
  /// Turns `count` stored elements into operands. The memory for rows of them must reach
  /// `lane_bytes` beyond the last.
  void prepare(const std::byte* from, std::size_t count, std::uint8_t sign_flip,
               std::byte* to) const;
  /// Writes `count` operands that stand for real zero.
  void pad(std::size_t count, std::byte* to) const;

  /// Whether the weights have a zero point that the kernels do not take off.
  [[nodiscard]] bool needs_row_sums() const { return row_sum_factor_ != 0; }
  /// `sums` needs room for `rows.count` rounded up to a multiple of 4.
  void sum_rows(const GemmRows& rows, std::int32_t* sums) const {
    kernel().sum_rows(rows, row_sum_factor_, sums);
  }

  /// Then each call has much to do for each row, however few panels it takes.
  [[nodiscard]] bool reworks_rows() const { return sifts_ || pairs(); }
  /// What `multiply` needs for up to that many rows.
  [[nodiscard]] std::size_t scratch_bytes(std::size_t rows) const;

  struct Panel {
    const GemmKernel* kernel;
    std::int64_t first_column;
    std::size_t columns;
    std::size_t offset;  ///< Within the packed weights.
  };
  [[nodiscard]] std::span<const Panel> panels() const { return panels_; }
  [[nodiscard]] std::size_t panel_bytes(const GemmKernel& panel_kernel) const;

  /// `count` plain rows of operands, `row_step` bytes apart, for a layout of one segment.
  [[nodiscard]] GemmRows plain_rows(const std::byte* data, std::int64_t count,
                                    std::ptrdiff_t row_step) const;
  /// Computes the columns of `some_panels`, which are part of `panels()`, on this thread.
  void multiply(const GemmRows& rows, const std::byte* packed, std::span<const Panel> some_panels,
                const GemmOutput& output) const;

  /// What `multiply` does for one row and all panels, as a list that takes less reading.
  struct RowCall {
    void (*run)(const GemmRows&, const GemmPanel&, const Epilogue&);
    void (*run_row)(const GemmRows&, const GemmPanel&, std::size_t, const Epilogue&);  ///< Or null.
    std::size_t offset;
    std::size_t panel_step;
    std::size_t columns;
    std::size_t y_offset;
  };
  /// Empty if there is more to do than to call kernels.
  [[nodiscard]] std::vector<RowCall> row_calls() const;

 private:
  // A deep panel of floats and the next one, which is being fetched, would not fit the second
  // cache. So its sums are made about this many at a time, however many rows there are: the result
  // must not depend on how those were shared out.
  static constexpr std::size_t block_depth = 512;

  struct Pairing {
    const PairedGemmKernel* kernel = nullptr;
    std::size_t depth = 0;  // Of all segments together.
    std::size_t block_depth = 0;
    std::size_t tail_rows = 0;  // After each panel's weights.
    std::size_t rows_together = 0;
    std::size_t scales_at = 0;  // The inputs' scales follow the panels.
    std::size_t flags_at = 0;   // Then a bool for each panel: whether it is paired, or still plain.
  };

  [[nodiscard]] bool pairs() const { return pairing_.kernel != nullptr; }
  [[nodiscard]] const GemmKernel& kernel() const { return *panels_.front().kernel; }
  static const std::byte* no_bias();
  [[nodiscard]] std::size_t fetched_in_each_step(const Upcoming& upcoming, const GemmKernel& tile,
                                                 std::int64_t rows) const;
  // A `panel_step` other than 0 is for the tile's `run_row`.
  static void multiply_in_blocks(const GemmKernel& tile, const GemmRows& rows, GemmPanel panel,
                                 std::size_t panel_step, const Epilogue& epilogue);
  void multiply_plainly(const GemmRows& rows, const std::byte* packed,
                        std::span<const Panel> some_panels, const GemmOutput& output) const;
  [[nodiscard]] std::size_t paired_scratch_bytes(std::size_t rows) const;
  void multiply_paired(const GemmRows& rows, const std::byte* packed,
                       std::span<const Panel> some_panels, const GemmOutput& output) const;
  void multiply_sifted(const GemmRows& rows, const std::byte* packed,
                       std::span<const Panel> some_panels, const GemmOutput& output) const;
  [[nodiscard]] const std::byte* column_at(const void* weights, std::int64_t column) const;
  std::size_t deal_rows(const std::byte* weights, std::byte* packed) const;
  void pack_panel(const Panel& panel, const std::byte* columns, const void* bias,
                  std::int64_t first, std::byte* packed) const;
  std::int64_t copy_lanes(const Panel& panel, const std::byte* from, std::int64_t first_column,
                          std::byte* rows) const;
  void write_headers(const Panel& panel, const void* bias, std::int64_t first_column,
                     std::byte* header) const;
  void finish_column(const void* stored, std::int64_t column, std::int64_t copied, std::byte* lane,
                     std::size_t row_bytes) const;

  SumArithmetic arithmetic_;
  WeightLayout layout_;
  const CopyKernel* copier_;
  std::size_t result_bytes_;
  std::vector<Panel> panels_;
  std::size_t packed_bytes_ = 0;
  std::int32_t row_sum_factor_ = 0;
  bool sums_in_blocks_ = false;
  bool sifts_;
  Pairing pairing_;
};

}  // namespace ranvier::cpu
