#include "backends/cpu/chain_step.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "backends/cpu/lines_read.h"
#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

// Whether every stage would get whole tiles, and enough pixels to be worth a call.
bool is_good_step(std::span<const ChainLink> links, std::int64_t lines, std::int64_t least_pixels) {
  if (lines * links.back().line_pixels < least_pixels) return false;
  for (const ChainLink& link : std::views::reverse(links)) {
    const LineStage& stage = link.stage;
    if (lines % stage.tile_lines != 0) return false;
    lines = std::min(lines * stage.height.stride, stage.height.input * stage.tile_lines);
  }
  return true;
}

void run_link(const StepContext& context, const ChainLink& link, std::int64_t image,
              LineTask& task) {
  task.offset_in_output = link.offset_of(image, task.first_line);
  link.stage.run(context, task);
  const auto bytes = static_cast<std::size_t>(task.end_line - task.first_line) * link.line_bytes;
  for (const InPlaceStage& rework : link.reworks) {
    rework.run(context, task.y, task.offset_in_output, bytes);
  }
}

void fill_buffer(const StepContext& context, const ChainLink& link, std::int64_t image,
                 LineTask task, IndexRange fresh, const LineRing& ring) {
  const std::int64_t wrap = ring.first + ring.capacity;
  const Upcoming upcoming = task.upcoming;
  for (task.first_line = fresh.first; task.first_line < fresh.end;
       task.first_line = task.end_line) {
    task.end_line = task.first_line < wrap ? std::min(wrap, fresh.end) : fresh.end;
    task.y = task.scratch + (ring.line(task.first_line, link.line_bytes) - task.scratch);
    task.upcoming =
        upcoming.share(task.first_line - fresh.first, task.end_line - fresh.first, fresh.count());
    run_link(context, link, image, task);
  }
}

}  // namespace

ChainLayout::ChainLayout(std::span<const ChainLink> links, std::int64_t least_pixels) {
  while (step_lines < links.back().stage.height.output &&
         !is_good_step(links, step_lines, least_pixels))
    ++step_lines;
  for (const ChainLink& link : links) {
    thread_bytes = std::max(thread_bytes, link.stage.scratch_bytes);
    working_set += link.stage.weight_bytes;
  }
  std::int64_t lines = step_lines;
  for (std::size_t index = links.size() - 1; index > 0; --index) {
    const ops::SlidingAxis& reader = links[index].stage.height;
    lines = std::min(reader.span(lines), reader.input);
    buffers[index - 1] = {lines, thread_bytes};
    thread_bytes +=
        round_up(static_cast<std::size_t>(lines) * links[index - 1].line_bytes, buffer_alignment);
  }
  working_set += thread_bytes;
}

std::optional<ChainLayout> ChainLayout::within(std::size_t cache_bytes,
                                               std::span<const ChainLink> links) {
  if (links.size() > longest) return std::nullopt;
  for (const std::int64_t least_pixels : {96, 48}) {
    const ChainLayout layout(links, least_pixels);
    if (layout.working_set <= cache_bytes * 5 / 8) return layout;
  }
  return std::nullopt;
}

ChainStep::ChainStep(std::vector<ChainLink> links, const ChainLayout& layout,
                     std::size_t input_bytes, Streams streams)
    : links_(std::move(links)), layout_(layout), input_bytes_(input_bytes), streams_(streams) {
  const auto longest = std::ranges::max_element(
      links_, {}, [](const ChainLink& link) { return link.stage.fetches; });
  if (streams_.input && longest->stage.fetches >= input_bytes / 2) {
    fetcher_ = static_cast<std::size_t>(longest - links_.begin());
    streams_.input = false;
  }
}

// What the first link will read anew, if it goes on for as many lines as its last `lines`.
Upcoming ChainStep::input_after(const std::byte* image, IndexRange lines) const {
  const ops::SlidingAxis& height = links_[0].stage.height;
  return read_anew(image, static_cast<std::int64_t>(input_bytes_) / height.input, height,
                   {lines.end, std::min(lines.end + lines.count(), height.output)});
}

host::StepCost ChainStep::cost() {
  host::StepCost total;
  for (const ChainLink& link : links_) {
    name_ += (name_.empty() ? "" : " + ") + std::string(link.stage.cost.kernel);
    for (const InPlaceStage& rework : link.reworks) name_ += " + " + std::string(rework.kernel);
    total.multiply_adds += link.stage.cost.multiply_adds;
    total.extra_bytes += link.stage.cost.extra_bytes;
  }
  total.kernel = name_;
  return total;
}

void ChainStep::run(const StepContext& context, const std::byte* x, std::byte* y,
                    std::int64_t image, IndexRange lines, std::byte* scratch) const {
  const std::size_t last = links_.size() - 1;
  std::array<std::int64_t, ChainLayout::longest>
      done{};  // The end of what each stage has computed.
  std::array<std::int64_t, ChainLayout::longest> held{};  // The first line in each stage's buffer.
  for (std::int64_t line = lines.first; line < lines.end; line += layout_.step_lines) {
    std::array<IndexRange, ChainLayout::longest> fresh;
    fresh[last] = {line, std::min(line + layout_.step_lines, lines.end)};
    for (std::size_t index = last; index > 0; --index) {
      const IndexRange read = lines_read(links_[index].stage.height, fresh[index]);
      fresh[index - 1] = {std::max(read.first, done[index - 1]), read.end};
      done[index - 1] = std::max(read.end, done[index - 1]);
    }
    LineTask task{
        .x = {x + static_cast<std::size_t>(image) * input_bytes_, 0, links_[0].stage.height.input},
        .scratch = scratch};
    // The first step fetches the weights.
    const Upcoming upcoming =
        fetcher_ && line > lines.first ? input_after(task.x.data, fresh[0]) : Upcoming{};
    const auto give_fetching = [&](std::size_t index) {
      task.upcoming = fetcher_ == index ? upcoming : Upcoming{};
      task.streams = {streams_.input && index == 0, streams_.output && index == last};
    };
    for (std::size_t index = 0; index < last; ++index) {
      give_fetching(index);
      const LineRing ring = make_room(index, scratch, held[index], fresh[index], fresh[index + 1]);
      fill_buffer(context, links_[index], image, task, fresh[index], ring);
      held[index] = ring.first;
      task.x = ring;
    }
    give_fetching(last);
    task.first_line = line;
    task.end_line = fresh[last].end;
    task.y = y + links_[last].offset_of(image, line);
    run_link(context, links_[last], image, task);
  }
}

// Where a stage's lines will be, once it has added its `fresh` ones, for the next stage's `next`
// lines. Its buffer began with line `held`.
LineRing ChainStep::make_room(std::size_t index, std::byte* scratch, std::int64_t held,
                              IndexRange fresh, IndexRange next) const {
  const ChainLink& link = links_[index];
  const auto [capacity, offset] = layout_.buffers[index];
  const LineStage& reader = links_[index + 1].stage;
  std::byte* const buffer = scratch + offset;
  const IndexRange read = lines_read(reader.height, next);
  if (read.first == read.end) return {buffer, held, capacity};
  if (reader.input == LineStage::Input::ring) {
    return {buffer, read.first - read.first % capacity, capacity};
  }
  if (read.first < fresh.first && read.first != held) {
    std::memmove(buffer, buffer + static_cast<std::size_t>(read.first - held) * link.line_bytes,
                 static_cast<std::size_t>(fresh.first - read.first) * link.line_bytes);
  }
  return {buffer, read.first, capacity};
}

}  // namespace ranvier::cpu
