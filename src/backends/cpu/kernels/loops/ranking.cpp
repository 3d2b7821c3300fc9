#include "backends/cpu/kernels/ranking.h"

#include <bit>

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/across_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

struct BetterKey {
  RANVIER_INLINE I32 operator()(I32 a, I32 b) const { return max(a, b); }
};

template <class T>
class KeyReader {
 public:
  RANVIER_INLINE explicit KeyReader(const RankedLines& lines)
      : end_(reinterpret_cast<const T*>(lines.x_end)),
        nan_key_(lines.rule.nan_key),
        flip_(((lines.rule.prefers_small ? -1 : 0) ^ lines.rule.sign_flip) &
              (sizeof(T) == 1 ? 0xFF : -1)) {}

  RANVIER_INLINE I32 whole(const T* x) const {
    if constexpr (std::is_same_v<T, float>) {
      const F32 real = load<F32>(x) + 0.0F;  // The two zeros are equal.
      const I32 bits = as<I32>(real);
      const I32 key = bits ^ as<I32>(as<U32>(bits >> 31) >> 1) ^ flip_;
      return real == real ? key : splat<I32>(nan_key_);  // NOLINT(misc-redundant-expression)
    } else if constexpr (sizeof(T) == 1) {
      return load_widened(x) ^ flip_;
    } else {
      return load<I32>(x) ^ flip_;
    }
  }

  /// What lies beyond the tensor has any key.
  RANVIER_INLINE I32 up_to_end(const T* x) const {
    const auto left = static_cast<std::size_t>(end_ - x);
    if (left >= lanes) [[likely]] {
      return whole(x);
    }
    T last[vector_bytes / sizeof(T)];
    store(last, load_bytes(x, left * sizeof(T)));
    return whole(last);
  }

  /// The best `score(keys, positions)` that each lane meets in a row. Some are met twice.
  template <class Score>
  RANVIER_INLINE I32 scan(const T* row, std::size_t extent, const Score& score) const {
    const I32 positions = lane_positions();
    if (extent < lanes) {
      return positions < static_cast<std::int32_t>(extent) ? score(up_to_end(row), positions)
                                                           : splat<I32>(KeyRule::worst);
    }
    const std::size_t last = extent - lanes;
    I32 best = score(whole(row + last), positions + static_cast<std::int32_t>(last));
    I32 here = positions;
    for (std::size_t at = 0; at < last; at += lanes, here += std::int32_t{lanes}) {
      best = max(best, score(whole(row + at), here));
    }
    return best;
  }

 private:
  const T* end_;
  std::int32_t nan_key_;
  std::int32_t flip_;
};

struct KeyAlone {
  RANVIER_INLINE I32 operator()(I32 keys, I32 /*positions*/) const { return keys; }
};

// The complement of a position is the better the earlier it is.
struct PositionOfKey {
  std::int32_t wanted;

  RANVIER_INLINE I32 operator()(I32 keys, I32 positions) const {
    return keys == wanted ? ~positions : splat<I32>(KeyRule::worst);
  }
};

// A byte's key leaves room for the position beneath it, which saves the second pass.
struct KeyOverPosition {
  static constexpr int bits = 23;
  static constexpr std::int32_t mask = (1 << bits) - 1;

  RANVIER_INLINE I32 operator()(I32 keys, I32 positions) const {
    return keys << bits | (positions ^ mask);
  }
};

RANVIER_INLINE void store_indices(IndexArray y, I32 indices, std::size_t count) {
  if (y.index_bytes == sizeof(std::int32_t)) {
    store_first(y.data, indices, count);
    return;
  }
  std::int32_t narrow[lanes];
  store(narrow, indices);
  std::copy_n(narrow, count, reinterpret_cast<std::int64_t*>(y.data));
}

template <class T>
void best_of_rows(const RankedLines& shared_lines, IndexArray y) {
  const RankedLines lines = shared_lines;  // A copy, which no store can change.
  const KeyReader<T> reader(lines);
  I32 bests[lanes]{};
  for (std::size_t first = 0; first < lines.count; first += lanes) {
    const std::size_t count = std::min(lines.count - first, lanes);
    const T* x = reinterpret_cast<const T*>(lines.x) + first * lines.step;
    if (sizeof(T) == 1 && lines.extent <= KeyOverPosition::mask) {
      for (std::size_t row = 0; row < count; ++row) {
        bests[row] = reader.scan(x + row * lines.step, lines.extent, KeyOverPosition{});
      }
      store_indices(y.from(first), ~fold_each(bests, BetterKey{}) & KeyOverPosition::mask, count);
      continue;
    }
    for (std::size_t row = 0; row < count; ++row) {
      bests[row] = reader.scan(x + row * lines.step, lines.extent, KeyAlone{});
    }
    const I32 winners = fold_each(bests, BetterKey{});
    for (std::size_t row = 0; row < count; ++row) {
      bests[row] = reader.scan(x + row * lines.step, lines.extent, PositionOfKey{winners[row]});
    }
    store_indices(y.from(first), ~fold_each(bests, BetterKey{}), count);
  }
}

