// The last stage of a single-shot detector.

#include "ops/detection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/suppressor.h"
#include "ops/boxes.h"

namespace ranvier::cpu {
namespace {

// A tensor of floats or of quantised bytes.
struct RealArray {
  const TensorType* type;
  const std::byte* data;

  [[nodiscard]] float operator[](std::size_t at) const {
    float stored = 0;
    if (type->dtype == DataType::float32) {
      stored = reinterpret_cast<const float*>(data)[at];
    } else if (type->dtype == DataType::int8) {
      stored = reinterpret_cast<const std::int8_t*>(data)[at];
    } else {
      stored = reinterpret_cast<const std::uint8_t*>(data)[at];
    }
    return (stored - zero_point) * scale;
  }
  [[nodiscard]] std::array<float, 4> four(std::size_t at) const {
    return {(*this)[at], (*this)[at + 1], (*this)[at + 2], (*this)[at + 3]};
  }

  float scale = type->scale();
  float zero_point = static_cast<float>(type->zero_point());
};

// Puts the best `wanted` first, in order, and returns how many there are of those.
std::size_t sort_best(Ranked* ranked, std::size_t count, std::size_t wanted) {
  wanted = std::min(wanted, count);
  std::partial_sort(ranked, ranked + wanted, ranked + count, std::greater{});
  return wanted;
}

// Works on one image.
struct Detector {
  const ops::DecodeDetections& op;
  const RankKernel& kernel;
  Suppressor suppressor;
  std::size_t anchor_count;
  std::size_t classes;
  std::size_t delta_width;
  RealArray scores;
  RealArray deltas;
  RealArray anchors;
  Ranked* ranked;
  ops::Candidate* kept;
  std::int32_t* best_classes;

  [[nodiscard]] std::int32_t label(std::size_t type) const {
    return static_cast<std::int32_t>(op.first_label + static_cast<std::int64_t>(type) - 1);
  }

  // Keeps up to `limit` of the ranked anchors, labelled by their numbers. Returns how many.
  std::size_t suppress(std::size_t count, std::int64_t limit, ops::Candidate* survivors) const {
    return suppressor.run(
        {ranked, count}, std::min<std::size_t>(count, limit), op.max_overlap,
        [&](std::size_t anchor) {
          return op.decode(anchors.four(anchor * 4).data(),
                           deltas.four(anchor * delta_width).data());
        },
        [&](std::uint32_t anchor, const ops::Box& box) {
          *survivors++ = {0, box, static_cast<std::int32_t>(anchor)};
        });
  }

  template <class Emit>
  void by_class(const Emit& emit) const {
    std::size_t total = 0;
    for (std::size_t type = 1; anchor_count > 0 && type < classes; ++type) {
      std::size_t count = 0;
      for (std::size_t anchor = 0; anchor < anchor_count; ++anchor) {
        const float score = scores[anchor * classes + type];
        if (score > op.min_score) ranked[count++] = rank_score(score, anchor);
      }
      for (count = suppress(count, op.limit_per_class, kept + total); count > 0; --count) {
        ops::Candidate& found = kept[total++];
        found = {scores[found.label * classes + type], found.box, label(type)};
      }
    }
    for (std::size_t at = 0; at < total; ++at) ranked[at] = rank_score(kept[at].score, at);
    total = sort_best(ranked, total, op.limit);
    for (std::size_t at = 0; at < total; ++at) emit(kept[ranked[at].position()]);
  }

