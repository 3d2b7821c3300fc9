#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/requantize.h"
#include "ops/operand.h"
#include "ops/signature.h"

namespace ranvier {

class Operator;

struct Evaluation {
  using Shortcut = std::function<bool(const Operator& op, Operands inputs, Results outputs)>;

  Rounding rounding = Rounding::nearest_even;
  /// Null, or what `Operator::evaluate_early` tries before the reference loop.
  std::shared_ptr<const Shortcut> shortcut{};
  /// Whether folding may give weights a `Value::derivation`, which only back ends expect.
  bool defers_weights = false;
};

/// An operator's home is one struct: its attributes as members, and these.
///
///     static constexpr std::string_view name;
///     void check(const Signature&) const;   // counts, types and attributes
///     Shape infer(Operands) const;          // checks shapes; std::vector<Shape> for many outputs
///     void evaluate(Operands, Results, const Evaluation&) const;   // the reference loop
///
/// Each may rely on the ones above it having passed. `infer` sees real extents only. `evaluate` is
/// not called if every output is empty. It may also have:
///
///     bool shape_reads(std::size_t input) const;   // `infer` needs that input's data
///     static constexpr bool reads_shapes_only;     // `evaluate` needs no input's data
///     static constexpr bool is_random;             // never folded into a constant
///     std::int64_t multiply_adds(Operands, const Shape& output) const;
///     std::int64_t operations(Operands, const Shape& output) const;   // if it has other work
///
/// Work that can far outgrow the tensors must show in one of the last two, or else be counted as it
/// goes, with `Allowance::spend_rounds`.
template <class Op>
concept OperatorHome = requires(const Op& op, const Signature& signature, Operands inputs,
                                Results outputs, const Evaluation& evaluation) {
  { Op::name } -> std::convertible_to<std::string_view>;
  op.check(signature);
  op.infer(inputs);
  op.evaluate(inputs, outputs, evaluation);
};

template <class Op>
concept ReadsShapesOnly = Op::reads_shapes_only;
template <class Op>
concept IsRandom = Op::is_random;

/// Any operator, immutable and cheap to copy.
class Operator {
 public:
  template <OperatorHome Op>
  Operator(Op op)  // NOLINT(google-explicit-constructor): every home is an Operator
      : Operator(kind_of<Op>, new Op(std::move(op))) {}

  /// The operator's own struct, or null if it is of another kind.
  template <OperatorHome Op>
  [[nodiscard]] const Op* as() const {
    return kind_->tag == &tag_of<Op> ? static_cast<const Op*>(home_.get()) : nullptr;
  }

  [[nodiscard]] std::string_view name() const { return kind_->name; }
  void prefetch() const { __builtin_prefetch(home_.get()); }
  void check(const Signature& signature) const { kind_->check(home_.get(), signature); }
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  /// The same, into a list that the caller reuses.
  void infer(Operands inputs, std::vector<Shape>& shapes) const {
    kind_->infer(home_.get(), inputs, shapes);
  }
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const {
    return kind_->shape_reads != nullptr && kind_->shape_reads(home_.get(), input);
  }
  [[nodiscard]] bool reads_shapes_only() const { return kind_->reads_shapes_only; }
  [[nodiscard]] bool is_random() const { return kind_->is_random; }
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;
  [[nodiscard]] std::int64_t operations(Operands inputs, const Shape& output) const;
  /// `evaluate` before any run, where the work counts against the `Allowance`.
  void evaluate_early(Operands inputs, Results outputs, const Evaluation& evaluation) const;

 private:
  // A home's members, with null for those that it lacks. As virtual functions, with their type
  // information and a shared pointer's for each home, they would take a fiftieth of the library.
  struct Kind {
    using Count = std::int64_t (*)(const void* home, Operands inputs, const Shape& output);

    const char* tag;
    std::string_view name;
    bool reads_shapes_only;
    bool is_random;
    void (*destroy)(const void* home);
    void (*check)(const void* home, const Signature& signature);
    void (*infer)(const void* home, Operands inputs, std::vector<Shape>& shapes);
    void (*evaluate)(const void* home, Operands inputs, Results outputs,
                     const Evaluation& evaluation);
    bool (*shape_reads)(const void* home, std::size_t input) = nullptr;
    Count multiply_adds = nullptr;
    Count operations = nullptr;
  };

  // Takes `home` over, even if it throws.
  Operator(const Kind& kind, const void* home);

  static void set_only_shape(std::vector<Shape>& shapes, const Shape& shape);

  template <class Op>
  static const Op& cast(const void* home) {
    return *static_cast<const Op*>(home);
  }

  template <class Op>
  static constexpr Kind describe() {
    Kind kind{
        .tag = &tag_of<Op>,
        .name = Op::name,
        .reads_shapes_only = ReadsShapesOnly<Op>,
        .is_random = IsRandom<Op>,
        .destroy = [](const void* home) { delete &cast<Op>(home); },
        .check = [](const void* home, const Signature& given) { cast<Op>(home).check(given); },
        .infer = infer_with<Op>,
        .evaluate = evaluate_with<Op>};
    if constexpr (requires(const Op& op) { op.shape_reads(0U); }) {
      kind.shape_reads = [](const void* home, std::size_t input) {
        return cast<Op>(home).shape_reads(input);
      };
    }
    if constexpr (requires(const Op& op) { op.multiply_adds(Operands(), Shape()); }) {
      kind.multiply_adds = [](const void* home, Operands inputs, const Shape& output) {
        return cast<Op>(home).multiply_adds(inputs, output);
      };
    }
    if constexpr (requires(const Op& op) { op.operations(Operands(), Shape()); }) {
      kind.operations = [](const void* home, Operands inputs, const Shape& output) {
        return cast<Op>(home).operations(inputs, output);
      };
    }
    return kind;
  }

  template <class Op>
  static void infer_with(const void* home, Operands inputs, std::vector<Shape>& shapes) {
    if constexpr (std::same_as<decltype(cast<Op>(home).infer(inputs)), Shape>) {
      set_only_shape(shapes, cast<Op>(home).infer(inputs));
    } else {
      shapes = cast<Op>(home).infer(inputs);
    }
  }

  template <class Op>
  static void evaluate_with(const void* home, Operands inputs, Results outputs,
                            const Evaluation& evaluation) {
    cast<Op>(home).evaluate(inputs, outputs, evaluation);
  }

  // Only its address matters. Asking for it, as every pass does, brings in none of the functions.
  template <class Op>
  static inline char tag_of = 0;
  template <class Op>
  static constexpr Kind kind_of = describe<Op>();

  const Kind* kind_;
  std::shared_ptr<const void> home_;
};

}  // namespace ranvier
