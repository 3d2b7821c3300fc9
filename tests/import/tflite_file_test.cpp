// The file as a whole: what is accepted, and what is said of the rest.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <thread>

#include "graph/imported_model.h"
#include "import/tflite_writer.h"
#include "support/scratch_folder.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Floats = std::vector<float>;

// Tensors 0, 1 and 2 are x, the weights and y. The bias is left out.
TfliteWriter dense_layer() {
  TfliteWriter file;
  const Indices inputs{file.input(f32, {1, 2}),
                       file.constant(Tensor::of<float>({2, 2}, {1, 2, 3, 4})), -1};
  file.add("FULLY_CONNECTED", inputs, {file.output(f32, {1, 2})}, 8);
  return file;
}

Floats run(const Program& program, const Floats& x = {1, 10}) {
  Session session(program);
  const Tensor input = Tensor::of({std::ssize(x) / 2, 2}, x);
  return Tensor::copy_of(f32, session.run({input.view()})[0]).values<float>();
}

Floats run(const Model& model) { return run(Program(model)); }

std::string error_loading(const Bytes& bytes) {
  return error_of([&] { Model::from_bytes(bytes, "m"); });
}

TEST(TfliteFile, LoadsFromBytesAFileOrAPipe) {
  const Bytes bytes = dense_layer().bytes();
  EXPECT_THAT(run(Model::from_bytes(bytes)), ElementsAre(21, 43));

  const ScratchFolder folder;
  const Model model = Model::load(folder.write("named.onnx", bytes));
  EXPECT_THAT(run(model), ElementsAre(21, 43));
  EXPECT_EQ(model.summary().file_bytes, bytes.size());
  EXPECT_EQ(model.summary().weight_bytes, 16);
  EXPECT_EQ(model.summary().multiply_adds, 4);

  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { folder.write("pipe", bytes); });
  EXPECT_THAT(run(Model::load(folder.path() / "pipe")), ElementsAre(21, 43));
}

TEST(TfliteFile, AProgramOutlivesItsOverwrittenFile) {
  const ScratchFolder folder;
  const Bytes bytes = dense_layer().bytes();
  for (const Options& options : every_backend()) {
    const Program program(Model::load(folder.write("model", bytes)), options);
    folder.write("model", Bytes(bytes.size(), std::byte{0x55}));
    EXPECT_THAT(run(program), ElementsAre(21, 43)) << describe(options);
    folder.write("model", "");
    EXPECT_THAT(run(program), ElementsAre(21, 43)) << describe(options);
  }
}

TEST(TfliteFile, ValuesKeepTheTensorsNumbers) {
  const Model model = dense_layer().load();
  const Node& node = model.contents().graph.nodes.at(0);
  EXPECT_THAT(node.inputs, ElementsAre(0, 1, no_value));
  EXPECT_THAT(node.outputs, ElementsAre(2));
  EXPECT_EQ(node.label, "node 0 (FULLY_CONNECTED)");
}

TEST(TfliteFile, WhatCannotBeReadIsAnIoError) {
  const ScratchFolder folder;
  EXPECT_THAT(error_of([&] { Model::load(folder.path() / "absent"); }),
              HasSubstr("absent: cannot open the file: No such file"));
  EXPECT_THAT(error_of([&] { Model::load(folder.path()); }), HasSubstr("this is a directory"));
  EXPECT_THAT(error_of([&] { Model::load("/dev/null"); }), HasSubstr("this is a device"));
  EXPECT_THAT(error_of([&] { Model::load(folder.write("empty", "")); }),
              HasSubstr("empty: the file is empty"));
}

TEST(TfliteFile, AForeignFileIsCalledWhatItIs) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "the file is empty"},
      {"abc", "only 3 bytes"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "a Git LFS pointer"},
      {"\n\n<!DOCTYPE html>\n<html lang=\"en\">", "an HTML page"},
      {"PK\x03\x04 and so on", "a zip archive"},
      {"\x08\x07\x12\x07pytorch", "ONNX"},
      {"\x89PNG\r\n\x1a\n", "a PNG picture"},
      {"just some words", "Lite or ONNX model, but this is a file of an unknown"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(error_loading(bytes_of(text)), AllOf(StartsWith("m: "), HasSubstr(message)));
  }
}

TEST(TfliteFile, EveryTruncationIsCalledOne) {
  const Bytes whole = dense_layer().bytes();
  // The last bytes are padding, and the offsets of a table that may have none.
  for (auto end = whole.begin() + 1; end < whole.end() - 8; ++end) {
    EXPECT_THAT(error_loading({whole.begin(), end}), HasSubstr("truncated")) << end - whole.begin();
  }
}

