#include "base/cache_size.h"

#include <unistd.h>

#include <algorithm>

namespace ranvier {

std::size_t core_cache_bytes() {
  static const std::size_t bytes = [] {
    const long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    // Larger ones are shared by several cores.
    return static_cast<std::size_t>(reported > 0 ? std::min(reported, 2L << 20) : 512L << 10);
  }();
  return bytes;
}

// The last cache also holds the weights, the other tensors, and what other cores use.
std::size_t streamed_tensor_bytes() {
  static const auto share =
      static_cast<std::size_t>(std::clamp(sysconf(_SC_LEVEL3_CACHE_SIZE) / 8, 0L, 4L << 20));
  return std::max(share, core_cache_bytes());
}

}  // namespace ranvier
