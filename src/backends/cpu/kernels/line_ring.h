#pragma once

#include <cstddef>
#include <cstdint>

namespace ranvier::cpu {

/// Some lines of an image, in a buffer of `capacity` lines that they may wrap around once. A whole
/// image is the ring whose `first` is 0 and whose `capacity` is its height.
struct LineRing {
  const std::byte* data = nullptr;
  std::int64_t first = 0;  ///< The line that `data` stands for, before wrapping.
  std::int64_t capacity = 0;

  [[nodiscard]] const std::byte* line(std::int64_t number, std::size_t line_bytes) const {
    const std::int64_t index = number - first;
    return data +
           static_cast<std::size_t>(index < capacity ? index : index - capacity) * line_bytes;
  }
};

}  // namespace ranvier::cpu
