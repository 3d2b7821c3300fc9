#include "ops/blocks.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

void check_depth_move(const Signature& signature, std::int64_t block) {
  check_mover(signature, 0);
  require(block >= 1, "the block size must be positive, got {}", block);
}

const Shape& image_shape(Operands inputs) {
  require(inputs[0].shape.rank() == 4, "the input must have 4 axes, got {}", inputs[0].shape);
  return inputs[0].shape;
}

// The block, and the margins that are padded or cropped. Spatial axis k is the tensor's k + 1.
struct Blocking {
  Shape block;
  std::vector<std::int64_t> margins;

  explicit Blocking(Operands inputs) : block(inputs[1].integers()), margins(2 * block.rank()) {
    require(block.rank() < inputs[0].shape.rank(),
            "a block of {} axes needs an input with more, got {}", block.rank(), inputs[0].shape);
    require(std::ranges::all_of(block, [](std::int64_t extent) { return extent >= 1; }),
            "the block's extents must be positive, got [{}]", joined(block, ","));
    if (optional_operand(inputs, 2).present()) {
      margins = integers_of("the margins", inputs[2], margins.size());
    }
    require(std::ranges::all_of(margins, [](std::int64_t margin) { return margin >= 0; }),
            "the margins must not be negative, got [{}]", joined(margins, ","));
  }

  [[nodiscard]] std::int64_t before(std::size_t k) const { return margins[2 * k]; }
  [[nodiscard]] std::int64_t both(std::size_t k) const {
    return checked_add(margins[2 * k], margins[2 * k + 1]);
  }
};

// The moves between the two forms, always written as going from space to batch.
class BlockMap {
 public:
  BlockMap(const Blocking& blocking, const Shape& space, const Shape& batch)
      : blocking_(blocking), space_(space), batch_(batch) {}

  // The elements that both forms have.
  [[nodiscard]] Moves shared() const {
    Moves moves = images();
    for (std::size_t k = 0; k < axes(); ++k) moves = nest_moves(moves, inside(k));
    return nest_moves(moves, pixel());
  }

  // The margins, which only the batch form has: those of each axis, inside those of outer axes.
  [[nodiscard]] Moves margins() const {
    Moves all;
    Moves outer = images();
    for (std::size_t k = 0; k < axes(); ++k) {
      Moves sides = stretch(k, 0, blocking_.before(k));
      const Moves after = stretch(k, blocking_.before(k) + space_[k + 1], padded(k));
      sides.insert(sides.end(), after.begin(), after.end());
      Moves moves = nest_moves(outer, sides);
      for (std::size_t inner = k + 1; inner < axes(); ++inner) {
        moves = nest_moves(moves, stretch(inner, 0, padded(inner)));
      }
      for (Move& move : nest_moves(moves, pixel())) {
        move.input = Move::zero;
        move.from = 0;
        for (MoveAxis& axis : move.axes) axis.from_step = 0;
        all.push_back(std::move(move));
      }
      outer = nest_moves(outer, inside(k));
    }
    return all;
  }

 private:
  [[nodiscard]] std::size_t axes() const { return blocking_.block.rank(); }
  [[nodiscard]] std::int64_t padded(std::size_t k) const {
    return batch_[k + 1] * blocking_.block[k];
  }
  [[nodiscard]] Moves images() const {
    return {{.axes = {{space_[0], step_of(space_, 0), step_of(batch_, 0)}}}};
  }
  [[nodiscard]] Moves pixel() const { return {{.axes = {{step_of(space_, axes()), 1, 1}}}}; }
  [[nodiscard]] Moves inside(std::size_t k) const {
    return stretch(k, blocking_.before(k), blocking_.before(k) + space_[k + 1]);
  }

  // Padded positions `first` up to `last`: the end of a block, whole blocks, and the start of one.
  [[nodiscard]] Moves stretch(std::size_t k, std::int64_t first, std::int64_t last) const {
    const std::int64_t block = blocking_.block[k];
    const std::int64_t from = step_of(space_, k + 1);
    const std::int64_t next_block = step_of(batch_, k + 1);
    const std::int64_t next_place =
        blocking_.block.elements(k + 1, axes()) * space_[0] * step_of(batch_, 0);
    Moves moves;
    while (first < last) {
      const std::int64_t places = std::min(block - first % block, last - first);
      const std::int64_t blocks = places == block ? (last - first) / block : 1;
      moves.push_back({{{blocks, block * from, next_block}, {places, from, next_place}},
                       (first - blocking_.before(k)) * from,
                       first / block * next_block + first % block * next_place});
      first += blocks * places;
    }
    return moves;
  }

