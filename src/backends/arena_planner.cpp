#include "backends/arena_planner.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace ranvier {

ArenaPlan plan_arena(std::span<const Lifetime> buffers, std::size_t alignment) {
  std::vector<std::size_t> by_size(buffers.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater{},
                           [&](std::size_t i) { return buffers[i].bytes; });

  struct Placed {
    std::size_t begin, end, first_step, last_step;
  };
  std::vector<Placed> placed;  // Sorted by `begin`.
  ArenaPlan plan{std::vector<std::size_t>(buffers.size()), 0};
  for (const std::size_t index : by_size) {
    const Lifetime& buffer = buffers[index];
    const std::size_t bytes = round_up(buffer.bytes, alignment);
    std::size_t offset = 0;
    for (const Placed& other : placed) {
      if (other.begin >= offset + bytes) break;
      if (other.first_step <= buffer.last_step && buffer.first_step <= other.last_step) {
        offset = std::max(offset, other.end);
      }
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::begin),
                  {offset, offset + bytes, buffer.first_step, buffer.last_step});
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace ranvier
