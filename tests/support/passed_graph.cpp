#include "support/passed_graph.h"

#include <gmock/gmock.h>

#include "passes/passes.h"

namespace ranvier::test {

std::vector<std::string_view> operators_after_passes(TestGraph test, float tolerance) {
  const std::vector<Tensor> expected = test.run({"reference"});
  const std::vector<Tensor> actual = test.run({"cpu"});
  for (std::size_t index = 0; index < expected.size(); ++index) {
    EXPECT_EQ(actual[index].shape, expected[index].shape);
    if (expected[index].type.dtype != DataType::float32) {
      EXPECT_EQ(actual[index].bytes, expected[index].bytes);
      continue;
    }
    EXPECT_THAT(actual[index].values<float>(),
                testing::Pointwise(testing::FloatNear(tolerance), expected[index].values<float>()));
  }
  run_passes(test.graph, canonical_passes(), {});
  std::vector<std::string_view> names;
  names.reserve(test.graph.nodes.size());
  for (const Node& node : test.graph.nodes) names.push_back(node.op.name());
  return names;
}

}  // namespace ranvier::test
