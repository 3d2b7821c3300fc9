// Convolutions with one input channel in each group.

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/depthwise_product.h"
#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

// Writes each element `times` over. The fixed counts let the compiler use vectors.
template <class Element, std::size_t fixed_times = 0>
void repeat(const std::byte* from, std::int64_t count, std::size_t times, Element flip,
            std::byte* to) {
  const std::size_t copies = fixed_times == 0 ? times : fixed_times;
  const auto* __restrict source = reinterpret_cast<const Element*>(from);
  auto* __restrict target = reinterpret_cast<Element*>(to);
  constexpr std::int64_t run = 16;
  std::int64_t index = 0;
  for (; fixed_times != 0 && index + run <= count; index += run, target += run * copies) {
    for (std::size_t step = 0; step < run; ++step) {
#pragma GCC unroll 8
      for (std::size_t copy = 0; copy < fixed_times; ++copy) {
        target[step * fixed_times + copy] = source[index + step] ^ flip;
      }
    }
  }
  for (; index < count; ++index) target = std::fill_n(target, copies, source[index] ^ flip);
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
    if (has_constant_weights()) pack_now(filter(lowering.graph.operands(node)), lowering);
  }

  void plan(PlanBuilder& builder) const override {
    if (try_plan_chain(builder, *this)) return;
    const Packed packed =
        plan_weights(builder, [&](Operands operands) { return filter(operands); });
    const Slot x = plan_input(builder);
    const DepthwiseProduct product(*packed.scheme, geometry(builder), sign_flip(outputs[0]),
                                   builder.options().threads);
    const Slot scratch = builder.scratch(product.scratch_bytes());
    const Slot y = builder.write(outputs[0]);
    builder.add_step(
        cost(builder, packed.scheme->kernel().info.name()), [=](const StepContext& context) {
          product.run({context.at(x), context.at(packed.slot), context.at(y), context.at(scratch)},
                      context.team);
        });
  }

  [[nodiscard]] std::optional<LineStage> line_stage(PlanBuilder& builder) const override {
    const std::optional<Packed> packed = compiled_weights(builder);
    const Shape& x = builder.shape(inputs[0]);
    if (!packed || x.rank() != 4 || x.back() != builder.shape(outputs[0]).back() ||
        sign_flip(inputs[0]) != 0) {
      return std::nullopt;
    }
    const WindowGeometry windows = geometry(builder);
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

 private:
  [[nodiscard]] WindowGeometry geometry(const PlanBuilder& builder) const {
    const Shape& x = builder.shape(inputs[0]);
    const auto [depth, height, width] =
        op().window.slide(x, ops::Conv::taps(builder.shape(node().inputs[1])));
    return {.images = x[0], .height = height, .width = width, .depth = depth};
  }

  [[nodiscard]] DepthwiseFilter filter(Operands operands) const {
    return {kernels(), arithmetic(), op().window, operands[1].shape, op().checked_filter(operands)};
  }

  // The kernels want unsigned bytes, and a channel of the input for each one of the output.
  Slot plan_input(PlanBuilder& builder) const {
    const Operand& x = builder.shapes()[inputs[0]];
    const auto times = static_cast<std::size_t>(builder.shape(outputs[0]).back() / x.shape.back());
    const std::uint8_t flip = sign_flip(inputs[0]);
    const Slot from = builder.read(inputs[0]);
    if (times == 1 && flip == 0) return from;
    const std::int64_t count = x.shape.elements();
    const auto bytes = static_cast<std::size_t>(
        Shape{static_cast<std::int64_t>(x.bytes()), static_cast<std::int64_t>(times)}.elements());
    const Slot to = builder.scratch(bytes);
    const WorkSplit split(count,
                          task_count(static_cast<double>(bytes) / 8, builder.options().threads),
                          buffer_alignment);
    const auto loop = arithmetic().is_float() ? spread<std::uint32_t> : spread<std::uint8_t>;
    const std::size_t size = size_of(x.dtype());
    builder.add_step({"spread_channels"}, [=](const StepContext& context) {
      context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
        const std::size_t at = static_cast<std::size_t>(split.begin(range)) * size;
        loop(context.at(from) + at, split.end(range) - split.begin(range), times, flip,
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

}  // namespace ranvier::cpu
