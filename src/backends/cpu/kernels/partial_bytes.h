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

RANVIER_PRIMITIVE U8 load_between(const void* from, std::size_t begin, std::size_t end, U8 fill) {
  copy_pieces<vector_bytes>(reinterpret_cast<std::byte*>(&fill) + begin,
                            static_cast<const std::byte*>(from), end - begin);
  return fill;
}

template <std::size_t most = vector_bytes>
RANVIER_PRIMITIVE void store_bytes(void* to, U8 vector, std::size_t count) {
  if (count == most) [[likely]] {
    std::memcpy(to, &vector, most);
    return;
  }
  const U8 spilled = vector;
  copy_pieces<std::bit_floor(most - 1)>(static_cast<std::byte*>(to),
                                        reinterpret_cast<const std::byte*>(&spilled), count);
}

}  // namespace ranvier::cpu::RANVIER_SET
