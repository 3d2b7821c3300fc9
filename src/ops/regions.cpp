#include "ops/regions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/allowance.h"
#include "base/error.h"
#include "ops/boxes.h"
#include "ops/scalar_math.h"
#include "ops/shape_checks.h"

namespace ranvier::ops {
namespace {

// A pixel along one axis, and its share in a bin.
struct Tap {
  std::int64_t pixel;
  float weight;
};
using Bin = std::vector<Tap>;

// The bins along one axis of a box that runs from `start` to `end` in a map of `extent` pixels.
std::vector<Bin> bins_of(RoiPool::Kind kind, const RoiPool::Axis& axis, float start, float end,
                         std::int64_t extent) {
  start /= axis.stride;
  end /= axis.stride;
  if (!(start >= 0 && end <= static_cast<float>(extent))) {
    fail(ErrorKind::bad_input, "a box runs from {} to {}, outside a feature map of {} pixels",
         start, end, extent);
  }
  if (kind == RoiPool::Kind::max) {
    start = std::round(start);
    end = std::round(end);
  }
  const float size = end - start + (kind == RoiPool::Kind::max ? 1.0F : 0.0F);
  const float step = std::max(size, 1.0F) / static_cast<float>(axis.bins);
  const std::int64_t samples =
      axis.samples > 0 ? axis.samples : static_cast<std::int64_t>(std::ceil(step));
  Allowance::spend_rounds(axis.bins, samples);
  std::vector<Bin> bins(axis.bins);
  for (std::int64_t index = 0; index < axis.bins; ++index) {
    const float low = start + step * static_cast<float>(index);
    if (kind == RoiPool::Kind::max) {
      const float high = start + step * static_cast<float>(index + 1);
      const std::int64_t last = std::min(static_cast<std::int64_t>(std::ceil(high)), extent);
      for (auto pixel = static_cast<std::int64_t>(low); pixel < last; ++pixel) {
        bins[index].push_back({pixel, 1});
      }
      continue;
    }
    // Bilinear weights factor by axis, so each pixel's shares are summed once for the whole bin.
    const auto add = [&bin = bins[index], extent](std::int64_t pixel, float weight) {
      pixel = std::min(pixel, extent - 1);
      if (weight == 0) return;
      const auto known = std::ranges::find(bin.rbegin(), bin.rend(), pixel, &Tap::pixel);
      (known == bin.rend() ? bin.emplace_back(Tap{pixel, 0}) : *known).weight += weight;
    };
    const auto count = static_cast<float>(samples);
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      const float place = low + step / count * (static_cast<float>(sample) + 0.5F);
      const float beyond = place - std::floor(place);
      add(static_cast<std::int64_t>(place), (1 - beyond) / count);
      add(static_cast<std::int64_t>(place) + 1, beyond / count);
    }
  }
  return bins;
}

// `result` starts as zeros, which an empty bin leaves.
void pool_bin(RoiPool::Kind kind, const Bin& rows, const Bin& columns, const float* image,
              const Shape& shape, float* result) {
  const std::int64_t channels = shape[3];
  Allowance::spend_rounds(std::ssize(rows) * std::ssize(columns), channels);
  if (kind == RoiPool::Kind::max && !rows.empty() && !columns.empty()) {
    std::fill_n(result, channels, -std::numeric_limits<float>::infinity());
  }
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const float* pixel = image + (row.pixel * shape[2] + column.pixel) * channels;
      if (kind == RoiPool::Kind::max) {
        std::transform(result, result + channels, pixel, result, maximum<float>);
      } else {
        add_weighted(pixel, row.weight * column.weight, channels, result);
      }
    }
  }
}

struct Peak {
  float x, y, height;
};

