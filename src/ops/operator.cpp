#include "ops/operator.h"

#include <algorithm>

#include "base/allowance.h"

namespace ranvier {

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
