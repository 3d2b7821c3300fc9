#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/upcoming.h"
#include "backends/cpu/work_split.h"
#include "ops/window.h"

namespace ranvier::cpu {

/// The lines of an input that the windows of some output lines cover.
inline IndexRange lines_read(const ops::SlidingAxis& height, IndexRange outputs) {
  if (outputs.first >= outputs.end) return {};
  const std::int64_t first = height.source(outputs.first, 0);
  return {std::clamp<std::int64_t>(first, 0, height.input),
          std::clamp<std::int64_t>(first + height.span(outputs.count()), 0, height.input)};
}

/// The part of `image` that `outputs` read, and no output line before them does.
inline Upcoming read_anew(const std::byte* image, std::int64_t line_bytes,
                          const ops::SlidingAxis& height, IndexRange outputs) {
  const IndexRange lines{lines_read(height, {0, outputs.first}).end,
                         lines_read(height, {0, outputs.end}).end};
  return {image + lines.first * line_bytes, static_cast<std::size_t>(lines.count() * line_bytes)};
}

}  // namespace ranvier::cpu
