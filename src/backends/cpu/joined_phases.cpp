#include "backends/cpu/joined_phases.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/strided_copy.h"

namespace ranvier::cpu {
namespace {

// A signal stands upright, since work is split by lines.
Shape as_images(const Shape& shape) {
  return shape.rank() == 4 ? shape : Shape{shape[0], shape[1], 1, shape[2]};
}

// Of the plain convolution. Its outputs are cells, each of which has one position for each phase.
ops::SlidingAxis axis_of_cells(const ops::SlidingAxis& axis) {
  const std::int64_t taps = divide_up(axis.taps, axis.stride);
  return {.input = axis.output,
          .output = divide_up(axis.input + axis.pad_before, axis.stride),
          .taps = taps,
          .pad_before = taps - 1};
}

// The same phases of neighbouring cells.
struct CellRun {
  std::int64_t position;  // In the output.
  std::int64_t first_cell;
  std::int64_t cells;
  std::int64_t first_phase;
  std::int64_t phases;
};

// Padding may cut into the first cell and the last, so there are up to three.
std::vector<CellRun> cell_runs(const ops::SlidingAxis& axis) {
  std::vector<CellRun> runs;
  for (std::int64_t position = 0; position < axis.input;) {
    const std::int64_t phase = (position + axis.pad_before) % axis.stride;
    const std::int64_t left = axis.input - position;
    const std::int64_t phases = std::min(axis.stride - phase, left);
    const std::int64_t cells = phases == axis.stride ? left / phases : 1;
    runs.push_back({position, (position + axis.pad_before) / axis.stride, cells, phase, phases});
    position += cells * phases;
  }
  return runs;
}

}  // namespace

bool can_join_phases(const ops::TransposedConv& op, const Shape& filter) {
  if (op.groups != 1 || op.window.axes.size() > 2 || filter.rank() != op.window.axes.size() + 2)
    return false;
  // A stride beyond the taps only adds weights of zero.
  for (std::size_t index = 0; const ops::WindowAxis& axis : op.window.axes) {
    if (axis.stride > std::max<std::int64_t>(filter[++index], 8) || axis.dilation != 1)
      return false;
  }
  return true;
}

JoinedFilter::JoinedFilter(const ops::TransposedConv& op, Operands operands)
    : conv_{.window = {std::vector<ops::WindowAxis>(2)}, .activation = op.activation, .groups = 1},
      x_(operands[0]),
      type_{operands[1].dtype()},
      bias_type_(optional_operand(operands, 2).type) {
  op.check_filter(operands);
  const auto& [given_type, given_shape, given_data] = operands[1];
  const Shape given = as_images(given_shape);
  const std::int64_t down = op.window.axes[0].stride;
  const std::int64_t across = op.window.axes.size() == 2 ? op.window.axes[1].stride : 1;
  shape_ = {down * across * given[0], divide_up(given[1], down), divide_up(given[2], across),
            given[3]};
  const std::size_t column_bytes = byte_size(type_.dtype, {shape_[1], shape_[2], shape_[3]});
  const Operand& bias = optional_operand(operands, 2);
  for (std::int64_t column = 0; column < shape_[0]; ++column) {
    const std::int64_t channel = column % given[0];
    weights_.insert(weights_.end(), column_bytes,
                    static_cast<std::byte>(given_type->zero_point(channel)));
    if (given_type->is_quantized()) {
      type_.quantization.scales.edit().push_back(given_type->scale(channel));
      type_.quantization.zero_points.edit().push_back(given_type->zero_point(channel));
    }
    if (bias.present() && channel == 0)
      bias_.insert(bias_.end(), bias.as<std::byte>(), bias.as<std::byte>() + bias.bytes());
  }
  const auto tap_bytes = static_cast<std::int64_t>(byte_size(type_.dtype, {given[3]}));
  for (std::int64_t tap = 0; tap < given.elements(0, 3); ++tap) {
    const std::int64_t x = tap % given[2];
    const std::int64_t y = tap / given[2] % given[1];
    const std::int64_t column =
        (y % down * across + x % across) * given[0] + tap / given[2] / given[1];
    const std::int64_t place = ((column + 1) * shape_[1] - y / down) * shape_[2] - 1 - x / across;
    std::copy_n(static_cast<const std::byte*>(given_data) + tap * tap_bytes, tap_bytes,
                weights_.begin() + place * tap_bytes);
  }
}

std::vector<Operand> JoinedFilter::operands() const {
  return {x_, {&type_, shape_, weights_.data()}, {bias_type_, {shape_[0]}, bias_.data()}};
}

JoinedPhases::JoinedPhases(PlanBuilder& builder, const Node& node) : output_(node.outputs[0]) {
  const Shape& x = builder.shape(node.inputs[0]);
  const Operand& y = builder.shapes()[output_];
  const auto axes = node.op.as<ops::TransposedConv>()->slide(builder.shapes().operands(node));
  down_ = axes[x.rank() == 4 ? 1 : 2];
  across_ = axes[x.rank() == 4 ? 2 : 1];
  windows_ = {x[0], axis_of_cells(down_), axis_of_cells(across_), x.back()};
  shape_ = {x[0],         windows_.height.output, windows_.width.output,
            down_.stride, across_.stride,         y.shape.back()};
  results_ = builder.scratch(byte_size(y.dtype(), shape_));
}

void JoinedPhases::deal_out(PlanBuilder& builder, const CopyKernel& copier) const {
  const Operand& y = builder.shapes()[output_];
  const auto from = [&](std::size_t axis) { return ops::step_of(shape_, axis); };
  const auto to = [&](std::size_t axis) { return ops::step_of(as_images(y.shape), axis); };
  std::vector<std::pair<StridedCopy, std::int64_t>> copies;
  for (const CellRun& lines : cell_runs(down_)) {
    for (const CellRun& pixels : cell_runs(across_)) {
      const ops::Move move{{{shape_[0], from(0), to(0)},
                            {lines.cells, from(1), down_.stride * to(1)},
                            {lines.phases, from(3), to(1)},
                            {pixels.cells, from(2), across_.stride * to(2)},
                            {pixels.phases * shape_[5], 1, 1}},
                           lines.first_cell * from(1) + lines.first_phase * from(3) +
                               pixels.first_cell * from(2) + pixels.first_phase * from(4),
                           lines.position * to(1) + pixels.position * to(2)};
      const StridedCopy copy(copier, move, size_of(y.dtype()));
      copies.emplace_back(copy, task_count(copy.cycles(), builder.options().threads));
    }
  }
  builder.add_step({"deal_phases"}, [copies = std::move(copies), source = results_,
                                     target = builder.write(output_)](const StepContext& context) {
    for (const auto& copy : copies) {
      context.team.parallel_for(copy.second, [&](std::int64_t part, int /*thread*/) {
        copy.first.run(context.at(source), context.at(target), part, copy.second);
      });
    }
  });
}

}  // namespace ranvier::cpu
