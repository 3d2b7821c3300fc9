#pragma once

#include "import/onnx/lowering.h"

namespace ranvier::onnx {

/// As transposes, sums and matrix products, which every back end has tuned, if that can be done.
void lower_einsum(Lowering& op);

}  // namespace ranvier::onnx
