// The operators that compute on 16-bit activations, but for the layers with weights.

#include "ops/int16.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/kernels/int16.h"
#include "backends/cpu/operators/broadcast_operator.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "ops/convert.h"
#include "ops/lines.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/scalar_math.h"
#include "ops/softmax.h"

namespace ranvier::cpu {
namespace {

// Each of these has the node, the kernel and the rounding, and differs only in how it plans.
class Int16Operator final : public CpuOperator {
 public:
  using Planner = void (*)(const Int16Operator& self, PlanBuilder& builder);

  Int16Operator(const Node& source, const Lowering& lowering, Planner planner)
      : CpuOperator(source),
        node(source),
        kernel(lowering.kernels.best<Int16Kernel>()),
        x_type(lowering.graph.type(source.inputs[0])),
        y_type(lowering.graph.type(source.outputs[0])),
        rounding(lowering.options.rounding),
        planner_(planner) {}

  void plan(PlanBuilder& builder) const override { planner_(*this, builder); }

  const Node& node;
  const Int16Kernel& kernel;
  const TensorType& x_type;
  const TensorType& y_type;
  Rounding rounding;

 private:
  Planner planner_;
};

class Int16BinaryOperator final : public BroadcastOperator {
 public:
  Int16BinaryOperator(const Node& node, const Lowering& lowering)
      : BroadcastOperator(node, lowering),
        kernel_(lowering.kernels.best<Int16Kernel>()),
        op_(*node.op.as<ops::Binary>(), lowering.graph.type(inputs[0]),
            lowering.graph.type(inputs[1]), lowering.graph.type(outputs[0]),
            lowering.options.rounding) {}

  void plan(PlanBuilder& builder) const override {
    add_broadcast_step(builder, kernel_.info.name(), 1,
                       [this](const BroadcastRows& rows) { kernel_.combine(op_, rows); });
  }

