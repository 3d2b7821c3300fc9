// Convolutions with one input channel in each group, or a few.

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "backends/cpu/chain_step.h"
#include "backends/cpu/depthwise_product.h"
#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/conv_support.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

// Writes each element of a vector twice, for as many rounds as `times` takes.
template <std::size_t times, class Vector, std::size_t... index>
void write_repeated(Vector vector, std::byte* to, std::index_sequence<index...> all) {
  constexpr std::size_t half = sizeof...(index) / 2;
  if constexpr (times == 1) {
    std::memcpy(to, &vector, sizeof vector);
  } else {
    write_repeated<times / 2>(__builtin_shufflevector(vector, vector, (index / 2)...), to, all);
    write_repeated<times / 2>(__builtin_shufflevector(vector, vector, (half + index / 2)...),
                              to + times / 2 * sizeof vector, all);
  }
}

// Writes each element `times` over: in vectors, if that is a fixed number.
template <class Element, std::size_t fixed_times = 0>
void repeat(const std::byte* from, std::int64_t count, std::size_t times, Element flip,
            std::byte* to) {
  if constexpr (fixed_times != 0) {
    typedef Element Vector [[gnu::vector_size(16)]];  // NOLINT(modernize-use-using)
    constexpr std::int64_t run = sizeof(Vector) / sizeof(Element);
    for (; count >= run; count -= run, from += sizeof(Vector), to += fixed_times * sizeof(Vector)) {
      Vector vector;
      std::memcpy(&vector, from, sizeof vector);
      write_repeated<fixed_times>(vector ^ flip, to, std::make_index_sequence<run>{});
    }
  }
  auto* target = reinterpret_cast<Element*>(to);
  for (const Element value :
       std::span(reinterpret_cast<const Element*>(from), static_cast<std::size_t>(count)))
    target = std::fill_n(target, times, value ^ flip);
}

template <class Element>
void spread(const std::byte* from, std::int64_t count, std::size_t times, std::uint8_t flip,
            std::byte* to) {
  const auto loop = times == 1   ? repeat<Element, 1>
                    : times == 2 ? repeat<Element, 2>
                    : times == 4 ? repeat<Element, 4>
                    : times == 8 ? repeat<Element, 8>
                                 : repeat<Element>;
  loop(from, count, times, flip, to);
}

