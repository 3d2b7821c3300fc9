#pragma once

#include <string_view>

#include "backends/cpu/operators/bilinear_step.h"
#include "backends/cpu/operators/ranking.h"

namespace ranvier::cpu {

/// Adds a step that gives `resize.y` only the best channel of each pixel, as `ranker` would. A
/// segmentation ends so, and its scores would be the largest tensor of the model.
void add_ranked_resize(PlanBuilder& builder, std::string_view kernel, BilinearStep resize,
                       const ArgReduceOperator& ranker);

}  // namespace ranvier::cpu
