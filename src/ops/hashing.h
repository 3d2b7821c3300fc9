#pragma once

#include <cstdint>
#include <vector>

#include "ops/operator.h"

namespace ranvier::ops {

/// Locality-sensitive hashing. Each seed gives one bit: whether the weighted sum, over the rows of
/// x, of the signed `fingerprint` of the seed as a float32 and the row's bytes is positive.
///
/// Inputs: float seeds [groups, bits], with at most 32 bits; x [rows, ...] of any type; optional
/// float weights [rows]. The output is int32.
struct LshProjection {
  static constexpr std::string_view name = "LshProjection";

  enum class Output : std::uint8_t {
    bits,            ///< [groups * bits]
    numbers,         ///< [groups]: each group's bits as a number, the first bit highest.
    offset_numbers,  ///< The same plus group * 2^bits, so that no two groups share a number.
  };

  Output output = Output::bits;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// Inputs: int32 ids [count], ascending int32 keys [entries], and a table [entries, ...].
/// Outputs: each id's row [count, ...], of zero bytes if no key matches; and uint8 hits [count],
/// 1 where one does and otherwise 0.
struct TableLookup {
  static constexpr std::string_view name = "TableLookup";

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// Draws classes with the probabilities softmax(logits), from TensorFlow's Philox stream. A logit
/// that is not finite has no weight, and a row with no other kind gives its last class.
///
/// Inputs: float32 logits [batch, classes], and int32 seeds [2]. Two zeros ask for new seeds on
/// each run; any others give the same draws every time. Output: int32 [batch, samples].
struct Multinomial {
  static constexpr std::string_view name = "Multinomial";
  static constexpr bool is_random = true;

  std::int64_t samples = 1;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

}  // namespace ranvier::ops
