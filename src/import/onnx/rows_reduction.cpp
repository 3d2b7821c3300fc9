#include <algorithm>
#include <limits>

#include "base/error.h"
#include "import/onnx/einsum.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/algebra.h"
#include "ops/gather.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/top_k.h"

namespace ranvier::onnx {
namespace {

// The axes that a Reduce node names, in the sense of `Term::fold`.
Term named_axes(Lowering& op) {
  const ValueId axes = op.list("axes", 1);
  if (axes != no_value && op.shape(axes).elements() > 0) return {op, axes};
  return op.flag("noop_with_empty_axes") ? Term::list(op, {}) : Term::absent(op);
}

Term reduced(Term x, Fold function) {
  if (x.dtype() == DataType::boolean && function == Fold::max) function = Fold::any;
  if (x.dtype() == DataType::boolean && function == Fold::min) function = Fold::all;
  return x.fold(function, named_axes(x.lowering()), x.lowering().flag("keepdims", true));
}

template <Fold function>
void lower_reduce(Lowering& op) {
  reduced(Term::input(op, 0), function).output();
}

template <UnaryFunction function>
void lower_sum_of(Lowering& op) {
  reduced(Term::input(op, 0).map(function), Fold::sum).output();
}

// Integers go through float64.
template <Term (*formula)(Term)>
void lower_real_reduction(Lowering& op) {
  const Term x = Term::input(op, 0);
  formula(is_floating(x.dtype()) ? x : x.cast(DataType::float64)).cast(x.dtype()).output();
}

Term euclidean_length(Term x) {
  return reduced(x.map(UnaryFunction::square), Fold::sum).map(UnaryFunction::sqrt);
}

Term log_sum(Term x) { return reduced(x, Fold::sum).map(UnaryFunction::log); }

Term log_sum_exp(Term x) {
  const Term largest = x.fold(Fold::max, named_axes(x.lowering()), true);
  const Term shift = (largest.map(UnaryFunction::abs) < std::numeric_limits<double>::infinity())
                         .choose(largest, 0);
  return log_sum((x - shift).map(UnaryFunction::exp)) + reduced(shift, Fold::max);
}

Term index_of(Term x, const ops::ArgReduce& extreme, std::int64_t axis) {
  if (x.dtype() == DataType::int16 || x.dtype() == DataType::uint16 ||
      x.dtype() == DataType::uint32) {
    x = x.cast(DataType::int64);
  }
  return x.apply(extreme, {Term::list(x.lowering(), {axis})}, DataType::int64);
}

template <ops::ArgReduce::Function function>
void lower_arg_reduce(Lowering& op) {
  const Term x = Term::input(op, 0);
  const std::int64_t axis = op.integer("axis", 0);
  const ops::ArgReduce extreme{function, op.flag("keepdims", true)};
  if (!op.flag("select_last_index")) return index_of(x, extreme, axis).output();
  const Term from_end = index_of(x.apply(ops::Reverse{}, {Term::list(op, {axis})}), extreme, axis);
  ((x.extent(axis) - 1).squeeze({0}) - from_end).output();
}

template <ops::Cumulate::Function function>
void lower_cumulate(Lowering& op) {
  const Term x = Term::input(op, 0);
  const Term axis = function == ops::Cumulate::Function::log_sum_exp
                        ? Term::list(op, {op.integer("axis", 0)})
                        : Term::input(op, 1);
  const bool is_unsigned = x.dtype() == DataType::uint32 || x.dtype() == DataType::uint64;
  x.cast(is_unsigned ? DataType::int64 : x.dtype())
      .apply(ops::Cumulate{function, op.flag("exclusive"), op.flag("reverse")}, {axis})
      .cast(x.dtype())
      .output();
}

void lower_top_k(Lowering& op) {
  const ValueId k = op.opset() < 10 ? op.constant(Integers{op.integer("k")}) : op.input(1);
  const std::vector<ValueId> results =
      op.add_many(ops::TopK{op.integer("axis", -1), !op.flag("largest", true)}, {op.input(0), k},
                  {{op.dtype(op.input(0))}, {DataType::int64}});
  op.set_output(0, results[0]);
  op.set_output(1, results[1]);
}

// Before opset 13, all the axes from `axis` on count as one.
template <Term (*along)(Term, std::int64_t)>
void lower_along_axis(Lowering& op) {
  const Term x = Term::input(op, 0);
  const std::int64_t axis = op.integer("axis", op.opset() < 13 ? 1 : -1);
  const std::optional<Shape> known = op.known_shape(x.id());
  if (op.opset() >= 13 || axis == -1 ||
      (known && resolve_axis(axis, known->rank()) + 1 == known->rank())) {
    return along(x, axis).output();
  }
  along(x.flatten(axis), 1).reshape_to(x.shape()).output();
}

template <bool log>
Term softmax_along(Term x, std::int64_t axis) {
  return x.apply(ops::Softmax{.axis = axis, .log = log});
}

Term hardmax_along(Term x, std::int64_t axis) {
  return equal(x.positions(axis), index_of(x, {ops::ArgReduce::Function::max, true}, axis))
      .cast(x.dtype());
}

Term likelihood_loss(Lowering& op, Term logs) {
  Term labels = Term::input(op, 1).cast(DataType::int64);
  Term weights = logs.number(1).broadcast(labels.shape());
  Term counts = weights > 0;
  if (op.has("ignore_index")) {
    counts = labels.is(Relation::not_equal,
                       Term(op, op.constant(Integers{op.integer("ignore_index")}, {})));
    labels = counts.choose(labels, 0);
  }
  if (op.has_input(2)) weights = Term::input(op, 2).gather(labels);
  const Term picked = logs.apply(ops::GatherElements{1}, {labels.unsqueeze({1})}).squeeze({1});
  const Term losses = counts.choose(picked.map(UnaryFunction::neg) * weights, 0);
  const auto total = [&](Term x) { return x.fold(Fold::sum, Term::absent(op), false); };
  const std::size_t reduction = choice(op, "reduction", {"mean", "sum", "none"});
  if (reduction == 0) return total(losses) / total(counts.choose(weights, 0));
  return reduction == 1 ? total(losses) : losses;
}

void lower_cross_entropy(Lowering& op) {
  const Term logs = softmax_along<true>(Term::input(op, 0), 1);
  likelihood_loss(op, logs).output();
  logs.output(1);
}

}  // namespace

std::span<const OperatorRow> reduction_rows() {
  static constexpr OperatorRow rows[] = {
      {"ArgMax", lower_arg_reduce<ops::ArgReduce::Function::max>},
      {"ArgMin", lower_arg_reduce<ops::ArgReduce::Function::min>},
      {"CumProd", lower_cumulate<ops::Cumulate::Function::product>},
      {"CumSum", lower_cumulate<ops::Cumulate::Function::sum>},
      {"Det", [](Lowering& op) { op.emit(ops::Determinant{}, {op.input(0)}); }},
      {"Einsum", lower_einsum},
      {"Hardmax", lower_along_axis<hardmax_along>},
      {"LogCumSumExp", lower_cumulate<ops::Cumulate::Function::log_sum_exp>},
      {"LogSoftmax", lower_along_axis<softmax_along<true>>},
      {"NegativeLogLikelihoodLoss",
       [](Lowering& op) { likelihood_loss(op, Term::input(op, 0)).output(); }},
      {"ReduceL1", lower_sum_of<UnaryFunction::abs>},
      {"ReduceL2", lower_real_reduction<euclidean_length>},
      {"ReduceLogSum", lower_real_reduction<log_sum>},
      {"ReduceLogSumExp", lower_real_reduction<log_sum_exp>},
      {"ReduceMax", lower_reduce<Fold::max>},
      {"ReduceMean", lower_reduce<Fold::mean>},
      {"ReduceMin", lower_reduce<Fold::min>},
      {"ReduceProd", lower_reduce<Fold::product>},
      {"ReduceSum", lower_reduce<Fold::sum>},
      {"ReduceSumSquare", lower_sum_of<UnaryFunction::square>},
      {"Softmax", lower_along_axis<softmax_along<false>>},
      {"SoftmaxCrossEntropyLoss", lower_cross_entropy},
      {"TopK", lower_top_k},
  };
  return rows;
}

}  // namespace ranvier::onnx