// Neighbouring pixels of `map` are `step` apart.
Peak find_peak(const float* map, std::int64_t side, std::int64_t step, float flatness) {
  std::int64_t best = 0;
  for (std::int64_t pixel = 1; pixel < side * side; ++pixel) {
    if (map[pixel * step] > map[best * step]) best = pixel;
  }
  const std::int64_t row = best / side;
  const std::int64_t column = best % side;
  const auto reflected = [&](std::int64_t at) { return at == side ? side - 2 : std::abs(at); };
  const auto near = [&](int down, int right) {
    return map[(reflected(row + down) * side + reflected(column + right)) * step];
  };
  Peak peak{static_cast<float>(column), static_cast<float>(row), near(0, 0)};
  const float gx = (near(0, 1) - near(0, -1)) / 2;
  const float gy = (near(1, 0) - near(-1, 0)) / 2;
  const float xx = near(0, -1) - 2 * peak.height + near(0, 1);
  const float yy = near(-1, 0) - 2 * peak.height + near(1, 0);
  const float xy = (near(1, 1) - near(1, -1) - near(-1, 1) + near(-1, -1)) / 4;
  const float determinant = xx * yy - xy * xy;
  if (std::abs(determinant) < flatness + flatness * xx * yy) return peak;

  constexpr float max_offset = 1.5F;
  float dx = (xy * gy - yy * gx) / determinant;
  float dy = (xy * gx - xx * gy) / determinant;
  if (const float longer = std::max(std::abs(dx), std::abs(dy)); longer > max_offset) {
    dx *= max_offset / longer;
    dy *= max_offset / longer;
  }
  const float curvature = (xx * dx + xy * dy) * dx + (xy * dx + yy * dy) * dy;
  return {peak.x + dx, peak.y + dy, peak.height + gx * dx + gy * dy + curvature / 2};
}

}  // namespace

void RoiPool::check(const Signature& signature) const {
  check_box_tensors(signature, {"the input", "the tensor of boxes", nullptr}, {"the output"});
  for (const Axis& axis : {rows, columns}) {
    require(axis.bins > 0, "the output's height and width must be positive, got {}", axis.bins);
    require(axis.stride > 0, "the strides must be positive, got {}", axis.stride);
    require(axis.samples >= 0, "the counts of samples must be 0 or more, got {}", axis.samples);
  }
}

Shape RoiPool::infer(Operands inputs) const {
  expect_rank("the input", inputs[0], 4);
  expect_rank("the boxes", inputs[1], 2);
  const Shape& x = inputs[0].shape;
  const std::int64_t count = inputs[1].shape[0];
  require(x[1] > 0 && x[2] > 0, "the input, {}, has no pixels", x);
  expect_shape("the boxes", inputs[1], {count, 4});
  expect_shape("the boxes' images", inputs[2], {count});
  return {count, rows.bins, columns.bins, x[3]};
}

void RoiPool::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Shape& shape = inputs[0].shape;
  const std::vector<float> x = real_values(inputs[0]);
  std::vector<float> result(outputs[0].shape.elements());
  float* next = result.data();
  std::int64_t index = 0;
  for (const Box& box : checked_boxes(inputs[1])) {
    const float* image = x.data() + image_of(inputs[2], index++, shape[0]) * shape.elements(1, 4);
    const std::vector<Bin> column_bins = bins_of(kind, columns, box.x1, box.x2, shape[2]);
    for (const Bin& row : bins_of(kind, rows, box.y1, box.y2, shape[1])) {
      for (const Bin& column : column_bins) {
        pool_bin(kind, row, column, image, shape, next);
        next += shape[3];
      }
    }
  }
  store_reals(result, outputs[0]);
}

void HeatmapPeaks::check(const Signature& signature) const {
  check_box_tensors(signature, {"the tensor of heat maps", "the tensor of boxes"},
                    {"the output of scores", "the output of points"});
}

std::vector<Shape> HeatmapPeaks::infer(Operands inputs) const {
  const Shape& maps = inputs[0].shape;
  require(maps.rank() == 4 && maps[1] == maps[2] && maps[1] >= 2,
          "the heat maps must be [count,side,side,points] with a side of 2 or more, got {}", maps);
  expect_shape("the boxes", inputs[1], {maps[0], 4});
  return {{maps[0], maps[3]}, {maps[0], maps[3], 2}};
}

void HeatmapPeaks::evaluate(Operands inputs, Results outputs,
                            const Evaluation& /*evaluation*/) const {
  const std::vector<float> maps = real_values(inputs[0]);
  const std::int64_t side = inputs[0].shape[1];
  const std::int64_t points = inputs[0].shape[3];
  const auto fraction = [&](float pixel) { return (pixel + 0.5F) / static_cast<float>(side); };
  std::vector<float> heights;
  std::vector<float> places;
  const float* map = maps.data();
  for (const Box& box : checked_boxes(inputs[1])) {
    for (std::int64_t point = 0; point < points; ++point) {
      const Peak peak = find_peak(map + point, side, points, flatness);
      heights.push_back(peak.height);
      places.push_back(box.x1 + box.width() * fraction(peak.x));
      places.push_back(box.y1 + box.height() * fraction(peak.y));
    }
    map += side * side * points;
  }
  store_reals(heights, outputs[0]);
  store_reals(places, outputs[1]);
}

}  // namespace ranvier::ops
