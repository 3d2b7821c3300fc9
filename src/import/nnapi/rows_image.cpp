#include <algorithm>
#include <array>
#include <utility>

#include "import/nnapi/lowering.h"
#include "ops/blocks.h"
#include "ops/resize.h"
#include "ops/transposed_conv.h"

namespace ranvier::nnapi {
namespace {

template <class Op>
void lower_depth_move(Lowering& op) {
  op.expect_same_quantization();
  op.emit_image(Op{op.integer(1)}, {op.tensor(0)}, op.flag(2));
}

// The flag for the layout follows `count` tensors.
template <class Op, std::size_t count>
void lower_batch_move(Lowering& op) {
  op.expect_same_quantization();
  require(op.rank(0) == 4 && op.shape(1) == Shape{2},
          "the input must have 4 axes and the block shape [2], got {} axes and {}", op.rank(0),
          op.shape(1));
  op.emit_image(Op{}, op.tensors(0, count), op.flag(count));
}

template <ops::Resize::Method method>
void lower_resize(Lowering& op) {
  op.expect_same_quantization();
  const ops::Resize resize{.method = method,
                           .align_corners = op.flag(4),
                           .half_pixel_centers = op.flag(5),
                           .int8_as_uint8 = true};
  require(!resize.align_corners || !resize.half_pixel_centers,
          "align_corners and half_pixel_centers exclude each other");
  const ValueId size = op.code(1) == OperandCode::int32
                           ? op.constant<std::int32_t>({op.integer(2), op.integer(1)}, {2})
                           : op.constant<float>({op.real(2), op.real(1)}, {2});
  op.emit_image(resize, {op.tensor(0), size}, op.flag(3));
}

void lower_transposed_conv(Lowering& op) {
  const bool is_explicit = op.code(3) == OperandCode::int32;
  const std::size_t last = op.input_count() - 1;
  const bool nchw = op.flag(last);
  ops::TransposedConv conv{op.window(is_explicit ? 3 : 4, is_explicit), op.activation(last - 1)};
  require(op.rank(2) == 1, "the bias must have 1 axis, got {}", op.rank(2));
  op.expect_bias_scale(0, 1, 2);
  std::vector<ValueId> inputs = op.tensors(0, 3);
  if (is_explicit) {
    // A negative pad at the end makes the output longer.
    for (std::size_t axis = 0; axis < 2; ++axis) {
      std::int64_t& after = conv.window.axes[axis].pad_after;
      conv.output_padding[axis] = std::max<std::int64_t>(-after, 0);
      after = std::max<std::int64_t>(after, 0);
    }
  } else {
    const std::vector<std::int64_t> shape = op.integers(3);
    require(shape.size() == 4, "the output's shape must have 4 entries, got [{}]",
            joined(shape, ","));
    const std::size_t height = nchw ? 2 : 1;
    inputs.push_back(op.constant<std::int64_t>({shape[height], shape[height + 1]}, {2}));
  }
  op.emit_image(conv, std::move(inputs), nchw);
}

void check_transposed_filter(const Declarations& operands) {
  const Declaration& filter = operands.input(1);
  require(filter.channel_scales.empty() || filter.channel_axis == 0,
          "the filter's scales must lie along axis 0, not {}", filter.channel_axis);
}

constexpr auto image_table = std::to_array<OperationRow>({
    {"SPACE_TO_DEPTH", "F Q: T@4 i {b} -> T", lower_depth_move<ops::SpaceToDepth>},
    {"DEPTH_TO_SPACE", "F Q: T@4 i {b} -> T", lower_depth_move<ops::DepthToSpace>},
    {"SPACE_TO_BATCH_ND", "F Q: T@4 I32 I32 {b} -> T", lower_batch_move<ops::SpaceToBatch, 3>},
    {"BATCH_TO_SPACE_ND", "F Q: T@4 I32 {b} -> T", lower_batch_move<ops::BatchToSpace, 2>},
    {"RESIZE_BILINEAR", "F Q: T@4 i i {b {b {b}}} -> T | F Q: T@4 f f {b {b {b}}} -> T",
     lower_resize<ops::Resize::Method::bilinear>},
    {"RESIZE_NEAREST_NEIGHBOR", "F Q: T@4 i i b {b {b}} -> T | F Q: T@4 f f b {b {b}} -> T",
     lower_resize<ops::Resize::Method::nearest>},
    {"TRANSPOSE_CONV_2D",
     "F: T@4 T@4 T@1 i*7 b -> T | Q: T@4 T/PC@4 I32@1 i*7 b -> T |"
     "F: T@4 T@4 T@1 I32@1 i*4 b -> T | Q: T@4 T/PC@4 I32@1 I32@1 i*4 b -> T",
     lower_transposed_conv, check_transposed_filter},
});

}  // namespace

OperationRows image_rows() { return image_table; }

}  // namespace ranvier::nnapi
