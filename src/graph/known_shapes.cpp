#include "graph/known_shapes.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "graph/control_flow.h"
#include "ops/concat.h"
#include "ops/dynamic.h"
#include "ops/matmul.h"
#include "ops/reshape.h"
#include "ops/search.h"
#include "ops/slice.h"

namespace ranvier {
namespace {

using KnownShape = std::optional<Shape>;
using KnownShapes = std::vector<KnownShape>;

enum class ShapeRule : std::uint8_t {
  same,       // The first input's.
  broadcast,  // All inputs'.
  separable,  // Each extent is a copy, a sum, a product or a window's count of the inputs'.
  same_rank,  // The first input's rank.
};

struct NamedShapeRule {
  std::string_view op;
  ShapeRule rule;
};

// Only for inputs that are not wholly known. Other operators get the rank that a trial gives.
constexpr auto shape_rules = std::to_array<NamedShapeRule>({
    {"BatchNorm", ShapeRule::same},
    {"BitCast", ShapeRule::same},
    {"ByteMap", ShapeRule::same},
    {"Cast", ShapeRule::same},
    {"Convert", ShapeRule::same},
    {"Cumulate", ShapeRule::same},
    {"L2Norm", ShapeRule::same},
    {"LocalResponseNorm", ShapeRule::same},
    {"MomentNorm", ShapeRule::same},
    {"Reverse", ShapeRule::same},
    {"ScatterElements", ShapeRule::same},
    {"ScatterNd", ShapeRule::same},
    {"Softmax", ShapeRule::same},
    {"Unary", ShapeRule::same},
    {"Binary", ShapeRule::broadcast},
    {"Compare", ShapeRule::broadcast},
    {"Select", ShapeRule::broadcast},
    {"ArgReduce", ShapeRule::separable},
    {"BlockMatMul", ShapeRule::separable},
    {"Conv", ShapeRule::separable},
    {"DynamicConv", ShapeRule::separable},
    {"ExpandDims", ShapeRule::separable},
    {"Gather", ShapeRule::separable},
    {"Pad", ShapeRule::separable},
    {"Pool", ShapeRule::separable},
    {"Positions", ShapeRule::separable},
    {"Reduce", ShapeRule::separable},
    {"Tile", ShapeRule::separable},
    {"Transpose", ShapeRule::separable},
    // Where the rule above cannot be applied, or there is none.
    {"Conv", ShapeRule::same_rank},
    {"DynamicConv", ShapeRule::same_rank},
    {"Fourier", ShapeRule::same_rank},
    {"GatherElements", ShapeRule::same_rank},
    {"Pad", ShapeRule::same_rank},
    {"Pool", ShapeRule::same_rank},
    {"Resample", ShapeRule::same_rank},
    {"Resize", ShapeRule::same_rank},
    {"Split", ShapeRule::same_rank},
    {"Tile", ShapeRule::same_rank},
    {"TopK", ShapeRule::same_rank},
    {"Transpose", ShapeRule::same_rank},
    {"TransposedConv", ShapeRule::same_rank},
});

KnownShape of_rank(std::int64_t rank) {
  if (rank < 0 || std::cmp_greater(rank, Shape::max_rank)) return std::nullopt;
  Shape shape;
  while (std::cmp_less(shape.rank(), rank)) shape.push_back(Shape::dynamic);
  return shape;
}

KnownShape rank_only(const KnownShape& shape) {
  return shape ? of_rank(static_cast<std::int64_t>(shape->rank())) : std::nullopt;
}

// What holds whichever of the two is right.
KnownShape either_of(KnownShape a, const KnownShape& b) {
  if (!a || !b || a->rank() != b->rank()) return std::nullopt;
  for (std::size_t axis = 0; axis < a->rank(); ++axis) {
    if ((*a)[axis] != (*b)[axis]) (*a)[axis] = Shape::dynamic;
  }
  return a;
}

KnownShape broadcast_known(KnownShape a, KnownShape b) {
  if (!a || !b) return std::nullopt;
  if (a->rank() < b->rank()) std::swap(a, b);
  for (std::size_t axis = 0; axis < b->rank(); ++axis) {
    std::int64_t& extent = (*a)[a->rank() - b->rank() + axis];
    if (extent == 1 || (extent == Shape::dynamic && (*b)[axis] != 1)) extent = (*b)[axis];
  }
  return a;
}

class ShapeKnowledge {
 public:
  ShapeKnowledge(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  // One for each output, or one for them all.
  [[nodiscard]] KnownShapes outputs() const {
    if (const auto* op = node_.op.as<ops::If>()) return of_branches(*op);
    if (ops::is_control_flow(node_.op)) return {std::nullopt};
    if (std::ranges::all_of(node_.inputs, [&](ValueId id) { return is_static(id); })) {
      if (KnownShapes exact = trial(1); !exact.empty()) return exact;
    }
    if (const auto* op = node_.op.as<ops::DynamicQuantize>())
      return {input(0), op->per_item ? Shape{Shape::dynamic} : Shape{}};
    if (node_.op.as<ops::SelectBoxes>() != nullptr) return {Shape{Shape::dynamic, 3}, Shape{1}};
    if (const KnownShape special = of_special_operator()) return {special};
    for (const auto& [op, rule] : shape_rules) {
      if (op != node_.op.name()) continue;
      if (const KnownShape ruled = by_rule(rule)) return {ruled};
    }
    // Which axes a Squeeze without a list removes depends on their extents.
    if (node_.op.as<ops::Squeeze>() != nullptr) return {std::nullopt};
    for (const std::int64_t stand_in : {1, 1024}) {
      KnownShapes shapes = trial(stand_in);
      if (shapes.empty()) continue;
      std::ranges::transform(shapes, shapes.begin(), rank_only);
      return shapes;
    }
    return {std::nullopt};
  }

 private:
  [[nodiscard]] KnownShape input(std::size_t index) const {
    return node_.input(index) == no_value ? std::nullopt : graph_.values[node_.input(index)].shape;
  }

  [[nodiscard]] bool is_static(ValueId id) const {
    return id == no_value || graph_.values[id].shape.value_or(Shape{Shape::dynamic}).is_static();
  }

  // The number of elements of a list, or -1.
  [[nodiscard]] std::int64_t length(std::size_t index) const {
    const KnownShape list = input(index);
    return list && list->is_static() ? list->elements() : -1;
  }

  // The operator's own rule, with `stand_in` for each dynamic extent. Empty if it cannot tell.
  [[nodiscard]] KnownShapes trial(std::int64_t stand_in) const {
    std::vector<Operand> operands = graph_.operands(node_);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (!operands[index].present()) continue;
      const KnownShape known = input(index);
      if (!known || (node_.op.shape_reads(index) && !graph_.is_constant(node_.inputs[index])))
        return {};
      Shape& shape = operands[index].shape = *known;
      for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == Shape::dynamic) shape[axis] = stand_in;
      }
    }
    try {
      const std::vector<Shape> shapes = node_.op.infer(operands);
      for (const Shape& shape : shapes) static_cast<void>(shape.elements());  // Throws if absurd.
      return {shapes.begin(), shapes.end()};
    } catch (const Error&) {
      return {};
    }
  }

