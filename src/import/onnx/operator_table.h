#pragma once

#include <span>
#include <string_view>

#include "import/onnx/lowering.h"

namespace ranvier::onnx {

struct OperatorRow {
  /// Such as "Conv" or, outside the default domain, "com.microsoft.QGemm".
  std::string_view name;
  /// It serves every opset from 7 on.
  void (*lower)(Lowering& op);
};

/// Null if the importer does not know the operator.
const OperatorRow* find_operator(std::string_view name);

// Each is also listed in `find_operator`.
std::span<const OperatorRow> layer_rows();
std::span<const OperatorRow> control_flow_rows();
std::span<const OperatorRow> quantized_rows();
std::span<const OperatorRow> elementwise_rows();
std::span<const OperatorRow> reduction_rows();
std::span<const OperatorRow> movement_rows();
std::span<const OperatorRow> indexing_rows();
std::span<const OperatorRow> sampling_rows();
std::span<const OperatorRow> normalization_rows();
std::span<const OperatorRow> recurrent_rows();
std::span<const OperatorRow> attention_rows();
std::span<const OperatorRow> signal_rows();

}  // namespace ranvier::onnx