class DepthwiseOperator final : public WeightedOperator<ops::Conv, DepthwiseFilter>,
                                public LineOperator {
 public:
  DepthwiseOperator(const Node& node, Lowering& lowering) : WeightedOperator(node, lowering) {
    if (has_constant_weights())
      pack_now(
          filter(lowering.graph.operands(node), [&] { return lowering.likely_shape(outputs[0]); }),
          lowering);
  }

  void plan(PlanBuilder& builder) const override {
    if (try_plan_chain(builder, *this) || try_plan_spread_lines(builder)) return;
    const Packed packed = plan_weights(builder, [&](Operands operands) {
      return filter(operands, [&] { return &builder.shape(outputs[0]); });
    });
    const Slot x = plan_input(builder);
    WindowGeometry windows = geometry(builder);
    // The kernels take several pixels of a line at once, so a column is laid down as one line.
    if (windows.width.is_trivial()) std::swap(windows.height, windows.width);
    DepthwiseProduct product(*packed.scheme, windows, sign_flip(outputs[0]),
                             builder.options().threads);
    const auto streams = [&](ValueId id) {
      return builder.shapes()[id].bytes() > builder.options().streamed_bytes;
    };
    product.set_streams({streams(inputs[0]), streams(outputs[0])});
    const Slot scratch = builder.scratch(product.scratch_bytes());
    const Slot y = builder.write(outputs[0]);
    builder.add_step(
        cost(builder, packed.scheme->kernel().info.name()), [=](const StepContext& context) {
          product.run({context.at(x), context.at(packed.slot), context.at(y), context.at(scratch)},
                      context.team);
        });
  }

  [[nodiscard]] std::optional<LineStage> line_stage(PlanBuilder& builder) const override {
    return spreader(builder) ? std::nullopt : filter_stage(builder);
  }

 private:
  // The kernels want unsigned bytes, and a channel of the input for each one of the output.
  struct Spreader {
    void (*loop)(const std::byte*, std::int64_t, std::size_t, std::uint8_t, std::byte*);
    std::size_t times;
    std::uint8_t flip;

    void operator()(const std::byte* from, std::int64_t count, std::byte* to) const {
      loop(from, count, times, flip, to);
    }
  };

  // Nothing, if the input is so already.
  [[nodiscard]] std::optional<Spreader> spreader(const PlanBuilder& builder) const {
    const auto times = static_cast<std::size_t>(builder.shape(outputs[0]).back() /
                                                builder.shape(inputs[0]).back());
    if (times == 1 && sign_flip(inputs[0]) == 0) return std::nullopt;
    return Spreader{arithmetic().is_float() ? spread<std::uint32_t> : spread<std::uint8_t>, times,
                    sign_flip(inputs[0])};
  }

  // A streamed image is spread a few lines at a time, so that those stay in the cache.
  bool try_plan_spread_lines(PlanBuilder& builder) const {
    const Operand& x = builder.shapes()[inputs[0]];
    const std::optional<Spreader> spread_lines = spreader(builder);
    if (!spread_lines || x.bytes() <= builder.options().streamed_bytes / spread_lines->times)
      return false;
    std::optional<LineStage> filtering = filter_stage(builder);
    if (!filtering) return false;
    const Shape& y = builder.shape(outputs[0]);
    const std::int64_t elements = x.shape[2] * x.shape[3];
    const std::size_t line_bytes = byte_size(x.dtype(), {elements});
    LineStage spreading{.last = this,
                        .height = {.input = x.shape[1], .output = x.shape[1]},
                        .input = LineStage::Input::in_order,
                        .cost = {"spread_channels"},
                        .weight_bytes = 0,
                        .scratch_bytes = 0};
    spreading.run = [=, run = *spread_lines](const StepContext& /*context*/, const LineTask& task) {
      run(task.x.line(task.first_line, line_bytes), (task.end_line - task.first_line) * elements,
          task.y);
    };
    return try_plan_links(builder, *this,
                          {{spreading, x.shape[2], byte_size(x.dtype(), {x.shape[2], y[3]})},
                           {*filtering, y[2], byte_size(x.dtype(), {y[2], y[3]})}});
  }

  [[nodiscard]] std::optional<LineStage> filter_stage(PlanBuilder& builder) const {
    const std::optional<Packed> packed = compiled_weights(builder);
    if (!packed || builder.shape(inputs[0]).rank() != 4) return std::nullopt;
    const WindowGeometry windows = geometry(builder);
    if (windows.width.is_trivial()) return std::nullopt;
    const DepthwiseProduct product(*packed->scheme, windows, sign_flip(outputs[0]), 1);
    LineStage stage{.last = this,
                    .height = windows.height,
                    .input = LineStage::Input::ring,
                    .tile_lines = product.tile_lines(),
                    .cost = cost(builder, packed->scheme->kernel().info.name()),
                    .weight_bytes = packed->scheme->packed_bytes(),
                    .scratch_bytes = product.scratch_bytes()};
    stage.run = [product, weights = *packed](const StepContext& context, const LineTask& task) {
      product.run_lines(context.at(weights.slot), task);
    };
    return stage;
  }

  [[nodiscard]] WindowGeometry geometry(const PlanBuilder& builder) const {
    const Shape& x = builder.shape(inputs[0]);
    const auto [depth, height, width] =
        op().window.slide(x, ops::Conv::taps(builder.shape(node().inputs[1])));
    return {.images = x[0], .height = height, .width = width, .depth = depth};
  }

  [[nodiscard]] DepthwiseFilter filter(Operands operands,
                                       FunctionRef<const Shape*()> likely_output) const {
    // Such as a streaming model's, which has one new output.
    const auto has_short_lines = [&] {
      const Shape* const y = likely_output();
      return y != nullptr && y->rank() > 2 && y->elements(1, y->rank() - 1) < 4;
    };
    return {
        kernels(),      arithmetic(), op().window, operands[1].shape, op().checked_filter(operands),
        has_short_lines};
  }

  Slot plan_input(PlanBuilder& builder) const {
    const Operand& x = builder.shapes()[inputs[0]];
    const Slot from = builder.read(inputs[0]);
    const std::optional<Spreader> run = spreader(builder);
    if (!run) return from;
    const std::size_t times = run->times;
    const std::int64_t count = x.shape.elements();
    const auto bytes = static_cast<std::size_t>(
        Shape{static_cast<std::int64_t>(x.bytes()), static_cast<std::int64_t>(times)}.elements());
    const Slot to = builder.scratch(bytes);
    const WorkSplit split(count,
                          row_task_count(static_cast<double>(bytes) / 8, builder.options().threads),
                          buffer_alignment);
    const std::size_t size = size_of(x.dtype());
    builder.add_step({"spread_channels"}, [=, loop = *run](const StepContext& context) {
      context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
        const std::size_t at = static_cast<std::size_t>(split.begin(range)) * size;
        loop(context.at(from) + at, split.end(range) - split.begin(range),
             context.at(to) + at * times);
      });
    });
    return to;
  }
};

}  // namespace

Lowered lower_depthwise(const Node& node, Lowering& lowering) {
  return std::make_unique<DepthwiseOperator>(node, lowering);
}

std::unique_ptr<CpuOperator> lower_narrow_groups(const Node& node, Lowering& lowering) {
  const ops::Conv& conv = *node.op.as<ops::Conv>();
  const Graph& graph = lowering.graph;
  const TensorType& y = graph.type(node.outputs[0]);
  if (conv.groups < 2 || y.dtype == DataType::int32 || !graph.is_constant(node.inputs[1]) ||
      (node.input(2) != no_value && !graph.is_constant(node.input(2)))) {
    return nullptr;
  }
  const ops::Conv::Filter filter = conv.checked_filter(graph.operands(node));
  const SumArithmetic arithmetic(graph.type(node.inputs[0]), graph.type(node.inputs[1]), y,
                                 conv.activation, lowering.options.rounding);
  if (filter.outputs / conv.groups != filter.group_inputs ||
      DepthwiseFilter::group_kernel(lowering.kernels, arithmetic, filter) == nullptr) {
    return nullptr;
  }
  return std::make_unique<DepthwiseOperator>(node, lowering);
}

}  // namespace ranvier::cpu