template <class T>
void best_of_columns(const RankedLines& lines, IndexArray y) {
  const KeyReader<T> reader(lines);
  for (std::size_t first = 0; first < lines.count; first += lanes) {
    const T* x = reinterpret_cast<const T*>(lines.x) + first;
    I32 best = splat<I32>(KeyRule::worst);
    I32 place{};
    I32 here{};
    for (std::size_t at = 0; at < lines.extent; ++at, here += 1) {
      const I32 keys = reader.up_to_end(x + at * lines.step);
      place = keys > best ? here : place;
      best = max(best, keys);
    }
    store_indices(y.from(first), place, std::min(lines.count - first, lanes));
  }
}

template <class T>
void list_keys(const RankedLines& lines, std::int32_t* keys, std::size_t groups,
               std::int32_t* best_of_groups) {
  const KeyReader<T> reader(lines);
  const auto* x = reinterpret_cast<const T*>(lines.x);
  const std::size_t extent = lines.extent;
  const I32 worst = splat<I32>(KeyRule::worst);
  for (std::size_t group = 0; group < groups; group += lanes) {
    I32 best = worst;
    for (std::size_t at = group; at < extent; at += groups) {
      I32 found = reader.up_to_end(x + at);
      if (extent - at < lanes) {
        found = lane_positions() < static_cast<std::int32_t>(extent - at) ? found : worst;
      }
      store(keys + at, found);
      best = max(best, found);
    }
    store(best_of_groups + group, best);
  }
}

// A bit for each of 32 keys that reaches `floor`, spread over the lanes. Those beyond the vector at
// `last` repeat its keys.
RANVIER_INLINE U32 mark_keys(const std::int32_t* keys, std::size_t first, std::size_t last,
                             std::int32_t floor) {
  U32 marks{};
  RANVIER_UNROLL
  for (std::size_t at = 0; at < 32; at += lanes) {
    const U32 bits = splat<U32>(1U << at) << as<U32>(lane_positions());
    marks = load<I32>(keys + std::min(first + at, last)) >= floor ? marks | bits : marks;
  }
  return marks;
}

struct EitherMark {
  RANVIER_INLINE U32 operator()(U32 a, U32 b) const { return a | b; }
};

std::size_t find_keys(const std::int32_t* keys, std::size_t count, std::int32_t floor,
                      std::int32_t* positions) {
  const std::size_t last = (count - 1) / lanes * lanes;
  std::size_t found = 0;
  for (std::size_t first = 0; first < count;) {
    U32 marks[lanes];
    for (std::size_t word = 0; word < lanes; ++word)
      marks[word] = mark_keys(keys, first + 32 * word, last, floor);
    std::uint64_t words[lanes / 2];
    store(words, fold_each(marks, EitherMark{}));
    for (std::size_t word = 0; word < lanes / 2 && first < count; ++word, first += 64) {
      std::uint64_t left = words[word];
      if (count - first < 64) left &= (std::uint64_t{1} << (count - first)) - 1;
      for (; left != 0; left &= left - 1)
        positions[found++] = static_cast<std::int32_t>(first) + std::countr_zero(left);
    }
  }
  return found;
}

RANVIER_INLINE I32 counting(I32 count, I32 holds) {
  return has_masks ? (holds ? count + 1 : count) : count - holds;
}

// No branch depends on the keys, where a sort would mispredict one comparison in three.
void place_keys(const std::int32_t* keys, std::size_t count, std::int32_t* places) {
  for (std::size_t first = 0; first < count; first += lanes) {
    const I32 own = load<I32>(keys + first);
    I32 worse[4]{};  // Of the earlier keys. There are four, so that none waits for the last.
    I32 ahead[4]{};  // Of the others.
    std::size_t at = 0;
    for (; at < first; at += 4) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part)
        worse[part] = counting(worse[part], own > keys[at + part]);
    }
    for (; at < std::min(first + lanes, count); ++at) {
      const I32 is_later = lane_positions() > static_cast<std::int32_t>(at - first);
      ahead[0] = counting(ahead[0], keys[at] > own);
      ahead[1] = counting(ahead[1], (keys[at] == own) & is_later);
    }
    for (; at + 4 <= count; at += 4) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part)
        ahead[part] = counting(ahead[part], keys[at + part] > own);
    }
    for (; at < count; ++at) ahead[0] = counting(ahead[0], keys[at] > own);
    I32 place = splat<I32>(static_cast<std::int32_t>(first));
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) place += ahead[part] - worse[part];
    store(places + first, place);
  }
}

template <class T>
constexpr RankKernel rank_row(std::string_view type, DataType dtype) {
  return {kernel_info(type, "_rank"),
          dtype,
          best_of_rows<T>,
          best_of_columns<T>,
          list_keys<T>,
          find_keys,
          place_keys,
          32 * lanes};
}

constexpr std::array rank_rows{
    rank_row<float>("f32", DataType::float32),
    rank_row<std::int32_t>("i32", DataType::int32),
    rank_row<std::uint8_t>("u8", DataType::uint8),
};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(RankKernel, rank_rows);
