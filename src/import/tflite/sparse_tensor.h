#pragma once

#include <cstddef>
#include <span>

#include "import/tflite/flat_table.h"
#include "ranvier/shape.h"

namespace ranvier::tflite {

/// Fills `dense`, a tensor of `shape`, with zeros and the `stored` elements, which lie as the
/// SparsityParameters table `sparsity` says.
void densify(const FlatTable& sparsity, const Shape& shape, std::size_t element_size,
             std::span<const std::byte> stored, std::byte* dense);

}  // namespace ranvier::tflite
