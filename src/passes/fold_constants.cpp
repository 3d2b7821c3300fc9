#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/matmul.h"
#include "ops/reshape.h"
#include "ops/split.h"
#include "ops/transpose.h"
#include "passes/passes.h"

namespace ranvier {
namespace {

bool is_foldable(const Graph& graph, const Node& node) {
  return !node.op.is_random() && std::ranges::all_of(node.inputs, [&](ValueId id) {
    return id == no_value || graph.is_constant(id);
  });
}

bool is_reshape(const Operator& op) {
  return op.as<ops::Reshape>() != nullptr || op.as<ops::Squeeze>() != nullptr ||
         op.as<ops::ExpandDims>() != nullptr;
}

// Whether the outputs, one after another, are the very bytes of the first input.
bool only_regroups(const Node& node, Operands inputs) {
  const Shape& shape = optional_operand(inputs, 0).shape;
  if (node.op.as<ops::Split>() != nullptr)
    return shape.elements(0, ops::Split::axis_of(inputs)) == 1;
  if (node.op.as<ops::Transpose>() == nullptr) return is_reshape(node.op);
  std::vector<std::size_t> order =
      ops::Transpose::permutation(optional_operand(inputs, 1), shape.rank());
  std::erase_if(order, [&](std::size_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(order);
}

// No data can make these fail, and they take about as long as a copy. Derived floats may be out of
// alignment, so those are only moved.
bool can_wait(const Graph& graph, const Node& node) {
  if (node.op.as<ops::Convert>() != nullptr || node.op.as<ops::Cast>() != nullptr)
    return graph.type(node.inputs[0]).dtype != DataType::float32;
  return is_reshape(node.op) || node.op.as<ops::Transpose>() != nullptr;
}

// A node that can wait, as its output's derivation.
struct WaitingStep {
  Operator op;
  Graph inputs;  // Only values.
  Value output;
  Evaluation evaluation;
  // Whether a part of the output comes from the same part of the input, along axis 0.
  bool keeps_rows;

  [[nodiscard]] std::int64_t grain() const {
    const Shape shape = output.shape.value_or(Shape{});
    return keeps_rows ? std::lcm(shape.elements(1, shape.rank()), inputs.values[0].grain())
                      : shape.elements();
  }

  SharedBytes operator()(Staging& staging, std::int64_t first, std::int64_t count) const {
    std::vector<Operand> operands;
    operands.reserve(inputs.values.size());
    for (ValueId id = 0; id < inputs.values.size(); ++id) operands.push_back(inputs.operand(id));
    const SharedBytes source = inputs.values[0].elements(staging, first, count);
    operands[0].data = source.get();
    Shape shape = output.shape.value_or(Shape{});
    if (keeps_rows) operands[0].shape[0] = shape[0] = count / shape.elements(1, shape.rank());
    std::byte* const made = staging.room_beside(source.get(), byte_size(output.type.dtype, shape));
    const Result result{&output.type, shape, made};
    op.evaluate_early(operands, {&result, 1}, evaluation);
    release_mapped_pages(source, operands[0].bytes());
    return {SharedBytes(), made};
  }
};

bool keeps_rows(const Node& node, Operands inputs, const TensorType& output) {
  const auto scales_rows = [](const TensorType& type) {
    return type.is_per_channel() && type.quantization.axis == 0;
  };
  if (scales_rows(*inputs[0].type) || scales_rows(output)) return false;
  return node.op.as<ops::Transpose>() == nullptr ||
         ops::Transpose::permutation(optional_operand(inputs, 1), inputs[0].shape.rank())[0] == 0;
}

class Folder {
 public:
  Folder(Graph& graph, const Evaluation& evaluation)
      : graph_(graph),
        evaluation_(evaluation),
        readers_(graph.count_reads(graph.nodes)),
        steps_to_weights_(graph.values.size()) {
    if (evaluation.defers_weights) mark_weights();
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (steps_to_weights_[id] == 0 && readers_[id] != 0) graph.values[id].derive_now();
    }
  }

  bool try_fold(const Node& node) {
    const std::vector<Operand> inputs = graph_.operands(node);
    const std::vector<Shape> shapes = node.op.infer(inputs);
    // Longer work is left to the run, which has tuned kernels and a deadline.
    constexpr std::int64_t most_operations = 1 << 28;
    if (node.op.operations(inputs, shapes.at(0)) > most_operations) return false;
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      Value& value = graph_.values[node.outputs[index]];
      check_channels(value.type, shapes.at(index));
      value.shape = shapes[index];
      value.is_constant = true;
    }
    if (waits(node) && shapes[0].elements() >= Derivation::least_elements) {
      defer(node, inputs);
    } else {
      evaluate(node);
    }
    // Weights may go through several steps, and each can have the memory of the last but one.
    for (const ValueId id : node.inputs) {
      if (id != no_value && --readers_[id] == 0) graph_.values[id].drop_elements();
    }
    return true;
  }

 private:
  void mark_weights() {
    const auto mark = [&](ValueId id, int steps) {
      if (readers_[id] == 1) steps_to_weights_[id] = static_cast<std::uint8_t>(steps);
    };
    // A derivation calls those before it, so a chain of them must be short.
    constexpr int most_steps = 8;
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      if (node.op.as<ops::Conv>() != nullptr || node.op.as<ops::MatMul>() != nullptr) {
        if (graph_.type(node.inputs[1]).dtype == DataType::float32) mark(node.inputs[1], 1);
      } else if (waits(node) && steps_to_weights_[node.outputs[0]] < most_steps) {
        mark(node.inputs[0], steps_to_weights_[node.outputs[0]] + 1);
      }
    }
  }

