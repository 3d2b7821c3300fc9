#include "backends/cpu/kernels/normalize.h"

#include "backends/cpu/kernels/weighted_sum.h"
#include "ops/fixed_point.h"

// After every ordinary header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/byte_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// Where a pass over a line is: a vector of it, and how many lanes of that are real.
struct Place {
  std::size_t at;
  std::size_t count;
};

// One row, or a vector of columns, so that each normalisation is written once for both.
template <bool columns>
class Line {
 public:
  RANVIER_INLINE Line(const FloatLines& lines, std::size_t index)
      : x(lines.x + (columns ? index : index * lines.extent)),
        y(lines.y + (columns ? index : index * lines.extent)),
        extent_(lines.extent),
        step_(columns ? lines.step : 1),
        column_(index),
        width_(columns ? std::min(lines.count - index, lanes) : lanes) {}

  [[nodiscard]] RANVIER_INLINE F32 read(const float* from, Place place) const {
    from += place.at * step_;
    return place.count == lanes ? load<F32>(from) : load_first<F32>(from, place.count);
  }

  /// The inputs `distance` further along the line, and zeros beyond its ends.
  [[nodiscard]] RANVIER_INLINE F32 read_shifted(Place place, std::ptrdiff_t distance) const {
    const std::ptrdiff_t first = static_cast<std::ptrdiff_t>(place.at) + distance;
    const std::ptrdiff_t begin = std::max<std::ptrdiff_t>(first, 0);
    const std::ptrdiff_t end = std::min<std::ptrdiff_t>(first + advance, extent_);
    if (begin >= end) return F32{};
    if (end - begin == advance) return read(x, {static_cast<std::size_t>(first), width_});
    return as<F32>(load_between(x + begin, (begin - first) * sizeof(float),
                                (end - first) * sizeof(float), U8{}));
  }

  [[nodiscard]] RANVIER_INLINE F32 read(const FloatLines::Parameter& parameter, Place place) const {
    if (!parameter.varies) return splat<F32>(*parameter.data);
    return load_first<F32>(parameter.data + (columns ? column_ : place.at), place.count);
  }

  RANVIER_INLINE void write(Place place, F32 value) const {
    if (place.count == lanes) {
      store(y + place.at * step_, value);
    } else {
      store_first(y + place.at * step_, value, place.count);
    }
  }

  /// Writes `make(place)` at each place.
  template <class Make>
  RANVIER_INLINE void fill(const Make& make) const {
    std::size_t at = 0;
    for (; at + advance <= extent_; at += advance) write({at, width_}, make(Place{at, width_}));
    if (!columns && at < extent_) write({at, extent_ - at}, make(Place{at, extent_ - at}));
  }

  /// Each lane gets `combine` of `make(place)` over its line.
  template <class Combine, class Make>
  [[nodiscard]] RANVIER_INLINE F32 fold(Combine combine, float neutral, const Make& make) const {
    const F32 total = fold_by_lane(combine, neutral, make);
    return columns ? total : splat<F32>(fold_lanes(total, combine)[0]);
  }

  /// The same, but each lane of a row has only its own share.
  template <class Combine, class Make>
  [[nodiscard]] RANVIER_INLINE F32 fold_by_lane(Combine combine, float neutral,
                                                const Make& make) const {
    // Two totals take turns, which hides half the latency without a second copy of `make`.
    F32 total = splat<F32>(neutral);
    F32 other = total;
    std::size_t at = 0;
    for (; at + advance <= extent_; at += advance) {
      const F32 next = combine(other, make(Place{at, width_}));
      other = total;
      total = next;
    }
    total = combine(total, other);
    if (!columns && at < extent_) {
      const I32 is_real = lane_positions() < static_cast<std::int32_t>(extent_ - at);
      total = is_real ? combine(total, make(Place{at, extent_ - at})) : total;
    }
    return total;
  }

  const float* x;
  float* y;

 private:
  static constexpr std::ptrdiff_t advance = columns ? 1 : lanes;

  std::size_t extent_;
  std::size_t step_;
  std::size_t column_;
  std::size_t width_;
};

// NaN may be lost, which a softmax can afford: it comes back with the sum.
struct LargestNumber {
  RANVIER_INLINE F32 operator()(F32 a, F32 b) const { return max(a, b); }
};

// For a positive beta.
template <bool logarithm, class Line>
RANVIER_INLINE void softmax(const Line& line, float beta) {
  const F32 largest = line.fold(LargestNumber{}, -std::numeric_limits<float>::infinity(),
                                [&](Place place) { return line.read(line.x, place); });
  const auto exponent = [&](Place place) { return (line.read(line.x, place) - largest) * beta; };
  if constexpr (logarithm) {
    // The 1 of the largest is kept out of the sum, where it would swamp a near-certain class's
    // loss.
    const F32 ties = line.fold(
        Add{}, 0, [&](Place place) { return exponent(place) == 0 ? splat<F32>(1) : F32{}; });
    const F32 rest = ties - 1 + line.fold(Add{}, 0, [&](Place place) {
      return exponent(place) == 0 ? F32{} : exp_of_negative(exponent(place));
    });
    const F32 sum = rest + 1;
    const F32 log_of_sum = log(sum) + (rest - (sum - 1)) / sum;
    line.fill([&](Place place) { return exponent(place) - log_of_sum; });
  } else {
    const F32 inverse = 1 / line.fold(Add{}, 0, [&](Place place) {
      const F32 power = exp_of_negative(exponent(place));
      line.write(place, power);
      return power;
    });
    line.fill([&](Place place) { return line.read(line.y, place) * inverse; });
  }
}

