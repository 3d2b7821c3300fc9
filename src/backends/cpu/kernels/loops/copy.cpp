#include "backends/cpu/kernels/copy.h"

#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/transpose_tiles.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

constexpr std::ptrdiff_t widest = vector_bytes;

// Each of these copies one unit of a range of sizes, with no branch that depends on which.

template <std::ptrdiff_t size, bool flips>
struct Exactly {
  RANVIER_INLINE static void copy(const std::byte* from, std::byte* to, std::ptrdiff_t /*bytes*/) {
    if constexpr (size <= 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, from, size);
      word ^= flips ? 0x8080808080808080 : 0;
      std::memcpy(to, &word, size);
    } else {
      // A plain memcpy would be split into narrower moves.
      using Piece = typename Shuffles<std::uint8_t, size / segment_bytes>::Vector;
      store(to, load<Piece>(from) ^ std::uint8_t{flips ? 0x80 : 0});
    }
  }
};

// From one to two times `size`, as two pieces that overlap.
template <std::ptrdiff_t size, bool flips>
struct UpToTwice {
  RANVIER_INLINE static void copy(const std::byte* from, std::byte* to, std::ptrdiff_t bytes) {
    Exactly<size, flips>::copy(from, to, size);
    Exactly<size, flips>::copy(from + bytes - size, to + bytes - size, size);
  }
};

template <bool flips>
struct Vectors {
  RANVIER_INLINE static void copy(const std::byte* from, std::byte* to, std::ptrdiff_t bytes) {
    const std::ptrdiff_t last = bytes - 2 * widest;
    for (std::ptrdiff_t at = 0; at < last; at += 2 * widest) {
      UpToTwice<widest, flips>::copy(from + at, to + at, 2 * widest);
    }
    UpToTwice<widest, flips>::copy(from + last, to + last, 2 * widest);
  }
};

struct Long {
  RANVIER_INLINE static void copy(const std::byte* from, std::byte* to, std::ptrdiff_t bytes) {
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
};

// Calls `Loop<Unit>::run` with the copier that suits `unit`.
template <template <class> class Loop, bool flips = false, std::ptrdiff_t size = 1,
          class... Arguments>
void with_copier(std::ptrdiff_t unit, const Arguments&... arguments) {
  if constexpr (size > widest) {
    flips || unit < 2048 ? Loop<Vectors<flips>>::run(arguments...) : Loop<Long>::run(arguments...);
  } else if (unit == size) {
    Loop<Exactly<size, flips>>::run(arguments...);
  } else if (unit < 2 * size) {
    Loop<UpToTwice<size, flips>>::run(arguments...);
  } else {
    with_copier<Loop, flips, 2 * size>(unit, arguments...);
  }
}

template <class Unit>
struct EachUnit {
  [[gnu::noinline]] static void run(const CopyBlock& block, const std::byte* from, std::byte* to) {
    const auto [planes, rows, columns, unit] = block;
    for (std::ptrdiff_t plane = 0; plane < planes.count; ++plane) {
      for (std::ptrdiff_t row = 0; row < rows.count; ++row) {
        const std::byte* source = from + plane * planes.from + row * rows.from;
        std::byte* target = to + plane * planes.to + row * rows.to;
        for (std::ptrdiff_t column = 0; column < columns.count; ++column) {
          Unit::copy(source + column * columns.from, target + column * columns.to, unit);
        }
      }
    }
  }
};

template <class Unit>
struct EachOffset {
  static void run(const std::byte* from, const std::ptrdiff_t* offsets, std::ptrdiff_t count,
                  std::ptrdiff_t unit, std::byte* to) {
    for (std::ptrdiff_t index = 0; index < count; ++index) {
      Unit::copy(from + offsets[index], to + index * unit, unit);
    }
  }
};

// These write a whole row, of at least one of their vectors.

template <class T, std::size_t segments>
struct FillRow {
  RANVIER_INLINE static void copy(const std::byte* from, std::byte* to, std::ptrdiff_t bytes) {
    const auto value = typename Shuffles<T, segments>::Vector{} + load<T>(from);
    const std::ptrdiff_t last = bytes - std::ptrdiff_t{sizeof value};
    for (std::ptrdiff_t at = 0; at < last; at += std::ptrdiff_t{sizeof value})
      store(to + at, value);
    store(to + last, value);
  }
};

template <class T>
struct ReverseRow {
  using S = Shuffles<T>;
  static constexpr std::ptrdiff_t segment = segment_bytes;

