#include "backends/cpu/depthwise_product.h"

#include <algorithm>

namespace ranvier::cpu {

DepthwiseProduct::DepthwiseProduct(const DepthwiseFilter& filter, const WindowGeometry& geometry,
                                   std::uint8_t output_flip, int threads)
    : kernel_(&filter.kernel()),
      whole_(filter.blank_task()),
      padding_(round_up(whole_.pixel_bytes, kernel_->block_bytes),
               static_cast<std::byte>(unsigned_zero_point(filter.arithmetic().x()))),
      geometry_(geometry),
      threads_(static_cast<std::size_t>(threads)) {
  whole_.depth = geometry.depth;
  whole_.height = geometry.height;
  whole_.width = geometry.width;
  whole_.x.capacity = geometry.depth.input * geometry.height.input;
  whole_.end_line = geometry.height.output;
  whole_.end_block = whole_.blocks;
  whole_.epilogue = filter.arithmetic().epilogue(output_flip);
  thread_bytes_ = round_up(kernel_->scratch_bytes(whole_), buffer_alignment);
  split_work();
}

std::int64_t DepthwiseProduct::tile_lines() const {
  return kernel_->tile.lines == 1 ? 1 : kernel_->tile.lines * whole_.height.dilation;
}

void DepthwiseProduct::split_work() {
  const auto threads = static_cast<int>(threads_);
  const std::int64_t planes = geometry_.planes();
  const std::int64_t lines = planes * whole_.height.output;
  const std::size_t channels = whole_.pixel_bytes / (kernel_->tile.group == 1 ? sizeof(float) : 1);
  const double cycles = static_cast<double>(lines * whole_.width.output) *
                        static_cast<double>(channels * whole_.taps()) /
                        static_cast<double>(kernel_->block_bytes) *
                        static_cast<double>(2 + kernel_->group_channels);
  // The layers around a signal share out its positions, and so does this one if it has enough.
  constexpr std::int64_t grain = DepthwiseKernel::most_pixels;
  const bool splits_line = whole_.is_signal() && whole_.width.output >= 2 * grain * threads;
  columns_ = WorkSplit(
      whole_.width.output,
      splits_line
          ? divide_up(std::min<std::int64_t>(row_task_count(cycles, threads), threads), planes)
          : 1,
      grain);
  // Short bands would read most of their lines twice.
  const std::int64_t most_tasks = std::max<std::int64_t>(lines / 8 / threads, 1) * threads;
  const std::int64_t tasks =
      divide_up(std::min(row_task_count(cycles, threads), most_tasks), planes);
  lines_ = WorkSplit(whole_.height.output, tasks, tile_lines());
  // A last block that is not full goes with the one before, which it may overlap.
  blocks_ = WorkSplit(static_cast<std::int64_t>(whole_.pixel_bytes / kernel_->block_bytes),
                      kernel_->is_flat || splits_line ? 1 : tasks / lines_.ranges());
  tasks_ = planes * lines_.ranges() * blocks_.ranges() * columns_.ranges();
}

DepthwiseTask DepthwiseProduct::task_for(const std::byte* packed, const LineTask& lines) const {
  DepthwiseTask task = whole_;
  task.x = lines.x;
  task.y = lines.y;
  task.padding = padding_.data();
  task.packed = packed;
  task.first_line = lines.first_line;
  task.end_line = lines.end_line;
  task.scratch = lines.scratch;
  task.streams = lines.streams;
  return task;
}

void DepthwiseProduct::run_lines(const std::byte* packed, const LineTask& lines) const {
  kernel_->run(task_for(packed, lines));
}

void DepthwiseProduct::run(const Memory& memory, Team& team) const {
  // The divisions of `run_task` take as long as a tiny layer does.
  if (tasks_ == 1) {
    DepthwiseTask task = whole_;
    task.x.data = memory.x;
    task.y = memory.y;
    task.padding = padding_.data();
    task.packed = memory.packed;
    task.scratch = memory.scratch;
    return kernel_->run(task);
  }
  team.parallel_for(tasks_, [&](std::int64_t index, int thread) {
    Memory own = memory;
    own.scratch += static_cast<std::size_t>(thread) * thread_bytes_;
    run_task(own, index);
  });
}

void DepthwiseProduct::run_task(const Memory& memory, std::int64_t index) const {
  const ops::SlidingAxis& depth = whole_.depth;
  const ops::SlidingAxis& height = whole_.height;
  const std::int64_t part = index % columns_.ranges();
  index /= columns_.ranges();
  const std::int64_t chunk = index % blocks_.ranges();
  const std::int64_t band = index / blocks_.ranges() % lines_.ranges();
  const std::int64_t plane = index / blocks_.ranges() / lines_.ranges();
  // The task's input begins with the first plane that it reads.
  const std::int64_t source = depth.source(plane % depth.output, 0);
  const std::int64_t skipped = std::clamp<std::int64_t>(source, 0, depth.input);
  const auto x_pixel = static_cast<std::size_t>(
      (geometry_.first_input_line(plane) + skipped * height.input) * whole_.width.input);
  const auto y_pixel = static_cast<std::size_t>(
      (plane * height.output + lines_.begin(band)) * whole_.width.output + columns_.begin(part));
  DepthwiseTask task = task_for(memory.packed, {.x = {memory.x + x_pixel * whole_.pixel_bytes, 0,
                                                      (depth.input - skipped) * height.input},
                                                .y = memory.y + y_pixel * whole_.pixel_bytes,
                                                .first_line = lines_.begin(band),
                                                .end_line = lines_.end(band),
                                                .scratch = memory.scratch,
                                                .streams = whole_.streams});
  task.width.output = columns_.end(part) - columns_.begin(part);
  task.width.pad_before -= columns_.begin(part) * task.width.stride;
  task.depth.input -= skipped;
  task.depth.pad_before = skipped - source;
  task.first_block = static_cast<std::size_t>(blocks_.begin(chunk));
  if (chunk + 1 < blocks_.ranges()) task.end_block = static_cast<std::size_t>(blocks_.end(chunk));
  kernel_->run(task);
}

}  // namespace ranvier::cpu
