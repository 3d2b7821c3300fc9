// The operators that end TensorFlow's detectors.

#include <array>

#include "import/tflite/named_options.h"
#include "import/tflite/operator_table.h"
#include "import/tflite/tensor_reader.h"
#include "ops/convert.h"
#include "ops/detection.h"
#include "ops/pad.h"
#include "ops/pick_boxes.h"

namespace ranvier::tflite {
namespace {

// Bytes stay as they are, since only the best few are ever needed as reals.
ValueId real_input(Lowering& op, std::size_t index) {
  const ValueId stored = op.input(index);
  if (op.type(stored).dtype == DataType::float32 || op.type(stored).is_quantized_8bit())
    return stored;
  return op.add(ops::Convert{}, {stored}, {DataType::float32});
}

// Inputs: deltas, scores and anchors. Outputs, all float32: boxes, classes, scores and the count.
void lower_detection_postprocess(Lowering& op) {
  const NamedOptions options(op.custom_options());
  const ops::DecodeDetections decode{
      .y_scale = options.real("y_scale"),
      .x_scale = options.real("x_scale"),
      .height_scale = options.real("h_scale"),
      .width_scale = options.real("w_scale"),
      .by_class = options.integer("use_regular_nms", 0) != 0,
      .limit = options.integer("max_detections"),
      .classes_per_box = options.integer("max_classes_per_detection"),
      .limit_per_class = options.integer("detections_per_class", 100),
      .min_score = options.real("nms_score_threshold"),
      .max_overlap = options.real("nms_iou_threshold")};

  ValueId scores = real_input(op, 1);
  const Shape stored = stored_shape(op.builder().tensor(op.input_tensor(1)));
  if (stored.rank() == 3 && stored[2] == options.integer("num_classes")) {
    const ValueId background =
        op.builder().graph.add_constant(std::vector<std::int32_t>{0, 0, 0, 0, 1, 0}, {3, 2});
    scores = op.add(ops::Pad{}, {scores, background}, op.type(scores));
  }
  const ValueId classes = op.builder().graph.add_value({.type = {DataType::int32}});
  const ValueId count = op.builder().graph.add_value({.type = {DataType::int32}});
  op.emit(decode, {scores, real_input(op, 0), real_input(op, 2)},
          {op.output(2), op.output(0), classes, count});
  op.emit(ops::Cast{}, {classes}, {op.output(1)});
  op.emit(ops::Cast{}, {count}, {op.output(3)});
}

void lower_hard_suppression(Lowering& op) {
  const ValueId scores = op.builder().graph.add_value({});
  op.emit(ops::PickBoxes{}, op.inputs(), {op.output(0), scores, op.output(1)});
}

}  // namespace

std::span<const OperatorRow> detection_rows() {
  static constexpr auto rows = std::to_array<OperatorRow>({
      {"CUSTOM:TFLite_Detection_PostProcess", lower_detection_postprocess},
      {"NON_MAX_SUPPRESSION_V4", lower_hard_suppression},
      {"NON_MAX_SUPPRESSION_V5", lower_as<ops::PickBoxes>},
  });
  return rows;
}

}  // namespace ranvier::tflite
