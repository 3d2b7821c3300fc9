#include "backends/cpu/kernels/winograd.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/winograd_passes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These lose several times less to
// rounding than 1 and 2, and with a fused multiply-add they cost the same.
constexpr float point_a = 0.625F;
constexpr float point_b = 1.5F;
constexpr float a_squared = point_a * point_a;
constexpr float b_squared = point_b * point_b;

RANVIER_INLINE F32 add_times(F32 sum, float factor, F32 value) {
  return multiply_add(splat<F32>(factor), value, sum);
}

template <std::size_t taps>
struct FilterTransform {
  using Vector = F32;
  static constexpr std::size_t inputs = taps;
  static constexpr std::size_t outputs = winograd_points;

  RANVIER_INLINE static void apply(const F32 (&g)[inputs], F32 (&u)[outputs]) {
    u[0] = g[0] * (1 / (a_squared * b_squared));
    evaluate(g, point_a, 1 / (2 * a_squared * (a_squared - b_squared)), u[1], u[2]);
    evaluate(g, point_b, 1 / (2 * b_squared * (b_squared - a_squared)), u[3], u[4]);
    u[5] = g[taps - 1];
  }

  RANVIER_INLINE static void evaluate(const F32 (&g)[inputs], float point, float scale, F32& plus,
                                      F32& minus) {
    F32 even = g[taps - 1];
    F32 odd = g[taps - 2];
    if constexpr (taps == 5) {
      even = add_times(g[2], point * point, even);
      odd = add_times(g[1], point * point, odd);
    }
    even = add_times(g[0], point * point, even);
    plus = add_times(even, point, odd) * scale;
    minus = add_times(even, -point, odd) * scale;
  }
};

struct InputTransform {
  using Vector = F32;
  static constexpr std::size_t inputs = winograd_points;
  static constexpr std::size_t outputs = winograd_points;

  RANVIER_INLINE static void apply(const F32 (&d)[inputs], F32 (&v)[outputs]) {
    const F32 even_a = add_times(d[4], -b_squared, d[2]);
    const F32 odd_a = add_times(d[3], -b_squared, d[1]);
    const F32 even_b = add_times(d[4], -a_squared, d[2]);
    const F32 odd_b = add_times(d[3], -a_squared, d[1]);
    v[0] = add_times(even_a, -a_squared, add_times(d[2], -b_squared, d[0]));
    v[1] = add_times(even_a, point_a, odd_a);
    v[2] = add_times(even_a, -point_a, odd_a);
    v[3] = add_times(even_b, point_b, odd_b);
    v[4] = add_times(even_b, -point_b, odd_b);
    v[5] = add_times(add_times(d[5], -b_squared, d[3]), -a_squared, odd_a);
  }
};

template <std::size_t taps>
struct OutputTransform {
  using Vector = F32;
  static constexpr std::size_t inputs = winograd_points;
  static constexpr std::size_t outputs = winograd_points + 1 - taps;

  RANVIER_INLINE static void apply(const F32 (&m)[inputs], F32 (&y)[outputs]) {
    const F32 even_a = m[1] + m[2];
    const F32 odd_a = m[1] - m[2];
    const F32 even_b = m[3] + m[4];
    const F32 odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    if constexpr (outputs == 2) {
      y[1] = add_times(add_times(m[5], point_a, odd_a), point_b, odd_b);
    } else {
      y[1] = add_times(odd_a * point_a, point_b, odd_b);
      y[2] = add_times(even_a * a_squared, b_squared, even_b);
      y[3] = add_times(add_times(m[5], a_squared * point_a, odd_a), b_squared * point_b, odd_b);
    }
  }
};

void first_input(const WinogradPass& pass, const WinogradStart& /*start*/) {
  transform<InputTransform>(pass);
}

template <class Transform>
struct LastStep : PassStep<Transform> {
  RANVIER_INLINE void operator()(const WinogradPass& pass, PassBlock block) const {
    F32 outputs[Transform::outputs];
    PassStep<Transform>::compute(pass, block, outputs);
    const std::size_t at = block.column * sizeof(float);
    RANVIER_UNROLL
    for (std::size_t index = 0; index < Transform::outputs; ++index) {
      if (pass.to[index] == nullptr) break;
      F32 value = outputs[index] + load_first<F32>(finish.header + at, block.count);
      if (finish.addends[0] != nullptr) {
        value += load_first<F32>(finish.addends[index] + block.to + at, block.count);
      }
      if (finish.slopes != nullptr) {
        value = sloped(value, load_first<F32>(finish.slopes + block.column, block.count));
      }
      value = clamp(value, splat<F32>(finish.epilogue.min), splat<F32>(finish.epilogue.max));
      store_first(pass.to[index] + block.to + at, value, block.count);
    }
  }

  WinogradFinish finish;
};

template <std::size_t taps>
void transform_and_finish(const WinogradPass& pass, const WinogradFinish& finish) {
  for_each_block(pass, LastStep<OutputTransform<taps>>{{}, finish});
}

template <std::size_t taps>
constexpr FloatWinogradKernel winograd_row() {
  return {{kernel_info("f32_winograd_", taps), taps, lanes, transform<FilterTransform<taps>>,
           first_input, transform<InputTransform>, transform<OutputTransform<taps>>,
           transform_and_finish<taps>}};
}

constexpr std::array winograd_rows{winograd_row<3>(), winograd_row<5>()};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatWinogradKernel, winograd_rows);
