#include "backends/cpu/line_chain.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

constexpr std::size_t longest_chain = 8;

struct LineRange {
  std::int64_t first = 0;
  std::int64_t end = 0;
};

// The lines of its input that a stage reads for `outputs`.
LineRange lines_read(const ops::SlidingAxis& height, LineRange outputs) {
  if (outputs.first >= outputs.end) return {};
  const std::int64_t first = height.source(outputs.first, 0);
  return {
      std::clamp<std::int64_t>(first, 0, height.input),
      std::clamp<std::int64_t>(first + height.span(outputs.end - outputs.first), 0, height.input)};
}

class LineChain {
 public:
  LineChain(const PlanBuilder& builder, const host::HostOperator& first, LineStage stage)
      : input_bytes_(builder.shapes()[first.inputs[0]].bytes() /
                     static_cast<std::size_t>(builder.shape(first.inputs[0])[0])) {
    push(builder, std::move(stage));
  }

  void push(const PlanBuilder& builder, LineStage stage) {
    const Operand& output = builder.shapes()[stage.last->outputs[0]];
    links_.push_back({std::move(stage), output.shape[2],
                      byte_size(output.dtype(), {output.shape[2], output.shape[3]})});
    lay_out();
  }

  void append(InPlaceStage stage, const host::HostOperator& op) {
    if (stage.run) links_.back().reworks.push_back(std::move(stage));
    links_.back().stage.last = &op;
  }

  void pop() {
    links_.pop_back();
    lay_out();
  }

  [[nodiscard]] std::size_t size() const { return links_.size(); }
  [[nodiscard]] bool joins_operators() const { return size() > 1 || !links_[0].reworks.empty(); }
  [[nodiscard]] const LineStage& back() const { return links_.back().stage; }
  [[nodiscard]] std::int64_t step_lines() const { return step_lines_; }
  [[nodiscard]] std::size_t thread_bytes() const { return thread_bytes_; }

  [[nodiscard]] std::size_t working_set() const {
    std::size_t bytes = thread_bytes_;
    for (const Link& link : links_) bytes += link.stage.weight_bytes;
    return bytes;
  }

  /// The result refers to this object for its name.
  host::StepCost cost() {
    host::StepCost total;
    for (const Link& link : links_) {
      name_ += (name_.empty() ? "" : " + ") + std::string(link.stage.cost.kernel);
      for (const InPlaceStage& rework : link.reworks) name_ += " + " + std::string(rework.kernel);
      total.multiply_adds += link.stage.cost.multiply_adds;
      total.extra_bytes += link.stage.cost.extra_bytes;
    }
    total.kernel = name_;
    return total;
  }

  /// Computes some lines of the last stage for image number `image` of the tensors `x` and `y`.
  void run(const StepContext& context, const std::byte* x, std::byte* y, std::int64_t image,
           LineRange lines, std::byte* scratch) const {
    const std::size_t last = links_.size() - 1;
    std::array<std::int64_t, longest_chain> done{};  // The end of what each stage has computed.
    std::array<std::int64_t, longest_chain> held{};  // The first line in each stage's buffer.
    for (std::int64_t line = lines.first; line < lines.end; line += step_lines_) {
      std::array<LineRange, longest_chain> fresh;
      fresh[last] = {line, std::min(line + step_lines_, lines.end)};
      for (std::size_t index = last; index > 0; --index) {
        const LineRange read = lines_read(links_[index].stage.height, fresh[index]);
        fresh[index - 1] = {std::max(read.first, done[index - 1]), read.end};
        done[index - 1] = std::max(read.end, done[index - 1]);
      }
      LineTask task{.x = {x + static_cast<std::size_t>(image) * input_bytes_, 0,
                          links_[0].stage.height.input},
                    .scratch = scratch};
      for (std::size_t index = 0; index < last; ++index) {
        const LineRing ring =
            make_room(index, scratch, held[index], fresh[index], fresh[index + 1]);
        fill_buffer(context, links_[index], image, task, fresh[index], ring);
        held[index] = ring.first;
        task.x = ring;
      }
      task.first_line = line;
      task.end_line = fresh[last].end;
      task.y = y + links_[last].offset_of(image, line);
      links_[last].run(context, image, task);
    }
  }

