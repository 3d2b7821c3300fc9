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

// A transpose between pixels and planes, whose planar side goes through a buffer, in runs. It then
// does not matter if the planes would crowd one set of the first cache. And pixels of 5 to 7 bytes
// can be taken for 8, but for the last.
void transpose_through_buffer(const CopyLoop& planes, const CopyLoop& pixels, std::ptrdiff_t unit,
                              bool to_planes, const std::byte* from, std::byte* to) {
  constexpr std::ptrdiff_t run_bytes = 512;
  constexpr std::ptrdiff_t pitch = run_bytes + 64;
  constexpr std::ptrdiff_t most_planes = 32;
  alignas(64) std::byte buffer[most_planes * 3 / 2 * pitch];
  for (std::ptrdiff_t first = 0, length = 0; first < pixels.count; first += length) {
    // Tiles go through the pixels in order, so each replaces what the one before wrote too many.
    const bool is_widened = planes.count < 8 && pixels.count - first > SlimTile<std::uint8_t>::rows;
    length = std::min(pixels.count - first - (is_widened ? 1 : 0), run_bytes / unit);
    for (std::ptrdiff_t plane = 0, count = 0; plane < planes.count; plane += count) {
      count = planes.count - plane <= most_planes * 3 / 2 ? planes.count - plane : most_planes;
      const std::ptrdiff_t turned = is_widened ? 8 : count;
      const std::byte* const source = from + first * pixels.from + plane * planes.from;
      std::byte* const target = to + first * pixels.to + plane * planes.to;
      if (to_planes) {
        copy_at_once({{}, {turned, unit, pitch}, {length, pixels.from, unit}, unit}, source,
                     buffer);
        copy_at_once({{}, {}, {count, pitch, planes.to}, length * unit}, buffer, target);
      } else {
        copy_at_once({{}, {}, {count, planes.from, pitch}, length * unit}, source, buffer);
        copy_at_once({{}, {length, unit, pixels.to}, {turned, pitch, unit}, unit}, buffer, target);
      }
    }
  }
}

bool gains_by_a_buffer(const CopyLoop& planes, std::ptrdiff_t plane_step, const CopyLoop& pixels,
                       std::ptrdiff_t pixel_step, std::ptrdiff_t unit) {
  if (pixels.count * unit < 1024) return false;
  if (unit == 1 && planes.count > 4 && planes.count < 8) return pixel_step == planes.count;
  if (plane_step % 2048 != 0) return false;
  if (unit == 1) return planes.count >= 16;
  // Wider elements fill their lines sooner, and from memory no run is long enough.
  return planes.count >= (vector_bytes == 64 ? 128 : 32) &&
         planes.count * pixels.count * unit <= 8 << 20;
}

void copy(const CopyBlock& block, const std::byte* from, std::byte* to) {
  const auto [planes, rows, columns, unit] = block;
  if ((unit == 1 || unit == 4) && rows.from == unit && columns.to == unit) {
    const bool to_planes = gains_by_a_buffer(rows, rows.to, columns, columns.from, unit);
    if (to_planes || (unit == 1 && gains_by_a_buffer(columns, columns.from, rows, rows.to, unit))) {
      for (std::ptrdiff_t plane = 0; plane < planes.count; ++plane) {
        transpose_through_buffer(to_planes ? rows : columns, to_planes ? columns : rows, unit,
                                 to_planes, from + plane * planes.from, to + plane * planes.to);
      }
      return;
    }
  }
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
