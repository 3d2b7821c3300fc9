#pragma once

#include <cstdint>

namespace ranvier {

/// While it lives, this thread rounds to the nearest and raises no floating-point traps, whatever
/// the caller had chosen. The caller's mode and flags come back afterwards.
class FloatModeScope {
 public:
  enum class Denormals : std::uint8_t {
    keep,
    flush,  ///< They count as zero, since many CPUs are very slow on them.
  };

  explicit FloatModeScope(Denormals denormals);
  ~FloatModeScope();
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace ranvier
