// The softmax of rows of bytes. A row waits for its largest element, its sum and the reciprocal of
// that, so as many rows as a vector has lanes take each pass together.

#include <bit>

#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/kernels/weighted_sum.h"

// After every ordinary header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/softmax_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

using ops::QuantizedSoftmax;

// Beyond this length, it pays to work out the output for every gap.
constexpr std::size_t longest_short_row = looks_up_quickly ? 192 : 63;

using RowNormaliser = Normaliser<std::int32_t>;

class SoftmaxRows {
 public:
  // NOLINTNEXTLINE(*-member-init): each pass fills what the next ones read
  RANVIER_INLINE explicit SoftmaxRows(const ByteLines& lines)
      : lines_(lines), uses_planes_(looks_up_quickly && lines.extent >= 8) {
    if (uses_planes_) term_planes_.fill(lines.tables->terms.data());
    if (uses_planes_ && is_short()) power_planes_.fill(lines.tables->powers.data());
  }

  RANVIER_INLINE void run() {
    const std::size_t extent = lines_.extent;
    for (std::size_t first = 0; first < lines_.count; first += lanes) {
      const std::size_t count = std::min(lines_.count - first, lanes);
      const std::uint8_t* const x = lines_.x + first * extent;
      std::uint8_t* const y = lines_.y + first * extent;
      find_tops(x, count);
      uses_planes_ ? sum_by_planes(x, count) : sum_singly(x, count);
      find_normalisers(count);
      if (!is_short()) {
        write_by_table(x, y, count);
      } else if (uses_planes_) {
        write_by_planes(x, y, count);
      } else {
        for (std::size_t row = 0; row < count; ++row)
          list_outputs(powers_[row], extent, normaliser(row), y + row * extent);
      }
    }
  }

 private:
  [[nodiscard]] RANVIER_INLINE bool is_short() const { return lines_.extent <= longest_short_row; }
  [[nodiscard]] RANVIER_INLINE std::uint8_t top(std::size_t row) const {
    return static_cast<std::uint8_t>(tops_[row]);
  }
  [[nodiscard]] RANVIER_INLINE RowNormaliser normaliser(std::size_t row) const {
    return {mantissas_[row], shifts_[row]};
  }

  RANVIER_INLINE void find_tops(const std::uint8_t* x, std::size_t count) {
    const std::size_t extent = lines_.extent;
    const std::uint8_t flip = lines_.x_flip;
    for (std::size_t row = 0; row < count; ++row, x += extent) {
      U8 largest{};
      for (std::size_t at = 0; at < extent; at += vector_bytes)
        largest = max(largest, read_bytes(x + at, extent - at, flip, 0));
      folded_[row] = largest;
    }
    U8 largest = fold_each(folded_, Largest{});
    largest = max(largest, as<U8>(as<U32>(largest) >> 16));
    // Flipping a sign bit adds 128, so stored bytes have the same gaps, modulo 256.
    store(tops_, max(largest, as<U8>(as<U32>(largest) >> 8)) ^ flip);
  }

  RANVIER_INLINE void sum_singly(const std::uint8_t* x, std::size_t count) {
    const std::size_t extent = lines_.extent;
    const QuantizedSoftmax& tables = *lines_.tables;
    for (std::size_t row = 0; row < count; ++row, x += extent) {
      const std::uint8_t largest = top(row);
      std::int64_t sum = 0;
      RANVIER_PRAGMA(GCC unroll 4)
      for (std::size_t at = 0; at < extent; ++at)
        sum += tables.terms[static_cast<std::uint8_t>(largest - x[at])];
      sums_[row] = sum;
      for (std::size_t at = 0; at < extent && is_short(); ++at)
        powers_[row][at] = tables.powers[static_cast<std::uint8_t>(largest - x[at])];
    }
  }

