// What the passes leave of the published ONNX models.

#include <gmock/gmock.h>

#include <algorithm>

#include "graph/imported_model.h"
#include "graph/shape_flow.h"
#include "models/zoo.h"
#include "ops/unary.h"
#include "passes/passes.h"
#include "support/shared_data.h"

namespace ranvier::test {
namespace {

Graph rewritten_graph(const std::string& model) {
  Graph graph = Model::load(zoo_model_path(model)).contents().graph;
  run_passes(graph, canonical_passes(), {});
  return graph;
}

std::ptrdiff_t count_nodes(const Graph& graph, std::string_view name) {
  return std::ranges::count(graph.nodes, name, [](const Node& node) { return node.op.name(); });
}

// The labels of the transposes that have a convolution both before and after them.
std::vector<std::string> transposes_between_convolutions(const Graph& graph) {
  std::vector<bool> follows(graph.values.size());
  std::vector<bool> precedes(graph.values.size());
  const auto spread = [](const Node& node, const std::vector<ValueId>& from,
                         const std::vector<ValueId>& to, std::vector<bool>& marks) {
    if (node.op.name() != "Conv" &&
        std::ranges::none_of(from, [&](ValueId id) { return id != no_value && marks[id]; }))
      return;
    for (const ValueId id : to) {
      if (id != no_value) marks[id] = true;
    }
  };
  for (const Node& node : graph.nodes) spread(node, node.inputs, node.outputs, follows);
  std::vector<std::string> labels;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    spread(*node, node->outputs, node->inputs, precedes);
    if (node->op.name() == "Transpose" && follows[node->inputs[0]] && precedes[node->outputs[0]])
      labels.push_back(node->label);
  }
  return labels;
}

TEST(OnnxPasses, ImageModelsRunChannelsLastWithoutBatchNorm) {
  RANVIER_NEEDS_SHARED_DATA();
  for (const char* model :
       {"ppocr_text_direction", "squeezenet_fp16", "ultraface_rfb_320", "yunet_n_dynamic"}) {
    SCOPED_TRACE(model);
    EXPECT_THAT(
        transposes_between_convolutions(Model::load(zoo_model_path(model)).contents().graph),
        testing::Not(testing::IsEmpty()));
    const Graph graph = rewritten_graph(model);
    EXPECT_THAT(transposes_between_convolutions(graph), testing::IsEmpty());
    EXPECT_EQ(count_nodes(graph, "BatchNorm"), 0);
  }
}

TEST(OnnxPasses, SpelledOutFormulasBecomeOperators) {
  RANVIER_NEEDS_SHARED_DATA();
  const auto count_unary = [](const Graph& graph, ops::Unary::Function function) {
    return std::ranges::count_if(graph.nodes, [&](const Node& node) {
      return node.op.as<ops::Unary>() != nullptr && node.op.as<ops::Unary>()->function == function;
    });
  };
  // The files have as many Clip and Tanh nodes.
  EXPECT_EQ(count_unary(rewritten_graph("ppocr_text_direction"), ops::Unary::Function::hard_swish),
            18);
  EXPECT_EQ(count_unary(rewritten_graph("magika_v3_3"), ops::Unary::Function::gelu_tanh), 2);
}

TEST(OnnxPasses, ShapeArithmeticIsGoneByRunTime) {
  RANVIER_NEEDS_SHARED_DATA();
  EXPECT_EQ(count_nodes(rewritten_graph("ultraface_rfb_320"), "ShapeOf"), 0);
  const Graph graph = rewritten_graph("yunet_n_dynamic");
  const ShapeFlow flow(graph);
  EXPECT_GT(count_nodes(graph, "ShapeOf"), 0);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    EXPECT_EQ(flow.is_planned[index], graph.type(node.outputs[0]).dtype == DataType::int64)
        << node.label;
  }
}

}  // namespace
}  // namespace ranvier::test
