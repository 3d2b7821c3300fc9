#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/operand.h"

namespace ranvier::ops {

/// A tensor seen as [outer, extent, inner] around one axis.
struct Lines {
  std::int64_t outer = 1;
  std::int64_t extent = 1;
  std::int64_t inner = 1;

  /// Throws if `axis`, which may be negative, is out of range.
  static Lines along(const Shape& shape, std::int64_t axis) {
    const std::size_t at = resolve_axis(axis, shape.rank());
    return {shape.elements(0, at), shape[at], shape.elements(at + 1, shape.rank())};
  }
};

/// Copies each line of `x` out, lets `change` rewrite it, and puts it in the same place of `y`.
template <class Wide, class X, class Y, class Change>
void map_lines(const Lines& lines, const X* x, Y* y, const Change& change) {
  std::vector<Wide> line(static_cast<std::size_t>(lines.extent));
  for (std::int64_t index = 0; index < lines.outer * lines.inner; ++index) {
    const std::int64_t first =
        index / lines.inner * lines.extent * lines.inner + index % lines.inner;
    for (std::size_t at = 0; at < line.size(); ++at) line[at] = x[first + at * lines.inner];
    change(std::span(line));
    for (std::size_t at = 0; at < line.size(); ++at) {
      y[first + at * lines.inner] = static_cast<Y>(line[at]);
    }
  }
}

}  // namespace ranvier::ops
