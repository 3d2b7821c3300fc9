#include <gtest/gtest.h>

#include "ranvier/profile.h"

namespace ranvier::test {
namespace {

TEST(CoreLimits, ShareIsTheTighterOfArithmeticAndMemory) {
  const CoreLimits limits{100, 400, 1000};
  StepProfile step;
  step.seconds = 2;
  step.multiply_adds = 100;
  step.bytes = 100;
  EXPECT_DOUBLE_EQ(share_of_limit(step, limits), 0.5);
  step.integer = true;
  EXPECT_DOUBLE_EQ(share_of_limit(step, limits), 0.125);
  step.bytes = 1500;
  EXPECT_DOUBLE_EQ(share_of_limit(step, limits), 0.75);
}

}  // namespace
}  // namespace ranvier::test