 private:
  const Int16Kernel& kernel_;
  ops::QuantizedBinary op_;
};

void plan_int16_conversion(const Int16Operator& self, PlanBuilder& builder) {
  const Slot x = builder.read(self.inputs[0]);
  const Slot y = builder.write(self.outputs[0]);
  const TensorType& stored = self.x_type.is_quantized() ? self.x_type : self.y_type;
  const std::int32_t flip = stored.dtype == DataType::uint16 ? -32768 : 0;
  const Int16Code code{stored.scale(), stored.zero_point() + flip, flip};
  add_split_step(builder, self.kernel.info.name(), builder.shape(self.inputs[0]).elements(), 0.5,
                 buffer_alignment,
                 [=, &self](const StepContext& context, std::size_t first, std::size_t count) {
                   if (self.x_type.dtype == DataType::float32) {
                     self.kernel.quantize(context.at<float>(x) + first, count, code, self.rounding,
                                          context.at<std::int16_t>(y) + first);
                   } else {
                     self.kernel.dequantize(context.at<std::int16_t>(x) + first, count, code,
                                            context.at<float>(y) + first);
                   }
                 });
}

void plan_int16_pool(const Int16Operator& self, PlanBuilder& builder) {
  const ops::Pool& op = *self.node.op.as<ops::Pool>();
  const Shape& shape = builder.shape(self.inputs[0]);
  const auto axes = op.window.slide(shape, op.taps);
  const ops::SlidingAxis& height = axes[1];
  const ops::SlidingAxis& width = axes[2];
  const std::int64_t channels = shape.back();
  const IntegerRange range = op.activation.stored_range(self.y_type);
  const Int16Window common{
      .fold = op.function == ops::Pool::Function::max ? Int16Window::Fold::max
                                                      : Int16Window::Fold::average,
      .channels = static_cast<std::size_t>(channels),
      .line_step = std::min(height.dilation, height.input) * width.input * channels,
      .pixel_step = std::min(width.dilation, width.input) * channels,
      .low = static_cast<std::int32_t>(range.min),
      .high = static_cast<std::int32_t>(range.max)};
  const std::int64_t taps = height.taps * width.taps;
  const Slot x = builder.read(self.inputs[0]);
  const Slot y = builder.write(self.outputs[0]);
  add_split_step(
      builder, self.kernel.info.name(), shape[0] * height.output * width.output,
      static_cast<double>(taps * channels) / 8, 1,
      [=, &op, &self](const StepContext& context, std::size_t first, std::size_t count) {
        Int16Window window = common;
        for (auto pixel = static_cast<std::int64_t>(first); count-- > 0; ++pixel) {
          const std::int64_t line = pixel / width.output;
          const ops::CoveredInputs down = ops::covered_inputs(height, line % height.output);
          const ops::CoveredInputs across = ops::covered_inputs(width, pixel % width.output);
          const std::int64_t cells = down.count * across.count;
          window.lines = down.count;
          window.pixels = across.count;
          window.divisor = static_cast<std::int32_t>(
              std::max<std::int64_t>(op.counts_padding ? taps : cells, 1));
          window.offset =
              static_cast<std::int32_t>(window.divisor - cells) * self.y_type.zero_point();
          const std::int64_t corner =
              (line / height.output * height.input + down.first) * width.input + across.first;
          self.kernel.fold(window, context.at<std::int16_t>(x) + corner * channels,
                           context.at<std::int16_t>(y) + pixel * channels);
        }
      });
}

void plan_int16_reduce(const Int16Operator& self, PlanBuilder& builder) {
  const ops::Reduce& op = *self.node.op.as<ops::Reduce>();
  const Shape& shape = builder.shape(self.inputs[0]);
  const std::optional<ops::Lines> lines =
      ops::Reduce::lines(shape, ops::Reduce::reduced_axes(builder.shapes().operands(self.node)));
  if (!lines) {
    builder.add_reference_step(self.node, "the axes are empty, or are not neighbours");
    return;
  }
  const std::int64_t outer = lines->outer;
  const std::int64_t pixels = lines->extent;
  const std::int64_t channels = lines->inner;
  Int16Window window{.channels = static_cast<std::size_t>(channels),
                     .pixels = pixels,
                     .pixel_step = channels,
                     .rounding = self.rounding};
  if (op.function != ops::Reduce::Function::max) {
    window.fold = Int16Window::Fold::rescaled;
    window.offset = wrap_to_int32(-pixels * self.x_type.zero_point());
    window.rescale = op.rescale(self.x_type, self.y_type, pixels);
    window.zero_point = self.y_type.zero_point();
  }
  const Slot x = builder.read(self.inputs[0]);
  const Slot y = builder.write(self.outputs[0]);
  add_split_step(
      builder, self.kernel.info.name(), outer, static_cast<double>(pixels * channels) / 8, 1,
      [=, &self](const StepContext& context, std::size_t first, std::size_t count) {
        for (auto item = static_cast<std::int64_t>(first); count-- > 0; ++item) {
          self.kernel.fold(window, context.at<std::int16_t>(x) + item * pixels * channels,
                           context.at<std::int16_t>(y) + item * channels);
        }
      });
}

// Any function of one int16, as a table of all its results.
template <class Y>
class Int16TableOperator final : public CpuOperator {
 public:
  template <class Function>
  Int16TableOperator(const Node& node, const Function& function)
      : CpuOperator(node), table_(std::size_t{1} << 16) {
    for (std::size_t bits = 0; bits < table_.size(); ++bits)
      table_[bits] = static_cast<Y>(function(static_cast<std::int16_t>(bits)));
  }

  void plan(PlanBuilder& builder) const override {
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write_in_place(outputs[0], inputs);
    add_split_step(builder, "q16_table", builder.shape(inputs[0]).elements(), 1.5, buffer_alignment,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     const std::uint16_t* const from = context.at<std::uint16_t>(x) + first;
                     std::transform(
                         from, from + count, context.at<Y>(y) + first,
                         [table = table_.data()](std::uint16_t bits) { return table[bits]; });
                   });
  }

 private:
  std::vector<Y> table_;
};

class Int16SoftmaxOperator final : public CpuOperator {
 public:
  Int16SoftmaxOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        node_(node),
        kernel_(lowering.kernels.best<Int16Kernel>()),
        powers_(std::size_t{1} << 16) {
    const ops::Int16Softmax softmax(node.op.as<ops::Softmax>()->beta,
                                    lowering.graph.type(inputs[0]).scale());
    for (std::int32_t gap = 0; std::int16_t& power : powers_) power = softmax.power(gap++);
  }

