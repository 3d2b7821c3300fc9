// Which function lowers which operator.

#include <array>
#include <string_view>

#include "backends/cpu/operators/lowerings.h"

namespace ranvier::cpu {

namespace {

struct TunedOperator {
  std::string_view name;
  Lowered (*lower)(const Node& node, Lowering& lowering);
};

constexpr auto tuned_operators = std::to_array<TunedOperator>({
    {"BatchNorm", lower_batch_norm},
    {"Binary", lower_binary},
    {"ByteMap", lower_byte_map},
    {"Cast", lower_cast},
    {"Compare", lower_compare},
    {"Convert", lower_convert},
    {"L2Norm", lower_l2_norm},
    {"LocalResponseNorm", lower_local_response_norm},
    {"MomentNorm", lower_moment_norm},
    {"Pool", lower_pool},
    {"Reduce", lower_reduce},
    {"Select", lower_select},
    {"Softmax", lower_softmax},
    {"Unary", lower_unary},
    {"JoinedLstm", lower_joined_lstm},
    {"Lstm", lower_lstm},
    {"QuantizedLstm", lower_quantized_lstm},
    {"Rnn", lower_rnn},
    {"Svdf", lower_svdf},
    {"Conv", lower_conv},
    {"MatMul", lower_matmul},
    {"BlockMatMul", lower_block_matmul},
    {"DynamicConv", lower_dynamic_conv},
    {"DynamicMatMul", lower_dynamic_matmul},
    {"DynamicQuantize", lower_dynamic_quantize},
    {"BatchToSpace", lower_moves},
    {"ChannelShuffle", lower_moves},
    {"Concat", lower_moves},
    {"DepthToSpace", lower_moves},
    {"Fill", lower_moves},
    {"Pad", lower_moves},
    {"Reverse", lower_moves},
    {"Slice", lower_moves},
    {"SpaceToBatch", lower_moves},
    {"SpaceToDepth", lower_moves},
    {"Split", lower_moves},
    {"Stack", lower_moves},
    {"Tile", lower_moves},
    {"Broadcast", lower_moves},
    {"Fourier", lower_fourier},
    {"Recurrence", lower_recurrence},
    {"Resample", lower_resample},
    {"Transpose", lower_moves},
    {"Unstack", lower_moves},
    {"ExpandDims", lower_view},
    {"Reshape", lower_view},
    {"Squeeze", lower_view},
    {"ScatterNd", lower_scatter_nd},
    {"Gather", lower_gather},
    {"GatherNd", lower_gather_nd},
    {"GatherElements", lower_gather_elements},
    {"ScatterElements", lower_scatter_elements},
    {"GridSample", lower_grid_sample},
    {"RoiAlign", lower_roi_align},
    {"Cumulate", lower_cumulate},
    {"ArgReduce", lower_ranking},
    {"TopK", lower_ranking},
    {"DecodeDetections", lower_detections},
    {"PickBoxes", lower_pick_boxes},
    {"SelectBoxes", lower_select_boxes},
    {"ShapeOf", lower_shape_of},
    {"Resize", lower_resize},
    {"TransposedConv", lower_transposed_conv},
});

}  // namespace

Lowered lower(const Node& node, Lowering& lowering) {
  if (std::optional<Lowered> wide = lower_int16(node, lowering)) return std::move(*wide);
  for (const TunedOperator& row : tuned_operators) {
    if (row.name == node.op.name()) return row.lower(node, lowering);
  }
  return Unsupported{"the operator has no tuned step"};
}

}  // namespace ranvier::cpu