  template <class Emit>
  void by_box(const Emit& emit) const {
    if (anchor_count == 0) return;
    const std::size_t size = size_of(scores.type->dtype);
    const std::uint8_t flip = scores.type->dtype == DataType::int8 ? 0x80 : 0;
    kernel.best_of_rows({scores.data + size,
                         scores.data + anchor_count * classes * size,
                         anchor_count,
                         classes - 1,
                         classes,
                         {false, KeyRule::worst, flip}},
                        {reinterpret_cast<std::byte*>(best_classes)});
    std::size_t count = 0;
    for (std::size_t anchor = 0; anchor < anchor_count; ++anchor) {
      const std::size_t row = anchor * classes + 1;
      const float score = scores[row + best_classes[anchor]];
      // Nothing beats a NaN that comes first.
      if (score > op.min_score && !std::isnan(scores[row])) {
        ranked[count++] = rank_score(score, anchor);
      }
    }
    for (const ops::Candidate& survivor : std::span(kept, suppress(count, op.limit, kept))) {
      const std::size_t row = survivor.label * classes;
      for (std::size_t type = 1; type < classes; ++type) {
        ranked[type - 1] = rank_score(scores[row + type], type);
      }
      for (const Ranked best :
           std::span(ranked, sort_best(ranked, classes - 1, op.classes_per_box))) {
        emit({scores[row + best.position()], survivor.box, label(best.position())});
      }
    }
  }
};

class DetectionOperator final : public CpuOperator {
 public:
  DetectionOperator(const Node& node, const Lowering& lowering, const RankKernel& kernel)
      : CpuOperator(node),
        node_(node),
        kernel_(kernel),
        suppress_kernel_(lowering.kernels.best<SuppressKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const ops::DecodeDetections& op = *node_.op.as<ops::DecodeDetections>();
    const std::vector<Operand> x = builder.shapes().operands(node_);
    if (x[0].shape.elements() > KeyRule::best || x[0].shape.elements() == 0) {
      builder.add_reference_step(node_, "there are no scores, or more than int32 can count");
      return;
    }
    const auto anchors = static_cast<std::size_t>(x[0].shape[1]);
    const auto classes = static_cast<std::size_t>(x[0].shape[2]);
    const std::size_t most_kept = op.by_class
                                      ? std::min<std::size_t>(anchors, op.limit_per_class) * classes
                                      : std::min<std::size_t>(anchors, op.limit);
    const std::array from{builder.read(inputs[0]), builder.read(inputs[1]),
                          builder.read(inputs[2])};
    const std::array to{builder.write(outputs[0]), builder.write(outputs[1]),
                        builder.write(outputs[2]), builder.write(outputs[3])};
    const Slot ranked = builder.scratch(std::max({anchors, classes, most_kept}) * sizeof(Ranked));
    const Slot kept = builder.scratch(most_kept * sizeof(ops::Candidate));
    const Slot blocks = builder.scratch(Suppressor::kept_bytes(std::min(most_kept, anchors)));
    const Slot best_classes = builder.scratch(anchors * sizeof(std::int32_t));
    const std::int64_t slots = builder.shape(outputs[0])[1];
    builder.add_step({kernel_.info.name()}, [=, this, &op](const StepContext& context) {
      const std::int64_t images = x[0].shape[0];
      for (std::int64_t image = 0; image < images; ++image) {
        const auto of_image = [&](std::size_t input) {
          return RealArray{x[input].type,
                           context.at(from[input]) + x[input].bytes() / images * image};
        };
        const Detector detector{op,
                                kernel_,
                                {suppress_kernel_, context.at<BoxBlock>(blocks)},
                                anchors,
                                classes,
                                static_cast<std::size_t>(x[1].shape[2]),
                                of_image(0),
                                of_image(1),
                                {x[2].type, context.at(from[2])},
                                context.at<Ranked>(ranked),
                                context.at<ops::Candidate>(kept),
                                context.at<std::int32_t>(best_classes)};
        std::int64_t slot = image * slots;
        const auto emit = [&](const ops::Candidate& found) {
          context.at<float>(to[0])[slot] = found.score;
          context.at<ops::Box>(to[1])[slot] = found.box;
          context.at<std::int32_t>(to[2])[slot++] = found.label;
        };
        op.by_class ? detector.by_class(emit) : detector.by_box(emit);
        context.at<std::int32_t>(to[3])[image] = static_cast<std::int32_t>(slot - image * slots);
        while (slot < (image + 1) * slots) emit({});
      }
    });
  }

 private:
  const Node& node_;
  const RankKernel& kernel_;
  const SuppressKernel& suppress_kernel_;
};

}  // namespace

Lowered lower_detections(const Node& node, Lowering& lowering) {
  const auto is_float = [&](ValueId id) {
    return lowering.graph.type(id).dtype == DataType::float32;
  };
  const auto is_readable = [&](ValueId id) {
    return is_float(id) || lowering.graph.type(id).is_quantized_8bit();
  };
  const RankKernel* kernel =
      find_rank_kernel(lowering.kernels, lowering.graph.type(node.inputs[0]).dtype);
  if (kernel == nullptr || !std::ranges::all_of(node.inputs, is_readable) ||
      !is_float(node.outputs[0]) || !is_float(node.outputs[1])) {
    return Unsupported{"the tuned step reads floats or bytes, and writes floats"};
  }
  return std::make_unique<DetectionOperator>(node, lowering, *kernel);
}

}  // namespace ranvier::cpu
