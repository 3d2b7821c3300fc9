#include "backends/cpu/operators/broadcast_operator.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cpu/operators/split_step.h"

namespace ranvier::cpu {
namespace {

// Neighbouring axes of the output along which each input either runs or stays put.
struct BroadcastAxis {
  std::size_t extent = 1;
  std::array<std::size_t, BroadcastRows::max_inputs> steps{};  // In bytes.
};

void append_broadcast_axis(std::vector<BroadcastAxis>& axes, const BroadcastAxis& axis) {
  bool merges = !axes.empty();
  for (std::size_t index = 0; merges && index < axis.steps.size(); ++index)
    merges = axis.steps[index] == axes.back().steps[index] * axes.back().extent;
  if (merges) {
    axes.back().extent *= axis.extent;
  } else {
    axes.push_back(axis);
  }
}

// Innermost first, and at least two.
std::vector<BroadcastAxis> merge_broadcast_axes(const PlanBuilder& builder, const CpuOperator& op) {
  const Shape& y = builder.shape(op.outputs[0]);
  std::vector<BroadcastAxis> axes;
  axes.reserve(std::max<std::size_t>(y.rank(), 2));
  for (std::size_t back = 1; back <= y.rank(); ++back) {
    BroadcastAxis axis{static_cast<std::size_t>(y[y.rank() - back])};
    if (axis.extent == 1) continue;
    for (std::size_t index = 0; index < op.inputs.size(); ++index) {
      const Operand& x = builder.shapes()[op.inputs[index]];
      const std::size_t rank = x.shape.rank();
      if (back <= rank && x.shape[rank - back] != 1) {
        axis.steps[index] = byte_size(x.dtype(), {x.shape.elements(rank - back + 1, rank)});
      }
    }
    append_broadcast_axis(axes, axis);
  }
  axes.resize(std::max<std::size_t>(axes.size(), 2));
  return axes;
}

struct BroadcastWalk {
  std::vector<BroadcastAxis> axes;
  std::array<Slot, BroadcastRows::max_inputs> inputs{};
  Slot y{};
  std::size_t y_size = 0;

  // Whole rows from `row` on, as many as follow each other evenly.
  [[nodiscard]] BroadcastRows rows_from(const StepContext& context, std::size_t row) const {
    BroadcastRows rows{.y = context.at(y) + row * axes[0].extent * y_size,
                       .rows = axes[1].extent - row % axes[1].extent,
                       .width = axes[0].extent};
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      rows.inputs[index] = {context.at(inputs[index]), axes[1].steps[index],
                            axes[0].steps[index] == 0};
    }
    for (std::size_t axis = 1; row > 0; row /= axes[axis++].extent) {
      for (std::size_t index = 0; index < inputs.size(); ++index) {
        rows.inputs[index].data += row % axes[axis].extent * axes[axis].steps[index];
      }
    }
    return rows;
  }

  // Part of the only row.
  [[nodiscard]] BroadcastRows columns(const StepContext& context, std::size_t first,
                                      std::size_t count) const {
    BroadcastRows part = rows_from(context, 0);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      part.inputs[index].data += first * axes[0].steps[index];
    }
    part.y += first * y_size;
    part.width = count;
    return part;
  }
};

// Whether to write out an operand whose `count` elements each stand for a row of the output. Rows
// then merge, and vectors are full.
bool repays_spreading(std::size_t count, std::size_t rows, std::size_t width, std::size_t size) {
  const std::size_t bytes = width * size;
  if (count == 1 || rows < 16) return false;
  // A byte takes so long that even longer rows gain.
  return bytes < 32 || (size == 1 && 4 * round_up(bytes, buffer_alignment) >= 5 * bytes) ||
         (bytes < 256 && 8 * count <= rows);
}

Slot add_spreading_step(PlanBuilder& builder, const CopyKernel& copier, ValueId id,
                        std::size_t width) {
  const Operand& x = builder.shapes()[id];
  const auto size = static_cast<std::ptrdiff_t>(size_of(x.dtype()));
  const auto copies = static_cast<std::ptrdiff_t>(width);
  const Slot from = builder.read(id);
  const Slot to = builder.scratch(x.bytes() * width);
  add_split_step(builder, copier.info.name(), x.shape.elements(), 2, buffer_alignment,
                 [=, &copier](const StepContext& context, std::size_t first, std::size_t count) {
                   const CopyLoop rows{static_cast<std::ptrdiff_t>(count), size, copies * size};
                   copier.copy({{}, rows, {copies, 0, size}, size}, context.at(from) + first * size,
                               context.at(to) + first * rows.to);
                 });
  return to;
}

void spread_over_short_rows(PlanBuilder& builder, const CpuOperator& op, const CopyKernel& copier,
                            BroadcastWalk& walk) {
  const std::size_t width = walk.axes[0].extent;
  const auto rows = static_cast<std::size_t>(builder.shape(op.outputs[0]).elements()) / width;
  const std::size_t widest = size_of(builder.shapes()[op.inputs.back()].dtype());
  bool has_changed = false;
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const Operand& x = builder.shapes()[op.inputs[index]];
    if (walk.axes[0].steps[index] != 0 ||
        !repays_spreading(static_cast<std::size_t>(x.shape.elements()), rows, width, widest))
      continue;
    walk.inputs[index] = add_spreading_step(builder, copier, op.inputs[index], width);
    for (BroadcastAxis& axis : walk.axes) axis.steps[index] *= width;
    walk.axes[0].steps[index] = size_of(x.dtype());
    has_changed = true;
  }
  if (!has_changed) return;
  for (const BroadcastAxis& axis : std::exchange(walk.axes, {}))
    append_broadcast_axis(walk.axes, axis);
  walk.axes.resize(std::max<std::size_t>(walk.axes.size(), 2));
}

}  // namespace

void BroadcastOperator::add_broadcast_step(PlanBuilder& builder, std::string_view kernel,
                                           double cycles,
                                           std::function<void(const BroadcastRows&)> run) const {
  const Operand& output = builder.shapes()[outputs[0]];
  BroadcastWalk walk{merge_broadcast_axes(builder, *this)};
  std::ranges::transform(inputs, walk.inputs.begin(), [&](ValueId id) { return builder.read(id); });
  spread_over_short_rows(builder, *this, copier_, walk);
  walk.y = builder.write_in_place(outputs[0], inputs);
  walk.y_size = size_of(output.dtype());
  const auto width = static_cast<std::int64_t>(walk.axes[0].extent);
  if (width == output.shape.elements()) {
    add_split_step(builder, kernel, width, cycles, buffer_alignment,
                   [walk = std::move(walk), run = std::move(run)](
                       const StepContext& context, std::size_t first, std::size_t count) {
                     run(walk.columns(context, first, count));
                   });
    return;
  }
  add_split_step(builder, kernel, output.shape.elements() / width,
                 cycles * static_cast<double>(width), 1,
                 [walk = std::move(walk), run = std::move(run)](
                     const StepContext& context, std::size_t first, std::size_t count) {
                   for (std::size_t row = first; row < first + count;) {
                     BroadcastRows part = walk.rows_from(context, row);
                     part.rows = std::min(part.rows, first + count - row);
                     run(part);
                     row += part.rows;
                   }
                 });
}

}  // namespace ranvier::cpu