 private:
  // A stage, what reworks its output, and the buffer for that.
  struct Link {
    [[nodiscard]] std::size_t offset_of(std::int64_t image, std::int64_t line) const {
      return static_cast<std::size_t>(image * stage.height.output + line) * line_bytes;
    }

    void run(const StepContext& context, std::int64_t image, LineTask& task) const {
      task.offset_in_output = offset_of(image, task.first_line);
      stage.run(context, task);
      const auto bytes = static_cast<std::size_t>(task.end_line - task.first_line) * line_bytes;
      for (const InPlaceStage& rework : reworks) {
        rework.run(context, task.y, task.offset_in_output, bytes);
      }
    }

    LineStage stage;
    std::int64_t line_pixels;
    std::size_t line_bytes;
    std::vector<InPlaceStage> reworks{};
    std::int64_t capacity = 0;
    std::size_t offset = 0;
  };

  // Where a stage's lines will be, once it has added its `fresh` ones, for the next stage's `next`
  // lines. Its buffer began with line `held`.
  LineRing make_room(std::size_t index, std::byte* scratch, std::int64_t held, LineRange fresh,
                     LineRange next) const {
    const Link& link = links_[index];
    const LineStage& reader = links_[index + 1].stage;
    std::byte* const buffer = scratch + link.offset;
    const LineRange read = lines_read(reader.height, next);
    if (read.first == read.end) return {buffer, held, link.capacity};
    if (reader.input == LineStage::Input::ring) {
      return {buffer, read.first - read.first % link.capacity, link.capacity};
    }
    if (read.first < fresh.first && read.first != held) {
      std::memmove(buffer, buffer + static_cast<std::size_t>(read.first - held) * link.line_bytes,
                   static_cast<std::size_t>(fresh.first - read.first) * link.line_bytes);
    }
    return {buffer, read.first, link.capacity};
  }

  static void fill_buffer(const StepContext& context, const Link& link, std::int64_t image,
                          LineTask task, LineRange fresh, const LineRing& ring) {
    const std::int64_t wrap = ring.first + link.capacity;
    for (task.first_line = fresh.first; task.first_line < fresh.end;
         task.first_line = task.end_line) {
      task.end_line = task.first_line < wrap ? std::min(wrap, fresh.end) : fresh.end;
      task.y = task.scratch + (ring.line(task.first_line, link.line_bytes) - task.scratch);
      link.run(context, image, task);
    }
  }

  // Whether every stage would get whole tiles, and enough pixels to be worth a call.
  [[nodiscard]] bool is_good_step(std::int64_t lines) const {
    constexpr std::int64_t least_pixels = 96;
    if (lines * links_.back().line_pixels < least_pixels) return false;
    for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
      if (lines % link->stage.tile_lines != 0) return false;
      lines = std::min(lines * link->stage.height.stride,
                       link->stage.height.input * link->stage.tile_lines);
    }
    return true;
  }

  void lay_out() {
    const std::int64_t height = back().height.output;
    for (step_lines_ = 1; step_lines_ < height && !is_good_step(step_lines_);) ++step_lines_;
    thread_bytes_ = 0;
    for (const Link& link : links_)
      thread_bytes_ = std::max(thread_bytes_, link.stage.scratch_bytes);
    std::int64_t lines = step_lines_;
    for (std::size_t index = links_.size() - 1; index > 0; --index) {
      const ops::SlidingAxis& reader = links_[index].stage.height;
      Link& link = links_[index - 1];
      link.capacity = lines = std::min(reader.span(lines), reader.input);
      link.offset = thread_bytes_;
      thread_bytes_ +=
          round_up(static_cast<std::size_t>(lines) * link.line_bytes, buffer_alignment);
    }
  }

  std::vector<Link> links_;
  std::size_t input_bytes_;  // Of one image.
  std::int64_t step_lines_ = 1;
  std::size_t thread_bytes_ = 0;  // The stages' scratch, then the buffers.
  std::string name_;
};

