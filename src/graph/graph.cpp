#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/mapped_file.h"

namespace ranvier {

SharedBytes Value::elements(Staging& staging) const {
  return elements(staging, 0, shape.value_or(Shape{}).elements());
}

SharedBytes Value::elements(Staging& staging, std::int64_t first, std::int64_t count) const {
  if (derivation) return derivation->find(staging, first, count);
  return {data, data.get() + byte_size(type.dtype, {first})};
}

void Value::derive_now() {
  if (!derivation) return;
  Staging staging;
  const SharedBytes found = elements(staging);
  data = staging.release(found.get());
  if (!data) {
    const std::size_t bytes = byte_size(type.dtype, shape.value_or(Shape{}));
    data = share_copy(found.get(), bytes);
    release_mapped_pages(found, bytes);
  }
  derivation.reset();
}

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

ValueId Graph::add_constant(TensorType type, const Shape& shape, SharedBytes data) {
  return add_value(
      {.type = std::move(type), .shape = shape, .is_constant = true, .data = std::move(data)});
}

ValueId Graph::add_node(Operator op, std::vector<ValueId> node_inputs, TensorType type,
                        std::string label) {
  const ValueId output = add_value({.type = std::move(type)});
  nodes.push_back({std::move(op), std::move(node_inputs), {output}, std::move(label)});
  return output;
}

Operand Graph::operand(ValueId id) const {
  if (id == no_value) return {};
  const Value& value = values[id];
  return {&value.type, value.is_constant ? value.shape.value_or(Shape{}) : Shape{},
          value.data.get()};
}

std::vector<Operand> Graph::operands(const Node& node) const {
  std::vector<Operand> list;
  list.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) list.push_back(operand(id));
  return list;
}

Signature Graph::signature(const Node& node) const {
  Signature types;
  for (const ValueId id : node.inputs) types.inputs.push_back(id == no_value ? nullptr : &type(id));
  for (const ValueId id : node.outputs) types.outputs.push_back(&type(id));
  return types;
}

std::vector<std::size_t> Graph::count_reads(std::span<const Node> readers) const {
  std::vector<std::size_t> reads(values.size());
  for (const ValueId id : outputs) ++reads[id];
  for (const Node& node : readers) {
    for (const ValueId id : node.inputs) {
      if (id != no_value) ++reads[id];
    }
  }
  return reads;
}

void Graph::derive_inputs(const Node& node) {
  for (const ValueId id : node.inputs) {
    if (id != no_value) values[id].derive_now();
  }
}

void Graph::copy_constants() {
  for (ValueId id = 0; id < values.size(); ++id) {
    SharedBytes& data = values[id].data;
    if (data && !is_whole_buffer(data, operand(id).bytes()))
      data = share_copy(data.get(), operand(id).bytes());
    values[id].derive_now();
  }
}

bool shape_fits(const Shape& given, const Shape& declared) {
  return std::ranges::equal(given, declared, [](std::int64_t extent, std::int64_t wanted) {
    return wanted == Shape::dynamic || extent == wanted;
  });
}

}  // namespace ranvier
