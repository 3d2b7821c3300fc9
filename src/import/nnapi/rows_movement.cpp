#include <algorithm>
#include <array>
#include <utility>

#include "import/nnapi/lowering.h"
#include "ops/concat.h"
#include "ops/fill.h"
#include "ops/gather.h"
#include "ops/pad.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/split.h"
#include "ops/top_k.h"
#include "ops/transpose.h"

namespace ranvier::nnapi {
namespace {

// Hands the first `count` inputs to an operator that keeps the quantisation of the first.
void emit_mover(Lowering& op, Operator mover, std::size_t count) {
  op.expect_same_quantization();
  op.emit(std::move(mover), op.tensors(0, count));
}

template <class Op>
void lower_as(Lowering& op) {
  emit_mover(op, Op{}, op.input_count());
}

// The graph would count a negative axis from the end.
std::int32_t axis_from_start(std::int64_t axis) {
  require(axis >= 0, "the axis must not be negative, got {}", axis);
  return static_cast<std::int32_t>(axis);
}

// The graph would take the axes that have no entry whole.
void expect_entry_for_each_axis(Lowering& op) {
  const Shape begin = op.shape(1);
  require(begin.rank() == 1 && std::cmp_equal(begin[0], op.rank(0)),
          "begin must have an entry for each of the {} axes, got shape {}", op.rank(0), begin);
}

void lower_squeeze(Lowering& op) {
  op.expect_same_quantization();
  op.emit_with_an_axis(ops::Squeeze{}, op.tensors(0, 2));
}

void lower_concatenation(Lowering& op) {
  const std::size_t count = op.input_count() - 1;
  op.emit(ops::Concat{axis_from_start(op.integer(count))}, op.tensors(0, count));
}

void lower_pack(Lowering& op) {
  for (std::size_t index = 1; index < op.input_count(); ++index) op.expect_same_quantization(index);
  op.emit(ops::Stack{axis_from_start(op.integer(0))}, op.tensors(1, op.input_count() - 1));
}

void lower_split(Lowering& op) {
  require(std::cmp_equal(op.integer(2), op.output_count()),
          "there must be an output for each of the {} parts, got {}", op.integer(2),
          op.output_count());
  for (std::size_t index = 0; index < op.output_count(); ++index) {
    op.expect_same_quantization(0, index);
  }
  op.emit(ops::Split{op.output_count()}, op.tensors(0, 2));
}

void lower_slice(Lowering& op) {
  expect_entry_for_each_axis(op);
  emit_mover(op, ops::Slice{ops::Slice::End::size}, 3);
}

void lower_strided_slice(Lowering& op) {
  expect_entry_for_each_axis(op);
  op.expect_same_quantization();
  const auto mask = [&](std::size_t index) {
    return static_cast<std::uint32_t>(op.integer(index));
  };
  const ops::Slice slice{.begin_mask = mask(4), .end_mask = mask(5)};
  // A shrunk axis still has its end here, and must come to one element, which Squeeze checks.
  std::vector<std::int32_t> shrunk;
  for (std::int32_t axis = 0; std::cmp_less(axis, op.rank(0)); ++axis) {
    if ((mask(6) >> axis & 1U) != 0) shrunk.push_back(axis);
  }
  if (shrunk.empty()) {
    op.emit(slice, op.tensors(0, 4));
    return;
  }
  const std::vector<std::int64_t> steps = op.integers(3);
  for (const std::int32_t axis : shrunk) {
    require(axis < std::ssize(steps) && steps[static_cast<std::size_t>(axis)] > 0,
            "axis {} needs a positive stride to be removed, got strides [{}]", axis,
            joined(steps, ","));
  }
  op.emit_with_an_axis(ops::Squeeze{}, {op.add(slice, op.tensors(0, 4), op.type(0)),
                                        op.constant(shrunk, {std::ssize(shrunk)})});
}

void lower_gather(Lowering& op) {
  op.expect_same_quantization();
  op.emit(ops::Gather{op.integer(1)}, {op.tensor(0), op.tensor(2)});
}

void lower_embedding_lookup(Lowering& op) {
  require(op.rank(0) == 1 && op.rank(1) >= 2,
          "the ids must have 1 axis and the table at least 2, got {} and {}", op.rank(0),
          op.rank(1));
  op.expect_same_quantization(1);
  op.emit(ops::Gather{}, {op.tensor(1), op.tensor(0)});
}

void lower_reverse(Lowering& op) {
  const std::vector<std::int64_t> axes = op.integers(1);
  require(axes.size() == 1, "there must be one axis, got {}", axes.size());
  axis_from_start(axes[0]);
  lower_as<ops::Reverse>(op);
}

// For 8-bit tensors the value to fill with comes as an INT32.
void lower_pad_with_value(Lowering& op) {
  if (op.code(2) != OperandCode::int32) {
    lower_as<ops::Pad>(op);
    return;
  }
  op.expect_same_quantization();
  const TensorType type = op.type(0);
  const std::int32_t value = op.integer(2);
  const IntegerRange range = range_of(type.dtype);
  require(value >= range.min && value <= range.max,
          "the value to fill with must be from {} to {}, got {}", range.min, range.max, value);
  const auto stored = static_cast<std::uint8_t>(value);
  op.emit(ops::Pad{},
          {op.tensor(0), op.tensor(1), op.graph().add_constant(type, {}, share_copy(&stored, 1))});
}

void lower_mirror_pad(Lowering& op) {
  const std::int32_t mode = op.integer(2);
  require(mode == 0 || mode == 1, "the mode must be 0 (reflect) or 1 (symmetric), got {}", mode);
  emit_mover(op, ops::Pad{mode == 0 ? ops::Pad::Mode::reflect : ops::Pad::Mode::symmetric}, 2);
}

void lower_channel_shuffle(Lowering& op) {
  emit_mover(op, ops::ChannelShuffle{.groups = op.integer(1), .axis = op.integer(2)}, 1);
}

void lower_top_k(Lowering& op) {
  require(op.integer(1) >= 1, "k must be positive, got {}", op.integer(1));
  emit_mover(op, ops::TopK{.later_wins_ties = true}, 2);
}

void lower_fill(Lowering& op) { op.emit(ops::Fill{}, op.tensors(0, 2)); }

void lower_rank(Lowering& op) { op.emit(ops::RankOf{}, op.tensors(0, 1)); }

constexpr auto movement_table = std::to_array<OperationRow>({
    {"RESHAPE", "F Q I32: T@1-4 I32 -> T", lower_as<ops::Reshape>},
    {"EXPAND_DIMS", "F Q I32: T i -> T", lower_as<ops::ExpandDims>},
    {"SQUEEZE", "F Q: T@1-4 I32? -> T", lower_squeeze},
    {"TRANSPOSE", "F Q: T@1-4 I32? -> T", lower_as<ops::Transpose>},
    {"CONCATENATION", "F Q: T@1-4+ i -> T", lower_concatenation},
    {"PACK", "F Q I32: i T+ -> T", lower_pack},
    {"SPLIT", "F Q I32: T i i -> T+", lower_split},
    {"SLICE", "F Q I32: T I32 I32 -> T", lower_slice},
    {"STRIDED_SLICE", "F Q: T@1-4 I32*3 i*3 -> T", lower_strided_slice},
    {"GATHER", "F Q I32: T i I32 -> T", lower_gather},
    {"EMBEDDING_LOOKUP", "F Q I32: I32 T -> T", lower_embedding_lookup},
    {"TILE", "F Q I32: T I32 -> T", lower_as<ops::Tile>},
    {"REVERSE", "F Q I32: T@1-8 I32@1 -> T", lower_reverse},
    {"PAD", "F Q: T@1-4 I32 -> T", lower_as<ops::Pad>},
    {"PAD_V2", "F: T@1-4 I32 f -> T | Q: T@1-4 I32 i -> T", lower_pad_with_value},
    {"MIRROR_PAD", "F Q I32: T I32@2 i -> T", lower_mirror_pad},
    {"CHANNEL_SHUFFLE", "F Q: T@1-4 i i -> T", lower_channel_shuffle},
    {"TOPK_V2", "F Q I32: T i -> T I32", lower_top_k},
    {"FILL", "F: I32 f -> T | I32 i -> I32", lower_fill},
    {"RANK", "ANY -> i", lower_rank},
});

}  // namespace

OperationRows movement_rows() { return movement_table; }

}  // namespace ranvier::nnapi
