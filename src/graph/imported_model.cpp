#include "graph/imported_model.h"

#include <algorithm>
#include <map>

namespace ranvier {

TensorInfo describe_tensor(const Value& value) {
  TensorInfo info;
  info.name = value.name;
  info.type = value.type.dtype;
  info.shape = value.shape;
  info.quantization = value.type.quantization;
  info.default_shape = with_default_extents(value.shape);
  return info;
}

Shape with_default_extents(const std::optional<Shape>& shape) {
  Shape filled;
  for (const std::int64_t extent : shape.value_or(Shape{})) {
    filled.push_back(extent == Shape::dynamic ? 1 : extent);
  }
  return filled;
}

std::vector<OperatorCount> tally_operators(const std::vector<std::string>& names) {
  std::map<std::string, std::size_t> counts;
  for (const std::string& name : names) ++counts[name];
  std::vector<OperatorCount> operators;
  operators.reserve(counts.size());
  for (const auto& [name, count] : counts) operators.push_back({name, count});
  sort_commonest_first(operators);
  return operators;
}

void sort_commonest_first(std::span<OperatorCount> operators) {
  std::ranges::sort(operators, [](const OperatorCount& a, const OperatorCount& b) {
    return a.count != b.count ? a.count > b.count : a.name < b.name;
  });
}

}  // namespace ranvier
