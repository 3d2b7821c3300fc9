#include "backends/cpu/stacked_product.h"

#include <algorithm>

#include "backends/cpu/kernels/recurrent.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

const TensorType& raw_sum_type(const TensorType& x) {
  static const TensorType int32{DataType::int32};
  return x.dtype == DataType::float32 ? x : int32;
}

}  // namespace

std::size_t bytes_of_rows(std::int64_t rows, std::size_t row_bytes) {
  return static_cast<std::size_t>(checked_multiply(rows, static_cast<std::int64_t>(row_bytes)));
}

StackedProduct::StackedProduct(const KernelCatalog& kernels, const TensorType& x,
                               const Matrices& matrices, std::int64_t likely_rows,
                               const ops::Activation& bounds)
    : gemm_(kernels, SumArithmetic(x, matrices.type, raw_sum_type(x), bounds, Rounding::exact),
            {.columns = matrices.shape[0],
             .column_step = matrices.row_step,
             .depth = matrices.shape[1]},
            thin_tile(kernels, x, likely_rows)),
      matrices_(static_cast<std::size_t>(matrices.count)),
      stride_(round_up(static_cast<std::size_t>(matrices.shape[0]), unit_grain)),
      sign_flip_(static_cast<std::uint8_t>(unsigned_offset(x))) {
  if (x.dtype != DataType::float32 || !matrices.type.is_quantized()) return;
  bytes_.emplace(byte_weight_kernel(kernels, ByteWeightKernel::Form::bytes), gemm_.layout());
  quantizer_ = &kernels.best<DynamicQuantizeKernel>();
}

void StackedProduct::pack(std::size_t index, const Operand& weights, const void* bias,
                          std::byte* packed) const {
  if (!bytes_) return pack(index, weights.data, bias, packed);
  bytes_->pack_scaled(weights, static_cast<const float*>(bias), 0, packed + index * matrix_bytes());
}

void StackedProduct::pack(std::size_t index, const void* weights, const void* bias,
                          std::byte* packed) const {
  gemm_.pack(weights, bias, 0, packed + index * gemm_.packed_bytes());
}

StackedProduct::Plan StackedProduct::plan(PlanBuilder& builder, std::int64_t rows,
                                          std::int64_t row_step) const {
  Plan plan;
  plan.rows = rows;
  plan.row_step = row_step;
  if (bytes_) {
    const std::size_t row_bytes =
        static_cast<std::size_t>(bytes_->layout().depth) * bytes_->kernel().operand_bytes;
    plan.operands = builder.scratch(bytes_of_rows(rows, row_bytes) + ByteWeightKernel::slack_bytes);
    plan.row_sums = builder.scratch(bytes_of_rows(rows, sizeof(RowCode)));
  } else if (!gemm_.reads_in_place(sign_flip_)) {
    const std::size_t row_bytes = static_cast<std::size_t>(row_step) * gemm_.operand_bytes();
    plan.operands = builder.scratch(bytes_of_rows(rows, row_bytes) + lane_bytes);
  }
  if (!bytes_ && gemm_.needs_row_sums()) {
    plan.row_sums = builder.scratch(bytes_of_rows(round_up(rows, 4), lane_bytes));
  }
  plan.results = builder.scratch(bytes_of_rows(rows, result_row_bytes()));
  // With one range for each thread, a thread tends to meet the weights that its cache holds.
  const int threads = builder.options().threads;
  const double cycles =
      product_cycles(bytes_ ? bytes_->cycles_per_row() : gemm_.cycles_per_row(), rows) *
      static_cast<double>(matrices_);
  const std::int64_t panels = bytes_ ? bytes_->panels() : std::ssize(gemm_.panels());
  plan.panels = WorkSplit(static_cast<std::int64_t>(matrices_) * panels,
                          std::min<std::int64_t>(task_count(cycles, threads), threads));
  return plan;
}

