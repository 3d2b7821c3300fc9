#pragma once

#include "graph/graph.h"
#include "import/tflite/model_file.h"

namespace ranvier::tflite {

/// A tensor of the file as a value. Sparse and 4-bit constants are unpacked. Throws an
/// `unsupported` error for an element type that the graph lacks.
Value read_tensor(const ModelFile& file, const FlatTable& tensor);

/// The shape that the file stores, which has a placeholder for each dynamic extent.
Shape stored_shape(const FlatTable& tensor);

}  // namespace ranvier::tflite
