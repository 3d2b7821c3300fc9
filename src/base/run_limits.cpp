#include "base/run_limits.h"

#include "base/error.h"

namespace ranvier {

void RunLimits::end_within(Clock::duration duration) {
  const Clock::time_point now = Clock::now();
  if (duration < deadline.value_or(Clock::time_point::max()) - now) deadline = now + duration;
}

void RunLimits::check_deadline() {
  if (!deadline || Clock::now() <= *deadline) return;
  timed_out = true;
  fail(ErrorKind::limit, "the time allowed has run out");
}

}  // namespace ranvier
