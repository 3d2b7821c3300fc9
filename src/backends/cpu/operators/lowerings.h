#pragma once

// The functions that make tuned operators. Each is in the file of its name, or of its family.

#include <memory>
#include <optional>

#include "backends/cpu/lowering.h"

namespace ranvier::cpu {

Lowered lower_batch_norm(const Node& node, Lowering& lowering);
Lowered lower_binary(const Node& node, Lowering& lowering);
Lowered lower_block_matmul(const Node& node, Lowering& lowering);
Lowered lower_byte_map(const Node& node, Lowering& lowering);
Lowered lower_cast(const Node& node, Lowering& lowering);
Lowered lower_compare(const Node& node, Lowering& lowering);
Lowered lower_conv(const Node& node, Lowering& lowering);
Lowered lower_convert(const Node& node, Lowering& lowering);
Lowered lower_cumulate(const Node& node, Lowering& lowering);
Lowered lower_depthwise(const Node& node, Lowering& lowering);
Lowered lower_detections(const Node& node, Lowering& lowering);
Lowered lower_dynamic_conv(const Node& node, Lowering& lowering);
Lowered lower_dynamic_matmul(const Node& node, Lowering& lowering);
Lowered lower_dynamic_quantize(const Node& node, Lowering& lowering);
Lowered lower_fourier(const Node& node, Lowering& lowering);
Lowered lower_gather(const Node& node, Lowering& lowering);
Lowered lower_gather_elements(const Node& node, Lowering& lowering);
Lowered lower_gather_nd(const Node& node, Lowering& lowering);
Lowered lower_grid_sample(const Node& node, Lowering& lowering);
Lowered lower_int16_conv(const Node& node, Lowering& lowering);
Lowered lower_int16_matmul(const Node& node, Lowering& lowering);
Lowered lower_product_of_int16(const Node& node, Lowering& lowering);
Lowered lower_int16_transposed_conv(const Node& node, Lowering& lowering);
Lowered lower_joined_lstm(const Node& node, Lowering& lowering);
Lowered lower_l2_norm(const Node& node, Lowering& lowering);
Lowered lower_local_response_norm(const Node& node, Lowering& lowering);
Lowered lower_lstm(const Node& node, Lowering& lowering);
Lowered lower_matmul(const Node& node, Lowering& lowering);
Lowered lower_moment_norm(const Node& node, Lowering& lowering);
Lowered lower_moves(const Node& node, Lowering& lowering);
Lowered lower_pick_boxes(const Node& node, Lowering& lowering);
Lowered lower_plain_reduce(const Node& node, Lowering& lowering);
Lowered lower_pool(const Node& node, Lowering& lowering);
Lowered lower_quantized_lstm(const Node& node, Lowering& lowering);
Lowered lower_ranking(const Node& node, Lowering& lowering);
Lowered lower_recurrence(const Node& node, Lowering& lowering);
Lowered lower_reduce(const Node& node, Lowering& lowering);
Lowered lower_resample(const Node& node, Lowering& lowering);
Lowered lower_resize(const Node& node, Lowering& lowering);
Lowered lower_rnn(const Node& node, Lowering& lowering);
Lowered lower_roi_align(const Node& node, Lowering& lowering);
Lowered lower_scatter_elements(const Node& node, Lowering& lowering);
Lowered lower_scatter_nd(const Node& node, Lowering& lowering);
Lowered lower_select(const Node& node, Lowering& lowering);
Lowered lower_select_boxes(const Node& node, Lowering& lowering);
Lowered lower_shape_of(const Node& node, Lowering& lowering);
Lowered lower_softmax(const Node& node, Lowering& lowering);
Lowered lower_svdf(const Node& node, Lowering& lowering);
Lowered lower_transposed_conv(const Node& node, Lowering& lowering);
Lowered lower_unary(const Node& node, Lowering& lowering);
Lowered lower_view(const Node& node, Lowering& lowering);

/// For any node that computes on 16-bit activations. Nothing for the others.
std::optional<Lowered> lower_int16(const Node& node, Lowering& lowering);

/// Null unless `node` is the softmax within an attention, all of whose nodes it then absorbs. Some
/// come before it, so this is asked of every node before any other is lowered.
std::unique_ptr<CpuOperator> lower_attention(const Node& node, Lowering& lowering);

/// Null if there is no loop for the two types.
std::unique_ptr<CpuOperator> lower_plain_cast(const Node& node, DataType from, DataType to);

}  // namespace ranvier::cpu
