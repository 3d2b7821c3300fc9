#include "backends/cpu/kernels/winograd.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/requantizer.h"
#include "backends/cpu/kernels/loops/winograd_passes.h"

// The polynomials are evaluated at 0, +-1, +-2 and infinity, with every fraction multiplied out, so
// each axis makes the sums 24 times too large. The vectors are unsigned, so that they may wrap.

namespace ranvier::cpu::RANVIER_SET {
namespace {

// Each axis multiplies a weight by up to 7, so after both, nine bits have become fifteen.
struct FilterTransform {
  using Vector = U16;
  static constexpr std::size_t inputs = 3;
  static constexpr std::size_t outputs = winograd_points;

  RANVIER_INLINE static void apply(const U16 (&g)[inputs], U16 (&u)[outputs]) {
    u[0] = 6 * g[0];
    u[1] = -(g[0] + g[2]) - g[1];
    u[2] = -(g[0] + g[2]) + g[1];
    u[3] = g[0] + 4 * g[2] + 2 * g[1];
    u[4] = g[0] + 4 * g[2] - 2 * g[1];
    u[5] = 6 * g[2];
  }
};

// Each axis multiplies an input by up to 10, and 100 * 255 still fits int16.
struct InputTransform {
  using Vector = U16;
  static constexpr std::size_t inputs = winograd_points;
  static constexpr std::size_t outputs = winograd_points;

  RANVIER_INLINE static void apply(const U16 (&d)[inputs], U16 (&v)[outputs]) {
    const U16 even_1 = d[4] - 4 * d[2];
    const U16 odd_1 = d[3] - 4 * d[1];
    const U16 even_2 = d[4] - d[2];
    const U16 odd_2 = d[3] - d[1];
    v[0] = 4 * (d[0] - d[2]) + even_2;
    v[1] = even_1 + odd_1;
    v[2] = even_1 - odd_1;
    v[3] = even_2 + 2 * odd_2;
    v[4] = even_2 - 2 * odd_2;
    v[5] = d[5] - d[3] - 4 * odd_2;
  }
};

// Its factors of 4 would not have fitted the filter.
struct OutputTransform {
  using Vector = U32;
  static constexpr std::size_t inputs = winograd_points;
  static constexpr std::size_t outputs = 4;

  RANVIER_INLINE static void apply(const U32 (&m)[inputs], U32 (&y)[outputs]) {
    const U32 even_1 = 4 * (m[1] + m[2]);
    const U32 odd_1 = 4 * (m[1] - m[2]);
    const U32 even_2 = m[3] + m[4];
    const U32 odd_2 = m[3] - m[4];
    y[0] = m[0] + even_1 + even_2;
    y[1] = odd_1 + 2 * odd_2;
    y[2] = even_1 + 4 * even_2;
    y[3] = odd_1 + 8 * odd_2 + 4 * m[5];
  }
};

RANVIER_INLINE I16 load_bytes_as_int16(const std::byte* from) {
#if defined(RANVIER_AVX2_SET)
  return as<I16>(_mm256_cvtepi8_epi16(load<__m128i>(from)));  // g++ would widen each half.
#else
  using Bytes [[gnu::vector_size(vector_bytes / 2)]] = std::int8_t;
  return __builtin_convertvector(load<Bytes>(from), I16);
#endif
}

template <std::size_t point>
void filter_point(const WinogradPass& pass) {
  const std::byte* const taps[] = {pass.from[0], pass.from[1], pass.from[2]};
  std::byte* const to = pass.to[0];
  for (std::size_t at = 0, end = pass.width; at < end; at += vector_bytes / 2) {
    U16 g[FilterTransform::inputs];
    RANVIER_UNROLL
    for (std::size_t tap = 0; tap < FilterTransform::inputs; ++tap)
      g[tap] = as<U16>(load_bytes_as_int16(taps[tap] + at));
    U16 u[winograd_points];
    FilterTransform::apply(g, u);
    store(to + 2 * at, u[point]);
  }
}

void filter_bytes(const WinogradPass& pass, std::int64_t point) {
  static constexpr std::array loops{filter_point<0>, filter_point<1>, filter_point<2>,
                                    filter_point<3>, filter_point<4>, filter_point<5>};
  loops[static_cast<std::size_t>(point)](pass);
}

// Widens the bytes first, and takes their zero point off.
struct FirstStep : PassStep<InputTransform> {
  RANVIER_INLINE void operator()(const WinogradPass& pass, PassBlock block) const {
    U16 inputs[winograd_points];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < winograd_points; ++index) {
      const U8 loaded = load_bytes(pass.from[index] + block.from + block.column, block.count);
      const U16 wide = widen_low_half(loaded, std::make_index_sequence<vector_bytes / 8>{});
      inputs[index] = (wide ^ start.sign_flip) - start.zero_point;
    }
    U16 outputs[winograd_points];
    InputTransform::apply(inputs, outputs);
    write(pass, block, outputs);
  }

