#include "graph/imported_model.h"

namespace ranvier {

TensorInfo describe_tensor(const Value& value) {
  TensorInfo info;
  info.name = value.name;
  info.type = value.type.dtype;
  info.shape = value.shape;
  info.quantization = value.type.quantization;
  for (const std::int64_t extent : value.shape.value_or(Shape{})) {
    info.default_shape.push_back(extent == Shape::dynamic ? 1 : extent);
  }
  return info;
}

}  // namespace ranvier
