// Converters spell (x - mean) / sqrt(variance + epsilon) * scale + bias in many orders. Keras, for
// one, has x * f + (bias - mean * f), with f = scale * rsqrt(variance + epsilon). Multiplied out,
// all give the same terms.

#include <algorithm>
#include <bit>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/prune.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "passes/float_nodes.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

struct NormTerm {
  static constexpr unsigned x = 1, mean = 2, inverse_deviation = 4;

  unsigned factors = 0;
  ValueId constant = no_value;
  bool is_negative = false;
};

// Empty for what is no such sum.
using NormTerms = std::vector<NormTerm>;

NormTerms multiply_terms(const NormTerms& a, const NormTerms& b) {
  NormTerms product;
  for (const NormTerm& p : a) {
    for (const NormTerm& q : b) {
      if ((p.factors & q.factors) != 0 || (p.constant != no_value && q.constant != no_value))
        return {};
      product.push_back({p.factors | q.factors, p.constant == no_value ? q.constant : p.constant,
                         p.is_negative != q.is_negative});
    }
  }
  return product;
}

class NormFinder : FloatNodes {
 public:
  using FloatNodes::FloatNodes;

  // A node that ends a normalisation is replaced, and the others lose their readers.
  void run() {
    for (Node& node : graph_.nodes) {
      if (node.outputs.size() != 1) continue;
      if (binary(node.outputs[0]) != nullptr) {
        extend(node);
      } else if (const std::optional<Moments> moments = moments_under_root(node.outputs[0])) {
        replace_after(*moments);
      }
    }
    if (clamps_.empty()) return;
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (node.outputs.empty() || !clamps_.contains(node.outputs[0])) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      const ValueId y = graph_.add_node(node.op, node.inputs, {}, node.label);
      graph_.nodes.push_back(
          {ops::Unary::clamp(clamps_[node.outputs[0]]), {y}, node.outputs, node.label});
    }
  }

 private:
  static constexpr int max_depth = 5;

  struct Mean {
    ValueId x = no_value;
    unsigned axes = 0;  // A bit for each, from the last one's on.

    bool operator==(const Mean&) const = default;
  };

  struct Moments {
    Mean mean;
    ops::MomentNorm op;
    ValueId root;  // The deviation, or its inverse.
    bool is_inverse;
  };

  [[nodiscard]] Shape shape_of(ValueId id) const { return shapes_[id].value_or(Shape{}); }

  [[nodiscard]] Mean mean_in(ValueId id) const {
    const Node* node = made_by<ops::Reduce>(id);
    if (node == nullptr || !graph_.is_constant(node->input(1))) return {};
    const ops::Reduce& op = *node->op.as<ops::Reduce>();
    if (op.function != ops::Reduce::Function::mean || !op.keep_axes) return {};
    Mean mean{node->inputs[0]};
    const auto rank = static_cast<std::int64_t>(shape_of(mean.x).rank());
    for (const std::int64_t axis : graph_.operand(node->inputs[1]).integers()) {
      if (axis != -1 && (axis < -rank || axis >= rank)) return {};
      mean.axes |= 1U << (axis < 0 ? -1 - axis : rank - 1 - axis);
    }
    return mean;
  }

  // The node whose two inputs `id` is the squared difference of.
  [[nodiscard]] const Node* difference_squared_in(ValueId id) const {
    const Node* square = unary(id, Function::square);
    if (const Node* const times = binary(id, Arithmetic::mul);
        times != nullptr && times->inputs[0] == times->inputs[1])
      square = times;
    if (const Node* const power = binary(id, Arithmetic::pow);
        power != nullptr && number(power->inputs[1], power->inputs[0]) == 2)
      square = power;
    return square != nullptr ? binary(square->inputs[0], Arithmetic::sub)
                             : binary(id, Arithmetic::squared_difference);
  }

  // A run of axes, and perhaps the last one besides, which then holds a group.
  [[nodiscard]] std::optional<ops::MomentNorm> norm_over(const Mean& mean) const {
    const Shape x = shape_of(mean.x);
    ops::MomentNorm norm;
    unsigned run = mean.axes;
    // A whole image is quicker as one group of channels than as one row, which one thread takes.
    const bool has_channels = x.rank() > 0 && x.back() >= 16 && x.back() <= 1024;
    if (run % 2 == 1 && run > 1 && (run % 4 == 1 || has_channels)) {
      norm.group = x.back();
      --run;
    }
    if (run == 0 || norm.group <= 0) return {};
    const int after = std::countr_zero(run);
    if (!std::has_single_bit((run >> after) + 1)) return {};
    norm.last_axis = -1 - after;
    norm.first_axis = -after - std::popcount(run);
    return norm;
  }

  [[nodiscard]] std::optional<Moments> moments_under_root(ValueId id) const {
    const Node* const inverse = unary(id, Function::rsqrt);
    const Node* const root = inverse != nullptr ? inverse : unary(id, Function::sqrt);
    const Node* const sum = root == nullptr ? nullptr : binary(root->inputs[0], Arithmetic::add);
    if (sum == nullptr) return {};
    const std::size_t side = graph_.is_constant(sum->inputs[0]) ? 1 : 0;
    const Mean variance = mean_in(sum->inputs[side]);
    const Node* const centred =
        variance.x == no_value ? nullptr : difference_squared_in(variance.x);
    if (centred == nullptr) return {};
    const double epsilon = number(sum->inputs[1 - side], sum->inputs[side]).value_or(-1);
    for (std::size_t first = 0; first < 2 && epsilon >= 0; ++first) {
      const Mean mean{centred->inputs[first], variance.axes};
      std::optional<ops::MomentNorm> norm = norm_over(mean);
      if (!norm || mean_in(centred->inputs[1 - first]) != mean) continue;
      norm->epsilon = static_cast<float>(epsilon);
      return Moments{mean, *norm, id, inverse != nullptr};
    }
    return {};
  }

  // Whether `id` is a constant that the operator takes at full speed, and that stretches nothing:
  // one number, or one for each place in a row, or for each column.
  [[nodiscard]] bool is_parameter(ValueId id, const ops::MomentNorm& norm, ValueId x) const {
    if (!graph_.is_constant(id)) return false;
    if (number(id, x)) return true;
    const Shape given = graph_.operand(id).shape;
    const Shape shape = shape_of(x);
    const auto rank = static_cast<std::int64_t>(shape.rank());
    const auto from_back = [&](std::int64_t axis) { return axis < 0 ? -axis : rank - axis; };
    const std::int64_t varying =
        from_back(norm.last_axis) == 1 ? from_back(norm.first_axis) : from_back(norm.last_axis) - 1;
    if (given.rank() > shape.rank()) return false;
    for (std::size_t back = 1; back <= shape.rank(); ++back) {
      const std::int64_t extent = back <= given.rank() ? given[given.rank() - back] : 1;
      if (extent != (std::cmp_less_equal(back, varying) ? shape[shape.rank() - back] : 1))
        return false;
    }
    return true;
  }

  [[nodiscard]] NormTerms expand(ValueId id, const Moments& moments, int depth) const {
    const ValueId x = moments.mean.x;
    if (id == x) return {{NormTerm::x}};
    if (id == moments.root && moments.is_inverse) return {{NormTerm::inverse_deviation}};
    if (mean_in(id) == moments.mean) return {{NormTerm::mean}};
    if (is_parameter(id, moments.op, x)) return {{0, number(id, x) == 1 ? no_value : id}};
    const Node* const node = binary(id);
    return node == nullptr || depth == max_depth ? NormTerms{} : combine(*node, moments, depth + 1);
  }

  // The terms of a binary node, before its activation.
  [[nodiscard]] NormTerms combine(const Node& node, const Moments& moments, int depth) const {
    NormTerms a = expand(node.inputs[0], moments, depth);
    const Arithmetic function = node.op.as<ops::Binary>()->function;
    if (function == Arithmetic::div && node.inputs[1] == moments.root && !moments.is_inverse)
      return multiply_terms(a, {{NormTerm::inverse_deviation}});
    const NormTerms b = expand(node.inputs[1], moments, depth);
    if (function == Arithmetic::mul) return multiply_terms(a, b);
    if (a.empty() || b.empty() || a.size() + b.size() > 3 ||
        (function != Arithmetic::add && function != Arithmetic::sub))
      return {};
    for (const NormTerm& term : b)
      a.push_back({term.factors, term.constant, term.is_negative != (function == Arithmetic::sub)});
    return a;
  }

  // Follows the arithmetic on the root to the first value that is the whole normalisation.
  void replace_after(const Moments& moments) {
    ValueId id = moments.root;
    for (int depth = 0; depth < max_depth && !uses_.readers(id).empty(); ++depth) {
      Node& node = graph_.nodes[uses_.readers(id).front()];
      if (node.op.as<ops::Binary>() == nullptr) return;
      id = node.outputs[0];
      const NormTerms terms = combine(node, moments, 0);
      const auto term = [&](unsigned factors, bool is_negative) -> std::optional<ValueId> {
        const auto found = std::ranges::find(terms, factors, &NormTerm::factors);
        if (found == terms.end() || found->is_negative != is_negative) return {};
        return found->constant;
      };
      const std::optional<ValueId> scale = term(NormTerm::x | NormTerm::inverse_deviation, false);
      const ValueId bias = term(0, false).value_or(no_value);
      if (!scale || scale != term(NormTerm::mean | NormTerm::inverse_deviation, true) ||
          terms.size() != (bias == no_value ? 2 : 3))
        continue;
      const ops::Activation activation = node.op.as<ops::Binary>()->activation;
      if (activation != ops::Activation::none()) clamps_[id] = activation;
      node.op = moments.op;
      node.inputs = {moments.mean.x, *scale, bias};
      while (node.inputs.back() == no_value) node.inputs.pop_back();
      return;
    }
  }

  // Makes a product or a sum the scale or the bias of the normalisation before it.
  void extend(Node& node) const {
    const std::size_t side = graph_.is_constant(node.inputs[0]) ? 1 : 0;
    const Node* norm = made_by<ops::MomentNorm>(node.inputs[side]);
    const ValueId parameter = node.inputs[1 - side];
    if (norm == nullptr || !uses_.sole_reader(node.inputs[side]) || norm->input(2) != no_value ||
        clamps_.contains(node.inputs[side]) ||
        !is_parameter(parameter, *norm->op.as<ops::MomentNorm>(), norm->inputs[0]))
      return;
    const Arithmetic function = node.op.as<ops::Binary>()->function;
    if (function == Arithmetic::add) {
      node.inputs = {norm->inputs[0], norm->input(1), parameter};
    } else if (function == Arithmetic::mul && norm->input(1) == no_value) {
      node.inputs = {norm->inputs[0], parameter};
    } else {
      return;
    }
    node.op = norm->op;
  }

  // The activations of replaced nodes, which a normalisation lacks.
  std::unordered_map<ValueId, ops::Activation> clamps_;
};

}  // namespace

void recognize_norms(Graph& graph, const Evaluation& /*evaluation*/) {
  const auto takes_moments = [](const Node& node) {
    const auto* unary = node.op.as<ops::Unary>();
    return unary == nullptr ? node.op.as<ops::MomentNorm>() != nullptr
                            : unary->function == ops::Unary::Function::sqrt ||
                                  unary->function == ops::Unary::Function::rsqrt;
  };
  if (std::ranges::none_of(graph.nodes, takes_moments)) return;
  NormFinder(graph).run();
  prune(graph);
}

}  // namespace ranvier
