#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "ops/quantized_lstm.h"

// What a recurrent layer does between its matrix products, for one item of the batch.
namespace ranvier::cpu {

/// Every array of these kernels has a multiple of so many elements, so they have no tails. Whatever
/// lies beyond the real units is computed with, and ignored.
inline constexpr std::size_t unit_grain = 64;

/// Arrays of 32-bit elements. All but `cell` have one row of `stride` for each gate that exists.
template <class T>
struct CellArrays {
  std::size_t units = 0;
  std::size_t stride = 0;
  bool is_coupled = false;        ///< The input gate has no row.
  const T* input_sums = nullptr;  ///< With the biases, unless there are norms.
  T* sums = nullptr;              ///< The recurrent products. They are overwritten.
  T* cell = nullptr;
  const T* peepholes = nullptr;  ///< Null, or with a row for the cell gate too, which is not read.
  const T* norms = nullptr;
  const T* biases = nullptr;  ///< Only with norms.

  [[nodiscard]] std::size_t row(ops::lstm::Gate gate) const {
    return (gate - (is_coupled ? 1 : 0)) * stride;
  }
};

/// The filters of an SVDF, whose own tensors are not padded.
struct FilterBank {
  std::size_t units = 0;
  std::size_t rank = 0;
  std::size_t memory = 0;
  const float* time_weights = nullptr;
  const float* projections = nullptr;  ///< One for each filter.
  const float* state = nullptr;        ///< Null for zeros.
  float* next_state = nullptr;
};

struct FloatCellKernel {
  KernelInfo info;
  void (*lstm)(const ops::Lstm& op, const CellArrays<float>& arrays, float* hidden);
  /// y = function(a + b), where `b` may be null. It may work in place.
  void (*activate)(ops::CellFunction function, const float* a, const float* b, std::size_t count,
                   float* y);
  /// Gives each unit's sum, before its bias.
  void (*filter)(const FilterBank& bank, float* sums);
};

struct QuantizedCell {
  ops::QuantizedLstm::Arithmetic arithmetic;
  std::int32_t hidden_zero_point = 0;
  std::int32_t h_zero_point = 0;
  Rounding rounding = Rounding::nearest_even;
};

struct QuantizedCellKernel {
  KernelInfo info;
  void (*lstm)(const QuantizedCell& cell, const CellArrays<std::int32_t>& arrays,
               std::int8_t* hidden);
  /// From the projection's sums to h. It may work in place.
  void (*project)(const QuantizedCell& cell, const std::int32_t* sums, std::size_t count,
                  std::int8_t* h);
  void (*joined_lstm)(FixedPointMultiplier multiplier, const CellArrays<std::int32_t>& arrays,
                      std::uint8_t* h);
};

}  // namespace ranvier::cpu
