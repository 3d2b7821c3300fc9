// GatherElements and ScatterElements. They wait for their indices, so plain loops will do.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/operators/lowerings.h"
#include "ops/gather.h"
#include "ops/move.h"

namespace ranvier::cpu {
namespace {

// One run of the indices along their last axis. `whole` is the tensor that they point into.
struct IndexRow {
  std::byte* whole;  // Where the row's first index would point, if it were 0.
  const std::byte* indices;
  std::byte* picked;
  std::int64_t count;
  std::int64_t extent;      // Of the axis that is indexed.
  std::int64_t index_step;  // In elements of `whole`,
  std::int64_t place_step;  // as is the step from one index's place to the next.
};

using RowLoop = void (*)(const IndexRow& row);
enum class ElementAction : std::uint8_t { gather, replace, add, minimum, maximum };

template <ElementAction action, class Element, class Index>
void visit_row(const IndexRow& shared) {
  const IndexRow row = shared;  // A copy, which no store can change.
  auto* whole = reinterpret_cast<Element*>(row.whole);
  auto* const picked = reinterpret_cast<Element*>(row.picked);
  std::int64_t at = 0;
  // Exporters spell the moving of whole rows by repeating each index along one.
  constexpr std::int64_t run = 16;  // With a fixed count the compiler uses vectors.
  if (action <= ElementAction::add && row.count >= run && row.place_step == 1 &&
      std::memcmp(row.indices, row.indices + sizeof(Index), (row.count - 1) * sizeof(Index)) == 0) {
    Element* const line = whole + ops::resolve_index(*reinterpret_cast<const Index*>(row.indices),
                                                     row.extent, ops::NegativeIndices::from_end) *
                                      row.index_step;
    if (action == ElementAction::gather)
      return copy_bytes(picked, line, row.count * sizeof(Element));
    if (action == ElementAction::replace)
      return copy_bytes(line, picked, row.count * sizeof(Element));
    for (; at + run <= row.count; at += run, whole += run) {
      Element sums[run];
      for (std::int64_t lane = 0; lane < run; ++lane)
        sums[lane] = line[at + lane] + picked[at + lane];
      std::memcpy(line + at, sums, sizeof sums);
    }
  }
  for (; at < row.count; ++at, whole += row.place_step) {
    const Index index = reinterpret_cast<const Index*>(row.indices)[at];
    Element& element = whole[ops::resolve_index(index, row.extent, ops::NegativeIndices::from_end) *
                             row.index_step];
    if constexpr (action == ElementAction::gather) picked[at] = element;
    if constexpr (action == ElementAction::replace) element = picked[at];
    if constexpr (action == ElementAction::add) element += picked[at];
    // NaN stays, and passes on.
    if constexpr (action == ElementAction::minimum)
      element = std::isnan(picked[at]) ? picked[at] : std::min(element, picked[at]);
    if constexpr (action == ElementAction::maximum)
      element = std::isnan(picked[at]) ? picked[at] : std::max(element, picked[at]);
  }
}

template <ElementAction action, class Element>
RowLoop row_loop(DataType index) {
  return index == DataType::int64 ? visit_row<action, Element, std::int64_t>
                                  : visit_row<action, Element, std::int32_t>;
}

template <ElementAction action>
RowLoop moving_loop(DataType element, DataType index) {
  const std::size_t size = size_of(element);
  return (size == 1   ? row_loop<action, std::uint8_t>
          : size == 2 ? row_loop<action, std::uint16_t>
          : size == 4 ? row_loop<action, std::uint32_t>
                      : row_loop<action, std::uint64_t>)(index);
}

// It stays on one thread, since a wrong index throws.
class ElementsOperator final : public CpuOperator {
 public:
  ElementsOperator(const Node& node, std::int64_t axis, RowLoop loop)
      : CpuOperator(node), axis_(axis), loop_(loop) {}

  void plan(PlanBuilder& builder) const override {
    const bool scatters = inputs.size() == 3;
    const Operand& x = builder.shapes()[inputs[0]];
    const Operand& indices = builder.shapes()[inputs[1]];
    const Shape shape = indices.shape;
    const std::size_t axis = resolve_axis(axis_, shape.rank());
    std::array<std::int64_t, Shape::max_rank> steps{};
    for (std::size_t other = 0; other < shape.rank(); ++other)
      steps[other] = other == axis ? 0 : ops::step_of(x.shape, other);
    const IndexRow common{{},
                          {},
                          {},
                          shape.back(),
                          x.shape[axis],
                          ops::step_of(x.shape, axis),
                          steps[shape.rank() - 1]};
    const auto size = static_cast<std::int64_t>(size_of(x.dtype()));
    const auto index_size = static_cast<std::int64_t>(size_of(indices.dtype()));
    const Slot from = builder.read(inputs[0]);
    const Slot to =
        scatters ? builder.write_over_first(outputs[0], inputs) : builder.write(outputs[0]);
    builder.add_step(
        {.kernel = scatters ? "scatter_elements_generic" : "gather_elements_generic",
         .picks = !scatters},
        [=, loop = loop_, bytes = x.bytes(), total = shape.elements(),
         index_slot = builder.read(inputs[1]),
         picked = scatters ? builder.read(inputs[2]) : to](const StepContext& context) {
          if (scatters && context.at(to) != context.at(from))
            copy_bytes(context.at(to), context.at(from), bytes);
          IndexRow row = common;
          std::array<std::int64_t, Shape::max_rank> position{};
          for (std::int64_t first = 0, start = 0; first < total; first += row.count) {
            row.whole = context.at(scatters ? to : from) + start * size;
            row.indices = context.at(index_slot) + first * index_size;
            row.picked = context.at(picked) + first * size;
            loop(row);
            for (std::size_t outer = shape.rank() - 1; outer-- > 0;) {
              start += steps[outer];
              if (++position[outer] < shape[outer]) break;
              start -= std::exchange(position[outer], 0) * steps[outer];
            }
          }
        });
  }

 private:
  std::int64_t axis_;
  RowLoop loop_;
};

}  // namespace

Lowered lower_gather_elements(const Node& node, Lowering& lowering) {
  return std::make_unique<ElementsOperator>(
      node, node.op.as<ops::GatherElements>()->axis,
      moving_loop<ElementAction::gather>(lowering.graph.type(node.inputs[0]).dtype,
                                         lowering.graph.type(node.inputs[1]).dtype));
}

Lowered lower_scatter_elements(const Node& node, Lowering& lowering) {
  using Combine = ops::ScatterNd::Combine;
  const ops::ScatterElements& op = *node.op.as<ops::ScatterElements>();
  const DataType element = lowering.graph.type(node.inputs[0]).dtype;
  const DataType index = lowering.graph.type(node.inputs[1]).dtype;
  using enum ElementAction;
  const RowLoop loop = op.combine == Combine::replace   ? moving_loop<replace>(element, index)
                       : element != DataType::float32   ? nullptr
                       : op.combine == Combine::add     ? row_loop<add, float>(index)
                       : op.combine == Combine::minimum ? row_loop<minimum, float>(index)
                       : op.combine == Combine::maximum ? row_loop<maximum, float>(index)
                                                        : nullptr;
  if (loop == nullptr)
    return Unsupported{"the tuned step replaces, or takes sums or extremes of float32"};
  return std::make_unique<ElementsOperator>(node, op.axis, loop);
}

}  // namespace ranvier::cpu
