#include "backends/cpu/kernels/dynamic_quantize.h"

#include "base/requantize.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/quick_quotients.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// The largest float has the largest bits as a signed integer, and the most negative one as an
// unsigned integer. Unlike a comparison of floats, that loses no NaN.
FloatRange scan_range(const float* x, std::size_t count) {
  I32 high{};
  U32 low = splat<U32>(0x80000000U);
  const auto take = [&](U32 bits) {
    high = max(high, as<I32>(bits));
    low = max(low, bits);
  };
  for (; count >= lanes; count -= lanes, x += lanes) take(load<U32>(x));
  if (count != 0) take(load_first<U32>(x, count));
  return {as<F32>(fold_lanes(low, [](U32 a, U32 b) { return max(a, b); }))[0],
          as<F32>(fold_lanes(high, [](I32 a, I32 b) { return max(a, b); }))[0]};
}

template <class Round>
RANVIER_INLINE void round_to_bytes(const float* x, std::size_t count, std::uint8_t* y,
                                   Round round) {
  I32 q[4];
  for (; count >= vector_bytes; count -= vector_bytes, x += vector_bytes, y += vector_bytes) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < 4; ++v) q[v] = round(load<F32>(x + v * lanes));
    store(y, narrow_to_bytes(q[0], q[1], q[2], q[3]));
  }
  for (std::size_t at = 0; at < count; at += lanes) {
    const std::size_t part = std::min(count - at, lanes);
    q[0] = round(load_first<F32>(x + at, part));
    store_bytes<lanes>(y + at, narrow_to_bytes(q[0], q[0], q[0], q[0]), part);
  }
}

void quantize_by_scale(const float* x, std::size_t count, float scale, std::int32_t zero_point,
                       std::uint8_t* y) {
  if (!(scale <= std::numeric_limits<float>::max())) {
    std::memset(y, 0, count);
    return;
  }
  constexpr std::size_t block = 256;
  const QuickQuotients quotients(scale, zero_point);
  for (std::size_t at = 0; at < count; at += block) {
    const std::size_t part = std::min(count - at, block);
    I32 doubts{};
    round_to_bytes(x + at, part, y + at, [&](F32 value) { return quotients(value, doubts); });
    if (!any_lane(doubts)) continue;
    round_to_bytes(x + at, part, y + at,
                   [&](F32 value) { return round_to_int(value / scale) + zero_point; });
  }
}

constexpr std::array dynamic_quantize_rows{
    DynamicQuantizeKernel{kernel_info("dynamic_quantize"), scan_range, quantize_by_scale}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(DynamicQuantizeKernel, dynamic_quantize_rows);
