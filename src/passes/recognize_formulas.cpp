#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "passes/float_nodes.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

// Exporters order and group the same arithmetic in many ways, which all expand to one of these.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiply_cubics(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// Whether `factor` times `found` is `wanted`, but for the rounding of its constants to float32.
bool is_cubic(const std::optional<Cubic>& found, const Cubic& wanted, double factor = 1) {
  return found && std::ranges::equal(*found, wanted, [&](double a, double b) {
           return std::abs(a * factor - b) <= 1e-6 * std::abs(b);
         });
}

class FormulaFinder : FloatNodes {
 public:
  using FloatNodes::FloatNodes;

  // A node that ends a formula is replaced, and the others are left for `remove_dead_nodes`.
  void run() {
    for (Node& node : graph_.nodes) {
      if (node.outputs.size() == 1 && binary(node.outputs[0]) != nullptr) replace_gate(node);
    }
  }

 private:
  static constexpr int max_depth = 6;

  // `id` as a polynomial in `x`.
  [[nodiscard]] std::optional<Cubic> expand(ValueId id, ValueId x, int depth = 0) const {
    if (id == x) return Cubic{0, 1};
    if (const std::optional<double> constant = number(id, x)) return Cubic{*constant};
    const Node* square = unary(id, Function::square);
    const Node* node = square != nullptr ? square : binary(id);
    if (node == nullptr || depth == max_depth) return std::nullopt;
    std::optional<Cubic> a = expand(node->inputs.front(), x, depth + 1);
    const std::optional<Cubic> b = a ? expand(node->inputs.back(), x, depth + 1) : a;
    if (!a || !b) return std::nullopt;
    const Arithmetic function =
        square != nullptr ? Arithmetic::mul : node->op.as<ops::Binary>()->function;
    if (function == Arithmetic::mul) return multiply_cubics(*a, *b);
    if (function == Arithmetic::div && *b == Cubic{(*b)[0]})
      return multiply_cubics(*a, {1 / (*b)[0]});
    if (function == Arithmetic::pow && (*b == Cubic{2} || *b == Cubic{3})) {
      const std::optional<Cubic> squared = multiply_cubics(*a, *a);
      return squared && *b == Cubic{3} ? multiply_cubics(*squared, *a) : squared;
    }
    if (function != Arithmetic::add) return std::nullopt;
    std::ranges::transform(*a, *b, a->begin(), std::plus{});
    return a;
  }

  struct Product {
    double constant = 1;
    std::vector<ValueId> factors;
  };

  void collect_factors(ValueId id, Product& product, int depth = 0) const {
    const bool opens = depth == 0 || (depth < max_depth && uses_.sole_reader(id));
    const Node* times = opens ? binary(id, Arithmetic::mul) : nullptr;
    const Node* over = opens ? binary(id, Arithmetic::div) : nullptr;
    if (const auto divisor =
            over == nullptr ? std::nullopt : number(over->inputs[1], over->inputs[0])) {
      product.constant /= *divisor;
      collect_factors(over->inputs[0], product, depth + 1);
    } else if (times != nullptr) {
      for (std::size_t side = 0; side < 2; ++side) {
        const std::optional<double> constant = number(times->inputs[side], times->inputs[1 - side]);
        product.constant *= constant.value_or(1);
        if (!constant) collect_factors(times->inputs[side], product, depth + 1);
      }
    } else {
      product.factors.push_back(id);
    }
  }

  // The function that `factor` * x * `gate` is of x.
  [[nodiscard]] std::optional<Function> gated_function(ValueId x, ValueId gate,
                                                       double factor) const {
    ValueId core = gate;
    for (int depth = 0; depth < max_depth && binary(core) != nullptr; ++depth) {
      const std::vector<ValueId>& operands = binary(core)->inputs;
      core = operands[graph_.is_constant(operands[0]) ? 1 : 0];
    }
    const Node* node = made_by<ops::Unary>(core);
    if (node == nullptr) return std::nullopt;
    const ops::Unary& op = *node->op.as<ops::Unary>();
    const std::optional<Cubic> inner = expand(node->inputs[0], x);
    if (op.function == Function::clamp && core == gate && op.bounds.min == 0 &&
        is_cubic(Cubic{op.bounds.max}, {1}, factor) && is_cubic(inner, {0.5, 1.0 / 6}, factor)) {
      return Function::hard_swish;
    }
    if (!is_cubic(expand(gate, core), {0.5, 0.5}, factor)) return std::nullopt;
    if (op.function == Function::erf && is_cubic(inner, {0, 1 / std::numbers::sqrt2}))
      return Function::gelu;
    const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (op.function == Function::tanh && is_cubic(inner, {0, slope, 0, 0.044715 * slope}))
      return Function::gelu_tanh;
    return std::nullopt;
  }

  void replace_gate(Node& node) const {
    Product product;
    collect_factors(node.outputs[0], product);
    for (std::size_t side = 0; side < 2 && product.factors.size() == 2; ++side) {
      const ValueId x = product.factors[side];
      if (const auto function = gated_function(x, product.factors[1 - side], product.constant)) {
        node.op = ops::Unary{*function};
        node.inputs = {x};
        return;
      }
    }
  }
};

}  // namespace

void recognize_formulas(Graph& graph, const Evaluation& /*evaluation*/) {
  FormulaFinder(graph).run();
}

}  // namespace ranvier
