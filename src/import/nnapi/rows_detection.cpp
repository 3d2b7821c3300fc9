#include "ops/detection.h"

#include "import/nnapi/lowering.h"
#include "ops/regions.h"

namespace ranvier::nnapi {
namespace {

// The 16-bit tensors of these operations all hold coordinates, in eighths of a pixel.
void expect_coordinate_scales(const Lowering& op) {
  const auto expect = [](const TensorType& type) {
    if (type.dtype != DataType::uint16 && type.dtype != DataType::int16) return;
    require(type.scale() == 0.125F && type.zero_point() == 0,
            "quantised coordinates must have scale 0.125 and zero point 0, got {}", type);
  };
  for (std::size_t index = 0; index < op.input_count(); ++index) expect(op.type(index));
  for (std::size_t index = 0; index < op.output_count(); ++index) expect(op.output_type(index));
}

void lower_roi_align(Lowering& op) {
  expect_coordinate_scales(op);
  const ops::RoiPool pool{ops::RoiPool::Kind::align,
                          {op.integer(3), op.real(5), op.integer(7)},
                          {op.integer(4), op.real(6), op.integer(8)}};
  op.emit_image(pool, op.tensors(0, 3), op.flag(9));
}

void lower_roi_pooling(Lowering& op) {
  expect_coordinate_scales(op);
  op.expect_same_quantization();
  const ops::RoiPool pool{
      ops::RoiPool::Kind::max, {op.integer(3), op.real(5)}, {op.integer(4), op.real(6)}};
  op.emit_image(pool, op.tensors(0, 3), op.flag(7));
}

void lower_bbox_transform(Lowering& op) {
  expect_coordinate_scales(op);
  op.emit(ops::AdjustBoxes{}, op.tensors(0, 4));
}

void lower_box_with_nms_limit(Lowering& op) {
  expect_coordinate_scales(op);
  const std::int32_t kernel = op.integer(5);
  require(kernel >= 0 && kernel <= 2, "the suppression kernel is {}; it must be 0, 1 or 2", kernel);
  op.emit(ops::SuppressBoxes{.decay = static_cast<ops::SuppressBoxes::Decay>(kernel),
                             .min_score = op.real(3),
                             .min_kept_score = op.real(8),
                             .max_overlap = op.real(6),
                             .sigma = op.real(7),
                             .limit = op.integer(4)},
          op.tensors(0, 3));
}

void lower_generate_proposals(Lowering& op) {
  expect_coordinate_scales(op);
  const bool nchw = op.flag(10);
  // As on Android, a limit of 0 is none before the suppression, and keeps nothing after it.
  const ops::ProposeBoxes propose{.row_stride = op.real(4),
                                  .column_stride = op.real(5),
                                  .limit_before = op.integer(6) == 0 ? -1 : op.integer(6),
                                  .limit_after = op.integer(7),
                                  .max_overlap = op.real(8),
                                  .min_side = op.real(9)};
  op.emit(propose, {op.to_nhwc(op.tensor(0), nchw), op.to_nhwc(op.tensor(1), nchw), op.tensor(2),
                    op.tensor(3)});
}

void lower_detection_postprocessing(Lowering& op) {
  op.emit(ops::DecodeDetections{.y_scale = op.real(3),
                                .x_scale = op.real(4),
                                .height_scale = op.real(5),
                                .width_scale = op.real(6),
                                .by_class = op.flag(7),
                                .limit = op.integer(8),
                                .classes_per_box = op.integer(9),
                                .limit_per_class = op.integer(10),
                                .min_score = op.real(11),
                                .max_overlap = op.real(12),
                                .first_label = op.flag(13) ? 1 : 0},
          op.tensors(0, 3));
}

void lower_heatmap_max_keypoint(Lowering& op) {
  expect_coordinate_scales(op);
  const ops::HeatmapPeaks peaks{op.code(0) == OperandCode::tensor_float16 ? 1e-3F : 1e-5F};
  op.emit(peaks, {op.to_nhwc(op.tensor(0), op.flag(2)), op.tensor(1)});
}

constexpr OperationRow detection_table[] = {
    {"ROI_ALIGN", "F Q: T BOX I32 i i f f i i b -> T", lower_roi_align},
    {"ROI_POOLING", "F Q: T BOX I32 i i f f b -> T", lower_roi_pooling},
    {"AXIS_ALIGNED_BBOX_TRANSFORM", "F: T T I32 T -> T | U16 Q I32 U16 -> U16",
     lower_bbox_transform},
    {"BOX_WITH_NMS_LIMIT", "F Q: T BOX I32 f i i f f f -> T BOX I32 I32", lower_box_with_nms_limit},
    {"GENERATE_PROPOSALS",
     "F: T T T T f f i i f f b -> T T I32 | Q: T T S16 U16 f f i i f f b -> T U16 I32",
     lower_generate_proposals},
    {"DETECTION_POSTPROCESSING", "F: T T T f*4 b i i i f f b -> T T I32 I32",
     lower_detection_postprocessing},
    {"HEATMAP_MAX_KEYPOINT", "F Q: T BOX b -> T BOX", lower_heatmap_max_keypoint},
};

}  // namespace

OperationRows detection_rows() { return detection_table; }

}  // namespace ranvier::nnapi
