#include "ops/slice.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {
namespace {

constexpr std::size_t max_entries = 31;  // Fewer than a mask has bits.

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

struct Entry {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t step;
  std::uint32_t bit;
};

Range sized_range(const Entry& entry, std::int64_t extent) {
  require(entry.begin >= 0 && entry.begin <= extent && entry.end >= -1 &&
              entry.end <= extent - entry.begin,
          "begin {} and size {} do not fit an extent of {}", entry.begin, entry.end, extent);
  return {entry.begin, entry.end == -1 ? extent - entry.begin : entry.end};
}

Range entry_range(const Slice& op, const Entry& entry, std::int64_t extent) {
  if (op.end == Slice::End::size) return sized_range(entry, extent);
  require(entry.step != 0, "a step must not be 0");
  const std::int64_t step = std::clamp(entry.step, -extent - 1, extent + 1);
  const std::int64_t start = step > 0 ? 0 : extent - 1;
  const std::int64_t stop = step > 0 ? extent : -1;
  const auto cut = [&](std::int64_t position) {
    return std::clamp(position, std::min(start, stop), std::max(start, stop));
  };
  const auto place = [&](std::int64_t bound) { return cut(bound < 0 ? bound + extent : bound); };
  const std::int64_t first = (op.begin_mask & entry.bit) != 0 ? start : place(entry.begin);
  if ((op.shrink_mask & entry.bit) != 0) {
    require(first >= 0 && first < extent, "index {} is out of range for an extent of {}",
            entry.begin, extent);
    return {first, 1};
  }
  std::int64_t last = stop;
  if ((op.end_mask & entry.bit) == 0) {
    last = op.end == Slice::End::offset ? cut(checked_add(first, entry.end)) : place(entry.end);
  }
  const std::int64_t distance = std::max<std::int64_t>(step > 0 ? last - first : first - last, 0);
  return {first, divide_up(distance, std::abs(step)), step};
}

std::vector<Entry> entries_of(Operands inputs) {
  const std::vector<std::int64_t> begins = inputs[1].integers();
  const std::size_t count = begins.size();
  require(count <= max_entries, "a slice has at most {} entries, got {}", max_entries, count);
  const std::vector<std::int64_t> ends = integers_of("like begin, end", inputs[2], count);
  const std::vector<std::int64_t> steps =
      optional_operand(inputs, 3).present() ? integers_of("like begin, the steps", inputs[3], count)
                                            : std::vector<std::int64_t>(count, 1);
  std::vector<Entry> entries;
  entries.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    entries.push_back({begins[index], ends[index], steps[index], 1U << index});
  }
  return entries;
}

struct SlicedRanges {
  std::vector<Range> ranges;  // One for each axis of the input.
  Shape shape;
};

SlicedRanges select(const Slice& op, Operands inputs) {
  const Shape& x = inputs[0].shape;
  const std::vector<Entry> entries = entries_of(inputs);
  SlicedRanges selection;
  auto& [ranges, shape] = selection;
  const auto take_whole_until = [&](std::size_t axis) {
    while (selection.ranges.size() < axis) {
      selection.ranges.push_back({0, x[selection.ranges.size()]});
      selection.shape.push_back(selection.ranges.back().count);
    }
  };
  if (optional_operand(inputs, 4).present()) {
    take_whole_until(x.rank());
    const auto axes = integers_of("like begin, the axes", inputs[4], entries.size());
    for (std::size_t index = 0; index < axes.size(); ++index) {
      const std::size_t axis = resolve_axis(axes[index], x.rank());
      ranges[axis] = entry_range(op, entries[index], x[axis]);
      shape[axis] = ranges[axis].count;
    }
    return selection;
  }
  const std::uint32_t used = (1U << entries.size()) - 1;
  const auto named =
      static_cast<std::size_t>(std::popcount(used & ~op.ellipsis_mask & ~op.new_axis_mask));
  require(named <= x.rank(), "the slice has entries for {} axes, but the input is {}", named, x);
  for (const Entry& entry : entries) {
    if ((op.ellipsis_mask & entry.bit) != 0) {
      take_whole_until(ranges.size() + x.rank() - named);
    } else if ((op.new_axis_mask & entry.bit) != 0) {
      shape.push_back(1);
    } else {
      ranges.push_back(entry_range(op, entry, x[ranges.size()]));
      if ((op.shrink_mask & entry.bit) == 0) shape.push_back(ranges.back().count);
    }
  }
  take_whole_until(x.rank());
  return selection;
}

Moves read_ranges(const Shape& x, std::span<const Range> ranges) {
  std::vector<MoveAxis> axes;
  std::int64_t from = 0;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    axes.push_back({ranges[axis].count, ranges[axis].step * step_of(x, axis)});
    from += ranges[axis].first * step_of(x, axis);
  }
  return {dense_move(std::move(axes), from)};
}

}  // namespace

void Slice::check(const Signature& signature) const {
  check_mover(signature, 2, 2);
  require(std::popcount(ellipsis_mask) <= 1, "a slice may have one ellipsis, but its mask is {:#b}",
          ellipsis_mask);
  require(!signature.has_input(4) || (shrink_mask | ellipsis_mask | new_axis_mask) == 0,
          "a slice that names its axes can neither drop nor insert one, nor have an ellipsis");
  require(
      end != End::size || (!signature.has_input(3) && (begin_mask | end_mask | shrink_mask) == 0),
      "a slice by size has no steps and no masks for its bounds");
}

Shape Slice::infer(Operands inputs) const { return select(*this, inputs).shape; }

Moves Slice::moves(Operands inputs) const {
  return read_ranges(inputs[0].shape, select(*this, inputs).ranges);
}

void Slice::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void Reverse::check(const Signature& signature) const { check_mover(signature, 1); }

Shape Reverse::infer(Operands inputs) const {
  named_axes(inputs[1].integers(), inputs[0].shape.rank());  // Checks them.
  return inputs[0].shape;
}

Moves Reverse::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  std::vector<Range> ranges;
  for (const bool reversed : named_axes(inputs[1].integers(), x.rank())) {
    const std::int64_t extent = x[ranges.size()];
    ranges.push_back(reversed ? Range{extent - 1, extent, -1} : Range{0, extent});
  }
  return read_ranges(x, ranges);
}

void Reverse::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void Tile::check(const Signature& signature) const { check_mover(signature, 1); }

Shape Tile::infer(Operands inputs) const {
  Shape output = inputs[0].shape;
  const auto copies = integers_of("the numbers of copies", inputs[1], output.rank());
  for (std::size_t axis = 0; axis < output.rank(); ++axis) {
    require(copies[axis] >= 0, "the numbers of copies must not be negative, got [{}]",
            joined(copies, ","));
    output[axis] = checked_multiply(output[axis], copies[axis]);
  }
  return output;
}

Moves Tile::moves(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::vector<std::int64_t> copies = inputs[1].integers();
  std::vector<MoveAxis> axes;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    axes.push_back({copies[axis], 0});
    axes.push_back({x[axis], step_of(x, axis)});
  }
  return {dense_move(std::move(axes))};
}

void Tile::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

}  // namespace ranvier::ops
