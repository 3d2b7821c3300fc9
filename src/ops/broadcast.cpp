#include "ops/broadcast.h"

#include "base/error.h"

namespace ranvier::ops {

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (std::size_t axis = 0; axis < shorter.rank(); ++axis) {
    std::int64_t& extent = result[result.rank() - shorter.rank() + axis];
    require(extent == shorter[axis] || extent == 1 || shorter[axis] == 1,
            "shapes {} and {} do not broadcast", a, b);
    if (extent == 1) extent = shorter[axis];
  }
  return result;
}

std::int64_t broadcast_source(std::int64_t index, const Shape& to, const Shape& from) {
  std::int64_t source = 0;
  std::int64_t step = 1;
  for (std::size_t back = 1; back <= from.rank(); ++back) {
    const std::int64_t extent = to[to.rank() - back];
    if (from[from.rank() - back] != 1) {
      source += index % extent * step;
      step *= extent;
    }
    index /= extent;
  }
  return source;
}

}  // namespace ranvier::ops
