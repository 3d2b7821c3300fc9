// Transposed convolutions. The outputs that lie a whole number of strides apart,
// a phase, all meet the same few taps. So each phase is a plain convolution with a stride of 1, and
// no multiplication is spent on the zeros between inputs. A copy then weaves it into the output.

#include "ops/transposed_conv.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <variant>

#include "backends/cpu/depthwise_product.h"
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
  TapClasses() = default;
  TapClasses(const ops::WindowAxis& axis, std::int64_t all_taps)
      : taps(all_taps), period(axis.stride / std::gcd(axis.stride, axis.dilation)) {}

  [[nodiscard]] std::int64_t count() const { return std::min(period, taps); }
  [[nodiscard]] std::int64_t size(std::int64_t first) const {
    return divide_up(taps - first, period);
  }
  [[nodiscard]] std::int64_t last(std::int64_t first) const {
    return first + (size(first) - 1) * period;
  }

  std::int64_t taps = 1;
  std::int64_t period = 1;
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

using PerAxis = std::array<std::int64_t, ops::Window::max_axes>;

// Calls `visit` with each position within `counts`, in the order of memory.
void for_each_position(const PerAxis& counts, FunctionRef<void(const PerAxis&)> visit) {
  for (std::int64_t at = 0; at < counts[0] * counts[1] * counts[2]; ++at)
    visit({at / counts[2] / counts[1], at / counts[2] % counts[1], at % counts[2]});
}

// For each set of tap classes, one on each axis: a packed matrix for each group, or else a
// depthwise filter.
class PhaseMatrices {
 public:
  struct Part {
    std::variant<Gemm, DepthwiseFilter> scheme;
    StridedCopy pick;  // From the filter to a dense one of these taps, in reverse.
    std::size_t offset;
  };

  // With `on_each_run`, the packed memory ends with room to pick the taps in.
  PhaseMatrices(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                const ops::TransposedConv& op, const Shape& filter, bool on_each_run)
      : groups_(op.groups), on_each_run_(on_each_run) {
    const std::size_t first_axis = classes.size() - op.window.axes.size();
    for (std::size_t axis = 0; axis < op.window.axes.size(); ++axis)
      classes[first_axis + axis] = {op.window.axes[axis], filter[axis + 1]};
    const std::int64_t depth = filter.back();
    const bool is_depthwise =
        arithmetic.is_float() && depth == 1 && filter[0] == groups_ && groups_ > 1;
    // Where a line of taps reads neighbouring inputs, it is one segment.
    const ops::WindowAxis& along = op.window.axes.back();
    const bool joins_lines = groups_ == 1 && along.stride % along.dilation == 0;
    const auto add_part = [&](const PerAxis& first) {
      const ops::Move move = picking(first, filter);
      const StridedCopy pick(kernels.best<CopyKernel>(), move, size_of(arithmetic.weights().dtype));
      const std::int64_t column = move.axes[0].to_step;
      if (is_depthwise) {
        // As a filter of one axis, it gets the kernel that takes any window.
        const DepthwiseFilter taps(kernels, arithmetic, {{{}}}, {groups_, column, 1},
                                   {groups_, 1, column, column, 1, 1});
        parts_.push_back({taps, pick, matrix_bytes_});
        matrix_bytes_ += round_up(taps.packed_bytes(), buffer_alignment);
        return;
      }
      const std::int64_t segment = joins_lines ? classes[2].size(first[2]) * depth : depth;
      const Gemm gemm(kernels, arithmetic,
                      {filter[0] / groups_, column, segment, 1, column / segment, segment});
      parts_.push_back({gemm, pick, matrix_bytes_});
      matrix_bytes_ += gemm.packed_bytes() * static_cast<std::size_t>(groups_);
    };
    for_each_position({classes[0].count(), classes[1].count(), classes[2].count()}, add_part);
  }

  [[nodiscard]] const Part& part(const PerAxis& first_taps) const {
    std::int64_t index = 0;
    for (std::size_t axis = 0; axis < classes.size(); ++axis)
      index = index * classes[axis].count() + first_taps[axis];
    return parts_[static_cast<std::size_t>(index)];
  }
  [[nodiscard]] std::string_view kernel_name() const {
    const auto* gemm = std::get_if<Gemm>(&parts_.front().scheme);
    return gemm != nullptr ? gemm->kernel_name()
                           : std::get<DepthwiseFilter>(parts_.front().scheme).kernel().info.name();
  }
  [[nodiscard]] std::size_t packed_bytes() const {
    return matrix_bytes_ + (on_each_run_ ? picked_bytes() : 0);
  }

  void pack(const void* weights, const void* bias, std::byte* packed) const {
    const Buffer own = on_each_run_ ? Buffer() : Buffer(picked_bytes());
    std::byte* picked = on_each_run_ ? packed + matrix_bytes_ : own.data();
    for (const auto& [scheme, pick, offset] : parts_) {
      pick.run(static_cast<const std::byte*>(weights), picked);
      const Gemm* const gemm = std::get_if<Gemm>(&scheme);
      if (gemm == nullptr) std::get<DepthwiseFilter>(scheme).pack(picked, bias, packed + offset);
      for (std::int64_t group = 0; gemm != nullptr && group < groups_; ++group) {
        gemm->pack(picked, bias, group * gemm->layout().columns,
                   packed + offset + static_cast<std::size_t>(group) * gemm->packed_bytes());
      }
    }
  }

  std::array<TapClasses, ops::Window::max_axes> classes;

 private:
  [[nodiscard]] ops::Move picking(const PerAxis& first_taps, const Shape& filter) const {
    std::int64_t step = ops::step_of(filter, 0);
    std::vector<ops::MoveAxis> axes{{filter[0], step}};
    std::int64_t from = 0;
    for (std::size_t axis = 0; axis < classes.size(); ++axis) {
      step /= classes[axis].taps;
      axes.push_back({classes[axis].size(first_taps[axis]), -classes[axis].period * step});
      from += classes[axis].last(first_taps[axis]) * step;
    }
    axes.push_back({filter.back(), 1});
    return ops::dense_move(std::move(axes), from);
  }
  // The first classes are the largest.
  [[nodiscard]] std::size_t picked_bytes() const { return parts_.front().pick.bytes(); }

  std::int64_t groups_;
  bool on_each_run_;
  std::vector<Part> parts_;
  std::size_t matrix_bytes_ = 0;
};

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
      phase[axis] = phase_axis(axes[axis], scheme.classes[axis], position[axis]);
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
                ? Phase::Product(WindowProduct(*gemm, windows, sign_flip(inputs[0]),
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
