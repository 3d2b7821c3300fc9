// The operators that only rearrange elements. What is contiguous costs nothing, where memory can be
// shared; the rest is one step of strided copies.

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/joining_operator.h"
#include "backends/cpu/kernels/unary.h"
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

  [[nodiscard]] bool passes_sign_on() const override { return true; }
  void plan(PlanBuilder& builder) const override { builder.view(outputs[0], inputs[0]); }
};

// Planning knows the result, which a run only has to copy.
class ShapeOfOperator final : public CpuOperator {
 public:
  explicit ShapeOfOperator(const Node& node) : CpuOperator(node), node_(node) {}

  void plan(PlanBuilder& builder) const override {
    const Operand& y = builder.shapes()[outputs[0]];
    std::array<std::int64_t, Shape::max_rank> extents{};
    const Result result{y.type, y.shape, extents.data()};
    node_.op.evaluate(builder.shapes().operands(node_), {&result, 1}, {});
    builder.add_step({"copy"}, [extents, bytes = y.bytes(),
                                to = builder.write(outputs[0])](const StepContext& context) {
      copy_bytes(context.at(to), extents.data(), bytes);
    });
  }

 private:
  const Node& node_;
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
    const ByteTableKernel* kernel;
    const CopyKernel* copier;
    ops::ByteTable table;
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
      cycles += copy_cycles(rescaling.move.elements(), rescaling.move.axes[1].extent / 4);
    }
    parts = row_task_count(cycles, threads);
    if (copies.size() > 1) {
      parts = std::max(parts, static_cast<std::int64_t>(bytes / cached_bytes / copies.size()));
    }
  }

  void operator()(const StepContext& context) const {
    const auto run = [&](std::int64_t part, int /*thread*/) {
      for (const Copy& copy : copies) {
        copy.loops.run(context.at(copy.from), context.at(copy.to), part, parts);
      }
      for (const Rescaling& rescaling : rescalings) rescale(rescaling, context, part);
    };
    parts == 1 ? run(0, 0) : context.team.parallel_for(parts, run);
  }

  void rescale(const Rescaling& rescaling, const StepContext& context, std::int64_t part) const {
    const ops::MoveAxis rows = rescaling.move.axes[0];
    const std::int64_t length = rescaling.move.axes[1].extent;
    // Whole rows, unless there are too few to share out.
    const bool splits_rows = rows.extent >= parts;
    const WorkSplit split(splits_rows ? rows.extent : length, parts);
    const std::int64_t first = split.begin(part);
    const std::int64_t count = split.end(part) - first;
    const auto* from = context.at<const std::uint8_t>(rescaling.from);
    std::uint8_t* to = context.at<std::uint8_t>(rescaling.to) + rescaling.move.to;
    if (count == 0) return;
    if (splits_rows && length < 32) {
      return rescale_short_rows(rescaling, from + first * length, to + first * rows.to_step, count);
    }
    if (splits_rows) {
      return rescaling.kernel->run_rows(rescaling.table, from + first * length,
                                        to + first * rows.to_step, static_cast<std::size_t>(length),
                                        static_cast<std::size_t>(count), rows.to_step);
    }
    for (std::int64_t row = 0; row < rows.extent; ++row) {
      rescaling.kernel->run(rescaling.table, from + row * length + first,
                            to + row * rows.to_step + first, static_cast<std::size_t>(count));
    }
  }

  // Several of them fill a vector, and are put in their places afterwards.
  static void rescale_short_rows(const Rescaling& rescaling, const std::uint8_t* from,
                                 std::uint8_t* to, std::int64_t rows) {
    const std::int64_t length = rescaling.move.axes[1].extent;
    const std::int64_t to_step = rescaling.move.axes[0].to_step;
    std::array<std::byte, 4096> dense;  // NOLINT(*-member-init): the table writes it
    const std::int64_t together = std::ssize(dense) / length;
    for (std::int64_t first = 0; first < rows; first += together) {
      const std::int64_t count = std::min(rows - first, together);
      rescaling.kernel->run(rescaling.table, from + first * length,
                            reinterpret_cast<std::uint8_t*>(dense.data()),
                            static_cast<std::size_t>(count * length));
      rescaling.copier->copy({{}, {}, {count, length, to_step}, length}, dense.data(),
                             reinterpret_cast<std::byte*>(to + first * to_step));
    }
  }
};

class MoveOperator final : public CpuOperator, public JoiningOperator {
 public:
  using ListMoves = ops::Moves (*)(const Operator& op, Operands inputs);

