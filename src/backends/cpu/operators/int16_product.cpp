// Products of two int16 tensors, as in attention with 16-bit activations.

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/int16.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/work_split.h"
#include "ops/broadcast.h"
#include "ops/matmul.h"
#include "ops/weighted_sum.h"

namespace ranvier::cpu {
namespace {

constexpr auto tile_rows = static_cast<std::int64_t>(Int16Kernel::tile_rows);

// The matrices of one input. Their lines are the rows of the first, or the columns of the second.
struct Int16Matrices {
  Slot slot;
  Shape batches;
  std::int64_t lines;
  std::int64_t line_step;
  std::int64_t depth;
  std::int64_t depth_step;
  std::int32_t zero_point;

  [[nodiscard]] const std::int16_t* matrix(const StepContext& context, std::int64_t batch,
                                           const Shape& all) const {
    return context.at<std::int16_t>(slot) +
           ops::broadcast_source(batch, all, batches) * lines * depth;
  }

  // Beyond the last line, it repeats that one.
  void widen_line(const std::int16_t* matrix, std::int64_t line, double* to,
                  std::int64_t to_step) const {
    const std::int16_t* from = matrix + std::min(line, lines - 1) * line_step;
    for (std::int64_t k = 0; k < depth; ++k) to[k * to_step] = from[k * depth_step] - zero_point;
  }
};

struct Int16Product {
  const Int16Kernel* kernel;
  Int16Matrices a;
  Int16Matrices b;
  Shape batches;
  Slot y;
  FixedPointMultiplier multiplier;
  std::int32_t zero_point;
  IntegerRange range;

  // `scratch` holds a panel, and those rows in whole tiles.
  void run(const StepContext& context, std::int64_t batch, std::int64_t first, std::int64_t end,
           double* scratch) const {
    const auto columns = static_cast<std::int64_t>(kernel->tile_columns);
    double* const rows = scratch + columns * a.depth;
    const std::int16_t* const left = a.matrix(context, batch, batches);
    const std::int16_t* const right = b.matrix(context, batch, batches);
    for (std::int64_t row = 0; row < round_up(end - first, tile_rows); ++row)
      a.widen_line(left, first + row, rows + row * a.depth, 1);
    for (std::int64_t column = 0; column < b.lines; column += columns) {
      for (std::int64_t lane = 0; lane < columns; ++lane)
        b.widen_line(right, column + lane, scratch + lane, columns);
      for (std::int64_t row = first; row < end; row += tile_rows) {
        std::array<double, Int16Kernel::tile_rows * Int16Kernel::most_tile_columns> sums;
        kernel->multiply(rows + (row - first) * a.depth, static_cast<std::size_t>(a.depth), scratch,
                         sums.data());
        for (std::int64_t live = 0; live < std::min(tile_rows, end - row); ++live) {
          finish(sums.data() + live * columns, std::min(columns, b.lines - column),
                 context.at<std::int16_t>(y) + (batch * a.lines + row + live) * b.lines + column);
        }
      }
    }
  }

  void finish(const double* sums, std::int64_t count, std::int16_t* to) const {
    for (std::int64_t at = 0; at < count; ++at) {
      const std::int64_t value =
          ops::Int16Sums::rescale_wide(static_cast<std::int64_t>(sums[at]), multiplier);
      to[at] = static_cast<std::int16_t>(std::clamp(value + zero_point, range.min, range.max));
    }
  }
};

class Int16ProductOperator final : public CpuOperator {
 public:
  Int16ProductOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), node_(node), kernel_(lowering.kernels.best<Int16Kernel>()) {}

  void plan(PlanBuilder& builder) const override {
    // Far below what would make a sum inexact, and the scratch stays small.
    constexpr std::int64_t deepest = 1 << 15;
    constexpr std::int64_t band_rows = 128;
    const ops::MatMul& op = *node_.op.as<ops::MatMul>();
    const std::vector<Operand> operands = builder.shapes().operands(node_);
    const ops::MatMul::Weights b = op.checked_weights(operands);
    if (b.depth == 0 || b.depth > deepest) {
      builder.add_reference_step(node_, "the int16 kernel takes a depth from 1 to 32768");
      return;
    }
    const Shape a = op.matrix_shape(operands[0].shape, b.depth);
    const std::int64_t rows = a[a.rank() - (op.transpose_a ? 1 : 2)];
    const Shape a_batches = ops::MatMul::batch_shape(a);
    const Shape b_batches = ops::MatMul::batch_shape(operands[1].shape);
    const TensorType& y = *builder.shapes()[outputs[0]].type;
    const Int16Product product{
        &kernel_,
        {builder.read(inputs[0]), a_batches, rows, op.transpose_a ? 1 : b.depth, b.depth,
         op.transpose_a ? rows : 1, operands[0].type->zero_point()},
        {builder.read(inputs[1]), b_batches, b.columns, b.column_step, b.depth, b.depth_step,
         operands[1].type->zero_point()},
        ops::broadcast_shapes(a_batches, b_batches),
        builder.write(outputs[0]),
        ops::Int16Sums(operands, y, builder.options().rounding, ops::Layer::matrix_product)
            .multiplier(0),
        y.zero_point(),
        op.activation.stored_range(y)};

    const int threads = builder.options().threads;
    const std::int64_t batches = product.batches.elements();
    const std::int64_t multiply_adds = builder.shapes().multiply_adds(node_);
    const std::int64_t tasks = std::min<std::int64_t>(
        task_count(static_cast<double>(multiply_adds) / 6, threads), threads);
    const WorkSplit bands(rows, std::max(divide_up(rows, band_rows), divide_up(tasks, batches)),
                          tile_rows);
    const WorkSplit split(batches * bands.ranges(), tasks);
    const std::int64_t doubles =
        (round_up(bands.longest(), tile_rows) + static_cast<std::int64_t>(kernel_.tile_columns)) *
        round_up<std::int64_t>(b.depth, 8);
    const Slot scratch =
        builder.scratch(static_cast<std::size_t>(doubles * threads) * sizeof(double));
    builder.add_step({kernel_.info.name(), multiply_adds}, [=](const StepContext& context) {
      context.team.parallel_for(split.ranges(), [&](std::int64_t range, int thread) {
        for (std::int64_t index = split.begin(range); index < split.end(range); ++index) {
          const std::int64_t band = index % bands.ranges();
          product.run(context, index / bands.ranges(), bands.begin(band), bands.end(band),
                      context.at<double>(scratch) + thread * doubles);
        }
      });
    });
  }

 private:
  const Node& node_;
  const Int16Kernel& kernel_;
};

}  // namespace

Lowered lower_product_of_int16(const Node& node, Lowering& lowering) {
  if (node.input(2) != no_value || lowering.graph.type(node.inputs[1]).is_per_channel())
    return Unsupported{"the kernel for two int16 tensors takes no bias, and one scale for each"};
  return std::make_unique<Int16ProductOperator>(node, lowering);
}

}  // namespace ranvier::cpu
