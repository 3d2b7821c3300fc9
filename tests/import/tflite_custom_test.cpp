// The custom operators, whose options are not tables of the schema.

#include <flatbuffers/flexbuffers.h>
#include <gmock/gmock.h>

#include <array>

#include "import/tflite_writer.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::uint8_t> detector_options(int classes) {
  flexbuffers::Builder options;
  options.Map([&] {
    options.Int("max_detections", 2);
    options.Int("max_classes_per_detection", 1);
    options.Int("num_classes", classes);
    options.Float("nms_score_threshold", 0.25F);
    options.Float("nms_iou_threshold", 0.5F);
    options.Float("y_scale", 2);
    options.Float("x_scale", 4);
    options.Float("h_scale", 1);
    options.Float("w_scale", 1);
  });
  options.Finish();
  return options.GetBuffer();
}

Tensor real_scores() { return Tensor::of<float>({1, 3, 2}, {0.5F, 0, 0.875F, 0.5F, 0, 0.75F}); }

// Three anchors, of which the first two coincide, and two columns of scores.
std::vector<std::vector<float>> detect(const std::vector<std::uint8_t>& options,
                                       const Tensor& scores = real_scores()) {
  TfliteWriter file;
  const Indices operands{
      file.constant(Tensor::of<float>({1, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0})),
      file.input(scores.type, scores.shape),
      file.constant(Tensor::of<float>({3, 4}, {1, 1, 2, 2, 1, 1, 2, 2, 9, 9, 2, 2}))};
  for (int output = 0; output < 4; ++output) file.output({}, {});
  file.add("CUSTOM:TFLite_Detection_PostProcess", operands, file.subgraphs[0].outputs)[5] = options;
  Session session{Program(file.load())};
  std::vector<std::vector<float>> outputs;
  for (const TensorView& output : session.run({scores.view()})) {
    outputs.push_back(Tensor::copy_of({}, output).values<float>());
  }
  return outputs;
}

TEST(TfliteCustom, ADetectorsScoresMayOrMayNotBeginWithTheBackground) {
  Tensor bytes = Tensor::of<std::uint8_t>({1, 3, 2}, {130, 126, 133, 130, 126, 132});
  bytes.type = TensorType::quantized(DataType::uint8, 0.125F, 126);
  Tensor signed_bytes = Tensor::of<std::int8_t>({1, 3, 2}, {-1, -5, 2, -1, -5, 1});
  signed_bytes.type = TensorType::quantized(DataType::int8, 0.125F, -5);
  for (const Tensor& scores : {real_scores(), bytes, signed_bytes}) {
    EXPECT_THAT(detect(detector_options(2), scores),
                ElementsAre(ElementsAre(0, 0, 2, 2, 9, 8.5F, 11, 10.5F), ElementsAre(0, 1),
                            ElementsAre(0.875F, 0.75F), ElementsAre(2)));
    EXPECT_THAT(detect(detector_options(1), scores),
                ElementsAre(ElementsAre(9, 8.5F, 11, 10.5F, 0, 0, 2, 2), ElementsAre(0, 0),
                            ElementsAre(0.75F, 0.5F), ElementsAre(2)));
  }
}

TEST(TfliteCustom, DamagedOptionsAreErrorsOrHarmless) {
  EXPECT_THAT(error_of([] { detect({}); }), HasSubstr("not a sound FlexBuffers map"));
  const std::vector<std::uint8_t> whole = detector_options(2);
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    for (const int flipped : {0x01, 0x04, 0x80}) {
      std::vector<std::uint8_t> damaged = whole;
      damaged[at] ^= flipped;
      TfliteWriter file;
      const Indices operands(3, file.input({}, {1, 1, 4}));
      for (int output = 0; output < 4; ++output) file.output({}, {});
      file.add("CUSTOM:TFLite_Detection_PostProcess", operands, file.subgraphs[0].outputs)[5] =
          damaged;
      refused += error_of([&] { return file.load(); }) == "no error" ? 0 : 1;
    }
  }
  EXPECT_GT(refused, whole.size());
}

