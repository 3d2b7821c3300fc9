#include "backends/arena_planner.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "base/arithmetic.h"

namespace ranvier {

ArenaPlan plan_arena(std::span<const Lifetime> buffers, std::size_t alignment) {
  std::vector<std::size_t> by_size(buffers.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater{},
                           [&](std::size_t i) { return buffers[i].bytes; });

  // A buffer is listed for each stretch of steps that it reaches, so it meets only its neighbours.
  constexpr std::size_t stretch = 8;
  struct Placed {
    std::size_t begin, end, first_step, last_step;
  };
  // Two buffers meet where the later one begins, so nothing counts beyond the last beginning.
  std::size_t last_part = 0;
  for (const Lifetime& buffer : buffers) {
    last_part = std::max(last_part, buffer.first_step / stretch);
  }
  std::vector<std::vector<Placed>> placed(last_part + 1);
  for (std::vector<Placed>& part : placed) part.reserve(3 * stretch);
  std::vector<Placed> rivals;
  ArenaPlan plan{std::vector<std::size_t>(buffers.size()), 0};
  for (const std::size_t index : by_size) {
    const Lifetime& buffer = buffers[index];
    const std::size_t bytes = round_up(buffer.bytes, alignment);
    const std::size_t first = buffer.first_step / stretch;
    const std::size_t last = std::clamp(buffer.last_step / stretch, first, last_part);
    rivals.clear();
    for (std::size_t part = first; part <= last; ++part) {
      std::ranges::copy_if(placed[part], std::back_inserter(rivals), [&](const Placed& other) {
        return other.first_step <= buffer.last_step && buffer.first_step <= other.last_step &&
               std::max(other.first_step / stretch, first) == part;
      });
    }
    std::ranges::sort(rivals, {}, &Placed::begin);
    std::size_t offset = 0;
    for (const Placed& other : rivals) {
      if (other.begin >= offset + bytes) break;
      offset = std::max(offset, other.end);
    }
    for (std::size_t part = first; part <= last; ++part) {
      placed[part].push_back({offset, offset + bytes, buffer.first_step, buffer.last_step});
    }
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace ranvier
