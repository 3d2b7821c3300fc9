#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/operator.h"
#include "ops/recurrent.h"
#include "ops/unary.h"

namespace ranvier::ops {

/// The sequential half of a recurrent layer in float32, with any functions in its gates. The other
/// half, the input's product with its weights, is one `MatMul` for all steps. It serves gated
/// recurrent units, and the layers that `Rnn` and `Lstm` cannot express.
///
/// Inputs: those products with their biases, as rows of gates * units (see `Sequence`); R
/// [gates * units, units]; and optionally R's bias [gates * units], h [batch, units], the lengths,
/// c [batch, units], and the peepholes of the first three gates [3 * units].
/// Outputs: every step's h, laid out as the input is; the final h; and for an LSTM the final c.
struct Recurrence {
  static constexpr std::string_view name = "Recurrence";
  enum Input : std::uint8_t { sums, weights, bias, h, lengths, c, peepholes };

  /// With a gate's sum s = its input + h Rt + its bias, and the functions f, g and k:
  enum class Cell : std::uint8_t {
    plain,  ///< h = f(s)
    /// Gates z, r, n. h = f(z) h + (1 - f(z)) g(n), where n sees f(r) h in place of h.
    gru,
    gru_reset_after,  ///< The same, but f(r) multiplies n's h Rt + bias, as in PyTorch.
    lstm,             ///< Gates i, o, e, n. c = f(e) c + f(i) g(n), and h = f(o) k(c).
    coupled_lstm,     ///< The same with 1 - f(i) for f(e).
  };

  /// outer * core(inner * x + shift), and 0 up to `threshold`.
  struct Function {
    Unary core{};
    float inner = 1;
    float shift = 0;
    float outer = 1;
    float threshold = -std::numeric_limits<float>::infinity();
    bool is_softsign = false;  ///< x / (1 + |x|) instead.

    [[nodiscard]] float operator()(float x) const;
    [[nodiscard]] bool is(Unary::Function function) const {
      return core.function == function && inner == 1 && shift == 0 && outer == 1 &&
             threshold == Function{}.threshold && !is_softsign;
    }
    /// Whether it only bounds inner * x + shift, as a hard sigmoid does.
    [[nodiscard]] bool is_bounded_line() const {
      return core.function == Unary::Function::clamp && outer == 1 &&
             threshold == Function{}.threshold && !is_softsign;
    }
    [[nodiscard]] std::optional<CellFunction> as_cell_function() const;
  };

  Cell cell = Cell::plain;
  Traversal traversal{};
  std::array<Function, 3> functions{};
  Activation clip{};  ///< Bounds each gate's sum.

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] static std::int64_t multiply_adds(Operands inputs, const Shape& output);

  [[nodiscard]] bool is_lstm() const { return cell >= Cell::lstm; }
  [[nodiscard]] std::int64_t gates() const { return is_lstm() ? 4 : cell == Cell::plain ? 1 : 3; }
};

}  // namespace ranvier::ops
