#include "ops/pool.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/gemm.h"
#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/fold_operator.h"
#include "backends/cpu/operators/lowerings.h"

namespace ranvier::cpu {
namespace {

class PoolOperator final : public FoldOperator, public LineOperator {
 public:
  PoolOperator(const Node& node, const Lowering& lowering, Fold fold)
      : FoldOperator(node, lowering, fold), op_(*node.op.as<ops::Pool>()) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    const Rows rows = plan_rows(x);
    const auto& [depth, height, width] = rows.axes;
    const auto is_whole = [](const ops::SlidingAxis& axis) {
      return axis.output == 1 && axis.taps == axis.input && axis.pad_before == 0 &&
             axis.dilation == 1;
    };
    if (std::ranges::all_of(rows.axes, is_whole)) {
      const std::int64_t cells = depth.input * height.input * width.input;
      FoldArithmetic numbers = rows.numbers;
      set_divisor(numbers, cells, cells);
      if (try_plan_stretches(builder, cells, rows.origin.cell_bytes, numbers)) return;
    }
    auto bytes_read = static_cast<double>(builder.shapes()[outputs[0]].bytes());
    for (const ops::SlidingAxis& axis : rows.axes) {
      bytes_read *= static_cast<double>(std::min(axis.taps, axis.input));
    }
    // Threads share out the positions of a signal.
    const WorkSplit parts(
        width.output, height.is_trivial() && depth.is_trivial() ? builder.options().threads : 1, 8);
    add_tasks(builder, *rows.kernel, rows.origin,
              x[0] * depth.output * height.output * parts.ranges(), bytes_read,
              rows.line_scratch_bytes, [rows, parts, this](const FoldTask& task) {
                const auto first = static_cast<std::int64_t>(task.first);
                std::int64_t row = first / parts.ranges();
                std::int64_t part = first % parts.ranges();
                for (std::size_t left = task.end - task.first; left > 0; --left) {
                  pool_row(rows, task.origin, row, {parts.begin(part), parts.end(part)}, {},
                           task.scratch);
                  if (++part < parts.ranges()) continue;
                  part = 0;
                  ++row;
                }
              });
  }

  [[nodiscard]] std::optional<LineStage> line_stage(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    if (x.rank() != 4 || op_.window.slide(x, op_.taps).back().is_trivial()) return std::nullopt;
    const Rows rows = plan_rows(x);
    const auto line_bytes = static_cast<std::int64_t>(rows.origin.cell_bytes) * x[2];
    LineStage stage{.last = this,
                    .height = rows.axes[1],
                    .input = LineStage::Input::in_order,
                    .cost = {rows.kernel->info.name()},
                    .weight_bytes = 0,
                    .scratch_bytes = rows.line_scratch_bytes};
    stage.run = [=, this](const StepContext& /*context*/, const LineTask& task) {
      FoldRun origin = rows.origin;
      origin.x = task.x.data;
      origin.x_end = task.x.data + task.x.capacity * line_bytes;
      origin.y = task.y;
      for (std::int64_t row = task.first_line; row < task.end_line; ++row) {
        pool_row(rows, origin, row, {0, rows.axes.back().output}, {task.x.first, task.first_line},
                 task.scratch);
      }
    };
    return stage;
  }

 private:
  using Axes = std::array<ops::SlidingAxis, ops::Window::max_axes>;

  // Neighbouring outputs of a row whose windows cover equally many inputs, a stride apart.
  struct Stretch {
    std::int64_t first_output;
    std::int64_t outputs;
    ops::CoveredInputs covered;
  };

  // All that is the same for each row of the output.
  struct Rows {
    const FoldKernel* kernel;
    Axes axes;
    FoldArithmetic numbers;
    FoldRun origin{};
    std::vector<Stretch> stretches{};
    // If not 0, the windows' lines are folded into one first, which neighbouring windows share.
    std::size_t line_scratch_bytes = 0;
  };

  // The rows that a `FoldRun`'s pointers stand for.
  struct FirstRows {
    std::int64_t x = 0;
    std::int64_t y = 0;
  };

  [[nodiscard]] Rows plan_rows(const Shape& x) const {
    // Averages round alike in both modes, and work on stored values.
    Rows rows{find_kernel(false), op_.window.slide(x, op_.taps),
              arithmetic(op_.activation, Rounding::nearest_even)};
    // Each row has a cost of its own, so a column is laid down as one.
    if (rows.axes[2].is_trivial()) std::swap(rows.axes[1], rows.axes[2]);
    if (!op_.rescales)
      rows.numbers.epilogue.zero_point = static_cast<std::uint8_t>(unsigned_offset(y_type_));
    const ops::SlidingAxis& width = rows.axes.back();
    const std::size_t pixel_bytes = static_cast<std::size_t>(x.back()) * size_;
    rows.origin = {.cell_bytes = pixel_bytes,
                   .x_step = pixel_bytes * static_cast<std::size_t>(width.stride),
                   .y_step = pixel_bytes};
    for (std::size_t axis = rows.axes.size(), step = pixel_bytes; axis-- > 0;) {
      rows.origin.box[axis].step = step * static_cast<std::size_t>(rows.axes[axis].dilation);
      step *= static_cast<std::size_t>(rows.axes[axis].input);
    }
    rows.stretches = cut_row(width);
    if (gains_by_shared_line(rows)) {
      rows.line_scratch_bytes =
          round_up(pixel_bytes * static_cast<std::size_t>(width.input), buffer_alignment) +
          buffer_alignment;
    }
    return rows;
  }

