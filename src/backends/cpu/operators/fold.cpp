// Pool and Reduce.

#include "backends/cpu/kernels/fold.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/format.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace ranvier::cpu {
namespace {

// What a task covers: some of its operator's items, and some of the bytes of each cell.
struct FoldTask {
  FoldRun origin;  // With `x` and `y` at those bytes of the tensors' first cells.
  std::size_t first = 0;
  std::size_t end = 0;
};

class FoldOperator : public CpuOperator {
 public:
  FoldOperator(const Node& node, const Lowering& lowering, Fold fold)
      : CpuOperator(node),
        x_type_(lowering.graph.type(inputs[0])),
        y_type_(lowering.graph.type(outputs[0])),
        size_(size_of(x_type_.dtype)),
        kernels_(lowering.kernels),
        fold_(fold) {}

 protected:
  [[nodiscard]] const FoldKernel* find_kernel(bool joins_cell) const {
    return kernels_.find<FoldKernel>([&](const FoldKernel& row) {
      return row.fold == fold_ && row.takes_floats == (size_ > 1) && row.joins_cell == joins_cell;
    });
  }

  [[nodiscard]] FoldArithmetic arithmetic(const ops::Activation& activation,
                                          Rounding rounding) const {
    return {.rescale = {},
            .x_flip = sign_flip(inputs[0]),
            .epilogue = bounded_epilogue(y_type_, activation, rounding, sign_flip(outputs[0]))};
  }

  // Threads share the items, and the channels too if those are few, as in a global pool.
  template <class Run>
  void add_tasks(PlanBuilder& builder, const FoldKernel& kernel, const FoldRun& origin,
                 std::int64_t items, double bytes_read, Run run) const {
    const std::int64_t tasks = task_count(bytes_read / 16, builder.options().threads);
    const WorkSplit item_split(items, tasks);
    const WorkSplit cell_split(static_cast<std::int64_t>(origin.cell_bytes),
                               kernel.joins_cell ? 1 : tasks / item_split.ranges(),
                               2 * buffer_alignment);
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    const std::size_t x_bytes = builder.shapes()[inputs[0]].bytes();
    builder.add_step({kernel.info.name()}, [=, run = std::move(run)](const StepContext& context) {
      const std::int64_t parts = cell_split.ranges();
      context.team.parallel_for(item_split.ranges() * parts, [&](std::int64_t index, int) {
        FoldTask task{origin, static_cast<std::size_t>(item_split.begin(index / parts)),
                      static_cast<std::size_t>(item_split.end(index / parts))};
        const std::int64_t offset = cell_split.begin(index % parts);
        task.origin.x = context.at(x) + offset;
        task.origin.x_end = context.at(x) + x_bytes;
        task.origin.y = context.at(y) + offset;
        task.origin.cell_bytes = static_cast<std::size_t>(cell_split.end(index % parts) - offset);
        run(task);
      });
    });
  }

  // For floats that are summed over each of some runs of `cells` neighbouring cells, as a global
  // pool's are. A long run is summed in stretches first, so that each can go to the thread that
  // wrote it. The stretches depend on the run alone.
  bool try_plan_stretches(PlanBuilder& builder, std::int64_t cells, std::size_t cell_bytes,
                          const FoldArithmetic& numbers) const {
    constexpr std::int64_t stretch_bytes = 32 << 10;
    constexpr std::int64_t least_cells = 16;
    constexpr std::int64_t most = 8;
    const std::int64_t run_bytes = cells * static_cast<std::int64_t>(cell_bytes);
    const WorkSplit stretches(
        cells, std::min({run_bytes / stretch_bytes, cells / least_cells, most}) / 4 * 4);
    const std::int64_t each = stretches.ranges();
    if (size_ == 1 || fold_ != Fold::sum || each == 1) return false;
    const std::size_t runs = builder.shapes()[outputs[0]].bytes() / cell_bytes;
    const std::int64_t count = static_cast<std::int64_t>(runs) * each;
    const WorkSplit tasks(count,
                          task_count(static_cast<double>(builder.shapes()[inputs[0]].bytes()) / 16,
                                     builder.options().threads));
    const FoldKernel& kernel = *find_kernel(false);
    FoldArithmetic plain = arithmetic(ops::Activation::none(), Rounding::nearest_even);
    plain.rescale.factor = 1;
    const auto sum = [&kernel, cell_bytes](const FoldArithmetic& with, const std::byte* from,
                                           std::int64_t terms, std::byte* to) {
      const FoldRun::Axis along{static_cast<std::size_t>(terms), cell_bytes};
      kernel.run(with,
                 {from, from + along.count * cell_bytes, to, {{{}, {}, along}}, cell_bytes, 1});
    };
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    const Slot sums = builder.scratch(static_cast<std::size_t>(count) * cell_bytes);
    builder.add_step({kernel.info.name()}, [=](const StepContext& context) {
      context.team.parallel_for(tasks.ranges(), [&](std::int64_t task, int /*thread*/) {
        for (std::int64_t index = tasks.begin(task); index < tasks.end(task); ++index) {
          const std::int64_t first = stretches.begin(index % each);
          sum(plain, context.at(x) + (index / each * cells + first) * cell_bytes,
              stretches.end(index % each) - first, context.at(sums) + index * cell_bytes);
        }
      });
      for (std::size_t run = 0; run < runs; ++run)
        sum(numbers, context.at(sums) + run * each * cell_bytes, each,
            context.at(y) + run * cell_bytes);
    });
    return true;
  }

