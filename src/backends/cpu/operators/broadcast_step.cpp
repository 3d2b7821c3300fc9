#include "backends/cpu/operators/broadcast_step.h"

#include <algorithm>
#include <array>
#include <vector>

#include "backends/cpu/operators/split_step.h"

namespace ranvier::cpu {
namespace {

// Neighbouring axes of the output along which each input either runs or stays put.
struct BroadcastAxis {
  std::size_t extent = 1;
  std::array<std::size_t, BroadcastRows::max_inputs> steps{};  // In bytes.
};

// Innermost first, and at least two.
std::vector<BroadcastAxis> merge_broadcast_axes(const PlanBuilder& builder, const CpuOperator& op) {
  const Shape& y = builder.shape(op.outputs[0]);
  std::vector<BroadcastAxis> axes;
  axes.reserve(std::max<std::size_t>(y.rank(), 2));
  for (std::size_t back = 1; back <= y.rank(); ++back) {
    BroadcastAxis axis{static_cast<std::size_t>(y[y.rank() - back])};
    if (axis.extent == 1) continue;
    bool merges = !axes.empty();
    for (std::size_t index = 0; index < op.inputs.size(); ++index) {
      const Operand& x = builder.shapes()[op.inputs[index]];
      const std::size_t rank = x.shape.rank();
      if (back <= rank && x.shape[rank - back] != 1) {
        axis.steps[index] = byte_size(x.dtype(), {x.shape.elements(rank - back + 1, rank)});
      }
      merges = merges && axis.steps[index] == axes.back().steps[index] * axes.back().extent;
    }
    if (merges) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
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

}  // namespace

void add_broadcast_step(PlanBuilder& builder, const CpuOperator& op, std::string_view kernel,
                        double cycles, std::function<void(const BroadcastRows&)> run) {
  const Operand& output = builder.shapes()[op.outputs[0]];
  BroadcastWalk walk{merge_broadcast_axes(builder, op)};
  std::ranges::transform(op.inputs, walk.inputs.begin(),
                         [&](ValueId id) { return builder.read(id); });
  walk.y = builder.write_in_place(op.outputs[0], op.inputs);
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
