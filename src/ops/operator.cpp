#include "ops/operator.h"

#include <algorithm>

#include "base/allowance.h"

namespace ranvier {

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
  if (!std::ranges::all_of(outputs, is_empty)) home_->evaluate(inputs, outputs, evaluation);
}

void Operator::evaluate_early(Operands inputs, Results outputs,
                              const Evaluation& evaluation) const {
  if (!outputs.empty()) Allowance::spend_rounds(operations(inputs, outputs.front().shape));
  if (evaluation.shortcut == nullptr || !(*evaluation.shortcut)(*this, inputs, outputs))
    evaluate(inputs, outputs, evaluation);
}

}  // namespace ranvier
