// Attention as exporters spell it out: softmax(q k * scale + mask) v, with transposes that part and
// rejoin the heads. As one step it reads the heads in place, and no matrix of scores reaches
// memory.

#include "backends/cpu/kernels/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/work_split.h"
#include "base/error.h"
#include "ops/binary.h"
#include "ops/matmul.h"
#include "ops/softmax.h"
#include "ops/transpose.h"

namespace ranvier::cpu {
namespace {

// A tensor as it is stored, and how attention sees it.
struct HeadOperand {
  ValueId id = no_value;
  const Node* transpose = nullptr;  // From the stored tensor; for the output, to it.
  bool swaps_last_axes = false;
};

struct AttentionPattern {
  enum Role : std::uint8_t { q, k, v, mask, y, roles };

  std::array<HeadOperand, roles> operands{};
  const Node* softmax = nullptr;
  ValueId product = no_value;  // The output before its transpose.
  float scale = 1;
  std::vector<const Node*> nodes{};
};

class AttentionFinder {
 public:
  explicit AttentionFinder(const Lowering& lowering)
      : lowering_(lowering), graph_(lowering.graph) {}

  std::optional<AttentionPattern> around(const Node& softmax) && {
    using enum AttentionPattern::Role;
    const Node* second = lowering_.fusable_reader(softmax.outputs[0]);
    if (!is_along_last_axis(softmax) || !is_plain_product(second) ||
        second->inputs[0] != softmax.outputs[0]) {
      return std::nullopt;
    }
    found_ = {.softmax = &softmax, .product = second->outputs[0], .nodes = {&softmax, second}};
    const Node* first = scores(softmax.inputs[0]);
    if (const Node* sum = arithmetic(softmax.inputs[0]);
        first == nullptr && sum != nullptr && function_of(*sum) == ops::Binary::Function::add) {
      found_.nodes.push_back(sum);
      for (std::size_t side = 0; side < 2 && first == nullptr; ++side) {
        first = scores(sum->inputs[side]);
        found_.operands[mask] = {sum->inputs[1 - side]};
      }
    }
    if (first == nullptr) return std::nullopt;
    found_.operands[q] = heads(unscaled(first->inputs[0]), false);
    found_.operands[k] =
        heads(unscaled(first->inputs[1]), !first->op.as<ops::MatMul>()->transpose_b);
    found_.operands[v] = heads(second->inputs[1], second->op.as<ops::MatMul>()->transpose_b);
    found_.operands[y] = {found_.product};
    if (const Node* last = lowering_.fusable_reader(found_.product); is_fixed_transpose(last)) {
      found_.operands[y] = {last->outputs[0], last};
      found_.nodes.push_back(last);
    }
    // The queries must be no mere vector, for which products have other rules.
    const std::optional<Shape>& queries = graph_.values[found_.operands[q].id].shape;
    if (found_.operands[q].transpose == nullptr && (!queries || queries->rank() < 2))
      return std::nullopt;
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool is_along_last_axis(const Node& softmax) const {
    const ops::Softmax& op = *softmax.op.as<ops::Softmax>();
    const std::optional<Shape>& shape = graph_.values[softmax.inputs[0]].shape;
    return !op.log && op.beta == 1 &&
           (op.axis == -1 || (shape && op.axis == static_cast<std::int64_t>(shape->rank()) - 1));
  }

  [[nodiscard]] bool is_plain_product(const Node* node) const {
    const auto* op = node == nullptr ? nullptr : node->op.as<ops::MatMul>();
    const auto is_float = [&](ValueId id) { return graph_.type(id).dtype == DataType::float32; };
    return op != nullptr && !op->transpose_a && !op->flatten_a && node->input(2) == no_value &&
           op->activation == ops::Activation::none() && is_float(node->inputs[0]) &&
           is_float(node->inputs[1]) && !graph_.is_constant(node->inputs[1]);
  }

  [[nodiscard]] bool is_fixed_transpose(const Node* node) const {
    return node != nullptr && node->op.as<ops::Transpose>() != nullptr &&
           graph_.is_constant(node->input(1)) &&
           graph_.operand(node->inputs[1]).shape.elements() >= 2;
  }

  static ops::Binary::Function function_of(const Node& node) {
    return node.op.as<ops::Binary>()->function;
  }

  [[nodiscard]] const Node* arithmetic(ValueId id) const {
    const Node* node = lowering_.fusable_writer(id);
    const auto* op = node == nullptr ? nullptr : node->op.as<ops::Binary>();
    return op != nullptr && op->activation == ops::Activation::none() &&
                   graph_.type(id).dtype == DataType::float32
               ? node
               : nullptr;
  }

  // Takes in a multiplication or a division by a constant, if that is what gives `id`.
  ValueId unscaled(ValueId id) {
    const Node* node = arithmetic(id);
    if (node == nullptr) return id;
    const bool divides = function_of(*node) == ops::Binary::Function::div;
    const std::size_t side = !divides && graph_.is_constant(node->inputs[0]) ? 0 : 1;
    if ((!divides && function_of(*node) != ops::Binary::Function::mul) ||
        !graph_.is_constant(node->inputs[side])) {
      return id;
    }
    const Operand number = graph_.operand(node->inputs[side]);
    if (number.shape.elements() != 1) return id;
    const float scale =
        divides ? found_.scale / *number.as<float>() : found_.scale * *number.as<float>();
    if (!std::isnormal(scale)) return id;
    found_.scale = scale;
    found_.nodes.push_back(node);
    return node->inputs[1 - side];
  }

  // The product that gives `id`, perhaps scaled. If there is none, nothing is taken in.
  const Node* scores(ValueId id) {
    const AttentionPattern before = found_;
    const Node* product = lowering_.fusable_writer(unscaled(id));
    if (!is_plain_product(product)) {
      found_ = before;
      return nullptr;
    }
    found_.nodes.push_back(product);
    return product;
  }

  HeadOperand heads(ValueId id, bool swaps_last_axes) {
    const Node* node = lowering_.fusable_writer(id);
    if (!is_fixed_transpose(node)) return {id, nullptr, swaps_last_axes};
    found_.nodes.push_back(node);
    return {node->inputs[0], node, swaps_last_axes};
  }

  const Lowering& lowering_;
  const Graph& graph_;
  AttentionPattern found_;
};

struct AttentionStep {
  struct Tensor {
    Slot slot;
    // Innermost axis first, as attention sees them, and 0 along those that it broadcasts.
    std::array<std::ptrdiff_t, Shape::max_rank> steps{};
  };

