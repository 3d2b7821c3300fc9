#include "ops/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/error.h"
#include "ops/boxes.h"
#include "ops/lines.h"
#include "ops/move.h"
#include "ops/shape_checks.h"
#include "ops/top_k.h"

namespace ranvier::ops {
namespace {

void expect_index_outputs(const Signature& signature, std::size_t count) {
  signature.expect_outputs(count);
  for (const TensorType* output : signature.outputs) {
    expect_dtype("each output", *output, {DataType::int64});
  }
}

// The indices of the slices in each class.
std::vector<std::vector<std::int64_t>> equal_slices(const Unique& op, const Operand& x) {
  const Lines lines = Lines::along(x.shape, op.axis);
  const std::vector<std::int64_t> keys = order_keys(x);
  std::map<std::vector<std::int64_t>, std::vector<std::int64_t>> members;
  for (std::int64_t index = 0; index < lines.extent; ++index) {
    std::vector<std::int64_t> slice;
    for (std::int64_t outer = 0; outer < lines.outer && !keys.empty(); ++outer) {
      const auto first = keys.begin() + (outer * lines.extent + index) * lines.inner;
      slice.insert(slice.end(), first, first + lines.inner);
    }
    members[slice].push_back(index);
  }
  std::vector<std::vector<std::int64_t>> classes;
  classes.reserve(members.size());
  for (auto& entry : members) classes.push_back(std::move(entry.second));
  if (!op.sorted) std::ranges::sort(classes);
  return classes;
}

std::vector<std::int64_t> selected_boxes(Operands inputs, bool centred) {
  const Shape& scores = inputs[1].shape;
  const std::int64_t limit = std::max<std::int64_t>(inputs[2].integers()[0], 0);
  const float max_overlap = SelectBoxes::least_hiding(*inputs[3].as<float>());
  const Operand& threshold = optional_operand(inputs, 4);
  std::vector<std::int64_t> rows;
  if (scores.elements() == 0) return rows;
  const auto* score = inputs[1].as<float>();
  for (std::int64_t group = 0; group < scores[0] * scores[1]; ++group) {
    const std::int64_t image = group / scores[1];
    std::vector<Candidate> candidates;
    for (std::int32_t box = 0; box < scores[2]; ++box, ++score) {
      if (threshold.present() && !(*score > *threshold.as<float>())) continue;
      const float* corners = inputs[0].as<float>() + (image * scores[2] + box) * 4;
      candidates.push_back(
          {*score, centred ? Box::of_centre(corners) : Box::of_corners(corners), box});
    }
    keep_best_apart(candidates, limit, max_overlap);
    for (const Candidate& kept : candidates) {
      rows.insert(rows.end(), {image, group % scores[1], kept.label});
    }
  }
  return rows;
}

}  // namespace

void NonZero::check(const Signature& signature) {
  signature.expect_inputs(1);
  expect_dtype("the input", signature.input(0), {DataType::boolean});
  expect_index_outputs(signature, 1);
}

Shape NonZero::infer(Operands inputs) {
  const auto* x = inputs[0].as<std::uint8_t>();
  const std::int64_t elements = inputs[0].shape.elements();
  return {std::max<std::int64_t>(static_cast<std::int64_t>(inputs[0].shape.rank()), 1),
          elements - std::count(x, x + elements, 0)};
}

void NonZero::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) {
  const Shape x = inputs[0].shape.rank() == 0 ? Shape{1} : inputs[0].shape;
  const std::int64_t elements = x.elements();
  auto* column = outputs[0].as<std::int64_t>();
  for (std::int64_t index = 0; index < elements; ++index) {
    if (inputs[0].as<std::uint8_t>()[index] == 0) continue;
    std::int64_t rest = index;
    for (std::size_t axis = x.rank(); axis-- > 0; rest /= x[axis]) {
      column[static_cast<std::int64_t>(axis) * outputs[0].shape[1]] = rest % x[axis];
    }
    ++column;
  }
}

void Unique::check(const Signature& signature) {
  signature.expect_inputs(1);
  expect_index_outputs(signature, 3);
}

std::vector<Shape> Unique::infer(Operands inputs) const {
  const std::int64_t extent = Lines::along(inputs[0].shape, axis).extent;
  // Empty slices are all equal, and may be too many to visit.
  const Shape classes{inputs[0].shape.elements() == 0 ? std::min<std::int64_t>(extent, 1)
                                                      : std::ssize(equal_slices(*this, inputs[0]))};
  return {classes, {extent}, classes};
}

void Unique::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  std::int64_t index = 0;
  for (const std::vector<std::int64_t>& members : equal_slices(*this, inputs[0])) {
    outputs[0].as<std::int64_t>()[index] = members.front();
    for (const std::int64_t member : members) outputs[1].as<std::int64_t>()[member] = index;
    outputs[2].as<std::int64_t>()[index++] = std::ssize(members);
  }
}

float SelectBoxes::least_hiding(float allowed) {
  require(allowed >= 0 && allowed <= 1, "the overlap must be from 0 to 1, got {}", allowed);
  // Denormals may read as zero.
  return std::max(std::nextafter(allowed, 2.0F), std::numeric_limits<float>::min());
}

void SelectBoxes::check(const Signature& signature) const {
  signature.expect_inputs(4, 1);
  expect_indices(signature, 2);
  for (const std::size_t input : {0U, 1U, 3U, 4U}) {
    if (!signature.has_input(input)) continue;
    expect_dtype(format_text("input {}", input), signature.input(input), {DataType::float32});
  }
  expect_index_outputs(signature, pads ? 2 : 1);
}

std::vector<Shape> SelectBoxes::infer(Operands inputs) const {
  expect_rank("the scores", inputs[1], 3);
  const Shape& scores = inputs[1].shape;
  expect_shape("the boxes", inputs[0], {scores[0], scores[2], 4});
  require(scores[2] <= std::numeric_limits<std::int32_t>::max(), "{} boxes are too many",
          scores[2]);
  for (const Operand& limit : inputs.subspan(2)) {
    require(!limit.present() || limit.shape.elements() == 1,
            "each limit must be one element, got shape {}", limit.shape);
  }
  if (!pads) return {{std::ssize(selected_boxes(inputs, centred)) / 3, 3}};
  const std::int64_t most = std::clamp<std::int64_t>(inputs[2].integers()[0], 0, scores[2]);
  return {{Shape{scores[0], scores[1], most}.elements(), 3}, {1}};
}

void SelectBoxes::evaluate(Operands inputs, Results outputs,
                           const Evaluation& /*evaluation*/) const {
  const std::vector<std::int64_t> rows = selected_boxes(inputs, centred);
  auto* const to = outputs[0].as<std::int64_t>();
  std::fill(std::ranges::copy(rows, to).out, to + outputs[0].shape.elements(), 0);
  if (pads) *outputs[1].as<std::int64_t>() = std::ssize(rows) / 3;
}

}  // namespace ranvier::ops
