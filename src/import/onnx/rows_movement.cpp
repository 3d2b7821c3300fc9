#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/blocks.h"
#include "ops/concat.h"
#include "ops/fill.h"
#include "ops/gather.h"
#include "ops/pad.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/split.h"
#include "ops/transpose.h"

namespace ranvier::onnx {
namespace {

void lower_shape(Lowering& op) {
  Term::input(op, 0).extents(op.integer("start", 0), op.integer("end", Term::to_end)).output();
}

void lower_size(Lowering& op) {
  Term::input(op, 0).shape().fold(Fold::product, Term::absent(op), false).output();
}

void lower_reshape(Lowering& op) {
  op.emit(ops::Reshape{.zero_keeps_extent = !op.flag("allowzero")}, {op.input(0), op.input(1)});
}

void lower_flatten(Lowering& op) {
  const Term x = Term::input(op, 0);
  const std::int64_t axis = op.integer("axis", 1);
  if (const std::optional<Shape> known = op.known_shape(x.id())) {
    const auto rank = static_cast<std::int64_t>(known->rank());
    require(axis >= -rank && axis <= rank, "axis {} is out of range for a tensor of {} axes", axis,
            rank);
  }
  x.flatten(axis).output();
}

void lower_slice(Lowering& op) {
  op.emit(ops::Slice{}, {op.input(0), op.list("starts", 1), op.list("ends", 2),
                         op.optional_input(4), op.list("axes", 3)});
}

void lower_split(Lowering& op) {
  const Term x = Term::input(op, 0);
  const std::int64_t axis = op.integer("axis", 0);
  const std::size_t count = op.output_count();
  Term sizes(op, op.list("split", 1));
  if (sizes.present() && sizes.known_extent(0) == 0) sizes = Term::absent(op);
  if (!sizes.present() && op.has("num_outputs")) {
    const std::int64_t parts = op.integer("num_outputs");
    require(parts > 0 && std::cmp_equal(parts, count),
            "num_outputs is {}, but there are {} outputs", parts, count);
    // Only the last part may be shorter.
    sizes = Term::list_of(
        op, {((x.extent(axis) + (parts - 1)) / parts).broadcast(Term::list(op, {parts - 1})), -1});
  }
  const std::vector<ValueId> results =
      op.add_many(ops::Split{count}, {x.id(), op.constant(Integers{axis}), sizes.id()},
                  std::vector<TensorType>(count, {x.dtype()}));
  for (std::size_t index = 0; index < count; ++index) op.set_output(index, results[index]);
}

void lower_constant_of_shape(Lowering& op) {
  const ValueId value = op.has("value") ? op.tensor("value") : op.scalar(0);
  op.emit(ops::Fill{}, {op.input(0), value}, {op.dtype(value)});
}

// `pads` has a row of (before, after) for each of `axes`, or else for every axis. Negative ones
// cut.
Term padded(Term x, Term pads, Term axes, ops::Pad::Mode mode, Term filler) {
  Lowering& op = x.lowering();
  if (axes.present()) {
    pads = pads.number(0)
               .broadcast(Term::list(op, {x.rank(), 2}))
               .apply(ops::ScatterNd{.negatives = ops::NegativeIndices::from_end},
                      {axes.unsqueeze({1}), pads});
  }
  const auto pad = [&](Term y, Term amounts) {
    return y.apply(ops::Pad{mode},
                   {amounts, mode == ops::Pad::Mode::constant ? filler : Term::absent(op)});
  };
  const Term cuts = 0 - pads.min(0);
  if (cuts.fold(Fold::max, {0, 1}).known_number().value_or(1) <= 0) return pad(x, pads);
  const std::vector<Term> sides = cuts.split(1, 2);
  const auto cut = [&](Term y) {
    return y.apply(ops::Slice{},
                   {sides[0].squeeze({1}), (y.shape() - sides[1].squeeze({1})).max(0)});
  };
  // A cut may reach into constant padding, but the other modes repeat what it leaves.
  return mode == ops::Pad::Mode::constant ? cut(pad(x, pads.max(0))) : pad(cut(x), pads.max(0));
}

void lower_pad(Lowering& op) {
  using enum ops::Pad::Mode;
  const Term x = Term::input(op, 0);
  const Term pads = op.opset() < 11 ? Term::list(op, op.integers("pads")) : Term::input(op, 1);
  Term filler = op.has("value") ? x.number(op.real("value")) : Term::optional(op, 2);
  // Without a filler, the padding can become part of a convolution.
  if (filler.present() && filler.known_number() == 0) filler = Term::absent(op);
  padded(x, pads.reshape({2, -1}).transpose({1, 0}), Term::optional(op, 3),
         std::array{constant, reflect, edge,
                    wrap}[choice(op, "mode", {"constant", "reflect", "edge", "wrap"})],
         filler)
      .output();
}

void lower_centre_crop_pad(Lowering& op) {
  const Term x = Term::input(op, 0);
  const Term axes = Term::list(op, op.has("axes") ? op.integers("axes") : consecutive(0, x.rank()));
  const Term growth =
      (Term::input(op, 1).cast(DataType::int64) - x.shape().gather(axes)).unsqueeze({1});
  const Term before = growth / 2;
  padded(x, before.concat(growth - before, 1), axes, ops::Pad::Mode::constant, Term::absent(op))
      .output();
}

bool has_channels_outermost(const Lowering& op) { return choice(op, "mode", {"DCR", "CRD"}) == 1; }

void lower_depth_to_space(Lowering& op) {
  Term::input(op, 0)
      .channels_last(4)
      .apply(ops::DepthToSpace{op.integer("blocksize"), has_channels_outermost(op)})
      .channels_first(4)
      .output();
}

void lower_space_to_depth(Lowering& op) {
  const std::int64_t block = op.integer("blocksize");
  Term y = Term::input(op, 0).channels_last(4).apply(ops::SpaceToDepth{block});
  if (has_channels_outermost(op)) y = y.apply(ops::ChannelShuffle{checked_multiply(block, block)});
  y.channels_first(4).output();
}

}  // namespace

std::span<const OperatorRow> movement_rows() {
  static constexpr OperatorRow rows[] = {
      {"CenterCropPad", lower_centre_crop_pad},
      {"Concat",
       [](Lowering& op) {
         op.emit(ops::Concat{op.integer("axis")}, op.inputs(), {op.dtype(op.input(0))});
       }},
      {"ConstantOfShape", lower_constant_of_shape},
      {"DepthToSpace", lower_depth_to_space},
      {"Expand", [](Lowering& op) { Term::input(op, 0).broadcast(Term::input(op, 1)).output(); }},
      {"Flatten", lower_flatten},
      {"Pad", lower_pad},
      {"Reshape", lower_reshape},
      {"Shape", lower_shape},
      {"Size", lower_size},
      {"Slice", lower_slice},
      {"SpaceToDepth", lower_space_to_depth},
      {"Split", lower_split},
      {"Squeeze", [](Lowering& op) { op.emit(ops::Squeeze{}, {op.input(0), op.list("axes", 1)}); }},
      {"Tile", [](Lowering& op) { op.emit(ops::Tile{}, {op.input(0), op.input(1)}); }},
      {"Transpose",
       [](Lowering& op) { op.emit(ops::Transpose{}, {op.input(0), op.list("perm", 1)}); }},
      {"Unsqueeze",
       [](Lowering& op) { op.emit(ops::ExpandDims{}, {op.input(0), op.list("axes", 1)}); }},
  };
  return rows;
}

}  // namespace ranvier::onnx
