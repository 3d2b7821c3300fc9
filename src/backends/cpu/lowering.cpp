#include "backends/cpu/lowering.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ranvier::cpu {

Lowering::Lowering(const Graph& partition, const ShapeFlow& flow,
                   const CompileOptions& compile_options, const KernelCatalog& catalog)
    : graph(partition),
      options(compile_options),
      kernels(catalog),
      uses_(partition),
      is_taken_(flow.is_planned) {}

const Node* Lowering::fusable_reader(ValueId id) const {
  const std::optional<std::size_t> reader = uses_.sole_reader(id);
  return reader && !is_taken_[*reader] ? &graph.nodes[*reader] : nullptr;
}

void Lowering::absorb(const Node& node, CpuOperator& op) {
  position_ = static_cast<std::size_t>(&node - graph.nodes.data());
  is_taken_[position_] = true;
  op.label += " + " + node.label;
  op.outputs = node.outputs;
}

std::shared_ptr<std::byte> Lowering::allocate_weights(std::size_t bytes) {
  // Pages that are never written cost no memory, so a generous chunk is free.
  constexpr std::size_t chunk_bytes = std::size_t{8} << 20;
  bytes = round_up(bytes, buffer_alignment);
  if (!weights_ || weights_used_ + bytes > weights_->size()) {
    weights_ = std::make_shared<Buffer>(std::max(bytes, chunk_bytes));
    weights_used_ = 0;
  }
  weights_used_ += bytes;
  return {weights_, weights_->data() + weights_used_ - bytes};
}

}  // namespace ranvier::cpu