  [[nodiscard]] bool gains_by_shared_line(const Rows& rows) const {
    // The line has the input's type, and its cells must be results of the same fold.
    const Fold fold = rows.kernel->fold;
    if (fold != Fold::max && (fold != Fold::sum || size_ == 1)) return false;
    const auto reach = [](const ops::SlidingAxis& axis) {
      return static_cast<double>(std::min(axis.taps, axis.input));
    };
    const auto& [depth, height, width] = rows.axes;
    const double lines = reach(depth) * reach(height);
    const auto windows = static_cast<double>(width.output);
    constexpr double finish = 4;  // Costs as much as that many cells.
    return (lines + finish) * static_cast<double>(width.input) + reach(width) * windows <
           lines * reach(width) * windows;
  }

  // Folds each pixel's column of `run`'s box into `line`.
  static void fold_lines(const Rows& rows, FoldRun run, std::byte* line) {
    FoldArithmetic unbounded{
        .rescale = {}, .x_flip = rows.numbers.x_flip, .epilogue = unbounded_floats};
    unbounded.rescale.factor = 1;
    run.y = line;
    run.box[2].count = 1;
    run.pixels = static_cast<std::size_t>(rows.axes.back().input);
    run.x_step = run.y_step;
    if (run.cell_bytes == run.x_step) run.cell_bytes *= std::exchange(run.pixels, 1);
    rows.kernel->run(unbounded, run);
  }

  static std::vector<Stretch> cut_row(const ops::SlidingAxis& width) {
    std::vector<Stretch> stretches;
    for (std::int64_t output = 0; output < width.output; ++output) {
      const ops::CoveredInputs covered = ops::covered_inputs(width, output);
      if (stretches.empty() || covered.count != stretches.back().covered.count ||
          covered.first !=
              stretches.back().covered.first + stretches.back().outputs * width.stride) {
        stretches.push_back({output, 0, covered});
      }
      ++stretches.back().outputs;
    }
    return stretches;
  }

  void pool_row(const Rows& rows, const FoldRun& origin, std::int64_t row, IndexRange pixels,
                FirstRows first, std::byte* scratch) const {
    const auto& [depth, height, width] = rows.axes;
    FoldArithmetic numbers = rows.numbers;
    const auto pixel_bytes = static_cast<std::int64_t>(origin.y_step);
    const ops::CoveredInputs ys = ops::covered_inputs(height, row % height.output);
    const ops::CoveredInputs zs = ops::covered_inputs(depth, row / height.output % depth.output);
    const std::int64_t image = row / height.output / depth.output;
    const std::int64_t input_row =
        ys.count == 0 ? 0 : (image * depth.input + zs.first) * height.input + ys.first - first.x;
    FoldRun run = origin;
    run.box[0].count = static_cast<std::size_t>(zs.count);
    run.box[1].count = static_cast<std::size_t>(ys.count);
    const std::byte* line = origin.x + input_row * width.input * pixel_bytes;
    if (rows.line_scratch_bytes != 0) {
      run.x = std::exchange(line, scratch);
      fold_lines(rows, run, scratch);
      run.x_end = scratch + rows.line_scratch_bytes;
      run.box[0].count = run.box[1].count = 1;
      numbers.x_flip = 0;
    }
    for (const Stretch& stretch : rows.stretches) {
      const IndexRange own =
          pixels.within({stretch.first_output, stretch.first_output + stretch.outputs});
      if (own.count() == 0) continue;
      run.x = line + (stretch.covered.first + (own.first - stretch.first_output) * width.stride) *
                         pixel_bytes;
      run.y = origin.y + ((row - first.y) * width.output + own.first) * pixel_bytes;
      run.box[2].count = static_cast<std::size_t>(stretch.covered.count);
      run.pixels = static_cast<std::size_t>(own.count());
      const std::int64_t cells = zs.count * ys.count * stretch.covered.count;
      if (rows.kernel->fold != Fold::max) {
        set_divisor(numbers, cells,
                    op_.counts_padding ? depth.taps * height.taps * width.taps : cells);
      }
      rows.kernel->run(numbers, run);
    }
  }

  void set_divisor(FoldArithmetic& numbers, std::int64_t cells, std::int64_t divisor) const {
    divisor = std::max<std::int64_t>(divisor, 1);
    if (op_.rescales) {
      numbers.rescale.factor = ops::Pool::factor(x_type_, y_type_, divisor);
      numbers.offset = static_cast<std::uint32_t>(cells * unsigned_zero_point(x_type_));
      return;
    }
    // A factor slightly too large takes halves away from zero. Up to this divisor, no other mean of
    // bytes is near enough to a half to cross it.
    constexpr std::int64_t most_by_factor = 2048;
    const double nudge = size_ == 1 ? 0x1p-21 : 0;
    numbers.rescale.factor = static_cast<float>((1 + nudge) / static_cast<double>(divisor));
    numbers.divisor = divisor > most_by_factor ? wrap_to_int32(divisor) : 0;
    numbers.offset = static_cast<std::uint32_t>(cells * unsigned_offset(x_type_) -
                                                (divisor - cells) * x_type_.zero_point());
  }

  const ops::Pool& op_;
};

}  // namespace

Lowered lower_pool(const Node& node, Lowering& lowering) {
  using Function = ops::Pool::Function;
  const ops::Pool& op = *node.op.as<ops::Pool>();
  if (op.function == Function::max)
    return std::make_unique<PoolOperator>(node, lowering, Fold::max);
  if (size_of(lowering.graph.type(node.inputs[0]).dtype) == 1 &&
      Shape(op.taps).elements() > std::int64_t{1} << 22) {
    return Unsupported{"the sum over so large a window might not fit 32 bits"};
  }
  return std::make_unique<PoolOperator>(
      node, lowering, op.function == Function::l2 ? Fold::root_of_squares : Fold::sum);
}

}  // namespace ranvier::cpu
