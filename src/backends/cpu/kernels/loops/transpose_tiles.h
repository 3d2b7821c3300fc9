#pragma once

// Transposes in registers. Zipping the two halves of a list of m elements doubles each one's index
// modulo m - 1, and transposing a matrix of r rows multiplies it by r. So log2(r) zips transpose
// any matrix whose rows are a power of two, and log2(c) of the inverse, any whose columns are.

namespace ranvier::cpu::RANVIER_SET {

/// Shuffles are cheapest within segments of this many bytes.
inline constexpr std::size_t segment_bytes = 16;
/// Wider tiles fit fewer matrices, and of small elements they would take many registers.
inline constexpr std::size_t most_segments = set_isa != Isa::generic && vector_bytes >= 32 ? 2 : 1;

template <class T, std::size_t segments = 1>
struct Shuffles {
  typedef T Vector [[gnu::vector_size(segments * segment_bytes)]];  // NOLINT(modernize-use-using)
  static constexpr std::size_t length = segment_bytes / sizeof(T);  // Of a segment.
  using Elements = std::make_index_sequence<segments * length>;

  template <std::size_t half, std::size_t... i>
  RANVIER_INLINE static Vector zip(Vector a, Vector b, std::index_sequence<i...> /*elements*/) {
    return __builtin_shufflevector(
        a, b, (i / length * length + (half * length + i % length) / 2 + i % 2 * sizeof...(i))...);
  }

  /// The same across all the segments.
  template <std::size_t half, std::size_t... i>
  RANVIER_INLINE static Vector zip_whole(Vector a, Vector b,
                                         std::index_sequence<i...> /*elements*/) {
    return __builtin_shufflevector(a, b, ((half * sizeof...(i) + i) / 2 + i % 2 * sizeof...(i))...);
  }

  // For one segment only, as are those that use it.
  template <std::size_t odd, std::size_t... i>
  RANVIER_INLINE static Vector unzip(Vector a, Vector b, std::index_sequence<i...> /*elements*/) {
    return __builtin_shufflevector(a, b, (2 * i + odd)...);
  }

  template <std::size_t... i>
  RANVIER_INLINE static Vector reversed(Vector a, std::index_sequence<i...> /*elements*/) {
    return __builtin_shufflevector(a, a, (length - 1 - i)...);
  }

  /// Each segment from a place of its own, `step` apart.
  template <std::size_t... i>
  RANVIER_INLINE static Vector load_segments(const std::byte* from, std::ptrdiff_t step,
                                             std::index_sequence<i...> /*elements*/) {
    if constexpr (segments == 1) {
      return load<Vector>(from);
    } else {
      using Half = Shuffles<T, segments / 2>;
      constexpr typename Half::Elements half;
      return __builtin_shufflevector(Half::load_segments(from, step, half),
                                     Half::load_segments(from + step * (segments / 2), step, half),
                                     i...);
    }
  }

  /// Transposes a matrix of `rows` and `columns`, in each segment of `vectors`, or one that
  /// `spans` them all.
  template <std::size_t rows, std::size_t columns, bool spans = false, std::size_t count>
  RANVIER_INLINE static void transpose(Vector (&vectors)[count]) {
    constexpr bool zips = std::has_single_bit(rows) && (rows <= 4 * columns || columns % 2 == 1);
    static_assert(zips || !spans);
    constexpr int rounds = std::countr_zero(zips ? rows : columns);
    constexpr std::size_t half = count / 2;
    RANVIER_UNROLL
    for (int round = 0; round < rounds; ++round) {
      Vector next[count];
      RANVIER_UNROLL
      for (std::size_t k = 0; k < half; ++k) {
        if constexpr (spans) {
          next[2 * k] = zip_whole<0>(vectors[k], vectors[k + half], Elements{});
          next[2 * k + 1] = zip_whole<1>(vectors[k], vectors[k + half], Elements{});
        } else if constexpr (zips) {
          next[2 * k] = zip<0>(vectors[k], vectors[k + half], Elements{});
          next[2 * k + 1] = zip<1>(vectors[k], vectors[k + half], Elements{});
        } else {
          next[k] = unzip<0>(vectors[2 * k], vectors[2 * k + 1], Elements{});
          next[k + half] = unzip<1>(vectors[2 * k], vectors[2 * k + 1], Elements{});
        }
      }
      RANVIER_UNROLL
      for (std::size_t k = 0; k < count; ++k) vectors[k] = next[k];
    }
  }
};

// A tile copies `rows` by `columns` of a block. Its columns are read `from_step` apart, and its
// rows written `to_step` apart.

template <class T, std::size_t segments>
struct SquareTile {
  using S = Shuffles<T, segments>;
  static constexpr std::ptrdiff_t rows = S::length;
  static constexpr std::ptrdiff_t columns = segments * S::length;

