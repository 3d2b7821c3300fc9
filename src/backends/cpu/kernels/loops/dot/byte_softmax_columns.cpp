// The softmax of short columns of bytes, such as a segmentation's classes. Each lane has its own.

#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/kernels/weighted_sum.h"

// After every ordinary header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/softmax_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

using ops::QuantizedSoftmax;

// Looks up words of `places` bytes.
template <std::size_t places>
class WordLookup {
 public:
  RANVIER_INLINE explicit WordLookup(const std::int32_t* words) : words_(words) {
    if constexpr (looks_up_quickly) planes_.fill(words);
  }

  RANVIER_INLINE void operator()(U8 gaps, I32 (&found)[4]) const {
    if constexpr (looks_up_quickly) {
      U8 bytes[4]{};
      RANVIER_UNROLL
      for (std::size_t place = 0; place < places; ++place)
        bytes[place] = ByteLookup(planes_.bytes[place])(gaps);
      join_planes(bytes, found);
    } else {
      std::uint8_t indices[vector_bytes];
      store(indices, gaps);
      for (std::size_t part = 0; part < 4; ++part)
        found[part] = pick(indices + 4 * part, std::make_index_sequence<lanes>{});
    }
  }

 private:
  template <std::size_t... lane>
  RANVIER_INLINE I32 pick(const std::uint8_t* indices,
                          std::index_sequence<lane...> /*lanes*/) const {
    return I32{words_[indices[lane / 4 * 16 + lane % 4]]...};
  }

  const std::int32_t* words_;
  alignas(vector_bytes) BytePlanes<places> planes_{};
};

// A sum fits a float, whose bits then say where it leads and what follows.
RANVIER_INLINE Normaliser<I32> normaliser_of(I32 sums, std::int32_t output_bits) {
  const I32 bits = as<I32>(to_float(sums));
  const I32 leading = (bits >> 23) - 127;
  return {reciprocal_mantissas((bits & 0x7FFFFF) << 7 | 1 << 30),
          min(leading + (30 - QuantizedSoftmax::sum_fraction_bits - output_bits), splat<I32>(31))};
}

void softmax_columns(const ByteLines& shared_columns, std::size_t step) {
  const ByteLines columns = shared_columns;  // A copy, which no store can change.
  const WordLookup<3> look_terms_up(columns.tables->terms.data());
  const WordLookup<4> look_powers_up(columns.tables->powers.data());
  U8 gaps[ByteSoftmaxColumnsKernel::longest];
  for (std::size_t at = 0; at < columns.count; at += vector_bytes) {
    const std::size_t bytes = std::min(columns.count - at, vector_bytes);
    U8 top{};
    for (std::size_t row = 0; row < columns.extent; ++row) {
      gaps[row] = load_bytes(columns.x + row * step + at, bytes) ^ columns.x_flip;
      top = max(top, gaps[row]);
    }
    I32 sums[4]{};
    I32 words[4];
    for (std::size_t row = 0; row < columns.extent; ++row) {
      gaps[row] = top - gaps[row];
      look_terms_up(gaps[row], words);
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part) sums[part] += words[part];
    }
    Normaliser<I32> normalise[4];
    for (std::size_t part = 0; part < 4; ++part)
      normalise[part] = normaliser_of(sums[part], columns.tables->output_bits);
    for (std::size_t row = 0; row < columns.extent; ++row) {
      look_powers_up(gaps[row], words);
      const U8 outputs = pack_to_u8(pack_to_i16(normalise[0](words[0]), normalise[1](words[1])),
                                    pack_to_i16(normalise[2](words[2]), normalise[3](words[3])));
      store_bytes(columns.y + row * step + at, outputs ^ columns.y_flip, bytes);
    }
  }
}

constexpr std::array softmax_columns_rows{
    ByteSoftmaxColumnsKernel{kernel_info("u8_softmax_columns"),
                             vector_bytes == 64   ? 32
                             : vector_bytes == 32 ? 24
                                                  : 8,
                             softmax_columns}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ByteSoftmaxColumnsKernel, softmax_columns_rows);
