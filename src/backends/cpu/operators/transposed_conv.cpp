// Transposed convolutions. The outputs that lie a whole number of strides apart, a phase, all meet
// the same few taps. So each phase is a plain convolution with a stride of 1, and no multiplication
// is spent on the zeros between inputs. A copy then weaves it into the output.

#include "ops/transposed_conv.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

#include "backends/cpu/depthwise_product.h"
#include "backends/cpu/joined_phases.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/phase_matrices.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/window_product.h"

namespace ranvier::cpu {
namespace {

constexpr std::int64_t most_phases = 1024;

// One axis of a phase's convolution.
struct PhaseAxis {
  std::int64_t first_tap = 0;
  ops::SlidingAxis window;
  std::int64_t skipped = 0;  // Leading results that padding cuts from the output.
  std::int64_t kept = 0;
};

PhaseAxis phase_axis(const ops::SlidingAxis& axis, const TapClasses& classes, std::int64_t phase) {
  PhaseAxis result{.window = {.input = axis.output},
                   .kept = divide_up(axis.input - phase, axis.stride)};
  ops::SlidingAxis& window = result.window;
  for (std::int64_t first = 0; first < classes.count(); ++first) {
    const std::int64_t distance = phase - axis.source(0, classes.last(first));
    const std::int64_t start = distance / axis.stride;
    if (distance % axis.stride != 0 || start >= window.input) continue;
    result.first_tap = first;
    result.skipped = std::max<std::int64_t>(start, 0);
    window.output = result.skipped + result.kept;
    window.taps = classes.size(first);
    window.dilation = axis.dilation * classes.period / axis.stride;
    window.pad_before = result.skipped - start;
    return result;
  }
  // No input reaches this phase. Any taps will give the bias, if they only meet padding.
  window.output = result.kept;
  window.taps = classes.size(0);
  window.pad_before = window.span(window.output);
  return result;
}

struct Phase {
  using Product = std::variant<WindowProduct, DepthwiseProduct>;

  Product product;
  std::size_t weights_at;
  std::size_t dense_bytes;
  StridedCopy weave;
  std::int64_t weave_parts;
};

class TransposedConvOperator final : public WeightedOperator<ops::TransposedConv, PhaseMatrices> {
 public:
  TransposedConvOperator(const Node& node, Lowering& lowering) : WeightedOperator(node, lowering) {
    if (has_constant_weights()) pack_now(matrices(lowering.graph.operands(node)), lowering);
  }

  void plan(PlanBuilder& builder) const override {
    const Packed packed =
        plan_weights(builder, [&](Operands operands) { return matrices(operands); });
    const Axes axes = op().slide(builder.shapes().operands(node()));
    PerAxis counts{};
    std::ranges::transform(axes, counts.begin(), [](const ops::SlidingAxis& axis) {
      return std::min(axis.stride, axis.input);
    });
    std::vector<Phase> phases;
    std::size_t dense_bytes = 0;
    std::size_t scratch_bytes = 0;
    for_each_position(counts, [&](const PerAxis& position) {
      const Phase& phase = phases.emplace_back(plan_phase(builder, *packed.scheme, axes, position));
      const auto scratch_of = [](const auto& product) { return product.scratch_bytes(); };
      dense_bytes = std::max(dense_bytes, phase.dense_bytes);
      scratch_bytes = std::max(scratch_bytes, std::visit(scratch_of, phase.product));
    });
    builder.add_step(
        cost(builder, packed.scheme->kernel_name()),
        [phases = std::move(phases), packed, from = builder.read(inputs[0]),
         to = builder.write(outputs[0]), dense = builder.scratch(dense_bytes),
         scratch = builder.scratch(scratch_bytes)](const StepContext& context) {
          for (const Phase& phase : phases) {
            const WindowProduct::Memory memory{context.at(from),
                                               context.at(packed.slot) + phase.weights_at,
                                               context.at(dense), context.at(scratch)};
            std::visit([&](const auto& product) { product.run(memory, context.team); },
                       phase.product);
            context.team.parallel_for(phase.weave_parts, [&](std::int64_t part, int /*thread*/) {
              phase.weave.run(context.at(dense), context.at(to), part, phase.weave_parts);
            });
          }
        });
  }

 private:
  using Axes = std::array<ops::SlidingAxis, ops::Window::max_axes>;

  [[nodiscard]] Phase plan_phase(const PlanBuilder& builder, const PhaseMatrices& scheme,
                                 const Axes& axes, const PerAxis& position) const {
    const Shape& x = builder.shape(inputs[0]);
    const Shape y{x[0], axes[0].input, axes[1].input, axes[2].input,
                  builder.shape(outputs[0]).back()};
    std::array<PhaseAxis, ops::Window::max_axes> phase;
    PerAxis first_taps{};
    Shape dense = y;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      phase[axis] = phase_axis(axes[axis], scheme.classes(axis), position[axis]);
      first_taps[axis] = phase[axis].first_tap;
      dense[axis + 1] = phase[axis].window.output;
    }
    ops::Move move{{{x[0], ops::step_of(dense, 0), ops::step_of(y, 0)}}};
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const std::int64_t from_step = ops::step_of(dense, axis + 1);
      const std::int64_t to_step = ops::step_of(y, axis + 1);
      move.axes.push_back({phase[axis].kept, from_step, axes[axis].stride * to_step});
      move.from += phase[axis].skipped * from_step;
      move.to += position[axis] * to_step;
    }
    move.axes.push_back({y.back(), 1, 1});

