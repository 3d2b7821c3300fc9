#include <array>

#include "import/nnapi/lowering.h"
#include "ops/binary.h"
#include "ops/compare.h"
#include "ops/convert.h"
#include "ops/unary.h"

namespace ranvier::nnapi {
namespace {

using B = ops::Binary::Function;
using C = ops::Compare::Function;
using U = ops::Unary::Function;

template <class Op, auto function>
void lower_plain(Lowering& op) {
  op.emit(Op{function}, op.tensors(0, op.input_count()));
}

void emit_arithmetic(Lowering& op, B function) {
  const ops::Activation activation = op.activation(2);
  if (op.code(0) == OperandCode::tensor_int32) {
    require(activation == ops::Activation::none(), "TENSOR_INT32 takes no activation");
    if (function == B::div) function = B::floor_div;
  }
  op.emit(ops::Binary{function, activation}, op.tensors(0, 2));
}

template <B function>
void lower_arithmetic(Lowering& op) {
  emit_arithmetic(op, function);
}

void check_mul(const Declarations& operands) {
  if (!operands.input(0).type().is_quantized()) return;
  const float product = operands.input(0).scale * operands.input(1).scale;
  require(operands.output().scale > product,
          "the output's scale, {}, must exceed the product of the inputs', {}",
          operands.output().scale, product);
}

template <ops::Activation (*bounds)()>
void lower_clamp(Lowering& op) {
  op.expect_same_quantization();
  op.emit(ops::Unary::clamp(bounds()), {op.tensor(0)});
}

// For functions whose range is `steps` to 1, with zero `zero_step` from the lowest value.
void emit_bounded(Lowering& op, U function, float steps, std::int32_t zero_step) {
  const TensorType y = op.output_type();
  if (y.is_quantized()) {
    const auto zero_point = static_cast<std::int32_t>(range_of(y.dtype).min + zero_step);
    expect_same_type("the output", y, TensorType::quantized(y.dtype, 1 / steps, zero_point));
  }
  op.emit(ops::Unary{function}, {op.tensor(0)});
}

void lower_logistic(Lowering& op) { emit_bounded(op, U::logistic, 256, 0); }
void lower_tanh(Lowering& op) { emit_bounded(op, U::tanh, 128, 128); }
void lower_elu(Lowering& op) { op.emit(ops::Unary{U::elu, op.real(1)}, {op.tensor(0)}); }
void lower_convert(Lowering& op) { op.emit(ops::Convert{}, {op.tensor(0)}); }
void lower_cast(Lowering& op) { op.emit(ops::Cast{.saturates = true}, {op.tensor(0)}); }

void check_cast(const Declarations& operands) {
  require(combine_shapes(operands.input(0).shape, operands.output().shape).has_value(),
          "the input and the output must have one shape");
}

// The operator would broadcast, which NNAPI's does not.
void lower_select(Lowering& op) {
  const Declarations& operands = op.declared();
  for (const std::size_t index : {1, 2}) {
    require(combine_shapes(operands.input(0).shape, operands.input(index).shape).has_value(),
            "the mask and input {} must have one shape", index);
  }
  op.emit(ops::Select{}, op.tensors(0, 3));
}

constexpr std::string_view arithmetic = "F Q I32: T@1-4 T@1-4 i -> T";
constexpr std::string_view comparison = "F Q I32 B8: T T -> B8";
constexpr std::string_view activation = "F Q: T@1-4 -> T";

constexpr auto elementwise_table = std::to_array<OperationRow>({
    {"ADD", arithmetic, lower_arithmetic<B::add>},
    {"SUB", arithmetic, lower_arithmetic<B::sub>},
    {"MUL", arithmetic, lower_arithmetic<B::mul>, check_mul},
    {"DIV", "F I32: T@1-4 T@1-4 i -> T", lower_arithmetic<B::div>},
    {"MAXIMUM", "F Q I32: T T -> T", lower_plain<ops::Binary, B::max>},
    {"MINIMUM", "F Q I32: T T -> T", lower_plain<ops::Binary, B::min>},
    {"POW", "F: T T -> T", lower_plain<ops::Binary, B::pow>},
    {"PRELU", "F Q: T T -> T", lower_plain<ops::Binary, B::prelu>},
    {"LOGICAL_AND", "B8 B8 -> B8", lower_plain<ops::Binary, B::logical_and>},
    {"LOGICAL_OR", "B8 B8 -> B8", lower_plain<ops::Binary, B::logical_or>},
    {"EQUAL", comparison, lower_plain<ops::Compare, C::equal>},
    {"NOT_EQUAL", comparison, lower_plain<ops::Compare, C::not_equal>},
    {"LESS", comparison, lower_plain<ops::Compare, C::less>},
    {"LESS_EQUAL", comparison, lower_plain<ops::Compare, C::less_equal>},
    {"GREATER", comparison, lower_plain<ops::Compare, C::greater>},
    {"GREATER_EQUAL", comparison, lower_plain<ops::Compare, C::greater_equal>},
    {"SELECT", "F Q I32: B8 T T -> T", lower_select},
    {"LOGICAL_NOT", "B8 -> B8", lower_plain<ops::Unary, U::logical_not>},
    {"ABS", "F I32: T -> T", lower_plain<ops::Unary, U::abs>},
    {"NEG", "F I32: T -> T", lower_plain<ops::Unary, U::neg>},
    {"EXP", "F: T -> T", lower_plain<ops::Unary, U::exp>},
    {"LOG", "F: T -> T", lower_plain<ops::Unary, U::log>},
    {"SIN", "F: T -> T", lower_plain<ops::Unary, U::sin>},
    {"SQRT", "F: T -> T", lower_plain<ops::Unary, U::sqrt>},
    {"RSQRT", "F Q: T -> T", lower_plain<ops::Unary, U::rsqrt>},
    {"FLOOR", "F: T@1-4 -> T", lower_plain<ops::Unary, U::floor>},
    {"HARD_SWISH", "F Q: T -> T", lower_plain<ops::Unary, U::hard_swish>},
    {"RELU", activation, lower_clamp<ops::Activation::relu>},
    {"RELU1", activation, lower_clamp<ops::Activation::relu1>},
    {"RELU6", activation, lower_clamp<ops::Activation::relu6>},
    {"LOGISTIC", activation, lower_logistic},
    {"TANH", activation, lower_tanh},
    {"ELU", "F: T f -> T", lower_elu},
    {"QUANTIZE", "F -> Q", lower_convert},
    {"DEQUANTIZE", "Q/S8/PC@1-4 -> F", lower_convert},
    {"CAST", "F/I32/U8 -> F/I32/U8 | B8 I8 S8 S16 U16: T -> T", lower_cast, check_cast},
});

}  // namespace

OperationRows elementwise_rows() { return elementwise_table; }

}  // namespace ranvier::nnapi
