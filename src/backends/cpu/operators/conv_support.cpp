#include "backends/cpu/operators/conv_support.h"

#include "backends/cpu/joining_operator.h"
#include "ops/binary.h"
#include "ops/unary.h"

namespace ranvier::cpu {
namespace {

bool computes(const Node* node, ops::Binary::Function function) {
  const auto* binary = node == nullptr ? nullptr : node->op.as<ops::Binary>();
  return binary != nullptr && binary->function == function;
}

}  // namespace

bool is_pointwise(const ops::SlidingAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.output == axis.input;
}

WindowGeometry conv_geometry(const ops::Window& window, const Shape& x, const Shape& filter,
                             std::int64_t groups) {
  const auto [depth, height, width] = window.slide(x, ops::Conv::taps(filter));
  if (is_pointwise(height) && is_pointwise(width)) {
    if (is_pointwise(depth))
      return WindowGeometry::of_rows(x.elements() / x.back(), x.back(), groups);
    const std::int64_t pixels = height.input * width.input;
    return {x[0], {.input = pixels, .output = pixels}, {}, x.back(), groups, depth};
  }
  return WindowGeometry{x[0], height, width, x.back(), groups, depth}.upright();
}

ConvFollowers::ConvFollowers(const Node& conv, const ops::Activation& activation,
                             const Lowering& lowering) {
  ValueId result = conv.outputs[0];
  if (lowering.graph.type(result).dtype != DataType::float32 ||
      activation != ops::Activation::none()) {
    return;
  }
  const Node* reader = lowering.fusable_reader(result);
  if (computes(reader, ops::Binary::Function::add)) {
    add = reader;
    if (add->op.as<ops::Binary>()->activation != ops::Activation::none()) return;
    result = add->outputs[0];
    reader = lowering.fusable_reader(result);
  }
  if (reader == nullptr) return;
  const auto* unary = reader->op.as<ops::Unary>();
  if ((unary != nullptr && unary->function == ops::Unary::Function::leaky_relu) ||
      (computes(reader, ops::Binary::Function::prelu) &&
       lowering.graph.is_constant(reader->inputs[1]))) {
    slope = reader;
  }
}

ConvEnding plan_conv_ending(PlanBuilder& builder, const CpuOperator& conv,
                            const ops::Activation& activation, const ConvFollowers& followers) {
  ConvEnding ending{&conv, activation};
  const Shape& shape = builder.shape(conv.outputs[0]);
  const auto operator_of = [&](const Node* node) {
    const host::HostOperator* next =
        node == nullptr ? nullptr : builder.sole_successor(*ending.last);
    const bool fits = next != nullptr && next->outputs == node->outputs &&
                      builder.shape(node->outputs[0]) == shape;
    return fits ? next : nullptr;
  };
  if (const Node* add = followers.add) {
    const host::HostOperator* next = operator_of(add);
    const ValueId other = add->inputs[add->inputs[0] == conv.outputs[0] ? 1 : 0];
    if (next == nullptr || builder.shape(other) != shape) return ending;
    ending = {next, add->op.as<ops::Binary>()->activation, builder.read(other)};
  }
  const host::HostOperator* next = operator_of(followers.slope);
  if (next == nullptr) return ending;
  if (const auto* leaky = followers.slope->op.as<ops::Unary>())
    return {next, ending.bounds, ending.residual, {&leaky->alpha, 1}};
  const Operand& slopes = builder.shapes()[followers.slope->inputs[1]];
  const std::int64_t count = slopes.shape.elements();
  if (count != 1 && (count != shape.back() || count != slopes.shape.back())) return ending;
  return {next,
          followers.slope->op.as<ops::Binary>()->activation,
          ending.residual,
          {slopes.as<float>(), static_cast<std::size_t>(count)}};
}

ConvOutput plan_conv_output(PlanBuilder& builder, const ConvEnding& ending) {
  // The whole concatenation takes memory from now on, so it must not be far off.
  constexpr std::size_t near = 16;
  const ValueId y = ending.last->outputs[0];
  const host::HostOperator* const reader = builder.last_reader(y, near);
  const auto* const joining = dynamic_cast<const JoiningOperator*>(reader);
  // A residual is laid out as the output.
  if (joining != nullptr && ending.residual.index == Slot{}.index) {
    if (const auto place = joining->place_of(builder, y)) {
      return {builder.write_within(y, reader->outputs[0], place->offset),
              static_cast<std::ptrdiff_t>(place->row_step)};
    }
  }
  const Operand& own = builder.shapes()[y];
  return {builder.write(y),
          static_cast<std::ptrdiff_t>(byte_size(own.dtype(), {own.shape.back()}))};
}

}  // namespace ranvier::cpu
