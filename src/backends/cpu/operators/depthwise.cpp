// Convolutions with one input channel in each group.

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/depthwise_filter.h"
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

class DepthwiseOperator final : public WeightedOperator<ops::Conv, DepthwiseFilter> {
 public:
  DepthwiseOperator(const Node& node, Lowering& lowering) : WeightedOperator(node, lowering) {
    if (has_constant_weights()) pack_now(filter(lowering.graph.operands(node)), lowering);
  }

  void plan(PlanBuilder& builder) const override {
    const Packed packed =
        plan_weights(builder, [&](Operands operands) { return filter(operands); });
    const Slot x = plan_input(builder);
    const DepthwiseKernel& kernel = packed.scheme->kernel();
    const Shape& shape = builder.shape(inputs[0]);
    const auto [depth, height, width] =
        op().window.slide(shape, ops::Conv::taps(builder.shape(node().inputs[1])));

    DepthwiseTask whole = packed.scheme->blank_task();
    whole.height = height;
    whole.width = width;
    whole.epilogue = arithmetic().epilogue(sign_flip(outputs[0]));
    const std::vector padding(round_up(whole.pixel_bytes, kernel.block_bytes),
                              static_cast<std::byte>(unsigned_zero_point(arithmetic().x())));

    const host::StepCost step_cost = cost(builder, kernel.info.name());
    const int threads = builder.options().threads;
    const double cycles =
        static_cast<double>(step_cost.multiply_adds) / static_cast<double>(kernel.block_bytes) * 3;
    const std::int64_t images = shape[0];
    const std::int64_t tasks = divide_up(task_count(cycles, threads), images);
    const WorkSplit lines(height.output, tasks, kernel.tile.lines);
    const WorkSplit blocks(static_cast<std::int64_t>(whole.blocks),
                           kernel.is_flat ? 1 : tasks / lines.ranges());

    const std::size_t taps = round_up(static_cast<std::size_t>(height.taps * width.taps),
                                      buffer_alignment / sizeof(void*)) *
                             DepthwiseKernel::most_pixels;
    const Slot workspace =
        builder.scratch(taps * sizeof(void*) * static_cast<std::size_t>(threads));
    const Slot y = builder.write(outputs[0]);
    builder.add_step(step_cost, [=, run = kernel.run, keep = packed](const StepContext& context) {
      const auto run_task = [&](std::int64_t index, int thread) {
        const std::int64_t chunk = index % blocks.ranges();
        const std::int64_t band = index / blocks.ranges() % lines.ranges();
        const auto image = static_cast<std::size_t>(index / blocks.ranges() / lines.ranges());
        DepthwiseTask task = whole;
        task.x = context.at(x) + image * task.height.input * task.width.input * task.pixel_bytes;
        task.y = context.at(y) + image * task.height.output * task.width.output * task.pixel_bytes;
        task.padding = padding.data();
        task.packed = context.at(keep.slot);
        task.first_block = static_cast<std::size_t>(blocks.begin(chunk));
        task.end_block = static_cast<std::size_t>(blocks.end(chunk));
        task.first_line = lines.begin(band);
        task.end_line = lines.end(band);
        task.taps =
            context.at<const std::byte*>(workspace) + static_cast<std::size_t>(thread) * taps;
        run(task);
      };
      context.team.parallel_for(images * lines.ranges() * blocks.ranges(), run_task);
    });
  }

 private:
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
