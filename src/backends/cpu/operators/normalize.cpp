// Softmax and the normalisations.

#include "backends/cpu/kernels/normalize.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/operators/column_moments.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "backends/cpu/turned_rows.h"
#include "ops/normalization.h"

namespace ranvier::cpu {
namespace {

// As many columns as the widest vector has, so that threads share no cache line.
constexpr std::size_t column_block = buffer_alignment / sizeof(float);

const FloatNormKernel& find_norm_kernel(const KernelCatalog& kernels, Norm norm,
                                        bool takes_columns) {
  return *kernels.find<FloatNormKernel>([&](const FloatNormKernel& row) {
    return row.norm == norm && row.takes_columns == takes_columns;
  });
}

constexpr std::size_t longest_turned_floats = 24;
static_assert(std::max(longest_turned_floats, ByteSoftmaxColumnsKernel::longest) <=
              longest_turned_row);

class FloatNormOperator final : public CpuOperator {
 public:
  // `axis` is not used for `moments`, whose operator has a run of them.
  FloatNormOperator(const Node& node, const Lowering& lowering, Norm norm, std::int64_t axis,
                    const NormAttributes& attributes)
      : CpuOperator(node),
        node_(node),
        kernels_(lowering.kernels),
        norm_(norm),
        axis_(axis),
        attributes_(attributes) {}

  void plan(PlanBuilder& builder) const override {
    static constexpr float one = 1;
    static constexpr float zero = 0;
    const Shape& shape = builder.shape(inputs[0]);
    const ops::Lines lines = norm_ == Norm::moments ? node_.op.as<ops::MomentNorm>()->lines(shape)
                                                    : ops::Lines::along(shape, axis_);
    const bool takes_columns = lines.inner > 1;
    const auto extent = static_cast<std::size_t>(lines.extent);
    const auto inner = static_cast<std::size_t>(lines.inner);
    const std::int64_t period = takes_columns ? lines.inner : lines.extent;
    const auto scale = plan_parameter(builder, node_.input(1), period, &one);
    const auto bias = plan_parameter(builder, node_.input(2), period, &zero);
    if (!scale || !bias) {
      builder.add_reference_step(node_, "the scale or the bias does not lie along the last axes");
      return;
    }
    const FloatNormKernel& kernel = find_norm_kernel(kernels_, norm_, takes_columns);
    NormAttributes attributes = attributes_;
    attributes.radius = std::min(attributes.radius, extent);
    const Slot x = builder.read(inputs[0]);
    const Slot y = norm_ == Norm::local_response || inputs.size() > 1
                       ? builder.write(outputs[0])
                       : builder.write_in_place(outputs[0], inputs);
    if (const auto* moments = node_.op.as<ops::MomentNorm>(); moments != nullptr && takes_columns) {
      const auto group = static_cast<std::size_t>(moments->group);
      if (try_plan_by_stretches(builder, kernels_,
                                {lines, attributes.epsilon, group, *scale, *bias, x, y}))
        return;
    }
    const auto* by_columns = kernels_.find<FloatNormKernel>(
        [&](const FloatNormKernel& row) { return row.norm == norm_ && row.takes_columns; });
    if (!takes_columns && extent <= longest_turned_floats && lines.outer > 16 &&
        by_columns != nullptr && norm_ != Norm::moments && norm_ != Norm::local_response) {
      add_split_step(builder, by_columns->info.name(), lines.outer, 2 * static_cast<double>(extent),
                     column_block,
                     [=, &copier = kernels_.best<CopyKernel>()](
                         const StepContext& context, std::size_t first, std::size_t count) {
                       const std::size_t at = first * extent * sizeof(float);
                       visit_as_columns(
                           copier, context.at(x) + at, context.at(y) + at, count, extent,
                           sizeof(float),
                           [&](std::byte* columns, std::size_t width, std::size_t step) {
                             auto* const floats = reinterpret_cast<float*>(columns);
                             by_columns->run(attributes, {floats, floats, width, extent, step});
                           });
                     });
      return;
    }
    const auto run = [=, &kernel, scale = *scale, bias = *bias](
                         const StepContext& context, std::size_t outer, std::size_t column,
                         std::size_t count) {
      const std::size_t offset = outer * extent * inner + column;
      kernel.run(attributes, {context.at<float>(x) + offset, context.at<float>(y) + offset, count,
                              extent, inner, scale.at(context, column), bias.at(context, column)});
    };
    const double cycles = 2 * static_cast<double>(extent) + 20;
    if (!takes_columns) {
      add_split_step(builder, kernel.info.name(), lines.outer, cycles, 1,
                     [run](const StepContext& context, std::size_t first, std::size_t count) {
                       run(context, first, 0, count);
                     });
      return;
    }
    const std::size_t blocks = divide_up(inner, column_block);
    add_split_step(builder, kernel.info.name(), lines.outer * static_cast<std::int64_t>(blocks),
                   cycles * column_block, 1,
                   [=](const StepContext& context, std::size_t first, std::size_t count) {
                     for (std::size_t block = first; block < first + count; ++block) {
                       const std::size_t column = block % blocks * column_block;
                       run(context, block / blocks, column, std::min(inner - column, column_block));
                     }
                   });
  }