  [[nodiscard]] KnownShape by_rule(ShapeRule rule) const {
    switch (rule) {
      case ShapeRule::same:
        return input(0);
      case ShapeRule::same_rank:
        return rank_only(input(0));
      case ShapeRule::broadcast: {
        KnownShape shape = Shape{};
        for (std::size_t index = 0; index < node_.inputs.size(); ++index)
          shape = broadcast_known(shape, input(index));
        return shape;
      }
      case ShapeRule::separable:
        break;
    }
    // An extent that stays as it is over so wide a range does not depend on a dynamic one.
    const KnownShapes small = trial(48);
    const KnownShapes large = trial(1024);
    KnownShape shape =
        small.empty() || large.empty() ? std::nullopt : either_of(small[0], large[0]);
    if (shape && (node_.op.name().ends_with("Conv") || node_.op.name() == "Pool")) {
      // A stride may be wider still.
      for (std::size_t axis = 1; axis + 1 < shape->rank(); ++axis) {
        if (input(0).value_or(*shape)[axis] == Shape::dynamic) (*shape)[axis] = Shape::dynamic;
      }
    }
    return shape;
  }

  [[nodiscard]] static KnownShapes of_branches(const ops::If& op) {
    KnownShapes shapes;
    for (std::size_t index = 0; index < op.then_branch->outputs.size(); ++index) {
      const auto of = [&](const Graph& branch) {
        return branch.values[branch.outputs[index]].shape;
      };
      shapes.push_back(either_of(of(*op.then_branch), of(*op.else_branch)));
    }
    return shapes;
  }

