#include "backends/cpu/cpu_backend.h"

#include <utility>

#include "backends/host/host_partition.h"

namespace ranvier {
namespace {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  [[nodiscard]] std::optional<Unsupported> ask(const Graph& /*graph*/,
                                               const Node& /*node*/) const override {
    return std::nullopt;
  }

  [[nodiscard]] std::unique_ptr<CompiledPartition> compile(
      Graph& graph, const ShapeFlow& flow, const CompileOptions& options) const override {
    host::OperatorList operators;
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      if (!flow.is_planned[index]) {
        operators.push_back(host::make_reference_operator(graph.nodes[index], "no tuned step"));
      }
    }
    return host::make_partition(name(), graph, flow, std::move(operators), options);
  }
};

}  // namespace

const Backend& cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace ranvier
