#include "import/onnx/description.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "import/onnx/lowering.h"
#include "import/onnx/tensor_reader.h"
#include "import/onnx/wire.h"

namespace ranvier::onnx {
namespace {

// It refers to the graph's names.
struct TensorNumbers {
  std::vector<std::string_view> names;
  std::unordered_map<std::string_view, std::size_t> numbers;

  explicit TensorNumbers(const GraphProto& graph) {
    for (const ValueInfo& input : graph.inputs) add(input.name);
    for (const TensorProto& tensor : graph.initializers) add(tensor.value.name);
    for (const NodeProto& node : graph.nodes) {
      for (const std::string& name : node.outputs) {
        if (!name.empty()) add(name);
      }
    }
    for (const ValueInfo& output : graph.outputs) add(output.name);
  }

  void add(std::string_view name) {
    if (numbers.emplace(name, names.size()).second) names.push_back(name);
  }

  [[nodiscard]] FileTensor describe(const ValueInfo& info) const {
    FileTensor tensor{.number = numbers.at(info.name),
                      .name = printable_name(info.name),
                      .type_code = static_cast<int>(info.type_code),
                      .shape = info.shape,
                      .default_shape = with_default_extents(info.shape),
                      .axis_names = info.axis_names};
    try {
      if (info.type_code != 0) tensor.type = element_type(info.type_code);
    } catch (const Error&) {
      tensor.type.reset();  // Only what computes with it refuses it.
    }
    return tensor;
  }
};

ValueInfo undeclared(std::string_view name) {
  ValueInfo info;
  info.name = name;
  return info;
}

void read_property(std::string_view message, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  Field::for_each(message, [&](Field& field) {
    if (field.number() == 1) key = field.text();
    if (field.number() == 2) value = field.text();
  });
  entries[key] = std::move(value);
}

void read_graph_texts(std::string_view message, ModelMetadata& metadata) {
  Field::for_each(message, [&](Field& field) {
    if (field.number() == 2) metadata.graph_name = field.text();
    if (field.number() == 10) metadata.graph_description = field.text();
  });
}

}  // namespace

std::vector<FileTensor> read_tensor_table(const GraphProto& graph) {
  const TensorNumbers numbering(graph);
  std::vector<FileTensor> tensors;
  tensors.reserve(numbering.names.size());
  for (const std::string_view name : numbering.names) {
    tensors.push_back(numbering.describe(undeclared(name)));
  }
  const auto declare = [&](const ValueInfo& info) -> FileTensor& {
    return tensors[numbering.numbers.at(info.name)] = numbering.describe(info);
  };
  for (const ValueInfo& info : graph.outputs) declare(info);
  for (const ValueInfo& info : graph.inputs) declare(info);
  for (auto [value, type_code] : graph.initializers) {
    value.derive_now();
    declare({.name = value.name, .type_code = type_code, .shape = value.shape}).data = value.data;
  }
  return tensors;
}

void choose_edges(const LoadOptions& options, GraphProto& graph, Model::Contents& model) {
  if (options.signature) {
    fail(ErrorKind::bad_option, "there is no signature '{}'; ONNX models have none",
         *options.signature);
  }
  const TensorNumbers numbering(graph);
  std::unordered_set<std::string_view> initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.value.name);

  std::vector<ValueInfo> inputs;
  std::unordered_map<std::size_t, const ValueInfo*> not_given;
  for (const ValueInfo& info : graph.inputs) {
    if (initialized.contains(info.name)) {
      not_given[model.optional_inputs.emplace_back(numbering.describe(info)).number] = &info;
    } else {
      inputs.push_back(info);
    }
  }
  std::unordered_set<std::string> given;
  for (const std::size_t number : options.given_inputs) {
    const auto found = not_given.extract(number);
    if (found.empty()) {
      fail(ErrorKind::bad_option, "tensor {} is no optional input, or is given twice", number);
    }
    given.insert(inputs.emplace_back(*found.mapped()).name);
  }

  std::vector<ValueInfo> outputs = graph.outputs;
  for (const std::size_t number : options.extra_outputs) {
    if (number >= numbering.names.size()) {
      fail(ErrorKind::bad_option, "tensor {} does not exist; there are {}", number,
           numbering.names.size());
    }
    outputs.push_back(undeclared(numbering.names[number]));
  }
  for (const ValueInfo& info : inputs) model.file_inputs.push_back(numbering.describe(info));
  for (const ValueInfo& info : outputs) model.file_outputs.push_back(numbering.describe(info));

  for (const auto& [position, shape] : options.input_shapes) {
    if (position < inputs.size()) inputs[position].shape = shape;
  }
  if (!options.input_shapes.empty()) {
    for (ValueInfo& info : outputs) info.shape.reset();  // The file's no longer hold.
  }
  graph.inputs = std::move(inputs);
  graph.outputs = std::move(outputs);
  std::erase_if(graph.initializers,
                [&](const TensorProto& tensor) { return given.contains(tensor.value.name); });
}

ModelMetadata read_model_metadata(std::span<const std::byte> file) {
  ModelMetadata metadata;
  try {
    Field::for_each({reinterpret_cast<const char*>(file.data()), file.size()}, [&](Field& field) {
      if (field.number() == 2) metadata.producer = field.text();
      if (field.number() == 3) metadata.producer_version = field.text();
      if (field.number() == 4) metadata.domain = field.text();
      if (field.number() == 5) metadata.version = field.integer();
      if (field.number() == 6) metadata.description = field.text();
      if (field.number() == 7) read_graph_texts(field.bytes(), metadata);
      if (field.number() == 14) read_property(field.bytes(), metadata.entries);
    });
  } catch (const protozero::exception& error) {
    fail(ErrorKind::bad_model, "the metadata is damaged: {}", error.what());
  }
  return metadata;
}

}  // namespace ranvier::onnx
