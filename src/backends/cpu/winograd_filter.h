#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/winograd.h"
#include "base/arithmetic.h"
#include "base/buffer.h"
#include "ops/operator.h"
#include "ops/window.h"

namespace ranvier::cpu {

/// How tiles of `size` outputs cover an axis with a stride of 1. A tile's outputs lie as far apart
/// as the taps do, so with a dilation that many tiles interleave, as one round.
struct WinogradTiling {
  WinogradTiling(const ops::SlidingAxis& axis, std::int64_t size)
      : outputs(axis.output), spacing(axis.dilation), round(size * axis.dilation) {}

  [[nodiscard]] std::int64_t tiles() const {
    return outputs / round * spacing + std::min(outputs % round, spacing);
  }
  [[nodiscard]] std::int64_t rounds() const { return divide_up(outputs, round); }
  [[nodiscard]] std::int64_t first_output(std::int64_t tile) const {
    return tile / spacing * round + tile % spacing;
  }

  std::int64_t outputs;
  std::int64_t spacing;
  std::int64_t round;  ///< In outputs.
};

/// A filter [outputs, height, width, inputs], transformed down its height and perhaps across its
/// width: a packed matrix for each point, then a header. It holds no data.
/// One with a depth before its height counts the inputs of all its planes as those of one. So does
/// one that is higher than any kernel takes, for its parts of three lines.
///
/// Both ways save the most products, but make up to four times the weights. Large weights on a
/// small image could not arrive fast enough for that, so they are only transformed down.
///
/// Large weights of int8 would grow twice as much again. They are kept as taps instead, panel by
/// panel, and each run transforms one panel at a time, in the cache.
class WinogradFilter {
 public:
  /// The way that suits images of about this size, or nothing if the plain product is as good.
  /// `height` must have a stride of 1.
  static std::optional<WinogradFilter> choose(const KernelCatalog& kernels,
                                              const SumArithmetic& arithmetic,
                                              const ops::SlidingAxis& height,
                                              const ops::SlidingAxis& width,
                                              const Operand& weights);

  [[nodiscard]] const WinogradKernel& kernel() const { return *kernel_; }
  [[nodiscard]] std::string_view name(const std::byte* packed) const {
    return gemm_.kernel_name(packed) == gemm_.kernel_name() ? name_ : paired_name_;
  }
  [[nodiscard]] const SumArithmetic& arithmetic() const { return arithmetic_; }
  /// It gives plain sums.
  [[nodiscard]] const Gemm& gemm() const { return gemm_; }
  [[nodiscard]] std::int64_t parts() const { return divide_up(filter_.height, kernel_->taps); }
  [[nodiscard]] bool is_transformed_across() const { return points_across_ > 1; }

  [[nodiscard]] std::size_t matrix_at(std::int64_t down, std::int64_t across) const {
    return static_cast<std::size_t>(down * points_across_ + across) * gemm_.packed_bytes();
  }
  [[nodiscard]] bool keeps_taps() const { return keeps_taps_; }
  /// With `keeps_taps`: where a panel's begin, and how many bytes they have.
  [[nodiscard]] std::size_t taps_at(const Gemm::Panel& panel) const {
    return panel.offset / 2 * kept_taps();
  }
  [[nodiscard]] std::size_t tap_bytes(const Gemm::Panel& panel) const {
    return gemm_.panel_bytes(*panel.kernel) / 2 * kept_taps();
  }
  /// With `keeps_taps`: writes the panel for each point across, at one point down, `step` apart.
  void transform_panel(const std::byte* packed, const Gemm::Panel& panel, std::int64_t down,
                       std::byte* to, std::size_t step) const;
  [[nodiscard]] std::size_t header_at() const {
    return keeps_taps_ ? round_up(gemm_.packed_bytes() / 2 * kept_taps(), buffer_alignment)
                       : matrix_at(winograd_points, 0);
  }
  [[nodiscard]] std::size_t header_row_bytes() const;
  [[nodiscard]] std::size_t packed_bytes() const;
  void pack(const void* weights, const void* bias, std::byte* packed) const;

 private:
  struct Extents {
    std::int64_t outputs, planes, height, width, inputs;
  };

  WinogradFilter(const WinogradKernel& kernel, const SumArithmetic& arithmetic, Gemm gemm,
                 std::int64_t points_across, const Extents& filter);
  [[nodiscard]] std::int64_t taps_across() const {
    return is_transformed_across() ? kernel_->taps : 1;
  }
  [[nodiscard]] std::size_t kept_taps() const {
    return static_cast<std::size_t>(kernel_->taps * taps_across());
  }
  [[nodiscard]] Buffer join_planes_and_parts(const std::byte* weights) const;
  void pack_points(const std::byte* weights, std::byte* packed) const;
  void pack_taps(const std::byte* weights, std::byte* packed) const;

  const WinogradKernel* kernel_;
  SumArithmetic arithmetic_;
  Gemm gemm_;
  std::int64_t points_across_;
  Extents filter_;
  bool keeps_taps_;
  std::string name_;
  std::string paired_name_;
};

}  // namespace ranvier::cpu