 private:
  // Nothing, unless it is one value, or the `period` values of the input's last axes.
  [[nodiscard]] std::optional<PlannedParameter> plan_parameter(PlanBuilder& builder, ValueId id,
                                                               std::int64_t period,
                                                               const float* absent) const {
    if (id == no_value) return PlannedParameter{builder.fixed(absent)};
    const Shape& shape = builder.shape(id);
    const Shape& x = builder.shape(inputs[0]);
    std::int64_t shared = 1;
    for (std::size_t back = 1;
         back <= shape.rank() && shape[shape.rank() - back] == x[x.rank() - back]; ++back) {
      shared *= x[x.rank() - back];
    }
    const std::int64_t count = shape.elements();
    if (count != 1 && (count != period || count != shared)) return std::nullopt;
    return PlannedParameter{builder.read(id), count > 1};
  }

  const Node& node_;
  KernelCatalog kernels_;
  Norm norm_;
  std::int64_t axis_;
  NormAttributes attributes_;
};

const ByteNormKernel& byte_kernel(const KernelCatalog& kernels, Norm norm) {
  if (norm == Norm::softmax) return kernels.best<ByteSoftmaxKernel>();
  return kernels.best<ByteL2Kernel>();
}

class ByteNormOperator final : public CpuOperator {
 public:
  ByteNormOperator(const Node& node, const Lowering& lowering, Norm norm, std::int64_t axis)
      : CpuOperator(node),
        node_(node),
        kernel_(byte_kernel(lowering.kernels, norm)),
        columns_kernel_(lowering.kernels.best<ByteSoftmaxColumnsKernel>()),
        copier_(lowering.kernels.best<CopyKernel>()),
        axis_(axis) {
    if (const auto* softmax = node.op.as<ops::Softmax>()) {
      tables_.emplace(*softmax, lowering.graph.type(inputs[0]), lowering.graph.type(outputs[0]));
    }
  }

  // Otherwise some shape might need the reference loop, and that needs the types as they are.
  [[nodiscard]] bool takes_either_sign() const override { return tables_.has_value(); }

  void plan(PlanBuilder& builder) const override {
    const Operand& input = builder.shapes()[inputs[0]];
    const ops::Lines lines = ops::Lines::along(input.shape, axis_);
    if (!tables_ && lines.extent > ByteLines::longest_l2_row) {
      builder.add_reference_step(node_, "the axis is too long");
      return;
    }
    const ByteLines origin{
        .extent = static_cast<std::size_t>(lines.extent),
        .x_flip = sign_flip(inputs[0]),
        .y_flip = sign_flip(outputs[0]),
        .tables = tables_ ? &*tables_ : nullptr,
        .x_zero_point = static_cast<std::uint8_t>(unsigned_zero_point(*input.type)),
        .is_signed = input.dtype() == DataType::int8};
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write_in_place(outputs[0], inputs);
    if (tables_ && try_plan_short_lines(builder, lines, origin, x, y)) return;
    if (lines.inner > 1) return plan_columns(builder, lines, origin, x, y);
    add_split_step(builder, kernel_.info.name(), lines.outer,
                   3 * static_cast<double>(lines.extent) + 100, 1,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     ByteLines part = origin;
                     part.x = context.at<std::uint8_t>(x) + first * part.extent;
                     part.y = context.at<std::uint8_t>(y) + first * part.extent;
                     part.count = count;
                     kernel_.run(part);
                   });
  }

 private:
  bool try_plan_short_lines(PlanBuilder& builder, const ops::Lines& lines, const ByteLines& origin,
                            Slot x, Slot y) const {
    constexpr std::int64_t enough_lines = 64;
    const std::size_t extent = origin.extent;
    const bool are_rows = lines.inner == 1;
    // The kernel for rows has its own way for pairs.
    if (are_rows
            ? extent <= 2 || extent > columns_kernel_.longest_turned || lines.outer < enough_lines
            : extent > ByteSoftmaxColumnsKernel::longest || lines.inner < enough_lines) {
      return false;
    }
    const auto run = [origin, this](const std::byte* from, std::byte* to, std::size_t count,
                                    std::size_t step) {
      ByteLines part = origin;
      part.x = reinterpret_cast<const std::uint8_t*>(from);
      part.y = reinterpret_cast<std::uint8_t*>(to);
      part.count = count;
      columns_kernel_.run(part, step);
    };
    add_split_step(builder, columns_kernel_.info.name(), lines.outer * lines.inner,
                   static_cast<double>(extent), buffer_alignment,
                   [=, this, inner = static_cast<std::size_t>(lines.inner)](
                       const StepContext& context, std::size_t first, std::size_t count) {
                     if (are_rows) {
                       return visit_as_columns(
                           copier_, context.at(x) + first * extent, context.at(y) + first * extent,
                           count, extent, 1,
                           [&](std::byte* columns, std::size_t width, std::size_t step) {
                             run(columns, columns, width, step);
                           });
                     }
                     for (const std::size_t end = first + count; first < end; first += count) {
                       count = std::min(end - first, inner - first % inner);
                       const std::size_t at = first / inner * inner * extent + first % inner;
                       run(context.at(x) + at, context.at(y) + at, count, inner);
                     }
                   });
    return true;
  }

