#pragma once

// Parts of a vector, for the sets without masked loads and stores. See generic/portable.h.

namespace ranvier::cpu::RANVIER_SET {

// In pieces of fixed sizes, since a call to memcpy would make a kernel spill all its registers.
template <std::size_t piece>
RANVIER_INLINE void copy_pieces(std::byte* to, const std::byte* from, std::size_t count) {
  if ((count & piece) != 0) {
    std::memcpy(to, from, piece);
    to += piece;
    from += piece;
  }
  if constexpr (piece > 1) copy_pieces<piece / 2>(to, from, count);
}

using TwoWords [[gnu::vector_size(16)]] = std::uint64_t;

// Fewer than 16 bytes, from loads that overlap. A vector that was put together in memory would
// have to wait there for each of its pieces.
RANVIER_INLINE TwoWords load_few_bytes(const std::uint8_t* from, std::size_t count) {
  if (count >= 8) {
    return TwoWords{load<std::uint64_t>(from),
                    load<std::uint64_t>(from + count - 8) >> 8 >> 8 * (15 - count)};
  }
  if (count >= 4) {
    const std::uint64_t last = load<std::uint32_t>(from + count - 4);
    return TwoWords{load<std::uint32_t>(from) | last << 8 * (count - 4), 0};
  }
  if (count == 0) return TwoWords{};
  const auto placed = [&](std::size_t at) { return std::uint64_t{from[at]} << 8 * at; };
  return TwoWords{placed(0) | placed(count / 2) | placed(count - 1), 0};
}

// These two are static, so that g++ knows which few registers a call changes.

template <class Bytes, std::size_t... index>
[[gnu::noinline]] static Bytes load_start(const void* from, std::size_t count, Bytes fill,
                                          std::index_sequence<index...> /*bytes*/) {
  const auto* const bytes = static_cast<const std::uint8_t*>(from);
  const TwoWords rest = load_few_bytes(bytes + (count & 16), count & 15);
  fill = Bytes{static_cast<std::uint8_t>(index)...} < static_cast<std::uint8_t>(count) ? Bytes{}
                                                                                       : fill;
  if constexpr (sizeof...(index) == 16) {
    return fill | reinterpret_cast<Bytes>(rest);
  } else {
    const auto words = count < 16 ? __builtin_shufflevector(rest, TwoWords{}, 0, 1, 2, 3)
                                  : __builtin_shufflevector(load<TwoWords>(from), rest, 0, 1, 2, 3);
    return fill | reinterpret_cast<Bytes>(words);
  }
}

[[gnu::noinline, maybe_unused]] static void store_start(void* start, U8 vector, std::size_t count) {
  using Words [[gnu::vector_size(vector_bytes)]] = std::uint64_t;
  const auto words = reinterpret_cast<Words>(vector);
  auto* to = static_cast<std::byte*>(start);
  std::uint64_t word = words[0];
  RANVIER_UNROLL
  for (std::size_t next = 1; next < vector_bytes / 8; ++next, to += 8) {
    if (count < 8 * next) break;
    store(to, word);
    word = words[next];
  }
  RANVIER_UNROLL
  for (std::size_t piece = 4; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to, &word, piece);
    to += piece;
    word >>= 8 * piece;
  }
}

RANVIER_PRIMITIVE U8 load_between(const void* from, std::size_t begin, std::size_t end, U8 fill) {
  if constexpr (vector_bytes <= 32) {
    if (__builtin_constant_p(begin) && begin == 0) {
      return end == vector_bytes
                 ? load<U8>(from)
                 : load_start(from, end, fill, std::make_index_sequence<vector_bytes>{});
    }
  }
  copy_pieces<vector_bytes>(reinterpret_cast<std::byte*>(&fill) + begin,
                            static_cast<const std::byte*>(from), end - begin);
  return fill;
}

template <std::size_t most = vector_bytes>
RANVIER_PRIMITIVE void store_bytes(void* to, U8 vector, std::size_t count) {
  if (count == most) [[likely]] {
    std::memcpy(to, &vector, most);
  } else if (count == most / 2) {
    std::memcpy(to, &vector, most / 2);
  } else if (most == 32 && count == 8) {
    std::memcpy(to, &vector, 8);
  } else {
    store_start(to, vector, count);
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
