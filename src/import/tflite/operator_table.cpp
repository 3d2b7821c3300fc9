#include "import/tflite/operator_table.h"

#include <algorithm>

namespace ranvier::tflite {

const OperatorRow* find_operator(std::string_view name) {
  for (const auto rows : {layer_rows(), arithmetic_rows(), movement_rows(), recurrent_rows(),
                          complex_rows(), detection_rows(), state_rows()}) {
    const auto found = std::ranges::find(rows, name, &OperatorRow::name);
    if (found != rows.end()) return &*found;
  }
  return nullptr;
}

}  // namespace ranvier::tflite
