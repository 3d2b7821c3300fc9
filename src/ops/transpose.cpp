#include "ops/transpose.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ranvier::ops {

void Transpose::check(const Signature& signature) const { check_mover(signature, 0, 1); }

std::vector<std::size_t> Transpose::permutation(const Operand& given, std::size_t rank) {
  std::vector<std::size_t> order;
  order.reserve(rank);
  if (!given.present()) {
    for (std::size_t axis = rank; axis-- > 0;) order.push_back(axis);
    return order;
  }
  const std::vector<std::int64_t> axes = integers_of("the permutation", given, rank);
  for (const std::int64_t axis : axes) {
    order.push_back(resolve_axis(axis, rank));
    require(std::ranges::count(order, order.back()) == 1,
            "the permutation [{}] names an axis twice", joined(axes, ","));
  }
  return order;
}

Shape Transpose::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  Shape output;
  for (const std::size_t axis : permutation(optional_operand(inputs, 1), x.rank())) {
    output.push_back(x[axis]);
  }
  return output;
}

Moves Transpose::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  std::vector<MoveAxis> axes;
  for (const std::size_t axis : permutation(optional_operand(inputs, 1), x.rank())) {
    axes.push_back({x[axis], step_of(x, axis)});
  }
  return {dense_move(std::move(axes))};
}

void Transpose::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void ChannelShuffle::check(const Signature& signature) const {
  check_mover(signature, 0);
  require(groups >= 1, "the number of groups must be positive, got {}", groups);
}

Shape ChannelShuffle::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  require(x[resolve_axis(axis, x.rank())] % groups == 0,
          "axis {} of input {} does not divide into {} groups", axis, x, groups);
  return x;
}

Moves ChannelShuffle::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::size_t shuffled = resolve_axis(axis, x.rank());
  const std::int64_t inner = step_of(x, shuffled);
  const std::int64_t members = x[shuffled] / groups;
  return {dense_move({{x.elements(0, shuffled), x[shuffled] * inner},
                      {members, inner},
                      {groups, members * inner},
                      {inner, 1}})};
}

void ChannelShuffle::evaluate(Operands inputs, Results outputs,
                              const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

}  // namespace ranvier::ops
