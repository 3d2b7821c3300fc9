#include "base/shared_list.h"

#include <gmock/gmock.h>

#include <limits>

#include "base/error.h"
#include "base/tensor_type.h"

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

TEST(Scales, AWrongOneIsFoundWhereverItLies) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (std::size_t place = 0; place < 11; ++place) {
    TensorType type{DataType::int8, {std::vector(11, 0.5F), std::vector(11, 0)}};
    type.quantization.scales.edit()[place] = 3;
    EXPECT_EQ(type.quantization.largest_scale(), 3);
    EXPECT_NO_THROW(check_quantization(type));
    for (const float wrong : {0.0F, -1.0F, infinity, std::numeric_limits<float>::quiet_NaN()}) {
      type.quantization.scales.edit()[place] = wrong;
      EXPECT_THROW(check_quantization(type), Error) << wrong << " at " << place;
    }
    type.quantization.scales.edit()[place] = 1;
    type.quantization.zero_points.edit()[place] = 128;
    EXPECT_THROW(check_quantization(type), Error) << place;
  }
}

}  // namespace
}  // namespace ranvier::test