  RANVIER_INLINE static void copy(const std::byte* from, std::byte* to, std::ptrdiff_t bytes) {
    const std::byte* end = from + sizeof(T);
    for (std::ptrdiff_t next = 0; next < bytes; next += segment) {
      const std::ptrdiff_t at = std::min(next, bytes - segment);
      store(to + at,
            S::reversed(load<typename S::Vector>(end - at - segment), typename S::Elements{}));
    }
  }
};

// For columns of `T` that are written densely. False if no vector loop suits the block.
template <class T>
bool copy_elements(const CopyBlock& block, const std::byte* from, std::byte* to) {
  constexpr std::ptrdiff_t segment = segment_bytes;
  const CopyBlock whole_rows{{}, block.planes, block.rows, block.columns.count * block.unit};
  if (block.columns.from == 0 && whole_rows.unit >= segment * std::ptrdiff_t{most_segments}) {
    EachUnit<FillRow<T, most_segments>>::run(whole_rows, from, to);
  } else if (block.columns.from == 0 && whole_rows.unit >= segment) {
    EachUnit<FillRow<T, 1>>::run(whole_rows, from, to);
  } else if (block.columns.from == -block.unit && whole_rows.unit >= segment) {
    EachUnit<ReverseRow<T>>::run(whole_rows, from, to);
  } else {
    return block.rows.from == block.unit && transpose<T>(block, from, to);
  }
  return true;
}

[[gnu::noinline]] void copy_at_once(const CopyBlock& block, const std::byte* from, std::byte* to) {
  if (block.columns.to == block.unit &&
      ((block.unit == 1 && copy_elements<std::uint8_t>(block, from, to)) ||
       (block.unit == 2 && copy_elements<std::uint16_t>(block, from, to)) ||
       (block.unit == 4 && copy_elements<std::uint32_t>(block, from, to)) ||
       (block.unit == 8 && copy_elements<std::uint64_t>(block, from, to)))) {
    return;
  }
  CopyBlock ordered = block;
  // A short inner loop over small units would be mostly overhead. Of two long ones, the inner one
  // is that whose writes lie closer.
  if (block.columns.count < 8 && block.unit < 32) {
    if (block.planes.count >= 8 && block.planes.to < block.rows.to) {
      ordered = {block.rows, block.columns, block.planes, block.unit};
    } else if (block.columns.count < block.rows.count) {
      std::swap(ordered.rows, ordered.columns);
    }
  }
  with_copier<EachUnit>(block.unit, ordered, from, to);
}

void copy(const CopyBlock& block, const std::byte* from, std::byte* to) {
  // Where planes share the cache lines that they write, few rows' lines can wait for the next.
  constexpr std::ptrdiff_t few = 8;
  if (block.planes.to >= 64 || block.planes.count < 4 || block.rows.to < 1024 || block.unit < 4)
    return copy_at_once(block, from, to);
  CopyBlock part = block;
  for (std::ptrdiff_t row = 0; row < block.rows.count; row += few) {
    part.rows.count = std::min(block.rows.count - row, few);
    copy_at_once(part, from + row * block.rows.from, to + row * block.rows.to);
  }
}

void copy_flipped(const CopyBlock& block, const std::byte* from, std::byte* to) {
  with_copier<EachUnit, true>(block.unit, block, from, to);
}

void gather(const std::byte* from, const std::ptrdiff_t* offsets, std::ptrdiff_t count,
            std::ptrdiff_t unit, std::byte* to) {
  with_copier<EachOffset>(unit, from, offsets, count, unit, to);
}

constexpr std::array rows{CopyKernel{kernel_info("strided_copy"), copy, copy_flipped, gather}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(CopyKernel, rows);
