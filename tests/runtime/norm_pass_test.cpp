#include <gmock/gmock.h>

#include "ops/binary.h"
#include "ops/reduce.h"
#include "ops/unary.h"
#include "support/passed_graph.h"

namespace ranvier::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

enum class NormForm : std::uint8_t {
  divided,     // (x - mean) / root * scale + bias, as PyTorch's are written
  factored,    // (x - mean) * f + bias, with f = rsqrt * scale
  multiplied,  // x * f + (bias - mean * f)
  reciprocal,  // The same, with 1 / root
  mirrored,    // (mean - x) * f + bias, which is no normalisation
  lopsided,    // x * f + (bias - mean * rsqrt), nor is this
};

struct SpelledNorm {
  NormForm form = NormForm::multiplied;
  Shape x{2, 5, 20};
  std::vector<int> axes{-1};
  Shape parameters{20};
  std::vector<int> variance_axes = axes;
  ops::Activation activation{};
};

std::vector<std::string_view> operators_of_norm(const SpelledNorm& spelling) {
  using enum ops::Binary::Function;
  using enum ops::Unary::Function;
  Random random(2);
  TestGraph test;
  const auto of = [&](ops::Binary::Function function, ValueId a, ValueId b) {
    return test.node(ops::Binary{function}, {a, b}, {});
  };
  const auto map = [&](ops::Unary::Function function, ValueId a) {
    return test.node(ops::Unary{function}, {a}, {});
  };
  const auto mean_of = [&](ValueId a, const std::vector<int>& axes) {
    return test.node(ops::Reduce{.keep_axes = true},
                     {a, test.constant(Tensor::of({std::ssize(axes)}, axes))}, {});
  };
  const auto number = [&](float value) {
    return test.constant(Tensor::of({}, std::vector{value}));
  };
  const NormForm form = spelling.form;
  const ValueId x = test.input(random.tensor({}, spelling.x));
  test.graph.values[x].shape = spelling.x;
  const ValueId scale = test.constant(random.tensor({}, spelling.parameters));
  ValueId bias = test.constant(random.tensor({}, spelling.parameters));
  const ValueId mean = mean_of(x, spelling.axes);
  const ValueId centred = form == NormForm::mirrored ? of(sub, mean, x) : of(sub, x, mean);
  const ValueId squares = form == NormForm::divided    ? of(pow, centred, number(2))
                          : form == NormForm::factored ? map(square, centred)
                          : form == NormForm::mirrored ? of(mul, centred, centred)
                                                       : of(squared_difference, x, mean);
  const ValueId sum = of(add, mean_of(squares, spelling.variance_axes), number(0.01F));
  ValueId y = no_value;
  if (form == NormForm::divided) {
    y = of(mul, scale, of(div, centred, map(sqrt, sum)));
  } else {
    const ValueId inverse =
        form == NormForm::reciprocal ? of(div, number(1), map(sqrt, sum)) : map(rsqrt, sum);
    const ValueId factor = of(mul, inverse, scale);
    const bool is_centred = form == NormForm::factored || form == NormForm::mirrored;
    y = of(mul, is_centred ? centred : x, factor);
    if (!is_centred)
      bias = of(sub, bias, of(mul, mean, form == NormForm::lopsided ? inverse : factor));
  }
  test.output(test.node(ops::Binary{add, spelling.activation}, {y, bias}, {}));
  return operators_after_passes(test);
}

TEST(NormPass, EverySpellingOfEveryKindIsOneOperator) {
  for (const NormForm form :
       {NormForm::divided, NormForm::factored, NormForm::multiplied, NormForm::reciprocal}) {
    for (const SpelledNorm& spelling : std::vector<SpelledNorm>{
             {form},
             {form, {2, 5, 20}, {2}, {}},
             {form, {2, 5, 6}, {1, 2}, {5, 6}},
             {form, {2, 5, 20}, {2, 1}, {1, 1, 20}},
             {form, {2, 4, 5, 6}, {1, 2}, {6}},
             {form, {2, 4, 5, 6}, {1}, {5, 6}},
             {form, {2, 4, 5, 3, 4}, {1, 2, 4}, {1, 1, 1, 3, 4}},
             {form, {2, 4, 5, 3, 1}, {1, 2, -1}, {3, 1}},
         }) {
      EXPECT_THAT(operators_of_norm(spelling), ElementsAre("MomentNorm"))
          << static_cast<int>(form) << testing::PrintToString(spelling.axes);
    }
  }
}

TEST(NormPass, KeepsTheActivationOfTheLastSum) {
  EXPECT_THAT(operators_of_norm({.activation = {0, 0.5F}}), ElementsAre("MomentNorm", "Unary"));
}

TEST(NormPass, LeavesParametersThatLieAnotherWayOrStretchTheResult) {
  for (const Shape& parameters : {Shape{5, 1}, Shape{3, 1, 1, 20}, Shape{1, 1, 1, 1}}) {
    EXPECT_THAT(operators_of_norm({.form = NormForm::divided, .parameters = parameters}),
                ElementsAre("MomentNorm", "Binary", "Binary"));
    EXPECT_THAT(operators_of_norm({.parameters = parameters}), Contains("Reduce"));
  }
}

TEST(NormPass, OtherArithmeticIsLeftAlone) {
  for (const SpelledNorm& spelling : std::vector<SpelledNorm>{
           {.form = NormForm::mirrored},
           {.form = NormForm::lopsided},
           {.variance_axes = {1}},
           {.x = {2, 3, 4, 20}, .axes = {0, 2}},
       }) {
    EXPECT_THAT(operators_of_norm(spelling), Contains("Reduce"));
  }
}

}  // namespace
}  // namespace ranvier::test
