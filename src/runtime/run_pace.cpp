#include "runtime/run_pace.h"

#include <algorithm>
#include <utility>

namespace ranvier {

using std::chrono::microseconds;

constexpr microseconds short_run(400);

bool RunPace::repays_waking(Clock::time_point now) const {
  constexpr microseconds burst_gap(200);
  return last_duration_ > short_run || now - last_end_ < burst_gap;
}

void RunPace::record(const Run& run) {
  const bool had_the_choice = repays_waking(run.start);
  last_duration_ = run.end - run.start;
  last_end_ = run.end;
  if (std::exchange(input_bytes_, run.input_bytes) != run.input_bytes) {
    prefers_workers_ = true;
    phase_ = Phase::settled;
    rejected_time_ = Clock::duration::max();
    tally_ = {};
  }
  if (!had_the_choice) return;
  tally_ = {tally_.runs + 1, tally_.spent + last_duration_,
            std::min(tally_.shortest, last_duration_)};
  // A timing must outlast the filling of the caches, and the waking of the workers.
  constexpr std::int64_t timed_runs = 3;
  constexpr microseconds timed_span(300);
  // Workers that have fallen behind what one thread last took need not be borne with for long.
  const bool lags = prefers_workers_ && last_duration_ - last_duration_ / 8 > rejected_time_;
  lagging_runs_ = lags ? lagging_runs_ + 1 : 0;
  if (lagging_runs_ >= timed_runs) patience_ = least_patience;
  const int timings = phase_ == Phase::settled ? patience_ : 1;
  if (tally_.runs < timings * timed_runs || tally_.spent < timings * timed_span) return;
  phase_ = next_phase(run);
  tally_ = {};
}

RunPace::Phase RunPace::next_phase(const Run& last) {
  if (phase_ == Phase::settled) {
    // Longer runs of longer steps gain in any case, and are spared the trial.
    constexpr microseconds short_step(12);
    const bool is_short = tally_.shortest < std::max(last.shared_steps * short_step, short_run);
    const bool is_in_doubt = !prefers_workers_ || (is_short && last.shared_steps != 0);
    return is_in_doubt ? Phase::timing_usual_way : Phase::settled;
  }
  if (phase_ == Phase::timing_usual_way) {
    usual_time_ = tally_.shortest;
    return Phase::timing_other_way;
  }
  // With this much, under one run in 200 goes the slower way.
  constexpr int most_patience = 256;
  const bool changes = tally_.shortest + tally_.shortest / 32 < usual_time_;
  prefers_workers_ = prefers_workers_ != changes;
  rejected_time_ = changes ? usual_time_ : tally_.shortest;
  patience_ = changes ? least_patience : std::min(4 * patience_, most_patience);
  return Phase::settled;
}

}  // namespace ranvier
