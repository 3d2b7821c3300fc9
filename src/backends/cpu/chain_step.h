#pragma once

// Passes lines through the stages of a chain. See line_chain.h.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/line_chain.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {

/// A stage, and what reworks its output.
struct ChainLink {
  LineStage stage;
  std::int64_t line_pixels;
  std::size_t line_bytes;
  std::vector<InPlaceStage> reworks{};

  [[nodiscard]] std::size_t offset_of(std::int64_t image, std::int64_t line) const {
    return static_cast<std::size_t>(image * stage.height.output + line) * line_bytes;
  }
  [[nodiscard]] std::size_t image_bytes() const { return offset_of(1, 0); }
};

/// How many lines a chain takes at a time, and where one thread keeps them.
struct ChainLayout {
  static constexpr std::size_t longest = 8;

  struct LineBuffer {
    std::int64_t capacity;
    std::size_t offset;
  };

  ChainLayout(std::span<const ChainLink> links, std::int64_t least_pixels);
  /// One whose working set stays in a cache of that size, with shorter steps if it must.
  static std::optional<ChainLayout> within(std::size_t cache_bytes,
                                           std::span<const ChainLink> links);

  std::int64_t step_lines = 1;                ///< Of the last stage.
  std::size_t thread_bytes = 0;               ///< The stages' scratch, then the buffers.
  std::size_t working_set = 0;                ///< With the weights, which each step reads.
  std::array<LineBuffer, longest> buffers{};  ///< After each link but the last.
};

class ChainStep {
 public:
  /// `input_bytes` are of one image.
  ChainStep(std::vector<ChainLink> links, const ChainLayout& layout, std::size_t input_bytes,
            Streams streams);

  /// The result refers to this object for its name.
  host::StepCost cost();

  /// Computes some lines of the last stage for image number `image` of the tensors `x` and `y`.
  void run(const StepContext& context, const std::byte* x, std::byte* y, std::int64_t image,
           IndexRange lines, std::byte* scratch) const;

 private:
  [[nodiscard]] Upcoming input_after(const std::byte* image, IndexRange lines) const;
  LineRing make_room(std::size_t index, std::byte* scratch, std::int64_t held, IndexRange fresh,
                     IndexRange next) const;

  std::vector<ChainLink> links_;
  ChainLayout layout_;
  std::size_t input_bytes_;
  Streams streams_;                     // For the first link and the last to fetch by themselves.
  std::optional<std::size_t> fetcher_;  // The link that fetches the input instead.
  std::string name_;
};

}  // namespace ranvier::cpu
