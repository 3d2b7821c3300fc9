#include "backends/reference/reference_backend.h"

#include <utility>

#include "backends/host/host_partition.h"

namespace ranvier {
namespace {

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "reference"; }
  [[nodiscard]] bool skips_passes() const override { return true; }

  [[nodiscard]] std::optional<Unsupported> ask(const Graph& /*graph*/,
                                               const Node& /*node*/) const override {
    return std::nullopt;
  }

  [[nodiscard]] std::unique_ptr<CompiledPartition> compile(
      Graph& graph, const ShapeFlow& flow, const CompileOptions& options) const override {
    host::OperatorList operators;
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      if (!flow.is_planned[index]) {
        operators.push_back(host::make_reference_operator(graph.nodes[index]));
      }
    }
    return host::make_partition(name(), graph, flow, std::move(operators), options);
  }
};

}  // namespace

const Backend& reference_backend() {
  static const ReferenceBackend backend;
  return backend;
}

}  // namespace ranvier
