#include "import/onnx/einsum.h"

#include <algorithm>
#include <string>

#include "import/onnx/term.h"
#include "ops/algebra.h"

namespace ranvier::onnx {
namespace {

struct Factor {
  Term value;
  std::string labels;
};

bool has_label(const std::string& labels, char label) {
  return labels.find(label) != std::string::npos;
}

// Gives the axes under each '.' digits as labels, counted from the last, as they broadcast. False
// if the ranks are unknown or do not fit.
bool try_label_ellipses(const Lowering& op, ops::Einsum& einsum) {
  const std::string digits = "9876543210";
  const auto spell = [&](std::string& term, std::size_t axes) {
    term.replace(term.find('.'), 1, digits.substr(digits.size() - axes));
  };
  std::size_t most = 0;
  for (std::size_t index = 0; index < einsum.terms.size(); ++index) {
    std::string& term = einsum.terms[index];
    if (!has_label(term, '.')) continue;
    const std::optional<Shape> shape = op.known_shape(op.input(index));
    if (!shape) return false;
    const std::size_t axes = shape->rank() + 1 - term.size();
    if (axes > digits.size()) return false;
    spell(term, axes);
    most = std::max(most, axes);
  }
  if (!has_label(einsum.result, '.')) return most == 0;
  spell(einsum.result, most);
  return true;
}

// No diagonal, and no axis that is known to be stretched from 1 before it is summed.
bool is_chain_of_products(const Lowering& op, const ops::Einsum& einsum) {
  std::string all;
  std::string single;
  for (std::size_t index = 0; index < einsum.terms.size(); ++index) {
    const std::string& term = einsum.terms[index];
    const std::optional<Shape> shape = op.known_shape(op.input(index));
    if (shape && shape->rank() != term.size()) return false;
    for (std::size_t axis = 0; axis < term.size(); ++axis) {
      if (term.find(term[axis]) != axis) return false;
      if (shape && (*shape)[axis] == 1) single += term[axis];
    }
    all += term;
  }
  return std::ranges::all_of(single, [&](char label) {
    return has_label(einsum.result, label) ||
           std::ranges::count(single, label) == std::ranges::count(all, label);
  });
}

Term rearranged(const Factor& x, const std::string& labels) {
  Integers order;
  for (const char label : labels) order.push_back(static_cast<std::int64_t>(x.labels.find(label)));
  return x.value.transpose(order);
}

Factor summed_but_for(const Factor& x, const std::string& needed) {
  Integers axes;
  std::string kept;
  for (std::size_t axis = 0; axis < x.labels.size(); ++axis) {
    if (has_label(needed, x.labels[axis])) {
      kept += x.labels[axis];
    } else {
      axes.push_back(static_cast<std::int64_t>(axis));
    }
  }
  if (axes.empty()) return x;
  return {x.value.fold(Fold::sum, Term::list(x.value.lowering(), axes), false), kept};
}

// Sums over the labels that both have, unless they are `needed` later.
Factor contracted(const Factor& left, const Factor& right, const std::string& needed) {
  std::string batch, rows, depth, columns;
  for (const char label : left.labels)
    (!has_label(right.labels, label) ? rows : has_label(needed, label) ? batch : depth) += label;
  for (const char label : right.labels) {
    if (!has_label(left.labels, label)) columns += label;
  }
  const Term a = rearranged(left, batch + rows + depth);
  const Term b = rearranged(right, batch + depth + columns);
  const std::int64_t first = std::ssize(batch);
  const auto matrices = [&](Term x, std::int64_t cut) {
    return x.reshape_to({x.extents(0, first), x.extents(first, cut).fold(Fold::product, {0}),
                         x.extents(cut).fold(Fold::product, {0})});
  };
  const std::int64_t a_cut = first + std::ssize(rows);
  const std::int64_t b_cut = first + std::ssize(depth);
  const Term y = matrices(a, a_cut).matmul(matrices(b, b_cut));
  return {y.reshape_to({y.extents(0, first), a.extents(first, a_cut), b.extents(b_cut)}),
          batch + rows + columns};
}

}  // namespace

void lower_einsum(Lowering& op) {
  const ops::Einsum given = ops::Einsum::parse(op.text("equation", ""));
  ops::Einsum einsum = given;
  const auto fall_back = [&] { op.emit(given, op.inputs(), {op.dtype(op.input(0))}); };
  if (op.inputs().size() != einsum.terms.size() || op.dtype(op.input(0)) != DataType::float32 ||
      !try_label_ellipses(op, einsum) || !is_chain_of_products(op, einsum))
    return fall_back();
  std::vector<Factor> factors;
  factors.reserve(einsum.terms.size());
  for (const std::string& labels : einsum.terms)
    factors.push_back({Term::input(op, factors.size()), labels});
  Factor product = factors.front();
  factors.erase(factors.begin());
  while (!factors.empty()) {
    // An outer product could be far larger than the result.
    auto next = std::ranges::find_if(factors, [&](const Factor& factor) {
      return factor.labels.find_first_of(product.labels) != std::string::npos;
    });
    if (next == factors.end()) next = factors.begin();
    const Factor other = *next;
    factors.erase(next);
    std::string needed = einsum.result;
    for (const Factor& later : factors) needed += later.labels;
    const Factor left = summed_but_for(product, needed + other.labels);
    const Factor right = summed_but_for(other, needed + product.labels);
    const auto is_new = [&](char label) { return !has_label(left.labels, label); };
    const auto is_kept_of_both = [&](char label) {
      return !is_new(label) && has_label(needed, label);
    };
    // The product must fit a shape, and so must a batch of its matrices.
    if (left.labels.size() + std::ranges::count_if(right.labels, is_new) > Shape::max_rank ||
        std::ranges::count_if(right.labels, is_kept_of_both) + 2 > std::int64_t{Shape::max_rank})
      return fall_back();
    product = contracted(left, right, needed);
  }
  rearranged(summed_but_for(product, einsum.result), einsum.result).output();
}

}  // namespace ranvier::onnx
