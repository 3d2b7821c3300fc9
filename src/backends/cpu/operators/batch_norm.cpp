// Batch normalisations that no layer before them could take in, as in pre-activation networks.

#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/rescale_pixels.h"
#include "backends/cpu/operators/split_step.h"
#include "ops/normalization.h"
#include "ops/unary.h"

namespace ranvier::cpu {
namespace {

class BatchNormOperator final : public CpuOperator, public InPlaceOperator {
 public:
  BatchNormOperator(const Node& node, Lowering& lowering)
      : CpuOperator(node),
        op_(*node.op.as<ops::BatchNorm>()),
        kernel_(*lowering.kernels.find<FloatNormKernel>(
            [](const FloatNormKernel& row) { return row.norm == Norm::recorded; })) {
    const Operand scales = lowering.graph.operand(inputs[scale]);
    const Operand variances = lowering.graph.operand(inputs[variance]);
    if (scales.data != nullptr && variances.data != nullptr && scales.shape == variances.shape) {
      factors_.resize(static_cast<std::size_t>(scales.shape.elements()));
      list_factors(scales.as<float>(), variances.as<float>(), factors_.size(), factors_.data());
    }
    const Node* const reader = lowering.fusable_reader(outputs[0]);
    const auto* const unary = reader == nullptr ? nullptr : reader->op.as<ops::Unary>();
    if (unary != nullptr && unary->function == ops::Unary::Function::clamp) {
      attributes_ = {.min = unary->bounds.min, .max = unary->bounds.max};
      lowering.absorb(*reader, *this);
    }
  }

  void plan(PlanBuilder& builder) const override {
    const ops::Lines lines = ops::Lines::along(builder.shape(inputs[0]), op_.axis);
    const auto channels = static_cast<std::size_t>(lines.extent);
    const Slot x = builder.read(inputs[0]);
    const Parameters parameters = plan_parameters(builder, channels);
    const Slot y = has_own_parameters(builder)
                       ? builder.write_in_place(outputs[0], std::span(inputs).first(1))
                       : builder.write(outputs[0]);
    // A row is all the channels of a pixel, or else the pixels of one channel.
    const bool varies = lines.inner == 1;
    const auto extent = varies ? channels : static_cast<std::size_t>(lines.inner);
    add_split_step(builder, kernel_.info.name(), lines.outer * (varies ? 1 : lines.extent),
                   0.3 * static_cast<double>(extent), 1,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     const std::size_t together = varies ? count : 1;
                     for (std::size_t row = first; row < first + count; row += together) {
                       run(context, parameters,
                           {context.at<float>(x) + row * extent,
                            context.at<float>(y) + row * extent, together, extent},
                           varies ? std::nullopt : std::optional(row % channels));
                     }
                   });
  }

  [[nodiscard]] std::optional<InPlaceStage> in_place_stage(PlanBuilder& builder,
                                                           ValueId image) const override {
    const Shape& x = builder.shape(inputs[0]);
    if (image != inputs[0] || factors_.empty() || resolve_axis(op_.axis, x.rank()) + 1 != x.rank())
      return std::nullopt;
    const std::size_t channels = factors_.size();
    return InPlaceStage{
        kernel_.info.name(),
        [=, this, parameters = plan_parameters(builder, channels)](
            const StepContext& context, std::byte* data, std::size_t, std::size_t bytes) {
          auto* const floats = reinterpret_cast<float*>(data);
          run(context, parameters, {floats, floats, bytes / sizeof(float) / channels, channels},
              {});
        }};
  }

 private:
  enum Input : std::uint8_t { scale = 1, bias, mean, variance };

  struct Parameters {
    Slot factors;
    Slot biases;
    Slot means;
  };

  void list_factors(const float* scales, const float* variances, std::size_t count,
                    float* factors) const {
    for (std::size_t at = 0; at < count; ++at)
      factors[at] = scales[at] / std::sqrt(variances[at] + op_.epsilon);
  }

  // Otherwise they might be parts of the input, which writing in place would change.
  [[nodiscard]] bool has_own_parameters(const PlanBuilder& builder) const {
    return builder.shapes()[inputs[bias]].data != nullptr &&
           builder.shapes()[inputs[mean]].data != nullptr;
  }

  // It adds a step only if the factors are not constants.
  Parameters plan_parameters(PlanBuilder& builder, std::size_t channels) const {
    const Slot factors = factors_.empty() ? builder.scratch(channels * sizeof(float))
                                          : builder.fixed(factors_.data());
    if (factors_.empty()) {
      builder.add_step({"batch_norm_factors"},
                       [=, this, scales = builder.read(inputs[scale]),
                        variances = builder.read(inputs[variance])](const StepContext& context) {
                         list_factors(context.at<float>(scales), context.at<float>(variances),
                                      channels, context.at<float>(factors));
                       });
    }
    return {factors, builder.read(inputs[bias]), builder.read(inputs[mean])};
  }

  // The rows are of one `channel`, or else each has them all.
  void run(const StepContext& context, const Parameters& parameters, FloatLines rows,
           std::optional<std::size_t> channel) const {
    const auto at = [&](Slot slot) -> FloatLines::Parameter {
      return {context.at<float>(slot) + channel.value_or(0), !channel};
    };
    rows.scale = at(parameters.factors);
    rows.bias = at(parameters.biases);
    rows.mean = at(parameters.means);
    channel ? kernel_.run(attributes_, rows) : rescale_pixels(kernel_, attributes_, rows);
  }

  const ops::BatchNorm& op_;
  const FloatNormKernel& kernel_;
  std::vector<float> factors_;  // Empty unless they are constants.
  NormAttributes attributes_;
};

}  // namespace

Lowered lower_batch_norm(const Node& node, Lowering& lowering) {
  return std::make_unique<BatchNormOperator>(node, lowering);
}

}  // namespace ranvier::cpu