TEST(TfliteFile, AllUnknownOperatorsAreListedAtOnce) {
  TfliteWriter file = dense_layer();
  file.add("CUSTOM:Frobnicate\x1b", {2}, {2});
  file.add("STABLEHLO_SORT", {2}, {2});
  file.add("SKIP_GRAM", {2}, {2});
  file.add("SKIP_GRAM", {2}, {2});
  file.add("ADD", {2}, {2});
  file.operator_codes.back()[3] = 9000;
  EXPECT_EQ(error_loading(file.bytes()),
            "m: the model needs operators that Ranvier lacks: BUILTIN_9000, CUSTOM:Frobnicate?, "
            "SKIP_GRAM, STABLEHLO_SORT. A program can supply custom operators in "
            "LoadOptions::custom_operators");
}

TEST(TfliteFile, ModelsForOtherRuntimesAreNamedWithWhatToDo) {
  const auto refusal = [](std::initializer_list<const char*> names) {
    TfliteWriter file = dense_layer();
    for (const char* name : names) file.add(name, {2}, {2});
    return error_loading(file.bytes());
  };
  EXPECT_THAT(
      refusal({"CUSTOM:edgetpu-custom-op"}),
      testing::EndsWith("compiled for the Edge TPU, and runs only on one: use the file that "
                        "it was compiled from, whose name usually lacks '_edgetpu'"));
  EXPECT_THAT(refusal({"CUSTOM:FlexErf", "CUSTOM:FlexTensorListStack"}),
              testing::AllOf(HasSubstr("CUSTOM:FlexErf, CUSTOM:FlexTensorListStack. It is a Flex"),
                             HasSubstr("convert it again without SELECT_TF_OPS"),
                             testing::Not(HasSubstr("LoadOptions"))));
}

TEST(TfliteFile, AContradictionIsNamedWithItsPlace) {
  using File = TfliteWriter;
  static constexpr auto op = [](File& file) -> Fields& { return file.subgraphs[0].operators[0]; };
  const std::pair<void (*)(File&), const char*> cases[] = {
      {[](File& f) { f.root[0] = 4; }, "schema version 4"},
      {[](File& f) { f.subgraphs.clear(); }, "no subgraph"},
      {[](File& f) { f.subgraphs[0].outputs.clear(); }, "no output"},
      {[](File& f) { f.subgraphs[0].inputs = {0, 0}; }, "tensor 0 ('t0') is written more than"},
      {[](File& f) { f.subgraphs[0].inputs.clear(); }, "('t0') is read before anything writes it"},
      {[](File& f) { f.subgraphs[0].outputs = {-1}; }, "tensor -1 does not exist"},
      {[](File& f) { op(f)[0] = 7; }, "operator code 7 does not exist"},
      {[](File& f) { op(f)[1] = Indices{0, 9}; }, "(FULLY_CONNECTED): tensor 9 does not exist"},
      {[](File& f) { op(f)[1] = Indices{0}; }, "input 1 is required"},
      {[](File& f) { op(f)[2] = Indices{}; }, "has no output"},
      {[](File& f) { op(f)[2] = Indices{1}; }, "is a constant, and cannot be written"},
      {[](File& f) { op(f)[4] = Fields{{0, code(4)}}; }, "fused activation 4 is not supported"},
      {[](File& f) { f[1][2] = 5; }, "tensor 1 ('t1'): buffer 5 does not exist"},
      {[](File& f) { f[1][0] = Indices{2, 3}; }, "[2,3] needs 24 bytes, but its buffer has 16"},
      {[](File& f) { f[1][0] = Indices{-2, -2}; }, "an extent of -2"},
      {[](File& f) { f[1][0] = Indices(3, 1 << 30); }, "more than 2^40 elements"},
      {[](File& f) { f[0][0] = Indices(9, 1); }, "at most 8 axes"},
      {[](File& f) { f[0][1] = code(5); }, "element type STRING is not supported"},
      {[](File& f) { f[0][1] = code(99); }, "element type number 99"},
      {[](File& f) { f[0][1] = code(4); }, "the input is int64; it must be"},
      {[](File& f) { f.buffers[1] = {{1, std::uint64_t{64}}, {2, ~std::uint64_t{0}}}; },
       "truncated or damaged"},
  };
  for (const auto& [damage, message] : cases) {
    File file = dense_layer();
    damage(file);
    EXPECT_THAT(error_loading(file.bytes()), HasSubstr(message));
  }
}