// The operator that could carry a chain on after `op`, if the tensor between them is large.
const host::HostOperator* worthy_successor(const PlanBuilder& builder,
                                           const host::HostOperator& op) {
  const host::HostOperator* next = builder.sole_successor(op);
  if (next == nullptr || builder.shape(next->outputs[0]).elements() == 0) return nullptr;
  const CompileOptions& options = builder.options();
  const std::size_t share =
      builder.shapes()[op.outputs[0]].bytes() / static_cast<std::size_t>(options.threads);
  return share > options.cache_bytes / 4 ? next : nullptr;
}

bool try_append(PlanBuilder& builder, LineChain& chain, const host::HostOperator& next) {
  const ValueId image = chain.back().last->outputs[0];
  if (std::ranges::count(next.inputs, image) != 1) return false;
  if (const auto* elementwise = dynamic_cast<const InPlaceOperator*>(&next)) {
    if (builder.shape(next.outputs[0]) != builder.shape(image)) return false;
    std::optional<InPlaceStage> stage = elementwise->in_place_stage(builder, image);
    if (stage) chain.append(std::move(*stage), next);
    return stage.has_value();
  }
  const auto* by_lines = dynamic_cast<const LineOperator*>(&next);
  if (by_lines == nullptr || next.inputs[0] != image || chain.size() == longest_chain) return false;
  std::optional<LineStage> stage = by_lines->line_stage(builder);
  if (!stage) return false;
  chain.push(builder, std::move(*stage));
  const bool fits = chain.working_set() <= builder.options().cache_bytes * 5 / 8;
  if (!fits) chain.pop();
  return fits;
}

std::shared_ptr<LineChain> find_chain(PlanBuilder& builder, const host::HostOperator& first) {
  if (worthy_successor(builder, first) == nullptr) return nullptr;
  std::optional<LineStage> stage = dynamic_cast<const LineOperator&>(first).line_stage(builder);
  if (!stage) return nullptr;
  auto chain = std::make_shared<LineChain>(builder, first, std::move(*stage));
  while (const host::HostOperator* next = worthy_successor(builder, *chain->back().last)) {
    if (!try_append(builder, *chain, *next)) break;
  }
  // Each step of a chain reads all of its weights.
  const bool fits = chain->working_set() <= builder.options().cache_bytes * 5 / 8;
  return chain->joins_operators() && fits ? chain : nullptr;
}

}  // namespace

bool try_plan_chain(PlanBuilder& builder, const host::HostOperator& first) {
  const std::shared_ptr<LineChain> chain = find_chain(builder, first);
  if (!chain) return false;
  const host::HostOperator& last = *chain->back().last;
  const int threads = builder.options().threads;
  const std::int64_t images = builder.shape(first.inputs[0])[0];
  // Where two bands meet, both compute the lines that they share, so there is one for each thread.
  const WorkSplit bands(chain->back().height.output, divide_up<std::int64_t>(threads, images),
                        chain->step_lines());
  if (images * bands.ranges() < threads) return false;

  builder.take_over_through(last);
  const Slot x = builder.read(first.inputs[0]);
  const Slot y = builder.write(last.outputs[0]);
  const Slot scratch = builder.scratch(chain->thread_bytes() * static_cast<std::size_t>(threads));
  builder.add_step(chain->cost(), [=](const StepContext& context) {
    context.team.parallel_for(images * bands.ranges(), [&](std::int64_t task, int thread) {
      const std::int64_t band = task % bands.ranges();
      chain->run(context, context.at(x), context.at(y), task / bands.ranges(),
                 {bands.begin(band), bands.end(band)},
                 context.at(scratch) + static_cast<std::size_t>(thread) * chain->thread_bytes());
    });
  });
  return true;
}

}  // namespace ranvier::cpu
