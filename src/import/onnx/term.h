#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "import/onnx/lowering.h"
#include "ops/binary.h"
#include "ops/compare.h"
#include "ops/reduce.h"
#include "ops/unary.h"

namespace ranvier::onnx {

using UnaryFunction = ops::Unary::Function;
using BinaryFunction = ops::Binary::Function;
using Relation = ops::Compare::Function;
using Fold = ops::Reduce::Function;

struct TermOrNumber;

/// A value of the graph with the notation of formulas: each operation adds the nodes that compute
/// it. Integer types that an operator lacks are computed in a wider one, and wrap.
class Term {
 public:
  Term(Lowering& op, ValueId id) : op_(&op), id_(id) {}
  /// Throws if the input is left out.
  static Term input(Lowering& op, std::size_t index) { return {op, op.input(index)}; }
  static Term optional(Lowering& op, std::size_t index) { return {op, op.optional_input(index)}; }
  static Term absent(Lowering& op) { return {op, no_value}; }
  static Term list(Lowering& op, const Integers& values) { return {op, op.constant(values)}; }
  /// One int64 list from numbers and lists.
  static Term list_of(Lowering& op, std::initializer_list<TermOrNumber> parts);

  [[nodiscard]] Lowering& lowering() const { return *op_; }
  [[nodiscard]] ValueId id() const { return id_; }
  [[nodiscard]] bool present() const { return id_ != no_value; }
  [[nodiscard]] DataType dtype() const { return op_->dtype(id_); }
  /// It may put the lowering off, as `Lowering::rank` does.
  [[nodiscard]] std::int64_t rank() const { return static_cast<std::int64_t>(op_->rank(id_)); }
  /// `Shape::dynamic` unless every run has the same.
  [[nodiscard]] std::int64_t known_extent(std::int64_t axis) const;
  /// The value of a constant with one element.
  [[nodiscard]] std::optional<double> known_number() const;
  void output(std::size_t index = 0) const { op_->set_output(index, id_); }

  /// `op` on this and on `others`. The result has this one's type, unless another is given.
  [[nodiscard]] Term apply(Operator op, std::initializer_list<Term> others = {},
                           std::optional<DataType> result = {}) const;
  /// A scalar of this one's type.
  [[nodiscard]] Term number(double value) const { return {*op_, op_->scalar(value, dtype())}; }
  [[nodiscard]] Term cast(DataType type) const { return {*op_, op_->cast(id_, type)}; }

  [[nodiscard]] Term map(const ops::Unary& function) const;
  [[nodiscard]] Term map(UnaryFunction function) const { return map(ops::Unary{function}); }
  [[nodiscard]] Term with(BinaryFunction function, const TermOrNumber& other) const;
  [[nodiscard]] Term min(const TermOrNumber& other) const {
    return with(BinaryFunction::min, other);
  }
  [[nodiscard]] Term max(const TermOrNumber& other) const {
    return with(BinaryFunction::max, other);
  }
  [[nodiscard]] Term is(Relation relation, const TermOrNumber& other) const;
  /// For a boolean. At least one of the two must be a `Term`.
  [[nodiscard]] Term choose(const TermOrNumber& if_true, const TermOrNumber& if_false) const;
  /// Over all axes if `axes` is absent.
  [[nodiscard]] Term fold(Fold function, Term axes, bool keep_axes) const;
  /// It keeps the axes.
  [[nodiscard]] Term fold(Fold function, const Integers& axes) const {
    return fold(function, list(*op_, axes), true);
  }

  // These three are int64 lists, and constants where that is known.
  [[nodiscard]] Term shape() const;
  [[nodiscard]] Term extent(std::int64_t axis) const;
  [[nodiscard]] Term extents(std::int64_t first, std::int64_t last = to_end) const;
  /// See `ops::Positions`.
  [[nodiscard]] Term positions(std::int64_t axis) const;
  /// For one integer n: the int64 list from 0 up to, but without, n.
  [[nodiscard]] Term count_up() const;

  /// 0 keeps an extent, as in `Lowering::reshape`.
  [[nodiscard]] Term reshape(const Integers& extents) const {
    return {*op_, op_->reshape(id_, extents)};
  }
  [[nodiscard]] Term reshape_to(Term extents) const;
  [[nodiscard]] Term reshape_to(std::initializer_list<TermOrNumber> parts) const {
    return reshape_to(list_of(*op_, parts));
  }
  /// As a matrix, whose rows start at `axis`.
  [[nodiscard]] Term flatten(std::int64_t axis) const;
  [[nodiscard]] Term broadcast(Term extents) const;
  [[nodiscard]] Term squeeze(const Integers& axes) const { return {*op_, op_->squeeze(id_, axes)}; }
  [[nodiscard]] Term unsqueeze(const Integers& axes) const {
    return {*op_, op_->unsqueeze(id_, axes)};
  }
  [[nodiscard]] Term transpose(const Integers& order) const {
    return {*op_, op_->transpose(id_, order)};
  }
  [[nodiscard]] Term channels_last(std::size_t axes) const {
    return {*op_, op_->to_channels_last(id_, axes)};
  }
  [[nodiscard]] Term channels_first(std::size_t axes) const {
    return {*op_, op_->to_channels_first(id_, axes)};
  }
  [[nodiscard]] Term slice(std::int64_t axis, std::int64_t begin, std::int64_t end = to_end) const;
  [[nodiscard]] Term gather(Term indices, std::int64_t axis = 0) const;
  [[nodiscard]] Term concat(Term next, std::int64_t axis) const;
  /// Into `count` equal parts.
  [[nodiscard]] std::vector<Term> split(std::int64_t axis, std::size_t count) const;
  /// The product with `b`, or with its transpose, plus a bias for each column if that is present.
  [[nodiscard]] Term matmul(Term b, bool transpose_b = false, std::optional<Term> bias = {}) const;

  static constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();

 private:
  Lowering* op_;
  ValueId id_;
};

/// A number takes the type of the `Term` beside it.
struct TermOrNumber {
  // NOLINTBEGIN(google-explicit-constructor): either stands for this
  TermOrNumber(Term given) : term(given) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  TermOrNumber(T given) : number(static_cast<double>(given)) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] Term beside(const TermOrNumber& other) const;

  std::optional<Term> term;
  double number = 0;
};

Term operator+(const TermOrNumber& a, const TermOrNumber& b);
Term operator-(const TermOrNumber& a, const TermOrNumber& b);
Term operator*(const TermOrNumber& a, const TermOrNumber& b);
Term operator/(const TermOrNumber& a, const TermOrNumber& b);
inline Term operator<(Term a, const TermOrNumber& b) { return a.is(Relation::less, b); }
inline Term operator>(Term a, const TermOrNumber& b) { return a.is(Relation::greater, b); }
inline Term operator<=(Term a, const TermOrNumber& b) { return a.is(Relation::less_equal, b); }
inline Term operator>=(Term a, const TermOrNumber& b) { return a.is(Relation::greater_equal, b); }
inline Term operator&(Term a, Term b) { return a.with(BinaryFunction::logical_and, b); }
inline Term equal(Term a, const TermOrNumber& b) { return a.is(Relation::equal, b); }
/// a + b, where either may be absent.
Term sum_of_present(Term a, Term b);

/// first, first + 1, and so on up to, but without, last.
Integers consecutive(std::int64_t first, std::int64_t last);

/// The place in `names` of a text attribute, which is the first if absent. Throws if it has none.
std::size_t choice(const Lowering& op, std::string_view attribute,
                   std::initializer_list<std::string_view> names);

}  // namespace ranvier::onnx