  const AttentionKernel* kernel;
  AttentionTile whole;  // Of a head, without addresses.
  Shape product;
  std::array<Tensor, AttentionPattern::roles> tensors{};
  std::int64_t tiles_in_head = 0;
  WorkSplit split{};
  std::ptrdiff_t workspace_floats = 0;
  Slot workspace{};

  [[nodiscard]] SteppedMatrix<float> matrix(const StepContext& context, AttentionPattern::Role role,
                                            std::int64_t head, std::int64_t row) const {
    const auto& [slot, steps] = tensors[role];
    std::ptrdiff_t offset = row * steps[1];
    for (std::size_t back = 2; back < product.rank(); ++back) {
      const std::int64_t extent = product[product.rank() - 1 - back];
      offset += head % extent * steps[back];
      head /= extent;
    }
    return {context.at<float>(slot) + offset, steps[1], steps[0]};
  }

  void operator()(const StepContext& context) const {
    using enum AttentionPattern::Role;
    context.team.parallel_for(split.ranges(), [&](std::int64_t range, int thread) {
      AttentionTile tile = whole;
      tile.workspace = context.at<float>(workspace) + thread * workspace_floats;
      for (std::int64_t index = split.begin(range); index < split.end(range); ++index) {
        const std::int64_t head = index / tiles_in_head;
        const std::int64_t first = index % tiles_in_head * kernel->queries;
        const auto input = [&](AttentionPattern::Role role, std::int64_t row) {
          const SteppedMatrix<float> found = matrix(context, role, head, row);
          return SteppedMatrix<const float>{found.data, found.row_step, found.column_step};
        };
        tile.queries = std::min(whole.queries - first, kernel->queries);
        tile.q = input(q, first);
        tile.k = input(k, 0);
        tile.v = input(v, 0);
        tile.mask = input(mask, first);
        tile.y = matrix(context, y, head, first);
        kernel->run(tile);
      }
    });
  }
};

class AttentionOperator final : public CpuOperator {
 public:
  AttentionOperator(const AttentionPattern& pattern, const KernelCatalog& kernels)
      : CpuOperator(*pattern.softmax),
        pattern_(pattern),
        kernel_(kernels.best<AttentionKernel>()),
        copier_(kernels.best<CopyKernel>()) {
    inputs.clear();
    for (const HeadOperand& operand : std::span(pattern.operands).first(AttentionPattern::y)) {
      inputs.push_back(operand.id);
    }
  }

