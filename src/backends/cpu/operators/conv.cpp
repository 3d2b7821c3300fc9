// Convolutions of one or two axes, as matrix products over their windows.

#include "ops/conv.h"

#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/window_product.h"

namespace ranvier::cpu {

Lowered lower_depthwise(const Node& node, Lowering& lowering);

namespace {

// A packed matrix for each group.
struct GroupMatrices {
  Gemm gemm;
  std::int64_t groups;

  [[nodiscard]] std::size_t packed_bytes() const {
    return gemm.packed_bytes() * static_cast<std::size_t>(groups);
  }
  void pack(const void* weights, const void* bias, std::byte* packed) const {
    for (std::int64_t group = 0; group < groups; ++group, packed += gemm.packed_bytes()) {
      gemm.pack(weights, bias, group * gemm.layout().columns, packed);
    }
  }
};

bool is_pointwise(const ops::SlidingAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.output == axis.input;
}

WindowGeometry geometry_of(const ops::Window& window, const Shape& x, const Shape& filter,
                           std::int64_t groups) {
  const auto [depth, height, width] = window.slide(x, ops::Conv::taps(filter));
  if (is_pointwise(height) && is_pointwise(width)) {
    return WindowGeometry::of_rows(x.elements() / x.back(), x.back(), groups);
  }
  return {x[0], height, width, x.back(), groups};
}

class ConvOperator final : public WeightedOperator<ops::Conv, GroupMatrices> {
 public:
  ConvOperator(const Node& node, Lowering& lowering) : WeightedOperator(node, lowering) {
    if (has_constant_weights() && op().groups != 0) {
      pack_now(matrices(lowering.graph.operands(node), op().groups), lowering);
    }
  }

  void plan(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    const Packed packed = plan_weights(builder, [&](Operands operands) {
      return matrices(operands, x.back() / op().checked_filter(operands).group_inputs);
    });
    const Gemm& gemm = packed.scheme->gemm;
    const WindowProduct product(
        gemm, geometry_of(op().window, x, builder.shape(node().inputs[1]), packed.scheme->groups),
        sign_flip(inputs[0]), sign_flip(outputs[0]), builder.options().threads);
    builder.add_step(
        cost(builder, gemm.kernel_name()),
        [product, packed, from = builder.read(inputs[0]), to = builder.write(outputs[0]),
         scratch = builder.scratch(product.scratch_bytes())](const StepContext& context) {
          product.run(
              {context.at(from), context.at(packed.slot), context.at(to), context.at(scratch)},
              context.team);
        });
  }

 private:
  [[nodiscard]] GroupMatrices matrices(Operands operands, std::int64_t groups) const {
    const ops::Conv::Filter filter = op().checked_filter(operands);
    WeightLayout layout{.columns = filter.outputs / groups,
                        .column_step = filter.output_step,
                        .depth = filter.group_inputs,
                        .depth_step = filter.input_step,
                        .segments = filter.tap_count,
                        .segment_step = filter.tap_step};
    // Where a line of taps is contiguous in both the input and the filter, it is one segment.
    if (filter.group_inputs == 1) layout.depth_step = filter.tap_step;
    if (groups == 1 && op().window.axes.back().dilation == 1 &&
        layout.depth * layout.depth_step == filter.tap_step) {
      const std::int64_t line_taps = ops::Conv::taps(operands[1].shape).back();
      layout.depth *= line_taps;
      layout.segments /= line_taps;
      layout.segment_step *= line_taps;
    }
    return {Gemm(kernels(), arithmetic(), layout), groups};
  }
};

}  // namespace

Lowered lower_conv(const Node& node, Lowering& lowering) {
  const ops::Conv& conv = *node.op.as<ops::Conv>();
  if (conv.window.axes.size() > 2) return Unsupported{"the kernels slide over 1 or 2 axes, not 3"};
  const std::optional<Shape>& filter = lowering.graph.values[node.inputs[1]].shape;
  const bool is_outputs_last = conv.layout == ops::Conv::FilterLayout::outputs_last;
  const bool has_one_input =
      filter && filter->rank() > 0 && (is_outputs_last ? (*filter)[0] : filter->back()) == 1;
  // With one input channel in all, a matrix product has the wider tiles.
  if (has_one_input && conv.groups != 1) return lower_depthwise(node, lowering);
  return std::make_unique<ConvOperator>(node, lowering);
}

}  // namespace ranvier::cpu
