#pragma once

#include <memory>

#include "backends/cpu/lowering.h"

namespace ranvier::cpu {

/// If `node` makes each output byte from one byte of one tensor: a single step for it, and for all
/// such nodes that follow, with every rounding kept. Otherwise null.
std::unique_ptr<CpuOperator> lower_byte_chain(const Node& node, Lowering& lowering);

}  // namespace ranvier::cpu