TEST(TfliteCustom, TransposedConvolutionWithBias) {
  const Tensor x = Tensor::of<float>({1, 1, 3, 1}, {1, 2, 3});
  const auto run = [&](const Indices& options) {
    TfliteWriter file;
    const Indices operands{file.input(x.type, x.shape),
                           file.constant(Tensor::of<float>({1, 1, 3, 1}, {1, 1, 1})),
                           file.constant(Tensor::of<float>({1}, {10}))};
    file.add("CUSTOM:Convolution2DTransposeBias", operands, {file.output({}, {})})[5] =
        Tensor::of({std::ssize(options)}, options).bytes;
    return Tensor::copy_of({}, Session(Program(file.load())).run({x.view()})[0]).values<float>();
  };
  EXPECT_THAT(run({1, 2, 1}), ElementsAre(11, 11, 13, 12, 15, 13));
  EXPECT_THAT(run({2, 2, 1}), ElementsAre(11, 11, 13, 12, 15, 13, 13));
  EXPECT_THAT(error_of([&] { run({1, 2}); }), HasSubstr("must have 12 bytes, got 8"));
}

// Pools a [1,2,4,1] picture, and puts the maxima back. Gives the maxima, their places and that.
std::vector<std::vector<double>> pool_and_unpool(std::string_view pool, const FlatValue& options,
                                                 DataType places, std::int32_t unpooled_width = 2) {
  const Tensor x = Tensor::of<float>({1, 2, 4, 1}, {1, 2, 7, -3, 5, 5, 0, 7});
  TfliteWriter file;
  const Indices pooled{file.output(f32, {}), file.output({places}, {})};
  file.add(pool, {file.input(x.type, x.shape)}, pooled)[5] = options;
  file.add("CUSTOM:MaxUnpooling2D", pooled, {file.output(f32, {})})[5] =
      Tensor::of<std::int32_t>({6}, {1, 2, 2, unpooled_width, 2, 0}).bytes;
  Session session{Program(file.load())};
  std::vector<std::vector<double>> outputs;
  for (const TensorView& y : session.run({x.view()})) {
    outputs.push_back(Tensor::copy_of({y.type}, y).as_doubles());
  }
  return outputs;
}

TEST(TfliteCustom, MediaPipesPoolCountsPlacesWithinTheWindow) {
  const Bytes options = Tensor::of<std::int32_t>({6}, {1, 2, 2, 2, 2, 0}).bytes;
  const auto run = [&](std::int32_t width) {
    return pool_and_unpool("CUSTOM:MaxPoolingWithArgmax2D", options, DataType::float32, width);
  };
  EXPECT_THAT(run(2), ElementsAre(ElementsAre(5, 7), ElementsAre(2.1F, 0.1F),
                                  ElementsAre(0, 0, 7, 0, 5, 0, 0, 0)));
  EXPECT_THAT(error_of([&] { run(1); }), HasSubstr("tap 2 lies outside its window"));
}

TEST(TfliteCustom, TensorFlowsPoolCountsPlacesWithinTheImage) {
  flexbuffers::Builder options;
  const std::array<int, 4> window{1, 2, 2, 1};
  options.Map([&] {
    options.Vector("ksize", window.data(), window.size());
    options.Vector("strides", window.data(), window.size());
    options.String("padding", "VALID");
  });
  options.Finish();
  EXPECT_THAT(
      pool_and_unpool("CUSTOM:MaxPoolWithArgmax", options.GetBuffer(), DataType::int32),
      ElementsAre(ElementsAre(5, 7), ElementsAre(4, 2), ElementsAre(0, 0, 7, 0, 5, 0, 0, 0)));
}

}  // namespace
}  // namespace ranvier::test