  // A zip stays within 16 bytes, so each such segment is given its own eight first.
  template <std::size_t... index>
  RANVIER_INLINE static U16 widen_low_half(U8 bytes, std::index_sequence<index...> /*eights*/) {
    const U64 spread = __builtin_shufflevector(as<U64>(bytes), as<U64>(bytes), (index / 2)...);
    return as<U16>(zip_low(as<U8>(spread), U8{}));
  }

  WinogradStart start;
};

void start_and_transform(const WinogradPass& pass, const WinogradStart& start) {
  for_each_block(pass, FirstStep{{}, start});
}

// 24 is 3 times 8. An odd factor has an inverse among numbers that wrap, and a shift removes the
// rest, at the price of three bits for each axis.
struct LastStep {
  static constexpr std::size_t columns = 4 * lanes;
  static constexpr std::uint32_t third = 0xAAAAAAAB;

  RANVIER_INLINE void operator()(const WinogradPass& pass, PassBlock block) const {
    auto column = static_cast<std::uint32_t>(block.column);
    if (column >= finish.period) column %= finish.period;
    const std::byte* const header = finish.header + column * lane_bytes;
    const std::uint32_t inverse = finish.axes == 2 ? third * third : third;
    I32 sums[OutputTransform::outputs][4];
    for (std::size_t v = 0; v < 4; ++v) {
      const std::size_t done = std::min(v * lanes, block.count);
      U32 scaled[OutputTransform::outputs];
      PassStep<OutputTransform>::compute(
          pass, {block.from, block.to, block.column + done, std::min(block.count - done, lanes)},
          scaled);
      RANVIER_UNROLL
      for (std::size_t line = 0; line < OutputTransform::outputs; ++line) {
        sums[line][v] = add_wrapping(as<I32>(scaled[line] * inverse) >> (3 * finish.axes),
                                     load<I32>(header + v * vector_bytes));
      }
    }
    for (std::size_t line = 0; line < OutputTransform::outputs && pass.to[line] != nullptr;
         ++line) {
      const U8 bytes =
          requantize(finish.epilogue, header, finish.header_row_bytes, sums[line]).bytes[0];
      store_bytes(pass.to[line] + block.to + block.column, gather_quarters(bytes), block.count);
    }
  }

  WinogradFinish finish;
};

void transform_and_finish(const WinogradPass& pass, const WinogradFinish& finish) {
  // It is long, and narrow vectors gain little from a second copy for whole blocks.
  for_each_block<(vector_bytes > 16 || is_arm(set_isa))>(pass, LastStep{finish});
}

constexpr std::array rows{IntegerWinogradKernel{
    {kernel_info("q8_winograd_3"), 3, lanes, transform<FilterTransform>, start_and_transform,
     transform<InputTransform>, transform<OutputTransform>, transform_and_finish, filter_bytes}}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(IntegerWinogradKernel, rows);
