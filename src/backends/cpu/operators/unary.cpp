// Unary, Convert and Cast.

#include "backends/cpu/kernels/unary.h"

#include <optional>

#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/byte_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/float_mode.h"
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

class ConvertOperator final : public CpuOperator {
 public:
  ConvertOperator(const Node& node, const ConvertKernel& kernel, ByteCode code)
      : CpuOperator(node), kernel_(kernel), code_(code) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    const std::size_t x_size = size_of(builder.shapes()[inputs[0]].dtype());
    const std::size_t y_size = size_of(builder.shapes()[outputs[0]].dtype());
    ByteCode code = code_;
    code.sign_flip = sign_flip(x_size == 1 ? inputs[0] : outputs[0]);
    add_split_step(
        builder, kernel_.info.name(), builder.shape(outputs[0]).elements(), 0.5, buffer_alignment,
        [=, this](const StepContext& context, std::size_t first, std::size_t count) {
          // CPUs convert a float16's denormals in either mode, but qemu would flush them.
          std::optional<FloatModeScope> float_mode;
          if (x_size == 2 || y_size == 2) float_mode.emplace(FloatModeScope::Denormals::keep);
          kernel_.run(code, context.at(x) + first * x_size, context.at(y) + first * y_size, count);
        });
  }

 private:
  const ConvertKernel& kernel_;
  ByteCode code_;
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

Lowered lower_conversion(const Node& node, Lowering& lowering, const TensorType& x,
                         const TensorType& y) {
  using enum DataType;
  using Kind = ConvertKernel::Kind;
  Kind kind = Kind::dequantize;
  if (x.dtype == float32 && y.dtype == float16) {
    kind = Kind::to_float16;
  } else if (x.dtype == float16 && y.dtype == float32) {
    kind = Kind::to_float32;
  } else if (x.dtype == float32 && y.is_quantized_8bit()) {
    kind = Kind::quantize;
  } else if (!x.is_quantized_8bit() || y.dtype != float32) {
    return Unsupported{format_text("no kernel converts {} to {}", x, y)};
  }
  const TensorType& bytes = kind == Kind::dequantize ? x : y;
  const auto* kernel =
      lowering.kernels.find<ConvertKernel>([&](const auto& row) { return row.kind == kind; });
  if (kernel == nullptr) return Unsupported{"no kernel suits"};
  return std::make_unique<ConvertOperator>(
      node, *kernel,
      ByteCode{bytes.scale(), static_cast<std::uint8_t>(unsigned_zero_point(bytes)),
               lowering.options.rounding});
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

Lowered lower_convert(const Node& node, Lowering& lowering) {
  if (auto chain = lower_byte_chain(node, lowering)) return chain;
  return lower_conversion(node, lowering, lowering.graph.type(node.inputs[0]),
                          lowering.graph.type(node.outputs[0]));
}

Lowered lower_cast(const Node& node, Lowering& lowering) {
  const DataType from = lowering.graph.type(node.inputs[0]).dtype;
  const DataType to = lowering.graph.type(node.outputs[0]).dtype;
  if (from == to) return lower_view(node, lowering);
  if (auto plain = lower_plain_cast(node, from, to)) return plain;
  // Casting a byte to float is dequantising it with a scale of 1.
  const bool is_byte = from == DataType::int8 || from == DataType::uint8;
  return lower_conversion(node, lowering,
                          is_byte ? TensorType::quantized(from, 1, 0) : TensorType{from}, {to});
}

}  // namespace ranvier::cpu
