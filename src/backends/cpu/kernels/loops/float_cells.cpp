#include "backends/cpu/kernels/recurrent.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/vector_math.h"

// Each stage is a short loop over arrays that stay in the first cache.
namespace ranvier::cpu::RANVIER_SET {
namespace {

using ops::CellFunction;
using ops::lstm::Gate;
using enum Gate;
using Arrays = CellArrays<float>;
constexpr float infinity = std::numeric_limits<float>::infinity();

RANVIER_INLINE float total(F32 vector) {
  return fold_lanes(vector, [](F32 a, F32 b) { return a + b; })[0];
}

RANVIER_INLINE F32 load_sum(const float* a, const float* b, std::size_t at) {
  return b == nullptr ? load<F32>(a + at) : load<F32>(a + at) + load<F32>(b + at);
}

void activate(CellFunction function, const float* a, const float* b, std::size_t count, float* y) {
  if (function == CellFunction::logistic) {
    for (std::size_t at = 0; at < count; at += lanes) store(y + at, logistic(load_sum(a, b, at)));
  } else if (function == CellFunction::tanh) {
    for (std::size_t at = 0; at < count; at += lanes) store(y + at, tanh(load_sum(a, b, at)));
  } else {
    const ops::Activation bounds = ops::bounds_of(function);
    for (std::size_t at = 0; at < count; at += lanes) {
      store(y + at, clamp(load_sum(a, b, at), splat<F32>(bounds.min), splat<F32>(bounds.max)));
    }
  }
}

// The mean is taken off before the squares are summed, or a large one would swamp the variance.
void normalize(float* values, const float* norms, std::size_t units) {
  const auto count = static_cast<float>(units);
  F32 sums{};
  for (std::size_t at = 0; at < units; at += lanes) {
    sums += load_first<F32>(values + at, std::min(units - at, lanes));
  }
  const float mean = total(sums) / count;
  F32 squares{};
  for (std::size_t at = 0; at < units; at += lanes) {
    store(values + at, load<F32>(values + at) - mean);
    const F32 centred = load_first<F32>(values + at, std::min(units - at, lanes));
    squares = multiply_add(centred, centred, squares);
  }
  const float factor = 1 / __builtin_sqrtf(total(squares) / count + ops::Lstm::norm_epsilon);
  for (std::size_t at = 0; at < units; at += lanes) {
    store(values + at, load<F32>(values + at) * factor * load<F32>(norms + at));
  }
}

// Leaves the gate's values in its row of sums.
void open_gate(const Arrays arrays, Gate gate, CellFunction function = CellFunction::logistic) {
  const std::size_t row = arrays.row(gate);
  float* const sums = arrays.sums + row;
  if (arrays.peepholes != nullptr && gate != cell_gate) {
    for (std::size_t at = 0; at < arrays.units; at += lanes) {
      store(sums + at, multiply_add(load<F32>(arrays.peepholes + row + at),
                                    load<F32>(arrays.cell + at), load<F32>(sums + at)));
    }
  }
  if (arrays.norms == nullptr) {
    activate(function, sums, arrays.input_sums + row, arrays.units, sums);
    return;
  }
  activate(CellFunction::identity, sums, arrays.input_sums + row, arrays.units, sums);
  normalize(sums, arrays.norms + row, arrays.units);
  activate(function, sums, arrays.biases + row, arrays.units, sums);
}

void lstm(const ops::Lstm& op, const Arrays& given, float* hidden) {
  const Arrays arrays = given;  // A copy, which the stores cannot change.
  if (!arrays.is_coupled) open_gate(arrays, input_gate);
  open_gate(arrays, forget_gate);
  open_gate(arrays, cell_gate, op.function);
  const F32 clip = splat<F32>(op.cell_clip > 0 ? op.cell_clip : infinity);
  for (std::size_t at = 0; at < arrays.units; at += lanes) {
    const F32 forget = load<F32>(arrays.sums + arrays.row(forget_gate) + at);
    const F32 admitted = arrays.is_coupled ? 1 - forget : load<F32>(arrays.sums + at);
    const F32 added = admitted * load<F32>(arrays.sums + arrays.row(cell_gate) + at);
    store(arrays.cell + at,
          clamp(multiply_add(forget, load<F32>(arrays.cell + at), added), -clip, clip));
  }
  open_gate(arrays, output_gate);
  activate(op.function, arrays.cell, nullptr, arrays.units, hidden);
  const float* const output = arrays.sums + arrays.row(output_gate);
  for (std::size_t at = 0; at < arrays.units; at += lanes) {
    store(hidden + at, load<F32>(hidden + at) * load<F32>(output + at));
  }
}

void filter(const FilterBank& given, float* sums) {
  const FilterBank bank = given;
  const std::size_t past = bank.memory - 1;
  for (std::size_t unit = 0; unit < bank.units; ++unit) {
    F32 weighed{};
    float present = 0;
    for (std::size_t index = unit * bank.rank; index < (unit + 1) * bank.rank; ++index) {
      const std::size_t first = index * bank.memory;
      float* const next = bank.next_state + first;
      for (std::size_t at = 0; at < past; at += lanes) {
        const std::size_t count = std::min(past - at, lanes);
        F32 moved{};
        if (bank.state != nullptr) {
          weighed = multiply_add(load_first<F32>(bank.state + first + at, count),
                                 load_first<F32>(bank.time_weights + first + at, count), weighed);
          moved = load_first<F32>(bank.state + first + at + 1, count);
        }
        store_first(next + at, moved, count);
      }
      present += bank.projections[index] * bank.time_weights[first + past];
      if (past > 0) next[past - 1] = bank.projections[index];
      next[past] = 0;
    }
    sums[unit] = total(weighed) + present;
  }
}

constexpr std::array float_cell_rows{
    FloatCellKernel{kernel_info("f32_cell"), lstm, activate, filter}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatCellKernel, float_cell_rows);
