// Convert and Cast.

#include "backends/cpu/kernels/convert.h"

#include <optional>

#include "backends/cpu/operators/byte_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/float_mode.h"
#include "base/format.h"

namespace ranvier::cpu {
namespace {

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

std::optional<ConvertKernel::Kind> kind_of_conversion(const TensorType& x, const TensorType& y) {
  using enum DataType;
  using Kind = ConvertKernel::Kind;
  if (x.dtype == float32 && y.dtype == float16) return Kind::to_float16;
  if (x.dtype == float16 && y.dtype == float32) return Kind::to_float32;
  if (x.dtype == float32 && y.is_quantized_8bit()) return Kind::quantize;
  if (x.is_quantized_8bit() && y.dtype == float32) return Kind::dequantize;
  return std::nullopt;
}

std::optional<ConvertKernel::Kind> kind_of_cast(DataType from, DataType to) {
  using enum DataType;
  using Kind = ConvertKernel::Kind;
  if (from == float32 && to == uint8) return Kind::to_uint8;
  if (from == float32 && to == int16) return Kind::to_int16;
  if (from == float32 && to == int32) return Kind::to_int32;
  if (from == int16 && to == float32) return Kind::from_int16;
  if ((from == int8 || from == uint8) && to == float32) return Kind::dequantize;
  return kind_of_conversion({from}, {to});
}

Lowered lower_conversion(const Node& node, const Lowering& lowering, ConvertKernel::Kind kind,
                         const TensorType& bytes) {
  const auto* kernel =
      lowering.kernels.find<ConvertKernel>([&](const auto& row) { return row.kind == kind; });
  if (kernel == nullptr) return Unsupported{"no kernel suits"};
  return std::make_unique<ConvertOperator>(
      node, *kernel,
      ByteCode{bytes.scale(), static_cast<std::uint8_t>(unsigned_zero_point(bytes)),
               lowering.options.rounding});
}

}  // namespace

Lowered lower_convert(const Node& node, Lowering& lowering) {
  if (auto chain = lower_byte_chain(node, lowering)) return chain;
  const TensorType& x = lowering.graph.type(node.inputs[0]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  const auto kind = kind_of_conversion(x, y);
  if (!kind) return Unsupported{format_text("no kernel converts {} to {}", x, y)};
  return lower_conversion(node, lowering, *kind, *kind == ConvertKernel::Kind::dequantize ? x : y);
}

Lowered lower_cast(const Node& node, Lowering& lowering) {
  const DataType from = lowering.graph.type(node.inputs[0]).dtype;
  const DataType to = lowering.graph.type(node.outputs[0]).dtype;
  if (from == to) return lower_view(node, lowering);
  // Casting a byte to float is dequantising it with a scale of 1.
  if (const auto kind = kind_of_cast(from, to))
    return lower_conversion(node, lowering, *kind, {from});
  if (auto plain = lower_plain_cast(node, from, to)) return plain;
  return Unsupported{format_text("no kernel converts {} to {}", from, to)};
}

}  // namespace ranvier::cpu