  // Columns are turned into rows and back, a strip at a time.
  void plan_columns(PlanBuilder& builder, const ops::Lines& lines, const ByteLines& origin, Slot x,
                    Slot y) const {
    static constexpr std::int64_t strip = buffer_alignment;
    const std::int64_t extent = lines.extent;
    const std::int64_t inner = lines.inner;
    const std::int64_t strips = divide_up(inner, strip);
    const Slot turned = builder.scratch(builder.shapes()[inputs[0]].bytes());
    const auto run_strip = [=, this](const StepContext& context, std::int64_t index) {
      const std::int64_t column = index % strips * strip;
      const std::int64_t count = std::min(inner - column, strip);
      const std::int64_t plane = index / strips * extent * inner;
      std::byte* const rows = context.at(turned) + plane + column * extent;
      copier_.copy({{}, {count, 1, extent}, {extent, inner, 1}, 1}, context.at(x) + plane + column,
                   rows);
      ByteLines part = origin;
      part.x = part.y = reinterpret_cast<std::uint8_t*>(rows);
      part.count = static_cast<std::size_t>(count);
      kernel_.run(part);
      copier_.copy({{}, {extent, 1, inner}, {count, extent, 1}, 1}, rows,
                   context.at(y) + plane + column);
    };
    add_split_step(builder, kernel_.info.name(), lines.outer * strips,
                   static_cast<double>(std::min(inner, strip) * (3 * extent + 100)), 1,
                   [run_strip](const StepContext& context, std::size_t first, std::size_t count) {
                     for (std::size_t index = first; index < first + count; ++index)
                       run_strip(context, static_cast<std::int64_t>(index));
                   });
  }

  const Node& node_;
  const ByteNormKernel& kernel_;
  const ByteSoftmaxColumnsKernel& columns_kernel_;
  const CopyKernel& copier_;
  std::int64_t axis_;
  std::optional<ops::QuantizedSoftmax> tables_;
};

Lowered lower_lines(const Node& node, const Lowering& lowering, Norm norm, std::int64_t axis,
                    const NormAttributes& attributes) {
  if (lowering.graph.type(node.inputs[0]).dtype == DataType::float32) {
    return std::make_unique<FloatNormOperator>(node, lowering, norm, axis, attributes);
  }
  if (lowering.graph.type(node.inputs[0]).dtype == DataType::float64) {
    return Unsupported{"no kernel takes float64"};
  }
  if (norm == Norm::log_softmax) return Unsupported{"no kernel has an 8-bit logarithm"};
  return std::make_unique<ByteNormOperator>(node, lowering, norm, axis);
}

}  // namespace

Lowered lower_softmax(const Node& node, Lowering& lowering) {
  const ops::Softmax& op = *node.op.as<ops::Softmax>();
  if (op.beta <= 0) return Unsupported{"beta is not positive"};
  return lower_lines(node, lowering, op.log ? Norm::log_softmax : Norm::softmax, op.axis,
                     {.beta = op.beta});
}

Lowered lower_l2_norm(const Node& node, Lowering& lowering) {
  const ops::L2Norm& op = *node.op.as<ops::L2Norm>();
  return lower_lines(node, lowering, Norm::l2, op.axis, {.epsilon = op.epsilon});
}

Lowered lower_local_response_norm(const Node& node, Lowering& lowering) {
  const ops::LocalResponseNorm& op = *node.op.as<ops::LocalResponseNorm>();
  if (op.bias < 0 || op.alpha < 0 || op.beta == 0) {
    return Unsupported{"the power cannot go through a logarithm"};
  }
  return lower_lines(node, lowering, Norm::local_response, op.axis,
                     {.alpha = op.alpha,
                      .beta = op.beta,
                      .bias = op.bias,
                      .radius = static_cast<std::size_t>(op.radius)});
}

Lowered lower_moment_norm(const Node& node, Lowering& lowering) {
  return lower_lines(node, lowering, Norm::moments, 0,
                     {.epsilon = node.op.as<ops::MomentNorm>()->epsilon});
}

}  // namespace ranvier::cpu
