#include "import/onnx/operator_table.h"

#include <unordered_map>

namespace ranvier::onnx {

const OperatorRow* find_operator(std::string_view name) {
  static const auto rows_by_name = [] {
    std::unordered_map<std::string_view, const OperatorRow*> rows;
    for (const std::span<const OperatorRow> table : {
             layer_rows(),
             control_flow_rows(),
             quantized_rows(),
             elementwise_rows(),
             reduction_rows(),
             movement_rows(),
             indexing_rows(),
             sampling_rows(),
             normalization_rows(),
             recurrent_rows(),
             attention_rows(),
             signal_rows(),
         }) {
      for (const OperatorRow& row : table) rows.emplace(row.name, &row);
    }
    return rows;
  }();
  const auto found = rows_by_name.find(name);
  return found == rows_by_name.end() ? nullptr : found->second;
}

}  // namespace ranvier::onnx
