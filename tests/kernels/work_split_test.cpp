#include "backends/cpu/work_split.h"

#include <gtest/gtest.h>

namespace ranvier::test {
namespace {

using cpu::WorkSplit;

TEST(WorkSplit, CoversTheItemsInWholeGrainsAndTheFirstRangeIsLongest) {
  for (const std::int64_t grain : {1, 3, 16}) {
    for (std::int64_t items = 1; items < 100; ++items) {
      for (std::int64_t wanted = 1; wanted < 12; ++wanted) {
        const WorkSplit split(items, wanted, grain);
        ASSERT_LE(split.ranges(), wanted);
        ASSERT_EQ(split.begin(0), 0);
        ASSERT_EQ(split.end(split.ranges() - 1), items);
        for (std::int64_t range = 0; range < split.ranges(); ++range) {
          ASSERT_EQ(split.begin(range) % grain, 0);
          ASSERT_GT(split.end(range), split.begin(range));
          ASSERT_LE(split.end(range) - split.begin(range), split.longest());
        }
      }
    }
  }
}

TEST(WorkSplit, OnlyLongWorkMakesSeveralTasksForEachThread) {
  EXPECT_EQ(cpu::task_count(1e9, 1), 1);
  EXPECT_EQ(cpu::task_count(1e3, 4), 1);
  EXPECT_EQ(cpu::task_count(2e4, 4), 3);
  EXPECT_EQ(cpu::task_count(2e5, 4), 4);
  EXPECT_EQ(cpu::task_count(1e9, 4), 16);
}

TEST(WorkSplit, HalfOfTheRangesHaveHalfOfTheItems) {
  for (std::int64_t items = 8; items < 100; ++items) {
    for (const std::int64_t ranges : {2, 4, 6, 8})
      EXPECT_EQ(WorkSplit(items, ranges).begin(ranges / 2), (items + 1) / 2);
  }
}

}  // namespace
}  // namespace ranvier::test
