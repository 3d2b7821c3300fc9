#pragma once

// A tensor that is larger than the caches arrives from memory. The CPU only fetches ahead for a
// loop that is reading it, in order, and that loop then waits. So the loops that have much to
// compute fetch what will be read after them.

#include <cstddef>
#include <cstdint>

namespace ranvier::cpu {

/// Memory that will be read soon.
struct Upcoming {
  const std::byte* data = nullptr;
  std::size_t bytes = 0;

  /// From part `first` up to `end`, of so many equal `parts`.
  template <class Count>
  [[nodiscard]] Upcoming share(Count first, Count end, Count parts) const {
    if (bytes == 0) return {};
    const std::size_t part = bytes / static_cast<std::size_t>(parts);
    return {data + part * static_cast<std::size_t>(first),
            part * static_cast<std::size_t>(end - first)};
  }
  /// It may wrap around.
  [[nodiscard]] std::size_t offset_from(const std::byte* place) const {
    return reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(place);
  }
};

/// Which of a step's tensors are streamed. A loop that takes some lines of those at a time fetches
/// the next ones.
struct Streams {
  bool input = false;
  bool output = false;
};

}  // namespace ranvier::cpu
