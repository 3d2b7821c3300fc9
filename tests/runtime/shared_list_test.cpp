#include "base/shared_list.h"

#include <gmock/gmock.h>

namespace ranvier::test {
namespace {

TEST(SharedList, AnEditLeavesTheCopiesAlone) {
  const SharedList<int> original{1, 2};
  SharedList<int> copy = original;
  EXPECT_EQ(copy.begin(), original.begin());
  copy.edit().push_back(3);
  EXPECT_THAT(original.to_vector(), testing::ElementsAre(1, 2));
  EXPECT_THAT(copy.to_vector(), testing::ElementsAre(1, 2, 3));
  EXPECT_FALSE(copy == original);
}

TEST(SharedList, AnEmptiedListEqualsANewOne) {
  SharedList<int> list{1};
  list.edit().clear();
  EXPECT_TRUE(list.empty());
  EXPECT_EQ(list, SharedList<int>());
}

}  // namespace
}  // namespace ranvier::test
