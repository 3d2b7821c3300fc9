// ArgReduce and TopK.

#include "backends/cpu/operators/ranking.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/error.h"
#include "base/format.h"
#include "ops/reduce.h"
#include "ops/top_k.h"

namespace ranvier::cpu {
namespace {

// Deals a row's keys into groups. The k-th best of the groups' winners is a floor for the k best
// keys, and only about k keys reach it.
struct TopKStep {
  const RankKernel* kernel;
  ops::TopK op;
  std::size_t extent;
  std::size_t inner;  // From one of a line's elements to the next.
  std::size_t k;
  std::size_t element_bytes;
  std::size_t index_bytes;
  KeyRule rule;

  std::size_t groups = round_up(std::min(2 * k, extent), RankKernel::key_grain);
  std::size_t key_count = round_up(extent, RankKernel::key_grain);

  struct Scratch {
    Ranked* ranked;
    std::int32_t* keys;
    std::int32_t* contenders;  // The keys of the groups' winners, and then of the candidates.
    std::int32_t* positions;   // Of the candidates.
    std::int32_t* order;
    std::byte* line;  // A copy, if its elements lie apart.
  };

  [[nodiscard]] std::size_t scratch_bytes() const {
    return key_count * (sizeof(Ranked) + 5 * sizeof(std::int32_t));
  }

  [[nodiscard]] Scratch lay_out(std::byte* memory) const {
    auto* const ranked = reinterpret_cast<Ranked*>(memory);
    auto* const keys = reinterpret_cast<std::int32_t*>(ranked + key_count);
    return {ranked,
            keys,
            keys + key_count,
            keys + 2 * key_count,
            keys + 3 * key_count,
            reinterpret_cast<std::byte*>(keys + 4 * key_count)};
  }

  // Begins `order` with the numbers of the k best of `count` contenders. Unless it `sorts` them,
  // only the k-th need be in its place.
  void find_best(const Scratch& scratch, std::size_t count, bool sorts) const {
    if (count <= kernel->most_placed) {
      auto* const places = reinterpret_cast<std::int32_t*>(scratch.ranked);
      kernel->place_keys(scratch.contenders, count, places);
      for (std::size_t at = 0; at < count; ++at)
        scratch.order[places[at]] = static_cast<std::int32_t>(at);
      return;
    }
    Ranked* const ranked = scratch.ranked;
    for (std::size_t at = 0; at < count; ++at)
      ranked[at] = Ranked::of(scratch.contenders[at], static_cast<std::uint32_t>(at));
    std::nth_element(ranked, ranked + k - 1, ranked + count, std::greater{});
    if (sorts) std::sort(ranked, ranked + k, std::greater{});
    for (std::size_t at = 0; at < k; ++at)
      scratch.order[at] = static_cast<std::int32_t>(ranked[at].position());
  }

  void copy_element(std::byte* to, std::size_t at, const std::byte* from, std::size_t index) const {
    if (element_bytes == 1) {
      to[at] = from[index];
    } else {
      std::memcpy(to + at * sizeof(float), from + index * sizeof(float), sizeof(float));
    }
  }

  void run(const std::byte* x, std::byte* values, IndexArray indices, std::byte* memory) const {
    const Scratch scratch = lay_out(memory);
    if (inner > 1) {
      for (std::size_t at = 0; at < extent; ++at) copy_element(scratch.line, at, x, at * inner);
      x = scratch.line;
    }
    kernel->list_keys({x, x + extent * element_bytes, 1, extent, 0, rule}, scratch.keys, groups,
                      scratch.contenders);
    find_best(scratch, groups, false);
    const std::int32_t floor = scratch.contenders[scratch.order[k - 1]];
    const std::size_t count = kernel->find_keys(scratch.keys, extent, floor, scratch.positions);
    if (op.later_wins_ties) std::reverse(scratch.positions, scratch.positions + count);
    for (std::size_t at = 0; at < count; ++at)
      scratch.contenders[at] = scratch.keys[scratch.positions[at]];
    find_best(scratch, count, true);
    for (std::size_t place = 0; place < k; ++place) {
      const auto index = static_cast<std::uint32_t>(scratch.positions[scratch.order[place]]);
      copy_element(values, place * inner, x, index);
      if (index_bytes == sizeof(std::int32_t)) {
        reinterpret_cast<std::uint32_t*>(indices.data)[place * inner] = index;
      } else {
        reinterpret_cast<std::int64_t*>(indices.data)[place * inner] = index;
      }
    }
  }
};

class TopKOperator final : public CpuOperator {
 public:
  TopKOperator(const Node& node, const RankKernel& kernel)
      : CpuOperator(node), node_(node), kernel_(kernel) {}

