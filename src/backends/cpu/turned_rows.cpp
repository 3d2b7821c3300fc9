#include "backends/cpu/turned_rows.h"

#include <algorithm>
#include <array>

#include "base/buffer.h"

namespace ranvier::cpu {

void visit_as_columns(const CopyKernel& copier, const std::byte* x, std::byte* y, std::size_t rows,
                      std::size_t extent, std::size_t size,
                      FunctionRef<void(std::byte*, std::size_t, std::size_t)> visit) {
  constexpr std::size_t line_bytes = 512;
  constexpr auto step = static_cast<std::ptrdiff_t>(line_bytes + buffer_alignment);
  alignas(buffer_alignment) std::array<std::byte, longest_turned_row * step> columns;
  const std::size_t strip = line_bytes / size;
  const auto element = static_cast<std::ptrdiff_t>(size);
  const auto width = static_cast<std::ptrdiff_t>(extent);
  for (std::size_t row = 0; row < rows; row += strip) {
    const std::size_t count = std::min(rows - row, strip);
    const auto height = static_cast<std::ptrdiff_t>(count);
    copier.copy({{}, {width, element, step}, {height, width * element, element}, element},
                x + row * extent * size, columns.data());
    visit(columns.data(), count, step / size);
    if (y == nullptr) continue;
    copier.copy({{}, {height, element, width * element}, {width, step, element}, element},
                columns.data(), y + row * extent * size);
  }
}

}  // namespace ranvier::cpu
