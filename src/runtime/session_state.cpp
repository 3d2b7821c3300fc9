#include "runtime/session_state.h"

namespace ranvier {

SessionState::SessionState(std::span<const Value> initial)
    : initial_(initial), variables_(initial.size()), buffers_(initial.size()) {
  reset();
}

std::span<const TensorView> SessionState::graph_inputs(std::span<const TensorView> inputs) {
  if (variables_.empty()) return inputs;
  graph_inputs_.assign(inputs.begin(), inputs.end());
  graph_inputs_.insert(graph_inputs_.end(), variables_.begin(), variables_.end());
  return graph_inputs_;
}

std::span<const TensorView> SessionState::take_from(std::span<const TensorView> graph_outputs) {
  const std::size_t count = graph_outputs.size() - variables_.size();
  for (std::size_t index = 0; index < variables_.size(); ++index) {
    const TensorView& next = graph_outputs[count + index];
    const std::size_t bytes = next.bytes().size();
    if (bytes > buffers_[index].size()) buffers_[index] = Buffer(bytes);
    copy_bytes(buffers_[index].data(), next.data, bytes);
    variables_[index] = {next.type, next.shape, buffers_[index].data()};
  }
  return graph_outputs.first(count);
}

void SessionState::reset() {
  for (std::size_t index = 0; index < variables_.size(); ++index) {
    const Value& value = initial_[index];
    variables_[index] = {value.type.dtype, value.shape.value_or(Shape{}), value.data.get()};
  }
}

}  // namespace ranvier
