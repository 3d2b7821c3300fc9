// Unary and ByteMap.

#include "backends/cpu/kernels/unary.h"

#include <optional>

#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/byte_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/format.h"
#include "ops/binary.h"

namespace ranvier::cpu {

namespace {

class FloatUnaryOperator final : public CpuOperator, public InPlaceOperator {
 public:
  FloatUnaryOperator(const Node& node, const FloatUnaryKernel& kernel)
      : CpuOperator(node), op_(*node.op.as<ops::Unary>()), kernel_(kernel) {}

  void plan(PlanBuilder& builder) const override {
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write_in_place(outputs[0], inputs);
    const double cycles = op_.function == ops::Unary::Function::clamp ? 0.25 : 1;
    add_split_step(builder, kernel_.info.name(), builder.shape(outputs[0]).elements(), cycles,
                   buffer_alignment,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     kernel_.run(op_, context.at<float>(x) + first, context.at<float>(y) + first,
                                 count);
                   });
  }

  [[nodiscard]] std::optional<InPlaceStage> in_place_stage(PlanBuilder& /*builder*/,
                                                           ValueId /*image*/) const override {
    return InPlaceStage{kernel_.info.name(), [this](const StepContext&, std::byte* data,
                                                    std::size_t, std::size_t bytes) {
                          auto* const floats = reinterpret_cast<float*>(data);
                          kernel_.run(op_, floats, floats, bytes / sizeof(float));
                        }};
  }

 private:
  ops::Unary op_;
  const FloatUnaryKernel& kernel_;
};

// The node that multiplies `factor` by the input of `node`, if that can be fused.
const Node* product_with_input(const Node& node, ValueId factor, const Lowering& lowering) {
  const Node* reader = lowering.fusable_reader(factor);
  const auto* op = reader == nullptr ? nullptr : reader->op.as<ops::Binary>();
  const bool fits = op != nullptr && op->function == ops::Binary::Function::mul &&
                    op->activation == ops::Activation::none() &&
                    (reader->inputs[0] == node.inputs[0] || reader->inputs[1] == node.inputs[0]);
  return fits ? reader : nullptr;
}

const Node* tanh_after(const Node& node, const Lowering& lowering) {
  const Node* reader = lowering.fusable_reader(node.outputs[0]);
  const auto* op = reader == nullptr ? nullptr : reader->op.as<ops::Unary>();
  return op != nullptr && op->function == ops::Unary::Function::tanh ? reader : nullptr;
}

}  // namespace

Lowered lower_unary(const Node& node, Lowering& lowering) {
  if (auto chain = lower_byte_chain(node, lowering)) return chain;
  const DataType dtype = lowering.graph.type(node.inputs[0]).dtype;
  using Form = FloatUnaryKernel::Form;
  const auto find = [&](Form form) {
    return lowering.kernels.find<FloatUnaryKernel>([&](const FloatUnaryKernel& row) {
      return dtype == DataType::float32 && row.function == node.op.as<ops::Unary>()->function &&
             row.form == form;
    });
  };
  const Node* tanh = tanh_after(node, lowering);
  const Node* product =
      product_with_input(node, (tanh == nullptr ? node : *tanh).outputs[0], lowering);
  const Form form = tanh == nullptr ? Form::times_input : Form::mish;
  if (const auto* fused = product == nullptr ? nullptr : find(form)) {
    auto op = std::make_unique<FloatUnaryOperator>(node, *fused);
    if (tanh != nullptr) lowering.absorb(*tanh, *op);
    lowering.absorb(*product, *op);
    return op;
  }
  if (const auto* kernel = find(Form::plain))
    return std::make_unique<FloatUnaryOperator>(node, *kernel);
  return Unsupported{format_text("no kernel has this function for {}", dtype)};
}

Lowered lower_byte_map(const Node& node, Lowering& lowering) {
  if (auto chain = lower_byte_chain(node, lowering)) return chain;
  return Unsupported{"the table is not a constant"};
}

}  // namespace ranvier::cpu
