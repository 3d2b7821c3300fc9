#include "backends/cpu/sum_arithmetic.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "ops/weighted_sum.h"

namespace ranvier::cpu {
namespace {

template <class T>
void write_lane(std::byte* lane, T value) {
  static_assert(sizeof value == lane_bytes);
  std::memcpy(lane, &value, sizeof value);
}

std::int32_t read_lane(const std::byte* lane) {
  std::int32_t value = 0;
  std::memcpy(&value, lane, sizeof value);
  return value;
}

// How far `count` bytes that are `step` apart, after `flip`, lie above `zero` in all, and how far
// below.
std::pair<std::int64_t, std::int64_t> sum_each_side(const std::uint8_t* bytes, std::int64_t count,
                                                    std::int64_t step, std::uint8_t flip,
                                                    std::uint8_t zero) {
  using Bytes [[gnu::vector_size(16)]] = std::uint8_t;
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;
  constexpr std::int64_t width = sizeof(Bytes);
  const auto add_pairs = [](Bytes parts) {
    return (reinterpret_cast<Halves>(parts) & 0xFF) + (reinterpret_cast<Halves>(parts) >> 8);
  };
  std::int64_t above = 0;
  std::int64_t below = 0;
  while (step == 1 && count >= width) {
    Halves over{};
    Halves under{};
    for (int left = 128; left > 0 && count >= width; --left, count -= width, bytes += width) {
      Bytes stored;
      std::memcpy(&stored, bytes, width);
      stored ^= flip;
      const Bytes least = stored < zero ? stored : zero;
      over += add_pairs(stored - least);
      under += add_pairs(zero - least);
    }
    for (std::int64_t lane = 0; lane < width / 2; ++lane) {
      above += over[lane];
      below += under[lane];
    }
  }
  for (std::int64_t at = 0; at < count; ++at) {
    const int offset = (bytes[at * step] ^ flip) - zero;
    above += std::max(offset, 0);
    below += std::max(-offset, 0);
  }
  return {above, below};
}

}  // namespace

SumArithmetic::SumArithmetic(const TensorType& x, const TensorType& weights, const TensorType& y,
                             const ops::Activation& activation, Rounding rounding, ops::Layer layer)
    : x_(&x), weights_(&weights), y_(&y), factors_(x, weights, y, layer) {
  using Kind = Epilogue::Kind;
  if (is_float()) {
    epilogue_ = {.kind = Kind::floats, .min = activation.min, .max = activation.max};
    return;
  }
  x_zero_ = unsigned_zero_point(x);
  has_one_weight_zero_ = weights.quantization.zero_points.is_uniform();
  if (y.dtype == DataType::int32) {
    epilogue_.kind = Kind::sums;
    return;
  }
  const IntegerRange range = activation.stored_range(y);
  epilogue_.zero_point = static_cast<std::uint8_t>(unsigned_zero_point(y));
  epilogue_.low = static_cast<std::uint8_t>(range.min + unsigned_offset(y));
  epilogue_.high = static_cast<std::uint8_t>(range.max + unsigned_offset(y));
  const bool only_saturates = epilogue_.low == 0 && epilogue_.high == 255;
  const bool is_plain = epilogue_.zero_point == 0 && only_saturates;
  const Rescale largest =
      Rescale::of(factors_.with_weight_scale(weights.quantization.largest_scale()));
  largest_factor_ = largest.factor;
  if (rounding != Rounding::exact) {
    epilogue_.kind = is_plain && largest.factor < 1 ? Kind::plain_bytes : Kind::bytes;
    epilogue_.only_offsets = only_saturates && largest.factor < 1;
  } else if (largest.multiplier.exponent < 0) {
    epilogue_.kind = is_plain ? Kind::plain_exact_bytes : Kind::reduced_exact_bytes;
  } else {
    epilogue_.kind = Kind::exact_bytes;
  }
}

Epilogue SumArithmetic::epilogue(std::uint8_t output_flip) const {
  Epilogue epilogue = epilogue_;
  epilogue.sign_flip = output_flip;
  if (output_flip == 0) return epilogue;
  using Kind = Epilogue::Kind;
  if (epilogue.kind == Kind::plain_bytes) {
    epilogue.kind = Kind::bytes;
    epilogue.only_offsets = false;  // Its sums may have been raised.
  }
  if (epilogue.kind == Kind::plain_exact_bytes) epilogue.kind = Kind::reduced_exact_bytes;
  return epilogue;
}

void SumArithmetic::write_header(std::byte* lane, std::size_t row_bytes, std::int64_t channel,
                                 const void* bias, std::int64_t weight_sum,
                                 std::int32_t operand_offset) const {
  if (is_float()) {
    write_lane(lane, bias == nullptr ? 0.0F : static_cast<const float*>(bias)[channel]);
    return;
  }
  const std::int64_t given = bias == nullptr ? 0 : static_cast<const std::int32_t*>(bias)[channel];
  write_lane(lane, wrap_to_int32(given - (x_zero_ - operand_offset) * weight_sum));
  if (epilogue_.kind == Epilogue::Kind::sums) return;
  const double real = factors_.of_channel(channel);
  if (epilogue_.kind == Epilogue::Kind::plain_bytes || epilogue_.kind == Epilogue::Kind::bytes) {
    write_lane(lane + row_bytes, Rescale::factor_of(real));
    return;
  }
  const auto [mantissa, exponent] = FixedPointMultiplier::of(real);
  const bool is_reduced = epilogue_.kind != Epilogue::Kind::exact_bytes;
  write_lane(lane + row_bytes, mantissa);
  write_lane(lane + 2 * row_bytes, is_reduced ? std::max(-exponent - 1, 0) : exponent);
}

void SumArithmetic::write_headers(std::byte* lanes, std::size_t row_bytes,
                                  const FourChannels& channels, const void* bias,
                                  FourWords weight_sums, std::int32_t operand_offset) const {
  if (epilogue_.is_exact()) {
    for (std::size_t at = 0; at < channels.size(); ++at) {
      write_header(lanes + at * lane_bytes, row_bytes, channels[at], bias,
                   static_cast<std::int32_t>(weight_sums[at]), operand_offset);
    }
    return;
  }
  const auto each = [&](const auto& word) {
    return FourWords{word(channels[0]), word(channels[1]), word(channels[2]), word(channels[3])};
  };
  FourWords biases{};
  if (bias != nullptr) {
    biases = each([&](std::int64_t at) {
      return static_cast<std::uint32_t>(
          read_lane(static_cast<const std::byte*>(bias) + at * std::int64_t{lane_bytes}));
    });
  }
  if (!is_float()) biases -= static_cast<std::uint32_t>(x_zero_ - operand_offset) * weight_sums;
  std::memcpy(lanes, &biases, sizeof biases);
  if (is_float() || epilogue_.kind == Epilogue::Kind::sums) return;
  const FourWords factors =
      weights_->is_per_channel() ? each([&](std::int64_t at) {
        return std::bit_cast<std::uint32_t>(Rescale::factor_of(factors_.of_channel(at)));
      })
                                 : FourWords{} + std::bit_cast<std::uint32_t>(largest_factor_);
  std::memcpy(lanes + row_bytes, &factors, sizeof factors);
}

bool SumArithmetic::seeks_small_sums(const KernelInfo& kernel, const WeightLayout& layout) const {
  // Deeper sums hardly feel their rounding, and their weights would take long to look through.
  constexpr std::int64_t deepest = 128;
  return is_arm(kernel.isa()) && layout.depth * layout.segments <= deepest &&
         (epilogue_.kind == Epilogue::Kind::plain_bytes || epilogue_.kind == Epilogue::Kind::bytes);
}

IntegerRange SumArithmetic::range_of_sums(const void* column, const WeightLayout& layout,
                                          std::int64_t channel) const {
  const auto* stored = static_cast<const std::uint8_t*>(column);
  const auto zero = static_cast<std::uint8_t>(weight_zero(channel) + 128);
  IntegerRange range{0, 0};
  for (std::int64_t segment = 0; segment < layout.segments; ++segment) {
    const auto [positive, negative] =
        sum_each_side(stored + segment * layout.segment_step, layout.depth, layout.depth_step,
                      weight_flip() ^ 0x80, zero);
    range.min -= positive * x_zero_ + negative * (255 - x_zero_);
    range.max += positive * (255 - x_zero_) + negative * x_zero_;
  }
  return range;
}

bool SumArithmetic::has_small_sums(const void* column, const void* bias, const WeightLayout& layout,
                                   std::int64_t channel) const {
  const IntegerRange range = range_of_sums(column, layout, channel);
  const std::int64_t given = bias == nullptr ? 0 : static_cast<const std::int32_t*>(bias)[channel];
  const std::int64_t reach = std::max(given + range.max, -(given + range.min));
  const double factor = factors_.of_channel(channel);
  return reach < small_sum_limit && static_cast<double>(reach) * factor < small_result_limit;
}

void SumArithmetic::mark_small_sums(std::byte* header, std::size_t row_bytes) {
  for (std::byte* lane = header; lane != header + row_bytes; lane += lane_bytes) {
    const auto bias = static_cast<std::uint32_t>(read_lane(lane));
    write_lane(lane, bias + std::bit_cast<std::uint32_t>(integer_shifter));
    write_lane(lane + 2 * row_bytes, 1);
  }
}

void SumArithmetic::rewrite_for_fma(std::byte* header, std::size_t row_bytes,
                                    std::int64_t terms) const {
  if (epilogue_.is_exact()) split_factors(header, row_bytes);
  if (epilogue_.kind == Epilogue::Kind::plain_bytes) raise_sums(header, row_bytes, terms);
}

void SumArithmetic::raise_sums(std::byte* header, std::size_t row_bytes, std::int64_t terms) const {
  const bool is_centred = has_one_weight_zero_ && weight_zero(0) == 0;
  const std::int64_t reach = terms * 255 * (is_centred ? 128 : 255);
  const auto factor = [&](const std::byte* lane) {
    return std::bit_cast<float>(read_lane(lane + row_bytes));
  };
  for (const std::byte* lane = header; lane != header + row_bytes; lane += lane_bytes) {
    // Sums beyond 2^23 must saturate. From 2^26 on, their floats no longer fit int32.
    const std::int64_t highest = factor(lane) * sum_raiser >= 256 ? 1 << 26 : 1 << 23;
    if (read_lane(lane) + reach > highest || read_lane(lane) - reach < -(1 << 30)) return;
  }
  for (std::byte* lane = header; lane != header + row_bytes; lane += lane_bytes) {
    write_lane(lane, read_lane(lane) + std::bit_cast<std::int32_t>(sum_raiser));
    write_lane(lane + 2 * row_bytes, -sum_raiser * factor(lane));
  }
}

void SumArithmetic::split_factors(std::byte* header, std::size_t row_bytes) const {
  const auto split = [&](const std::byte* lane) {
    const std::int32_t third = read_lane(lane + 2 * row_bytes);
    return SplitFactor::of({read_lane(lane + row_bytes),
                            epilogue_.kind == Epilogue::Kind::exact_bytes ? third : -third - 1});
  };
  for (std::size_t at = 0; at < row_bytes; at += lane_bytes) {
    if (!split(header + at)) return;
  }
  for (std::byte* lane = header; lane != header + row_bytes; lane += lane_bytes) {
    const SplitFactor factor = split(lane).value_or(SplitFactor{});
    write_lane(lane + row_bytes, factor.high);
    write_lane(lane + 2 * row_bytes, factor.low);
  }
}

}  // namespace ranvier::cpu