TEST(TfliteFile, ShapesThatDoNotFitAreRefusedWhenCompiling) {
  TfliteWriter file = dense_layer();
  file[0][0] = Indices{1, 3};
  const Model model = file.load();
  EXPECT_THAT(error_of([&] { return Program(model); }),
              StartsWith("test.tflite: node 0 (FULLY_CONNECTED): input [1,3] does not divide"));
}

TEST(TfliteFile, SharedTablesCannotUnfoldWithoutBound) {
  TfliteWriter file = dense_layer();
  file[0][3] = std::string(100'000, 'x');
  file.subgraphs[0].outputs.assign(10'000, 0);
  EXPECT_THAT(error_loading(file.bytes()), HasSubstr("unfolds into far more"));
}

// Whatever a byte becomes, the outcome is a result or an `Error`. The sanitizers judge the rest.
TEST(TfliteFile, SurvivesAnyDamagedByte) {
  TfliteWriter file;
  const TensorType q = TensorType::quantized(DataType::int8, 0.5F, -3);
  Random random(1);
  const Indices conv{file.input(q, {1, 4, 4, 2}),
                     file.constant(random.tensor({q.dtype, {{1, 2}, {0, 0}, 3}}, {1, 3, 3, 2})),
                     file.constant(random.tensor({DataType::int32}, {2}))};
  const std::int32_t features = file.tensor(q, {1, 4, 4, 2});
  const std::int32_t pooled = file.tensor(q, {1, 2, 2, 2});
  file.add("DEPTHWISE_CONV_2D", conv, {features}, 2, {{1, 1}, {2, 1}, {4, code(1)}});
  file.add("MAX_POOL_2D", {features}, {pooled}, 5, {{1, 2}, {2, 2}, {3, 2}, {4, 2}});
  file.add("RESHAPE", {pooled, file.constant(Tensor::of<std::int32_t>({1}, {-1}))},
           {file.output(q, {8})});
  const Bytes whole = file.bytes();
  const Tensor input = random.tensor(q, {1, 4, 4, 2});

  std::size_t refused = 0;
  std::size_t ran = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    for (const int flipped : {0x01, 0x04, 0x80, 0xff}) {
      Bytes damaged = whole;
      damaged[at] ^= static_cast<std::byte>(flipped);
      const std::string outcome = error_of([&] {
        Session(Program(Model::from_bytes(damaged), {.threads = 1})).run({input.view()});
      });
      ++(outcome == "no error" ? ran : refused);
    }
  }
  EXPECT_GT(refused, whole.size());
  EXPECT_GT(ran, whole.size() / 4);
}

TEST(TfliteFile, WeightsMayFollowTheFlatBufferAtAnyAlignment) {
  for (const std::uint64_t offset : {1024, 1025, 1026}) {
    TfliteWriter file = dense_layer();
    const Bytes weights = file.buffers[1][0].bytes;
    file.buffers[1] = {{1, offset}, {2, std::uint64_t{16}}};
    Bytes bytes = file.bytes();
    bytes.resize(offset);
    bytes.insert(bytes.end(), weights.begin(), weights.end());
    const Model model = Model::from_bytes(bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(model.contents().graph.values[1].data.get()) % 4, 0);
    EXPECT_THAT(run(model), ElementsAre(21, 43));
  }
}

TEST(TfliteFile, MayBeLargerThanAFlatBuffer) {
  constexpr std::uint64_t offset = std::uint64_t{5} << 30;  // The gap takes no room on disk.
  TfliteWriter file = dense_layer();
  const Bytes weights = file.buffers[1][0].bytes;
  file.buffers[1] = {{1, offset}, {2, std::uint64_t{16}}};
  const ScratchFolder folder;
  const std::filesystem::path path = folder.write("large", file.bytes());
  std::filesystem::resize_file(path, offset);
  std::ofstream(path, std::ios::app).write(reinterpret_cast<const char*>(weights.data()), 16);
  EXPECT_THAT(run(Model::load(path)), ElementsAre(21, 43));
}

TEST(TfliteFile, ASignatureMakesAnExtentDynamic) {
  TfliteWriter file = dense_layer();
  EXPECT_THAT(error_of([&] { run(Program(file.load()), {1, 10, 1, 0}); }),
              HasSubstr("must have shape [1,2], got [2,2]"));
  file[0][0] = Indices{3, 2};
  file[0][7] = Indices{-1, 2};
  const Model model = file.load();
  EXPECT_EQ(model.inputs()[0].shape, (Shape{Shape::dynamic, 2}));
  EXPECT_EQ(model.inputs()[0].default_shape, (Shape{3, 2}));
  EXPECT_THAT(run(Program(model), {1, 10, 1, 0}), ElementsAre(21, 43, 1, 3));
}

TEST(TfliteFile, APlaceholderShapeNeedNotFit) {
  TfliteWriter file;
  const Indices inputs{file.input(f32, {1, 1, 1, 1}),
                       file.constant(Tensor::of<float>({1, 1, 3, 1}, {1, 1, 1}))};
  file[0][7] = Indices{1, 1, -1, 1};
  file.add("CONV_2D", inputs, {file.output(f32, {})}, 1, {{0, code(1)}, {1, 1}, {2, 1}});
  EXPECT_EQ(file.load().summary().multiply_adds, std::nullopt);
  Session session{Program(file.load())};
  for (const std::int64_t width : {1280, 1760}) {
    const Tensor ones = Tensor::of({1, 1, width, 1}, Floats(static_cast<std::size_t>(width), 1));
    EXPECT_EQ(Tensor::copy_of(f32, session.run({ones.view()})[0]).values<float>(),
              Floats(static_cast<std::size_t>(width - 2), 3));
  }
}

TEST(TfliteFile, QuantisationIsReadAsConvertersWriteIt) {
  const auto type_read = [](DataType dtype, const Shape& shape, const Fields& quantization) {
    TfliteWriter file;
    file.subgraphs[0].outputs = {file.input({dtype}, shape)};
    file[0][4] = quantization;
    return file.load().inputs()[0].quantization;
  };
  using Zeros = std::vector<std::int64_t>;
  using enum DataType;
  EXPECT_EQ(type_read(int32, {2}, {{2, Floats{1, 2}}, {3, Zeros{0, 0}}, {6, 3}}),
            (Quantization{{1, 2}, {0, 0}, 0}));
  EXPECT_EQ(type_read(int8, {1, 2}, {{2, Floats{1, 2}}, {3, Zeros{5}}, {6, 1}}),
            (Quantization{{1, 2}, {5, 5}, 1}));
  EXPECT_EQ(type_read(int8, {3}, {{2, Floats{1, 2, 3}}, {3, Zeros{0, 0, -7}}}),
            (Quantization{{1, 2, 3}, {0, 0, -7}, 0}));
  EXPECT_EQ(type_read(int8, {2}, {{2, Floats{1, 2}}, {3, Zeros{0}}}),
            (Quantization{{1, 2}, {0, 0}, 0}));
  EXPECT_THAT(error_of([&] { type_read(int8, {3}, {{2, Floats{1, 2, 3}}, {3, Zeros{0, 0}}}); }),
              HasSubstr("3 scales need as many zero points, got 2"));
  EXPECT_EQ(type_read(int8, {1, 2}, {{2, Floats{3}}, {6, 1}}), per_tensor(3));
  EXPECT_EQ(type_read(uint8, {2}, {{2, Floats{0}}, {3, Zeros{0}}}), Quantization{});
  EXPECT_EQ(type_read(float32, {2}, {{2, Floats{3}}, {3, Zeros{1}}}), Quantization{});
  EXPECT_THAT(error_of([&] { type_read(int8, {2}, {{2, Floats{-1}}}); }), HasSubstr("positive"));
  EXPECT_THAT(error_of([&] { type_read(int8, {2}, {{2, Floats{1}}, {3, Zeros{1L << 32}}}); }),
              HasSubstr("zero point 4294967296 is out of range"));
}

TEST(TfliteFile, FourBitWeightsAreUnpacked) {
  TfliteWriter file = dense_layer();
  file[1][1] = code(17);
  file[1][4] = Fields{{2, Floats{0.5F}}};
  file.buffers[1][0] = std::vector<std::uint8_t>{0x71, 0x8f};  // 1, 7, -1, -8
  // The layer quantises its input, which leaves this one as it is.
  EXPECT_THAT(run(Program(file.load()), {1, 255}), ElementsAre(893, -1020.5F));
}

TEST(TfliteFile, NamesLoseTheirControlCharacters) {
  TfliteWriter file;
  const std::int32_t x = file.input(f32, {1});
  file[x][3] = std::string("\x1b[2J a long\x7f n\xc3\xa9me that\x1f ends\n");
  file.add("ABS", {x}, {file.output(f32, {1})});
  EXPECT_EQ(file.load().inputs()[0].name, "?[2J a long? n\xc3\xa9me that? ends?");
}

TEST(TfliteFile, SparseWeightsAreMadeDense) {
  // The second block of the first row and the first of the second, in blocks of two.
  const auto load = [](const std::vector<std::uint8_t>& columns) {
    TfliteWriter file;
    const std::int32_t sparse = file.constant(Tensor::of<float>({4}, {1, 2, 3, 4}));
    const Fields compressed{{0, code(1)},
                            {2, code(1)},
                            {3, Fields{{0, Indices{0, 1, 2}}}},
                            {4, code(3)},
                            {5, Fields{{0, columns}}}};
    file[sparse][0] = Indices{2, 4};
    file[sparse][6] = Fields{{0, Indices{0, 1, 2}},
                             {1, Indices{1}},
                             {2, std::vector<Fields>{{{1, 2}}, compressed, {{1, 2}}}}};
    file.add("DENSIFY", {sparse}, {file.output(f32, {2, 4})});
    return file.load();
  };
  Session session{Program(load({1, 0}))};
  EXPECT_THAT(session.run({})[0].elements<float>(), ElementsAre(0, 0, 1, 2, 3, 4, 0, 0));
  EXPECT_THAT(error_of([&] { load({2, 0}); }), HasSubstr("sparse index 2 is outside"));
  EXPECT_THAT(error_of([&] { load({1}); }), HasSubstr("segments do not divide 1 indices"));
}

// An archive of one stored member, whose offsets count from `origin` bytes before it.
std::string zip_of(const std::string& name, const std::string& contents, std::size_t origin) {
  const auto number = [](std::size_t value, std::size_t size) {
    return std::string(reinterpret_cast<const char*>(&value), size);
  };
  const auto zeros = [](std::size_t count) { return std::string(count, '\0'); };
  const std::string sizes =
      number(contents.size(), 4) + number(contents.size(), 4) + number(name.size(), 2);
  const std::string member = "PK\x03\x04" + zeros(14) + sizes + zeros(2) + name + contents;
  const std::string entry = "PK\x01\x02" + zeros(16) + sizes + zeros(12) + number(origin, 4) + name;
  return member + entry + "PK\x05\x06" + zeros(4) + number(1, 2) + number(1, 2) +
         number(entry.size(), 4) + number(origin + member.size(), 4) + zeros(2);
}

Bytes with_metadata() {
  using List = std::vector<Fields>;
  const Fields normalization{{0, Floats{1, 2}}, {1, Floats{4}}};
  const Fields input{{4, List{{{0, code(1)}, {1, normalization}}}}};
  const Fields output{{6, List{{{0, std::string("about.txt")}, {2, code(1)}},
                               {{0, std::string("labels.txt")}, {2, code(2)}}}}};
  TfliteWriter file = dense_layer();
  file.buffers.push_back(
      {{0, to_flatbuffer({{3, List{{{2, List{input}}, {3, List{output}}}}}}, "M001")}});
  file.root[6] = List{{{0, std::string("TFLITE_METADATA")}, {1, 2}}};
  return file.bytes();
}

TEST(TfliteFile, MetadataGivesNormalisationAndLabels) {
  for (const std::size_t origin : {std::size_t{0}, with_metadata().size()}) {
    Bytes bytes = with_metadata();
    const Bytes archive = bytes_of(zip_of("labels.txt", "cat\ndog\n", origin));
    bytes.insert(bytes.end(), archive.begin(), archive.end());
    const Model model = Model::from_bytes(bytes);
    const Normalization normalization = model.inputs()[0].normalization.value_or(Normalization{});
    EXPECT_THAT(normalization.mean, ElementsAre(1, 2));
    EXPECT_THAT(normalization.stddev, ElementsAre(4));
    EXPECT_EQ(model.outputs()[0].label_text, "cat\ndog\n");
  }
}

TEST(TfliteFile, ADamagedArchiveCostsOnlyTheLabels) {
  const Bytes archive = bytes_of(zip_of("labels.txt", "cat\ndog\n", 0));
  for (std::size_t at = 0; at < archive.size(); ++at) {
    Bytes bytes = with_metadata();
    bytes.insert(bytes.end(), archive.begin(), archive.end());
    bytes[bytes.size() - archive.size() + at] = std::byte{0xff};
    EXPECT_THAT(run(Model::from_bytes(bytes)), ElementsAre(21, 43)) << at;
    bytes.resize(bytes.size() - archive.size() + at);
    EXPECT_TRUE(Model::from_bytes(bytes).inputs()[0].normalization) << at;
  }
}

}  // namespace
}  // namespace ranvier::test
