#include "ops/fingerprint.h"

#include <bit>
#include <cstring>
#include <utility>

namespace ranvier::ops {
namespace {

using std::rotr;
using Word = std::uint64_t;

constexpr Word k0 = 0xc3a5c85c97cb3127;
constexpr Word k1 = 0xb492b66fbe98f273;
constexpr Word k2 = 0x9ae16a3b2f90404f;

template <class T = Word>
Word read(const std::byte* bytes) {
  static_assert(std::endian::native == std::endian::little);
  T value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

Word spread(Word value) { return value ^ (value >> 47); }

Word mix(Word p, Word q, Word factor) {
  return factor * spread(factor * (q ^ spread(factor * (p ^ q))));
}

// The state of a key longer than 64 bytes, which takes in one block of 64 at a time.
class LongKey {
 public:
  explicit LongKey(const std::byte* key) : x_(seed * k2 + read(key)) {}

  void absorb(const std::byte* block, Word factor, Word weight) {
    x_ = (rotr(x_ + y_ + front_.a + read(block + 8), 37) * factor) ^ (back_.b * weight);
    y_ = rotr(y_ + front_.b + read(block + 48), 42) * factor + front_.a * weight + read(block + 40);
    z_ = rotr(z_ + back_.a, 33) * factor;
    front_ = Half::of(block, front_.b * factor, x_ + back_.a);
    back_ = Half::of(block + 32, z_ + back_.b, y_ + read(block + 16));
    std::swap(x_, z_);
  }

  // The last block overlaps the one before it, unless the length is a multiple of 64.
  Word finish(const std::byte* last_block, std::size_t length) {
    const Word factor = k1 + (z_ & 0xff) * 2;
    back_.a += (length - 1) % 64;
    front_.a += back_.a;
    back_.a += front_.a;
    absorb(last_block, factor, 9);
    return mix(mix(front_.a, back_.a, factor) + spread(y_) * k0 + z_,
               mix(front_.b, back_.b, factor) + x_, factor);
  }

 private:
  static constexpr Word seed = 81;

  struct Half {
    Word a = 0, b = 0;

    static Half of(const std::byte* bytes, Word a, Word b) {
      const Word first = a + read(bytes);
      const Word three = first + read(bytes + 8) + read(bytes + 16);
      const Word last = read(bytes + 24);
      return {three + last, rotr(b + first + last, 21) + rotr(three, 44) + first};
    }
  };

  Word x_;
  Word y_ = seed * k1 + 113;
  Word z_ = spread(y_ * k2 + 113) * k2;
  Half front_, back_;
};

}  // namespace

std::uint64_t fingerprint(std::span<const std::byte> key) {
  const std::size_t length = key.size();
  const std::byte* start = key.data();
  const std::byte* end = start + length;
  const Word factor = k2 + 2 * length;
  if (length < 8) {
    return mix(length + 8 * read<std::uint32_t>(start), read<std::uint32_t>(end - 4), factor);
  }
  if (length <= 16) {
    const Word a = read(start) + k2;
    const Word b = read(end - 8);
    return mix(factor * rotr(b, 37) + a, factor * (rotr(a, 25) + b), factor);
  }
  if (length <= 64) {
    const Word a = read(start) * (length <= 32 ? k1 : k2);
    const Word b = read(start + 8);
    const Word c = factor * read(end - 8);
    const Word y = rotr(a + b, 43) + rotr(c, 30) + k2 * read(end - 16);
    const Word z = mix(y, a + rotr(b + k2, 18) + c, factor);
    if (length <= 32) return z;
    const Word e = factor * read(start + 16);
    const Word f = read(start + 24);
    const Word g = factor * (y + read(end - 32));
    const Word h = factor * (z + read(end - 24));
    return mix(rotr(e + f, 43) + rotr(g, 30) + h, e + rotr(f + a, 18) + g, factor);
  }
  LongKey state(start);
  for (const std::byte* block = start; end - block > 64; block += 64) state.absorb(block, k1, 1);
  return state.finish(end - 64, length);
}

}  // namespace ranvier::ops