  const Blocking& blocking_;
  Shape space_;
  Shape batch_;
};

}  // namespace

void SpaceToDepth::check(const Signature& signature) const { check_depth_move(signature, block); }

Shape SpaceToDepth::infer(Operands inputs) const {
  const Shape& x = image_shape(inputs);
  require(x[1] % block == 0 && x[2] % block == 0,
          "the height and width of input {} must be multiples of the block size {}", x, block);
  return {x[0], x[1] / block, x[2] / block, checked_multiply(checked_multiply(x[3], block), block)};
}

Moves SpaceToDepth::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::int64_t row = step_of(x, 1);
  return {dense_move({{x[0] * x[1] / block, block * row},
                      {x[2] / block, block * x[3]},
                      {block, row},
                      {block * x[3], 1}})};
}

void SpaceToDepth::evaluate(Operands inputs, Results outputs,
                            const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void DepthToSpace::check(const Signature& signature) const { check_depth_move(signature, block); }

Shape DepthToSpace::infer(Operands inputs) const {
  const Shape& x = image_shape(inputs);
  const std::int64_t places = checked_multiply(block, block);
  require(x[3] % places == 0,
          "the channels of input {} must be a multiple of {}, the square of the block size", x,
          places);
  return {x[0], checked_multiply(x[1], block), checked_multiply(x[2], block), x[3] / places};
}

Moves DepthToSpace::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::int64_t channels = x[3] / (block * block);
  const std::int64_t next_place = channels_outermost ? 1 : channels;
  return {dense_move({{x[0] * x[1], step_of(x, 1)},
                      {block, block * next_place},
                      {x[2], x[3]},
                      {block, next_place},
                      {channels, channels_outermost ? block * block : 1}})};
}

void DepthToSpace::evaluate(Operands inputs, Results outputs,
                            const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void SpaceToBatch::check(const Signature& signature) const { check_mover(signature, 1, 1); }

Shape SpaceToBatch::infer(Operands inputs) const {
  const Blocking blocking(inputs);
  Shape output = inputs[0].shape;
  output[0] = checked_multiply(output[0], blocking.block.elements());
  for (std::size_t k = 0; k < blocking.block.rank(); ++k) {
    const std::int64_t padded = checked_add(output[k + 1], blocking.both(k));
    require(padded % blocking.block[k] == 0,
            "axis {} of input {}, padded to {}, must be a multiple of the block's {}", k + 1,
            inputs[0].shape, padded, blocking.block[k]);
    output[k + 1] = padded / blocking.block[k];
  }
  return output;
}

Moves SpaceToBatch::moves(Operands inputs) const {
  const Blocking blocking(inputs);
  const BlockMap map(blocking, inputs[0].shape, infer(inputs));
  Moves moves = map.margins();
  for (Move& move : map.shared()) moves.push_back(std::move(move));
  return moves;
}

void SpaceToBatch::evaluate(Operands inputs, Results outputs,
                            const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void BatchToSpace::check(const Signature& signature) const { check_mover(signature, 1, 1); }

Shape BatchToSpace::infer(Operands inputs) const {
  const Blocking blocking(inputs);
  Shape output = inputs[0].shape;
  require(output[0] % blocking.block.elements() == 0,
          "the batch of input {} must be a multiple of the elements in block {}", output,
          blocking.block);
  output[0] /= blocking.block.elements();
  for (std::size_t k = 0; k < blocking.block.rank(); ++k) {
    const std::int64_t whole = checked_multiply(output[k + 1], blocking.block[k]);
    require(blocking.both(k) <= whole, "cannot crop {} from an extent of {} on axis {}",
            blocking.both(k), whole, k + 1);
    output[k + 1] = whole - blocking.both(k);
  }
  return output;
}

Moves BatchToSpace::moves(Operands inputs) const {
  const Blocking blocking(inputs);
  Moves moves = BlockMap(blocking, infer(inputs), inputs[0].shape).shared();
  for (Move& move : moves) {
    std::swap(move.from, move.to);
    for (MoveAxis& axis : move.axes) std::swap(axis.from_step, axis.to_step);
  }
  return moves;
}

void BatchToSpace::evaluate(Operands inputs, Results outputs,
                            const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

}  // namespace ranvier::ops
