// The operators with a QLinear in their name are lowered to float ones between conversions, just
// as a QDQ model has them. `fuse_quantized` then serves both forms.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "import/onnx/layers.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/binary.h"
#include "ops/compare.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/dynamic.h"
#include "ops/fill.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "ops/unary.h"

namespace ranvier::onnx {
namespace {

using Arithmetic = ops::Binary::Function;

ValueId arithmetic(Lowering& op, Arithmetic function, ValueId a, ValueId b) {
  return op.add(ops::Binary{function}, {a, b});
}

bool is_single(const Lowering& op, ValueId id) {
  const std::optional<Shape> shape = op.known_shape(id);
  return shape == Shape{} || shape == Shape{1};
}

// The type that constant inputs give to `x`: a scale at `at`, and a zero point after it.
TensorType read_scaled_type(const Lowering& op, ValueId x, DataType dtype, std::size_t at,
                            std::int64_t axis) {
  Quantization quantization;
  auto& [scales, zeros, channel_axis] = quantization;
  static_cast<void>(op.input(at));
  for (const double scale : op.constant_reals(at)) scales.push_back(static_cast<float>(scale));
  for (const std::int64_t zero : op.constant_integers(at + 1)) zeros.push_back(wrap_to_int32(zero));
  require(!scales.empty(), "input {} holds no scale", at);
  if (zeros.size() <= 1) zeros.resize(scales.size(), zeros.empty() ? 0 : zeros[0]);
  if (scales.size() == 1) scales.resize(zeros.size(), scales[0]);
  if (scales.size() > 1)
    channel_axis = axis >= 0 ? static_cast<std::size_t>(axis) : resolve_axis(axis, op.rank(x));
  return {dtype, std::move(quantization)};
}

ValueId dequantize_as(Lowering& op, ValueId x, const TensorType& type) {
  return op.add(ops::Convert{}, {op.cast(x, type)}, {DataType::float32});
}

// Input `at`, whose scale and zero point follow it.
ValueId real_input(Lowering& op, std::size_t at, std::int64_t axis = 0) {
  const ValueId x = op.input(at);
  return dequantize_as(op, x, read_scaled_type(op, x, op.dtype(x), at + 1, axis));
}

// Declares an output with the type of the zero point at `at`, or else of input `like`.
DataType declare_like_zero_point(Lowering& op, std::size_t at, std::size_t like = 0) {
  const DataType dtype = op.dtype(op.input(op.has_input(at) ? at : like));
  op.declare_output_types({dtype});
  return dtype;
}

void emit_quantized(Lowering& op, ValueId real, DataType dtype, std::size_t scale_at,
                    std::int64_t axis = 0) {
  op.emit(ops::Convert{}, {real}, read_scaled_type(op, real, dtype, scale_at, axis));
}

// Whether the scale and zero point of a QuantizeLinear or its inverse can be part of a type.
bool has_typed_scales(const Lowering& op) {
  if (op.integer("block_size", 0) != 0 || !op.is_constant(op.input(1))) return false;
  if (op.has_input(2) && !op.is_constant(op.input(2))) return false;
  return std::ranges::all_of(op.constant_reals(1),
                             [](double scale) { return std::isnormal(scale) && scale > 0; });
}

// Otherwise: that input in float32, and in a shape that broadcasts to input 0.
ValueId spread_parameter(Lowering& op, std::size_t at) {
  if (!op.has_input(at)) return op.scalar(0);
  const ValueId values = op.cast(op.input(at), DataType::float32);
  if (is_single(op, values)) return op.reshape(values, {});
  const std::int64_t axis = op.integer("axis", 1);
  const std::int64_t block = op.integer("block_size", 0);
  const std::size_t rank = op.rank(op.input(0));
  if (block == 0) {
    Integers extents(rank - resolve_axis(axis, rank), 1);
    extents[0] = -1;
    return op.reshape(values, extents);
  }
  const std::int64_t extent = op.extent(op.input(0), axis);
  require(block > 0 && extent < 1 << 24, "an axis of {} cannot have blocks of {}", extent, block);
  Integers blocks;
  for (std::int64_t index = 0; index < extent; ++index) blocks.push_back(index / block);
  return op.add(ops::Gather{axis}, {values, op.constant(blocks)});
}

ValueId round_to_even(Lowering& op, ValueId x) {
  return op.add(ops::Unary{ops::Unary::Function::round}, {x});
}

ValueId quantize_by_values(Lowering& op, ValueId x, ValueId scale, ValueId zero, DataType dtype) {
  const ValueId steps = round_to_even(op, arithmetic(op, Arithmetic::div, x, scale));
  return op.cast(arithmetic(op, Arithmetic::add, steps, zero), dtype);  // It saturates.
}

void lower_quantize_linear(Lowering& op) {
  const std::int64_t asked = op.integer("output_dtype", 0);
  const DataType dtype =
      op.has_input(2) ? op.dtype(op.input(2)) : element_type(asked == 0 ? 2 : asked);
  require(!is_floating(dtype), "the output must be of an integer type, got {}", dtype);
  op.declare_output_types({dtype});
  const ValueId x = op.cast(op.input(0), DataType::float32);
  if (has_typed_scales(op) && size_of(dtype) <= 2)
    return emit_quantized(op, x, dtype, 1, op.integer("axis", 1));
  op.set_output(quantize_by_values(op, x, spread_parameter(op, 1), spread_parameter(op, 2), dtype));
}

void lower_dequantize_linear(Lowering& op) {
  op.declare_output_types({DataType::float32});
  if (has_typed_scales(op)) return op.set_output(real_input(op, 0, op.integer("axis", 1)));
  const ValueId steps = arithmetic(op, Arithmetic::sub, op.cast(op.input(0), DataType::float32),
                                   spread_parameter(op, 2));
  op.set_output(arithmetic(op, Arithmetic::mul, steps, spread_parameter(op, 1)));
}

// The bytes, their scale and their zero point.
std::vector<ValueId> quantize_dynamically(Lowering& op, ValueId x) {
  return op.add_many(ops::DynamicQuantize{}, {x},
                     {{DataType::uint8}, {DataType::float32}, {DataType::uint8}});
}

void lower_dynamic_quantize_linear(Lowering& op) {
  for (std::size_t index = 0; const ValueId id : quantize_dynamically(op, op.input(0)))
    op.set_output(index++, id);
}

// A constant shares its data with the result.
ValueId relabelled(Lowering& op, ValueId x, const TensorType& type) {
  if (!op.is_constant(x)) return op.cast(x, type);
  const Shape shape = op.shape(x);
  check_quantization(type);
  check_channels(type, shape);
  return op.constant(type, shape, op.graph().values[x].data);
}

// `x` with a scale of 1, and the zero points of input `at`, which `axis` has one for each index of.
ValueId with_zero_points(Lowering& op, ValueId x, std::size_t at, std::int64_t axis) {
  TensorType type = TensorType::quantized(op.dtype(x), 1, 0);
  const Integers zeros = op.constant_integers(at);
  if (zeros.empty()) return relabelled(op, x, type);
  const bool varies = std::ranges::count(zeros, zeros[0]) != std::ssize(zeros);
  type.quantization = {{}, {}, varies ? resolve_axis(axis, op.rank(x)) : 0};
  for (const std::int64_t zero : std::span(zeros).first(varies ? zeros.size() : 1)) {
    type.quantization.scales.edit().push_back(1);
    type.quantization.zero_points.edit().push_back(wrap_to_int32(zero));
  }
  return relabelled(op, x, type);
}

// For the products that `DynamicMatMul` lacks. A zero point that only a run knows stays out of
// them, since sum((x - z) w) = sum(x w) - z sum(w).
struct InputZero {
  InputZero(Lowering& op, ValueId x, ValueId zero) {
    std::int32_t known = 0;
    if (op.is_constant(zero) && is_single(op, zero)) {
      known = *op.graph().operand(op.cast(zero, DataType::int32)).as<std::int32_t>();
    } else if (zero != no_value) {
      late = op.cast(zero, DataType::int32);
    }
    typed = op.cast(x, TensorType::quantized(op.dtype(x), 1, known));
  }

