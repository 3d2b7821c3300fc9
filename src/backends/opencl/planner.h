#pragma once

#include <array>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "backends/opencl/kernels/parameters.h"
#include "backends/opencl/schedule.h"

namespace ranvier::opencl {

class Planner;

/// Adds a node's launches for the planner's shapes. It is not called if every output is empty.
using PlanNode = std::function<void(Planner& planner, const Node& node)>;

/// A node, compiled.
struct Operation {
  Node node;  ///< With the float16 tensors in place of the conversions that it has absorbed.
  PlanNode plan;
};

/// What compiling a partition leaves for its plans.
struct CompiledOperations {
  std::vector<Operation> operations;
  std::vector<Place> constants;    ///< For each value; absent unless it was uploaded as it is.
  std::vector<std::size_t> reads;  ///< For each value, by operations and as an output.
  std::vector<Owned<cl_mem>> buffers;
};

/// Kernels count in 32 bits. Throws a `limit` error for a number beyond that.
int narrow(std::int64_t count);

/// What an operation uses to ask for memory and to launch kernels.
class Planner {
 public:
  Planner(const Device& device, const Graph& graph, const CompiledOperations& compiled,
          const ResolvedShapes& shapes);

  /// Plans every operation.
  Schedule build() &&;

  [[nodiscard]] const ResolvedShapes& shapes() const { return shapes_; }
  [[nodiscard]] const Shape& shape(ValueId id) const { return shapes_[id].shape; }

  /// Where an input or an output of the operation is. Absent for `no_value`.
  Place place(ValueId id);
  /// Workspace for this operation alone.
  Place scratch(std::size_t bytes);
  /// Uploads numbers that are known when planning.
  Place table(const void* data, std::size_t bytes, DataType type = DataType::uint8);
  template <class T>
  Place table(const std::vector<T>& entries) {
    return table(entries.data(), entries.size() * sizeof(T));
  }
  /// Where kernels may report a fault, which `raise` turns into an error after the run.
  Place fault(std::function<void(const Fault&)> raise);

  /// Makes `output` the bytes at `place`, with no step.
  void alias(ValueId output, Place place);

  /// The next node, if it alone reads this one's output.
  [[nodiscard]] const Node* sole_successor() const;
  /// This operation also does the work of that node, and writes its output.
  void take_over_successor() { ++taken_; }

  /// Teams for `items` jobs of `length` turns each: as many members as help to fill the device,
  /// while each keeps `least_turns`.
  [[nodiscard]] parameters::Teams teams(std::int64_t items, std::int64_t length, bool adjacent,
                                        std::int64_t least_turns = 4) const;

  /// The arguments are places, and numbers or structs of the kernel's own types.
  template <class... Arguments>
  void launch(const Kernel& kernel, std::int64_t work_items, const Arguments&... arguments) {
    if (work_items == 0) return;
    begin_launch(kernel, work_items);
    (add_argument(arguments), ...);
  }
  template <class... Arguments>
  void launch(const Kernel& kernel, const parameters::Teams& teams, const Arguments&... arguments) {
    launch(kernel, std::int64_t{teams.items} * teams.lanes, arguments...);
  }

 private:
  void begin_launch(const Kernel& kernel, std::int64_t work_items);
  void add_argument(const Place& place);
  void add_argument(const std::array<Place, 4>& places);
  template <class T>
  void add_argument(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % 4 == 0);
    add_bytes(std::as_bytes(std::span(&value, 1)));
  }
  void add_bytes(std::span<const std::byte> bytes);
  Place add_buffer(std::size_t bytes, std::size_t first_step, DataType type);
  void keep_until(const Place& place, std::size_t time);
  void finish_step();

  const Device& device_;
  const Graph& graph_;
  const CompiledOperations& compiled_;
  const ResolvedShapes& shapes_;
  std::vector<Place> places_;
  Schedule schedule_;
  Step step_;
  std::size_t now_ = 0;
  std::size_t taken_ = 0;  // Operations after `now_` that it has taken over.
};

}  // namespace ranvier::opencl
