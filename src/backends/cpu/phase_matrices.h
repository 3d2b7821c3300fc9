#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <variant>
#include <vector>

#include "backends/cpu/depthwise_filter.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/strided_copy.h"
#include "base/function_ref.h"
#include "ops/transposed_conv.h"

namespace ranvier::cpu {

/// The taps of one axis that serve a phase: every `period`th, from some first one on.
struct TapClasses {
  TapClasses() = default;
  TapClasses(const ops::WindowAxis& axis, std::int64_t all_taps)
      : taps(all_taps), period(axis.stride / std::gcd(axis.stride, axis.dilation)) {}

  [[nodiscard]] std::int64_t count() const { return std::min(period, taps); }
  [[nodiscard]] std::int64_t size(std::int64_t first) const {
    return divide_up(taps - first, period);
  }
  [[nodiscard]] std::int64_t last(std::int64_t first) const {
    return first + (size(first) - 1) * period;
  }

  std::int64_t taps = 1;
  std::int64_t period = 1;
};

using PerAxis = std::array<std::int64_t, ops::Window::max_axes>;

/// Calls `visit` with each position within `counts`, in the order of memory.
void for_each_position(const PerAxis& counts, FunctionRef<void(const PerAxis&)> visit);

/// How a transposed convolution's filter is packed. For each set of tap classes, one on each axis,
/// there is a matrix for each group, or else a depthwise filter. It holds no data.
class PhaseMatrices {
 public:
  struct Part {
    std::variant<Gemm, DepthwiseFilter> scheme;
    StridedCopy pick;  ///< From the filter to a dense one of these taps, in reverse.
    std::size_t offset;
  };

  /// With `on_each_run`, the packed memory ends with room to pick the taps in.
  PhaseMatrices(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                const ops::TransposedConv& op, const Shape& filter, bool on_each_run);

  /// Trivial axes stand in front, as from `Window::slide`.
  [[nodiscard]] const TapClasses& classes(std::size_t axis) const { return classes_[axis]; }
  [[nodiscard]] const Part& part(const PerAxis& first_taps) const;
  [[nodiscard]] std::string_view kernel_name() const;

  [[nodiscard]] std::size_t packed_bytes() const {
    return matrix_bytes_ + (on_each_run_ ? picked_bytes() : 0);
  }
  void pack(const void* weights, const void* bias, std::byte* packed) const;

 private:
  [[nodiscard]] ops::Move picking(const PerAxis& first_taps, const Shape& filter) const;
  // The first classes are the largest.
  [[nodiscard]] std::size_t picked_bytes() const { return parts_.front().pick.bytes(); }

  std::array<TapClasses, ops::Window::max_axes> classes_;
  std::int64_t groups_;
  bool on_each_run_;
  std::vector<Part> parts_;
  std::size_t matrix_bytes_ = 0;
};

}  // namespace ranvier::cpu
