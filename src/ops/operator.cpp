#include "ops/operator.h"

#include <algorithm>

#include "base/allowance.h"

namespace ranvier {

Operator::Operator(const Kind& kind, const void* home) : kind_(&kind), home_(home, kind.destroy) {}

std::vector<Shape> Operator::infer(Operands inputs) const {
  std::vector<Shape> shapes;
  infer(inputs, shapes);
  return shapes;
}

void Operator::set_only_shape(std::vector<Shape>& shapes, const Shape& shape) {
  shapes.clear();
  shapes.push_back(shape);
}

void Operator::evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const {
  const auto is_empty = [](const Result& output) { return output.shape.elements() == 0; };
  if (!std::ranges::all_of(outputs, is_empty))
    kind_->evaluate(home_.get(), inputs, outputs, evaluation);
}

std::int64_t Operator::multiply_adds(Operands inputs, const Shape& output) const {
  return kind_->multiply_adds == nullptr ? 0 : kind_->multiply_adds(home_.get(), inputs, output);
}

std::int64_t Operator::operations(Operands inputs, const Shape& output) const {
  return kind_->operations == nullptr ? multiply_adds(inputs, output)
                                      : kind_->operations(home_.get(), inputs, output);
}

void Operator::evaluate_early(Operands inputs, Results outputs,
                              const Evaluation& evaluation) const {
  if (!outputs.empty()) Allowance::spend_rounds(operations(inputs, outputs.front().shape));
  if (evaluation.shortcut == nullptr || !(*evaluation.shortcut)(*this, inputs, outputs))
    evaluate(inputs, outputs, evaluation);
}

}  // namespace ranvier
