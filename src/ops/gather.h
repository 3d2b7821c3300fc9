#pragma once

// The operators that go by indices, int32 or int64. One out of range is a `bad_input` error.

#include <cstddef>
#include <cstdint>

#include "ops/operator.h"

namespace ranvier::ops {

enum class NegativeIndices : std::uint8_t {
  refused,
  from_end,  ///< As in NumPy and ONNX.
};

[[noreturn]] void fail_index(std::int64_t index, std::int64_t extent);

/// The position that `index` names on an axis of `extent`. Throws if there is none.
inline std::int64_t resolve_index(std::int64_t index, std::int64_t extent,
                                  NegativeIndices negatives) {
  const std::int64_t position =
      index < 0 && negatives == NegativeIndices::from_end ? index + extent : index;
  if (position < 0 || position >= extent) fail_index(index, extent);
  return position;
}

/// Picks along an axis, which the shape of the indices replaces. Inputs: x, and the indices.
struct Gather {
  static constexpr std::string_view name = "Gather";

  /// x as [batches, outer, extent, inner], and the indices as [batches, picks].
  struct Extents {
    std::int64_t batches;
    std::int64_t outer;
    std::int64_t extent;
    std::int64_t inner;
    std::int64_t picks;
  };

  std::int64_t axis = 0;
  /// The leading axes that x and the indices share. If negative, the indices' rank is added.
  std::int64_t batch_axes = 0;
  NegativeIndices negatives = NegativeIndices::refused;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;

  [[nodiscard]] Extents extents(Operands inputs) const;
};

/// Inputs: x, and indices [..., depth], each row of which picks along x's first `depth` axes.
struct GatherNd {
  static constexpr std::string_view name = "GatherNd";

  std::size_t batch_axes = 0;  ///< The leading axes that x and the indices share.
  NegativeIndices negatives = NegativeIndices::refused;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// A copy of x, with updates applied in order to the parts that `GatherNd` would pick.
/// Inputs: x, the indices, and the updates. TensorFlow's SCATTER_ND is `add` on a `Fill` of zeros.
struct ScatterNd {
  static constexpr std::string_view name = "ScatterNd";

  /// Plain integers wrap. Quantised ones combine as real numbers, and saturate.
  enum class Combine : std::uint8_t { replace, add, subtract, multiply, minimum, maximum };

  Combine combine = Combine::replace;
  NegativeIndices negatives = NegativeIndices::refused;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// Like the indices, which have x's rank, but with the element that each one picks along an axis.
/// Inputs: x, and the indices, which may be negative.
struct GatherElements {
  static constexpr std::string_view name = "GatherElements";

  std::int64_t axis = 0;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// A copy of x, with updates applied in order to the elements that `GatherElements` would pick.
/// Inputs: x, the indices, and the updates.
struct ScatterElements {
  static constexpr std::string_view name = "ScatterElements";

  std::int64_t axis = 0;
  ScatterNd::Combine combine = ScatterNd::Combine::replace;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

}  // namespace ranvier::ops