  RANVIER_INLINE void sum_by_planes(const std::uint8_t* x, std::size_t count) {
    constexpr std::size_t stretch = 1 << (31 - QuantizedSoftmax::sum_fraction_bits);
    const std::size_t extent = lines_.extent;
    const ByteLookup low(term_planes_.bytes[0]);
    const ByteLookup middle(term_planes_.bytes[1]);
    const ByteLookup high(term_planes_.bytes[2]);
    // What lies beyond a row's end gets a gap of 0.
    const std::int64_t excess =
        static_cast<std::int64_t>(-extent % vector_bytes) * lines_.tables->terms[0];
    for (std::size_t first = 0; first < extent; first += stretch) {
      for (std::size_t row = 0; row < count; ++row) {
        const std::uint8_t largest = top(row);
        U32 sums{};
        for (std::size_t at = first; at < std::min(first + stretch, extent); at += vector_bytes) {
          const U8 gaps = largest - read_bytes(x + row * extent + at, extent - at, 0, largest);
          sums += partial_sums(low(gaps)) + (partial_sums(middle(gaps)) << 8) +
                  (partial_sums(high(gaps)) << 16);
        }
        folded_[row] = as<U8>(sums);
      }
      const U32 totals = fold_each(reinterpret_cast<const U32*>(folded_), Add{});
      for (std::size_t row = 0; row < count; ++row)
        sums_[row] = (first == 0 ? -excess : sums_[row]) + totals[row];
    }
  }

  // As `QuantizedSoftmax::normaliser`.
  RANVIER_INLINE void find_normalisers(std::size_t count) {
    const std::int32_t bits = QuantizedSoftmax::sum_fraction_bits + lines_.tables->output_bits;
    for (std::size_t row = 0; row < count; ++row) {
      const auto sum = static_cast<std::uint64_t>(sums_[row]);
      const int zeros = std::countl_zero(sum);
      halves_[row] = static_cast<std::int32_t>(sum << zeros >> 33);
      shifts_[row] = std::min(63 - zeros + 30 - bits, 31);
    }
    // A row's has this bit already. A lane without a row would overflow on the reciprocal of 0.
    store(mantissas_, reciprocal_mantissas(load<I32>(halves_) | 1 << 30));
  }

