#include "backends/cpu/lowering.h"

#include <algorithm>

#include "backends/cpu/kernels/gemm.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {

namespace {

// About what the weights of the nodes from `first` on take when packed, up to a size beyond which
// being neighbours no longer matters.
std::size_t next_chunk_bytes(const Graph& graph, std::size_t first, const KernelCatalog& kernels) {
  constexpr std::size_t largest = std::size_t{16} << 20;
  const std::size_t weight_bytes = lane_bytes / kernels.best<IntegerGemmKernel>().group;
  std::size_t bytes = 0;
  for (const Node& node : std::span(graph.nodes).subspan(first)) {
    for (const ValueId id : node.inputs) {
      if (!graph.is_constant(id)) continue;
      const Operand constant = graph.operand(id);
      bytes += constant.bytes() * (size_of(constant.dtype()) == 1 ? weight_bytes : 1);
    }
  }
  return std::min(bytes + bytes / 4, largest);
}

}  // namespace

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
  bytes = round_up(bytes, buffer_alignment);
  if (!weights_ || weights_used_ + bytes > weights_->size()) {
    weights_ =
        std::make_shared<Buffer>(std::max(bytes, next_chunk_bytes(graph, position_, kernels)));
    weights_used_ = 0;
  }
  weights_used_ += bytes;
  return {weights_, weights_->data() + weights_used_ - bytes};
}

}  // namespace ranvier::cpu
