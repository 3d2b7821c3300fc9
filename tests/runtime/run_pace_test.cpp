#include "runtime/run_pace.h"

#include <gtest/gtest.h>

namespace ranvier::test {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

TEST(RunPace, OnlyShortRunsThatComeNowAndThenGoWithoutWorkers) {
  const RunPace::Clock::time_point end{std::chrono::seconds(5)};
  RunPace pace;
  EXPECT_TRUE(pace.is_worth_workers(end));

  pace.record({end - microseconds(50), end});
  EXPECT_TRUE(pace.is_worth_workers(end + microseconds(20)));
  EXPECT_FALSE(pace.is_worth_workers(end + milliseconds(33)));

  pace.record({end - milliseconds(3), end});
  EXPECT_TRUE(pace.is_worth_workers(end + milliseconds(33)));
}

// A session that is run back to back, on a clock of its own.
struct Simulation {
  microseconds alone;
  microseconds shared;
  std::int64_t steps = 50;
  std::size_t input_bytes = 100;
  RunPace pace{};
  RunPace::Clock::time_point now{std::chrono::seconds(5)};

  int runs_with_workers(int runs) {
    int count = 0;
    for (int run = 0; run < runs; ++run) {
      const bool has_workers = pace.is_worth_workers(now);
      const auto start = now;
      now += has_workers ? shared : alone;
      pace.record({start, now, has_workers ? steps : 0, input_bytes});
      count += has_workers ? 1 : 0;
    }
    return count;
  }
};

TEST(RunPace, KeepsToWorkersThatHelp) {
  Simulation session{microseconds(300), microseconds(200)};
  EXPECT_GE(session.runs_with_workers(10'000), 9'950);
}

TEST(RunPace, LeavesWorkersThatHinderAndTakesThemBackOnceTheyHelp) {
  Simulation session{microseconds(300), microseconds(400)};
  EXPECT_LE(session.runs_with_workers(10'000), 100);
  session.shared = microseconds(200);
  session.runs_with_workers(1'000);
  EXPECT_GE(session.runs_with_workers(10'000), 9'950);
}

TEST(RunPace, SoonLeavesWorkersThatBeginToHinder) {
  for (const int runs_before : {5'000, 5'200, 5'400}) {
    Simulation session{microseconds(300), microseconds(200)};
    session.runs_with_workers(runs_before);
    session.shared = microseconds(400);
    EXPECT_LE(session.runs_with_workers(1'000), 50);
  }
}

TEST(RunPace, KeepsToWorkersWhenBothWaysBecomeSlower) {
  Simulation session{microseconds(150), microseconds(100)};
  session.runs_with_workers(5'000);
  session.alone *= 2;
  session.shared *= 2;
  EXPECT_GE(session.runs_with_workers(10'000), 9'940);
}

TEST(RunPace, TriesAShortRunAloneHoweverFewStepsItShares) {
  Simulation session{microseconds(100), microseconds(120), 2};
  EXPECT_LE(session.runs_with_workers(10'000), 100);
}

TEST(RunPace, NeverTriesLongStepsAlone) {
  Simulation session{milliseconds(4), milliseconds(2)};
  EXPECT_EQ(session.runs_with_workers(10'000), 10'000);
}

TEST(RunPace, DoesNotCompareRunsOfDifferentSizes) {
  Simulation session{microseconds(300), microseconds(400)};
  session.runs_with_workers(1'000);
  for (int run = 0; run < 1'000; ++run) {
    ++session.input_bytes;
    session.runs_with_workers(1);
  }
  EXPECT_EQ(session.runs_with_workers(10), 10);
}

}  // namespace
}  // namespace ranvier::test
