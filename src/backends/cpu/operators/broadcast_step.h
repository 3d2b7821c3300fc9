#pragma once

#include <functional>
#include <string_view>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/binary.h"

namespace ranvier::cpu {

/// Adds a step that walks the broadcast inputs of `op`, and has `run` make its output a block of
/// rows at a time, in place where it can. An element takes about `cycles`.
void add_broadcast_step(PlanBuilder& builder, const CpuOperator& op, std::string_view kernel,
                        double cycles, std::function<void(const BroadcastRows&)> run);

}  // namespace ranvier::cpu