void StackedProduct::run_dynamic(const ByteMatrix& matrix, const StepContext& context,
                                 const Plan& plan, const std::byte* packed, const float* x,
                                 bool backward) const {
  static constexpr std::ptrdiff_t whole_row = 0;
  const auto depth = static_cast<std::size_t>(matrix.layout().depth);
  const std::size_t row_bytes = depth * matrix.kernel().operand_bytes;
  const GemmRows rows{.data = context.at(plan.operands),
                      .count = plan.rows,
                      .row_step = static_cast<std::ptrdiff_t>(row_bytes),
                      .segments = {&whole_row, 1},
                      .segment_bytes = row_bytes};
  auto* const codes = context.at<RowCode>(plan.row_sums);
  quantize_rows(*quantizer_, matrix.kernel(),
                {x, static_cast<std::size_t>(plan.rows), depth, plan.row_step},
                context.at(plan.operands), codes);
  matrix.kernel().sum_rows(rows, codes);
  const Epilogue bounds = gemm_.arithmetic().epilogue(0);
  const ByteFinish finish{
      .min = bounds.min, .max = bounds.max, .codes = codes, .has_row_codes = true};
  context.team.parallel_for(plan.panels.ranges(), [&](std::int64_t range, int /*thread*/) {
    const std::int64_t begin = plan.panels.begin(range);
    const std::int64_t end = plan.panels.end(range);
    for (std::int64_t turn = begin; turn < end; ++turn) {
      const std::int64_t panel = backward ? begin + end - 1 - turn : turn;
      const auto index = static_cast<std::size_t>(panel / matrix.panels());
      matrix.multiply(rows, packed + index * matrix_bytes(), panel % matrix.panels(),
                      context.at(plan.results) + index * stride_ * lane_bytes,
                      static_cast<std::ptrdiff_t>(result_row_bytes()), finish);
    }
  });
}

void StackedProduct::run(const StepContext& context, const Plan& plan, const std::byte* packed,
                         const std::byte* x, bool backward) const {
  if (bytes_)
    return run_dynamic(*bytes_, context, plan, packed, reinterpret_cast<const float*>(x), backward);
  if (!gemm_.reads_in_place(sign_flip_)) {
    gemm_.prepare(x, static_cast<std::size_t>(plan.rows * plan.row_step), sign_flip_,
                  context.at(plan.operands));
    x = context.at(plan.operands);
  }
  const std::ptrdiff_t x_step = plan.row_step * static_cast<std::ptrdiff_t>(gemm_.operand_bytes());
  std::byte* const row_sums = context.at(plan.row_sums);
  if (row_sums != nullptr) {
    gemm_.sum_rows(gemm_.plain_rows(x, plan.rows, x_step), context.at<std::int32_t>(plan.row_sums));
  }

  // Every panel reads all the rows of a block, so a block should stay in the second cache.
  constexpr std::int64_t block_bytes = 512 << 10;
  const std::int64_t block_rows = std::max<std::int64_t>(block_bytes / x_step / 24, 1) * 24;
  std::byte* const results = context.at(plan.results);
  const auto y_step = static_cast<std::ptrdiff_t>(result_row_bytes());
  const std::span<const Gemm::Panel> panels = gemm_.panels();
  const std::size_t together = panels.front().kernel->row_panels;
  context.team.parallel_for(plan.panels.ranges(), [&](std::int64_t range, int /*thread*/) {
    const auto begin = static_cast<std::size_t>(plan.panels.begin(range));
    const auto end = static_cast<std::size_t>(plan.panels.end(range));
    for (std::int64_t first = 0; first < plan.rows; first += block_rows) {
      const GemmRows rows =
          gemm_.plain_rows(x + first * x_step, std::min(block_rows, plan.rows - first), x_step);
      GemmOutput output{nullptr, y_step, gemm_.arithmetic().epilogue(0),
                        row_sums == nullptr ? nullptr : row_sums + first * lane_bytes};
      for (std::size_t done = 0, count = 0; done < end - begin; done += count) {
        const std::size_t next = backward ? end - 1 - done : begin + done;
        const std::size_t matrix = next / panels.size();
        const std::size_t at = next % panels.size();
        count = std::min({together, end - begin - done, backward ? at + 1 : panels.size() - at});
        output.y = results + first * y_step + matrix * stride_ * lane_bytes;
        gemm_.multiply(rows, packed + matrix * gemm_.packed_bytes(),
                       panels.subspan(backward ? at + 1 - count : at, count), output);
      }
    }
  });
}

}  // namespace ranvier::cpu
