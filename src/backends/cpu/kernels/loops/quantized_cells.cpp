#include "backends/cpu/kernels/recurrent.h"
#include "ops/q15.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/q15.h"

// Each stage is a short loop over arrays that stay in the first cache. The 16-bit values are kept
// in 32-bit lanes, where they are rescaled, and only packed for logistic and tanh.
namespace ranvier::cpu::RANVIER_SET {
namespace {

using ops::lstm::Gate;
using enum Gate;
using Arrays = CellArrays<std::int32_t>;
constexpr int gate_bits = ops::QuantizedLstm::gate_fraction_bits;

class Multiplier {
 public:
  RANVIER_INLINE explicit Multiplier(FixedPointMultiplier multiplier)
      : mantissa_(splat<I32>(multiplier.mantissa)), exponent_(splat<I32>(multiplier.exponent)) {}

  RANVIER_INLINE I32 operator()(I32 value) const {
    return multiply_exact(value, mantissa_, exponent_);
  }

 private:
  I32 mantissa_;
  I32 exponent_;
};

RANVIER_INLINE I32 bounded(I32 value, std::int64_t low, std::int64_t high) {
  return clamp(value, splat<I32>(static_cast<std::int32_t>(low)),
               splat<I32>(static_cast<std::int32_t>(high)));
}

// An int16 plus any int32, saturated to int16.
RANVIER_INLINE I32 add_term(I32 sum, I32 term) {
  return sum + clamp(term, -32768 - sum, 32767 - sum);
}

RANVIER_INLINE I32 shifted_right(I32 value, int shift) {
  return shift_right_rounding(value, splat<I32>(shift));
}

RANVIER_INLINE I16 load_narrowed(const std::int32_t* from) {
  return pack_to_i16(load<I32>(from), load<I32>(from + lanes));
}

RANVIER_INLINE void store_widened(std::int32_t* to, I16 values) {
  store(to, as<I32>(zip_low(U16{}, as<U16>(values))) >> 16);
  store(to + lanes, as<I32>(zip_high(U16{}, as<U16>(values))) >> 16);
}

// These two saturate their inputs to int16.
void apply_logistic(std::int32_t* values, std::size_t count) {
  for (std::size_t at = 0; at < count; at += 2 * lanes) {
    store_widened(values + at, q15::logistic(load_narrowed(values + at)));
  }
}

void apply_tanh(const std::int32_t* from, std::size_t count, int fraction_bits, std::int32_t* to) {
  for (std::size_t at = 0; at < count; at += 2 * lanes) {
    store_widened(to + at, q15::tanh(load_narrowed(from + at), fraction_bits));
  }
}

// Rescales `values`, adds `zero_point`, and stores them as bytes within `range`.
template <class Byte>
void store_as_bytes(const std::int32_t* values, std::size_t count, FixedPointMultiplier multiplier,
                    std::int32_t zero_point, IntegerRange range, Byte* to) {
  const Multiplier rescale(multiplier);
  // The pack is unsigned, so signed bytes pass through it with their top bit flipped.
  constexpr std::uint8_t flip = std::is_signed_v<Byte> ? 0x80 : 0;
  for (std::size_t at = 0; at < count; at += vector_bytes) {
    I32 parts[4];
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) {
      const I32 scaled = rescale(load<I32>(values + at + part * lanes));
      parts[part] =
          bounded(scaled, range.min - zero_point, range.max - zero_point) + (zero_point + flip);
    }
    store(to + at, narrow_to_bytes(parts[0], parts[1], parts[2], parts[3]) ^ splat<U8>(flip));
  }
}

ops::QuantizedLstm::Moments moments_of(const std::int32_t* values, std::size_t units,
                                       Rounding rounding) {
  using U64 [[gnu::vector_size(vector_bytes)]] = std::uint64_t;
  U64 offset_sums{};
  U64 square_sums{};
  for (std::size_t at = 0; at < units; at += lanes) {
    const I32 value = load_first<I32>(values + at, std::min(units - at, lanes));
    const U64 offset = as<U64>(value + 32768);
    const U64 square = as<U64>(value * value);
    offset_sums += (offset & 0xFFFFFFFF) + (offset >> 32);
    square_sums += (square & 0xFFFFFFFF) + (square >> 32);
  }
  auto sum = -32768 * static_cast<std::int64_t>((units + lanes - 1) / lanes * lanes);
  std::int64_t squares = 0;
  for (std::size_t lane = 0; lane < lanes / 2; ++lane) {
    sum += static_cast<std::int64_t>(offset_sums[lane]);
    squares += static_cast<std::int64_t>(square_sums[lane]);
  }
  return ops::QuantizedLstm::Moments::of(sum, squares, static_cast<std::int64_t>(units), rounding);
}

void normalize(const QuantizedCell& cell, const Arrays arrays, Gate gate) {
  constexpr std::int32_t most = ops::QuantizedLstm::max_normalized;
  const std::size_t row = arrays.row(gate);
  const auto moments = moments_of(arrays.sums + row, arrays.units, cell.rounding);
  const Multiplier standardize(moments.inverse_deviation);
  const Multiplier rescale(cell.arithmetic.gates[gate].norm);
  for (std::size_t at = row; at < row + arrays.stride; at += lanes) {
    const I32 normalized =
        bounded(standardize(load<I32>(arrays.sums + at) * 1024 - moments.mean), -most, most);
    const I32 weighed =
        add_wrapping(normalized * load<I32>(arrays.norms + at), load<I32>(arrays.biases + at));
    store(arrays.sums + at, rescale(shifted_right(weighed, 10)));
  }
}

// Leaves the gate's values in its row of sums.
void open_gate(const QuantizedCell& cell, const Arrays arrays, Gate gate) {
  const Multiplier input(cell.arithmetic.gates[gate].input);
  const Multiplier recurrent(cell.arithmetic.gates[gate].recurrent);
  const std::size_t row = arrays.row(gate);
  std::int32_t* const sums = arrays.sums + row;
  for (std::size_t at = 0; at < arrays.stride; at += lanes) {
    const I32 first = bounded(input(load<I32>(arrays.input_sums + row + at)), -32768, 32767);
    store(sums + at, add_term(first, recurrent(load<I32>(sums + at))));
  }
  if (arrays.peepholes != nullptr && gate != cell_gate) {
    const Multiplier peephole(cell.arithmetic.gates[gate].peephole);
    for (std::size_t at = 0; at < arrays.stride; at += lanes) {
      const I32 seen = load<I32>(arrays.peepholes + row + at) * load<I32>(arrays.cell + at);
      store(sums + at, add_term(load<I32>(sums + at), peephole(seen)));
    }
  }
  if (arrays.norms != nullptr) normalize(cell, arrays, gate);
  if (gate == cell_gate) {
    apply_tanh(sums, arrays.stride, gate_bits, sums);
  } else {
    apply_logistic(sums, arrays.stride);
  }
}

void lstm(const QuantizedCell& cell, const Arrays& given, std::int8_t* hidden) {
  const Arrays arrays = given;  // A copy, which the stores cannot change.
  const ops::QuantizedLstm::Arithmetic& arithmetic = cell.arithmetic;
  const int cell_bits = arithmetic.cell_fraction_bits;
  const IntegerRange cell_range = arithmetic.cell_range;
  if (!arrays.is_coupled) open_gate(cell, arrays, input_gate);
  open_gate(cell, arrays, forget_gate);
  open_gate(cell, arrays, cell_gate);
  std::int32_t* const candidates = arrays.sums + arrays.row(cell_gate);
  for (std::size_t at = 0; at < arrays.stride; at += lanes) {
    const I32 forget = load<I32>(arrays.sums + arrays.row(forget_gate) + at);
    const I32 admitted = arrays.is_coupled ? 32767 - forget : load<I32>(arrays.sums + at);
    const I32 next = shifted_right(forget * load<I32>(arrays.cell + at), 15) +
                     shifted_right(admitted * load<I32>(candidates + at), 30 - cell_bits);
    store(arrays.cell + at, bounded(next, cell_range.min, cell_range.max));
  }
  open_gate(cell, arrays, output_gate);
  apply_tanh(arrays.cell, arrays.stride, cell_bits, candidates);
  std::int32_t* const gated = arrays.sums + arrays.row(output_gate);
  for (std::size_t at = 0; at < arrays.stride; at += lanes) {
    store(gated + at, load<I32>(gated + at) * load<I32>(candidates + at));
  }
  store_as_bytes(gated, arrays.stride, arithmetic.hidden, cell.hidden_zero_point, {-128, 127},
                 hidden);
}

void project(const QuantizedCell& cell, const std::int32_t* sums, std::size_t count,
             std::int8_t* h) {
  store_as_bytes(sums, count, cell.arithmetic.projection, cell.h_zero_point,
                 cell.arithmetic.projection_range, h);
}

// `ops::q15::multiply`, in 32-bit lanes.
RANVIER_INLINE I32 product_q15(const std::int32_t* a, const std::int32_t* b) {
  return (load<I32>(a) * load<I32>(b) + (1 << 14)) >> 15;
}

void joined_lstm(FixedPointMultiplier multiplier, const Arrays& given, std::uint8_t* h) {
  const Arrays arrays = given;
  const Multiplier rescale(multiplier);
  for (std::size_t at = 0; at < ops::lstm::gates.size() * arrays.stride; at += lanes) {
    store(arrays.sums + at,
          rescale(add_wrapping(load<I32>(arrays.input_sums + at), load<I32>(arrays.sums + at))));
  }
  std::int32_t* const admitted = arrays.sums + arrays.row(input_gate);
  std::int32_t* const forget = arrays.sums + arrays.row(forget_gate);
  std::int32_t* const candidates = arrays.sums + arrays.row(cell_gate);
  std::int32_t* const output = arrays.sums + arrays.row(output_gate);
  for (std::int32_t* gate : {admitted, forget, output}) apply_logistic(gate, arrays.stride);
  apply_tanh(candidates, arrays.stride, gate_bits, candidates);
  for (std::size_t at = 0; at < arrays.stride; at += lanes) {
    const I32 added = shifted_right(product_q15(admitted + at, candidates + at),
                                    15 - ops::JoinedLstm::cell_fraction_bits);
    const I32 next = add_term(product_q15(forget + at, arrays.cell + at), added);
    store(arrays.cell + at, next);
    store(candidates + at, next + next);
  }
  apply_tanh(candidates, arrays.stride, gate_bits, candidates);
  for (std::size_t at = 0; at < arrays.stride; at += lanes) {
    // The multiplier below halves this again, exactly, before it divides by 256.
    store(output + at, product_q15(output + at, candidates + at) * 2);
  }
  store_as_bytes(output, arrays.stride, {1 << 30, -8}, ops::JoinedLstm::zero_point, {0, 255}, h);
}

constexpr std::array quantized_cell_rows{
    QuantizedCellKernel{kernel_info("q8_cell"), lstm, project, joined_lstm}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(QuantizedCellKernel, quantized_cell_rows);
