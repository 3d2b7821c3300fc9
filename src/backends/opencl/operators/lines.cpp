// The operators that fold or normalise along axes.

#include "ops/lines.h"

#include <algorithm>
#include <limits>

#include "backends/opencl/operators/arguments.h"
#include "backends/opencl/operators/lowerings.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ranvier::opencl {
namespace {

parameters::Lines team_lines(const Planner& planner, const ops::Lines& lines) {
  narrow(lines.outer * (lines.extent + std::int64_t{group_size}) * lines.inner);
  return {planner.teams(lines.outer * lines.inner, lines.extent, lines.inner == 1),
          narrow(lines.extent), narrow(lines.inner)};
}

parameters::Lines lines_along(const Planner& planner, const Node& node, std::int64_t axis) {
  return team_lines(planner, ops::Lines::along(planner.shape(node.inputs[0]), axis));
}

template <class T>
T identity_of(ops::Reduce::Function function, T lowest, T highest) {
  using enum ops::Reduce::Function;
  if (function == min || function == max) return function == min ? highest : lowest;
  return function == product || function == all ? 1 : 0;
}

}  // namespace

PlanNode lower_reduce(const Node& node, Lowering& lowering) {
  const ops::Reduce op = *node.op.as<ops::Reduce>();
  const Kernel* kernel = lowering.kernel_for("reduce", lowering.graph.type(node.inputs[0]).dtype);
  return [=, exact = lowering.is_exact()](Planner& planner, const Node& reduce) {
    const Operand& x = planner.shapes()[reduce.inputs[0]];
    const Operand& y = planner.shapes()[reduce.outputs[0]];
    const ops::Reduce::Axes axes = ops::Reduce::reduced_axes(planner.shapes().operands(reduce));
    Loops kept;
    Loops folded;
    for (std::size_t axis = x.shape.rank(); axis-- > 0;) {
      (axes[axis] ? folded : kept).wrap(x.shape[axis], {ops::step_of(x.shape, axis), 0, 0});
    }
    const std::int64_t count = x.shape.elements() / y.shape.elements();
    const bool rescales = size_of(x.dtype()) == 1 && op.function <= ops::Reduce::Function::sum;
    const parameters::Reduction p{
        planner.teams(y.shape.elements(), count, !folded.empty() && folded[0].steps[0] == 1),
        static_cast<int>(op.function),
        kept.rank(),
        folded.rank(),
        narrow(count),
        rescales ? 1 : 0,
        exact,
        x.type->zero_point(),
        rescaling_of(rescales ? op.rescale(*x.type, *y.type, count) : Rescale{}),
        stored_of(*y.type)};
    const auto launch = [&](auto identity) {
      planner.launch(*kernel, p.teams, p, identity, planner.table(kept), planner.table(folded),
                     planner.place(reduce.inputs[0]), planner.place(reduce.outputs[0]));
    };
    if (is_floating(x.dtype())) {
      constexpr float infinity = std::numeric_limits<float>::infinity();
      launch(identity_of(op.function, -infinity, infinity));
    } else {
      launch(identity_of(op.function, range_of(x.dtype()).min, range_of(x.dtype()).max));
    }
  };
}

PlanNode lower_arg_reduce(const Node& node, Lowering& lowering) {
  const int wants_largest =
      node.op.as<ops::ArgReduce>()->function == ops::ArgReduce::Function::max ? 1 : 0;
  const Kernel* kernel = lowering.kernel("arg_reduce");
  return [=](Planner& planner, const Node& reduce) {
    const auto lines =
        lines_along(planner, reduce, planner.shapes()[reduce.inputs[1]].integers()[0]);
    planner.launch(*kernel, lines.teams, lines, wants_largest, planner.place(reduce.inputs[0]),
                   planner.place(reduce.outputs[0]));
  };
}

