#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "backends/cpu/folding.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/host/host_partition.h"
#include "base/error.h"
#include "base/log.h"

namespace ranvier {
namespace cpu {

/// Turns a partition's nodes into operators.
class CpuCompiler {
 public:
  explicit CpuCompiler(Lowering& lowering)
      : lowering_(lowering), graph_(lowering.graph), operators_(graph_.nodes.size()) {
    for (const Value& value : graph_.values) {
      keeps_type_.push_back(value.is_constant);
    }
    keep_type_of(graph_.inputs);
    keep_type_of(graph_.outputs);
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (lowering.is_taken_[index]) keep_type_of(graph_.nodes[index].outputs);
    }
  }

  host::OperatorList compile() {
    lowering_.weights.pack_during([&] { add_all(); });
    // Each link leads to an earlier value, so a type goes back to the source and then on from it.
    for (const auto& [input, output] : std::views::reverse(sign_links_)) {
      if (keeps_type_[output]) keeps_type_[input] = true;
    }
    for (const auto& [input, output] : sign_links_) keeps_type_[output] = keeps_type_[input];
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      const bool is_signed = graph_.type(id).dtype == DataType::int8 && keeps_type_[id];
      sign_flips_->push_back(is_signed ? 0x80 : 0);
    }
    std::erase(operators_, nullptr);
    return std::move(operators_);
  }

 private:
  void add_all() {
    for (const Node& node : graph_.nodes) {
      if (auto op = lower_attention(node, lowering_))
        operators_[lowering_.position_] = std::move(op);
    }
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!lowering_.is_taken_[index]) with_context(graph_.nodes[index].label, [&] { add(index); });
      lowering_.weights.hand_over();
    }
  }

  void add(std::size_t index) {
    const Node& node = graph_.nodes[index];
    lowering_.position_ = index;
    Lowered lowered = lower(node, lowering_);
    std::unique_ptr<const host::HostOperator> op;
    bool takes_either_sign = false;
    if (auto* tuned = std::get_if<std::unique_ptr<CpuOperator>>(&lowered)) {
      (*tuned)->set_sign_flips(sign_flips_);
      takes_either_sign = (*tuned)->takes_either_sign() || (*tuned)->passes_sign_on();
      if ((*tuned)->passes_sign_on()) {
        sign_links_.emplace_back((*tuned)->inputs[0], (*tuned)->outputs[0]);
      }
      op = std::move(*tuned);
    } else {
      const std::string& reason = std::get<Unsupported>(lowered).reason;
      log_line("{} runs its reference loop: {}", node.label, reason);
      op = host::make_reference_operator(node, reason);
    }
    if (!takes_either_sign) {
      keep_type_of(op->inputs);
      keep_type_of(op->outputs);
    }
    operators_[lowering_.position_] = std::move(op);
  }

  void keep_type_of(std::span<const ValueId> ids) {
    for (const ValueId id : ids) {
      if (id != no_value) keeps_type_[id] = true;
    }
  }

  Lowering& lowering_;
  const Graph& graph_;
  host::OperatorList operators_;  // By node, with gaps where nodes were fused.
  std::vector<bool> keeps_type_;
  std::vector<std::pair<ValueId, ValueId>>
      sign_links_;  // Inputs and outputs that are stored alike.
  std::shared_ptr<std::vector<std::uint8_t>> sign_flips_ =
      std::make_shared<std::vector<std::uint8_t>>();
};

namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const PinnedKernels& pinned) : pinned_(pinned) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  [[nodiscard]] bool try_fold(const Operator& op, Operands inputs, Results outputs,
                              const CompileOptions& options) const override {
    return cpu::try_fold(KernelCatalog(options.isa, pinned_), op, inputs, outputs) ||
           cpu::try_run(*this, options, op, inputs, outputs);
  }

  [[nodiscard]] std::optional<Unsupported> ask(const Graph& /*graph*/,
                                               const Node& /*node*/) const override {
    return std::nullopt;
  }

  [[nodiscard]] std::unique_ptr<CompiledPartition> compile(
      Graph& graph, const ShapeFlow& flow, const CompileOptions& options) const override {
    Lowering lowering(graph, flow, options, KernelCatalog(options.isa, pinned_));
    return host::make_partition(name(), graph, flow, CpuCompiler(lowering).compile(), options);
  }

 private:
  const PinnedKernels& pinned_;
};

}  // namespace
}  // namespace cpu

const Backend& cpu_backend() {
  static const cpu::PinnedKernels none;
  static const cpu::CpuBackend backend(none);
  return backend;
}

std::unique_ptr<Backend> make_cpu_backend(const cpu::PinnedKernels& pinned) {
  return std::make_unique<cpu::CpuBackend>(pinned);
}

}  // namespace ranvier
