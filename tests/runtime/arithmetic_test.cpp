#include <gmock/gmock.h>

#include <cmath>

#include "base/arithmetic.h"
#include "base/requantize.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::HasSubstr;
using Limits = std::numeric_limits<std::int32_t>;

// IEEE 754's definition, for a magnitude that is not infinity or NaN.
float binary16_value(int bits) {
  const int exponent = bits >> 10;
  const int fraction = bits & 0x3ff;
  return exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                       : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25);
}

float widened(int bits) {
  Float16 half;
  half.bits = static_cast<std::uint16_t>(bits);
  return static_cast<float>(half);
}

TEST(Float16, EveryNumberWidensExactlyAndEveryTieGoesToEven) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const float value = binary16_value(bits);
    const float midpoint = (value + binary16_value(bits + 1)) / 2;
    ASSERT_EQ(widened(bits), value);
    ASSERT_EQ(widened(bits | 0x8000), -value);
    ASSERT_EQ(Float16(value).bits, bits);
    ASSERT_EQ(Float16(-value).bits, bits | 0x8000);
    ASSERT_EQ(Float16(std::nextafter(midpoint, 0.0F)).bits, bits);
    ASSERT_EQ(Float16(midpoint).bits, bits + bits % 2);
    ASSERT_EQ(Float16(std::nextafter(midpoint, INFINITY)).bits, bits + 1);
  }
}

TEST(Float16, KeepsInfinityAndNan) {
  EXPECT_EQ(Float16(1e30F).bits, 0x7c00);
  EXPECT_EQ(Float16(-INFINITY).bits, 0xfc00);
  EXPECT_EQ(widened(0x7c00), INFINITY);
  EXPECT_TRUE(std::isnan(widened(0x7c01)));
  EXPECT_TRUE(std::isnan(widened(Float16(NAN).bits)));
}

TEST(Requantize, AMultiplierHas31SignificantBits) {
  const auto parts = [](double real) {
    const FixedPointMultiplier multiplier = FixedPointMultiplier::of(real);
    return std::pair(multiplier.mantissa, multiplier.exponent);
  };
  EXPECT_EQ(parts(1), std::pair(1 << 30, 1));
  EXPECT_EQ(parts(0.1), std::pair(1717986918, -3));
  EXPECT_EQ(parts(1 - 1e-12), std::pair(1 << 30, 1));
  EXPECT_EQ(parts(1e-12), std::pair(0, 0));
  EXPECT_EQ(parts(1e30), std::pair(Limits::max(), 30));
}

// The definition in real numbers, which long double holds exactly.
TEST(Requantize, ExactModeRoundsUpwardsAndThenAwayFromZero) {
  Random random(1);
  for (int round = 0; round < 100'000; ++round) {
    const std::int64_t bound = random.pick<std::int64_t>({40, 100'000, Limits::max()});
    const auto value = static_cast<std::int32_t>(random.between(-bound, bound));
    const FixedPointMultiplier multiplier{
        static_cast<std::int32_t>(random.one_in(2) ? 1 << 30
                                                   : random.between(1 << 30, Limits::max())),
        static_cast<std::int32_t>(random.between(random.pick({-3, -31}), 0))};
    const long double product = static_cast<long double>(value) * multiplier.mantissa / 0x1p31L;
    const long double expected =
        std::round(std::ldexp(std::floor(product + 0.5L), multiplier.exponent));
    ASSERT_EQ(multiply_exact(value, multiplier), expected)
        << value << " * " << multiplier.mantissa << " >> " << -multiplier.exponent;
  }
  EXPECT_EQ(multiply_q31(Limits::min(), Limits::min()), Limits::max());
  EXPECT_EQ(multiply_exact(-7, FixedPointMultiplier::of(300)), -2100);
}

TEST(Requantize, TheDefaultRoundsOnceToEvenAndSaturates) {
  for (int quarters = -2000; quarters <= 2000; ++quarters) {
    ASSERT_EQ(Rescale::of(0.25).apply(quarters, Rounding::nearest_even),
              std::nearbyint(quarters / 4.0));
  }
  EXPECT_EQ(round_to_even(1e20F), 1 << 22);
  EXPECT_EQ(round_to_even(-INFINITY), -(1 << 22));
  EXPECT_EQ(round_to_even(NAN), -(1 << 22));
  EXPECT_EQ(Rescale::of(1e300).apply(0, Rounding::nearest_even), 0);
}

TEST(Sizes, ThatOverflowAreErrors) {
  constexpr std::int64_t large = std::int64_t{1} << 62;
  EXPECT_EQ(checked_multiply(1 << 20, 1 << 20), std::int64_t{1} << 40);
  EXPECT_NE(error_of([] { checked_multiply(large, 2); }), "no error");
  EXPECT_NE(error_of([] { checked_add(large, large); }), "no error");
  EXPECT_THAT(error_of([] { return Shape{large, 0, large}.elements(); }), HasSubstr("2^40"));
  EXPECT_EQ((Shape{5, 0, 7}.elements()), 0);
  EXPECT_EQ(Shape{}.elements(), 1);
}

}  // namespace
}  // namespace ranvier::test
