// Transposed convolutions of one or two axes. The outputs that lie a whole number of strides apart,
// a phase, all meet the same few taps. So each phase is a plain convolution with a stride of 1, and
// no multiplication is spent on the zeros between inputs. A copy then weaves it into the output.

#include "ops/transposed_conv.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/cpu/joined_phases.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/window_product.h"

namespace ranvier::cpu {
namespace {

constexpr std::int64_t most_phases = 1024;

// The taps of one axis that serve a phase: every `period`th, from some first one on.
struct TapClasses {
  TapClasses(const ops::WindowAxis& axis, std::int64_t all_taps)
      : taps(all_taps), period(axis.stride / std::gcd(axis.stride, axis.dilation)) {}

  [[nodiscard]] std::int64_t count() const { return std::min(period, taps); }
  [[nodiscard]] std::int64_t size(std::int64_t first) const {
    return divide_up(taps - first, period);
  }
  [[nodiscard]] std::int64_t last(std::int64_t first) const {
    return first + (size(first) - 1) * period;
  }

  std::int64_t taps;
  std::int64_t period;
};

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

// For each pair of tap classes, a packed matrix for each group.
class PhaseMatrices {
 public:
  struct Part {
    Gemm gemm;
    StridedCopy pick;  // From the filter to a dense one of these taps, in reverse.
    std::size_t offset;
  };

  // With `on_each_run`, the packed memory ends with room to pick the taps in.
  PhaseMatrices(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                const ops::TransposedConv& op, const Shape& filter, bool on_each_run)
      : height(op.window.axes.size() == 2 ? TapClasses(op.window.axes[0], filter[1])
                                          : TapClasses({}, 1)),
        width(op.window.axes.back(), filter[filter.rank() - 2]),
        groups_(op.groups),
        on_each_run_(on_each_run) {
    const std::int64_t depth = filter.back();
    const std::int64_t line = width.taps * depth;
    // Where a line of taps reads neighbouring inputs, it is one segment.
    const ops::WindowAxis& along = op.window.axes.back();
    const bool joins_lines = groups_ == 1 && along.stride % along.dilation == 0;
    for (std::int64_t y = 0; y < height.count(); ++y) {
      for (std::int64_t x = 0; x < width.count(); ++x) {
        const ops::Move pick = ops::dense_move({{filter[0], height.taps * line},
                                                {height.size(y), -height.period * line},
                                                {width.size(x), -width.period * depth},
                                                {depth, 1}},
                                               height.last(y) * line + width.last(x) * depth);
        const std::int64_t column = pick.axes[0].to_step;
        const std::int64_t segment = joins_lines ? width.size(x) * depth : depth;
        const WeightLayout layout{.columns = filter[0] / groups_,
                                  .column_step = column,
                                  .depth = segment,
                                  .segments = column / segment,
                                  .segment_step = segment};
        parts_.push_back({Gemm(kernels, arithmetic, layout),
                          {kernels.best<CopyKernel>(), pick, size_of(arithmetic.weights().dtype)},
                          matrix_bytes_});
        matrix_bytes_ += parts_.back().gemm.packed_bytes() * static_cast<std::size_t>(groups_);
      }
    }
  }

  [[nodiscard]] const Part& part(std::int64_t first_y, std::int64_t first_x) const {
    return parts_[static_cast<std::size_t>(first_y * width.count() + first_x)];
  }
  [[nodiscard]] std::size_t packed_bytes() const {
    return matrix_bytes_ + (on_each_run_ ? picked_bytes() : 0);
  }

  void pack(const void* weights, const void* bias, std::byte* packed) const {
    const Buffer own = on_each_run_ ? Buffer() : Buffer(picked_bytes());
    std::byte* picked = on_each_run_ ? packed + matrix_bytes_ : own.data();
    for (const auto& [gemm, pick, offset] : parts_) {
      pick.run(static_cast<const std::byte*>(weights), picked);
      for (std::int64_t group = 0; group < groups_; ++group) {
        gemm.pack(picked, bias, group * gemm.layout().columns,
                  packed + offset + static_cast<std::size_t>(group) * gemm.packed_bytes());
      }
    }
  }

  TapClasses height;
  TapClasses width;

 private:
  // The first classes are the largest.
  [[nodiscard]] std::size_t picked_bytes() const { return parts_.front().pick.bytes(); }

