#include "backends/cpu/winograd_product.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "base/buffer.h"

namespace ranvier::cpu {

WinogradProduct::WinogradProduct(const WinogradFilter& filter, const WindowGeometry& geometry,
                                 std::uint8_t input_flip, const Epilogue& epilogue,
                                 std::ptrdiff_t y_step, const CompileOptions& options)
    : filter_(&filter),
      geometry_(geometry),
      down_(geometry.height, filter.kernel().outputs()),
      across_(geometry.width, filter.kernel().outputs()),
      start_{input_flip, static_cast<std::uint8_t>(unsigned_zero_point(filter.arithmetic().x()))},
      epilogue_(epilogue),
      y_step_(y_step),
      threads_(static_cast<std::size_t>(options.threads)),
      strip_rows_(geometry.width.output),
      output_pixels_(geometry.width.output),
      stored_bytes_(static_cast<std::ptrdiff_t>(size_of(filter.arithmetic().x().dtype))),
      input_pixel_bytes_(geometry.depth.taps * filter.parts() * geometry.channels *
                         static_cast<std::ptrdiff_t>(filter.gemm().operand_bytes())),
      output_pixel_bytes_(filter.gemm().layout().columns * std::ptrdiff_t{lane_bytes}),
      zeros_(static_cast<std::size_t>(geometry.width.input * geometry.channels * stored_bytes_),
             static_cast<std::byte>(start_.zero_point ^ input_flip)) {
  if (filter.is_transformed_across()) {
    cut_into_slabs(options.cache_bytes);
    strip_rows_ = slabs_.longest() * across_.spacing;
    output_pixels_ = slabs_.longest() * across_.round;
  }
  input_pixels_ = geometry.width.span(output_pixels_);
  split_work(options.cache_bytes);
  fetches_lines_ =
      filter.gemm().fetches_per_row() != 0 && filter.is_transformed_across() &&
      geometry.depth.is_trivial() && down_.spacing == 1 &&
      static_cast<std::size_t>(geometry.images * geometry.height.input) * zeros_.size() >
          options.streamed_bytes &&
      filter.matrix_at(winograd_points, 0) <= 2 * options.cache_bytes;
  const std::int64_t strips = bands_.longest();
  input_lines_ = add_planes(checked_multiply(strips, input_pixels_), input_pixel_bytes_);
  output_lines_ = add_planes(strips * output_pixels_, output_pixel_bytes_);
  if (filter.is_transformed_across()) {
    input_tiles_ = add_planes(strips * strip_rows_, input_pixel_bytes_);
    output_tiles_ = add_planes(strips * strip_rows_, output_pixel_bytes_);
  }
  if (filter.keeps_taps()) {
    const Gemm& gemm = filter.gemm();
    panel_ =
        add_planes(1, static_cast<std::ptrdiff_t>(gemm.panel_bytes(*gemm.panels().front().kernel)));
    if (!filter.is_transformed_across()) thread_bytes_ = panel_.offset + panel_.step;
  }
  gemm_scratch_at_ = thread_bytes_;
  thread_bytes_ += filter.gemm().scratch_bytes(static_cast<std::size_t>(strips * strip_rows_));
}

void WinogradProduct::set_slopes(std::span<const float> slopes) {
  slopes_.assign(slopes.begin(), slopes.end());
  slopes_.resize(static_cast<std::size_t>(filter_->gemm().layout().columns), slopes.front());
}

// A band should stay in the caches. But each reads all the weights, so the larger they are, the
// more rows must share them.
std::int64_t WinogradProduct::least_rows(std::size_t cache_bytes) const {
  constexpr std::int64_t band_bytes = 32 << 10;
  return std::max<std::int64_t>(
      band_bytes / winograd_points / (input_pixel_bytes_ + output_pixel_bytes_),
      filter_->matrix_at(winograd_points, 0) > cache_bytes / 2 ? 48 : 24);
}

void WinogradProduct::cut_into_slabs(std::size_t cache_bytes) {
  const std::int64_t round_bytes =
      checked_multiply(across_.round + across_.spacing,
                       winograd_points * (input_pixel_bytes_ + output_pixel_bytes_));
  const std::int64_t rounds = std::max(static_cast<std::int64_t>(cache_bytes / 2) / round_bytes,
                                       divide_up(least_rows(cache_bytes), across_.spacing));
  const std::int64_t slabs = across_.rounds() / rounds;
  slabs_ = WorkSplit(across_.rounds(), slabs,
                     slabs > 1 ? static_cast<std::int64_t>(filter_->gemm().tile_rows()) : 1);
}

// The outputs of its slab, in each line.
IndexRange WinogradProduct::pixels_of(const Band& band) const {
  if (slabs_.ranges() == 1) return {0, geometry_.width.output};
  return {slabs_.begin(band.slab) * across_.round,
          std::min(slabs_.end(band.slab) * across_.round, geometry_.width.output)};
}

void WinogradProduct::split_work(std::size_t cache_bytes) {
  const Gemm& gemm = filter_->gemm();
  const std::size_t weight_bytes = filter_->matrix_at(winograd_points, 0);
  const std::int64_t strips = down_.tiles();
  const std::int64_t least_strips = slabs_.ranges() > 1
                                        ? 1
                                        : std::max(divide_up(least_rows(cache_bytes), strip_rows_),
                                                   is_column() ? 4 * down_.spacing : 1);
  const std::int64_t bands = std::max<std::int64_t>(strips / least_strips, 1);

  const double cycles =
      gemm.cycles_per_row() * static_cast<double>(strips * strip_rows_ * slabs_.ranges()) *
      static_cast<double>(weight_bytes) / static_cast<double>(gemm.packed_bytes()) *
      static_cast<double>(geometry_.planes());
  // Threads that share out the columns each transform all of the input, so they take one part each.
  const std::int64_t tasks = divide_up(
      std::min(task_count(cycles, static_cast<int>(threads_)), static_cast<std::int64_t>(threads_)),
      geometry_.planes());
  // Threads that share out the columns each transform all the tiles, which only a few repay.
  constexpr std::int64_t few_tiles = 20;
  const bool splits_columns = weight_bytes > cache_bytes / 2 && bands % tasks != 0 &&
                              strips * strip_rows_ * slabs_.ranges() < few_tiles * tasks;
  chunks_ = WorkSplit(std::ssize(gemm.panels()), splits_columns ? tasks : 1);
  bands_ = WorkSplit(strips, round_up(bands, divide_up(tasks, chunks_.ranges())));
}

WinogradProduct::Planes WinogradProduct::add_planes(std::int64_t pixels,
                                                    std::ptrdiff_t pixel_bytes) {
  // An odd number of cache lines apart, so that the planes do not fall on the same sets.
  const auto bytes = static_cast<std::size_t>(Shape{pixels, pixel_bytes}.elements());
  const Planes planes{thread_bytes_, round_up(bytes, buffer_alignment) | buffer_alignment};
  thread_bytes_ += planes.step * winograd_points;
  return planes;
}

void WinogradProduct::run(const Memory& memory, Team& team) const {
  const ops::SlidingAxis& depth = geometry_.depth;
  const std::int64_t planes = geometry_.planes();
  const auto run_task = [&](std::int64_t task, int thread) {
    const std::int64_t range = task % bands_.ranges();
    const std::int64_t plane = task / bands_.ranges() % planes;
    const std::int64_t chunk = task / bands_.ranges() / planes;
    const auto panels = filter_->gemm().panels().subspan(
        static_cast<std::size_t>(chunks_.begin(chunk)),
        static_cast<std::size_t>(chunks_.end(chunk) - chunks_.begin(chunk)));
    const std::int64_t first_column = panels.front().first_column;
    Band band{memory,
              plane % depth.output,
              bands_.begin(range),
              bands_.end(range) - bands_.begin(range),
              panels,
              first_column * std::ptrdiff_t{lane_bytes},
              static_cast<std::size_t>(panels.back().first_column - first_column) +
                  panels.back().columns};
    const std::ptrdiff_t y_at = plane * geometry_.height.output * geometry_.width.output * y_step_;
    band.memory.x += geometry_.first_input_line(plane) * std::ssize(zeros_);
    band.memory.y += y_at;
    if (memory.residual != nullptr) band.memory.residual += y_at;
    band.memory.scratch += static_cast<std::size_t>(thread) * thread_bytes_;

    for (; band.slab < slabs_.ranges(); ++band.slab) {
      transform_down(band);
      if (filter_->is_transformed_across()) {
        for (std::int64_t point = 0; point < winograd_points; ++point) multiply_tiles(band, point);
      } else {
        multiply_windows(band);
      }
      transform_back(band);
    }
  };
  team.parallel_for(planes * bands_.ranges() * chunks_.ranges(), run_task);
}

bool WinogradProduct::is_column() const {
  return geometry_.width.input == 1 && geometry_.width.pad_before == 0 && input_pixels_ == 1;
}

// A strip of a column is too little for a pass. So those that begin from line `lowest` to
// `highest`, and so meet no end of the column, go together.
void WinogradProduct::for_each_run(const Band& band, std::int64_t lowest, std::int64_t highest,
                                   FunctionRef<void(const StripRun&)> visit) const {
  for (std::int64_t first = 0; first < std::min(down_.spacing, band.strips); ++first) {
    StripRun run{first, 1, down_.first_output(band.first_strip + first)};
    while (run.strip < band.strips) {
      run.count = 1;
      if (is_column() && run.first_line >= lowest && run.first_line < highest) {
        run.count = std::min(divide_up(band.strips - run.strip, down_.spacing),
                             (highest - run.first_line) / down_.round + 1);
      }
      visit(run);
      run.strip += run.count * down_.spacing;
      run.first_line += run.count * down_.round;
    }
  }
}

void WinogradProduct::transform_down(const Band& band) const {
  const ops::SlidingAxis& height = geometry_.height;
  const std::int64_t last_tap =
      (filter_->parts() - 1) * filter_->kernel().taps + winograd_points - 1;
  for_each_run(band, height.pad_before, height.input - 1 - height.source(0, last_tap),
               [&](const StripRun& run) { transform_down(band, run); });
}

void WinogradProduct::transform_down(const Band& band, const StripRun& run) const {
  const auto& [images, height, width, channels, groups, depth] = geometry_;
  const std::int64_t first_pixel = width.source(pixels_of(band).first, 0);
  const std::int64_t skipped = std::clamp<std::int64_t>(first_pixel, 0, width.input);
  const std::int64_t left = std::clamp<std::int64_t>(-first_pixel, 0, input_pixels_);
  const std::int64_t inside = std::min(width.input - skipped, input_pixels_ - left);
  const std::byte* const x = band.memory.x + skipped * channels * stored_bytes_;
  const auto left_bytes = static_cast<std::size_t>(left * input_pixel_bytes_);
  const auto inside_bytes = static_cast<std::size_t>(inside * input_pixel_bytes_);
  const auto line_bytes = static_cast<std::size_t>(input_pixels_ * input_pixel_bytes_);
  const std::int64_t pieces = depth.taps * filter_->parts();  // Of a pixel in scratch.
  WinogradPass pass{.width = static_cast<std::size_t>((pieces == 1 ? inside : 1) * channels),
                    .rows = pieces == 1 ? 1 : inside,
                    .to_step = input_pixel_bytes_};
  if (run.count > 1) {
    pass.rows = run.count;
    pass.to_step *= down_.spacing;
  }
  for (std::int64_t point = 0; point < winograd_points; ++point) {
    std::byte* const to = input_lines_.at(band.memory.scratch, point) +
                          static_cast<std::size_t>(run.strip) * line_bytes;
    if (inside_bytes != line_bytes) {
      std::memset(to, 0, left_bytes);
      std::memset(to + left_bytes + inside_bytes, 0, line_bytes - left_bytes - inside_bytes);
    }
    pass.to[point] = to + left_bytes;
  }
  const std::ptrdiff_t from_step = channels * stored_bytes_ * (run.count > 1 ? down_.round : 1);
  const std::ptrdiff_t piece_bytes =
      channels * static_cast<std::ptrdiff_t>(filter_->gemm().operand_bytes());
  for (std::int64_t tap = 0; tap < depth.taps; ++tap) {
    const std::int64_t plane = depth.source(band.plane, tap);
    const bool has_plane = plane >= 0 && plane < depth.input;
    pass.from_step = has_plane ? from_step : 0;  // A run is longer than the line of zeros.
    for (std::int64_t part = 0; part < height.taps; part += filter_->kernel().taps) {
      for (std::int64_t point = 0; point < winograd_points; ++point) {
        const std::int64_t line = height.source(run.first_line, part + point);
        const bool is_inside = has_plane && line >= 0 && line < height.input;
        pass.from[point] =
            is_inside ? x + (plane * height.input + line) * std::ssize(zeros_) : zeros_.data();
      }
      filter_->kernel().first_input(pass, start_);
      for (std::byte*& to : pass.to) to += piece_bytes;
    }
  }
}

GemmOutput WinogradProduct::sums_to(const Band& band, std::byte* plane) const {
  return {.y = plane,
          .row_step = output_pixel_bytes_,
          .epilogue = filter_->gemm().arithmetic().epilogue(0),
          .scratch = band.memory.scratch + gemm_scratch_at_,
          .is_in_series = chunks_.ranges() > 1};
}

GemmRows WinogradProduct::windows_of(const Band& band, std::int64_t point) const {
  const Gemm& gemm = filter_->gemm();
  const std::ptrdiff_t line_step = input_pixels_ * input_pixel_bytes_;
  GemmRows rows = gemm.plain_rows(input_lines_.at(band.memory.scratch, point),
                                  band.strips * strip_rows_, line_step);
  if (strip_rows_ > 1) {
    rows.row_step = geometry_.width.stride * input_pixel_bytes_;
    rows.line_rows = strip_rows_;
    rows.line_step = line_step;
  }
  return rows;
}

// Each of a panel's six turns also fetches its share of the next panel's taps.
void WinogradProduct::multiply_panel(const Band& band, const GemmRows& rows,
                                     const Gemm::Panel& panel, const std::byte* weights,
                                     std::int64_t turn, std::byte* plane) const {
  const std::size_t tap_bytes = filter_->tap_bytes(panel);
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(band.memory.packed) +
                               filter_->taps_at(panel) + tap_bytes +
                               tap_bytes * static_cast<std::size_t>(turn) / winograd_points;
  const GemmOutput output = sums_to(band, plane + panel.first_column * std::int64_t{lane_bytes});
  panel.kernel->run(rows,
                    {.packed = weights,
                     .columns = panel.columns,
                     .y = output.y,
                     .y_step = output.row_step,
                     .gap = ahead - reinterpret_cast<std::uintptr_t>(weights) -
                            filter_->gemm().panel_bytes(*panel.kernel)},
                    output.epilogue);
}

void WinogradProduct::multiply_windows(const Band& band) const {
  std::byte* const scratch = band.memory.scratch;
  if (!filter_->keeps_taps()) {
    for (std::int64_t point = 0; point < winograd_points; ++point) {
      filter_->gemm().multiply(windows_of(band, point),
                               band.memory.packed + filter_->matrix_at(point, 0), band.panels,
                               sums_to(band, output_lines_.at(scratch, point)));
    }
    return;
  }
  for (const Gemm::Panel& panel : band.panels) {
    for (std::int64_t point = 0; point < winograd_points; ++point) {
      filter_->transform_panel(band.memory.packed, panel, point, panel_.at(scratch, 0), 0);
      multiply_panel(band, windows_of(band, point), panel, panel_.at(scratch, 0), point,
                     output_lines_.at(scratch, point));
    }
  }
}

// The lines that the next band will read and write come little by little, with half of the products
// for each.
Upcoming WinogradProduct::upcoming_for(const Band& band, std::int64_t product) const {
  const ops::SlidingAxis& height = geometry_.height;
  const bool writes = product % 2 == 0;
  const std::int64_t next = down_.first_output(band.first_strip + band.strips);
  const std::int64_t first = writes ? next : height.source(next - 1, height.taps);
  const IndexRange lines = IndexRange{first, first + band.strips * down_.round}.within(
      {0, writes ? height.output : height.input});
  if (lines.count() == 0) return {};
  const std::ptrdiff_t line_bytes = writes ? geometry_.width.output * y_step_ : std::ssize(zeros_);
  const Upcoming all{(writes ? band.memory.y : band.memory.x) + lines.first * line_bytes,
                     static_cast<std::size_t>(lines.count() * line_bytes)};
  constexpr std::int64_t half = winograd_points * winograd_points / 2;
  const std::int64_t part = band.slab * half + product / 2;
  return all.share(part, part + 1, slabs_.ranges() * half);
}

void WinogradProduct::multiply_tiles(const Band& band, std::int64_t point) const {
  const Gemm& gemm = filter_->gemm();
  const WinogradKernel& kernel = filter_->kernel();
  std::byte* const scratch = band.memory.scratch;
  // The tiles of a round lie side by side, as one row of the pass.
  const std::int64_t spacing = across_.spacing;
  const std::int64_t rounds = divide_up(pixels_of(band).count(), across_.round);
  WinogradPass pass{.width = static_cast<std::size_t>(spacing * gemm.layout().depth),
                    .rows = rounds,
                    .from_step = across_.round * input_pixel_bytes_,
                    .to_step = spacing * input_pixel_bytes_};
  for (std::int64_t strip = 0; strip < band.strips; ++strip) {
    for (std::int64_t across = 0; across < winograd_points; ++across) {
      pass.from[across] = input_lines_.at(scratch, point) +
                          (strip * input_pixels_ + across * spacing) * input_pixel_bytes_;
      pass.to[across] = input_tiles_.at(scratch, across) + strip * strip_rows_ * input_pixel_bytes_;
    }
    kernel.input(pass);
  }
  const auto tiles = [&](std::int64_t across) {
    return gemm.plain_rows(input_tiles_.at(scratch, across), band.strips * rounds * spacing,
                           input_pixel_bytes_);
  };
  if (filter_->keeps_taps()) {
    for (const Gemm::Panel& panel : band.panels) {
      filter_->transform_panel(band.memory.packed, panel, point, panel_.at(scratch, 0),
                               panel_.step);
      for (std::int64_t across = 0; across < winograd_points; ++across) {
        multiply_panel(band, tiles(across), panel, panel_.at(scratch, across), across,
                       output_tiles_.at(scratch, across));
      }
    }
  } else {
    for (std::int64_t across = 0; across < winograd_points; ++across) {
      GemmOutput output = sums_to(band, output_tiles_.at(scratch, across));
      if (fetches_lines_) output.upcoming = upcoming_for(band, point * winograd_points + across);
      gemm.multiply(tiles(across), band.memory.packed + filter_->matrix_at(point, across),
                    band.panels, output);
    }
  }
  // The lines have whole rounds, so the strips follow each other evenly.
  pass = {.width = band.columns,
          .rows = band.strips * rounds,
          .from_step = spacing * output_pixel_bytes_,
          .to_step = across_.round * output_pixel_bytes_};
  for (std::int64_t tile = 0; tile < spacing; ++tile) {
    const std::ptrdiff_t at = tile * output_pixel_bytes_ + band.first_column_bytes;
    for (std::int64_t across = 0; across < winograd_points; ++across)
      pass.from[across] = output_tiles_.at(scratch, across) + at;
    for (std::int64_t pixel = 0; pixel < kernel.outputs(); ++pixel)
      pass.to[pixel] =
          output_lines_.at(scratch, point) + pixel * spacing * output_pixel_bytes_ + at;
    kernel.output(pass);
  }
}

void WinogradProduct::transform_back(const Band& band) const {
  for_each_run(band, 0, down_.outputs - 1 - (down_.round - down_.spacing),
               [&](const StripRun& run) { transform_back(band, run); });
}

void WinogradProduct::transform_back(const Band& band, const StripRun& run) const {
  const Memory& memory = band.memory;
  const IndexRange pixels = pixels_of(band);
  WinogradFinish finish{.header = memory.packed + filter_->header_at() + band.first_column_bytes,
                        .header_row_bytes = filter_->header_row_bytes(),
                        .axes = filter_->is_transformed_across() ? 2 : 1,
                        .epilogue = epilogue_};
  if (!slopes_.empty()) finish.slopes = slopes_.data() + band.panels.front().first_column;
  WinogradPass pass{.width = band.columns,
                    .rows = pixels.count(),
                    .from_step = output_pixel_bytes_,
                    .to_step = y_step_};
  if (run.count > 1) {
    pass.rows = run.count;
    pass.from_step *= down_.spacing;
    pass.to_step *= down_.round;
  } else if (std::cmp_equal(y_step_, band.columns) &&
             band.columns % (4 * filter_->kernel().lanes) != 0 &&
             pixels.count() * y_step_ < finish.period) {
    // Whole pixels of bytes that would not fill their vectors run on as one row.
    finish.period = static_cast<std::uint32_t>(band.columns);
    pass.width *= static_cast<std::size_t>(std::exchange(pass.rows, 1));
  }
  for (std::int64_t point = 0; point < winograd_points; ++point) {
    pass.from[point] = output_lines_.at(memory.scratch, point) +
                       run.strip * output_pixels_ * output_pixel_bytes_ + band.first_column_bytes;
  }
  for (std::int64_t index = 0; index < filter_->kernel().outputs(); ++index) {
    const std::int64_t line = run.first_line + index * down_.spacing;
    if (line >= down_.outputs) break;
    const std::ptrdiff_t at = (line * geometry_.width.output + pixels.first) * y_step_ +
                              band.panels.front().first_column * stored_bytes_;
    pass.to[index] = memory.y + at;
    if (memory.residual != nullptr) finish.addends[index] = memory.residual + at;
  }
  filter_->kernel().last_output(pass, finish);
}

}  // namespace ranvier::cpu
