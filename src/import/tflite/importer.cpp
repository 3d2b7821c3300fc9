#include "import/tflite/importer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "import/tflite/graph_builder.h"
#include "import/tflite/metadata.h"
#include "import/tflite/operator_table.h"
#include "import/tflite/schema.h"
#include "import/tflite/tensor_reader.h"

namespace ranvier::tflite {
namespace {

std::vector<OperatorCount> count_operators(const ModelFile& file) {
  std::vector<std::string> names;
  for (const FlatTable& subgraph : file.subgraphs()) {
    for (const FlatTable& op : subgraph.tables(subgraph_field::operators)) {
      names.push_back(file.operator_name(op));
    }
  }
  return tally_operators(names);
}

void expect_known(std::span<const OperatorCount> operators) {
  std::vector<std::string_view> unknown;
  for (const OperatorCount& op : operators) {
    if (find_operator(op.name) == nullptr) unknown.push_back(op.name);
  }
  if (unknown.empty()) return;
  std::ranges::sort(unknown);
  fail(ErrorKind::unsupported, "the model needs {} that Ranvier lacks: {}",
       unknown.size() == 1 ? "an operator" : "operators", join(unknown));
}

// Describes the tensors that a field of the first subgraph lists.
std::vector<TensorInfo> describe_tensors(GraphBuilder& builder, int field) {
  std::vector<TensorInfo> infos;
  for (const std::int32_t index : builder.file().subgraphs()[0].list<std::int32_t>(field)) {
    const Value& value = builder.graph.values[builder.declare(index)];
    builder.file().charge(sizeof(TensorInfo) + value.name.size() +
                          8 * value.type.quantization.scales.size());
    TensorInfo& info = infos.emplace_back(describe_tensor(value));
    const Shape placeholder = stored_shape(builder.tensor(index));
    if (!info.shape || placeholder.rank() != info.shape->rank()) continue;
    for (std::size_t axis = 0; axis < placeholder.rank(); ++axis) {
      if ((*info.shape)[axis] == Shape::dynamic) info.default_shape[axis] = placeholder[axis];
    }
  }
  return infos;
}

}  // namespace

bool has_identifier(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && std::memcmp(&bytes[4], "TFL3", 4) == 0;
}

Model::Contents import_model(const FileBytes& bytes) {
  const ModelFile file(bytes);
  Model::Contents model;
  model.summary.format = "tflite";
  model.summary.operators = count_operators(file);
  expect_known(model.summary.operators);

  GraphBuilder builder(file, 0);
  builder.build();
  model.inputs = describe_tensors(builder, subgraph_field::inputs);
  model.outputs = describe_tensors(builder, subgraph_field::outputs);
  require(!model.outputs.empty(), "the model has no output");
  apply_metadata(file, model.inputs, model.outputs);
  model.graph = std::move(builder.graph);
  model.initial_state = std::move(builder.initial_state);
  return model;
}

}  // namespace ranvier::tflite