  // The stored output for each of `count` powers, which are followed by others up to a whole
  // vector of bytes.
  RANVIER_INLINE void list_outputs(const std::int32_t* powers, std::size_t count,
                                   RowNormaliser normalise, std::uint8_t* outputs) const {
    for (std::size_t at = 0; at < count; at += vector_bytes) {
      I32 parts[4]{};
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part) {
        if (part > 0 && at + part * lanes >= count) break;
        parts[part] = normalise(load<I32>(powers + at + part * lanes));
      }
      const U8 bytes = narrow_to_bytes(parts[0], parts[1], parts[2], parts[3]) ^ lines_.y_flip;
      count - at >= vector_bytes ? store(outputs + at, bytes)
                                 : store_bytes(outputs + at, bytes, count - at);
    }
  }

  RANVIER_INLINE void write_by_table(const std::uint8_t* x, std::uint8_t* y, std::size_t count) {
    const std::size_t extent = lines_.extent;
    for (std::size_t row = 0; row < count; ++row, x += extent, y += extent) {
      alignas(vector_bytes) std::uint8_t outputs[256];
      list_outputs(lines_.tables->powers.data(), 256, normaliser(row), outputs);
      const ByteLookup look_up(outputs);
      for (std::size_t at = 0; at < extent; at += vector_bytes) {
        const std::size_t bytes = std::min(extent - at, vector_bytes);
        store_bytes(y + at, look_up(top(row) - load_bytes(x + at, bytes)), bytes);
      }
    }
  }

  RANVIER_INLINE void write_by_planes(const std::uint8_t* x, std::uint8_t* y, std::size_t count) {
    const std::size_t extent = lines_.extent;
    const U8 flip = splat<U8>(lines_.y_flip);
    const ByteLookup planes[]{
        ByteLookup(power_planes_.bytes[0]), ByteLookup(power_planes_.bytes[1]),
        ByteLookup(power_planes_.bytes[2]), ByteLookup(power_planes_.bytes[3])};
    // In place, a load would wait for the store before it, whose vector reaches into its row.
    U8 gaps[lanes][longest_short_row / vector_bytes + 1];
    for (std::size_t row = 0; row < count; ++row, x += extent) {
      for (std::size_t at = 0; at < extent; at += vector_bytes)
        gaps[row][at / vector_bytes] = top(row) - read_bytes(x + at, extent - at, 0, 0);
    }
    for (std::size_t row = 0; row < count; ++row, y += extent) {
      const RowNormaliser normalise = normaliser(row);
      for (std::size_t at = 0; at < extent; at += vector_bytes) {
        U8 bytes[4];
        RANVIER_UNROLL
        for (std::size_t place = 0; place < 4; ++place)
          bytes[place] = planes[place](gaps[row][at / vector_bytes]);
        I32 powers[4];
        join_planes(bytes, powers);
        const U8 outputs = pack_to_u8(pack_to_i16(normalise(powers[0]), normalise(powers[1])),
                                      pack_to_i16(normalise(powers[2]), normalise(powers[3])));
        store_bytes(y + at, outputs ^ flip, std::min(extent - at, vector_bytes));
      }
    }
  }

  ByteLines lines_;
  bool uses_planes_;
  alignas(vector_bytes) BytePlanes<3> term_planes_;
  alignas(vector_bytes) BytePlanes<4> power_planes_;
  U8 folded_[lanes]{};
  std::uint32_t tops_[lanes];
  std::int64_t sums_[lanes];
  std::int32_t halves_[lanes]{};
  std::int32_t mantissas_[lanes];
  std::int32_t shifts_[lanes];
  std::int32_t powers_[lanes][looks_up_quickly ? lanes : longest_short_row + 1]{};
};

[[gnu::noinline]] void softmax_rows(const ByteLines& lines) { SoftmaxRows(lines).run(); }

// The outputs of two scores follow from the gap between them, so they are worked out once for each.
void softmax_pairs(const ByteLines& lines) {
  std::uint8_t pairs[256][2];
  for (std::size_t gap = 0; gap < 256; ++gap) {
    pairs[gap][0] = static_cast<std::uint8_t>(gap ^ lines.x_flip);
    pairs[gap][1] = lines.x_flip;
  }
  ByteLines every_gap = lines;
  every_gap.x = every_gap.y = pairs[0];
  every_gap.count = 256;
  softmax_rows(every_gap);
  alignas(vector_bytes) std::uint8_t outputs[2][256];
  for (std::size_t gap = 0; gap < 256; ++gap) {
    outputs[0][gap] = pairs[gap][0];
    outputs[1][gap] = pairs[gap][1];
  }
  const ByteLookup of_larger(outputs[0]);
  const ByteLookup of_smaller(outputs[1]);
  const ByteLines own = lines;  // A copy, which no store can change.
  for (std::size_t at = 0; at < 2 * own.count; at += vector_bytes) {
    const std::size_t bytes = std::min(2 * own.count - at, vector_bytes);
    const U8 x = load_bytes(own.x + at, bytes) ^ own.x_flip;
    const U8 other = as<U8>(as<U16>(x) << 8 | as<U16>(x) >> 8);
    const U8 gaps = max(x, other) - min(x, other);
    store_bytes(own.y + at, x >= other ? of_larger(gaps) : of_smaller(gaps), bytes);
  }
}

void byte_softmax(const ByteLines& lines) {
  (lines.extent == 2 && lines.count >= 512 ? softmax_pairs : softmax_rows)(lines);
}

constexpr std::array byte_softmax_rows{
    ByteSoftmaxKernel{{kernel_info("u8_softmax_rows"), byte_softmax}}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ByteSoftmaxKernel, byte_softmax_rows);
