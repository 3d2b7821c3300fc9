#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace ranvier {

/// Tells a session when its next run should stay on the caller's thread.
///
/// Workers fall asleep between runs that come now and then, and waking them costs a short run more
/// than they could save it. Runs of many short steps can also lose by workers that are awake, if
/// their cores share no cache with the caller's, and a hypervisor may change that at any time. So
/// such runs are timed in both ways now and then, and keep to the quicker one.
class RunPace {
 public:
  using Clock = std::chrono::steady_clock;

  struct Run {
    Clock::time_point start;
    Clock::time_point end;
    std::int64_t shared_steps = 0;
    std::size_t input_bytes = 0;  ///< Runs that differ in this are not compared.
  };

  [[nodiscard]] bool is_worth_workers(Clock::time_point now) const {
    return repays_waking(now) && prefers_workers_ != (phase_ == Phase::timing_other_way);
  }

  void record(const Run& run);

 private:
  enum class Phase : std::uint8_t { settled, timing_usual_way, timing_other_way };

  // The runs of the present phase.
  struct Tally {
    std::int64_t runs = 0;
    Clock::duration spent{};
    Clock::duration shortest = Clock::duration::max();
  };

  static constexpr int least_patience = 8;

  [[nodiscard]] bool repays_waking(Clock::time_point now) const;
  [[nodiscard]] Phase next_phase(const Run& last);

  Clock::duration last_duration_ = Clock::duration::max();
  Clock::time_point last_end_;
  std::size_t input_bytes_ = 0;
  bool prefers_workers_ = true;
  Phase phase_ = Phase::settled;
  int patience_ = least_patience;  // How many timings' length it stays settled for.
  Tally tally_;
  Clock::duration usual_time_{};
  Clock::duration rejected_time_ = Clock::duration::max();  // Of the other way, when last timed.
  std::int64_t lagging_runs_ = 0;                           // In a row.
};

}  // namespace ranvier
