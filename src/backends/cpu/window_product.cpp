#include "backends/cpu/window_product.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/lines_read.h"
#include "base/buffer.h"

namespace ranvier::cpu {
namespace {

bool reads_padding(const ops::SlidingAxis& axis) {
  return axis.pad_before > 0 || axis.span(axis.output) > axis.input;
}

// A band's input and output should stay in the first-level cache from one panel to the next. But
// each band reads all the weights again, so the larger they are, the more rows must share them.
std::int64_t rows_per_band(std::size_t row_bytes, std::size_t weight_bytes) {
  constexpr std::size_t band_bytes = 24 << 10;
  constexpr std::size_t large_weights = 256 << 10;
  const std::size_t least = weight_bytes > large_weights ? 192 : 48;
  return static_cast<std::int64_t>(std::max(band_bytes / row_bytes, least));
}

}  // namespace

WindowGeometry WindowGeometry::of_rows(std::int64_t count, std::int64_t channels,
                                       std::int64_t groups) {
  return {1, {.input = count, .output = count}, {}, channels, groups};
}

WindowGeometry WindowGeometry::stacked() const {
  constexpr std::int64_t enough_windows = 96;
  const bool is_column = width.is_trivial();
  ops::SlidingAxis down = is_column ? width : height;
  const ops::SlidingAxis across = is_column ? height : width;
  if (images <= 1 || !depth.is_trivial() || down.output != 1 || reads_padding(down) ||
      across.output >= enough_windows) {
    return *this;
  }
  down.stride = down.input;
  down.input *= images;
  down.output = images;
  return {1, down, across, channels, groups};
}

WindowProduct::WindowProduct(const Gemm& gemm, const WindowGeometry& geometry,
                             std::uint8_t input_flip, std::uint8_t output_flip, int threads)
    : segment_bytes_(static_cast<std::size_t>(gemm.layout().depth) * gemm.operand_bytes()),
      epilogue_(gemm.arithmetic().epilogue(output_flip)),
      in_place_(gemm.reads_in_place(input_flip) && !reads_padding(geometry.height) &&
                !reads_padding(geometry.width) && !reads_padding(geometry.depth)),
      gemm_(&gemm),
      geometry_(geometry),
      input_flip_(input_flip),
      threads_(static_cast<std::size_t>(threads)),
      line_pixels_(in_place_ ? geometry.width.input : geometry.width.span(geometry.width.output)),
      pixel_bytes_(geometry.channels * static_cast<std::ptrdiff_t>(gemm.operand_bytes())),
      stored_line_bytes_(static_cast<std::ptrdiff_t>(
          byte_size(gemm.arithmetic().x().dtype, {geometry.width.input, geometry.channels}))),
      y_step_(geometry.groups * gemm.layout().columns *
              static_cast<std::ptrdiff_t>(gemm.result_bytes())) {
  const ops::SlidingAxis& height = geometry.height;
  const ops::SlidingAxis& width = geometry.width;
  // Throws if padding or dilation make the padded image absurd, so nothing below can overflow.
  static_cast<void>(
      Shape{geometry.depth.taps, height.span(height.output), line_pixels_, pixel_bytes_}
          .elements());
  // A stride that is never taken may be any size.
  if (height.output == 1) geometry_.height.stride = 1;
  if (width.output == 1) geometry_.width.stride = 1;
  split_work();
  lay_out_scratch();
  list_segments();
  if (geometry.planes() * height.output * width.output * geometry.groups * chunks_.ranges() == 1)
    row_calls_ = gemm.row_calls();
}

void WindowProduct::list_segments() {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  const std::int64_t in_plane = gemm_->layout().segments / depth.taps;
  const std::int64_t in_line = std::max<std::int64_t>(in_plane / height.taps, 1);
  for (std::int64_t plane = 0; plane < depth.taps; ++plane) {
    for (std::int64_t segment = 0; segment < in_plane; ++segment) {
      const std::int64_t line = segment / in_line * height.dilation;
      const std::int64_t pixel = segment % in_line * width.dilation;
      segments_.push_back(plane * tap_plane_step_ + (line * line_pixels_ + pixel) * pixel_bytes_);
    }
  }
}

void WindowProduct::set_slopes(std::span<const float> slopes) {
  row_calls_.clear();
  const auto channels = static_cast<std::size_t>(gemm_->layout().columns * geometry_.groups);
  slopes_.resize(channels + GemmPanel::spare_slopes);
  for (auto to = slopes_.begin(); to != slopes_.end();)
    to = std::copy_n(slopes.begin(), std::min(std::ssize(slopes), slopes_.end() - to), to);
}

void WindowProduct::fetch_ahead(const CompileOptions& options) {
  const auto input_bytes =
      static_cast<std::size_t>(geometry_.images * geometry_.height.input * stored_line_bytes_);
  const std::size_t weight_bytes =
      gemm_->packed_bytes() * static_cast<std::size_t>(geometry_.groups);
  fetches_input_ = gemm_->fetches_per_row() != 0 && geometry_.depth.is_trivial() &&
                   input_bytes > options.streamed_bytes && weight_bytes <= options.cache_bytes / 2;
}

void WindowProduct::split_work() {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  const std::int64_t planes = geometry_.planes();
  const std::int64_t columns = gemm_->layout().columns * groups;
  const auto row_bytes =
      static_cast<std::size_t>(pixel_bytes_ * width.stride * height.stride * depth.taps) +
      static_cast<std::size_t>(columns) * gemm_->result_bytes();
  const std::size_t weight_bytes = gemm_->packed_bytes() * static_cast<std::size_t>(groups);
  const std::int64_t rows = height.output * width.output;
  std::int64_t bands = std::max<std::int64_t>(rows / rows_per_band(row_bytes, weight_bytes), 1);

  const double cycles =
      gemm_->cycles(rows) * static_cast<double>(groups) * static_cast<double>(planes);
  const auto threads = static_cast<int>(threads_);
  std::int64_t tasks =
      divide_up((planes * rows < 8 ? task_count : row_task_count)(cycles, threads), planes);
  const std::int64_t panels = std::ssize(gemm_->panels()) * groups;
  // Threads share out whichever is larger, the weights or the rows, and all read the other.
  bool splits_columns = weight_bytes > static_cast<std::size_t>(rows) * row_bytes;
  const bool is_pointwise = height.taps * width.taps * depth.taps == 1;
  if (splits_columns && threads > 1 && height.output >= threads &&
      ((is_pointwise && keeps_rows_apart(rows, weight_bytes, panels, threads)) ||
       shares_rows_more_evenly())) {
    splits_columns = false;
    tasks = std::min<std::int64_t>(tasks, threads);
  }
  // Each task sifts or scales its own rows.
  if (gemm_->reworks_rows())
    tasks = std::min<std::int64_t>(tasks, splits_columns ? threads : 2 * threads);
  // Each thread gets as many bands, and so the same rows as in the steps around this one.
  if (!splits_columns)
    bands = round_up(std::max(bands, tasks), std::min<std::int64_t>(tasks, threads));
  chunks_ = WorkSplit(panels, divide_up(tasks, std::min(bands, height.output)));
  const auto tile_rows = static_cast<std::int64_t>(gemm_->tile_rows());
  // A band of a few rows takes as long as its weights do to arrive. Only an idle thread gains by
  // one.
  const std::int64_t most_bands = std::max(
      rows / (2 * tile_rows), std::min(divide_up<std::int64_t>(threads, chunks_.ranges() * planes),
                                       divide_up(rows, tile_rows)));
  bands = std::max(bands, std::min(divide_up(tasks, chunks_.ranges()), most_bands));

  // Bands of whole tiles, unless that would make them much longer or fewer.
  const std::int64_t grain = tile_rows / std::gcd(tile_rows, width.output);
  bands_ = WorkSplit(height.output, bands, grain * bands <= height.output ? grain : 1);
}

// Narrow panels come last, so the longer chunks do too.
IndexRange WindowProduct::chunk(std::int64_t index) const {
  const std::int64_t mirrored = chunks_.ranges() - 1 - index;
  const std::int64_t panels = chunks_.end(chunks_.ranges() - 1);
  return {panels - chunks_.end(mirrored), panels - chunks_.begin(mirrored)};
}

// Whether the busiest thread would finish sooner with its share of the lines, for which it has to
// read all the weights, than with its share of the panels.
bool WindowProduct::shares_rows_more_evenly() const {
  const auto threads = static_cast<std::int64_t>(threads_);
  // Other products are cut finely enough for threads to even their shares out.
  if (!gemm_->reworks_rows() || geometry_.groups * geometry_.planes() > 1) return false;
  const std::span<const Gemm::Panel> panels = gemm_->panels();
  const WorkSplit from_last(std::ssize(panels), threads);
  std::size_t all = 0;
  std::size_t most = 0;
  for (std::int64_t range = 0; range < from_last.ranges(); ++range) {
    std::size_t own = 0;
    for (std::int64_t back = from_last.begin(range); back < from_last.end(range); ++back)
      own += panels.rbegin()[back].kernel->vectors;
    all += own;
    most = std::max(most, own);
  }
  constexpr std::int64_t rows_for_weights = 6;  // Take as long as those do to arrive.
  const auto time_of = [&](std::int64_t lines, std::size_t vectors) {
    const auto tile = static_cast<std::int64_t>(gemm_->tile_rows());
    return (round_up(lines * geometry_.width.output, tile) + rows_for_weights) *
           static_cast<std::int64_t>(vectors);
  };
  const std::int64_t lines = geometry_.height.output;
  return time_of(divide_up(lines, threads), all) * 21 < time_of(lines, most) * 20;
}

void WindowProduct::lay_out_scratch() {
  const ops::SlidingAxis& depth = geometry_.depth;
  if (!in_place_) {
    tap_plane_step_ = geometry_.height.span(bands_.longest()) * line_pixels_ * pixel_bytes_;
    const auto bytes = static_cast<std::size_t>(depth.taps * tap_plane_step_);
    gemm_scratch_at_ = round_up(bytes + lane_bytes, buffer_alignment);
  } else if (depth.taps > 1) {
    tap_plane_step_ = depth.dilation * geometry_.height.input * stored_line_bytes_;
  }
  const auto rows = static_cast<std::size_t>(bands_.longest() * geometry_.width.output);
  thread_bytes_ =
      gemm_scratch_at_ + (gemm_->needs_row_sums() ? round_up(rows * lane_bytes, buffer_alignment)
                                                  : gemm_->scratch_bytes(rows));
}

WindowProduct::Memory WindowProduct::advanced(Memory memory, std::int64_t output_lines) const {
  const std::ptrdiff_t bytes = output_lines * geometry_.width.output * y_step_;
  memory.y += bytes;
  if (memory.residual != nullptr) memory.residual += bytes;
  return memory;
}

void WindowProduct::run_one_window(const Memory& memory) const {
  if (!in_place_) prepare_planes(memory.x, {0, 0, 1, 0, 0}, memory.scratch);
  const GemmRows row{.data = in_place_ ? memory.x : memory.scratch,
                     .count = 1,
                     .segments = segments_,
                     .segment_bytes = segment_bytes_};
  for (const Gemm::RowCall& call : row_calls_) {
    const GemmPanel panel{memory.packed + call.offset, call.columns, memory.y + call.y_offset};
    call.run_row != nullptr ? call.run_row(row, panel, call.panel_step, epilogue_)
                            : call.run(row, panel, epilogue_);
  }
}

void WindowProduct::run(const Memory& memory, Team& team) const {
  if (!row_calls_.empty() && memory.residual == nullptr) return run_one_window(memory);
  const std::int64_t planes = geometry_.planes();
  const std::int64_t tasks = planes * bands_.ranges() * chunks_.ranges();
  // The divisions below take as long as a tiny layer does.
  if (tasks == 1) return run_piece(memory, {0, 0, geometry_.height.output, 0, chunks_.end(0)});
  const auto run_task = [&](std::int64_t task, int thread) {
    // Chunks are outermost, so that a thread keeps to its own weights.
    const std::int64_t band = task % bands_.ranges();
    const std::int64_t plane = task / bands_.ranges() % planes;
    const IndexRange panels = chunk(task / bands_.ranges() / planes);
    const std::int64_t first = bands_.begin(band);
    Memory part = advanced(memory, plane * geometry_.height.output + first);
    part.x += geometry_.first_input_line(plane) * stored_line_bytes_;
    part.scratch += static_cast<std::size_t>(thread) * thread_bytes_;
    // The first band fetches the weights, and the last those of the next layer.
    if (fetches_input_ && band > 0 && band + 1 < bands_.ranges()) {
      part.upcoming = read_anew(part.x, stored_line_bytes_, geometry_.height,
                                {bands_.begin(band + 1), bands_.end(band + 1)});
    }
    run_piece(part, {0, first, bands_.end(band) - first, panels.first, panels.end,
                     plane % geometry_.depth.output});
  };
  team.parallel_for(tasks, run_task);
}

void WindowProduct::run_lines(const Memory& memory, std::int64_t x_line, std::int64_t first,
                              std::int64_t end) const {
  const std::int64_t band = bands_.longest();
  const std::int64_t panels = std::ssize(gemm_->panels()) * geometry_.groups;
  for (std::int64_t line = first; line < end; line += band) {
    const std::int64_t lines = std::min(band, end - line);
    Memory part = advanced(memory, line - first);
    part.upcoming = memory.upcoming.share(line - first, line - first + lines, end - first);
    run_piece(part, {x_line, line, lines, 0, panels});
  }
}

void WindowProduct::prepare_planes(const std::byte* x, const Piece& piece, std::byte* to) const {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  for (std::int64_t tap = 0; tap < depth.taps; ++tap, to += tap_plane_step_) {
    const std::int64_t plane = depth.source(piece.plane, tap);
    if (plane >= 0 && plane < depth.input) {
      prepare_lines(x + plane * height.input * stored_line_bytes_, piece, to);
    } else {
      gemm_->pad(static_cast<std::size_t>(height.span(piece.lines) * line_pixels_ * channels), to);
    }
  }
}

void WindowProduct::prepare_lines(const std::byte* x, const Piece& piece, std::byte* to) const {
  const ops::SlidingAxis& height = geometry_.height;
  const ops::SlidingAxis& width = geometry_.width;
  const std::int64_t channels = geometry_.channels;
  const auto pad = [&](std::int64_t pixels) {
    if (pixels > 0) gemm_->pad(static_cast<std::size_t>(pixels * channels), to);
    to += pixels * pixel_bytes_;
  };
  const auto copy = [&](std::int64_t line, std::int64_t pixels) {
    gemm_->prepare(x + (line - piece.x_line) * stored_line_bytes_,
                   static_cast<std::size_t>(pixels * channels), input_flip_, to);
    to += pixels * pixel_bytes_;
  };
  const std::int64_t first = height.source(piece.first_line, 0);
  const std::int64_t end = first + height.span(piece.lines);
  const std::int64_t first_inside = std::clamp<std::int64_t>(0, first, end);
  const std::int64_t end_inside = std::clamp(height.input, first_inside, end);
  const std::int64_t left = std::min(width.pad_before, line_pixels_);
  const std::int64_t inside = std::min(width.input, line_pixels_ - left);

  pad((first_inside - first) * line_pixels_);
  if (inside == line_pixels_ && inside == width.input && first_inside < end_inside) {
    copy(first_inside, (end_inside - first_inside) * inside);
  } else {
    for (std::int64_t line = first_inside; line < end_inside; ++line) {
      pad(left);
      copy(line, inside);
      pad(line_pixels_ - left - inside);
    }
  }
  pad((end - end_inside) * line_pixels_);
}

void WindowProduct::run_piece(const Memory& memory, const Piece& piece) const {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  std::byte* const scratch = memory.scratch;
  const std::ptrdiff_t line_step = height.stride * line_pixels_ * pixel_bytes_;
  if (!in_place_) prepare_planes(memory.x, piece, scratch);
  const std::byte* band_data = scratch;
  if (in_place_) {
    const std::int64_t first_line =
        depth.source(piece.plane, 0) * height.input + height.source(piece.first_line, 0);
    band_data = memory.x + (first_line - piece.x_line) * stored_line_bytes_;
  }
  const bool is_column = width.output == 1;
  GemmRows rows{.count = piece.lines * width.output,
                .row_step = is_column ? line_step : width.stride * pixel_bytes_,
                .line_rows = is_column ? 0 : width.output,
                .line_step = line_step,
                .segments = segments_,
                .segment_bytes = segment_bytes_};

  const std::ptrdiff_t group_bytes =
      gemm_->layout().columns * static_cast<std::ptrdiff_t>(gemm_->result_bytes());
  const std::int64_t group_panels = std::ssize(gemm_->panels());
  for (std::int64_t panel = piece.first_panel; panel < piece.end_panel;) {
    const std::int64_t group = panel < group_panels ? 0 : panel / group_panels;
    const std::int64_t count = std::min(piece.end_panel, (group + 1) * group_panels) - panel;
    const std::ptrdiff_t y_at = group * group_bytes;
    rows.data = group == 0 ? band_data : band_data + group * (pixel_bytes_ / groups);
    GemmOutput output{memory.y + y_at, y_step_, epilogue_, nullptr, scratch + gemm_scratch_at_};
    if (memory.residual != nullptr) output.addends = memory.residual + y_at;
    output.upcoming = memory.upcoming.share(group, group + 1, groups);
    if (!slopes_.empty()) output.slopes = slopes_.data() + group * gemm_->layout().columns;
    if (gemm_->needs_row_sums()) {
      gemm_->sum_rows(rows, reinterpret_cast<std::int32_t*>(scratch + gemm_scratch_at_));
      output.addends = scratch + gemm_scratch_at_;
    }
    gemm_->multiply(rows, memory.packed + static_cast<std::size_t>(group) * gemm_->packed_bytes(),
                    gemm_->panels().subspan(static_cast<std::size_t>(panel - group * group_panels),
                                            static_cast<std::size_t>(count)),
                    output);
    panel += count;
  }
}

}  // namespace ranvier::cpu
