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

}  // namespace ranvier