  void plan(PlanBuilder& builder) const override {
    const ops::TopK& op = *node_.op.as<ops::TopK>();
    const Operand& input = builder.shapes()[inputs[0]];
    const ops::Lines lines = ops::Lines::along(input.shape, op.axis);
    if (lines.extent > KeyRule::best) {
      builder.add_reference_step(node_, "the kernel counts positions in int32");
      return;
    }
    const std::int64_t count = lines.outer * lines.inner;
    const TopKStep step{
        &kernel_,
        op,
        static_cast<std::size_t>(lines.extent),
        static_cast<std::size_t>(lines.inner),
        static_cast<std::size_t>(builder.shape(outputs[0]).elements() / count),
        size_of(input.dtype()),
        size_of(builder.shapes()[outputs[1]].dtype()),
        {op.smallest, op.smallest ? KeyRule::worst : KeyRule::best, sign_flip(inputs[0])}};
    const auto cycles = static_cast<double>(count) * static_cast<double>(step.extent + 60 * step.k);
    const int threads = builder.options().threads;
    const WorkSplit split(count, std::min<std::int64_t>(task_count(cycles, threads), threads));
    builder.add_step(
        {kernel_.info.name()},
        [step, split, x = builder.read(inputs[0]), values = builder.write(outputs[0]),
         indices = builder.write(outputs[1]),
         scratch =
             builder.scratch(step.scratch_bytes() * split.ranges())](const StepContext& context) {
          context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
            for (std::int64_t line = split.begin(range); line < split.end(range); ++line) {
              const std::size_t across = line % step.inner;
              const std::size_t from = (line - across) * step.extent + across;
              const std::size_t to = (line - across) * step.k + across;
              step.run(context.at(x) + from * step.element_bytes,
                       context.at(values) + to * step.element_bytes,
                       IndexArray{context.at(indices), step.index_bytes}.from(to),
                       context.at(scratch) + range * step.scratch_bytes());
            }
          });
        });
  }

 private:
  const Node& node_;
  const RankKernel& kernel_;
};

}  // namespace

const RankKernel* find_rank_kernel(const KernelCatalog& kernels, DataType dtype) {
  if (size_of(dtype) == 1) dtype = DataType::uint8;
  return kernels.find<RankKernel>([&](const RankKernel& row) { return row.dtype == dtype; });
}

ops::Lines ArgReduceOperator::lines(const PlanBuilder& builder) const {
  const ops::Lines found =
      ops::Lines::along(builder.shape(inputs[0]), builder.shapes()[inputs[1]].integers()[0]);
  if (found.extent > KeyRule::best) {
    fail(ErrorKind::limit, "the axis has {} elements; the most is {}", found.extent, KeyRule::best);
  }
  return found;
}

void ArgReduceOperator::plan(PlanBuilder& builder) const {
  const ops::Lines shape = lines(builder);
  const auto extent = static_cast<std::size_t>(shape.extent);
  const auto inner = static_cast<std::size_t>(shape.inner);
  const std::size_t size = size_of(builder.shapes()[inputs[0]].dtype());
  add_split_step(
      builder, kernel.info.name(), shape.outer * shape.inner, 4 + static_cast<double>(extent) / 4,
      RankKernel::key_grain,
      [=, this, keys = rule(), x = builder.read(inputs[0]), y = builder.write(outputs[0]),
       x_bytes = builder.shapes()[inputs[0]].bytes(),
       index_bytes = size_of(builder.shapes()[outputs[0]].dtype())](
          const StepContext& context, std::size_t first, std::size_t count) {
        const std::byte* begin = context.at(x);
        const IndexArray indices{context.at(y), index_bytes};
        if (inner == 1) {
          kernel.best_of_rows(
              {begin + first * extent * size, begin + x_bytes, count, extent, extent, keys},
              indices.from(first));
          return;
        }
        for (std::size_t at = first, width = 0; at < first + count; at += width) {
          width = std::min(inner - at % inner, first + count - at);
          const std::byte* top = begin + (at / inner * extent * inner + at % inner) * size;
          kernel.best_of_columns({top, begin + x_bytes, width, extent, inner, keys},
                                 indices.from(at));
        }
      });
}

Lowered lower_ranking(const Node& node, Lowering& lowering) {
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  const RankKernel* kernel = find_rank_kernel(lowering.kernels, dtype);
  if (kernel == nullptr) return Unsupported{format_text("no kernel ranks {}", dtype)};
  const auto* op = node.op.as<ops::ArgReduce>();
  if (op == nullptr) return std::make_unique<TopKOperator>(node, *kernel);
  return std::make_unique<ArgReduceOperator>(node, *kernel,
                                             op->function == ops::ArgReduce::Function::min);
}

}  // namespace ranvier::cpu
