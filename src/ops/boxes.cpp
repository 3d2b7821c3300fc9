#include "ops/boxes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/allowance.h"
#include "base/error.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

void check_box_tensor(const char* role, const TensorType& type) {
  if (role == nullptr) {
    expect_dtype("a list of indices", type, {DataType::int32});
    return;
  }
  expect_dtype(
      role, type,
      {DataType::float32, DataType::int8, DataType::uint8, DataType::int16, DataType::uint16});
  if (type.dtype != DataType::float32) expect_per_tensor(role, type);
}

template <class Visitor>
void dispatch_real(DataType type, const Visitor& visitor) {
  dispatch<float, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t>(type, visitor);
}

using Four [[gnu::vector_size(16)]] = float;

struct FourBoxes {
  Four x1, y1, x2, y2;

  static FourBoxes copies_of(const Box& box) {
    return {box.x1 - Four{}, box.y1 - Four{}, box.x2 - Four{}, box.y2 - Four{}};
  }
};

// For one pair of boxes or for four. It has no branch, since which pairs overlap is hard to guess.
template <class Boxes, class Real = decltype(Boxes::x1)>
Real overlaps(const Boxes& a, const Boxes& b) {
  const Real width = (b.x2 < a.x2 ? b.x2 : a.x2) - (a.x1 < b.x1 ? b.x1 : a.x1);
  const Real height = (b.y2 < a.y2 ? b.y2 : a.y2) - (a.y1 < b.y1 ? b.y1 : a.y1);
  const Real shared = width * height;
  const Real both = (a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared;
  return width > 0 && height > 0 ? shared / both : Real{};
}

}  // namespace

void check_box_tensors(const Signature& signature, std::initializer_list<const char*> input_roles,
                       std::initializer_list<const char*> output_roles) {
  signature.expect_inputs(input_roles.size());
  signature.expect_outputs(output_roles.size());
  std::size_t index = 0;
  for (const char* role : input_roles) check_box_tensor(role, signature.input(index++));
  index = 0;
  for (const char* role : output_roles) check_box_tensor(role, signature.output(index++));
}

std::vector<float> real_values(const Operand& operand) {
  std::vector<float> values(operand.shape.elements());
  const float scale = operand.type->scale();
  const auto zero = static_cast<float>(operand.type->zero_point());
  dispatch_real(operand.dtype(), [&]<class T>(T) {
    const T* stored = operand.as<T>();
    for (float& value : values) value = (static_cast<float>(*stored++) - zero) * scale;
  });
  return values;
}

void store_reals(std::span<const float> values, const Result& result) {
  dispatch_real(result.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      std::ranges::copy(values, result.as<T>());
    } else {
      const IntegerRange range = range_of(result.dtype());
      std::ranges::transform(values, result.as<T>(), [&](float value) {
        const std::int64_t steps = round_real(value / result.type->scale(), Rounding::exact);
        return static_cast<T>(std::clamp(steps + result.type->zero_point(), range.min, range.max));
      });
    }
  });
}

Box Box::adjusted(const float* dx_dy_dw_dh, const float* image_height_width) const {
  const Box moved =
      around(centre_x() + dx_dy_dw_dh[0] * width(), centre_y() + dx_dy_dw_dh[1] * height(),
             static_cast<float>(portable::exp(dx_dy_dw_dh[2])) * width(),
             static_cast<float>(portable::exp(dx_dy_dw_dh[3])) * height());
  const auto cut = [&](float value, int axis) {
    return std::min(std::max(value, 0.0F), image_height_width[axis]);
  };
  return {cut(moved.x1, 1), cut(moved.y1, 0), cut(moved.x2, 1), cut(moved.y2, 0)};
}

std::vector<Box> checked_boxes(const Operand& operand) {
  const std::vector<float> values = real_values(operand);
  std::vector<Box> boxes;
  boxes.reserve(values.size() / 4);
  for (std::size_t at = 0; at < values.size(); at += 4) {
    const Box box{values[at], values[at + 1], values[at + 2], values[at + 3]};
    if (!(box.x1 <= box.x2 && box.y1 <= box.y2)) {
      fail(ErrorKind::bad_input, "box {} is ({}); it must have x1 <= x2 and y1 <= y2", at / 4,
           join(std::span(values).subspan(at, 4)));
    }
    boxes.push_back(box);
  }
  return boxes;
}

std::int64_t image_of(const Operand& images, std::int64_t box, std::int64_t image_count) {
  const std::int64_t image = images.as<std::int32_t>()[box];
  if (image < 0 || image >= image_count) {
    fail(ErrorKind::bad_input, "box {} belongs to image {}, but there are {} images", box, image,
         image_count);
  }
  return image;
}

float overlap(const Box& a, const Box& b) { return overlaps(a, b); }

void add_weighted(const float* __restrict pixel, float weight, std::int64_t channels,
                  float* __restrict sums) {
  constexpr std::int64_t run = 16;  // With a fixed count the compiler uses vectors.
  for (; channels >= run; channels -= run, pixel += run, sums += run) {
#pragma GCC unroll 16
    for (std::int64_t at = 0; at < run; ++at) sums[at] += weight * pixel[at];
  }
  for (std::int64_t at = 0; at < channels; ++at) sums[at] += weight * pixel[at];
}

void keep_best(std::vector<Candidate>& candidates, std::int64_t limit) {
  std::ranges::stable_sort(candidates, [](const Candidate& a, const Candidate& b) {
    return a.score > b.score || (std::isnan(b.score) && !std::isnan(a.score));
  });
  if (limit >= 0 && limit < std::ssize(candidates)) candidates.resize(limit);
}

void keep_best_apart(std::vector<Candidate>& candidates, std::int64_t limit, float max_overlap) {
  keep_best(candidates, -1);
  std::vector<Candidate> kept;
  std::vector<FourBoxes> kept_boxes;  // The last may repeat its first.
  for (const Candidate& candidate : candidates) {
    if (std::ssize(kept) == limit) break;
    Allowance::spend_rounds(std::ssize(kept));
    const FourBoxes own = FourBoxes::copies_of(candidate.box);
    const auto hides = [&](const FourBoxes& better) {
      const auto halves =
          std::bit_cast<std::array<std::uint64_t, 2>>(overlaps(better, own) >= max_overlap);
      return (halves[0] | halves[1]) != 0;
    };
    if (std::ranges::any_of(kept_boxes, hides)) continue;
    const std::size_t lane = kept.size() % 4;
    if (lane == 0) kept_boxes.push_back(own);
    for (Four FourBoxes::* side : {&FourBoxes::x1, &FourBoxes::y1, &FourBoxes::x2, &FourBoxes::y2})
      (kept_boxes.back().*side)[lane] = (own.*side)[0];
    kept.push_back(candidate);
  }
  candidates = std::move(kept);
}

}  // namespace ranvier::ops
