#include <gmock/gmock.h>

#include <algorithm>

#include "ops/dynamic.h"
#include "ops/matmul.h"
#include "ops/reshape.h"
#include "ops/split.h"
#include "support/passed_graph.h"

namespace ranvier::test {
namespace {

struct UnrolledLayer {
  Shape x{3, 2, 8};
  std::int64_t axis = 0;
  bool is_dynamic = false;
  bool is_split = false;  // And squeezed, as in ONNX.
  // What sets the last step apart.
  bool has_own_weights = false;
  bool has_own_bias = false;
  bool has_activation = false;
  bool is_output = false;
};

std::ptrdiff_t products_left_of(const UnrolledLayer& layer) {
  Random random(3);
  TestGraph test;
  const ValueId x = test.input(random.tensor({}, layer.x));
  test.graph.values[x].shape = layer.x;
  const auto new_weights = [&] {
    const TensorType type =
        layer.is_dynamic ? TensorType{DataType::int8, {{0.01F}, {0}}} : TensorType{};
    return test.constant(random.tensor(type, {5, 8}));
  };
  ValueId weights = new_weights();
  ValueId bias = test.constant(random.tensor({}, {5}));
  std::vector<ValueId> pieces(static_cast<std::size_t>(layer.x[layer.axis]));
  for (ValueId& step : pieces) step = test.graph.add_value({});
  if (layer.is_split) {
    const ValueId axis = test.constant(Tensor::of({1}, std::vector{layer.axis}));
    test.graph.nodes.push_back({ops::Split{pieces.size()}, {x, axis}, pieces, "steps"});
    for (ValueId& step : pieces) step = test.node(ops::Squeeze{}, {step, axis}, {});
  } else {
    test.graph.nodes.push_back({ops::Unstack{layer.axis, pieces.size()}, {x}, pieces, "steps"});
  }
  for (const ValueId step : pieces) {
    const bool is_last = step == pieces.back();
    if (is_last && layer.has_own_weights) weights = new_weights();
    if (is_last && layer.has_own_bias) bias = test.constant(random.tensor({}, {5}));
    if (is_last && layer.is_output) test.output(step);
    const ops::DynamicMatMul product{
        true, true, is_last && layer.has_activation ? ops::Activation{0, 1} : ops::Activation{}};
    test.output(test.node(layer.is_dynamic ? Operator(product) : Operator(product.plain()),
                          {step, weights, bias}, {}));
  }
  return std::ranges::count(operators_after_passes(test),
                            layer.is_dynamic ? "DynamicMatMul" : "MatMul");
}

TEST(UnrolledProducts, BecomeOne) {
  EXPECT_EQ(products_left_of({}), 1);
  EXPECT_EQ(products_left_of({.axis = 1}), 1);
  EXPECT_EQ(products_left_of({.is_dynamic = true}), 1);
  EXPECT_EQ(products_left_of({.is_split = true}), 1);
  EXPECT_EQ(products_left_of({.axis = 1, .is_split = true}), 1);
}

TEST(UnrolledProducts, StayApartIfOneDiffersOrTheRowsWouldChange) {
  EXPECT_EQ(products_left_of({.has_own_weights = true}), 3);
  EXPECT_EQ(products_left_of({.has_own_bias = true}), 3);
  EXPECT_EQ(products_left_of({.has_activation = true}), 3);
  EXPECT_EQ(products_left_of({.is_output = true}), 3);
  EXPECT_EQ(products_left_of({.x = {3, 2, 4}}), 3);
  EXPECT_EQ(products_left_of({.x = {2, 8, 8}, .axis = 2}), 8);
}

}  // namespace
}  // namespace ranvier::test
