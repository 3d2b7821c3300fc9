#pragma once

// What pools and reductions share: each output is a fold over a box of inputs.

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/requantize.h"

namespace ranvier::cpu {

enum class Fold : std::uint8_t { sum, root_of_squares, min, max };

/// Neighbouring output pixels, whose boxes have one shape. All steps are in bytes.
struct FoldRun {
  struct Axis {
    std::size_t count = 1;
    std::size_t step = 0;
  };

  const std::byte* x = nullptr;      ///< The first cell of the first box.
  const std::byte* x_end = nullptr;  ///< Of the whole tensor, any of which may be read.
  std::byte* y = nullptr;
  std::array<Axis, 3> box{};  ///< Outermost first.
  std::size_t cell_bytes = 0;
  std::size_t pixels = 0;
  std::size_t x_step = 0;
  std::size_t y_step = 0;
};

/// What becomes of a sum. Floats are multiplied by the factor, before any root. Of a sum of
/// unsigned bytes, `offset` is taken first, modulo 2^32.
struct FoldArithmetic {
  Rescale rescale;
  std::uint32_t offset = 0;
  /// If it is not zero it replaces `rescale`, and halves round away from zero.
  std::int32_t divisor = 0;
  std::uint8_t x_flip = 0;
  Epilogue epilogue;
};

struct FoldKernel {
  using Run = void (*)(const FoldArithmetic& arithmetic, const FoldRun& run);

  KernelInfo info;
  Fold fold;
  bool takes_floats;
  /// The elements of a cell are folded too, into one, and outputs are dense. Otherwise each is a
  /// channel of the output.
  bool joins_cell;
  Run run;
  /// Null unless it sums cells. These two sum one box of one axis in stretches. The first leaves
  /// the sums of a stretch in `stretch_bytes`, and the second takes those as its cells.
  Run sum_stretch = nullptr;
  Run join_stretches = nullptr;

  [[nodiscard]] std::size_t stretch_bytes(std::size_t cell_bytes) const {
    return round_up(cell_bytes, buffer_alignment) * (takes_floats ? 1 : lane_bytes);
  }
};

}  // namespace ranvier::cpu
