#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "ranvier/program.h"

namespace ranvier {

/// A session's tensors of one graph that pass between stages, indexed by `ValueId`.
class Frame {
 public:
  explicit Frame(const Graph& graph);

  [[nodiscard]] const Operand& operator[](ValueId id) const { return tensors_[id]; }

  /// Makes a value refer to memory that someone else owns.
  void bind(ValueId id, const Shape& shape, const void* data);
  /// Gives a value memory of its own, which is kept for later runs and grows as needed.
  void* allocate(ValueId id, const Shape& shape);
  /// Until the next call, `allocate` gives the value this memory instead, if that is large enough.
  void lend(ValueId id, std::span<std::byte> memory) { lent_[id] = memory; }
  /// Gives a value its own copy of `data`.
  void assign(ValueId id, const Shape& shape, const void* data);
  /// The memory that `id` owns, which may be none.
  [[nodiscard]] std::span<const std::byte> memory_of(ValueId id) const {
    return {buffers_[id].data(), buffers_[id].size()};
  }

 private:
  std::vector<Operand> tensors_;
  std::vector<Buffer> buffers_;
  std::vector<std::span<std::byte>> lent_;
};

/// What is known only once a session has run.
struct RunCensus {
  std::size_t device_bytes = 0;     ///< What its plans hold on devices.
  std::vector<Fallback> fallbacks;  ///< In the graphs that its runs have built.
};

/// One session's side of a stage: its plans, and whatever else changes from run to run.
class StageRunner {
 public:
  virtual ~StageRunner() = default;
  /// Reads its inputs from `frame`, and allocates its outputs there. All stages share `arena`.
  virtual void run(Frame& frame, Buffer& arena, const RunContext& context) = 0;
  virtual void add_to(RunCensus& census) const = 0;
};

/// Where the nodes of a compiled graph went, those of its subgraphs included.
struct Census {
  struct Entry {
    std::string label;
    const Backend* backend = nullptr;  ///< Null for control flow.
    bool is_planned = false;
  };
  std::vector<Entry> nodes;
  std::size_t partitions = 0;
};

/// A compiled piece of a graph. Immutable, and shared by sessions.
class Stage {
 public:
  virtual ~Stage() = default;
  [[nodiscard]] virtual std::unique_ptr<StageRunner> make_runner() const = 0;
  virtual void add_to(Census& census) const = 0;
  /// Those within its subgraphs.
  [[nodiscard]] virtual std::vector<Fallback> fallbacks() const { return {}; }
};

}  // namespace ranvier