  std::int64_t groups_;
  bool on_each_run_;
  std::vector<Part> parts_;
  std::size_t matrix_bytes_ = 0;
};

struct Phase {
  WindowProduct product;
  std::size_t weights_at;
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
    const PhaseMatrices& scheme = *packed.scheme;
    const auto [depth, height, width] = op().slide(builder.shapes().operands(node()));
    const Shape& x = builder.shape(inputs[0]);
    const std::int64_t channels = builder.shape(outputs[0]).back();
    const DataType dtype = arithmetic().y().dtype;
    const int threads = builder.options().threads;

    std::vector<Phase> phases;
    std::size_t dense_bytes = 0;
    std::size_t scratch_bytes = 0;
    for (std::int64_t row = 0; row < std::min(height.stride, height.input); ++row) {
      const PhaseAxis down = phase_axis(height, scheme.height, row);
      for (std::int64_t column = 0; column < std::min(width.stride, width.input); ++column) {
        const PhaseAxis across = phase_axis(width, scheme.width, column);
        const PhaseMatrices::Part& part = scheme.part(down.first_tap, across.first_tap);
        const Shape dense{x[0], down.window.output, across.window.output, channels};
        dense_bytes = std::max(dense_bytes, byte_size(dtype, dense));
        const std::int64_t line = width.input * channels;
        const ops::Move move{{{x[0], ops::step_of(dense, 0), height.input * line},
                              {down.kept, ops::step_of(dense, 1), height.stride * line},
                              {across.kept, channels, width.stride * channels},
                              {channels, 1, 1}},
                             (down.skipped * dense[2] + across.skipped) * channels,
                             row * line + column * channels};
        const StridedCopy weave(kernels().best<CopyKernel>(), move, size_of(dtype));
        phases.push_back({{part.gemm,
                           {x[0], down.window, across.window, x.back(), op().groups},
                           sign_flip(inputs[0]),
                           sign_flip(outputs[0]),
                           threads},
                          part.offset,
                          weave,
                          task_count(weave.cycles(), threads)});
        scratch_bytes = std::max(scratch_bytes, phases.back().product.scratch_bytes());
      }
    }
    builder.add_step(
        cost(builder, scheme.part(0, 0).gemm.kernel_name()),
        [phases = std::move(phases), packed, from = builder.read(inputs[0]),
         to = builder.write(outputs[0]), dense = builder.scratch(dense_bytes),
         scratch = builder.scratch(scratch_bytes)](const StepContext& context) {
          for (const Phase& phase : phases) {
            phase.product.run({context.at(from), context.at(packed.slot) + phase.weights_at,
                               context.at(dense), context.at(scratch)},
                              context.team);
            context.team.parallel_for(phase.weave_parts, [&](std::int64_t part, int /*thread*/) {
              phase.weave.run(context.at(dense), context.at(to), part, phase.weave_parts);
            });
          }
        });
  }

 private:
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
    if (!can_join_phases(op) || !graph.is_constant(node.inputs[1]) ||
        (node.input(2) != no_value && !graph.is_constant(node.input(2)))) {
      return false;
    }
    op.check_filter(graph.operands(node));
    constexpr std::int64_t most_channels = 24;
    // Weights of zero would cost time, and turn an infinite float into NaN.
    const Shape filter = graph.operand(node.inputs[1]).shape;
    return filter[0] <= most_channels && filter[1] % op.window.axes[0].stride == 0 &&
           filter[2] % op.window.axes[1].stride == 0;
  }

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const JoinedPhases phases(builder, node_);
    const WindowProduct product(gemm_, phases.windows(), sign_flip(inputs[0]),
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
  const std::vector<ops::WindowAxis>& axes = node.op.as<ops::TransposedConv>()->window.axes;
  if (axes.size() > 2) return Unsupported{"the kernels slide over 1 or 2 axes, not 3"};
  if (axes.front().stride * (axes.size() == 2 ? axes.back().stride : 1) > most_phases) {
    return Unsupported{"the product of the strides is above 1024"};
  }
  if (ThinTransposedConvOperator::suits(lowering.graph, node)) {
    const JoinedFilter filter(*node.op.as<ops::TransposedConv>(), lowering.graph.operands(node));
    return std::make_unique<ThinTransposedConvOperator>(node, lowering, filter.operands());
  }
  return std::make_unique<TransposedConvOperator>(node, lowering);
}

}  // namespace ranvier::cpu
