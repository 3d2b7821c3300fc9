#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"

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
  /// Whether `data` points into the memory that `id` owns.
  [[nodiscard]] bool owns(ValueId id, const void* data) const;

 private:
  std::vector<Operand> tensors_;
  std::vector<Buffer> buffers_;
  std::vector<std::span<std::byte>> lent_;
};

/// One session's side of a stage: its plans, and whatever else changes from run to run.
class StageRunner {
 public:
  virtual ~StageRunner() = default;
  /// Reads its inputs from `frame`, and allocates its outputs there. All stages share `arena`.
  virtual void run(Frame& frame, Buffer& arena, const RunContext& context) = 0;
};

/// A compiled piece of a graph. Immutable, and shared by sessions.
class Stage {
 public:
  virtual ~Stage() = default;
  [[nodiscard]] virtual std::unique_ptr<StageRunner> make_runner() const = 0;
};

}  // namespace ranvier
