#include "backends/arena_planner.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace ranvier {
namespace {

std::vector<std::size_t> largest_first(std::span<const Lifetime> buffers) {
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return buffers[i].bytes; });
  return order;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> buffers, std::size_t alignment) {
  // A buffer is listed for each stretch of steps that it reaches, so it meets only its neighbours.
  constexpr std::size_t stretch = 8;
  constexpr std::size_t none = std::numeric_limits<std::size_t>::max();
  struct Placed {
    std::size_t buffer, next;  // The next in the same stretch.
  };
  // Two buffers meet where the later one begins, so nothing counts beyond the last beginning.
  std::size_t last_part = 0;
  for (const Lifetime& buffer : buffers) {
    last_part = std::max(last_part, buffer.first_step / stretch);
  }
  std::vector<std::size_t> heads(last_part + 1, none);
  std::vector<Placed> placed;
  placed.reserve(2 * buffers.size());
  std::vector<std::size_t> rivals;
  ArenaPlan plan{std::vector<std::size_t>(buffers.size()), 0};
  for (const std::size_t index : largest_first(buffers)) {
    const Lifetime& buffer = buffers[index];
    const std::size_t first = buffer.first_step / stretch;
    const std::size_t last = std::clamp(buffer.last_step / stretch, first, last_part);
    rivals.clear();
    for (std::size_t part = first; part <= last; ++part) {
      for (std::size_t at = heads[part]; at != none; at = placed[at].next) {
        const Lifetime& other = buffers[placed[at].buffer];
        if (other.first_step <= buffer.last_step && buffer.first_step <= other.last_step &&
            std::max(other.first_step / stretch, first) == part) {
          rivals.push_back(placed[at].buffer);
        }
      }
      placed.push_back({index, std::exchange(heads[part], placed.size())});
    }
    std::ranges::sort(rivals, {}, [&](std::size_t other) { return plan.offsets[other]; });
    const std::size_t bytes = round_up(buffer.bytes, alignment);
    std::size_t offset = 0;
    for (const std::size_t other : rivals) {
      if (plan.offsets[other] >= offset + bytes) break;
      offset = std::max(offset, plan.offsets[other] + round_up(buffers[other].bytes, alignment));
    }
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

std::optional<ArenaPlan> plan_centred_arena(std::span<const Lifetime> buffers,
                                            std::size_t alignment, std::size_t most_bytes) {
  // Smaller ones are mostly one thread's, and have an area of their own.
  constexpr std::size_t least_bytes = 4096;
  std::vector<Lifetime> small(buffers.begin(), buffers.end());
  std::size_t last_beginning = 0;
  for (Lifetime& buffer : small) {
    last_beginning = std::max(last_beginning, buffer.first_step);
    if (buffer.bytes >= least_bytes) buffer = {};
  }
  ArenaPlan plan = plan_arena(small, alignment);

  std::vector<std::size_t> middles;
  std::vector<std::uint64_t> taken(last_beginning + 1);  // At each step, a bit for each middle.
  for (const std::size_t index : largest_first(buffers)) {
    const auto [bytes, first, last] = buffers[index];
    if (bytes < least_bytes) break;
    const auto steps =
        std::span(taken).subspan(first, std::clamp(last, first, last_beginning) - first + 1);
    const auto free = static_cast<std::size_t>(
        std::countr_one(std::reduce(steps.begin(), steps.end(), std::uint64_t{0}, std::bit_or{})));
    if (free == std::numeric_limits<std::uint64_t>::digits) return std::nullopt;
    for (std::uint64_t& step : steps) step |= std::uint64_t{1} << free;
    const std::size_t half = round_up(divide_up<std::size_t>(bytes, 2), alignment);
    if (free == middles.size()) {
      middles.push_back(plan.bytes + half);
      plan.bytes += 2 * half;
      if (plan.bytes > most_bytes) return std::nullopt;
    }
    plan.offsets[index] = middles[free] - half;
  }
  return plan;
}

}  // namespace ranvier
