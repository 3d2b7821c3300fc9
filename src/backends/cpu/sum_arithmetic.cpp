#include "backends/cpu/sum_arithmetic.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "backends/cpu/cpu_operator.h"
#include "ops/weighted_sum.h"

namespace ranvier::cpu {
namespace {

template <class T>
void write_lane(std::byte* lane, T value) {
  static_assert(sizeof value == lane_bytes);
  std::memcpy(lane, &value, sizeof value);
}

Rescale largest_rescale(const TensorType& x, const TensorType& weights, const TensorType& y,
                        ops::Layer layer) {
  const std::vector<float>& scales = weights.quantization.scales;
  const std::int64_t largest = std::ranges::find(scales, std::ranges::max(scales)) - scales.begin();
  return ops::weighted_sum_rescale(x, weights, y, largest, layer);
}

}  // namespace

SumArithmetic::SumArithmetic(const TensorType& x, const TensorType& weights, const TensorType& y,
                             const ops::Activation& activation, Rounding rounding, ops::Layer layer)
    : x_(&x), weights_(&weights), y_(&y), layer_(layer) {
  using Kind = Epilogue::Kind;
  if (is_float()) {
    epilogue_ = {.kind = Kind::floats, .min = activation.min, .max = activation.max};
    return;
  }
  x_zero_ = unsigned_zero_point(x);
  if (y.dtype == DataType::int32) {
    epilogue_.kind = Kind::sums;
    return;
  }
  const IntegerRange range = activation.stored_range(y);
  epilogue_.zero_point = static_cast<std::uint8_t>(unsigned_zero_point(y));
  epilogue_.low = static_cast<std::uint8_t>(range.min + unsigned_offset(y));
  epilogue_.high = static_cast<std::uint8_t>(range.max + unsigned_offset(y));
  const bool is_plain = epilogue_.zero_point == 0 && epilogue_.low == 0 && epilogue_.high == 255;
  const Rescale largest = largest_rescale(x, weights, y, layer);
  if (rounding != Rounding::exact) {
    epilogue_.kind = is_plain && largest.factor < 1 ? Kind::plain_bytes : Kind::bytes;
  } else if (largest.multiplier.exponent < 0) {
    epilogue_.kind = is_plain ? Kind::plain_exact_bytes : Kind::reduced_exact_bytes;
  } else {
    epilogue_.kind = Kind::exact_bytes;
  }
}

bool SumArithmetic::has_one_weight_zero() const {
  const std::vector<std::int32_t>& zeros = weights_->quantization.zero_points;
  return std::ranges::adjacent_find(zeros, std::not_equal_to{}) == zeros.end();
}

Epilogue SumArithmetic::epilogue(std::uint8_t output_flip) const {
  Epilogue epilogue = epilogue_;
  epilogue.sign_flip = output_flip;
  if (output_flip == 0) return epilogue;
  using Kind = Epilogue::Kind;
  if (epilogue.kind == Kind::plain_bytes) epilogue.kind = Kind::bytes;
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
  const double real = ops::weighted_sum_factor(*x_, *weights_, *y_, channel, layer_);
  if (epilogue_.kind == Epilogue::Kind::plain_bytes || epilogue_.kind == Epilogue::Kind::bytes) {
    write_lane(lane + row_bytes, Rescale::factor_of(real));
    return;
  }
  const auto [mantissa, exponent] = FixedPointMultiplier::of(real);
  const bool is_reduced = epilogue_.kind != Epilogue::Kind::exact_bytes;
  write_lane(lane + row_bytes, mantissa);
  write_lane(lane + 2 * row_bytes, is_reduced ? std::max(-exponent - 1, 0) : exponent);
}

}  // namespace ranvier::cpu