// A row waits for its largest element and then for its sum, so several take each pass together.
[[gnu::flatten]] void softmax_rows(const NormAttributes& attributes,
                                   const FloatLines& shared_lines) {
  constexpr std::size_t cached_floats = 2048;
  const FloatLines lines = shared_lines;
  const float beta = attributes.beta;
  const std::size_t batch = std::clamp<std::size_t>(cached_floats / lines.extent, 1, lanes);
  F32 totals[lanes]{};
  for (std::size_t first = 0; first < lines.count; first += batch) {
    const std::size_t count = std::min(lines.count - first, batch);
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      totals[row] = line.fold_by_lane(LargestNumber{}, -std::numeric_limits<float>::infinity(),
                                      [&](Place place) { return line.read(line.x, place); });
    }
    const F32 largest = fold_each(totals, LargestNumber{});
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      totals[row] = line.fold_by_lane(Add{}, 0, [&line, beta, top = largest[row]](Place place) {
        const F32 power = exp_of_negative((line.read(line.x, place) - top) * beta);
        line.write(place, power);
        return power;
      });
    }
    const F32 inverses = 1 / fold_each(totals, Add{});
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      line.fill([&line, inverse = inverses[row]](Place place) {
        return line.read(line.y, place) * inverse;
      });
    }
  }
}

template <class Line>
RANVIER_INLINE F32 squared_distance(const Line& line, F32 centre) {
  return line.fold(Add{}, 0, [&](Place place) {
    const F32 distance = line.read(line.x, place) - centre;
    return distance * distance;
  });
}

template <class Line>
RANVIER_INLINE void local_response(const Line& line, const NormAttributes& attributes) {
  const auto radius = static_cast<std::ptrdiff_t>(attributes.radius);
  line.fill([&](Place place) {
    F32 sum{};
    for (std::ptrdiff_t distance = -radius; distance <= radius; ++distance) {
      const F32 neighbour = line.read_shifted(place, distance);
      sum = multiply_add(neighbour, neighbour, sum);
    }
    const F32 base = polynomial(sum, attributes.alpha, attributes.bias);
    const F32 x = line.read(line.x, place);
    // Real models have one of these two.
    if (attributes.beta == 0.5F) return x / square_root(base);
    if (attributes.beta == 0.75F) return x / (square_root(base) * square_root(square_root(base)));
    return x * exp(log(base) * -attributes.beta);
  });
}

template <Norm norm, bool columns>
[[gnu::flatten]] void normalize(const NormAttributes& shared_attributes,
                                const FloatLines& shared_lines) {
  const NormAttributes attributes = shared_attributes;  // Copies, which no store can change.
  const FloatLines lines = shared_lines;
  for (std::size_t index = 0; index < lines.count; index += columns ? lanes : 1) {
    const Line<columns> line(lines, index);
    if constexpr (norm == Norm::softmax || norm == Norm::log_softmax) {
      softmax<norm == Norm::log_softmax>(line, attributes.beta);
    } else if constexpr (norm == Norm::l2) {
      const F32 length = square_root(squared_distance(line, F32{}));
      const F32 inverse = 1 / max(splat<F32>(attributes.epsilon), length);
      line.fill([&](Place place) { return line.read(line.x, place) * inverse; });
    } else if constexpr (norm == Norm::local_response) {
      local_response(line, attributes);
    } else if constexpr (norm == Norm::moments) {
      const auto extent = static_cast<float>(lines.extent);
      const F32 mean =
          line.fold(Add{}, 0, [&](Place place) { return line.read(line.x, place); }) / extent;
      const F32 inverse =
          1 / square_root(squared_distance(line, mean) / extent + attributes.epsilon);
      line.fill([&](Place place) {
        return multiply_add((line.read(line.x, place) - mean) * inverse,
                            line.read(lines.scale, place), line.read(lines.bias, place));
      });
    } else {
      line.fill([&](Place place) {
        return multiply_add(line.read(line.x, place) - line.read(lines.mean, place),
                            line.read(lines.scale, place), line.read(lines.bias, place));
      });
    }
  }
}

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
        for (std::size_t place = 0; place < 3; ++place) {
          const U16 entries = as<U16>(ByteLookup(bytes_[place])(gaps));
          const U32 pairs = as<U32>((entries & 0xFF) + (entries >> 8));
          sums += ((pairs & 0xFFFF) + (pairs >> 16)) << (8 * place);
        }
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

template <Norm norm, bool columns>
constexpr FloatNormKernel float_norm_row(std::string_view name) {
  return {kernel_info("f32_", name, columns ? "_columns" : "_rows"), norm, columns,
          normalize<norm, columns>};
}

constexpr std::array float_norm_rows{
    FloatNormKernel{kernel_info("f32_softmax_rows"), Norm::softmax, false, softmax_rows},
    float_norm_row<Norm::softmax, true>("softmax"),
    float_norm_row<Norm::log_softmax, false>("log_softmax"),
    float_norm_row<Norm::log_softmax, true>("log_softmax"),
    float_norm_row<Norm::l2, false>("l2_norm"),
    float_norm_row<Norm::l2, true>("l2_norm"),
    float_norm_row<Norm::local_response, false>("local_response"),
    float_norm_row<Norm::local_response, true>("local_response"),
    float_norm_row<Norm::moments, false>("moment_norm"),
    float_norm_row<Norm::moments, true>("moment_norm"),
    float_norm_row<Norm::recorded, false>("batch_norm"),
};

constexpr std::array byte_norm_rows{
    ByteNormKernel{kernel_info("u8_softmax_rows"), Norm::softmax, byte_softmax},
    ByteNormKernel{kernel_info("u8_l2_norm_rows"), Norm::l2, byte_l2},
};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatNormKernel, float_norm_rows);
RANVIER_KERNEL_ROWS(ByteNormKernel, byte_norm_rows);