    const DataType dtype = arithmetic().y().dtype;
    const int threads = builder.options().threads;
    const StridedCopy weave(kernels().best<CopyKernel>(), move, size_of(dtype));
    const PhaseMatrices::Part& part = scheme.part(first_taps);
    const WindowGeometry windows{x[0],     phase[1].window, phase[2].window,
                                 x.back(), op().groups,     phase[0].window};
    const Gemm* const gemm = std::get_if<Gemm>(&part.scheme);
    return {gemm != nullptr
                ? Phase::Product(WindowProduct(*gemm, windows.upright(), sign_flip(inputs[0]),
                                               sign_flip(outputs[0]), threads))
                : DepthwiseProduct(std::get<DepthwiseFilter>(part.scheme), windows, 0, threads),
            part.offset, byte_size(dtype, dense), weave, task_count(weave.cycles(), threads)};
  }

  [[nodiscard]] PhaseMatrices matrices(Operands operands) const {
    op().check_filter(operands);
    return {kernels(), arithmetic(), op(), operands[1].shape, !has_constant_weights()};
  }
};

// A phase of few channels would leave its tiles nearly empty, so all phases share one product.
class ThinTransposedConvOperator final : public CpuOperator {
 public:
  ThinTransposedConvOperator(const Node& node, Lowering& lowering, Operands joined)
      : CpuOperator(node),
        node_(node),
        weight_type_(*joined[1].type),
        gemm_(lowering.kernels,
              {*joined[0].type, weight_type_, lowering.graph.type(outputs[0]),
               node.op.as<ops::TransposedConv>()->activation, lowering.options.rounding},
              layout_of(joined[1].shape)),
        copier_(lowering.kernels.best<CopyKernel>()),
        packed_(lowering.weights.allocate(gemm_.packed_bytes())) {
    gemm_.pack(joined[1].data, joined[2].present() ? joined[2].data : nullptr, 0, packed_.get());
    inputs.resize(1);
  }

  static bool suits(const Graph& graph, const Node& node) {
    const auto& op = *node.op.as<ops::TransposedConv>();
    const Shape filter = graph.operand(node.inputs[1]).shape;
    if (!can_join_phases(op, filter) || !graph.is_constant(node.inputs[1]) ||
        (node.input(2) != no_value && !graph.is_constant(node.input(2)))) {
      return false;
    }
    op.check_filter(graph.operands(node));
    constexpr std::int64_t most_channels = 24;
    // Weights of zero would cost time, and turn an infinite float into NaN.
    return filter[0] <= most_channels && filter[1] % op.window.axes.front().stride == 0 &&
           filter[filter.rank() - 2] % op.window.axes.back().stride == 0;
  }

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const JoinedPhases phases(builder, node_);
    const WindowProduct product(gemm_, phases.windows().upright(), sign_flip(inputs[0]),
                                sign_flip(outputs[0]), builder.options().threads);
    builder.add_step(
        {gemm_.kernel_name(), builder.shapes().multiply_adds(node_), gemm_.packed_bytes()},
        [this, product, from = builder.read(inputs[0]), to = phases.results(),
         scratch = builder.scratch(product.scratch_bytes())](const StepContext& context) {
          product.run({context.at(from), packed_.get(), context.at(to), context.at(scratch)},
                      context.team);
        });
    phases.deal_out(builder, copier_);
  }

 private:
  // A line of taps is one segment.
  static WeightLayout layout_of(const Shape& filter) {
    const std::int64_t line = filter[2] * filter[3];
    return {filter[0], filter[1] * line, line, 1, filter[1], line};
  }

  const Node& node_;
  TensorType weight_type_;
  Gemm gemm_;
  const CopyKernel& copier_;
  std::shared_ptr<std::byte> packed_;
};

}  // namespace

Lowered lower_transposed_conv(const Node& node, Lowering& lowering) {
  std::int64_t phases = 1;
  for (const ops::WindowAxis& axis : node.op.as<ops::TransposedConv>()->window.axes) {
    phases *= axis.stride;
    if (phases > most_phases) return Unsupported{"the product of the strides is above 1024"};
  }
  if (ThinTransposedConvOperator::suits(lowering.graph, node)) {
    const JoinedFilter filter(*node.op.as<ops::TransposedConv>(), lowering.graph.operands(node));
    return std::make_unique<ThinTransposedConvOperator>(node, lowering, filter.operands());
  }
  return std::make_unique<TransposedConvOperator>(node, lowering);
}

}  // namespace ranvier::cpu
