#include "backends/cpu/kernels/normalize.h"

#include "backends/cpu/kernels/weighted_sum.h"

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
        Add{}, 0, [&](Place place) { return exponent(place) == 0 ? selectable(1) : F32{}; });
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

constexpr std::size_t cached_floats = 2048;

RANVIER_INLINE std::size_t rows_together(const FloatLines& lines) {
  return std::clamp<std::size_t>(cached_floats / lines.extent, 1, lanes);
}

// A row waits for its largest element and then for its sum, so several take each pass together.
[[gnu::flatten]] void softmax_rows(const NormAttributes& attributes,
                                   const FloatLines& shared_lines) {
  const FloatLines lines = shared_lines;
  const float beta = attributes.beta;
  const std::size_t batch = rows_together(lines);
  F32 totals[lanes]{};
  // In place, each row's loads would wait for the last store of the row before.
  alignas(vector_bytes) float waiting[cached_floats + lanes * lanes];
  const std::size_t padded = (lines.extent + lanes - 1) / lanes * lanes;
  const auto powers_of = [&](const Line<false>& line, std::size_t row) {
    return batch > 1 ? waiting + row * padded : line.y;
  };
  for (std::size_t first = 0; first < lines.count; first += batch) {
    const std::size_t count = std::min(lines.count - first, batch);
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      totals[row] = line.fold_by_lane(LargestNumber{}, -std::numeric_limits<float>::infinity(),
                                      [&](Place place) { return line.read(line.x, place); });
    }
    const F32 largest = fold_each(totals, LargestNumber{});
    for (std::size_t row = 0; row < count; ++row) {
      Line<false> line(lines, first + row);
      line.y = powers_of(line, row);
      totals[row] = line.fold_by_lane(Add{}, 0, [&line, beta, top = largest[row]](Place place) {
        const F32 power = exp_of_negative((line.read(line.x, place) - top) * beta);
        line.write(place, power);
        return power;
      });
    }
    const F32 inverses = 1 / fold_each(totals, Add{});
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      line.fill([&line, powers = powers_of(line, row), inverse = inverses[row]](Place place) {
        return line.read(powers, place) * inverse;
      });
    }
  }
}

template <class Line>
RANVIER_INLINE F32 mean_of(const Line& line, std::size_t extent) {
  return line.fold(Add{}, 0, [&](Place place) { return line.read(line.x, place); }) /
         static_cast<float>(extent);
}

template <class Line>
RANVIER_INLINE F32 squared_distance(const Line& line, F32 centre) {
  return line.fold(Add{}, 0, [&](Place place) {
    const F32 distance = line.read(line.x, place) - centre;
    return distance * distance;
  });
}

[[gnu::flatten]] void measure_columns(const FloatLines& shared_lines) {
  const FloatLines lines = shared_lines;
  for (std::size_t index = 0; index < lines.count; index += lanes) {
    const Line<true> line(lines, index);
    const std::size_t width = std::min(lines.count - index, lanes);
    const F32 mean = mean_of(line, lines.extent);
    line.write({0, width}, mean);
    line.write({1, width}, squared_distance(line, mean));
  }
}

// Calls `use` with each place in a row.
template <class Use>
RANVIER_INLINE void for_each_place(std::size_t extent, const Use& use) {
  std::size_t at = 0;
  for (; !has_masks && at + lanes <= extent; at += lanes) use(Place{at, lanes});
  for (; at < extent; at += lanes) use(Place{at, std::min(extent - at, lanes)});
}

