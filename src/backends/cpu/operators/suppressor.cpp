#include "backends/cpu/operators/suppressor.h"

#include <algorithm>
#include <functional>

namespace ranvier::cpu {

std::size_t Suppressor::run(std::span<Ranked> candidates, std::size_t limit, float max_overlap,
                            FunctionRef<ops::Box(std::uint32_t)> box_at,
                            FunctionRef<void(std::uint32_t, const ops::Box&)> keep) const {
  std::size_t count = 0;
  Ranked* const end = candidates.data() + candidates.size();
  for (std::size_t at = 0, sorted = 0; at < candidates.size() && count < limit; ++at) {
    if (at == sorted) {
      sorted = std::min(std::max(4 * at, 2 * limit), candidates.size());
      std::nth_element(&candidates[at], candidates.data() + sorted, end, std::greater{});
      std::sort(&candidates[at], candidates.data() + sorted, std::greater{});
    }
    const std::uint32_t position = candidates[at].position();
    const ops::Box box = box_at(position);
    if (kernel.hides(kept, count, box, max_overlap)) continue;
    BoxBlock& block = kept[count / BoxBlock::room];
    const std::size_t first = count++ % BoxBlock::room;
    for (std::size_t lane = first; lane < (first == 0 ? BoxBlock::room : first + 1); ++lane) {
      block.x1[lane] = box.x1;
      block.y1[lane] = box.y1;
      block.x2[lane] = box.x2;
      block.y2[lane] = box.y2;
    }
    keep(position, box);
  }
  return count;
}

}  // namespace ranvier::cpu
