#include "graph/byte_functions.h"

#include <algorithm>
#include <numeric>

#include "ops/convert.h"
#include "ops/unary.h"

namespace ranvier {

std::optional<ByteFunctions::Function> ByteFunctions::function_of(ValueId id) const {
  if (id == no_value) return std::nullopt;
  if (const auto known = functions_.find(id); known != functions_.end()) return known->second;
  if (graph_.is_constant(id)) {
    if (graph_.operand(id).shape.elements() != 1) return std::nullopt;
    return Function{no_value, {}, graph_.values[id].data};
  }
  if (!graph_.type(id).is_quantized_8bit()) return std::nullopt;
  ops::ByteTable bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  return Function{id, {256}, share_copy(bytes.data(), bytes.size())};
}

void ByteFunctions::follow(const Node& node) {
  const std::string_view name = node.op.name();
  if (name != "Convert" && name != "Unary" && name != "Binary" && name != "Compare" &&
      name != "Select")
    return;
  const TensorType& type = graph_.type(node.outputs[0]);
  if (type.dtype != DataType::float32 && type.dtype != DataType::boolean) return;

  Function result{no_value, {}, {}};
  std::vector<SharedBytes> owners;
  std::vector<Operand> operands;
  for (const ValueId id : node.inputs) {
    const std::optional<Function> input = function_of(id);
    if (!input) return;
    if (input->source != no_value) {
      if (result.source != no_value && result.source != input->source) return;
      result = *input;
    }
    owners.push_back(input->values);
    operands.push_back({&graph_.type(id), input->shape, owners.back().get()});
  }
  // A constant must not add axes to the source's.
  const auto rank = [&](ValueId id) { return graph_.values[id].shape.value_or(Shape{}).rank(); };
  const auto adds_axes = [&](ValueId id) { return rank(id) > rank(result.source); };
  if (result.source != no_value && std::ranges::any_of(node.inputs, adds_axes)) return;

  Buffer values(byte_size(type.dtype, result.shape));
  const Result output{&type, result.shape, values.data()};
  node.op.evaluate(operands, {&output, 1}, {});
  result.values = share(std::move(values));
  functions_.insert_or_assign(node.outputs[0], std::move(result));
}

std::optional<std::vector<ValueId>> ByteFunctions::map_inputs(ValueId id, const TensorType& type,
                                                              Rounding rounding) {
  const auto found = functions_.find(id);
  if (found == functions_.end() || found->second.source == no_value) return std::nullopt;
  const Function& function = found->second;
  Buffer table(256);
  const Operand reals{&graph_.type(id), function.shape, function.values.get()};
  const Result entries{&type, function.shape, table.data()};
  ops::Convert::evaluate({&reals, 1}, {&entries, 1}, {rounding});
  return std::vector{function.source,
                     graph_.add_constant(type, function.shape, share(std::move(table)))};
}

}  // namespace ranvier
