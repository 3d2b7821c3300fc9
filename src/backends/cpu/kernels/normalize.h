#pragma once

// Kernels that rewrite each line of a tensor by what the whole line holds. All but `local_response`
// may work in place.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "backends/cpu/kernels/kernel_table.h"
#include "ops/softmax.h"

namespace ranvier::cpu {

enum class Norm : std::uint8_t { softmax, log_softmax, l2, local_response, moments, recorded };

/// Lines of `extent` floats. Rows lie one after another. Columns lie side by side, and the elements
/// of one are `step` apart.
struct FloatLines {
  /// One value for everything, or else one for each element of a row, or for each column.
  struct Parameter {
    const float* data = nullptr;
    bool varies = false;
  };

  const float* x = nullptr;
  float* y = nullptr;
  std::size_t count = 0;
  std::size_t extent = 0;
  std::size_t step = 1;
  /// `recorded` gives (x - mean) * scale + bias. `moments` has no use for `mean`.
  Parameter scale{};
  Parameter bias{};
  Parameter mean{};
};

/// The attributes of the operators, under their names there.
struct NormAttributes {
  float epsilon = 0;
  float alpha = 0;
  float beta = 0;
  float bias = 0;
  std::size_t radius = 0;
  float min = -std::numeric_limits<float>::infinity();  ///< These two bound what `recorded` gives.
  float max = std::numeric_limits<float>::infinity();
};

struct FloatNormKernel {
  KernelInfo info;
  Norm norm;
  bool takes_columns;
  void (*run)(const NormAttributes& attributes, const FloatLines& lines);
};

/// Writes only two elements of each column: its mean, and the sum of its squared distances from
/// that.
struct ColumnMomentsKernel {
  KernelInfo info;
  void (*run)(const FloatLines& columns);
};

/// Rows of bytes, one after another.
struct ByteLines {
  /// In a longer one, a sum of squares might not fit a lane.
  static constexpr std::int64_t longest_l2_row = 32768;

  const std::uint8_t* x = nullptr;
  std::uint8_t* y = nullptr;
  std::size_t count = 0;
  std::size_t extent = 0;
  std::uint8_t x_flip = 0;
  std::uint8_t y_flip = 0;
  const ops::QuantizedSoftmax* tables = nullptr;  ///< For `softmax`.
  std::uint8_t x_zero_point = 0;                  ///< For `l2`, as is the next.
  bool is_signed = false;
};

struct ByteNormKernel {
  KernelInfo info;
  void (*run)(const ByteLines& lines);
};
struct ByteL2Kernel : ByteNormKernel {};
struct ByteSoftmaxKernel : ByteNormKernel {
  static constexpr bool uses_dot = true;  ///< As `ByteTableKernel`, for its permutations.
};

/// Its lines are columns, which lie side by side. The elements of one are `step` apart.
struct ByteSoftmaxColumnsKernel {
  static constexpr bool uses_dot = true;
  /// The sum of a longer column might not fit a float.
  static constexpr std::size_t longest = 1 << (24 - ops::QuantizedSoftmax::sum_fraction_bits);

  KernelInfo info;
  std::size_t longest_turned;  ///< Up to this length, it pays to turn rows into columns.
  void (*run)(const ByteLines& columns, std::size_t step);
};

}  // namespace ranvier::cpu