PlanNode lower_softmax(const Node& node, Lowering& lowering) {
  const ops::Softmax op = *node.op.as<ops::Softmax>();
  const TensorType& type = lowering.graph.type(node.inputs[0]);
  const int zero_point = lowering.graph.type(node.outputs[0]).zero_point();
  const Kernel* kernel = lowering.kernel_for("softmax", type.dtype);
  Place tables;
  if (!is_floating(type.dtype)) {
    const ops::QuantizedSoftmax softmax(op, type, lowering.graph.type(node.outputs[0]));
    tables = lowering.upload(std::vector{softmax.exponents, softmax.powers, softmax.terms});
  }
  return [=](Planner& planner, const Node& softmax) {
    const parameters::Lines lines = lines_along(planner, softmax, op.axis);
    const Place x = planner.place(softmax.inputs[0]);
    const Place y = planner.place(softmax.outputs[0]);
    if (is_floating(x.type)) {
      planner.launch(*kernel, lines.teams, lines, op.log ? 1 : 0, op.beta, x, y);
    } else {
      planner.launch(*kernel, lines.teams, lines, op.log ? 1 : 0, zero_point, tables, x, y);
    }
  };
}

PlanNode lower_l2_norm(const Node& node, Lowering& lowering) {
  const ops::L2Norm op = *node.op.as<ops::L2Norm>();
  const TensorType& type = lowering.graph.type(node.inputs[0]);
  const int x_zero = type.zero_point();
  const int y_zero = lowering.graph.type(node.outputs[0]).zero_point();
  const Kernel* kernel = lowering.kernel_for("normalize_line", type.dtype);
  return [=](Planner& planner, const Node& norm) {
    const parameters::Lines lines = lines_along(planner, norm, op.axis);
    const Place x = planner.place(norm.inputs[0]);
    const Place y = planner.place(norm.outputs[0]);
    if (is_floating(x.type)) {
      planner.launch(*kernel, lines.teams, lines, 0, 1, op.epsilon, 0, Place{}, Place{}, Place{}, x,
                     y);
    } else {
      planner.launch(*kernel, lines.teams, lines, x_zero, y_zero, x, y);
    }
  };
}

PlanNode lower_moment_norm(const Node& node, Lowering& lowering) {
  const ops::MomentNorm op = *node.op.as<ops::MomentNorm>();
  const Kernel* kernel = lowering.kernel_for("normalize_line", DataType::float32);
  return [=](Planner& planner, const Node& norm) {
    const Shape& x = planner.shape(norm.inputs[0]);
    const auto [outer, extent, inner] = op.lines(x);
    const parameters::Lines lines =
        team_lines(planner, {outer, extent * op.group, inner / op.group});
    const Loops loops =
        broadcast_loops(x, {planner.shape(norm.input(1)), planner.shape(norm.input(2))});
    planner.launch(*kernel, lines.teams, lines, 1, narrow(op.group), op.epsilon, loops.rank(),
                   planner.table(loops), planner.place(norm.input(1)), planner.place(norm.input(2)),
                   planner.place(norm.inputs[0]), planner.place(norm.outputs[0]));
  };
}

PlanNode lower_local_response_norm(const Node& node, Lowering& lowering) {
  const ops::LocalResponseNorm op = *node.op.as<ops::LocalResponseNorm>();
  const Kernel* kernel = lowering.kernel("local_response");
  return [=](Planner& planner, const Node& norm) {
    const Shape& x = planner.shape(norm.inputs[0]);
    const ops::Lines lines = ops::Lines::along(x, op.axis);
    const parameters::LocalResponse p{narrow(x.elements()),
                                      narrow(lines.extent),
                                      narrow(lines.inner),
                                      narrow(std::min(op.radius, lines.extent)),
                                      op.bias,
                                      op.alpha,
                                      op.beta};
    planner.launch(*kernel, p.count, p, planner.place(norm.inputs[0]),
                   planner.place(norm.outputs[0]));
  };
}

PlanNode lower_batch_norm(const Node& node, Lowering& lowering) {
  const ops::BatchNorm op = *node.op.as<ops::BatchNorm>();
  const Kernel* kernel = lowering.kernel("batch_norm");
  return [=](Planner& planner, const Node& norm) {
    const Shape& x = planner.shape(norm.inputs[0]);
    const ops::Lines lines = ops::Lines::along(x, op.axis);
    const auto input = [&](std::size_t index) { return planner.place(norm.inputs[index]); };
    planner.launch(*kernel, x.elements(), narrow(x.elements()), narrow(lines.extent),
                   narrow(lines.inner), op.epsilon, input(0), input(1), input(2), input(3),
                   input(4), planner.place(norm.outputs[0]));
  };
}

}  // namespace ranvier::opencl
