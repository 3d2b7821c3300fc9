#include "backends/cpu/kernels/unary.h"

#include <cmath>
#include <utility>

#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/gelu.h"
#include "backends/cpu/kernels/loops/sinusoid.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

using UnaryFunction = ops::Unary::Function;
using UnaryForm = FloatUnaryKernel::Form;

template <UnaryFunction function>
RANVIER_INLINE F32 apply_unary(const ops::Unary& op, F32 x) {
  switch (function) {
    case UnaryFunction::clamp:
      return clamp(x, splat<F32>(op.bounds.min), splat<F32>(op.bounds.max));
    case UnaryFunction::leaky_relu:
      return x < 0 ? x * op.alpha : x;
    case UnaryFunction::elu:
      return x < 0 ? expm1_up_to_one(x) * op.alpha : x;
    case UnaryFunction::logistic:
      return logistic(x);
    case UnaryFunction::tanh:
      return tanh(x);
    case UnaryFunction::hard_swish:
      return x * (clamp(x + 3, F32{}, splat<F32>(6)) * (1.0F / 6));
    case UnaryFunction::gelu: {
      F32 one[]{x};
      gelu(one);
      return one[0];
    }
    case UnaryFunction::gelu_tanh:
      return times_logistic(x, x * polynomial(x * x, 1.59576912F * 0.044715F, 1.59576912F));
    case UnaryFunction::erf:
      return erf(x);
    case UnaryFunction::abs:
      return magnitude(x);
    case UnaryFunction::neg:
      return -x;
    case UnaryFunction::sign:
      return magnitude(x) > 0 ? with_sign_of(splat<F32>(1), x) : x;
    case UnaryFunction::square:
      return x * x;
    case UnaryFunction::sqrt:
      return square_root(x);
    case UnaryFunction::rsqrt:
      return 1 / square_root(x);
    case UnaryFunction::exp:
      return any_beyond(x, 87) ? exp(x) : exp_within_range(x);
    case UnaryFunction::log:
      return log(x);
    case UnaryFunction::expm1:
      return expm1(x);
    case UnaryFunction::log1p:
      return log1p(x);
    case UnaryFunction::softplus:
      return softplus(x);
    case UnaryFunction::atan:
      return atan(x);
    case UnaryFunction::asin:
    case UnaryFunction::acos:
      return arc < function == UnaryFunction::acos > (x);
    case UnaryFunction::floor:
      return floor_to_whole(x);
    case UnaryFunction::ceil:
      return -floor_to_whole(-x);
    default:
      return round_to_whole(x);
  }
}

// Calls `map(vector)` on whole vectors, and then on what is left.
template <class Vector, class Map>
RANVIER_INLINE void map_vectors(const ElementOf<Vector>* x, ElementOf<Vector>* y, std::size_t count,
                                const Map& map) {
  constexpr std::size_t step = vector_bytes / sizeof(*x);
  std::size_t at = 0;
  for (; at + step <= count; at += step) store(y + at, map(load<Vector>(x + at)));
  if (at < count) store_first(y + at, map(load_first<Vector>(x + at, count - at)), count - at);
}

template <UnaryFunction function, UnaryForm form>
struct FloatMap {
  static_assert(form != UnaryForm::times_input || function == UnaryFunction::logistic);

  ops::Unary op;  // A copy, which no store can change.

  RANVIER_INLINE F32 operator()(F32 x) const {
    if constexpr (form == UnaryForm::mish) return x * mish_gate(x);
    if constexpr (form == UnaryForm::times_input) return times_logistic(x, x);
    return apply_unary<function>(op, x);
  }
};

template <UnaryFunction function, UnaryForm form>
void map_floats(const ops::Unary& op, const float* x, float* y, std::size_t count) {
  if constexpr (function == UnaryFunction::gelu) {
    constexpr std::size_t together = gelus_together;
    for (; count >= together * lanes; count -= together * lanes) {
      F32 some[together];
      RANVIER_UNROLL
      for (F32& vector : some) vector = load<F32>(std::exchange(x, x + lanes));
      gelu(some);
      RANVIER_UNROLL
      for (const F32 vector : some) store(std::exchange(y, y + lanes), vector);
    }
  }
  map_vectors<F32>(x, y, count, FloatMap<function, form>{op});
}

struct ClampMap {
  ByteClamp bounds;

  RANVIER_INLINE U8 operator()(U8 x) const {
    return clamp<U8>(x ^ bounds.x_flip, splat<U8>(bounds.low), splat<U8>(bounds.high)) ^
           bounds.y_flip;
  }
};

void clamp_bytes(const ByteClamp& bounds, const std::uint8_t* x, std::uint8_t* y,
                 std::size_t count) {
  map_vectors<U8>(x, y, count, ClampMap{bounds});
}

template <UnaryFunction function, UnaryForm form = UnaryForm::plain>
constexpr FloatUnaryKernel unary_row(std::string_view name) {
  return {kernel_info("f32_", name), function, map_floats<function, form>, form};
}

constexpr std::array unary_rows{
    unary_row<UnaryFunction::clamp>("clamp"),
    unary_row<UnaryFunction::leaky_relu>("leaky_relu"),
    unary_row<UnaryFunction::elu>("elu"),
    unary_row<UnaryFunction::logistic>("logistic"),
    unary_row<UnaryFunction::logistic, UnaryForm::times_input>("swish"),
    unary_row<UnaryFunction::tanh>("tanh"),
    unary_row<UnaryFunction::hard_swish>("hard_swish"),
    unary_row<UnaryFunction::gelu>("gelu"),
    unary_row<UnaryFunction::gelu_tanh>("gelu_tanh"),
    unary_row<UnaryFunction::erf>("erf"),
    unary_row<UnaryFunction::abs>("abs"),
    unary_row<UnaryFunction::neg>("neg"),
    unary_row<UnaryFunction::sign>("sign"),
    unary_row<UnaryFunction::square>("square"),
    unary_row<UnaryFunction::sqrt>("sqrt"),
    unary_row<UnaryFunction::rsqrt>("rsqrt"),
    unary_row<UnaryFunction::exp>("exp"),
    unary_row<UnaryFunction::log>("log"),
    unary_row<UnaryFunction::expm1>("expm1"),
    unary_row<UnaryFunction::log1p>("log1p"),
    unary_row<UnaryFunction::softplus>("softplus"),
    unary_row<UnaryFunction::softplus, UnaryForm::mish>("mish"),
    unary_row<UnaryFunction::asin>("asin"),
    unary_row<UnaryFunction::acos>("acos"),
    unary_row<UnaryFunction::atan>("atan"),
    FloatUnaryKernel{kernel_info("f32_sin"), UnaryFunction::sin, map_sinusoids<false>},
    FloatUnaryKernel{kernel_info("f32_cos"), UnaryFunction::cos, map_sinusoids<true>},
    unary_row<UnaryFunction::floor>("floor"),
    unary_row<UnaryFunction::ceil>("ceil"),
    unary_row<UnaryFunction::round>("round"),
};

constexpr std::array clamp_rows{ByteClampKernel{kernel_info("u8_clamp"), clamp_bytes}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatUnaryKernel, unary_rows);
RANVIER_KERNEL_ROWS(ByteClampKernel, clamp_rows);
