#include "import/nnapi/operation_table.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/error.h"
#include "import/nnapi/forms.h"

namespace ranvier::nnapi {
namespace {

// In the order of their codes.
// clang-format off
constexpr std::array<std::string_view, operation_count> operation_names{
    "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE",
    "DEQUANTIZE", "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED", "HASHTABLE_LOOKUP",
    "L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION", "LOGISTIC", "LSH_PROJECTION",
    "LSTM", "MAX_POOL_2D", "MUL", "RELU", "RELU1", "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RNN",
    "SOFTMAX", "SPACE_TO_DEPTH", "SVDF", "TANH", "BATCH_TO_SPACE_ND", "DIV", "MEAN", "PAD",
    "SPACE_TO_BATCH_ND", "SQUEEZE", "STRIDED_SLICE", "SUB", "TRANSPOSE", "ABS", "ARGMAX", "ARGMIN",
    "AXIS_ALIGNED_BBOX_TRANSFORM", "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN",
    "BOX_WITH_NMS_LIMIT", "CAST", "CHANNEL_SHUFFLE", "DETECTION_POSTPROCESSING", "EQUAL", "EXP",
    "EXPAND_DIMS", "GATHER", "GENERATE_PROPOSALS", "GREATER", "GREATER_EQUAL", "GROUPED_CONV_2D",
    "HEATMAP_MAX_KEYPOINT", "INSTANCE_NORMALIZATION", "LESS", "LESS_EQUAL", "LOG", "LOGICAL_AND",
    "LOGICAL_NOT", "LOGICAL_OR", "LOG_SOFTMAX", "MAXIMUM", "MINIMUM", "NEG", "NOT_EQUAL", "PAD_V2",
    "POW", "PRELU", "QUANTIZE", "QUANTIZED_16BIT_LSTM", "RANDOM_MULTINOMIAL", "REDUCE_ALL",
    "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_SUM", "ROI_ALIGN",
    "ROI_POOLING", "RSQRT", "SELECT", "SIN", "SLICE", "SPLIT", "SQRT", "TILE", "TOPK_V2",
    "TRANSPOSE_CONV_2D", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN",
    "RESIZE_NEAREST_NEIGHBOR", "QUANTIZED_LSTM", "IF", "WHILE", "ELU", "HARD_SWISH", "FILL",
    "RANK", "BATCH_MATMUL", "PACK", "MIRROR_PAD", "REVERSE"};
// clang-format on

struct Entry {
  const OperationRow* row = nullptr;
  std::vector<Form> forms;
};

std::vector<Entry> index_rows() {
  std::vector<Entry> entries(operation_names.size());
  for (const OperationRows rows :
       {convolution_rows(), control_flow_rows(), elementwise_rows(), reduction_rows(),
        movement_rows(), image_rows(), recurrent_rows(), detection_rows(), hashing_rows()}) {
    for (const OperationRow& row : rows) {
      const auto code = static_cast<std::size_t>(std::ranges::find(operation_names, row.name) -
                                                 operation_names.begin());
      require(code < operation_names.size() && entries[code].row == nullptr,
              "the row {} is unknown or repeated", row.name);
      entries[code] = {&row, with_context(format_text("the forms of {}", row.name),
                                          [&] { return parse_forms(row.forms); })};
    }
  }
  return entries;
}

const Entry& find_entry(std::int32_t code) {
  static const std::vector<Entry> entries = index_rows();
  static const Entry none;
  return code >= 0 && code < operation_count ? entries[static_cast<std::size_t>(code)] : none;
}

}  // namespace

std::string_view operation_name(std::int32_t code) {
  return code == oem_operation ? "OEM_OPERATION"
                               : operation_names.at(static_cast<std::size_t>(code));
}

const OperationRow* find_row(std::int32_t code) { return find_entry(code).row; }

void check_operation(const Declarations& operands) {
  const std::int32_t code = operands.operation.code;
  if (code == oem_operation) return;
  const Entry& entry = find_entry(code);
  require(entry.row != nullptr, "operation code {} is unknown", code);
  with_context(std::string(entry.row->name), [&] {
    match_form(entry.forms, operands);
    if (entry.row->check != nullptr) entry.row->check(operands);
  });
}

bool is_optional_input(const Declarations& operands, std::size_t index) {
  const Form& form = match_form(find_entry(operands.operation.code).forms, operands);
  return form.inputs.at(index, operands.input_count()).is_optional;
}

}  // namespace ranvier::nnapi
