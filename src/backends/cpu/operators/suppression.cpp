// SelectBoxes and PickBoxes.

#include <algorithm>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/suppressor.h"
#include "ops/pick_boxes.h"
#include "ops/search.h"

namespace ranvier::cpu {
namespace {

// Null for no floor.
std::span<Ranked> list_candidates(const SuppressKernel& kernel, const float* scores,
                                  std::size_t count, const float* floor, Ranked* ranked) {
  const auto next = [&](std::size_t at) {
    return floor == nullptr ? at : kernel.find_above(scores, at, count, *floor);
  };
  Ranked* end = ranked;
  for (std::size_t at = next(0); at < count; at = next(at + 1)) *end++ = rank_score(scores[at], at);
  return {ranked, end};
}

class SuppressionOperator final : public CpuOperator {
 public:
  SuppressionOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), node_(node), kernel_(lowering.kernels.best<SuppressKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const Shape& scores = builder.shape(inputs[1]);
    const std::int64_t most =
        std::clamp<std::int64_t>(builder.shapes()[inputs[2]].integers()[0], 0, scores.back());
    // The reference loop can be stopped, since it counts its rounds.
    const std::int64_t most_pairs =
        std::min(builder.options().limits.operations, std::int64_t{1} << 32);
    if (scores.elements() == 0 || most > most_pairs / scores.elements()) {
      builder.add_reference_step(node_, "there are no boxes, or the search may be very long");
      return;
    }
    Step step{&kernel_,
              scores,
              static_cast<std::size_t>(most),
              builder.shape(outputs[0]).elements(),
              builder.read(inputs[0]),
              builder.read(inputs[1]),
              builder.read(inputs[3]),
              builder.read(node_.input(4)),
              builder.scratch(static_cast<std::size_t>(scores.back()) * sizeof(Ranked)),
              builder.scratch(Suppressor::kept_bytes(static_cast<std::size_t>(most)))};
    for (std::size_t index = 0; index < outputs.size(); ++index)
      step.results[index] = builder.write(outputs[index]);
    builder.add_step({kernel_.info.name()},
                     [step, op = node_.op.as<ops::SelectBoxes>()](const StepContext& context) {
                       op == nullptr ? step.pick(context) : step.select(context, *op);
                     });
  }

 private:
  struct Step {
    const SuppressKernel* kernel;
    Shape shape;  // Of the scores.
    std::size_t most;
    std::int64_t elements;  // Of the first output.
    Slot boxes, scores, overlap, floor, ranked, kept;
    Slot results[3]{};

    // For one class of one image.
    std::size_t suppress(const StepContext& context, std::int64_t group, std::int64_t image,
                         float max_overlap, bool centred,
                         FunctionRef<void(std::uint32_t, const ops::Box&)> keep) const {
      const float* const corners = context.at<float>(boxes) + image * shape.back() * 4;
      const std::span candidates =
          list_candidates(*kernel, context.at<float>(scores) + group * shape.back(),
                          static_cast<std::size_t>(shape.back()), context.at<float>(floor),
                          context.at<Ranked>(ranked));
      return Suppressor{*kernel, context.at<BoxBlock>(kept)}.run(
          candidates, most, max_overlap,
          [&](std::size_t box) {
            return centred ? ops::Box::of_centre(corners + 4 * box)
                           : ops::Box::of_corners(corners + 4 * box);
          },
          keep);
    }

    void select(const StepContext& context, const ops::SelectBoxes& op) const {
      const float max_overlap = ops::SelectBoxes::least_hiding(*context.at<float>(overlap));
      auto* const rows = context.at<std::int64_t>(results[0]);
      std::int64_t* row = rows;
      for (std::int64_t group = 0; group < shape[0] * shape[1]; ++group) {
        suppress(context, group, group / shape[1], max_overlap, op.centred,
                 [&](std::uint32_t box, const ops::Box&) {
                   *row++ = group / shape[1];
                   *row++ = group % shape[1];
                   *row++ = box;
                 });
      }
      std::fill(row, rows + elements, 0);
      *context.at<std::int64_t>(results[1]) = (row - rows) / 3;
    }

    void pick(const StepContext& context) const {
      auto* indices = context.at<std::uint32_t>(results[0]);
      auto* best = context.at<float>(results[1]);
      std::fill_n(indices, elements, 0);
      std::fill_n(best, elements, 0.0F);
      const std::size_t count = suppress(context, 0, 0, *context.at<float>(overlap), false,
                                         [&](std::uint32_t box, const ops::Box&) {
                                           *indices++ = box;
                                           *best++ = context.at<float>(scores)[box];
                                         });
      *context.at<std::int32_t>(results[2]) = static_cast<std::int32_t>(count);
    }
  };

  const Node& node_;
  const SuppressKernel& kernel_;
};

}  // namespace

Lowered lower_select_boxes(const Node& node, Lowering& lowering) {
  if (!node.op.as<ops::SelectBoxes>()->pads) return Unsupported{"the tuned step pads its rows"};
  return std::make_unique<SuppressionOperator>(node, lowering);
}

Lowered lower_pick_boxes(const Node& node, Lowering& lowering) {
  if (const ValueId id = node.input(5); id != no_value) {
    const Operand sigma = lowering.graph.operand(id);
    if (!lowering.graph.is_constant(id) || sigma.shape.elements() != 1 || *sigma.as<float>() != 0)
      return Unsupported{"the tuned step does not lower scores softly"};
  }
  return std::make_unique<SuppressionOperator>(node, lowering);
}

}  // namespace ranvier::cpu