  MoveOperator(const Node& node, const Lowering& lowering, ListMoves list_moves)
      : CpuOperator(node),
        node_(node),
        list_moves_(list_moves),
        kernel_(lowering.kernels.best<CopyKernel>()),
        table_kernel_(lowering.kernels.best<ByteTableKernel>()),
        tables_(inputs.size()) {
    if (node.op.as<ops::Concat>() == nullptr) return;
    const TensorType& y = lowering.graph.type(outputs[0]);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const TensorType& x = lowering.graph.type(inputs[index]);
      if (ops::Concat::needs_rescale(x, y)) {
        tables_[index] = std::make_unique<ops::Concat::Table>(ops::Concat::rescale_table(x, y));
      } else if (lowering.fusable_reader(inputs[index]) == &node) {
        own_inputs_.push_back(inputs[index]);
      }
    }
  }

  // Those that copy whole rows flip signs as they go. The others have vector loops that do not.
  [[nodiscard]] bool takes_either_sign() const override {
    const std::string_view name = node_.op.name();
    return name == "Concat" || name == "Pad" || name == "Slice" || name == "Split";
  }
  [[nodiscard]] bool passes_sign_on() const override {
    const std::string_view name = node_.op.name();
    return name == "Transpose" || name == "ChannelShuffle" || name == "DepthToSpace" ||
           name == "SpaceToDepth";
  }

  [[nodiscard]] std::optional<Place> place_of(const PlanBuilder& builder,
                                              ValueId input) const override {
    if (std::ranges::count(own_inputs_, input) != 1 || sign_flip(input) != sign_flip(outputs[0]))
      return std::nullopt;
    const Operand& y = builder.shapes()[outputs[0]];
    // Rows that are not apart are contiguous, which `share_memory` sees to.
    if (builder.shape(input).back() == y.shape.back() || y.shape.elements() == y.shape.back())
      return std::nullopt;
    Place place{0, byte_size(y.dtype(), {y.shape.back()})};
    for (auto before = inputs.begin(); *before != input; ++before)
      place.offset += byte_size(y.dtype(), {builder.shape(*before).back()});
    return place;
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
      const ValueId input = move.input == ops::Move::zero ? no_value : inputs[move.input];
      if (input != no_value && !own_inputs_.empty() && builder.lies_within(input, output) &&
          place_of(builder, input))
        continue;
      const bool flips = input != no_value && sign_flip(input) != sign_flip(output);
      StridedCopy loops(kernel_, move, size_of(y.dtype()), flips);
      if (input == no_value) {
        ops::store_zero(*y.type, zero.get());
        if (y.dtype() == DataType::int8) *zero ^= sign_flip(output) ^ 0x80;
        step.copies.push_back({std::move(loops), builder.fixed(zero.get()), builder.write(output)});
      } else if (tables_[move.input]) {
        step.rescalings.push_back({move, &table_kernel_, &kernel_,
                                   stored_table(builder, move.input), builder.read(input),
                                   builder.write(output)});
      } else if (flips || !share_memory(builder, loops, input, output)) {
        step.copies.push_back({std::move(loops), builder.read(input), builder.write(output)});
      }
    }
    if (step.copies.empty() && step.rescalings.empty()) return;
    step.split(builder.options().threads);
    builder.add_step({.kernel = kernel_.info.name(), .picks = true},
                     [step = std::move(step), zero](const StepContext& context) { step(context); });
  }

 private:
  // The input's table, between bytes as they are stored.
  [[nodiscard]] ops::ByteTable stored_table(const PlanBuilder& builder, std::size_t input) const {
    const auto shift = [&](ValueId id) {
      return sign_flip(id) ^ static_cast<std::size_t>(unsigned_offset(*builder.shapes()[id].type));
    };
    const std::size_t x_shift = shift(inputs[input]);
    const std::size_t y_shift = shift(outputs[0]);
    ops::ByteTable table{};
    for (std::size_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = static_cast<std::uint8_t>((*tables_[input])[byte ^ x_shift] ^ y_shift);
    }
    return table;
  }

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
  const ByteTableKernel& table_kernel_;
  std::vector<std::unique_ptr<ops::Concat::Table>> tables_;  // By input; null for a plain copy.
  std::vector<ValueId> own_inputs_;  // Of a concatenation: plain copies that nothing else reads.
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

Lowered lower_shape_of(const Node& node, Lowering& /*lowering*/) {
  return std::make_unique<ShapeOfOperator>(node);
}

Lowered lower_moves(const Node& node, Lowering& lowering) {
  using namespace ops;
  return std::make_unique<MoveOperator>(
      node, lowering,
      moves_of<BatchToSpace, Broadcast, ChannelShuffle, Concat, DepthToSpace, Fill, Pad, Reverse,
               Slice, SpaceToBatch, SpaceToDepth, Split, Stack, Tile, Transpose, Unstack>);
}

}  // namespace ranvier::cpu