  RANVIER_INLINE static void copy(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                  std::ptrdiff_t to_step) {
    typename S::Vector vectors[rows];
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k) {
      vectors[k] = S::load_segments(from + k * from_step, rows * from_step, typename S::Elements{});
    }
    S::template transpose<rows, rows>(vectors);
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k) store(to + k * to_step, vectors[k]);
  }
};

/// Reads and writes whole vectors, for sets that zip across segments in one instruction.
template <class T, std::size_t segments>
struct WholeTile {
  using S = Shuffles<T, segments>;
  static constexpr std::ptrdiff_t rows = segments * S::length;
  static constexpr std::ptrdiff_t columns = rows;

  RANVIER_INLINE static void copy(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                  std::ptrdiff_t to_step) {
    typename S::Vector vectors[rows];
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k)
      vectors[k] = load<typename S::Vector>(from + k * from_step);
    S::template transpose<rows, columns, true>(vectors);
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k) store(to + k * to_step, vectors[k]);
  }
};

/// For columns that are too short for a square, such as the nine taps of a filter of bytes.
template <class T>
struct ShortTile {
  using S = Shuffles<T>;
  static constexpr std::ptrdiff_t rows = S::length / 2;
  static constexpr std::ptrdiff_t columns = S::length;

  RANVIER_INLINE static void copy(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                  std::ptrdiff_t to_step) {
    using Halves = typename Shuffles<std::uint64_t>::Vector;
    typename S::Vector vectors[rows];
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k) {
      const Halves two{load<std::uint64_t>(from + 2 * k * from_step),
                       load<std::uint64_t>(from + (2 * k + 1) * from_step)};
      vectors[k] = reinterpret_cast<typename S::Vector>(two);
    }
    S::template transpose<columns, rows>(vectors);
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k) store(to + k * to_step, vectors[k]);
  }
};

/// The reverse: for rows that are too short for a square.
template <class T>
struct SlimTile {
  using S = Shuffles<T>;
  static constexpr std::ptrdiff_t rows = S::length;
  static constexpr std::ptrdiff_t columns = S::length / 2;

  RANVIER_INLINE static void copy(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                  std::ptrdiff_t to_step) {
    typename S::Vector vectors[columns];
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < columns; ++k)
      vectors[k] = load<typename S::Vector>(from + k * from_step);
    S::template transpose<columns, rows>(vectors);
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < rows; ++k) {
      using Halves = typename Shuffles<std::uint64_t>::Vector;
      store<std::uint64_t>(to + k * to_step, reinterpret_cast<Halves>(vectors[k / 2])[k % 2]);
    }
  }
};

/// Interleaves a few planes, as from planar to packed colours, or else takes them apart.
/// The packed side must be dense.
template <class T, std::ptrdiff_t planes, bool interleaves>
struct NarrowTile {
  using S = Shuffles<T>;
  static constexpr std::ptrdiff_t each = 1 + planes % 2;  // Zips need an even number of vectors.
  static constexpr std::ptrdiff_t segment = segment_bytes;
  static constexpr std::ptrdiff_t rows = interleaves ? each * S::length : planes;
  static constexpr std::ptrdiff_t columns = interleaves ? planes : each * S::length;

  RANVIER_INLINE static void copy(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                  std::ptrdiff_t to_step) {
    typename S::Vector vectors[planes * each];
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < planes * each; ++k) {
      vectors[k] = load<typename S::Vector>(
          from + (interleaves ? k / each * from_step + k % each * segment : k * segment));
    }
    S::template transpose<columns, rows>(vectors);
    RANVIER_UNROLL
    for (std::ptrdiff_t k = 0; k < planes * each; ++k) {
      store(to + (interleaves ? k * segment : k / each * to_step + k % each * segment), vectors[k]);
    }
  }
};

