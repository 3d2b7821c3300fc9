#pragma once

#include <cstddef>

#include "backends/cpu/kernels/copy.h"
#include "base/function_ref.h"

namespace ranvier::cpu {

inline constexpr std::size_t longest_turned_row = 32;

/// Rows of a few elements, such as a detector's two classes, would leave most lanes idle. So they
/// are turned into columns, a strip at a time, for `visit(columns, count, step)`. Unless `y` is
/// null, it gets what is then in those, as rows again. `size` is that of an element.
void visit_as_columns(const CopyKernel& copier, const std::byte* x, std::byte* y, std::size_t rows,
                      std::size_t extent, std::size_t size,
                      FunctionRef<void(std::byte*, std::size_t, std::size_t)> visit);

}  // namespace ranvier::cpu
