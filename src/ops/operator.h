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

/// Any operator, immutable and cheap to copy.
class Operator {
 public:
  template <OperatorHome Op>
  Operator(Op op)  // NOLINT(google-explicit-constructor): every home is an Operator
      : home_(std::make_shared<const Holder<Op>>(std::move(op))) {}

  /// The operator's own struct, or null if it is of another kind.
  template <OperatorHome Op>
  [[nodiscard]] const Op* as() const {
    return home_->kind == &kind_of<Op> ? &static_cast<const Holder<Op>&>(*home_).op : nullptr;
  }

  [[nodiscard]] std::string_view name() const { return home_->name(); }
  void prefetch() const { __builtin_prefetch(home_.get()); }
  void check(const Signature& signature) const { home_->check(signature); }
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  /// The same, into a list that the caller reuses.
  void infer(Operands inputs, std::vector<Shape>& shapes) const { home_->infer(inputs, shapes); }
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return home_->shape_reads(input); }
  [[nodiscard]] bool reads_shapes_only() const { return home_->reads_shapes_only(); }
  [[nodiscard]] bool is_random() const { return home_->is_random(); }
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const {
    return home_->multiply_adds(inputs, output);
  }
  [[nodiscard]] std::int64_t operations(Operands inputs, const Shape& output) const {
    return home_->operations(inputs, output);
  }
  /// `evaluate` before any run, where the work counts against the `Allowance`.
  void evaluate_early(Operands inputs, Results outputs, const Evaluation& evaluation) const;

 private:
  // Only its address matters. Every pass asks about every node, and a `dynamic_cast` that fails
  // compares names.
  template <class Op>
  static inline char kind_of = 0;

  static void set_only_shape(std::vector<Shape>& shapes, const Shape& shape);

  struct Home {
    explicit Home(const char* its_kind) : kind(its_kind) {}
    virtual ~Home() = default;
    [[nodiscard]] virtual std::string_view name() const = 0;
    virtual void check(const Signature& signature) const = 0;
    virtual void infer(Operands inputs, std::vector<Shape>& shapes) const = 0;
    virtual void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const = 0;
    [[nodiscard]] virtual bool shape_reads(std::size_t input) const = 0;
    [[nodiscard]] virtual bool reads_shapes_only() const = 0;
    [[nodiscard]] virtual bool is_random() const = 0;
    [[nodiscard]] virtual std::int64_t multiply_adds(Operands inputs,
                                                     const Shape& output) const = 0;
    [[nodiscard]] virtual std::int64_t operations(Operands inputs, const Shape& output) const = 0;

    const char* kind;
  };

  template <class Op>
  struct Holder final : Home {
    explicit Holder(Op held) : Home(&kind_of<Op>), op(std::move(held)) {}

    [[nodiscard]] std::string_view name() const override { return Op::name; }
    void check(const Signature& signature) const override { op.check(signature); }
    void infer(Operands inputs, std::vector<Shape>& shapes) const override {
      if constexpr (std::same_as<decltype(op.infer(inputs)), Shape>) {
        set_only_shape(shapes, op.infer(inputs));
      } else {
        shapes = op.infer(inputs);
      }
    }
    void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const override {
      op.evaluate(inputs, outputs, evaluation);
    }
    [[nodiscard]] bool shape_reads([[maybe_unused]] std::size_t input) const override {
      if constexpr (requires { op.shape_reads(input); }) return op.shape_reads(input);
      return false;
    }
    [[nodiscard]] bool reads_shapes_only() const override {
      return requires { requires Op::reads_shapes_only; };
    }
    [[nodiscard]] bool is_random() const override {
      return requires { requires Op::is_random; };
    }
    [[nodiscard]] std::int64_t multiply_adds([[maybe_unused]] Operands inputs,
                                             [[maybe_unused]] const Shape& output) const override {
      if constexpr (requires { op.multiply_adds(inputs, output); }) {
        return op.multiply_adds(inputs, output);
      }
      return 0;
    }
    [[nodiscard]] std::int64_t operations(Operands inputs, const Shape& output) const override {
      if constexpr (requires { op.operations(inputs, output); })
        return op.operations(inputs, output);
      return multiply_adds(inputs, output);
    }

    Op op;
  };

  std::shared_ptr<const Home> home_;
};

}  // namespace ranvier