  const TensorType& x_type_;
  const TensorType& y_type_;
  std::size_t size_;

 private:
  KernelCatalog kernels_;
  Fold fold_;
};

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
    if (size_ > 1 && std::ranges::all_of(rows.axes, is_whole)) {
      const std::int64_t cells = depth.input * height.input * width.input;
      FoldArithmetic numbers = rows.numbers;
      set_divisor(numbers, cells, cells);
      if (try_plan_stretches(builder, cells, rows.origin.cell_bytes, numbers)) return;
    }
    auto bytes_read = static_cast<double>(builder.shapes()[outputs[0]].bytes());
    for (const ops::SlidingAxis& axis : rows.axes) {
      bytes_read *= static_cast<double>(std::min(axis.taps, axis.input));
    }
    add_tasks(builder, *rows.kernel, rows.origin, x[0] * depth.output * height.output, bytes_read,
              [rows, this](const FoldTask& task) {
                for (std::size_t row = task.first; row < task.end; ++row) {
                  pool_row(rows, task.origin, static_cast<std::int64_t>(row), {});
                }
              });
  }

  [[nodiscard]] std::optional<LineStage> line_stage(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    if (x.rank() != 4) return std::nullopt;
    const Rows rows = plan_rows(x);
    const auto line_bytes = static_cast<std::int64_t>(rows.origin.cell_bytes) * x[2];
    LineStage stage{.last = this,
                    .height = rows.axes[1],
                    .input = LineStage::Input::in_order,
                    .cost = {rows.kernel->info.name()},
                    .weight_bytes = 0,
                    .scratch_bytes = 0};
    stage.run = [=, this](const StepContext& /*context*/, const LineTask& task) {
      FoldRun origin = rows.origin;
      origin.x = task.x.data;
      origin.x_end = task.x.data + task.x.capacity * line_bytes;
      origin.y = task.y;
      for (std::int64_t row = task.first_line; row < task.end_line; ++row) {
        pool_row(rows, origin, row, {task.x.first, task.first_line});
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
    return rows;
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

  void pool_row(const Rows& rows, const FoldRun& origin, std::int64_t row, FirstRows first) const {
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
    for (const Stretch& stretch : rows.stretches) {
      run.x = origin.x + (input_row * width.input + stretch.covered.first) * pixel_bytes;
      run.y = origin.y + ((row - first.y) * width.output + stretch.first_output) * pixel_bytes;
      run.box[2].count = static_cast<std::size_t>(stretch.covered.count);
      run.pixels = static_cast<std::size_t>(stretch.outputs);
      const std::int64_t cells = zs.count * ys.count * stretch.covered.count;
      set_divisor(numbers, cells,
                  op_.counts_padding ? depth.taps * height.taps * width.taps : cells);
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

class ReduceOperator final : public FoldOperator {
 public:
  ReduceOperator(const Node& node, const Lowering& lowering, Fold fold)
      : FoldOperator(node, lowering, fold), node_(node), op_(*node.op.as<ops::Reduce>()) {
    const ValueId axes = node.input(1);
    always_fits_box_ = axes == no_value || (lowering.graph.is_constant(axes) &&
                                            lowering.graph.operand(axes).shape.elements() <= 3);
  }

  // The reference loop, which takes what does not fit, needs the types as they are.
  [[nodiscard]] bool takes_either_sign() const override { return always_fits_box_; }

  void plan(PlanBuilder& builder) const override {
    const Operand& x = builder.shapes()[inputs[0]];
    const Groups groups =
        group_axes(x.shape, ops::Reduce::reduced_axes(builder.shapes().operands(node_)));
    FoldRun origin{.cell_bytes = groups.cell_bytes,
                   .x_step = groups.kept[0].step,
                   .y_step = groups.joins_cell ? size_ : groups.cell_bytes};
    if (groups.folded.size() > origin.box.size()) {
      builder.add_reference_step(node_, "more than three separate runs of axes are reduced");
      return;
    }
    std::ranges::copy(groups.folded, origin.box.rbegin());

    const Operand& y = builder.shapes()[outputs[0]];
    const std::int64_t count = x.shape.elements() / y.shape.elements();
    FoldArithmetic numbers = arithmetic(ops::Activation::none(), builder.options().rounding);
    if (size_ == 1) {
      numbers.rescale = op_.rescale(x_type_, y_type_, count);
      numbers.offset = static_cast<std::uint32_t>(count * unsigned_zero_point(x_type_));
    } else if (op_.function == ops::Reduce::Function::mean) {
      numbers.rescale.factor = 1.0F / static_cast<float>(count);
    }
    if (!groups.joins_cell && groups.folded.size() == 1 &&
        try_plan_stretches(builder, count, groups.cell_bytes, numbers))
      return;
    const FoldKernel& kernel = *find_kernel(groups.joins_cell);
    add_tasks(builder, kernel, origin, static_cast<std::int64_t>(y.bytes() / origin.y_step),
              static_cast<double>(x.bytes()),
              [numbers, &kernel, kept = groups.kept](const FoldTask& task) {
                for (std::size_t pixel = task.first; pixel < task.end;) {
                  FoldRun run = task.origin;
                  run.y += pixel * run.y_step;
                  run.pixels = std::min(kept[0].count - pixel % kept[0].count, task.end - pixel);
                  std::size_t rest = pixel;
                  for (const FoldRun::Axis& axis : kept) {
                    run.x += rest % axis.count * axis.step;
                    rest /= axis.count;
                  }
                  kernel.run(numbers, run);
                  pixel += run.pixels;
                }
              });
  }

 private:
  // Runs of neighbouring axes that share their fate. The innermost is the cell; the lists go
  // outwards from it.
  struct Groups {
    std::size_t cell_bytes = 0;
    bool joins_cell = false;
    std::vector<FoldRun::Axis> folded{};
    std::vector<FoldRun::Axis> kept{};
  };

  [[nodiscard]] Groups group_axes(const Shape& x, ops::Reduce::Axes reduced) const {
    Groups groups{size_};
    std::size_t step = size_;
    bool is_first = true;
    bool was_reduced = false;
    for (std::size_t axis = x.rank(); axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(x[axis]);
      // With nothing to read, a long axis would only be a long loop.
      if (extent == 1 || (extent > 1 && reduced[axis] && x.elements() == 0)) continue;
      if (std::exchange(is_first, false)) was_reduced = groups.joins_cell = reduced[axis];
      std::vector<FoldRun::Axis>& list = reduced[axis] ? groups.folded : groups.kept;
      if (reduced[axis] != std::exchange(was_reduced, reduced[axis])) list.push_back({1, step});
      (list.empty() ? groups.cell_bytes : list.back().count) *= extent;
      step *= extent;
    }
    if (groups.kept.empty()) groups.kept.emplace_back();
    return groups;
  }

  const Node& node_;
  const ops::Reduce& op_;
  bool always_fits_box_;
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

Lowered lower_reduce(const Node& node, Lowering& lowering) {
  using enum ops::Reduce::Function;
  const auto function = node.op.as<ops::Reduce>()->function;
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  if (function == product || (dtype != DataType::float32 && size_of(dtype) != 1)) {
    return Unsupported{format_text("no kernel has this function for {}", dtype)};
  }
  Fold fold = function == min || function == all ? Fold::min : Fold::max;
  if (function == mean || function == sum) fold = Fold::sum;
  return std::make_unique<ReduceOperator>(node, lowering, fold);
}

}  // namespace ranvier::cpu
