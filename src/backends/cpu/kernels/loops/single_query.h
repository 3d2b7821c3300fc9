#pragma once

// Attention for one query, as a decoder's step has. The lanes run along its keys' and values' rows.

#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

class SingleQuery {
 public:
  RANVIER_INLINE SingleQuery(const AttentionTile& tile, std::ptrdiff_t query)
      : tile_(tile),
        query_(query),
        depth_(static_cast<std::size_t>(tile.depth)),
        columns_(static_cast<std::size_t>(tile.columns)),
        scaled_(tile.workspace),
        outputs_(scaled_ + round_up(depth_, lanes)),
        scores_(outputs_ + round_up(columns_, lanes)) {}

  void attend() {
    std::fill(scaled_, scores_, 0.0F);
    for (std::ptrdiff_t at = 0; at < tile_.depth; ++at)
      scaled_[at] =
          tile_.q.data[query_ * tile_.q.row_step + at * tile_.q.column_step] * tile_.scale;
    for (std::ptrdiff_t first = 0; first < tile_.keys; first += AttentionKernel::key_block) {
      const std::ptrdiff_t keys = std::min(tile_.keys - first, AttentionKernel::key_block);
      for (std::ptrdiff_t key = 0; key < keys; key += lanes)
        store(scores_ + key, scores_from(first + key));
      const F32 carried = exponentiate(keys);
      std::size_t column = 0;
      for (; column + 4 * lanes <= columns_; column += 4 * lanes)
        add_values<4>(first, keys, column, lanes, carried);
      for (; column < columns_; column += lanes)
        add_values<1>(first, keys, column, std::min(columns_ - column, lanes), carried);
    }
    const float factor = 1 / fold_lanes(sums_, Add{})[0];
    for (std::ptrdiff_t at = 0; at < tile_.columns; ++at)
      tile_.y.data[query_ * tile_.y.row_step + at * tile_.y.column_step] = outputs_[at] * factor;
  }

 private:
  // Those beyond the last key are minus infinity.
  [[nodiscard]] RANVIER_INLINE F32 scores_from(std::ptrdiff_t first) const {
    F32 products[lanes];
    float masks[lanes];
    const std::ptrdiff_t left = tile_.keys - first;
    const auto& [mask, query_step, key_step] = tile_.mask;
    for (std::ptrdiff_t lane = 0; lane < std::ptrdiff_t{lanes}; ++lane) {
      const std::ptrdiff_t key = first + std::min(lane, left - 1);
      const float* const row = tile_.k.data + key * tile_.k.row_step;
      F32 sum{};
      std::size_t at = 0;
      for (; at + lanes <= depth_; at += lanes)
        sum = multiply_add(load<F32>(row + at), load<F32>(scaled_ + at), sum);
      if (at < depth_)
        sum = multiply_add(load_first<F32>(row + at, depth_ - at), load<F32>(scaled_ + at), sum);
      products[lane] = sum;
      masks[lane] = mask == nullptr ? 0 : mask[query_ * query_step + key * key_step];
    }
    const I32 is_key =
        lane_positions() < static_cast<std::int32_t>(std::min<std::ptrdiff_t>(left, lanes));
    return is_key ? fold_each(products, Add{}) + load<F32>(masks)
                  : splat<F32>(-std::numeric_limits<float>::infinity());
  }

  // Returns what the earlier blocks' results must be multiplied by.
  RANVIER_INLINE F32 exponentiate(std::ptrdiff_t keys) {
    const F32 before = largest_;
    for (std::ptrdiff_t key = 0; key < keys; key += lanes)
      largest_ = maximum(largest_, load<F32>(scores_ + key));
    largest_ = splat<F32>(fold_lanes(largest_, Largest{})[0]);
    const F32 carried = exp_of_negative(before - largest_);
    sums_ *= carried;
    for (std::ptrdiff_t key = 0; key < keys; key += lanes) {
      const F32 power = exp_of_negative(load<F32>(scores_ + key) - largest_);
      store(scores_ + key, power);
      sums_ += power;
    }
    return carried;
  }

  // `count` elements of each vector are read.
  template <std::size_t vectors>
  RANVIER_INLINE void add_values(std::ptrdiff_t first, std::ptrdiff_t keys, std::size_t column,
                                 std::size_t count, F32 carried) const {
    F32 sums[vectors];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v)
      sums[v] = load<F32>(outputs_ + column + v * lanes) * carried;
    for (std::ptrdiff_t key = 0; key < keys; ++key) {
      const float* const row = tile_.v.data + (first + key) * tile_.v.row_step + column;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v)
        sums[v] = multiply_add(splat<F32>(scores_[key]), load_first<F32>(row + v * lanes, count),
                               sums[v]);
    }
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v) store(outputs_ + column + v * lanes, sums[v]);
  }

  const AttentionTile& tile_;
  std::ptrdiff_t query_;
  std::size_t depth_;
  std::size_t columns_;
  float* scaled_;
  float* outputs_;
  float* scores_;
  // Not minus infinity, or a first block that is all masked would give NaN.
  F32 largest_ = F32{} + std::numeric_limits<float>::lowest();
  F32 sums_{};
};

}  // namespace ranvier::cpu::RANVIER_SET
