#pragma once

// The operators that make a tensor from a few numbers or from a shape.

#include <atomic>
#include <cstdint>
#include <memory>

#include "ops/move.h"

namespace ranvier::ops {

/// Inputs: x, and extents. The result is x, stretched to the shape that both broadcast to.
struct Broadcast {
  static constexpr std::string_view name = "Broadcast";

  static void check(const Signature& signature);
  [[nodiscard]] static Shape infer(Operands inputs);
  static void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation);
  [[nodiscard]] static Moves moves(Operands inputs);
  static bool shape_reads(std::size_t input) { return input == 1; }
};

/// start, start + step, and so on, short of the limit. Inputs: the start, the limit and the step,
/// each one float32, float64, int32 or int64.
struct Arange {
  static constexpr std::string_view name = "Arange";

  static void check(const Signature& signature);
  [[nodiscard]] static Shape infer(Operands inputs);
  static void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation);
  static bool shape_reads(std::size_t /*input*/) { return true; }
};

/// 0, 1, 2 and so on along one of the input's axes, as int64. Every other axis has an extent of 1,
/// so the result broadcasts to the input. Masks and index tensors are built from it.
struct Positions {
  static constexpr std::string_view name = "Positions";
  static constexpr bool reads_shapes_only = true;

  std::int64_t axis = -1;

  static void check(const Signature& signature);
  [[nodiscard]] Shape infer(Operands inputs) const;
  static void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation);
};

/// Pseudo-random float32 values, new in each evaluation. Input: the extents.
struct Noise {
  static constexpr std::string_view name = "Noise";
  static constexpr bool is_random = true;

  enum class Distribution : std::uint8_t {
    uniform,  ///< From 0 up to, but without, 1.
    normal,   ///< With a mean of 0 and a deviation of 1.
  };

  Distribution distribution = Distribution::uniform;
  /// Starts as the seed. All who run the model draw from one stream.
  std::shared_ptr<std::atomic<std::uint64_t>> stream;

  static void check(const Signature& signature);
  [[nodiscard]] static Shape infer(Operands inputs);
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  static bool shape_reads(std::size_t /*input*/) { return true; }
};

}  // namespace ranvier::ops
