#include "import/onnx/deferred_node.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/control_flow.h"
#include "graph/verify.h"
#include "import/onnx/graph_builder.h"

namespace ranvier::onnx {
namespace {

class LateLowering {
 public:
  LateLowering(const Lowering& op, const OperatorRow& row, const NodeProto& node)
      : row_(row), node_(node), label_(op.label()) {
    model_.opsets[node.domain] = op.opset();
    for (std::size_t index = 0; index < op.inputs().size(); ++index) {
      if (!op.has_input(index)) continue;
      places_.push_back(index);
      is_constant_.push_back(op.is_constant(op.input(index)));
    }
    for (std::size_t index = 0; index < op.output_count(); ++index) {
      if (!op.wants_output(index)) continue;
      const DataType type = op.declared_output_type(index);
      output_types.push_back({type == DataType::float16 ? DataType::float32 : type});
    }
  }

  // Each attempt may find one more input whose contents the row wants.
  ops::Deferred::Built operator()(std::span<const TensorView> inputs) const {
    ops::Deferred::Built built;
    for (std::size_t index = 0; index < inputs.size(); ++index) built.fixed_shapes.push_back(index);
    while (true) {
      try {
        built.graph = attempt(inputs, built.fixed_values);
        return built;
      } catch (const Lowering::NeedsRun& need) {
        const auto place = std::ranges::find(places_, need.input);
        const auto index = static_cast<std::size_t>(place - places_.begin());
        require(place != places_.end() && std::ranges::count(built.fixed_values, index) == 0,
                "the shapes of the inputs do not fit together");
        built.fixed_values.push_back(index);
      }
    }
  }

  std::vector<TensorType> output_types;

 private:
  [[nodiscard]] Graph attempt(std::span<const TensorView> views,
                              const std::vector<std::size_t>& fixed) const {
    GraphBuilder builder(model_);
    std::vector<ValueId> inputs(node_.inputs.size(), no_value);
    for (std::size_t index = 0; index < views.size(); ++index) {
      const TensorView& view = views[index];
      ValueId id = builder.add_input(view.type, view.shape);
      if (is_constant_[index] || std::ranges::count(fixed, index) > 0) {
        id = builder.graph.add_constant({view.type}, view.shape,
                                        share_copy(view.data, view.bytes().size()));
      }
      inputs[places_[index]] = id;
    }
    Lowering op(builder, node_, inputs, label_);
    row_.lower(op);
    std::vector<ValueId> outputs;
    for (std::size_t index = 0; index < op.output_count(); ++index) {
      if (!op.wants_output(index)) continue;
      const ValueId id = op.outputs()[index];
      if (id == no_value) fail(ErrorKind::unsupported, "output {} is not supported", index);
      expect_same_type(format_text("output {}", index), builder.graph.type(id),
                       output_types[outputs.size()]);
      outputs.push_back(id);
    }
    Graph graph = builder.finish(outputs);
    verify(graph);
    return graph;
  }

  OperatorRow row_;
  NodeProto node_;
  ModelProto model_;
  std::string label_;
  std::vector<std::size_t> places_;  // Of the inputs that are present, among the node's.
  std::vector<bool> is_constant_;
};

}  // namespace

std::vector<ValueId> defer_node(Lowering& op, const OperatorRow& row, const NodeProto& node) {
  if (std::ranges::any_of(node.attributes,
                          [](const Attribute& held) { return held.graph != nullptr; })) {
    fail(ErrorKind::unsupported, "the ranks of its tensors must be known when the model is loaded");
  }
  const LateLowering late(op, row, node);
  std::vector<ValueId> present = op.inputs();
  std::erase(present, no_value);
  const std::vector<ValueId> results =
      op.add_many(ops::Deferred{{}, late}, present, late.output_types);
  std::vector<ValueId> outputs(op.output_count(), no_value);
  auto next = results.begin();
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (op.wants_output(index)) outputs[index] = *next++;
  }
  return outputs;
}

}  // namespace ranvier::onnx
