#pragma once

#include <cstddef>
#include <optional>

#include "backends/cpu/cpu_operator.h"

namespace ranvier::cpu {

/// What a `CpuOperator` also is, if it sets its inputs' rows side by side. A producer that writes
/// its rows straight there spares the copy.
class JoiningOperator {
 public:
  /// In bytes, within the output.
  struct Place {
    std::size_t offset;
    std::size_t row_step;
  };

  virtual ~JoiningOperator() = default;
  /// Nothing if another operator reads `input` too, or if its bytes have to change.
  [[nodiscard]] virtual std::optional<Place> place_of(const PlanBuilder& builder,
                                                      ValueId input) const = 0;
};

}  // namespace ranvier::cpu
