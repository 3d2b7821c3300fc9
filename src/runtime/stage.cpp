#include "runtime/stage.h"

namespace ranvier {

Frame::Frame(const Graph& graph) : buffers_(graph.values.size()), lent_(graph.values.size()) {
  tensors_.reserve(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) tensors_.push_back(graph.operand(id));
}

void Frame::bind(ValueId id, const Shape& shape, const void* data) {
  tensors_[id].shape = shape;
  tensors_[id].data = data;
}

void* Frame::allocate(ValueId id, const Shape& shape) {
  const std::size_t bytes = byte_size(tensors_[id].dtype(), shape);
  std::byte* data = lent_[id].data();
  if (data == nullptr || bytes > lent_[id].size()) {
    buffers_[id].reserve(bytes);
    data = buffers_[id].data();
  }
  bind(id, shape, data);
  return data;
}

void Frame::assign(ValueId id, const Shape& shape, const void* data) {
  void* own = allocate(id, shape);
  copy_bytes(own, data, tensors_[id].bytes());
}

}  // namespace ranvier
