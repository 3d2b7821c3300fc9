#pragma once

// What the operators that only rearrange elements share. Each describes its work as a list of
// strided copies, so one loop is the reference for all of them, and a back end needs one engine.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace ranvier::ops {

/// One loop of a copy. Steps count elements; `from_step` may be zero or negative.
struct MoveAxis {
  std::int64_t extent = 1;
  std::int64_t from_step = 0;
  std::int64_t to_step = 0;
};

/// Copies a box of elements from one of a node's inputs to one of its outputs.
struct Move {
  /// As `input`: a single element that stands for real zero in the output's type.
  static constexpr std::size_t zero = std::numeric_limits<std::size_t>::max();

  std::vector<MoveAxis> axes{};  ///< Outermost first. With none, it copies one element.
  std::int64_t from = 0;         ///< The first element read.
  std::int64_t to = 0;           ///< The first element written.
  std::size_t input = 0;
  std::size_t output = 0;

  [[nodiscard]] std::int64_t elements() const;
};

/// Together they write each element of each output exactly once.
using Moves = std::vector<Move>;

/// The distance in elements between neighbours along `axis` of a dense tensor.
inline std::int64_t step_of(const Shape& shape, std::size_t axis) {
  return shape.elements(axis + 1, shape.rank());
}

/// The move that reads along `axes`, from element `from` on, and writes densely. It sets `to_step`.
Move dense_move(std::vector<MoveAxis> axes, std::int64_t from = 0);

/// Nests each of `inner` within each of `outer`, which builds boxes from the pieces of their axes.
Moves nest_moves(const Moves& outer, const Moves& inner);

/// Writes one element that stands for real zero.
void store_zero(const TensorType& type, void* element);

/// The reference loop.
void run_move(const Move& move, Operands inputs, Results outputs);
void run_moves(const Moves& moves, Operands inputs, Results outputs);

/// Checks one output with the element type of input 0, and `required` more inputs of int32 or
/// int64, followed by up to `optional` such. Stored values move as they are, whatever the scales.
void check_mover(const Signature& signature, std::size_t required, std::size_t optional = 0);
/// Throws unless input `index` is left out, int32 or int64.
void expect_indices(const Signature& signature, std::size_t index);

/// The elements of `operand`, of which there must be `count`. `role` names it in the message.
std::vector<std::int64_t> integers_of(std::string_view role, const Operand& operand,
                                      std::size_t count);
/// For each of `rank` axes, whether `axes` names it.
std::vector<bool> named_axes(std::span<const std::int64_t> axes, std::size_t rank);

}  // namespace ranvier::ops