  [[nodiscard]] KnownShape of_special_operator() const {
    const std::string_view name = node_.op.name();
    const KnownShape x = input(0);
    if (name == "RankOf") return Shape{};
    if (name == "ShapeOf") return Shape{x ? static_cast<std::int64_t>(x->rank()) : Shape::dynamic};
    if (name == "Fill" || name == "Noise") return of_rank(length(0));
    if (name == "Arange" || name == "Unique") return of_rank(1);
    if (name == "NonZero") return of_rank(2);
    if (name == "Broadcast") return broadcast_known(x, of_rank(length(1)));
    if (name == "Reshape") return of_reshape();
    if (name == "Transpose" && !x) return of_rank(length(1));
    if (const auto* op = node_.op.as<ops::Concat>()) return of_concat(*op);
    if (!x) return std::nullopt;
    if (name == "Squeeze") return of_squeeze(*x);
    if (const auto* op = node_.op.as<ops::Slice>()) return of_slice(*op, *x);
    if (const auto* op = node_.op.as<ops::MatMul>()) return of_matmul(*op, *x);
    if (const auto* op = node_.op.as<ops::DynamicMatMul>()) return of_matmul(op->plain(), *x);
    return std::nullopt;
  }

  [[nodiscard]] KnownShape of_reshape() const {
    KnownShape shape = of_rank(length(1));
    if (!shape || !graph_.is_constant(node_.input(1))) return shape;
    const std::vector<std::int64_t> extents = graph_.operand(node_.input(1)).integers();
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] > 0) (*shape)[axis] = extents[axis];
    }
    return shape;
  }

  [[nodiscard]] KnownShape of_squeeze(const Shape& x) const {
    if (!graph_.is_constant(node_.input(1)) || length(1) == 0) return std::nullopt;
    std::array<bool, Shape::max_rank> goes{};
    for (const std::int64_t axis : graph_.operand(node_.input(1)).integers())
      goes[resolve_axis(axis, x.rank())] = true;
    Shape shape;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      if (!goes[axis]) shape.push_back(x[axis]);
    }
    return shape;
  }

  [[nodiscard]] KnownShape of_concat(const ops::Concat& op) const {
    KnownShape shape;
    for (std::size_t index = 0; index < node_.inputs.size() && !shape; ++index)
      shape = input(index);
    if (shape) (*shape)[resolve_axis(op.axis, shape->rank())] = Shape::dynamic;
    return shape;
  }

  [[nodiscard]] KnownShape of_slice(const ops::Slice& op, Shape x) const {
    if ((op.shrink_mask | op.ellipsis_mask | op.new_axis_mask) != 0) return std::nullopt;
    if (!graph_.is_constant(node_.input(4))) return rank_only(x);
    const KnownShapes tried = trial(1024);
    for (const std::int64_t given : graph_.operand(node_.input(4)).integers()) {
      const std::size_t axis = resolve_axis(given, x.rank());
      x[axis] =
          tried.empty() || x[axis] == Shape::dynamic ? Shape::dynamic : tried[0].value_or(x)[axis];
    }
    return x;
  }

  [[nodiscard]] KnownShape of_matmul(const ops::MatMul& op, const Shape& a) const {
    const KnownShape b = input(1);
    if (!b || b->rank() < 2 || a.rank() < 2) return std::nullopt;
    const Shape rows = op.flatten_a ? Shape{Shape::dynamic, Shape::dynamic} : a;
    Shape shape = broadcast_known(ops::MatMul::batch_shape(rows), ops::MatMul::batch_shape(*b))
                      .value_or(Shape{});
    shape.push_back(rows[rows.rank() - (op.transpose_a ? 1 : 2)]);
    shape.push_back((*b)[b->rank() - (op.transpose_b ? 2 : 1)]);
    return shape;
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

void infer_known_shapes(Graph& graph, const Node& node) {
  KnownShapes shapes{std::nullopt};
  try {
    shapes = ShapeKnowledge(graph, node).outputs();
    for (const KnownShape& shape : shapes) {
      if (shape && shape->is_static()) static_cast<void>(shape->elements());
    }
  } catch (const Error&) {
    shapes = {std::nullopt};  // Planning will say what is wrong, if the node is ever run.
  }
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    graph.values[node.outputs[index]].shape = shapes[std::min(index, shapes.size() - 1)];
  }
}

std::vector<std::optional<Shape>> known_shapes(Graph graph) {
  for (const Node& node : graph.nodes) infer_known_shapes(graph, node);
  KnownShapes shapes;
  shapes.reserve(graph.values.size());
  for (const Value& value : graph.values) shapes.push_back(value.shape);
  return shapes;
}

}  // namespace ranvier
