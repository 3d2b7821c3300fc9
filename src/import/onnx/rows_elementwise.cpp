#include <cmath>
#include <limits>

#include "base/error.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/convert.h"

namespace ranvier::onnx {
namespace {

template <UnaryFunction function>
void lower_unary(Lowering& op) {
  Term::input(op, 0).map(function).output();
}

template <BinaryFunction function>
void lower_binary(Lowering& op) {
  Term::input(op, 0).with(function, Term::input(op, 1)).output();
}

template <Relation relation>
void lower_relation(Lowering& op) {
  Term::input(op, 0).is(relation, Term::input(op, 1)).output();
}

// The row of an operator that is a formula in its first input.
template <Term (*formula)(Lowering&, Term)>
void lower_formula(Lowering& op) {
  formula(op, Term::input(op, 0)).output();
}

template <BinaryFunction function>
Term across_inputs(Lowering& op, Term result) {
  for (std::size_t index = 1; index < op.inputs().size(); ++index) {
    result = result.with(function, Term::input(op, index));
  }
  return result;
}

Term mean_of_inputs(Lowering& op, Term x) {
  return across_inputs<BinaryFunction::add>(op, x) / op.inputs().size();
}

Term absolute(Lowering& /*op*/, Term x) {
  return x.dtype() == DataType::uint64 ? x : x.map(UnaryFunction::abs);
}

Term signum(Lowering& /*op*/, Term x) {
  return x.dtype() == DataType::uint64 ? x.min(1) : x.map(UnaryFunction::sign);
}

Term raised(Lowering& op, Term x) {
  const Term exponent = Term::input(op, 1);
  const std::optional<double> known = exponent.known_number();
  // An exponent with more axes than x would add them to the result.
  if (known && is_floating(x.dtype()) &&
      exponent.rank() <=
          static_cast<std::int64_t>(op.known_shape(x.id()).value_or(Shape{}).rank())) {
    if (*known == 1) return x;
    if (*known == 2) return x.map(UnaryFunction::square);
    if (*known == 3) return x.map(UnaryFunction::square) * x;
    if (*known == 0.5) return x.map(UnaryFunction::sqrt);
  }
  const DataType common =
      is_floating(exponent.dtype()) && !is_floating(x.dtype()) ? DataType::float64 : x.dtype();
  return x.cast(common).with(BinaryFunction::pow, exponent.cast(common)).cast(x.dtype());
}

Term remainder_of(Lowering& op, Term x) {
  return x.with(op.flag("fmod") ? BinaryFunction::mod : BinaryFunction::floor_mod,
                Term::input(op, 1));
}

Term shifted(Lowering& op, Term x) {
  const bool left = choice(op, "direction", {"LEFT", "RIGHT"}) == 0;
  return x.with(left ? BinaryFunction::shift_left : BinaryFunction::shift_right,
                Term::input(op, 1));
}

Term inverted_bits(Lowering& op, Term x) {
  return x.with(BinaryFunction::bit_xor, Term(op, op.scalar(-1, DataType::int64)).cast(x.dtype()));
}

Term is_infinite(Lowering& op, Term x) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const bool positive = op.flag("detect_positive", true);
  const bool negative = op.flag("detect_negative", true);
  if (positive && negative) return equal(x.map(UnaryFunction::abs), infinity);
  return positive || negative ? equal(x, positive ? infinity : -infinity) : x > infinity;
}

Term clipped(Lowering& op, Term x) {
  const auto bound = [&](const char* name, std::size_t index) {
    return op.has(name) ? x.number(op.real(name)) : Term::optional(op, index);
  };
  const Term low = bound("min", 1);
  const Term high = bound("max", 2);
  const ops::Activation none;
  const std::optional<double> min = low.present() ? low.known_number() : none.min;
  const std::optional<double> max = high.present() ? high.known_number() : none.max;
  if (x.dtype() == DataType::float32 && min && max && *min <= *max) {
    return x.map(ops::Unary::clamp({static_cast<float>(*min), static_cast<float>(*max)}));
  }
  if (low.present()) x = x.max(low);
  return high.present() ? x.min(high) : x;
}

Term rectified(Lowering& /*op*/, Term x) {
  return x.map(ops::Unary::clamp(ops::Activation::relu()));
}

Term leaky(Lowering& op, Term x) {
  return x.map({UnaryFunction::leaky_relu, op.real("alpha", 0.01F)});
}

Term elu_of(Lowering& op, Term x) { return x.map({UnaryFunction::elu, op.real("alpha", 1)}); }

Term selu_of(Lowering& op, Term x) {
  return x.map({UnaryFunction::elu, op.real("alpha", 1.67326324F)}) * op.real("gamma", 1.05070099F);
}

Term celu_of(Lowering& op, Term x) {
  const float alpha = op.real("alpha", 1);
  return (x < 0).choose((x / alpha).map(UnaryFunction::expm1) * alpha, x);
}

Term hard_sigmoid(Lowering& op, Term x) {
  return (x * op.real("alpha", 0.2F) + op.real("beta", 0.5F)).map(ops::Unary::clamp({0, 1}));
}

Term thresholded(Lowering& op, Term x) { return (x > op.real("alpha", 1)).choose(x, 0); }

Term shrunk(Lowering& op, Term x) {
  const float bias = op.real("bias", 0);
  const float threshold = op.real("lambd", 0.5F);
  const Term real = is_floating(x.dtype()) ? x : x.cast(DataType::float64);
  return (real < -threshold)
      .choose(real + bias, (real > threshold).choose(real - bias, 0))
      .cast(x.dtype());
}

Term softsign(Lowering& /*op*/, Term x) { return x / (x.map(UnaryFunction::abs) + 1); }

Term mish(Lowering& /*op*/, Term x) {
  return x * x.map(UnaryFunction::softplus).map(UnaryFunction::tanh);
}

Term swish_by(Term x, float alpha) {
  return x * (alpha == 1 ? x : x * alpha).map(UnaryFunction::logistic);
}

Term swish(Lowering& op, Term x) { return swish_by(x, op.real("alpha", 1)); }

Term quick_gelu(Lowering& op, Term x) { return swish_by(x, op.real("alpha", 1.702F)); }

Term gelu_of(Lowering& op, Term x) {
  return x.map(choice(op, "approximate", {"none", "tanh"}) == 0 ? UnaryFunction::gelu
                                                                : UnaryFunction::gelu_tanh);
}

template <UnaryFunction function>
Term after_bias(Lowering& op, Term x) {
  return sum_of_present(x, Term::optional(op, 1)).map(function);
}

template <Term (*gate)(Lowering&, Term)>
Term gated(Lowering& op, Term x) {
  return gate(op, x) * Term::input(op, 1);
}

void lower_bit_cast(Lowering& op) {
  const DataType to = element_type(op.integer("to"));
  Term x = Term::input(op, 0);
  if (x.dtype() == DataType::float32 && size_of(to) == 2) x = x.cast(DataType::float16);
  x.apply(ops::BitCast{}, {}, to).output();
}

void lower_dropout(Lowering& op) {
  op.declare_output_types({op.dtype(op.input(0)), DataType::boolean});
  const auto is_zero = [&](std::size_t index) {
    return op.constant_reals(index) == std::vector{0.0};
  };
  if (op.has_input(2) && !is_zero(2) && !is_zero(1)) {
    fail(ErrorKind::unsupported, "training mode is not supported; export the model for inference");
  }
  const Term x = Term::input(op, 0);
  x.output();
  if (!op.wants_output(1)) return;
  x.number(1).cast(op.opset() < 10 ? x.dtype() : DataType::boolean).broadcast(x.shape()).output(1);
}

}  // namespace

