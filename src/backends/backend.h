#pragma once

// A back end works in four stages, each as early as it can: ask, compile, plan, run.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/allowance.h"
#include "base/cache_size.h"
#include "base/isa.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "graph/shape_flow.h"
#include "ranvier/profile.h"

namespace ranvier {

struct CompileOptions {
  Rounding rounding = Rounding::nearest_even;
  Isa isa = Isa::generic;  ///< A cap.
  int threads = 1;
  std::size_t cache_bytes = core_cache_bytes();          ///< What a working set should fit in.
  std::size_t streamed_bytes = streamed_tensor_bytes();  ///< Larger tensors are fetched ahead.
  bool bf16 = false;    ///< Whether float32 products may round their operands to bfloat16.
  bool strict = false;  ///< Whether it is an error if the first back end leaves a node.
  ModelLimits limits{};
  bool is_in_loop = false;  ///< Whether the graph lies within a loop's body.
};

/// Why a back end or a kernel cannot take a node, in words that a person can act on.
struct Unsupported {
  std::string reason;
};

struct RunLimits;

/// What a run lends to every plan in it.
struct RunContext {
  Team* team = nullptr;
  /// If not null, each step adds its entry, with `start_seconds` counted from the call of
  /// `Plan::run`. A step of several nodes joins their labels with " + ".
  std::vector<StepProfile>* profile = nullptr;
  RunLimits* limits = nullptr;  ///< Null for none.
};

/// A partition's tensors for one run. All are dense, in host memory and of the graph's own types.
struct Bindings {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::byte* arena = nullptr;  ///< Its contents do not last from one run to the next.
};

/// A partition, made ready for one set of shapes. It belongs to one session.
class Plan {
 public:
  virtual ~Plan() = default;
  [[nodiscard]] virtual std::size_t arena_bytes() const = 0;
  /// The working memory that it holds on a device, weights aside.
  [[nodiscard]] virtual std::size_t device_bytes() const { return 0; }
  /// Each step as a profile shows it, but untimed.
  [[nodiscard]] virtual std::vector<StepProfile> describe() const = 0;
  virtual void run(const Bindings& bindings, const RunContext& context) = 0;
};

/// A partition with its fusions chosen and its weights packed. Immutable, and shared by sessions.
class CompiledPartition {
 public:
  virtual ~CompiledPartition() = default;
  /// `shapes` and this object both outlive the plan.
  [[nodiscard]] virtual std::unique_ptr<Plan> plan(const ResolvedShapes& shapes) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Whether to give it the graph as imported, so that it can catch a wrong rewrite.
  [[nodiscard]] virtual bool skips_passes() const { return false; }

  /// Whether a partition's inputs and outputs have to be copied to a device and back.
  [[nodiscard]] virtual bool has_own_memory() const { return false; }

  /// Evaluates a node of constants, if it has a quicker way than the reference loop. The results
  /// are the same, but for the rounding of a float product's sums.
  [[nodiscard]] virtual bool try_fold(const Operator& /*op*/, Operands /*inputs*/,
                                      Results /*outputs*/,
                                      const CompileOptions& /*options*/) const {
    return false;
  }

  /// Nothing if it can run the node, which is a promise for every shape that the node accepts.
  [[nodiscard]] virtual std::optional<Unsupported> ask(const Graph& graph,
                                                       const Node& node) const = 0;

  /// `graph` holds only nodes that `ask` accepted, and outlives the result. The nodes that `flow`
  /// marks as planned are not the back end's to run. It drops the data of the constants that it has
  /// packed and no longer needs; the others are copied afterwards, so it keeps no pointer to them.
  /// If it throws an `unsupported` or a `limit` error, the nodes go to the next back end.
  [[nodiscard]] virtual std::unique_ptr<CompiledPartition> compile(
      Graph& graph, const ShapeFlow& flow, const CompileOptions& options) const = 0;
};

}  // namespace ranvier
