#pragma once

#include <cstdint>

#include "ops/activation.h"
#include "ops/shape_checks.h"

// What the recurrent operators share. None keeps state: it comes in as inputs, which stand for zero
// when left out, and leaves as outputs.
namespace ranvier::ops {

/// The function that a recurrent layer applies to its sums.
enum class CellFunction : std::uint8_t { identity, relu, relu1, relu6, tanh, logistic };

[[nodiscard]] float apply(CellFunction function, float value);
/// The first four only bound their argument. The others have no bounds here.
[[nodiscard]] Activation bounds_of(CellFunction function);

/// How a layer walks its input. A bidirectional layer is two nodes.
struct Traversal {
  bool time_major = true;  ///< [steps, batch, width], and otherwise [batch, steps, width].
  bool reverse = false;    ///< From the last step to the first. Results keep their step's place.
};

/// A layer's input, as rows of `width`. One of two axes, [batch, width], is a single step.
///
/// An optional int32 input, the lengths [batch], makes some items shorter than `steps`. Their
/// remaining results are zero, and their final state is that of their own last step.
struct Sequence {
  Traversal traversal;
  std::int64_t steps = 0;
  std::int64_t batch = 0;
  std::int64_t width = 0;

  /// Throws unless `x` has rows of `width`.
  static Sequence of(Traversal traversal, const Shape& x, std::int64_t width);

  [[nodiscard]] std::int64_t rows() const { return steps * batch; }
  /// The row that `item` reads and writes at its `turn`. Turns from `length` on name its padding.
  [[nodiscard]] std::int64_t row(std::int64_t item, std::int64_t turn, std::int64_t length) const {
    const std::int64_t step = traversal.reverse && turn < length ? length - 1 - turn : turn;
    return traversal.time_major ? step * batch + item : item * steps + step;
  }
  /// Throws unless each of `lengths`, which may be null, is from 0 to `steps`.
  void check_lengths(const std::int32_t* lengths) const;
  [[nodiscard]] std::int64_t length(const std::int32_t* lengths, std::int64_t item) const {
    return lengths == nullptr ? steps : lengths[item];
  }

  /// Calls `step(item, row)` for each item's rows in the order of the walk, and `pad(row)` for the
  /// rows beyond its length.
  template <class Step, class Pad>
  void walk(const std::int32_t* lengths, const Step& step, const Pad& pad) const {
    check_lengths(lengths);
    for (std::int64_t item = 0; item < batch; ++item) {
      const std::int64_t count = length(lengths, item);
      for (std::int64_t turn = 0; turn < count; ++turn) step(item, row(item, turn, count));
      for (std::int64_t turn = count; turn < steps; ++turn) pad(row(item, turn, count));
    }
  }
};

/// `x` with another extent for its last axis.
[[nodiscard]] Shape with_width(Shape x, std::int64_t width);

/// Sets `state` to `initial`, or to real zero if that is left out.
void start_state(const Operand& initial, const Result& state);

/// The dot product of `count` floats from each side.
[[nodiscard]] float dot_product(const float* a, const float* b, std::int64_t count);
/// Element `index` of an optional float tensor, which stands for zeros when left out.
[[nodiscard]] inline float element_or_zero(const Operand& operand, std::int64_t index) {
  return operand.present() ? operand.as<float>()[index] : 0.0F;
}

}  // namespace ranvier::ops
