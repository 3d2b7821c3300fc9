// Convolutions, as matrix products over their windows.

#include "ops/conv.h"

#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/conv_support.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/window_product.h"

namespace ranvier::cpu {

namespace {

class ConvOperator final : public WeightedOperator<ops::Conv, Matrices>, public LineOperator {
 public:
  ConvOperator(const Node& node, Lowering& lowering)
      : WeightedOperator(node, lowering), followers_(node, op().activation, lowering) {
    if (has_constant_weights() && op().groups != 0) {
      pack_now(matrices(lowering.graph.operands(node), op().groups, &lowering), lowering);
    }
  }

  void plan(PlanBuilder& builder) const override {
    if (try_plan_chain(builder, *this)) return;
    const Shape& x = builder.shape(inputs[0]);
    const Packed packed = plan_weights(builder, [&](Operands operands) {
      return matrices(operands, x.back() / op().checked_filter(operands).group_inputs);
    });
    Product product = plan_product(builder, packed, geometry(builder, packed).stacked(),
                                   builder.options().threads);
    builder.take_over_through(*product.ending.last);
    const Slot from = builder.read(inputs[0]);
    const ConvOutput output = plan_conv_output(builder, product.ending);
    product.windows.fetch_ahead(builder.options());
    product.windows.set_output_step(output.pixel_step);
    const Slot scratch = builder.scratch(product.windows.scratch_bytes());
    builder.add_step(cost(builder, packed.scheme->gemm.kernel_name(packed.owner.get())),
                     [=](const StepContext& context) {
                       product.windows.run(
                           {context.at(from), context.at(packed.slot), context.at(output.slot),
                            context.at(scratch), context.at(product.ending.residual)},
                           context.team);
                     });
  }

  [[nodiscard]] std::optional<LineStage> line_stage(PlanBuilder& builder) const override {
    const std::optional<Packed> compiled = compiled_weights(builder);
    const Shape& x = builder.shape(inputs[0]);
    if (!compiled || x.rank() != 4 || x[1] == 1) return std::nullopt;
    const Packed& packed = *compiled;
    const auto [depth, height, width] =
        op().window.slide(x, ops::Conv::taps(builder.shape(node().inputs[1])));
    const Product product = plan_product(builder, packed, geometry(builder, packed), 1);
    const bool is_rows = is_pointwise(height) && is_pointwise(width);
    const std::int64_t rows_in_line = is_rows ? width.output : 1;
    LineStage stage{
        .last = product.ending.last,
        .height = height,
        .input = LineStage::Input::in_order,
        .cost = cost(builder, packed.scheme->gemm.kernel_name(packed.owner.get())),
        .weight_bytes = packed.scheme->packed_bytes(),
        .scratch_bytes = product.windows.scratch_bytes(),
        .fetches = packed.scheme->gemm.fetches_per_row() *
                   static_cast<std::size_t>(height.output * width.output * packed.scheme->count)};
    stage.run = [=](const StepContext& context, const LineTask& task) {
      const std::byte* residual = context.at(product.ending.residual);
      product.windows.run_lines(
          {task.x.data, context.at(packed.slot), task.y, task.scratch,
           residual == nullptr ? nullptr : residual + task.offset_in_output, task.upcoming},
          task.x.first * rows_in_line, task.first_line * rows_in_line,
          task.end_line * rows_in_line);
    };
    return stage;
  }

 private:
  struct Product {
    WindowProduct windows;
    ConvEnding ending;
  };

  [[nodiscard]] WindowGeometry geometry(const PlanBuilder& builder, const Packed& packed) const {
    return conv_geometry(op().window, builder.shape(inputs[0]), builder.shape(node().inputs[1]),
                         packed.scheme->count);
  }

  [[nodiscard]] Product plan_product(PlanBuilder& builder, const Packed& packed,
                                     const WindowGeometry& windows, int threads) const {
    Product product{
        {packed.scheme->gemm, windows, sign_flip(inputs[0]), sign_flip(outputs[0]), threads},
        plan_conv_ending(builder, *this, op().activation, followers_)};
    product.windows.set_bounds(product.ending.bounds);
    if (!product.ending.slopes.empty()) product.windows.set_slopes(product.ending.slopes);
    return product;
  }

  [[nodiscard]] Matrices matrices(Operands operands, std::int64_t groups,
                                  Lowering* lowering = nullptr) const {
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
    return {plain_product(layout, lowering), groups, Matrices::Kind::groups};
  }

  ConvFollowers followers_;
};

}  // namespace

Lowered lower_conv(const Node& node, Lowering& lowering) {
  const ops::Conv& conv = *node.op.as<ops::Conv>();
  const std::optional<Shape>& filter = lowering.graph.values[node.inputs[1]].shape;
  const bool is_outputs_last = conv.layout == ops::Conv::FilterLayout::outputs_last;
  const bool has_one_input =
      filter && filter->rank() > 0 && (is_outputs_last ? (*filter)[0] : filter->back()) == 1;
  // With one input channel in all, a matrix product has the wider tiles.
  const bool gives_sums = lowering.graph.type(node.outputs[0]).dtype == DataType::int32;
  if (has_one_input && conv.groups != 1 && !gives_sums) return lower_depthwise(node, lowering);
  if (auto narrow = lower_narrow_groups(node, lowering)) return narrow;
  if (auto trimmed = lower_trimmed_conv(node, lowering)) return trimmed;
  if (auto winograd = lower_winograd_conv(node, lowering)) return winograd;
  return std::make_unique<ConvOperator>(node, lowering);
}

}  // namespace ranvier::cpu
