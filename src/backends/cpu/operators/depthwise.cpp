// Convolutions with one input channel in each group.

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/depthwise_filter.h"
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
    const Image image = plan_image(builder, packed);
    const DepthwiseKernel& kernel = packed.scheme->kernel();
    const host::StepCost step_cost = cost(builder, kernel.info.name());
    const int threads = builder.options().threads;
    const double cycles =
        static_cast<double>(step_cost.multiply_adds) / static_cast<double>(kernel.block_bytes) * 3;
    const std::int64_t images = builder.shape(inputs[0])[0];
    // Short bands would read most of their lines twice.
    const std::int64_t most_tasks =
        std::max<std::int64_t>(images * image.whole.height.output / 8 / threads, 1) * threads;
    const std::int64_t tasks = divide_up(std::min(task_count(cycles, threads), most_tasks), images);
    const WorkSplit lines(image.whole.height.output, tasks, image.tile_lines());
    // A last block that is not full goes with the one before, which it may overlap.
    const WorkSplit blocks(static_cast<std::int64_t>(image.whole.pixel_bytes / kernel.block_bytes),
                           kernel.is_flat ? 1 : tasks / lines.ranges());
    const Slot scratch = builder.scratch(image.scratch_bytes * static_cast<std::size_t>(threads));
    const Slot y = builder.write(outputs[0]);
    builder.add_step(step_cost, [=](const StepContext& context) {
      const DepthwiseTask& whole = image.whole;
      if (images * lines.ranges() * blocks.ranges() == 1) {
        return image.run(context,
                         {.x = {context.at(x), 0, whole.height.input},
                          .y = context.at(y),
                          .first_line = 0,
                          .end_line = whole.height.output,
                          .scratch = context.at(scratch)},
                         0, whole.blocks);
      }
      const auto run_task = [&](std::int64_t index, int thread) {
        const std::int64_t chunk = index % blocks.ranges();
        const std::int64_t band = index / blocks.ranges() % lines.ranges();
        const std::int64_t number = index / blocks.ranges() / lines.ranges();
        const auto x_pixel =
            static_cast<std::size_t>(number * whole.height.input * whole.width.input);
        const auto y_pixel = static_cast<std::size_t>(
            (number * whole.height.output + lines.begin(band)) * whole.width.output);
        image.run(context,
                  {.x = {context.at(x) + x_pixel * whole.pixel_bytes, 0, whole.height.input},
                   .y = context.at(y) + y_pixel * whole.pixel_bytes,
                   .first_line = lines.begin(band),
                   .end_line = lines.end(band),
                   .scratch = context.at(scratch) +
                              static_cast<std::size_t>(thread) * image.scratch_bytes},
                  static_cast<std::size_t>(blocks.begin(chunk)),
                  chunk + 1 == blocks.ranges() ? whole.blocks
                                               : static_cast<std::size_t>(blocks.end(chunk)));
      };
      context.team.parallel_for(images * lines.ranges() * blocks.ranges(), run_task);
    });
  }

  [[nodiscard]] std::optional<LineStage> line_stage(PlanBuilder& builder) const override {
    const std::optional<Packed> packed = compiled_weights(builder);
    const Shape& x = builder.shape(inputs[0]);
    if (!packed || x.rank() != 4 || x.back() != builder.shape(outputs[0]).back() ||
        sign_flip(inputs[0]) != 0) {
      return std::nullopt;
    }
    const Image image = plan_image(builder, *packed);
    const DepthwiseKernel& kernel = packed->scheme->kernel();
    LineStage stage{.last = this,
                    .height = image.whole.height,
                    .input = LineStage::Input::ring,
                    .tile_lines = image.tile_lines(),
                    .cost = cost(builder, kernel.info.name()),
                    .weight_bytes = packed->scheme->packed_bytes(),
                    .scratch_bytes = image.scratch_bytes};
    stage.run = [image](const StepContext& context, const LineTask& task) {
      image.run(context, task, 0, image.whole.blocks);
    };
    return stage;
  }

 private:
  // All that is the same for each task.
  struct Image {
    [[nodiscard]] std::int64_t tile_lines() const {
      const int lines = packed.scheme->kernel().tile.lines;
      return lines == 1 ? 1 : lines * whole.height.dilation;
    }

    void run(const StepContext& context, const LineTask& lines, std::size_t first_block,
             std::size_t end_block) const {
      DepthwiseTask task = whole;
      task.x = lines.x;
      task.y = lines.y;
      task.padding = padding.data();
      task.packed = context.at(packed.slot);
      task.first_block = first_block;
      task.end_block = end_block;
      task.first_line = lines.first_line;
      task.end_line = lines.end_line;
      task.scratch = lines.scratch;
      packed.scheme->kernel().run(task);
    }

    Packed packed;
    DepthwiseTask whole;
    std::vector<std::byte> padding{};
    std::size_t scratch_bytes = 0;
  };

  [[nodiscard]] Image plan_image(const PlanBuilder& builder, const Packed& packed) const {
    const auto [depth, height, width] = op().window.slide(
        builder.shape(inputs[0]), ops::Conv::taps(builder.shape(node().inputs[1])));
    Image image{packed, packed.scheme->blank_task()};
    image.whole.height = height;
    image.whole.width = width;
    image.whole.epilogue = arithmetic().epilogue(sign_flip(outputs[0]));
    image.padding.assign(round_up(image.whole.pixel_bytes, packed.scheme->kernel().block_bytes),
                         static_cast<std::byte>(unsigned_zero_point(arithmetic().x())));
    image.scratch_bytes =
        round_up(packed.scheme->kernel().scratch_bytes(image.whole), buffer_alignment);
    return image;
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