std::span<const OperatorRow> elementwise_rows() {
  using U = UnaryFunction;
  using B = BinaryFunction;
  static constexpr OperatorRow rows[] = {
      {"Abs", lower_formula<absolute>},
      {"Acos", lower_unary<U::acos>},
      {"Acosh", lower_unary<U::acosh>},
      {"Add", lower_binary<B::add>},
      {"And", lower_binary<B::logical_and>},
      {"Asin", lower_unary<U::asin>},
      {"Asinh", lower_unary<U::asinh>},
      {"Atan", lower_unary<U::atan>},
      {"Atanh", lower_unary<U::atanh>},
      {"BitCast", lower_bit_cast},
      {"BitShift", lower_formula<shifted>},
      {"BitwiseAnd", lower_binary<B::bit_and>},
      {"BitwiseNot", lower_formula<inverted_bits>},
      {"BitwiseOr", lower_binary<B::bit_or>},
      {"BitwiseXor", lower_binary<B::bit_xor>},
      {"Cast",
       [](Lowering& op) { Term::input(op, 0).cast(element_type(op.integer("to"))).output(); }},
      {"CastLike", [](Lowering& op) { Term::input(op, 0).cast(op.dtype(op.input(1))).output(); }},
      {"Ceil", lower_unary<U::ceil>},
      {"Celu", lower_formula<celu_of>},
      {"Clip", lower_formula<clipped>},
      {"Cos", lower_unary<U::cos>},
      {"Cosh", lower_unary<U::cosh>},
      {"Div", lower_binary<B::div>},
      {"Dropout", lower_dropout},
      {"Elu", lower_formula<elu_of>},
      {"Equal", lower_relation<Relation::equal>},
      {"Erf", lower_unary<U::erf>},
      {"Exp", lower_unary<U::exp>},
      {"Expm1", lower_unary<U::expm1>},
      {"Floor", lower_unary<U::floor>},
      {"GeGLU", lower_formula<gated<gelu_of>>},
      {"Gelu", lower_formula<gelu_of>},
      {"Greater", lower_relation<Relation::greater>},
      {"GreaterOrEqual", lower_relation<Relation::greater_equal>},
      {"HardSigmoid", lower_formula<hard_sigmoid>},
      {"HardSwish", lower_unary<U::hard_swish>},
      {"IsInf", lower_formula<is_infinite>},
      {"IsNaN",
       [](Lowering& op) {
         Term::input(op, 0).is(Relation::not_equal, Term::input(op, 0)).output();
       }},
      {"LeakyRelu", lower_formula<leaky>},
      {"Less", lower_relation<Relation::less>},
      {"LessOrEqual", lower_relation<Relation::less_equal>},
      {"Log", lower_unary<U::log>},
      {"Log1p", lower_unary<U::log1p>},
      {"Max", lower_formula<across_inputs<B::max>>},
      {"Mean", lower_formula<mean_of_inputs>},
      {"Min", lower_formula<across_inputs<B::min>>},
      {"Mish", lower_formula<mish>},
      {"Mod", lower_formula<remainder_of>},
      {"Mul", lower_binary<B::mul>},
      {"Neg", lower_unary<U::neg>},
      {"Not", lower_unary<U::logical_not>},
      {"Or", lower_binary<B::logical_or>},
      {"PRelu", lower_binary<B::prelu>},
      {"Pow", lower_formula<raised>},
      {"Reciprocal", [](Lowering& op) { (1 / Term::input(op, 0)).output(); }},
      {"Relu", lower_formula<rectified>},
      {"Round", lower_unary<U::round>},
      {"Selu", lower_formula<selu_of>},
      {"Shrink", lower_formula<shrunk>},
      {"Sigmoid", lower_unary<U::logistic>},
      {"Sign", lower_formula<signum>},
      {"Sin", lower_unary<U::sin>},
      {"Sinh", lower_unary<U::sinh>},
      {"Softplus", lower_unary<U::softplus>},
      {"Softsign", lower_formula<softsign>},
      {"Sqrt", lower_unary<U::sqrt>},
      {"Sub", lower_binary<B::sub>},
      {"Sum", lower_formula<across_inputs<B::add>>},
      {"SwiGLU", lower_formula<gated<swish>>},
      {"Swish", lower_formula<swish>},
      {"Tan", lower_unary<U::tan>},
      {"Tanh", lower_unary<U::tanh>},
      {"ThresholdedRelu", lower_formula<thresholded>},
      {"Where",
       [](Lowering& op) {
         Term::input(op, 0).choose(Term::input(op, 1), Term::input(op, 2)).output();
       }},
      {"Xor", lower_binary<B::logical_xor>},
      {"com.microsoft.BiasGelu", lower_formula<after_bias<U::gelu>>},
      {"com.microsoft.FastGelu", lower_formula<after_bias<U::gelu_tanh>>},
      {"com.microsoft.Gelu", lower_unary<U::gelu>},
      {"com.microsoft.QuickGelu", lower_formula<quick_gelu>},
  };
  return rows;
}

}  // namespace ranvier::onnx
