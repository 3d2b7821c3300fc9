#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"

namespace ranvier::cpu {

/// How many tasks to make of work that would take one core about `cycles`. Short work stays on one
/// thread, since handing it over and moving its data between caches would take longer. Long work
/// makes several tasks for each thread, so that a slow or late one holds nothing up. Those must be
/// longer still, since a task that another thread takes moves its data there, and later back.
inline std::int64_t task_count(double cycles, int threads) {
  constexpr double least_cycles = 6000;
  constexpr double least_to_take_over = 50'000;
  constexpr double most_for_each = 4;
  if (threads == 1) return 1;
  const double sharers = std::clamp<double>(cycles / least_cycles, 1, threads);
  const double for_each = std::clamp(cycles / least_to_take_over / threads, 1.0, most_for_each);
  return static_cast<std::int64_t>(sharers) * static_cast<std::int64_t>(for_each);
}

/// The same for tasks that take ranges of an image's or a sequence's rows. The step before has most
/// likely left those in the caches of the threads that get them again, so here it is leaving short
/// work to one thread that would move its data.
inline std::int64_t row_task_count(double cycles, int threads) {
  constexpr double least_cycles = 1000;
  const double sharers = std::min<double>(cycles / least_cycles, threads);
  return std::max(task_count(cycles, threads), static_cast<std::int64_t>(sharers));
}

/// What one core takes for a product. One row runs no faster than its weights arrive, which is as
/// long as several rows take.
inline double product_cycles(double cycles_per_row, std::int64_t rows) {
  return cycles_per_row * static_cast<double>(rows + 4);
}

/// Whether each thread should take its own rows of a pointwise product through all the weights,
/// though those are the larger. Weights are fetched ahead, and no core has changed them, while rows
/// would have to come from the core that wrote them. But enough rows must share each weight. Fewer
/// will do where the weights are small, or their `panels` could not be shared out evenly.
inline bool keeps_rows_apart(std::int64_t rows, std::size_t weight_bytes, std::int64_t panels,
                             int threads) {
  const bool is_uneven = round_up(panels, threads) * 6 > panels * 7;
  const std::int64_t least_rows = weight_bytes <= 512 << 10 || is_uneven ? 20 : 48;
  return threads > 1 && rows >= least_rows * threads;
}

struct IndexRange {
  std::int64_t first = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t count() const { return std::max<std::int64_t>(end - first, 0); }
  [[nodiscard]] IndexRange within(IndexRange other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
};

/// Items 0 to `items` - 1, cut into nearly equal ranges that each begin at a multiple of `grain`.
/// The longer ones are spread evenly, so each half of the ranges has half of the items.
class WorkSplit {
 public:
  WorkSplit() = default;
  WorkSplit(std::int64_t items, std::int64_t wanted_ranges, std::int64_t grain = 1)
      : items_(items),
        grain_(grain),
        ranges_(std::max<std::int64_t>(std::min(wanted_ranges, divide_up(items, grain)), 1)),
        least_grains_(divide_up(items, grain) / ranges_),
        longer_ranges_(divide_up(items, grain) % ranges_) {}

  [[nodiscard]] std::int64_t ranges() const { return ranges_; }
  [[nodiscard]] std::int64_t begin(std::int64_t range) const {
    const std::int64_t longer =
        longer_ranges_ == 0 ? 0 : divide_up(range * longer_ranges_, ranges_);
    return std::min((range * least_grains_ + longer) * grain_, items_);
  }
  [[nodiscard]] std::int64_t end(std::int64_t range) const { return begin(range + 1); }
  /// No range is longer than the first.
  [[nodiscard]] std::int64_t longest() const { return end(0); }

 private:
  std::int64_t items_ = 0;
  std::int64_t grain_ = 1;
  std::int64_t ranges_ = 1;
  std::int64_t least_grains_ = 0;
  std::int64_t longer_ranges_ = 0;
};

}  // namespace ranvier::cpu