// A short row would not repay the start of a loop, so each pass goes down a batch of them.
[[gnu::flatten, gnu::noinline]] void moments_of_short_rows(float epsilon,
                                                           const FloatLines& shared_lines) {
  const FloatLines lines = shared_lines;
  const auto extent = static_cast<float>(lines.extent);
  for (std::size_t first = 0; first < lines.count; first += lanes) {
    const std::size_t count = std::min(lines.count - first, lanes);
    const Line<false> top(lines, first);
    const auto sum_rows = [&](const auto& term) {
      F32 totals[lanes]{};
      for_each_place(lines.extent, [&](Place place) {
        const float* x = top.x + place.at;
        RANVIER_UNROLL
        for (std::size_t row = 0; row < lanes; ++row) {
          if (row >= count) break;
          totals[row] += term(load_first<F32>(x, place.count), row, place);
          if (row + 1 < count) x += lines.extent;
        }
      });
      return fold_each(totals, Add{});
    };
    float means[lanes];
    float inverses[lanes];
    store(means, sum_rows([](F32 x, std::size_t, Place) { return x; }) / extent);
    const F32 squares = sum_rows([&](F32 x, std::size_t row, Place place) {
      const F32 distance =
          lane_positions() < static_cast<std::int32_t>(place.count) ? x - means[row] : F32{};
      return distance * distance;
    });
    store(inverses, 1 / square_root(squares / extent + epsilon));
    for_each_place(lines.extent, [&](Place place) {
      const F32 scale = top.read(lines.scale, place);
      const F32 bias = top.read(lines.bias, place);
      for (std::size_t row = 0, at = place.at; row < count; ++row, at += lines.extent) {
        const F32 centred = load_first<F32>(top.x + at, place.count) - means[row];
        store_first(top.y + at, multiply_add(centred * inverses[row], scale, bias), place.count);
      }
    });
  }
}

// Rows go together as in `softmax_rows`, so that each division and root serves many.
[[gnu::flatten]] void moments_of_rows(const NormAttributes& attributes,
                                      const FloatLines& shared_lines) {
  if (vector_bytes > 16 && shared_lines.extent <= 256)
    return moments_of_short_rows(attributes.epsilon, shared_lines);
  const FloatLines lines = shared_lines;
  const float epsilon = attributes.epsilon;
  const auto extent = static_cast<float>(lines.extent);
  const std::size_t batch = rows_together(lines);
  F32 totals[lanes]{};
  for (std::size_t first = 0; first < lines.count; first += batch) {
    const std::size_t count = std::min(lines.count - first, batch);
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      totals[row] =
          line.fold_by_lane(Add{}, 0, [&](Place place) { return line.read(line.x, place); });
    }
    const F32 means = fold_each(totals, Add{}) / extent;
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      totals[row] = line.fold_by_lane(Add{}, 0, [&line, mean = means[row]](Place place) {
        const F32 distance = line.read(line.x, place) - mean;
        return distance * distance;
      });
    }
    const F32 inverses = 1 / square_root(fold_each(totals, Add{}) / extent + epsilon);
    for (std::size_t row = 0; row < count; ++row) {
      const Line<false> line(lines, first + row);
      line.fill([&, mean = means[row], inverse = inverses[row]](Place place) {
        return multiply_add((line.read(line.x, place) - mean) * inverse,
                            line.read(lines.scale, place), line.read(lines.bias, place));
      });
    }
  }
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
      const F32 mean = mean_of(line, lines.extent);
      const F32 inverse =
          1 / square_root(squared_distance(line, mean) / extent + attributes.epsilon);
      line.fill([&](Place place) {
        return multiply_add((line.read(line.x, place) - mean) * inverse,
                            line.read(lines.scale, place), line.read(lines.bias, place));
      });
    } else {
      line.fill([&](Place place) {
        const F32 y = multiply_add(line.read(line.x, place) - line.read(lines.mean, place),
                                   line.read(lines.scale, place), line.read(lines.bias, place));
        return clamp(y, splat<F32>(attributes.min), splat<F32>(attributes.max));
      });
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
    FloatNormKernel{kernel_info("f32_moment_norm_rows"), Norm::moments, false, moments_of_rows},
    float_norm_row<Norm::moments, true>("moment_norm"),
    float_norm_row<Norm::recorded, false>("batch_norm"),
};

constexpr std::array column_moments_rows{
    ColumnMomentsKernel{kernel_info("f32_moments_of_columns"), measure_columns}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatNormKernel, float_norm_rows);
RANVIER_KERNEL_ROWS(ColumnMomentsKernel, column_moments_rows);
