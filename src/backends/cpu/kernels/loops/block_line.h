#pragma once

namespace ranvier::cpu::RANVIER_SET {

#if !defined(RANVIER_AVX2_SET)
U8 load_halves(const void* low, const void* high);  // Named below, and never called.
#endif

/// One block of channels along a line: how its columns are read, and its outputs stored.
template <LastBlock last>
class BlockLine {
  static constexpr bool may_twin = last == LastBlock::overlaps_or_twins;

 public:
  /// The `outputs` are `across` columns apart.
  RANVIER_INLINE BlockLine(const DepthwiseTask& task, std::size_t block, std::int64_t outputs,
                           std::int64_t across)
      : place_(BlockPlace::of(block, vector_bytes, task.pixel_bytes, last)),
        padding_(task.padding),
        step_(static_cast<std::size_t>(across) * task.pixel_bytes),
        line_bytes_(static_cast<std::size_t>(task.width.input) * task.pixel_bytes),
        whole_end_(place_.whole_reads_end(line_bytes_, vector_bytes)),
        outputs_(is_twin() ? outputs - outputs / 2 : outputs),
        y_twin_(static_cast<std::size_t>(outputs - outputs_) * step_),
        x_twin_(y_twin_ * static_cast<std::size_t>(task.width.stride)) {}

  [[nodiscard]] RANVIER_INLINE std::size_t at() const { return place_.at; }
  /// From one column to the next, in bytes. Outputs are as far apart.
  [[nodiscard]] RANVIER_INLINE std::size_t step() const { return step_; }
  /// How many times to store.
  [[nodiscard]] RANVIER_INLINE std::int64_t outputs() const { return outputs_; }

  /// `at` has wrapped around in the padding before a line.
  template <std::size_t count>
  RANVIER_INLINE void read(const std::byte* const (&lines)[count], std::size_t at, U8* to) const {
    if (at < whole_end_) [[likely]] {
      RANVIER_UNROLL
      for (std::size_t line = 0; line < count; ++line) to[line] = load<U8>(lines[line] + at);
    } else if (is_twin()) {
      read_twins(lines, at, to);
    } else if (at >= line_bytes_) [[unlikely]] {
      RANVIER_UNROLL
      for (std::size_t line = 0; line < count; ++line) to[line] = load<U8>(padding_);
    } else {
      RANVIER_UNROLL
      for (std::size_t line = 0; line < count; ++line)
        to[line] = load_bytes(lines[line] + at, place_.bytes);
    }
  }

  RANVIER_INLINE void write(std::byte* y, U8 bytes) const {
    if (may_twin && place_.bytes == vector_bytes) [[likely]] {
      store(y, bytes);
    } else if (is_twin()) {
      store_bytes<vector_bytes / 2>(y, bytes, vector_bytes / 2);
      store_bytes<vector_bytes / 2>(y + y_twin_, from_quarter<2>(bytes), vector_bytes / 2);
    } else {
      store_bytes(y, bytes, place_.bytes);
    }
  }

 private:
  [[nodiscard]] RANVIER_INLINE bool is_twin() const { return may_twin && place_.is_twin; }

  template <std::size_t count>
  RANVIER_INLINE void read_twins([[maybe_unused]] const std::byte* const (&lines)[count],
                                 [[maybe_unused]] std::size_t at, [[maybe_unused]] U8* to) const {
    if constexpr (may_twin) {
      const std::size_t twin_at = at + x_twin_;
      RANVIER_UNROLL
      for (std::size_t line = 0; line < count; ++line) {
        to[line] = load_halves(at < line_bytes_ ? lines[line] + at : padding_,
                               twin_at < line_bytes_ ? lines[line] + twin_at : padding_);
      }
    }
  }

  BlockPlace place_;
  const std::byte* padding_;
  std::size_t step_;
  std::size_t line_bytes_;
  std::size_t whole_end_;
  std::int64_t outputs_;
  std::size_t y_twin_;
  std::size_t x_twin_;
};

}  // namespace ranvier::cpu::RANVIER_SET
