#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <optional>

namespace ranvier {

/// What one run may use up. Going beyond it throws a `limit` error.
struct RunLimits {
  using Clock = std::chrono::steady_clock;

  std::optional<Clock::time_point> deadline{};
  /// For each loop, with all the loops inside it.
  std::optional<Clock::duration> loop_timeout{};
  std::size_t tensor_bytes = std::numeric_limits<std::size_t>::max();
  /// Set when time is what ended the run.
  bool timed_out = false;

  /// Moves the deadline to `duration` from now, unless it is earlier already.
  void end_within(Clock::duration duration);
  void check_deadline();
};

}  // namespace ranvier
