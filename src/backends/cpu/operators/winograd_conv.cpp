// Convolutions of 3 or 5 taps with a stride of 1, in fewer multiplications.

#include "backends/cpu/operators/conv_support.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/winograd_product.h"

namespace ranvier::cpu {
namespace {

// As `conv_geometry`, but the same way up for every shape, since the weights are packed for one.
WindowGeometry winograd_geometry(const ops::Window& window, const Shape& x, const Shape& filter) {
  const auto [depth, height, width] = window.slide(x, ops::Conv::taps(filter));
  if (window.axes.size() == 1) return {x[0], width, height, x.back()};
  return {x[0], height, width, x.back(), 1, depth};
}

// The axis of the window that is always transformed.
std::size_t axis_down(const ops::Window& window) { return window.axes.size() == 3 ? 1 : 0; }

class WinogradConvOperator final : public WeightedOperator<ops::Conv, WinogradFilter> {
 public:
  WinogradConvOperator(const Node& node, Lowering& lowering)
      : WeightedOperator(node, lowering), followers_(node, lowering) {
    followers_.slope = nullptr;  // The last transform has no slopes.
  }

  bool try_pack(Lowering& lowering) {
    const Node& conv = node();
    if (!has_constant_weights()) return false;
    static_cast<void>(op().checked_filter(lowering.graph.operands(conv)));
    const Operand weights = lowering.graph.operand(conv.inputs[1]);
    const Shape& taps = weights.shape;
    const std::int64_t taps_down = ops::Conv::taps(taps)[axis_down(op().window)];
    if (taps_down != 3 && taps_down != 5) return false;

    const bool is_image = op().window.axes.size() > 1;
    const std::int64_t unknown_extent = is_image ? 28 : 256;
    WindowGeometry likely{.height = {.output = unknown_extent, .taps = taps_down},
                          .width = {.output = is_image ? unknown_extent : 1,
                                    .taps = is_image ? ops::Conv::taps(taps).back() : 1,
                                    .stride = op().window.axes.back().stride}};
    if (const Shape* x = lowering.likely_shape(conv.inputs[0])) {
      likely = winograd_geometry(op().window, *x, taps);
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
    const WinogradProduct product(
        *packed.scheme,
        winograd_geometry(op().window, builder.shape(inputs[0]), builder.shape(node().inputs[1])),
        sign_flip(inputs[0]), epilogue, output.pixel_step, builder.options().threads,
        builder.options().cache_bytes);
    const Slot scratch = builder.scratch(product.scratch_bytes());
    builder.add_step(cost(builder, packed.scheme->name()), [=](const StepContext& context) {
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
  const std::vector<ops::WindowAxis>& axes = conv.window.axes;
  const ops::WindowAxis& down = axes[axis_down(conv.window)];
  if (lowering.graph.type(node.outputs[0]).dtype == DataType::int32 || conv.groups != 1 ||
      conv.layout != ops::Conv::FilterLayout::outputs_first || down.stride != 1 ||
      down.dilation != 1 || axes.back().dilation != 1) {
    return nullptr;
  }
  auto op = std::make_unique<WinogradConvOperator>(node, lowering);
  return op->try_pack(lowering) ? std::move(op) : nullptr;
}

}  // namespace ranvier::cpu