  void plan(PlanBuilder& builder) const override {
    const auto lines =
        ops::Lines::along(builder.shape(inputs[0]), node_.op.as<ops::Softmax>()->axis);
    if (lines.inner != 1 || lines.extent > Int16Kernel::longest_softmax) {
      builder.add_reference_step(node_, "the int16 kernel takes a last axis of up to 32768");
      return;
    }
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write_in_place(outputs[0], inputs);
    const auto extent = static_cast<std::size_t>(lines.extent);
    add_split_step(builder, kernel_.info.name(), lines.outer, 2 * static_cast<double>(extent), 1,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     for (std::size_t at = first * extent; count-- > 0; at += extent) {
                       kernel_.softmax(powers_.data(), context.at<std::int16_t>(x) + at, extent,
                                       context.at<std::int16_t>(y) + at);
                     }
                   });
  }

 private:
  const Node& node_;
  const Int16Kernel& kernel_;
  std::vector<std::int16_t> powers_;
};

Lowered lower_int16_conversion(const Node& node, Lowering& lowering) {
  const TensorType& x = lowering.graph.type(node.inputs[0]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  if (x.is_per_channel() || y.is_per_channel()) return lower_convert(node, lowering);
  if (x.dtype == DataType::float32 || y.dtype == DataType::float32)
    return std::make_unique<Int16Operator>(node, lowering, plan_int16_conversion);
  if (x.dtype != DataType::int16 || !y.is_quantized()) return lower_convert(node, lowering);
  const ops::Requantizer requantizer(x, y, lowering.options.rounding);
  if (size_of(y.dtype) == 1)
    return std::make_unique<Int16TableOperator<std::uint8_t>>(node, requantizer);
  return std::make_unique<Int16TableOperator<std::uint16_t>>(node, requantizer);
}

}  // namespace

std::optional<Lowered> lower_int16(const Node& node, Lowering& lowering) {
  if (node.input(0) == no_value || node.outputs.empty()) return std::nullopt;
  const TensorType& x = lowering.graph.type(node.inputs[0]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  const std::string_view name = node.op.name();
  const auto is_coded = [](const TensorType& type) {
    return size_of(type.dtype) == 2 && type.is_quantized();
  };
  if (name == "Convert" && (is_coded(x) || is_coded(y)))
    return lower_int16_conversion(node, lowering);
  // A pool works on stored values, so it takes int16 without a scale too.
  if (x.dtype != DataType::int16 || (!x.is_quantized() && name != "Pool")) return std::nullopt;
  const auto tuned_if = [&](bool suits, Int16Operator::Planner planner, const char* otherwise) {
    return suits ? Lowered(std::make_unique<Int16Operator>(node, lowering, planner))
                 : Unsupported{otherwise};
  };
  constexpr const char* no_function = "no kernel has this function for int16";
  if (name == "Conv") return lower_int16_conv(node, lowering);
  if (name == "TransposedConv") return lower_int16_transposed_conv(node, lowering);
  if (name == "MatMul") {
    const bool is_wide = lowering.graph.type(node.inputs[1]).dtype == DataType::int16;
    return (is_wide ? lower_product_of_int16 : lower_int16_matmul)(node, lowering);
  }
  if (const auto* op = node.op.as<ops::Unary>()) {
    return std::make_unique<Int16TableOperator<std::uint16_t>>(
        node, ops::Int16Unary(*op, x, y, lowering.options.rounding));
  }
  if (const auto* op = node.op.as<ops::Binary>()) {
    using enum ops::Binary::Function;
    const std::array functions{add, sub, mul, min, max, squared_difference};
    if (std::ranges::count(functions, op->function) == 0) return Unsupported{no_function};
    return std::make_unique<Int16BinaryOperator>(node, lowering);
  }
  if (const auto* op = node.op.as<ops::Pool>()) {
    return tuned_if(op->taps.size() <= 2 && Shape(op->taps).elements() <= 1 << 15, plan_int16_pool,
                    "the int16 kernel takes windows of 1 or 2 axes, and up to 32768 cells");
  }
  if (const auto* op = node.op.as<ops::Reduce>()) {
    if (op->function == ops::Reduce::Function::min) return lower_plain_reduce(node, lowering);
    return std::make_unique<Int16Operator>(node, lowering, plan_int16_reduce);
  }
  if (name == "Softmax") {
    const Shape* shape = lowering.likely_shape(node.inputs[0]);
    if (shape != nullptr && shape->elements() < 256)
      return Unsupported{"so few int16 do not repay a table"};
    return std::make_unique<Int16SoftmaxOperator>(node, lowering);
  }
  if (name == "ArgReduce" || name == "Compare") return Unsupported{"no kernel takes int16"};
  return std::nullopt;
}

}  // namespace ranvier::cpu
