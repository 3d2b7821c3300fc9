#include "backends/cpu/kernels/dynamic_quantize.h"

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/work_split.h"
#include "ops/dynamic.h"
#include "ops/scalar_math.h"

namespace ranvier::cpu {
namespace {

// Threads scan their parts of each item, and then quantise the same parts, which they have cached.
class DynamicQuantizeOperator final : public CpuOperator {
 public:
  DynamicQuantizeOperator(const Node& node, const DynamicQuantizeKernel& kernel)
      : CpuOperator(node), kernel_(kernel) {}

  void plan(PlanBuilder& builder) const override {
    const std::int64_t items = builder.shape(outputs[1]).elements();
    const std::int64_t count = builder.shape(inputs[0]).elements() / items;
    const int threads = builder.options().threads;
    const std::int64_t tasks = row_task_count(static_cast<double>(items * count) / 4, threads);
    const WorkSplit parts(count, divide_up(std::min<std::int64_t>(tasks, threads), items),
                          buffer_alignment);
    const std::int64_t pieces = items * parts.ranges();
    builder.add_step(
        {kernel_.info.name()},
        [=, this, x = builder.read(inputs[0]), y = builder.write(outputs[0]),
         scales = builder.write(outputs[1]), zeros = builder.write(outputs[2]),
         scratch = builder.scratch(static_cast<std::size_t>(pieces) * sizeof(FloatRange))](
            const StepContext& context) {
          const auto for_each_piece = [&](const auto& work) {
            Team alone(1);
            (tasks == 1 ? alone : context.team)
                .parallel_for(pieces, [&](std::int64_t piece, int /*thread*/) {
                  const std::int64_t part = piece % parts.ranges();
                  work(piece, piece / parts.ranges() * count + parts.begin(part),
                       static_cast<std::size_t>(parts.end(part) - parts.begin(part)));
                });
          };
          auto* const ranges = context.at<FloatRange>(scratch);
          for_each_piece([&](std::int64_t piece, std::int64_t first, std::size_t size) {
            ranges[piece] = kernel_.scan(context.at<float>(x) + first, size);
          });
          for (std::int64_t item = 0; item < items; ++item) {
            const ops::DynamicCode code = code_of(ranges + item * parts.ranges(), parts.ranges());
            context.at<float>(scales)[item] = code.scale;
            context.at<std::uint8_t>(zeros)[item] = static_cast<std::uint8_t>(code.zero_point);
          }
          for_each_piece([&](std::int64_t piece, std::int64_t first, std::size_t size) {
            const std::int64_t item = piece / parts.ranges();
            kernel_.quantize(context.at<float>(x) + first, size, context.at<float>(scales)[item],
                             context.at<std::uint8_t>(zeros)[item],
                             context.at<std::uint8_t>(y) + first);
          });
        });
  }

 private:
  static ops::DynamicCode code_of(const FloatRange* parts, std::int64_t count) {
    FloatRange whole;
    for (const FloatRange& part : std::span(parts, parts + count))
      whole = {ops::minimum(whole.low, part.low), ops::maximum(whole.high, part.high)};
    return ops::DynamicCode::of_range(whole.low, whole.high);
  }

  const DynamicQuantizeKernel& kernel_;
};

}  // namespace

Lowered lower_dynamic_quantize(const Node& node, Lowering& lowering) {
  return std::make_unique<DynamicQuantizeOperator>(node,
                                                   lowering.kernels.best<DynamicQuantizeKernel>());
}

}  // namespace ranvier::cpu
