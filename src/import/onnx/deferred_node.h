#pragma once

#include <vector>

#include "import/onnx/operator_table.h"

namespace ranvier::onnx {

/// Adds a node that lowers `node` by `row` in a run, when its inputs are at hand, and returns its
/// outputs. `op` is the lowering that had to give up.
std::vector<ValueId> defer_node(Lowering& op, const OperatorRow& row, const NodeProto& node);

}  // namespace ranvier::onnx
