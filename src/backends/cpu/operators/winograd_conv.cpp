// Convolutions of 3 taps or more with a stride of 1, in fewer multiplications.

#include "backends/cpu/operators/conv_support.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/winograd_product.h"

namespace ranvier::cpu {
namespace {

// Whether the window moves along each line by itself. The lines then stand upright, as images.
bool keeps_to_lines(const ops::Window& window, const Shape& filter) {
  const ops::WindowAxis& first = window.axes.front();
  return window.axes.size() == 1 ||
         (window.axes.size() == 2 && filter[1] == 1 && first.stride == 1 && first.pad_before == 0 &&
          first.pad_after == 0);
}

// As `conv_geometry`, but the same way up for every shape, since the weights are packed for one.
WindowGeometry winograd_geometry(const ops::Window& window, const Shape& x, const Shape& filter) {
  const auto [depth, height, width] = window.slide(x, ops::Conv::taps(filter));
  if (keeps_to_lines(window, filter)) return {x[0] * height.input, width, {}, x.back()};
  return {x[0], height, width, x.back(), 1, depth};
}

// For an input whose shape is not known yet.
WindowGeometry typical_geometry(const ops::Window& window, const Shape& filter) {
  const auto axis_from_end = [&](std::size_t count, std::int64_t output) {
    const std::size_t index = window.axes.size() - count;
    return ops::SlidingAxis{.output = output,
                            .taps = ops::Conv::taps(filter)[index],
                            .stride = window.axes[index].stride,
                            .dilation = window.axes[index].dilation};
  };
  if (keeps_to_lines(window, filter)) return {1, axis_from_end(1, 256), {}};
  return {1, axis_from_end(2, 28), axis_from_end(1, 28)};
}

class WinogradConvOperator final : public WeightedOperator<ops::Conv, WinogradFilter> {
 public:
  WinogradConvOperator(const Node& node, Lowering& lowering)
      : WeightedOperator(node, lowering), followers_(node, op().activation, lowering) {}

  bool try_pack(Lowering& lowering) {
    const Node& conv = node();
    if (!has_constant_weights()) return false;
    static_cast<void>(op().checked_filter(lowering.graph.operands(conv)));
    const Operand weights = lowering.graph.operand(conv.inputs[1]);
    WindowGeometry likely = typical_geometry(op().window, weights.shape);
    if (likely.height.taps < 3 || likely.height.stride != 1) return false;
    if (const Shape* x = lowering.likely_shape(conv.inputs[0])) {
      likely = winograd_geometry(op().window, *x, weights.shape);
    }
    std::optional<WinogradFilter> chosen =
        WinogradFilter::choose(kernels(), arithmetic(), likely.height, likely.width, weights);
    if (chosen) pack_now(std::move(*chosen), lowering);
    return chosen.has_value();
  }

  void plan(PlanBuilder& builder) const override {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it only exists with packed weights
    const Packed packed = compiled_weights(builder).value();
    const ConvEnding ending = plan_conv_ending(builder, *this, op().activation, followers_);
    Epilogue epilogue = arithmetic().epilogue(sign_flip(outputs[0]));
    epilogue.min = ending.bounds.min;
    epilogue.max = ending.bounds.max;
    builder.take_over_through(*ending.last);
    const Slot from = builder.read(inputs[0]);
    const ConvOutput output = plan_conv_output(builder, ending);
    WinogradProduct product(
        *packed.scheme,
        winograd_geometry(op().window, builder.shape(inputs[0]), builder.shape(node().inputs[1])),
        sign_flip(inputs[0]), epilogue, output.pixel_step, builder.options());
    if (!ending.slopes.empty()) product.set_slopes(ending.slopes);
    const Slot scratch = builder.scratch(product.scratch_bytes());
    builder.add_step(
        cost(builder, packed.scheme->name(packed.owner.get())), [=](const StepContext& context) {
          product.run({context.at(from), context.at(packed.slot), context.at(output.slot),
                       context.at(scratch), context.at(ending.residual)},
                      context.team);
        });
  }

 private:
  ConvFollowers followers_;
};

}  // namespace

std::unique_ptr<CpuOperator> lower_winograd_conv(const Node& node, Lowering& lowering) {
  const ops::Conv& conv = *node.op.as<ops::Conv>();
  if (lowering.graph.type(node.outputs[0]).dtype == DataType::int32 || conv.groups != 1 ||
      conv.layout != ops::Conv::FilterLayout::outputs_first) {
    return nullptr;
  }
  auto op = std::make_unique<WinogradConvOperator>(node, lowering);
  return op->try_pack(lowering) ? std::move(op) : nullptr;
}

}  // namespace ranvier::cpu