  void plan(PlanBuilder& builder) const override {
    using enum AttentionPattern::Role;
    const Shape& scores = builder.shape(pattern_.softmax->inputs[0]);
    const std::int64_t axis = pattern_.softmax->op.as<ops::Softmax>()->axis;
    require(resolve_axis(axis, scores.rank()) + 1 == scores.rank(),
            "the scores are {}, but were declared with {} axes", scores, axis + 1);
    const HeadOperand& asked = pattern_.operands[q];
    const Shape& queries =
        builder.shape(asked.transpose != nullptr ? asked.transpose->outputs[0] : asked.id);
    require(queries.rank() >= 2, "the queries are {}, but were declared with more axes", queries);
    const Shape& product = builder.shape(pattern_.product);
    AttentionStep step{&kernel_,
                       {.queries = product[product.rank() - 2],
                        .keys = scores.back(),
                        .depth = queries.back(),
                        .columns = product.back(),
                        .scale = pattern_.scale,
                        .copier = &copier_},
                       product};
    for (const AttentionPattern::Role role : {q, k, v, mask, y}) {
      if (pattern_.operands[role].id != no_value) step.tensors[role] = place(builder, role);
    }
    const AttentionTile& whole = step.whole;
    const int threads = builder.options().threads;
    const std::int64_t heads = product.elements(0, product.rank() - 2);
    const std::int64_t multiply_adds = checked_multiply(
        checked_multiply(heads * whole.queries, whole.keys), whole.depth + whole.columns);
    step.tiles_in_head = divide_up(whole.queries, kernel_.queries);
    step.split = {heads * step.tiles_in_head,
                  task_count(static_cast<double>(multiply_adds) / 16, threads)};
    step.workspace_floats =
        (whole.depth + whole.columns + AttentionKernel::key_block) * kernel_.queries;
    step.workspace =
        builder.scratch(byte_size(DataType::float32, {threads, step.workspace_floats}));
    builder.add_step({kernel_.info.name(), multiply_adds}, step);
  }

 private:
  [[nodiscard]] AttentionStep::Tensor place(PlanBuilder& builder,
                                            AttentionPattern::Role role) const {
    const HeadOperand& operand = pattern_.operands[role];
    const bool is_output = role == AttentionPattern::y;
    const Shape& stored = builder.shape(operand.id);
    const std::size_t rank = stored.rank();
    std::vector<std::size_t> order;
    if (operand.transpose != nullptr) {
      order = ops::Transpose::permutation(builder.shapes()[operand.transpose->inputs[1]], rank);
    }
    AttentionStep::Tensor tensor{is_output ? builder.write(operand.id) : builder.read(operand.id)};
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::size_t moved = order.empty() ? axis : order[axis];
      const std::size_t there = is_output ? axis : moved;
      const std::size_t seen = is_output ? moved : axis;
      tensor.steps[rank - 1 - seen] = stored[there] == 1 ? 0 : ops::step_of(stored, there);
    }
    if (operand.swaps_last_axes) std::swap(tensor.steps[0], tensor.steps[1]);
    return tensor;
  }

  AttentionPattern pattern_;
  const AttentionKernel& kernel_;
  const CopyKernel& copier_;
};

}  // namespace

std::unique_ptr<CpuOperator> lower_attention(const Node& node, Lowering& lowering) {
  if (node.op.name() != ops::Softmax::name) return nullptr;
  std::optional<AttentionPattern> pattern = AttentionFinder(lowering).around(node);
  if (!pattern) return nullptr;
  auto op = std::make_unique<AttentionOperator>(*pattern, lowering.kernels);
  std::ranges::sort(pattern->nodes);
  op->label.clear();  // So that its nodes are named once each, in their order.
  for (const Node* part : pattern->nodes) lowering.absorb(*part, *op);
  return op;
}

}  // namespace ranvier::cpu
