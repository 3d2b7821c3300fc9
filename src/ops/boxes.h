#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "ops/operand.h"
#include "ops/signature.h"

// What the operators on boxes share. They work in float32, and each of their tensors may be float32
// or quantised, with a scale and zero point of its own.
namespace ranvier::ops {

/// Throws unless there is one input and one output of such a type for each role. A null role stands
/// for an int32 tensor.
void check_box_tensors(const Signature& signature, std::initializer_list<const char*> input_roles,
                       std::initializer_list<const char*> output_roles);

/// The real values of a tensor of such a type.
[[nodiscard]] std::vector<float> real_values(const Operand& operand);
/// The reverse. It rounds halves away from zero, and saturates.
void store_reals(std::span<const float> values, const Result& result);

struct Box {
  float x1 = 0, y1 = 0, x2 = 0, y2 = 0;

  [[nodiscard]] float width() const { return x2 - x1; }
  [[nodiscard]] float height() const { return y2 - y1; }
  [[nodiscard]] float centre_x() const { return x1 + width() / 2; }
  [[nodiscard]] float centre_y() const { return y1 + height() / 2; }

  static Box around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  /// From (x, y, width, height).
  static Box of_centre(const float* four) { return around(four[0], four[1], four[2], four[3]); }
  /// From (y, x) of any two opposite corners.
  static Box of_corners(const float* four) {
    return {std::min(four[1], four[3]), std::min(four[0], four[2]), std::max(four[1], four[3]),
            std::max(four[0], four[2])};
  }
  /// Moves the centre by (dx * width, dy * height), multiplies the sides by exp(dw) and exp(dh),
  /// and cuts the result to an image.
  [[nodiscard]] Box adjusted(const float* dx_dy_dw_dh, const float* image_height_width) const;
  void append_to(std::vector<float>& values) const {
    values.insert(values.end(), {x1, y1, x2, y2});
  }
};

/// The boxes in a tensor of (x1, y1, x2, y2). Throws if one has its corners out of order.
[[nodiscard]] std::vector<Box> checked_boxes(const Operand& operand);
/// Entry `box` of `images`. Throws unless it is below `image_count`.
[[nodiscard]] std::int64_t image_of(const Operand& images, std::int64_t box,
                                    std::int64_t image_count);

/// Intersection over union, and 0 for boxes that do not overlap.
[[nodiscard]] float overlap(const Box& a, const Box& b);

/// sums += weight * pixel, for each of `channels`.
void add_weighted(const float* pixel, float weight, std::int64_t channels, float* sums);

struct Candidate {
  float score = 0;
  Box box;
  std::int32_t label = 0;
};

/// Sorts by descending score, with ties in their old order and NaN last, and keeps the first
/// `limit`. Here and below, a negative limit is none.
void keep_best(std::vector<Candidate>& candidates, std::int64_t limit);
/// The same, but drops each one that overlaps a better, kept one by `max_overlap` or more.
void keep_best_apart(std::vector<Candidate>& candidates, std::int64_t limit, float max_overlap);

}  // namespace ranvier::ops
