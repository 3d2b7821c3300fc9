#include "backends/cpu/window_bands.h"

#include <algorithm>
#include <cstring>

#include "base/buffer.h"

namespace ranvier::cpu {

WindowBands::WindowBands(const WindowGeometry& geometry, const ByteMatrix& matrix, bool converts,
                         int threads)
    : geometry_(geometry),
      operand_bytes_(matrix.kernel().operand_bytes),
      segment_bytes_(static_cast<std::size_t>(matrix.layout().depth) * operand_bytes_),
      copies_(converts || matrix.kernel().form == ByteWeightKernel::Form::depthwise ||
              matrix.layout().depth % matrix.kernel().lane_depth() != 0),
      pixel_bytes_(geometry.channels * static_cast<std::ptrdiff_t>(operand_bytes_)) {
  ops::SlidingAxis& height = geometry_.height;
  ops::SlidingAxis& width = geometry_.width;
  for (ops::SlidingAxis* axis : {&height, &width}) {
    if (axis->output == 1) axis->stride = 1;  // A stride that is never taken may be any size.
    copies_ = copies_ || axis->pad_before > 0 || axis->span(axis->output) > axis->input;
  }
  line_pixels_ = copies_ ? width.span(width.output) : width.input;
  // Throws if the padded image is absurd, so nothing below can overflow.
  static_cast<void>(Shape{height.span(height.output), line_pixels_, pixel_bytes_}.elements());
  // A segment is one tap, or a line of them. If the image is a line that stands upright, the latter
  // is the only one.
  const std::int64_t segments = matrix.layout().segments;
  const std::int64_t across = divide_up(segments, height.taps);
  for (std::int64_t index = 0; index < segments && segments > 1; ++index) {
    segments_.push_back(
        (index / across * height.dilation * line_pixels_ + index % across * width.dilation) *
        pixel_bytes_);
  }

  // Each band reads all the weights, so enough rows must share them. Beyond that, a small band
  // stays in the first cache from one panel to the next.
  const std::int64_t rows = height.output * width.output;
  const std::int64_t band_rows = std::max<std::int64_t>(96, (12 << 10) / pixel_bytes_);
  const std::int64_t panels = matrix.panels() * geometry.groups;
  const double cycles = product_cycles(matrix.cycles_per_row(), rows) *
                        static_cast<double>(geometry.groups) * static_cast<double>(geometry.images);
  const std::int64_t tasks = divide_up(task_count(cycles, threads), geometry.images);
  std::int64_t bands = std::clamp<std::int64_t>(rows / band_rows, 1, height.output);
  const bool is_by_rows = tasks >= threads && height.taps * width.taps == 1 &&
                          height.output >= threads &&
                          keeps_rows_apart(rows, matrix.packed_bytes(), panels, threads);
  if (is_by_rows) bands = round_up<std::int64_t>(bands, threads);
  // Every chunk of a band repeats its copy or its sifting, so then there is at most one for each
  // thread.
  const std::int64_t chunks = is_by_rows ? 1 : divide_up(tasks, bands);
  chunks_ = WorkSplit(panels,
                      copies_ || matrix.sifts() ? std::min<std::int64_t>(chunks, threads) : chunks);
  bands_ = WorkSplit(height.output,
                     std::max(bands, std::min<std::int64_t>(tasks, threads) / chunks_.ranges()),
                     width.output == 1 ? ByteWeightKernel::tile_rows : 1);
}

std::int64_t WindowBands::tasks() const {
  return geometry_.images * bands_.ranges() * chunks_.ranges();
}

WindowBands::Task WindowBands::task(std::int64_t index) const {
  const std::int64_t band = index % bands_.ranges();
  const std::int64_t chunk = index / bands_.ranges() / geometry_.images;
  return {index / bands_.ranges() % geometry_.images, bands_.begin(band),
          bands_.end(band) - bands_.begin(band), chunks_.begin(chunk), chunks_.end(chunk)};
}

std::size_t WindowBands::scratch_bytes() const {
  if (!copies_) return 0;
  const auto bytes = static_cast<std::size_t>(geometry_.height.span(bands_.longest()) *
                                              line_pixels_ * pixel_bytes_);
  return round_up(bytes + ByteWeightKernel::slack_bytes, buffer_alignment);
}

void WindowBands::fill(const Task& task, const Filler& filler, std::byte* to) const {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  const auto pad = [&](std::int64_t pixels) {
    const auto count = static_cast<std::size_t>(pixels * geometry_.channels);
    if (operand_bytes_ == 2 && filler.padding != 0) {
      std::fill_n(reinterpret_cast<std::int16_t*>(to), count,
                  static_cast<std::int16_t>(filler.padding));
    } else if (count != 0) {
      std::memset(to, filler.padding, count * operand_bytes_);
    }
    to += pixels * pixel_bytes_;
  };
  const std::int64_t before = std::min(width.pad_before, line_pixels_);
  const std::int64_t inside = std::min(width.input, line_pixels_ - before);
  const std::int64_t first = height.source(task.first_line, 0);
  const std::int64_t end = first + height.span(task.lines);
  // Lines that are whole and unpadded follow each other in the input and in the copy.
  const bool is_dense = inside == width.input && inside == line_pixels_;
  for (std::int64_t line = first; line < end;) {
    if (line < 0 || line >= height.input) {
      pad(line_pixels_);
      ++line;
      continue;
    }
    const std::int64_t lines = is_dense ? std::min(end, height.input) - line : 1;
    pad(before);
    filler.copy((task.image * height.input + line) * width.input * channels,
                lines * inside * channels, to);
    to += lines * inside * pixel_bytes_;
    pad(line_pixels_ - before - inside);
    line += lines;
  }
}

GemmRows WindowBands::rows(const Task& task, const std::byte* x, const Filler& filler,
                           std::byte* scratch) const {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  const std::ptrdiff_t line_bytes = line_pixels_ * pixel_bytes_;
  if (copies_) fill(task, filler, scratch);
  const bool is_column = width.output == 1;
  return {.data = copies_ ? scratch
                          : x + (task.image * height.input + task.first_line * height.stride) *
                                    line_bytes,
          .count = task.lines * width.output,
          .row_step = is_column ? height.stride * line_bytes : width.stride * pixel_bytes_,
          .line_rows = is_column ? 0 : width.output,
          .line_step = height.stride * line_bytes,
          .segments = segments_.empty() ? GemmRows::whole_row : std::span(segments_),
          .segment_bytes = segment_bytes_};
}

}  // namespace ranvier::cpu
