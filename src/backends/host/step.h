#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/run_limits.h"
#include "base/thread_pool.h"

namespace ranvier::host {

/// Memory that a plan has set aside. Only a run knows its address.
struct Slot {
  std::size_t index = 0;  ///< The default slot is a null pointer, for an absent operand.
};

/// What a step gets when it runs.
struct StepContext {
  std::span<std::byte* const> addresses;
  Team& team;
  RunLimits* limits = nullptr;

  template <class T = std::byte>
  [[nodiscard]] T* at(Slot slot) const {
    return reinterpret_cast<T*>(addresses[slot.index]);
  }
};

/// What a profile says of a step.
struct StepCost {
  std::string_view kernel;  ///< Must outlive the plan.
  std::int64_t multiply_adds = 0;
  /// Read besides the operator's inputs: packed weights, say.
  std::size_t extra_bytes = 0;
  bool picks = false;  ///< It reads no more of its first input than it writes.
};

}  // namespace ranvier::host
