#include "passes/regroup_axes.h"

#include <algorithm>
#include <limits>

namespace ranvier {
namespace {

// Elements that lie evenly apart in the source.
struct EvenRun {
  std::int64_t count;
  std::int64_t step;
};

// Innermost first.
std::vector<EvenRun> even_runs(const AxisOrder& order, const Shape& transposed) {
  std::vector<EvenRun> runs;
  for (std::size_t axis = order.size(); axis-- > 0;) {
    if (transposed[axis] == 1) continue;
    std::int64_t step = 1;
    for (std::size_t other = 0; other < order.size(); ++other) {
      if (order[other] > order[axis]) step *= transposed[other];
    }
    if (!runs.empty() && runs.back().count * runs.back().step == step) {
      runs.back().count *= transposed[axis];
    } else {
      runs.push_back({transposed[axis], step});
    }
  }
  return runs;
}

bool has_elements(const Shape& shape) {
  std::int64_t product = 1;
  return std::ranges::all_of(shape, [&](std::int64_t extent) {
    return extent > 0 && !__builtin_mul_overflow(product, extent, &product);
  });
}

}  // namespace

std::optional<AxisOrder> order_after_reshape(const AxisOrder& order, Shape transposed,
                                             Shape reshaped) {
  const std::size_t rank = reshaped.rank();
  if (order.empty() || transposed.rank() != order.size() || rank == 0) return std::nullopt;
  if (order[0] == 0 && transposed[0] == Shape::dynamic && reshaped[0] == Shape::dynamic)
    transposed[0] = reshaped[0] = 1;
  if (!has_elements(transposed) || !has_elements(reshaped)) return std::nullopt;

  std::vector<EvenRun> runs = even_runs(order, transposed);
  std::vector<std::int64_t> steps(rank);
  auto run = runs.begin();
  for (std::size_t axis = rank; axis-- > 0;) {
    // An axis of one element stays beside the next, as the height of a one-line image should.
    if (reshaped[axis] == 1) {
      if (axis + 1 < rank) steps[axis] = steps[axis + 1];
      continue;
    }
    if (run == runs.end() || run->count % reshaped[axis] != 0) return std::nullopt;
    steps[axis] = run->step;
    *run = {run->count / reshaped[axis], run->step * reshaped[axis]};
    if (run->count == 1) ++run;
  }
  if (run != runs.end()) return std::nullopt;
  if (reshaped[0] == 1) steps[0] = std::numeric_limits<std::int64_t>::max();
  for (std::size_t axis = 1; axis < rank; ++axis) {
    if (steps[axis] == 0) steps[axis] = steps[axis - 1];  // Those with no next one.
  }

  AxisOrder result(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    for (std::size_t other = 0; other < rank; ++other) {
      if (steps[other] > steps[axis] || (steps[other] == steps[axis] && other < axis))
        ++result[axis];
    }
  }
  return result;
}

}  // namespace ranvier