/// Covers a block with tiles, unless it is smaller than one. The last of each line moves back to
/// fit, and copies some elements again.
template <class T, class Tile>
bool copy_tiles(const CopyBlock& block, const std::byte* from, std::byte* to,
                std::ptrdiff_t run_bytes = 256) {
  const auto [planes, rows, columns, unit] = block;
  if (rows.count < Tile::rows || columns.count < Tile::columns) return false;
  // Within a patch, whole cache lines are used on both sides before the next are touched.
  constexpr std::ptrdiff_t size = sizeof(T);
  constexpr std::ptrdiff_t patch_rows = 256 / size;
  // Lines that are written far apart are fetched sooner in runs, if what is read then stays cached.
  const bool scatters = rows.to > columns.from && columns.from <= 1024;
  const std::ptrdiff_t patch_columns = std::max((scatters ? run_bytes : 64) / size, Tile::columns);
  for (std::ptrdiff_t plane = 0; plane < planes.count; ++plane) {
    for (std::ptrdiff_t top = 0; top < rows.count; top += patch_rows) {
      const std::ptrdiff_t bottom = std::min(top + patch_rows, rows.count);
      for (std::ptrdiff_t left = 0; left < columns.count; left += patch_columns) {
        const std::ptrdiff_t right = std::min(left + patch_columns, columns.count);
        for (std::ptrdiff_t y = top; y < bottom; y += Tile::rows) {
          const std::ptrdiff_t row = std::min(y, rows.count - Tile::rows);
          for (std::ptrdiff_t x = left; x < right; x += Tile::columns) {
            const std::ptrdiff_t column = std::min(x, columns.count - Tile::columns);
            Tile::copy(from + plane * planes.from + row * size + column * columns.from,
                       columns.from, to + plane * planes.to + row * rows.to + column * size,
                       rows.to);
          }
        }
      }
    }
  }
  return true;
}

template <class T, std::ptrdiff_t planes>
bool copy_narrow(const CopyBlock& block, const std::byte* from, std::byte* to) {
  constexpr std::ptrdiff_t packed = planes * sizeof(T);
  if constexpr (packed < std::ptrdiff_t{segment_bytes}) {
    if (block.columns.count == planes && block.rows.to == packed) {
      return copy_tiles<T, NarrowTile<T, planes, true>>(block, from, to);
    }
    if (block.rows.count == planes && block.columns.from == packed) {
      return copy_tiles<T, NarrowTile<T, planes, false>>(block, from, to);
    }
  }
  return false;
}

/// Interleaves two short runs in each of many planes, as a shuffle of two groups of channels does.
template <class T>
bool copy_pairs(const CopyBlock& block, const std::byte* from, std::byte* to) {
  using S = Shuffles<T, most_segments>;
  constexpr std::ptrdiff_t width = sizeof(typename S::Vector);
  const auto [planes, rows, columns, unit] = block;
  const std::ptrdiff_t last = rows.count * unit - width;
  if (columns.count != 2 || rows.to != 2 * unit || last < 0) return false;
  for (std::ptrdiff_t plane = 0; plane < planes.count; ++plane) {
    const std::byte* source = from + plane * planes.from;
    std::byte* target = to + plane * planes.to;
    for (std::ptrdiff_t next = 0; next < last + width; next += width) {
      const std::ptrdiff_t at = std::min(next, last);
      const auto a = load<typename S::Vector>(source + at);
      const auto b = load<typename S::Vector>(source + at + columns.from);
      store(target + 2 * at, S::template zip_whole<0>(a, b, typename S::Elements{}));
      store(target + 2 * at + width, S::template zip_whole<1>(a, b, typename S::Elements{}));
    }
  }
  return true;
}

/// For a block whose rows are read densely and whose columns are written so. False if no tile fits.
template <class T>
bool transpose(const CopyBlock& block, const std::byte* from, std::byte* to) {
  if constexpr (most_segments == 2 && vector_bytes == 64 && sizeof(T) == 4) {
    // Both write whole lines. Those that are a multiple of 4 KiB apart share a set of the first
    // cache, which holds fewer than the larger tile writes, and they gain from longer runs.
    const bool collide = block.rows.to % 4096 == 0;
    const std::ptrdiff_t run_bytes = collide && block.columns.from <= 256 ? 512 : 256;
    if ((!collide && copy_tiles<T, WholeTile<T, 4>>(block, from, to)) ||
        copy_tiles<T, SquareTile<T, 4>>(block, from, to, run_bytes)) {
      return true;
    }
  }
  if (copy_pairs<T>(block, from, to) ||
      copy_tiles<T, SquareTile<T, most_segments>>(block, from, to) ||
      copy_tiles<T, SquareTile<T, 1>>(block, from, to) || copy_narrow<T, 2>(block, from, to) ||
      copy_narrow<T, 3>(block, from, to) || copy_narrow<T, 4>(block, from, to) ||
      copy_narrow<T, 8>(block, from, to)) {
    return true;
  }
  if constexpr (sizeof(T) == 1) {
    return copy_tiles<T, ShortTile<T>>(block, from, to) ||
           copy_tiles<T, SlimTile<T>>(block, from, to);
  }
  return false;
}

}  // namespace ranvier::cpu::RANVIER_SET
