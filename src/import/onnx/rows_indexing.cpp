#include <array>

#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/gather.h"
#include "ops/search.h"
#include "ops/slice.h"

namespace ranvier::onnx {
namespace {

void lower_gather_nd(Lowering& op) {
  op.emit(ops::GatherNd{static_cast<std::size_t>(op.integer("batch_dims", 0)),
                        ops::NegativeIndices::from_end},
          {op.input(0), op.input(1)});
}

template <bool by_element>
void lower_scatter(Lowering& op) {
  using enum ops::ScatterNd::Combine;
  const std::size_t reduction =
      choice(op, "reduction", {"none", "add", "mul", "min", "max", "mean"});
  const auto combine = std::array{replace, add, multiply, minimum, maximum, add}[reduction];
  const Operator scatter = by_element
                               ? Operator(ops::ScatterElements{op.integer("axis", 0), combine})
                               : Operator(ops::ScatterNd{combine, ops::NegativeIndices::from_end});
  const Term x = Term::input(op, 0);
  const Term indices = Term::input(op, 1);
  const Term updates = Term::input(op, 2);
  if (reduction < 5) return x.apply(scatter, {indices, updates}).output();
  const auto ones = [](Term like) { return like.number(1).broadcast(like.shape()); };
  const DataType wide = is_floating(x.dtype()) ? x.dtype() : DataType::int64;
  x.cast(wide)
      .apply(scatter, {indices, updates.cast(wide)})
      .with(is_floating(wide) ? BinaryFunction::div : BinaryFunction::floor_div,
            ones(x).cast(wide).apply(scatter, {indices, ones(updates).cast(wide)}))
      .cast(x.dtype())
      .output();
}

void lower_tensor_scatter(Lowering& op) {
  const Term cache = Term::input(op, 0);
  const Term update = Term::input(op, 1);
  const std::int64_t axis = op.integer("axis", -2);
  Term places = update.positions(axis);
  if (op.has_input(2)) places = places + Term::input(op, 2).gather(update.positions(0));
  if (choice(op, "mode", {"linear", "circular"}) == 1)
    places = places.with(BinaryFunction::floor_mod, cache.extent(axis));
  cache.apply(ops::ScatterElements{axis}, {places.broadcast(update.shape()), update}).output();
}

void lower_reverse_sequence(Lowering& op) {
  const Term x = Term::input(op, 0);
  const std::int64_t axis = op.integer("time_axis", 0);
  const Term step = x.positions(axis);
  const Term length = Term::input(op, 1).gather(x.positions(op.integer("batch_axis", 1)));
  x.apply(ops::GatherElements{axis},
          {(step < length).choose(length - 1 - step, step).broadcast(x.shape())})
      .output();
}

Term true_places(Term x) {
  return x.cast(DataType::boolean).apply(ops::NonZero{}, {}, DataType::int64);
}

// An operator with an optional axis reads a flattened input without one.
Term input_along_axis(Lowering& op) {
  return op.has("axis") ? Term::input(op, 0) : Term::input(op, 0).reshape({-1});
}

void lower_compress(Lowering& op) {
  input_along_axis(op)
      .gather(true_places(Term::input(op, 1)).squeeze({0}), op.integer("axis", 0))
      .output();
}

void lower_unique(Lowering& op) {
  const Term x = input_along_axis(op);
  const std::int64_t axis = op.integer("axis", 0);
  const std::vector<ValueId> lists =
      op.add_many(ops::Unique{axis, op.flag("sorted", true)}, {x.id()},
                  std::vector<TensorType>(3, {DataType::int64}));
  x.gather({op, lists[0]}, axis).output();
  for (std::size_t index = 0; index < lists.size(); ++index) op.set_output(index + 1, lists[index]);
}

void lower_suppression(Lowering& op) {
  const std::vector<ValueId> padded = op.add_many(
      ops::SelectBoxes{op.flag("center_point_box"), true},
      {op.input(0), op.input(1), op.has_input(2) ? op.input(2) : op.scalar(0, DataType::int64),
       op.has_input(3) ? op.input(3) : op.scalar(0), op.optional_input(4)},
      std::vector<TensorType>(2, {DataType::int64}));
  const ValueId zero = op.constant(Integers{0});
  op.emit(ops::Slice{}, {padded[0], zero, padded[1], no_value, zero});
}

void lower_one_hot(Lowering& op) {
  const std::int64_t axis = op.integer("axis", -1);
  const Term depth = Term::input(op, 1).cast(DataType::int64).reshape({1});
  const Term given = Term::input(op, 0).cast(DataType::int64).unsqueeze({axis});
  const Term index = (given < 0).choose(given + depth, given);
  const Term places =
      axis == -1 ? depth.count_up() : index.gather(depth.count_up() * 0, axis).positions(axis);
  const std::vector<Term> values = Term::input(op, 2).split(0, 2);
  equal(index, places).choose(values[1], values[0]).output();
}

// 0 on the main diagonal of each matrix, and positive above it.
Term diagonal_of(Term x) { return x.positions(-1) - x.positions(-2); }

void lower_triangle(Lowering& op) {
  const Term x = Term::input(op, 0);
  const Term k = op.has_input(1) ? Term::input(op, 1) : Term::list(op, {0});
  diagonal_of(x)
      .is(op.flag("upper", true) ? Relation::greater_equal : Relation::less_equal, k)
      .choose(x, 0)
      .output();
}

void lower_eye_like(Lowering& op) {
  const Term x = Term::input(op, 0);
  equal(diagonal_of(x), op.integer("k", 0))
      .cast(op.has("dtype") ? element_type(op.integer("dtype")) : x.dtype())
      .output();
}

}  // namespace

std::span<const OperatorRow> indexing_rows() {
  static constexpr OperatorRow rows[] = {
      {"Compress", lower_compress},
      {"EyeLike", lower_eye_like},
      {"Gather",
       [](Lowering& op) {
         Term::input(op, 0).gather(Term::input(op, 1), op.integer("axis", 0)).output();
       }},
      {"GatherElements",
       [](Lowering& op) {
         op.emit(ops::GatherElements{op.integer("axis", 0)}, {op.input(0), op.input(1)});
       }},
      {"GatherND", lower_gather_nd},
      {"NonMaxSuppression", lower_suppression},
      {"NonZero", [](Lowering& op) { true_places(Term::input(op, 0)).output(); }},
      {"OneHot", lower_one_hot},
      {"ReverseSequence", lower_reverse_sequence},
      {"Scatter", lower_scatter<true>},
      {"ScatterElements", lower_scatter<true>},
      {"ScatterND", lower_scatter<false>},
      {"TensorScatter", lower_tensor_scatter},
      {"Trilu", lower_triangle},
      {"Unique", lower_unique},
  };
  return rows;
}

}  // namespace ranvier::onnx
