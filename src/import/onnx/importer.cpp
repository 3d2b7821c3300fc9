#include "import/onnx/importer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"
#include "graph/verify.h"
#include "import/custom_operators.h"
#include "import/onnx/description.h"
#include "import/onnx/graph_builder.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/tensor_reader.h"
#include "ops/convert.h"

namespace ranvier::onnx {
namespace {

// As the file has them: a function's body counts once, and only if it is called.
std::vector<OperatorCount> count_operators(const ModelProto& model) {
  std::map<std::string_view, std::size_t> counts;
  std::vector<const GraphProto*> pending{&model.graph};
  while (!pending.empty()) {
    const GraphProto& graph = *pending.back();
    pending.pop_back();
    for (const NodeProto& node : graph.nodes) {
      const auto function = model.functions.find(node.type);
      if (counts[node.type]++ == 0 && function != model.functions.end())
        pending.push_back(&function->second.body);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) pending.push_back(attribute.graph.get());
      }
    }
  }
  std::vector<OperatorCount> operators;
  operators.reserve(counts.size());
  for (const auto& [name, count] : counts) operators.push_back({std::string(name), count});
  return operators;
}

DataType edge_type(const ValueInfo& info) {
  if (!info.is_tensor)
    fail(ErrorKind::unsupported, "sequences, maps, optionals and sparse tensors are not supported");
  return element_type(info.type_code);
}

ValueId in_declared_type(GraphBuilder& builder, ValueId id, const ValueInfo& info,
                         const std::string& label) {
  if (info.is_tensor && info.type_code == 0) return id;
  const DataType declared = edge_type(info);
  const DataType computed = builder.graph.type(id).dtype;
  if (declared == DataType::float16 && computed == DataType::float32) {
    return builder.add_node(ops::Convert{}, {id}, {{declared}}, label).front();
  }
  require(declared == computed, "it is declared as {}, but the nodes make it {}", declared,
          computed);
  return id;
}

TensorInfo describe_edge(const Value& value, const ValueInfo& info) {
  const bool is_exact = value.shape && value.shape->is_static();
  return describe_tensor({.name = printable_name(info.name),
                          .type = value.type,
                          .shape = is_exact || !info.shape ? value.shape : info.shape});
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) {
  // Writers put the fields in order, and the first is the version of the format: a small number.
  return bytes.size() >= 2 && bytes[0] == std::byte{0x08} && bytes[1] < std::byte{0x40};
}

Model::Contents import_model(const FileBytes& bytes, const std::filesystem::path& path,
                             const LoadOptions& options) {
  ModelProto file = parse_model(bytes, path);
  Model::Contents model;
  model.summary.format = "onnx";
  model.summary.operators = count_operators(file);
  check_custom_operators(options.custom_operators);
  file.custom_operators = options.custom_operators;
  std::vector<std::string> missing;
  for (const OperatorCount& op : model.summary.operators) {
    if (find_operator(op.name) == nullptr && !file.functions.contains(op.name) &&
        find_custom_operator(file.custom_operators, op.name) == nullptr) {
      missing.push_back(op.name);
    }
  }
  expect_none_missing(std::move(missing));
  sort_commonest_first(model.summary.operators);

  GraphBuilder builder(file);
  // Most nodes bring a constant or a transpose with them. Room that stays unused gets no pages.
  builder.graph.values.reserve(file.graph.initializers.size() + 3 * file.graph.nodes.size());
  choose_edges(options, file.graph, model);
  std::vector<ValueId> arguments;
  for (const ValueInfo& info : file.graph.inputs) {
    const std::string label = format_text("input '{}'", printable_name(info.name));
    const ValueId id =
        builder.add_input(with_context(label, [&] { return edge_type(info); }), info.shape);
    builder.graph.values[id].name = printable_name(info.name);
    model.inputs.push_back(describe_edge(builder.graph.values[id], info));
    arguments.push_back(builder.widened(id, label));
  }
  std::vector<ValueId> outputs = builder.add_graph(file.graph, arguments);
  require(!outputs.empty(), "the model has no output");
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const ValueInfo& info = file.graph.outputs[index];
    const std::string label = format_text("output '{}'", printable_name(info.name));
    outputs[index] =
        with_context(label, [&] { return in_declared_type(builder, outputs[index], info, label); });
    model.outputs.push_back(describe_edge(builder.graph.values[outputs[index]], info));
  }
  model.graph = builder.finish(outputs);
  verify(model.graph);
  for (const NodeProto& node : file.graph.nodes) {
    model.node_labels.push_back(node_label(node, model.node_labels.size()));
  }
  return model;
}

}  // namespace ranvier::onnx