  [[nodiscard]] bool waits(const Node& node) const {
    return can_wait(graph_, node) && steps_to_weights_[node.outputs[0]] != 0;
  }

  void defer(const Node& node, Operands inputs) {
    Value& output = graph_.values[node.outputs[0]];
    if (only_regroups(node, inputs)) {
      output.data = graph_.values[node.inputs[0]].data;
      output.derivation = graph_.values[node.inputs[0]].derivation;
      return;
    }
    WaitingStep step{node.op, {}, output, evaluation_, keeps_rows(node, inputs, output.type)};
    for (const ValueId id : node.inputs) {
      if (id != no_value) step.inputs.add_value(graph_.values[id]);
    }
    const std::int64_t grain = step.grain();
    output.derivation = std::make_shared<const Derivation>(Derivation{std::move(step), grain});
  }

  void evaluate(const Node& node) {
    graph_.derive_inputs(node);
    const std::vector<Operand> inputs = graph_.operands(node);
    const bool shares = only_regroups(node, inputs);
    std::vector<Result> results;
    std::size_t offset = 0;
    for (const ValueId id : node.outputs) {
      const Operand made = graph_.operand(id);
      if (shares) {
        const SharedBytes& whole = graph_.values[node.inputs[0]].data;
        graph_.values[id].data = {whole,
                                  whole.get() + std::exchange(offset, offset + made.bytes())};
        continue;
      }
      Buffer buffer(made.bytes());
      results.push_back({made.type, made.shape, buffer.data()});
      graph_.values[id].data = share(std::move(buffer));
    }
    if (shares) return;
    node.op.evaluate_early(inputs, results, evaluation_);
    for (const ValueId id : node.inputs) {
      if (id != no_value && readers_[id] == 1)
        release_mapped_pages(graph_.values[id].data, graph_.operand(id).bytes());
    }
  }

  Graph& graph_;
  const Evaluation& evaluation_;
  std::vector<std::size_t> readers_;
  // Zero, unless all that reads a value is a chain of nodes that can wait and end in weights.
  std::vector<std::uint8_t> steps_to_weights_;
};

}  // namespace

void fold_constants(Graph& graph, const Evaluation& evaluation) {
  Folder folder(graph, evaluation);
  std::erase_if(graph.nodes, [&](const Node& node) {
    return is_foldable(graph, node) &&
           with_context(node.label, [&] { return folder.try_fold(node); });
  });
}

}  // namespace ranvier
