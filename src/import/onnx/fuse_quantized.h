#pragma once

#include "graph/graph.h"

namespace ranvier::onnx {

/// ONNX writes an integer operator as a float one between DequantizeLinear and QuantizeLinear. This
/// gives each its integer form. That rounds differently, so it is no pass: it is what the model
/// means, on every back end. The nodes that are no longer needed are left for `prune`.
void fuse_quantized(Graph& graph);

}  // namespace ranvier::onnx
