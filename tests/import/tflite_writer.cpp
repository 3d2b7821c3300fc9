#include "import/tflite_writer.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <array>

#include "import/tflite/schema.h"

namespace ranvier::test {
namespace {

using flatbuffers::FlatBufferBuilder;
using Reference = flatbuffers::Offset<void>;

Reference write_table(FlatBufferBuilder& builder, const Fields& fields);

Reference write_child(FlatBufferBuilder& builder, const FlatValue& value) {
  if (value.kind == FlatValue::Kind::vector) {
    // As a string, which is a vector of bytes with a zero after it; then the count is put right.
    const auto text =
        builder.CreateString(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
    const auto count = static_cast<std::uint32_t>(value.bytes.size() / value.element_size);
    copy_bytes(builder.GetCurrentBufferPointer(), &count, sizeof count);
    return text.Union();
  }
  std::vector<Reference> tables;
  tables.reserve(value.tables.size());
  for (const Fields& table : value.tables) tables.push_back(write_table(builder, table));
  return value.kind == FlatValue::Kind::table ? tables[0] : builder.CreateVector(tables).Union();
}

Reference write_table(FlatBufferBuilder& builder, const Fields& fields) {
  std::map<int, Reference> children;
  for (const auto& [number, value] : fields) {
    if (value.kind != FlatValue::Kind::scalar) children[number] = write_child(builder, value);
  }
  const auto start = builder.StartTable();
  for (const auto& [number, value] : fields) {
    const auto field = static_cast<flatbuffers::voffset_t>(4 + 2 * number);
    if (value.kind != FlatValue::Kind::scalar) {
      builder.AddOffset(field, children[number]);
      continue;
    }
    std::uint64_t bits = 0;
    copy_bytes(&bits, value.bytes.data(), value.bytes.size());
    if (value.element_size == 1) builder.AddElement(field, static_cast<std::uint8_t>(bits));
    if (value.element_size == 4) builder.AddElement(field, static_cast<std::uint32_t>(bits));
    if (value.element_size == 8) builder.AddElement(field, bits);
  }
  return {builder.EndTable(start)};
}

}  // namespace

FlatValue::FlatValue(const Fields& table) : kind(Kind::table), tables{table} {}
FlatValue::FlatValue(const std::vector<Fields>& list) : kind(Kind::tables), tables(list) {}
FlatValue::FlatValue(Kind of, const void* data, std::size_t size, std::size_t count)
    : kind(of), element_size(size), bytes(size * count) {
  bytes.reserve(1);  // Its data must not be null.
  copy_bytes(bytes.data(), data, bytes.size());
}

Bytes to_flatbuffer(const Fields& root, const char* identifier) {
  FlatBufferBuilder builder;
  builder.Finish(write_table(builder, root), identifier);
  return bytes_of({reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
}

Bytes bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

std::int32_t TfliteWriter::tensor(const TensorType& type, const Shape& shape) {
  constexpr std::array type_codes{0, 1, 10, 9, 3, 7, 16, 2, 15, 4, 12, 6};  // As in `DataType`.
  std::vector<Fields>& tensors = subgraphs.back().tensors;
  Fields table{{0, Indices(shape.begin(), shape.end())},
               {1, code(type_codes[static_cast<std::size_t>(type.dtype)])},
               {3, "t" + std::to_string(tensors.size())},
               {8, true}};
  if (type.is_quantized()) {
    const auto [scales, zero_points, axis] = Quantization(type.quantization);
    table[4] = Fields{{2, scales},
                      {3, std::vector<std::int64_t>(zero_points.begin(), zero_points.end())},
                      {6, static_cast<std::int32_t>(axis)}};
  }
  tensors.push_back(table);
  return static_cast<std::int32_t>(tensors.size() - 1);
}

std::int32_t TfliteWriter::input(const TensorType& type, const Shape& shape) {
  return subgraphs.back().inputs.emplace_back(tensor(type, shape));
}

std::int32_t TfliteWriter::output(const TensorType& type, const Shape& shape) {
  return subgraphs.back().outputs.emplace_back(tensor(type, shape));
}

std::int32_t TfliteWriter::constant(const Tensor& contents) {
  const std::int32_t index = tensor(contents.type, contents.shape);
  (*this)[index][2] = static_cast<std::uint32_t>(buffers.size());
  buffers.push_back({{0, contents.bytes}});
  return index;
}

Fields& TfliteWriter::add(std::string_view name, const Indices& inputs, const Indices& outputs,
                          int options_type, const Fields& options) {
  const auto names = tflite::builtin_names();
  const bool is_custom = name.starts_with("CUSTOM:");
  const auto number =
      static_cast<int>(std::ranges::find(names, is_custom ? "CUSTOM" : name) - names.begin());
  Fields& table = subgraphs.back().operators.emplace_back(
      Fields{{0, static_cast<std::uint32_t>(operator_codes.size())},
             {1, inputs},
             {2, outputs},
             {options_type < 256 ? 3 : 11, code(options_type % 256)},
             {options_type < 256 ? 4 : 12, options}});
  operator_codes.push_back({{0, code(std::min(number, 127))}, {3, number}});
  if (is_custom) operator_codes.back()[1] = std::string(name.substr(7));
  return table;
}

Fields& TfliteWriter::operator[](std::int32_t tensor) {
  return subgraphs.back().tensors.at(static_cast<std::size_t>(tensor));
}

Bytes TfliteWriter::bytes() const {
  std::vector<Fields> tables;
  tables.reserve(subgraphs.size());
  for (const Subgraph& graph : subgraphs) {
    tables.push_back(
        {{0, graph.tensors}, {1, graph.inputs}, {2, graph.outputs}, {3, graph.operators}});
  }
  Fields model = root;
  model.insert({{0, 3}, {1, operator_codes}, {2, tables}, {4, buffers}});
  return to_flatbuffer(model, "TFL3");
}

}  // namespace ranvier::test
