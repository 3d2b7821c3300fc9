// Softmax and L2 normalisation of rows of bytes.

#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "ops/fixed_point.h"

// After every ordinary header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/byte_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// As unsigned bytes, with `fill` beyond the row's end.
RANVIER_INLINE U8 read_bytes(const std::uint8_t* x, std::size_t left, std::uint8_t flip,
                             std::uint8_t fill) {
  if (left >= vector_bytes) return load<U8>(x) ^ flip;
  return load_between(x, 0, left, splat<U8>(fill ^ flip)) ^ flip;
}

// The stored output for each of `count` powers, which are followed by others up to a whole vector
// of bytes.
RANVIER_INLINE void list_probabilities(const std::int32_t* powers, std::size_t count,
                                       FixedPointMultiplier normaliser, std::uint8_t flip,
                                       std::uint8_t* outputs) {
  if (normaliser.exponent < -31) normaliser = {};  // Everything rounds to zero.
  const I32 mantissa = splat<I32>(normaliser.mantissa);
  for (std::size_t at = 0; at < count; at += vector_bytes) {
    I32 parts[4]{};
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) {
      if (part > 0 && at + part * lanes >= count) break;
      const I32 power = load<I32>(powers + at + part * lanes);
      if (normaliser.exponent < 0) [[likely]] {
        // Nothing is negative, so the last bit that is shifted out rounds.
        const I32 halves = multiply_q31(power, mantissa) >> (-normaliser.exponent - 1);
        parts[part] = halves - (halves >> 1);
      } else {
        parts[part] = multiply_exact(power, mantissa, splat<I32>(normaliser.exponent));
      }
    }
    const U8 bytes = narrow_to_bytes(parts[0], parts[1], parts[2], parts[3]) ^ flip;
    count - at >= vector_bytes ? store(outputs + at, bytes)
                               : store_bytes(outputs + at, bytes, count - at);
  }
}

// Adds up the terms of long rows by looking up each of their three bytes, where that is quick.
class TermSums {
 public:
  RANVIER_INLINE TermSums(const ops::QuantizedSoftmax& tables, std::size_t extent)
      : terms_(tables.terms.data()), uses_vectors_(vector_bytes == 64 && extent >= 48) {
    for (std::size_t gap = 0; gap < 256 && uses_vectors_; gap += vector_bytes) {
      RANVIER_UNROLL
      for (std::size_t place = 0; place < 3; ++place) {
        const auto part = [&](std::size_t index) {
          return load<I32>(terms_ + gap + index * lanes) >> (8 * place) & 0xFF;
        };
        store(bytes_[place] + gap, narrow_to_bytes(part(0), part(1), part(2), part(3)));
      }
    }
  }

  RANVIER_INLINE std::int64_t of(const std::uint8_t* x, std::size_t extent,
                                 std::uint8_t top) const {
    std::int64_t sum = 0;
    if (!uses_vectors_) {
      RANVIER_PRAGMA(GCC unroll 4)
      for (std::size_t at = 0; at < extent; ++at)
        sum += terms_[static_cast<std::uint8_t>(top - x[at])];
      return sum;
    }
    constexpr std::size_t stretch = 1 << (31 - ops::QuantizedSoftmax::sum_fraction_bits);
    for (std::size_t first = 0; first < extent; first += stretch) {
      U32 sums{};
      for (std::size_t at = first; at < std::min(first + stretch, extent); at += vector_bytes) {
        const U8 gaps = top - read_bytes(x + at, extent - at, 0, top);
        RANVIER_UNROLL
        for (std::size_t place = 0; place < 3; ++place)
          sums += partial_sums(ByteLookup(bytes_[place])(gaps)) << (8 * place);
      }
      sum += fold_lanes(sums, Add{})[0];
    }
    return sum - static_cast<std::int64_t>(-extent % vector_bytes) * terms_[0];  // For the fill.
  }

 private:
  const std::int32_t* terms_;
  bool uses_vectors_;
  std::uint8_t bytes_[3][256];  // NOLINT(*-member-init): only set where they are used
};

