#include "ops/pick_boxes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/allowance.h"
#include "base/error.h"
#include "ops/boxes.h"
#include "ops/move.h"
#include "ops/shape_checks.h"

namespace ranvier::ops {

void PickBoxes::check(const Signature& signature) {
  signature.expect_inputs(5, 1);
  signature.expect_outputs(3);
  expect_indices(signature, 2);
  for (const std::size_t input : {0U, 1U, 3U, 4U, 5U}) {
    if (!signature.has_input(input)) continue;
    expect_dtype(format_text("input {}", input), signature.input(input), {DataType::float32});
  }
  expect_dtype("the indices", signature.output(0), {DataType::int32});
  expect_dtype("the kept scores", signature.output(1), {DataType::float32});
  expect_dtype("the count", signature.output(2), {DataType::int32});
}

std::vector<Shape> PickBoxes::infer(Operands inputs) {
  expect_rank("the scores", inputs[1], 1);
  const std::int64_t count = inputs[1].shape[0];
  expect_shape("the boxes", inputs[0], {count, 4});
  require(count <= std::numeric_limits<std::int32_t>::max(), "{} boxes are too many", count);
  for (const Operand& limit : inputs.subspan(2)) {
    require(!limit.present() || limit.shape.elements() == 1,
            "each limit must be one element, got shape {}", limit.shape);
  }
  const std::int64_t slots = inputs[2].integers()[0];
  require(slots >= 0, "the number of slots is {}", slots);
  return {{slots}, {slots}, {}};
}

void PickBoxes::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) {
  const float max_overlap = *inputs[3].as<float>();
  const float min_score = *inputs[4].as<float>();
  const Operand& softness = optional_operand(inputs, 5);
  const float sigma = softness.present() ? *softness.as<float>() : 0;
  if (!(sigma >= 0)) fail(ErrorKind::bad_input, "sigma must not be negative, got {}", sigma);

  std::vector<Candidate> left;
  for (std::int32_t index = 0; index < inputs[1].shape[0]; ++index) {
    const float score = inputs[1].as<float>()[index];
    const float* corners = inputs[0].as<float>() + std::int64_t{4} * index;
    if (score > min_score) left.push_back({score, Box::of_corners(corners), index});
  }
  const std::int64_t slots = outputs[0].shape[0];
  std::fill_n(outputs[0].as<std::int32_t>(), slots, 0);
  std::fill_n(outputs[1].as<float>(), slots, 0.0F);
  std::int32_t kept = 0;
  for (; kept < slots && !left.empty(); ++kept) {
    Allowance::spend_rounds(std::ssize(left));
    const Candidate best = *std::ranges::max_element(left, {}, &Candidate::score);
    outputs[0].as<std::int32_t>()[kept] = best.label;
    outputs[1].as<float>()[kept] = best.score;
    for (Candidate& other : left) {
      const float shared = overlap(best.box, other.box);
      if (sigma > 0) other.score *= std::exp(-0.5F / sigma * shared * shared);
      if (other.label == best.label || shared >= max_overlap) other.score = min_score;
    }
    std::erase_if(left, [&](const Candidate& other) { return !(other.score > min_score); });
  }
  *outputs[2].as<std::int32_t>() = kept;
}

}  // namespace ranvier::ops
