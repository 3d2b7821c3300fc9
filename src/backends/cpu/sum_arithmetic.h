#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "base/requantize.h"
#include "ops/weighted_sum.h"

namespace ranvier::cpu {

/// Where the elements of a right matrix lie in their tensor: element `k` of segment `s` of column
/// `n` is at n * column_step + s * segment_step + k * depth_step.
struct WeightLayout {
  std::int64_t columns = 0;
  std::int64_t column_step = 0;
  std::int64_t depth = 0;  ///< Of one segment.
  std::int64_t depth_step = 1;
  std::int64_t segments = 1;
  std::int64_t segment_step = 0;

  /// Whether each column fills one run of memory, and the next follows it.
  [[nodiscard]] bool has_dense_columns() const { return column_step == segments * depth; }
};

/// The lanes of four channels, which packing works on together.
using FourWords [[gnu::vector_size(4 * lane_bytes)]] = std::uint32_t;
using FourChannels = std::array<std::int64_t, 4>;

/// The types of a weighted sum, and what follows from them for its packed weights and its epilogue.
/// The types must outlive it.
class SumArithmetic {
 public:
  /// All are float32, or `x` and `weights` are 8-bit. `y` is then 8-bit too, or int32 for raw sums.
  SumArithmetic(const TensorType& x, const TensorType& weights, const TensorType& y,
                const ops::Activation& activation, Rounding rounding,
                ops::Layer layer = ops::Layer::convolution);

  [[nodiscard]] bool is_float() const { return x_->dtype == DataType::float32; }
  [[nodiscard]] const TensorType& x() const { return *x_; }
  [[nodiscard]] const TensorType& weights() const { return *weights_; }
  [[nodiscard]] const TensorType& y() const { return *y_; }

  /// Whether a float product may round its operands and its weights to bfloat16.
  [[nodiscard]] bool allows_bf16() const { return allows_bf16_; }
  [[nodiscard]] SumArithmetic allowing_bf16(bool allows) const {
    SumArithmetic result = *this;
    result.allows_bf16_ = allows && is_float();
    return result;
  }

  /// What to XOR a stored weight with, so that it reads as int8.
  [[nodiscard]] std::uint8_t weight_flip() const {
    return weights_->dtype == DataType::uint8 ? 0x80 : 0;
  }
  /// The zero point of a channel's weights, when they are read that way.
  [[nodiscard]] std::int32_t weight_zero(std::int64_t channel) const {
    return weights_->zero_point(channel) - weight_flip();
  }
  [[nodiscard]] bool has_one_weight_zero() const { return has_one_weight_zero_; }

  /// `output_flip` is the output's `sign_flip`.
  [[nodiscard]] Epilogue epilogue(std::uint8_t output_flip) const;

  /// Writes one channel's lane in each row of a header. `bias` is the whole tensor's data, or null.
  /// `weight_sum` is that of the channel's weights, less their zero point. With it the input's zero
  /// point is folded into the bias, so padding must hold that zero point, and not 0.
  /// `operand_offset` is what the kernel takes off each unsigned operand.
  void write_header(std::byte* lane, std::size_t row_bytes, std::int64_t channel, const void* bias,
                    std::int64_t weight_sum, std::int32_t operand_offset) const;
  /// The same for four neighbouring lanes, in much less time.
  void write_headers(std::byte* lanes, std::size_t row_bytes, const FourChannels& channels,
                     const void* bias, FourWords weight_sums, std::int32_t operand_offset) const;

  /// Whether `mark_small_sums` may be of use to this kernel.
  [[nodiscard]] bool seeks_small_sums(const KernelInfo& kernel, const WeightLayout& layout) const;
  /// What any input can make of one channel's sum of integers, without its bias. `column` is that
  /// channel's first weight.
  [[nodiscard]] IntegerRange range_of_sums(const void* column, const WeightLayout& layout,
                                           std::int64_t channel) const;
  /// Whether no input can take a channel's sum beyond the bounds for those.
  [[nodiscard]] bool has_small_sums(const void* column, const void* bias,
                                    const WeightLayout& layout, std::int64_t channel) const;
  /// For a written header, all of whose channels have them.
  static void mark_small_sums(std::byte* header, std::size_t row_bytes);

  /// Gives a written header `SplitFactor`s or raised sums, if all of its channels allow that. Each
  /// sum has `terms` products.
  void rewrite_for_fma(std::byte* header, std::size_t row_bytes, std::int64_t terms) const;

 private:
  void split_factors(std::byte* header, std::size_t row_bytes) const;
  void raise_sums(std::byte* header, std::size_t row_bytes, std::int64_t terms) const;

  const TensorType* x_;
  const TensorType* weights_;
  const TensorType* y_;
  ops::SumFactors factors_;
  Epilogue epilogue_;
  std::int32_t x_zero_ = 0;  // Of unsigned bytes.
  float largest_factor_ = 1;
  bool has_one_weight_zero_ = true;
  bool allows_bf16_ = false;
};

}  // namespace ranvier::cpu