// A row waits for its largest element, its sum and the reciprocal of that, so several take each
// pass together.
void byte_softmax(const ByteLines& shared_lines) {
  // From this length on, it pays to work out the output for every gap.
  constexpr std::size_t long_row = 64;
  constexpr std::size_t batch = 8;
  const ByteLines lines = shared_lines;
  const std::size_t extent = lines.extent;
  const ops::QuantizedSoftmax& tables = *lines.tables;
  const TermSums term_sums(tables, extent);
  std::int32_t powers[batch][long_row]{};
  for (std::size_t first = 0; first < lines.count; first += batch) {
    const std::size_t count = std::min(lines.count - first, batch);
    std::uint8_t tops[batch];
    std::int64_t sums[batch];
    FixedPointMultiplier normalisers[batch];
    const std::uint8_t* x = lines.x + first * extent;
    for (std::size_t row = 0; row < count; ++row) {
      U8 largest{};
      for (std::size_t at = 0; at < extent; at += vector_bytes) {
        largest = max(largest, read_bytes(x + row * extent + at, extent - at, lines.x_flip, 0));
      }
      // Flipping a sign bit adds 128, so stored bytes have the same gaps, modulo 256.
      tops[row] = fold_bytes(largest, Largest{})[0] ^ lines.x_flip;
    }
    for (std::size_t row = 0; row < count; ++row) {
      sums[row] = term_sums.of(x + row * extent, extent, tops[row]);
      for (std::size_t at = 0; at < extent && extent < long_row; ++at)
        powers[row][at] =
            tables.powers[static_cast<std::uint8_t>(tops[row] - x[row * extent + at])];
    }
    for (std::size_t row = 0; row < count; ++row) normalisers[row] = tables.normaliser(sums[row]);
    for (std::size_t row = 0; row < count; ++row, x += extent) {
      std::uint8_t* const y = lines.y + (first + row) * extent;
      std::uint8_t outputs[256];
      const bool is_long = extent >= long_row;
      list_probabilities(is_long ? tables.powers.data() : powers[row], is_long ? 256 : extent,
                         normalisers[row], lines.y_flip, is_long ? outputs : y);
      if (!is_long) continue;
      const ByteLookup look_up(outputs);
      for (std::size_t at = 0; at < extent; at += vector_bytes) {
        const std::size_t bytes = std::min(extent - at, vector_bytes);
        store_bytes(y + at, look_up(tops[row] - load_bytes(x + at, bytes)), bytes);
      }
    }
  }
}

void byte_l2(const ByteLines& shared_lines) {
  const ByteLines lines = shared_lines;
  const ByteWriter writer({.zero_point = 128, .sign_flip = lines.y_flip});
  for (std::size_t row = 0; row < lines.count; ++row) {
    const std::uint8_t* x = lines.x + row * lines.extent;
    I32 values[4];
    I32 squares{};
    for (std::size_t at = 0; at < lines.extent; at += vector_bytes) {
      widen_bytes(read_bytes(x + at, lines.extent - at, lines.x_flip, lines.x_zero_point), values);
      RANVIER_UNROLL
      for (const I32 value : values) {
        squares += (value - lines.x_zero_point) * (value - lines.x_zero_point);
      }
    }
    const auto inverse = ops::fixed_point::inverse_root(fold_lanes(squares, Add{})[0]);
    // The output's scale comes in where the reference loop has it.
    const int early_bits = lines.is_signed ? 0 : 7;
    const I32 exponent = splat<I32>(inverse.exponent + 7 - early_bits);
    for (std::size_t at = 0; at < lines.extent; at += vector_bytes) {
      const std::size_t bytes = std::min(lines.extent - at, vector_bytes);
      widen_bytes(load_bytes(x + at, bytes) ^ lines.x_flip, values);
      RANVIER_UNROLL
      for (I32& value : values) {
        value = multiply_exact((value - lines.x_zero_point) << early_bits,
                               splat<I32>(inverse.mantissa), exponent);
      }
      store_bytes(lines.y + row * lines.extent + at, writer.narrow(values), bytes);
    }
  }
}

constexpr std::array byte_norm_rows{
    ByteNormKernel{kernel_info("u8_softmax_rows"), Norm::softmax, byte_softmax},
    ByteNormKernel{kernel_info("u8_l2_norm_rows"), Norm::l2, byte_l2},
};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ByteNormKernel, byte_norm_rows);
