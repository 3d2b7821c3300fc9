#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace ranvier {

/// A buffer that is in use from `first_step` to `last_step`, both included.
struct Lifetime {
  std::size_t bytes = 0;
  std::size_t first_step = 0;
  std::size_t last_step = 0;
};

struct ArenaPlan {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Places buffers so that no two that are in use at once overlap. The largest go first, each into
/// the lowest gap that holds it, which also keeps small tensors on the same warm cache lines.
ArenaPlan plan_arena(std::span<const Lifetime> buffers, std::size_t alignment);

/// The same for two threads, of which one writes the first half of each large buffer and the other
/// the second. Those that share memory share their middle, so a cache line keeps to one core.
/// Nothing if that would take more than `most_bytes`.
std::optional<ArenaPlan> plan_centred_arena(std::span<const Lifetime> buffers,
                                            std::size_t alignment, std::size_t most_bytes);

}  // namespace ranvier
