// Running sums, as `ops::Cumulate` makes them: of floats in double, and of integers where they
// wrap.

#include <algorithm>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "ops/algebra.h"
#include "ops/lines.h"

namespace ranvier::cpu {
namespace {

// Sums `width` lines that begin `apart` from each other. That many hide the latency of a sum.
template <class T, std::size_t width, bool are_neighbours = false>
void sum_lines(const T* __restrict x, T* __restrict y, std::int64_t apart, std::int64_t count,
               std::int64_t step) {
  if (are_neighbours) apart = 1;  // So that they make vectors.
  std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t> totals[width] = {};
  for (std::int64_t at = 0; count > 0; --count, at += step) {
#pragma GCC unroll 8
    for (std::int64_t line = 0; line < std::int64_t{width}; ++line)
      y[at + line * apart] = static_cast<T>(totals[line] += x[at + line * apart]);
  }
}

template <class T>
class RunningSumOperator final : public CpuOperator {
 public:
  explicit RunningSumOperator(const Node& node)
      : CpuOperator(node), reverse_(node.op.as<ops::Cumulate>()->reverse) {}

  void plan(PlanBuilder& builder) const override {
    constexpr std::int64_t together = 8;
    const ops::Lines lines =
        ops::Lines::along(builder.shape(inputs[0]), builder.shapes()[inputs[1]].integers()[0]);
    const std::int64_t step = reverse_ ? -lines.inner : lines.inner;
    const std::int64_t start = reverse_ ? (lines.extent - 1) * lines.inner : 0;
    add_split_step(
        builder, "running_sum_generic", lines.outer * lines.inner,
        static_cast<double>(lines.extent), 2 * together,
        [=, x = builder.read(inputs[0]), y = builder.write(outputs[0])](
            const StepContext& context, std::size_t first, std::size_t count) {
          const auto end = static_cast<std::int64_t>(first + count);
          for (auto line = static_cast<std::int64_t>(first); line < end;) {
            const std::int64_t within = line % lines.inner;
            const std::int64_t at = (line - within) * lines.extent + within + start;
            const bool has_many =
                line + together <= end && (lines.inner == 1 || within + together <= lines.inner);
            (has_many ? (lines.inner == 1 ? sum_lines<T, together> : sum_lines<T, together, true>)
                      : sum_lines<T, 1>)(context.at<T>(x) + at, context.at<T>(y) + at,
                                         lines.inner == 1 ? lines.extent : 1, lines.extent, step);
            line += has_many ? together : 1;
          }
        });
  }

 private:
  bool reverse_;
};

}  // namespace

Lowered lower_cumulate(const Node& node, Lowering& lowering) {
  const ops::Cumulate& op = *node.op.as<ops::Cumulate>();
  if (op.function != ops::Cumulate::Function::sum || op.exclusive)
    return Unsupported{"the tuned step makes inclusive sums"};
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  if (dtype == DataType::float32) return std::make_unique<RunningSumOperator<float>>(node);
  if (dtype == DataType::int32) return std::make_unique<RunningSumOperator<std::int32_t>>(node);
  if (dtype == DataType::int64) return std::make_unique<RunningSumOperator<std::int64_t>>(node);
  return Unsupported{"no kernel takes float64"};
}

}  // namespace ranvier::cpu
