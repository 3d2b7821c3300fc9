#pragma once

// A large image that passes from one convolution to the next would leave the cache and come back.
// So such layers run as a chain: a few lines go through all of them, and only those lines exist
// between them. Each result is computed as it would be alone, to the bit.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernels/line_ring.h"
#include "backends/cpu/kernels/upcoming.h"
#include "ops/window.h"

namespace ranvier::cpu {

/// Some output lines of one image, for one thread.
struct LineTask {
  LineRing x;
  std::byte* y = nullptr;  ///< Of `first_line`. The others follow it.
  std::int64_t first_line = 0;
  std::int64_t end_line = 0;
  std::byte* scratch = nullptr;
  std::size_t offset_in_output = 0;  ///< Where `y` would be in the whole tensor.
  Upcoming upcoming{};               ///< For a stage that `fetches`.
  Streams streams{};                 ///< For the others.
};

/// An operator on [images, height, width, channels], planned to compute any of its lines.
struct LineStage {
  enum class Input : std::uint8_t {
    in_order,  ///< The lines that it reads follow each other, from `x.first` on.
    ring,      ///< They may wrap around, which spares moving those that it reads again.
  };

  const host::HostOperator* last;  ///< The operator, or one after it whose work it also does.
  ops::SlidingAxis height;
  Input input;
  std::int64_t tile_lines = 1;  ///< It is fastest on a multiple of this many lines.
  host::StepCost cost;
  std::size_t weight_bytes;
  std::size_t scratch_bytes;
  std::size_t fetches = 0;  ///< The upcoming bytes that it has time to fetch, for a whole image.
  std::function<void(const StepContext&, const LineTask&)> run{};
};

/// What a `CpuOperator` also is, if it can be part of a chain.
class LineOperator {
 public:
  virtual ~LineOperator() = default;
  /// It adds no step, since the stage may go unused.
  [[nodiscard]] virtual std::optional<LineStage> line_stage(PlanBuilder& builder) const = 0;
};

/// An elementwise operator, planned to rework whole pixels of a tensor where they lie.
struct InPlaceStage {
  std::string_view kernel;
  /// `offset` is where `data` would be in the whole tensor. Empty if there is nothing to do.
  std::function<void(const StepContext&, std::byte* data, std::size_t offset, std::size_t bytes)>
      run;
};

/// What a `CpuOperator` also is, if it can follow a stage of a chain in that way.
class InPlaceOperator {
 public:
  virtual ~InPlaceOperator() = default;
  /// For its input `image`, whose shape and element size its output has. It adds no step.
  [[nodiscard]] virtual std::optional<InPlaceStage> in_place_stage(PlanBuilder& builder,
                                                                   ValueId image) const = 0;
};

/// Plans `first`, the builder's current operator, as one step with those after it, if that pays.
bool try_plan_chain(PlanBuilder& builder, const host::HostOperator& first);

struct ChainLink;

/// Plans these links as one step, which reads the input of `first`, if they fit a cache together.
bool try_plan_links(PlanBuilder& builder, const host::HostOperator& first,
                    std::vector<ChainLink> links);

}  // namespace ranvier::cpu
