#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "import/nnapi/description.h"
#include "runtime/compiled_graph.h"

namespace ranvier::nnapi {

/// Whether one of `backends` can run the operation. What is wrong with its values does not count:
/// that is for an execution to report.
bool is_supported(const std::shared_ptr<const Description>& model, const Operation& operation,
                  std::span<const Backend* const> backends);

/// What one computation works in. It is kept afterwards, with its plans, for the next.
struct Workspace {
  explicit Workspace(std::shared_ptr<const CompiledGraph> compiled);

  std::shared_ptr<const CompiledGraph> graph;
  GraphRunner runner;
  Buffer arena;
  std::vector<Buffer> aligned_inputs;
  std::vector<TensorView> inputs;
  std::vector<std::span<std::byte>> destinations;
  std::unique_ptr<Workspace> next_idle;
};

/// A model compiled for some back ends. Which inputs an execution omits decides what the operations
/// are, so each such choice has a graph of its own. Threads may share it.
class CompiledModel {
 public:
  struct GiveBack {
    CompiledModel* owner;
    void operator()(Workspace* workspace) const noexcept;
  };
  using Loan = std::unique_ptr<Workspace, GiveBack>;

  /// With no back ends it takes the default one. Throws if they cannot run an operation.
  CompiledModel(std::shared_ptr<const Description> model, std::vector<const Backend*> backends);

  [[nodiscard]] int threads() const { return options_.threads; }

  /// Throws if the operations reject their operands.
  Loan borrow(const std::vector<bool>& omitted);

 private:
  struct Variant {
    std::vector<bool> omitted;
    std::shared_ptr<const CompiledGraph> graph;
    std::unique_ptr<Workspace> idle;  // A stack, through `Workspace::next_idle`.
  };

  Variant& variant_for(const std::vector<bool>& omitted);

  std::shared_ptr<const Description> model_;
  std::vector<const Backend*> backends_;
  CompileOptions options_;
  std::mutex mutex_;
  std::list<Variant> variants_;  // The most recently used first.
};

}  // namespace ranvier::nnapi