  ValueId corrected(Lowering& op, ValueId sums, ValueId weight_sums) const {
    return arithmetic(op, Arithmetic::sub, sums,
                      arithmetic(op, Arithmetic::mul, weight_sums, late));
  }

  ValueId typed;
  ValueId late = no_value;
};

// The int32 sums of `weights` less their zero points over `axes`, which stay with an extent of 1.
ValueId sum_weights(Lowering& op, ValueId weights, ValueId zeros, const Integers& axes) {
  ValueId wide = op.cast(weights, DataType::int32);
  if (zeros != no_value)
    wide = arithmetic(op, Arithmetic::sub, wide, op.cast(zeros, DataType::int32));
  return op.add(ops::Reduce{ops::Reduce::Function::sum, true}, {wide, op.constant(axes)});
}

void lower_matmul_integer(Lowering& op) {
  op.declare_output_types({DataType::int32});
  op.set_output(add_integer_product(op, op.input(0), op.optional_input(2), 3));
}

void emit_real_product(Lowering& op, ValueId sums, ValueId a_scale, ValueId b_scale, ValueId bias) {
  const ValueId y = arithmetic(op, Arithmetic::mul, op.cast(sums, DataType::float32),
                               arithmetic(op, Arithmetic::mul, a_scale, b_scale));
  op.set_output(bias == no_value ? y : arithmetic(op, Arithmetic::add, y, bias));
}

void lower_matmul_integer_to_float(Lowering& op) {
  op.declare_output_types({DataType::float32});
  emit_real_product(op, add_integer_product(op, op.input(0), op.optional_input(4), 5), op.input(2),
                    op.input(3), op.optional_input(6));
}

void lower_dynamic_quantize_matmul(Lowering& op) {
  const std::vector<ValueId> a = quantize_dynamically(op, op.input(0));
  emit_real_product(op, add_integer_product(op, a[0], a[2], 3), a[1], op.input(2),
                    op.optional_input(4));
}

void lower_conv_integer(Lowering& op) {
  op.declare_output_types({DataType::int32});
  const std::size_t rank = op.rank(op.input(1));
  const ops::DynamicConv conv{.window = read_window(op, std::max<std::size_t>(rank, 2) - 2),
                              .groups = op.integer("group", 1)};
  const ValueId sums = op.add(conv,
                              {op.to_channels_last(op.input(0), rank),
                               op.to_channels_last(with_zero_points(op, op.input(1), 3, 0), rank),
                               no_value, no_value, op.optional_input(2)},
                              {DataType::int32});
  op.set_output(op.to_channels_first(sums, rank));
}

// An int32 bias, whose scale is the product of those at `x_at` and `weights_at`.
ValueId real_bias(Lowering& op, std::size_t at, std::size_t x_at, std::size_t weights_at,
                  float factor = 1) {
  if (!op.has_input(at)) return no_value;
  const ValueId bias = op.input(at);
  const float x_scale = read_scaled_type(op, bias, DataType::int32, x_at, 0).scale();
  TensorType type = read_scaled_type(op, bias, DataType::int32, weights_at, -1);
  for (float& scale : type.quantization.scales.edit()) scale *= x_scale * factor;
  std::ranges::fill(type.quantization.zero_points.edit(), 0);
  return dequantize_as(op, bias, type);
}

void lower_qlinear_conv(Lowering& op) {
  const DataType dtype = declare_like_zero_point(op, 7);
  ValueId x = real_input(op, 0);
  const bool is_last = op.flag("channels_last");
  if (is_last) x = op.to_channels_first(x, op.rank(x));
  const ValueId y = add_conv(op, x, real_input(op, 3), real_bias(op, 8, 1, 4));
  emit_quantized(op, is_last ? op.to_channels_last(y, op.rank(x)) : y, dtype, 6);
}

void lower_qlinear_matmul(Lowering& op) {
  const DataType dtype = declare_like_zero_point(op, 7);
  emit_quantized(op, add_matmul(op, real_input(op, 0, -2), real_input(op, 3, -1), {}), dtype, 6,
                 -2);
}

void lower_qgemm(Lowering& op) {
  const DataType dtype = declare_like_zero_point(op, 8);
  if (!op.has_input(7)) op.declare_output_types({DataType::float32});
  const ValueId b = real_input(op, 3, op.flag("transB") ? 0 : 1);
  const ValueId y =
      add_gemm(op, real_input(op, 0), b, real_bias(op, 6, 1, 4, op.real("alpha", 1.0F)));
  if (!op.has_input(7)) return op.set_output(y);
  emit_quantized(op, y, dtype, 7);
}

template <Arithmetic function>
void lower_qlinear_binary(Lowering& op) {
  emit_quantized(op, arithmetic(op, function, real_input(op, 0), real_input(op, 3)),
                 op.dtype(op.input(0)), 6);
}

// For the operators with inputs x, its scale and zero point, and those of the output.
template <ValueId (*add_real)(Lowering& op, ValueId x)>
void lower_qlinear(Lowering& op) {
  emit_quantized(op, add_real(op, real_input(op, 0)), op.dtype(op.input(0)), 3);
}

ValueId real_sigmoid(Lowering& op, ValueId x) {
  return op.add(ops::Unary{ops::Unary::Function::logistic}, {x});
}

ValueId real_leaky_relu(Lowering& op, ValueId x) {
  return op.add(ops::Unary{ops::Unary::Function::leaky_relu, op.real("alpha", 0.01F)}, {x});
}

ValueId real_average_pool(Lowering& op, ValueId x) {
  const std::size_t rank = op.integers("kernel_shape").size() + 2;
  if (op.flag("channels_last")) return add_pool(op, ops::Pool::Function::average, x);
  return op.to_channels_first(
      add_pool(op, ops::Pool::Function::average, op.to_channels_last(x, rank)), rank);
}

ValueId real_global_average_pool(Lowering& op, ValueId x) {
  Integers axes = consecutive(2, Term(op, x).rank());
  for (std::int64_t& axis : axes) axis -= op.flag("channels_last") ? 1 : 0;
  return op.add(ops::Reduce{ops::Reduce::Function::mean, true}, {x, op.constant(axes)});
}

ValueId real_reduce_mean(Lowering& op, ValueId x) {
  const Integers axes = op.integers("axes");
  return op.add(ops::Reduce{ops::Reduce::Function::mean, op.flag("keepdims", true)},
                {x, axes.empty() ? no_value : op.constant(axes)});
}

ValueId real_softmax(Lowering& op, ValueId x) {
  const std::int64_t axis = op.integer("axis", -1);
  if (op.integer("opset") >= 13 || axis == -1) return op.add(ops::Softmax{axis}, {x});
  Integers merged(resolve_axis(axis, op.rank(x)));
  merged.push_back(-1);
  return op.add(ops::Reshape{}, {op.add(ops::Softmax{}, {op.reshape(x, merged)}),
                                 op.add(ops::ShapeOf{}, {x}, {DataType::int64})});
}

void lower_qlinear_concat(Lowering& op) {
  const DataType dtype = declare_like_zero_point(op, 1, 2);
  std::vector<ValueId> parts;
  for (std::size_t at = 2; at < op.inputs().size(); at += 3) parts.push_back(real_input(op, at));
  emit_quantized(op, op.add(ops::Concat{op.integer("axis")}, parts), dtype, 0);
}

void lower_qlinear_where(Lowering& op) {
  const DataType dtype = declare_like_zero_point(op, 8, 1);
  emit_quantized(op, op.add(ops::Select{}, {op.input(0), real_input(op, 1), real_input(op, 4)}, {}),
                 dtype, 7);
}

}  // namespace

ValueId add_integer_product(Lowering& op, ValueId a, ValueId a_zero, std::size_t b_zero_at) {
  const ValueId b = op.input(1);
  const ValueId b_zero = op.optional_input(b_zero_at);
  const TensorType int32{DataType::int32};
  const bool is_late = b_zero != no_value && (!op.is_constant(b_zero) || op.rank(b_zero) > 1);
  const ValueId typed = is_late ? op.cast(b, TensorType::quantized(op.dtype(b), 1, 0))
                                : with_zero_points(op, b, b_zero_at, -1);
  if (!is_late && op.is_constant(b) && op.rank(b) == 2 &&
      (a_zero == no_value || is_single(op, a_zero))) {
    return op.add(ops::DynamicMatMul{}, {a, typed, no_value, no_value, a_zero}, int32);
  }
  InputZero input(op, a, a_zero);
  if (input.late != no_value && op.rank(input.late) == 1 && !is_single(op, input.late)) {
    input.late = op.unsqueeze(input.late, {1});  // One for each row.
  }
  ValueId sums = add_matmul(op, input.typed, typed, int32);
  const bool is_vector = op.rank(b) == 1;
  if (is_late) {
    const ValueId row_sums = sum_weights(op, a, input.late == no_value ? a_zero : no_value, {-1});
    const ValueId excess =
        arithmetic(op, Arithmetic::mul, row_sums, op.cast(b_zero, DataType::int32));
    sums = arithmetic(op, Arithmetic::sub, sums, is_vector ? op.squeeze(excess, {-1}) : excess);
  }
  if (input.late == no_value) return sums;
  ValueId column_sums = sum_weights(op, b, b_zero, {is_vector ? 0 : -2});
  if (is_vector || op.rank(a) == 1) column_sums = op.squeeze(column_sums, {is_vector ? 0 : -2});
  return input.corrected(op, sums, column_sums);
}

std::span<const OperatorRow> quantized_rows() {
  static constexpr auto rows = std::to_array<OperatorRow>({
      {"ConvInteger", lower_conv_integer},
      {"DequantizeLinear", lower_dequantize_linear},
      {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
      {"MatMulInteger", lower_matmul_integer},
      {"QLinearConv", lower_qlinear_conv},
      {"QLinearMatMul", lower_qlinear_matmul},
      {"QuantizeLinear", lower_quantize_linear},
      {"com.microsoft.DequantizeLinear", lower_dequantize_linear},
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float},
      {"com.microsoft.QGemm", lower_qgemm},
      {"com.microsoft.QLinearAdd", lower_qlinear_binary<Arithmetic::add>},
      {"com.microsoft.QLinearAveragePool", lower_qlinear<real_average_pool>},
      {"com.microsoft.QLinearConcat", lower_qlinear_concat},
      {"com.microsoft.QLinearConv", lower_qlinear_conv},
      {"com.microsoft.QLinearGlobalAveragePool", lower_qlinear<real_global_average_pool>},
      {"com.microsoft.QLinearLeakyRelu", lower_qlinear<real_leaky_relu>},
      {"com.microsoft.QLinearMul", lower_qlinear_binary<Arithmetic::mul>},
      {"com.microsoft.QLinearReduceMean", lower_qlinear<real_reduce_mean>},
      {"com.microsoft.QLinearSigmoid", lower_qlinear<real_sigmoid>},
      {"com.microsoft.QLinearSoftmax", lower_qlinear<real_softmax>},
      {"com.microsoft.QLinearWhere", lower_qlinear_where},
      {"com.microsoft.QuantizeLinear", lower_quantize_linear},
  });
  return rows;
}

}  // namespace ranvier::onnx
