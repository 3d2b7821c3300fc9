#pragma once

// The operators that trade blocks of neighbouring pixels for channels or for images.

#include <cstdint>

#include "ops/move.h"

namespace ranvier::ops {

/// From [n, h * block, w * block, c] to [n, h, w, block * block * c].
struct SpaceToDepth {
  static constexpr std::string_view name = "SpaceToDepth";

  std::int64_t block = 2;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
};

/// The inverse of `SpaceToDepth`.
struct DepthToSpace {
  static constexpr std::string_view name = "DepthToSpace";

  std::int64_t block = 2;
  /// Whether the input's channels are [c, block, block], as in PyTorch's pixel shuffle and ONNX's
  /// CRD mode, instead of [block, block, c].
  bool channels_outermost = false;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
};

/// Pads with real zero, then makes an image of each place within a block; the input's batch varies
/// fastest among them. Inputs: x [batch, spatial..., rest...], the block's extent on each spatial
/// axis, and optional paddings [spatial, 2].
struct SpaceToBatch {
  static constexpr std::string_view name = "SpaceToBatch";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input > 0; }
};

/// The inverse of `SpaceToBatch`: it crops where that pads.
struct BatchToSpace {
  static constexpr std::string_view name = "BatchToSpace";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input > 0; }
};

}  // namespace ranvier::ops
