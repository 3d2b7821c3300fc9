// The reductions of counts, masks and indices, and products. The baseline's vectors will do.

#include <algorithm>
#include <array>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/format.h"
#include "ops/reduce.h"

namespace ranvier::cpu {
namespace {

using Reduction = ops::Reduce::Function;

// Reduces `count` columns of `extent` elements, which are `step` apart. With a step of 1, it is one
// row.
using ReduceLoop = void (*)(const std::byte* x, std::size_t extent, std::size_t step,
                            std::size_t count, std::byte* y);

template <Reduction function, class Total>
Total join_totals(Total a, Total b) {
  if constexpr (function == Reduction::sum) return a + b;
  if constexpr (function == Reduction::product) return a * b;
  return function == Reduction::min ? std::min(a, b) : std::max(a, b);
}

template <Reduction function, class T, class Total>
void reduce_lines(const std::byte* from, std::size_t extent, std::size_t step, std::size_t count,
                  std::byte* to) {
  constexpr std::size_t run = 64 / sizeof(Total);  // With a fixed count the compiler uses vectors.
  const auto* const x = reinterpret_cast<const T*>(from);
  auto* const y = reinterpret_cast<T*>(to);
  const auto fold_run = [](const T* first, std::size_t rows, std::size_t row_step) {
    std::array<Total, run> totals;
    std::copy_n(first, run, totals.begin());
    for (std::size_t row = 1; row < rows; ++row) {
      for (std::size_t at = 0; at < run; ++at)
        totals[at] = join_totals<function, Total>(totals[at], first[row * row_step + at]);
    }
    return totals;
  };
  std::size_t column = 0;
  for (; column + run <= count; column += run)
    std::ranges::copy(fold_run(x + column, extent, step), y + column);
  for (; column < count; ++column) {
    Total total = x[column];
    std::size_t at = 1;
    if (step == 1 && extent > 2 * run) {
      for (const Total part : fold_run(x + 1, (extent - 1) / run, run))
        total = join_totals<function>(total, part);
      at += (extent - 1) / run * run;
    }
    for (; at < extent; ++at) total = join_totals<function, Total>(total, x[column + at * step]);
    y[column] = static_cast<T>(total);
  }
}

// Sums and products wrap.
template <class T>
ReduceLoop integer_reduce_loop(Reduction function) {
  using Unsigned = std::make_unsigned_t<T>;
  if (function == Reduction::sum) return reduce_lines<Reduction::sum, Unsigned, Unsigned>;
  if (function == Reduction::product) return reduce_lines<Reduction::product, Unsigned, Unsigned>;
  if (function == Reduction::min) return reduce_lines<Reduction::min, T, T>;
  return function == Reduction::max ? reduce_lines<Reduction::max, T, T> : nullptr;
}

ReduceLoop find_reduce_loop(Reduction function, DataType dtype) {
  if (dtype == DataType::int32) return integer_reduce_loop<std::int32_t>(function);
  if (dtype == DataType::int64) return integer_reduce_loop<std::int64_t>(function);
  if (dtype == DataType::int16 && function == Reduction::min)
    return reduce_lines<Reduction::min, std::int16_t, std::int16_t>;
  // In float32, one order of the factors might overflow where another does not.
  if (dtype == DataType::float32 && function == Reduction::product)
    return reduce_lines<Reduction::product, float, double>;
  return nullptr;
}

class PlainReduceOperator final : public CpuOperator {
 public:
  PlainReduceOperator(const Node& node, ReduceLoop loop)
      : CpuOperator(node), node_(node), loop_(loop) {}

  void plan(PlanBuilder& builder) const override {
    const Operand& input = builder.shapes()[inputs[0]];
    const std::optional<ops::Lines> lines = ops::Reduce::lines(
        input.shape, ops::Reduce::reduced_axes(builder.shapes().operands(node_)));
    if (!lines) {
      builder.add_reference_step(node_, "the axes are empty, or are not neighbours");
      return;
    }
    const auto extent = static_cast<std::size_t>(lines->extent);
    const auto inner = static_cast<std::size_t>(lines->inner);
    const std::size_t size = size_of(input.dtype());
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    add_split_step(builder, "reduce_generic", lines->outer * lines->inner,
                   static_cast<double>(extent) / 2, inner == 1 ? 1 : buffer_alignment,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     for (const std::size_t end = first + count; first < end; first += count) {
                       count = std::min(end - first, inner - first % inner);
                       const std::size_t at = first / inner * inner * extent + first % inner;
                       loop_(context.at(x) + at * size, extent, inner, count,
                             context.at(y) + first * size);
                     }
                   });
  }

 private:
  const Node& node_;
  ReduceLoop loop_;
};

}  // namespace

Lowered lower_plain_reduce(const Node& node, Lowering& lowering) {
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  const ReduceLoop loop = find_reduce_loop(node.op.as<ops::Reduce>()->function, dtype);
  if (loop == nullptr) return Unsupported{format_text("no kernel has this function for {}", dtype)};
  return std::make_unique<PlainReduceOperator>(node, loop);
}

}  // namespace ranvier::cpu
