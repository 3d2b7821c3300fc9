#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/byte_matrix.h"
#include "backends/cpu/window_product.h"

namespace ranvier::cpu {

/// The windows over some images as the rows of a `ByteMatrix`, cut into tasks. Each task has a band
/// of output lines of one image, and some panels.
class WindowBands {
 public:
  struct Task {
    std::int64_t image;
    std::int64_t first_line;
    std::int64_t lines;
    std::int64_t first_panel;  ///< The groups' panels count one after another.
    std::int64_t end_panel;
  };

  /// How a task's operands come about, where the kernel cannot read the input itself.
  struct Filler {
    /// `copy(first, count, to)` makes operands of `count` input elements from `first` on.
    FunctionRef<void(std::int64_t, std::int64_t, std::byte*)> copy;
    std::int32_t padding;  ///< The operand that stands for real zero.
  };

  /// `converts` says that the input's elements are not the kernel's operands.
  WindowBands(const WindowGeometry& geometry, const ByteMatrix& matrix, bool converts, int threads);

  [[nodiscard]] const WindowGeometry& geometry() const { return geometry_; }
  [[nodiscard]] std::int64_t tasks() const;
  [[nodiscard]] Task task(std::int64_t index) const;
  [[nodiscard]] std::int64_t most_rows() const { return bands_.longest() * geometry_.width.output; }
  /// What `rows` needs for any task.
  [[nodiscard]] std::size_t scratch_bytes() const;

  /// The task's windows, which lie in `x` or are made in `scratch`.
  [[nodiscard]] GemmRows rows(const Task& task, const std::byte* x, const Filler& filler,
                              std::byte* scratch) const;

 private:
  void fill(const Task& task, const Filler& filler, std::byte* to) const;

  WindowGeometry geometry_;
  std::size_t operand_bytes_;
  std::size_t segment_bytes_;
  bool copies_;
  std::int64_t line_pixels_;  // Of what the kernel reads.
  std::ptrdiff_t pixel_bytes_;
  std::vector<std::ptrdiff_t> segments_;  // Empty if there is only one.
  WorkSplit bands_;
  WorkSplit chunks_;  // Of panels.
};

}  // namespace ranvier::cpu
