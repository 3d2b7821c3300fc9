// The operators that only rearrange elements. What is contiguous costs nothing, where memory can be
// shared; the rest is one step of strided copies.

#include <algorithm>
#include <utility>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/work_split.h"
#include "ops/blocks.h"
#include "ops/concat.h"
#include "ops/fill.h"
#include "ops/generate.h"
#include "ops/pad.h"
#include "ops/slice.h"
#include "ops/split.h"
#include "ops/transpose.h"

namespace ranvier::cpu {
namespace {

class ViewOperator final : public CpuOperator {
 public:
  using CpuOperator::CpuOperator;

  void plan(PlanBuilder& builder) const override { builder.view(outputs[0], inputs[0]); }
};

// The moves of a node that need a step. Each task does the same share of every one, so that those
// which write side by side, as the inputs of a concatenation do, find those lines in the cache.
struct CopyStep {
  struct Copy {
    StridedCopy loops;
    Slot from;
    Slot to;
  };
  // The rows of an input of a concatenation that has a scale of its own.
  struct Rescaling {
    ops::Move move;
    const ops::Concat::Table* table;
    Slot from;
    Slot to;
  };

  std::vector<Copy> copies;
  std::vector<Rescaling> rescalings;
  std::int64_t parts = 1;

  void split(int threads) {
    constexpr std::size_t cached_bytes = 64 << 10;
    double cycles = 0;
    std::size_t bytes = 0;
    for (const Copy& copy : copies) {
      cycles += copy.loops.cycles();
      bytes += copy.loops.bytes();
    }
    for (const Rescaling& rescaling : rescalings) {
      cycles += static_cast<double>(rescaling.move.elements());
    }
    parts = task_count(cycles, threads);
    if (copies.size() > 1) {
      parts = std::max(parts, static_cast<std::int64_t>(bytes / cached_bytes / copies.size()));
    }
  }

  void operator()(const StepContext& context) const {
    context.team.parallel_for(parts, [&](std::int64_t part, int /*thread*/) {
      for (const Copy& copy : copies) {
        copy.loops.run(context.at(copy.from), context.at(copy.to), part, parts);
      }
      for (const Rescaling& rescaling : rescalings) rescale(rescaling, context, part);
    });
  }

  void rescale(const Rescaling& rescaling, const StepContext& context, std::int64_t part) const {
    const ops::MoveAxis rows = rescaling.move.axes[0];
    const std::int64_t length = rescaling.move.axes[1].extent;
    const WorkSplit split(rows.extent * length, parts);
    const std::uint8_t* table = rescaling.table->data();
    const auto* from = context.at<const std::uint8_t>(rescaling.from);
    for (std::int64_t at = split.begin(part), end = split.end(part); at < end;) {
      const std::int64_t row = at / length;
      std::uint8_t* to = context.at<std::uint8_t>(rescaling.to) + rescaling.move.to +
                         row * (rows.to_step - length);
      for (const std::int64_t stop = std::min(end, (row + 1) * length); at < stop; ++at) {
        to[at] = table[from[at]];
      }
    }
  }
};

class MoveOperator final : public CpuOperator {
 public:
  using ListMoves = ops::Moves (*)(const Operator& op, Operands inputs);

  MoveOperator(const Node& node, const Lowering& lowering, ListMoves list_moves)
      : CpuOperator(node),
        node_(node),
        list_moves_(list_moves),
        kernel_(lowering.kernels.best<CopyKernel>()),
        tables_(inputs.size()) {
    if (node.op.as<ops::Concat>() == nullptr) return;
    const TensorType& y = lowering.graph.type(outputs[0]);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const TensorType& x = lowering.graph.type(inputs[index]);
      if (ops::Concat::needs_rescale(x, y)) {
        tables_[index] = std::make_unique<ops::Concat::Table>(ops::Concat::rescale_table(x, y));
      }
    }
  }

  void plan(PlanBuilder& builder) const override {
    CopyStep step;
    const auto zero = std::make_shared<std::int64_t>();
    for (const ops::Move& move : list_moves_(node_.op, builder.shapes().operands(node_))) {
      const ValueId output = outputs[move.output];
      const Operand& y = builder.shapes()[output];
      if (move.elements() == 0) {
        if (y.bytes() == 0) builder.write(output);
        continue;
      }
      StridedCopy loops(kernel_, move, size_of(y.dtype()));
      if (move.input == ops::Move::zero) {
        ops::store_zero(*y.type, zero.get());
        step.copies.push_back({std::move(loops), builder.fixed(zero.get()), builder.write(output)});
      } else if (const ValueId input = inputs[move.input]; tables_[move.input]) {
        step.rescalings.push_back(
            {move, tables_[move.input].get(), builder.read(input), builder.write(output)});
      } else if (!share_memory(builder, loops, input, output)) {
        step.copies.push_back({std::move(loops), builder.read(input), builder.write(output)});
      }
    }
    if (step.copies.empty() && step.rescalings.empty()) return;
    step.split(builder.options().threads);
    builder.add_step({kernel_.info.name()},
                     [step = std::move(step), zero](const StepContext& context) { step(context); });
  }

 private:
  // Whether the copy could be avoided, by making the one tensor a part of the other.
  static bool share_memory(PlanBuilder& builder, const StridedCopy& loops, ValueId input,
                           ValueId output) {
    if (!loops.is_contiguous()) return false;
    if (loops.bytes() == builder.shapes()[output].bytes()) {
      builder.view(output, input, loops.from_offset());
      return true;
    }
    return loops.bytes() == builder.shapes()[input].bytes() &&
           builder.try_produce_into(input, builder.write(output), loops.to_offset());
  }

  const Node& node_;
  ListMoves list_moves_;
  const CopyKernel& kernel_;
  std::vector<std::unique_ptr<ops::Concat::Table>> tables_;  // By input; null for a plain copy.
};

template <class... Ops>
ops::Moves moves_of(const Operator& op, Operands inputs) {
  ops::Moves moves;
  const auto list = [&](const auto* home) {
    if (home != nullptr) moves = home->moves(inputs);
  };
  (list(op.as<Ops>()), ...);
  return moves;
}

}  // namespace

Lowered lower_view(const Node& node, Lowering& /*lowering*/) {
  return std::make_unique<ViewOperator>(node);
}

Lowered lower_moves(const Node& node, Lowering& lowering) {
  using namespace ops;
  return std::make_unique<MoveOperator>(
      node, lowering,
      moves_of<BatchToSpace, Broadcast, ChannelShuffle, Concat, DepthToSpace, Fill, Pad, Reverse,
               Slice, SpaceToBatch, SpaceToDepth, Split, Stack, Tile, Transpose, Unstack>);
}

}  // namespace ranvier::cpu
