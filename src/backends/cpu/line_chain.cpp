#include "backends/cpu/line_chain.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/chain_step.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

// How many links are weighed before the first chain of them is ended.
constexpr std::size_t horizon = 2 * ChainLayout::longest;

// The lines of wide images may overflow the second cache. The last one is still much quicker than
// memory, through which the whole images would go.
std::optional<ChainLayout> layout_of(const PlanBuilder& builder, std::span<const ChainLink> links) {
  const CompileOptions& options = builder.options();
  if (auto layout = ChainLayout::within(options.cache_bytes, links)) return layout;
  const auto is_streamed = [&](const ChainLink& link) {
    return link.image_bytes() > 2 * options.streamed_bytes;
  };
  if (!std::ranges::all_of(links.first(links.size() - 1), is_streamed)) return std::nullopt;
  return links.size() > 1 ? ChainLayout::within(options.streamed_bytes, links) : std::nullopt;
}

bool fits(const PlanBuilder& builder, std::span<const ChainLink> links) {
  return layout_of(builder, links).has_value();
}

// Of the output of `op`.
std::size_t bytes_for_each_thread(const PlanBuilder& builder, const host::HostOperator& op) {
  return builder.shapes()[op.outputs[0]].bytes() /
         static_cast<std::size_t>(builder.options().threads);
}

bool would_leave_cache(const PlanBuilder& builder, const host::HostOperator& op) {
  return bytes_for_each_thread(builder, op) > builder.options().cache_bytes / 4;
}

// The operator that could carry a chain on after `op`, if the tensor between them is large. Threads
// gain from smaller ones too, since they need not wait for each other within a chain.
const host::HostOperator* worthy_successor(const PlanBuilder& builder,
                                           const host::HostOperator& op) {
  const host::HostOperator* next = builder.sole_successor(op);
  if (next == nullptr || builder.shape(next->outputs[0]).elements() == 0) return nullptr;
  constexpr std::size_t least_share = 4096;
  const bool is_shared =
      builder.options().threads > 1 && bytes_for_each_thread(builder, op) >= least_share;
  return is_shared || would_leave_cache(builder, op) ? next : nullptr;
}

// Fails where no chain could hold `op` together with the link before it.
bool try_add_link(PlanBuilder& builder, std::vector<ChainLink>& links,
                  const host::HostOperator& op) {
  const auto* by_lines = dynamic_cast<const LineOperator*>(&op);
  std::optional<LineStage> stage =
      by_lines != nullptr ? by_lines->line_stage(builder) : std::nullopt;
  if (!stage) return false;
  // Where two threads' bands meet, both compute the lines that such a window shares.
  if (!links.empty() && stage->height.taps > 1 &&
      !would_leave_cache(builder, *links.back().stage.last)) {
    return false;
  }
  const Operand& output = builder.shapes()[stage->last->outputs[0]];
  links.push_back({std::move(*stage), output.shape[2],
                   byte_size(output.dtype(), {output.shape[2], output.shape[3]})});
  if (fits(builder, std::span(links).last(std::min<std::size_t>(links.size(), 2)))) return true;
  links.pop_back();
  return false;
}

bool try_append(PlanBuilder& builder, std::vector<ChainLink>& links,
                const host::HostOperator& next) {
  ChainLink& link = links.back();
  const ValueId image = link.stage.last->outputs[0];
  if (std::ranges::count(next.inputs, image) != 1) return false;
  const auto* elementwise = dynamic_cast<const InPlaceOperator*>(&next);
  if (elementwise == nullptr) {
    return next.inputs[0] == image && links.size() < horizon && try_add_link(builder, links, next);
  }
  if (builder.shape(next.outputs[0]) != builder.shape(image)) return false;
  std::optional<InPlaceStage> stage = elementwise->in_place_stage(builder, image);
  if (!stage) return false;
  if (stage->run) link.reworks.push_back(std::move(*stage));
  link.stage.last = &next;
  return true;
}

// From `first` on, as long as each could be in a chain with the next.
std::vector<ChainLink> links_ahead(PlanBuilder& builder, const host::HostOperator& first) {
  std::vector<ChainLink> links;
  if (worthy_successor(builder, first) == nullptr || !try_add_link(builder, links, first))
    return links;
  while (const host::HostOperator* next = worthy_successor(builder, *links.back().stage.last)) {
    if (!try_append(builder, links, *next)) break;
  }
  return links;
}

// The length of the first chain, if `links` are cut into chains with the fewest bytes between them.
// The longest one that fits would often end on the widest image, such as a block's expansion.
std::size_t first_cut(const PlanBuilder& builder, std::span<const ChainLink> links) {
  if (fits(builder, links)) return links.size();
  std::array<std::size_t, horizon + 1> least_bytes{};  // That the links from each one on write.
  std::size_t best_end = 0;
  for (std::size_t begin = links.size(); begin-- > 0;) {
    least_bytes[begin] = std::numeric_limits<std::size_t>::max();
    for (std::size_t end = links.size(); end > begin; --end) {
      const std::size_t bytes = links[end - 1].image_bytes() + least_bytes[end];
      if (bytes >= least_bytes[begin]) continue;
      if (end > begin + 1 && !fits(builder, links.subspan(begin, end - begin))) continue;
      least_bytes[begin] = bytes;
      best_end = end;
    }
  }
  return best_end;
}

// Where two bands meet, both compute the lines that they share, so there is one for each thread.
// They are of whole steps, unless that leaves a thread with much more than its share.
WorkSplit split_lines(std::int64_t lines, std::int64_t bands, std::int64_t step_lines) {
  const WorkSplit whole_steps(lines, bands, step_lines);
  const std::int64_t excess = whole_steps.longest() * whole_steps.ranges() - lines;
  return excess > lines / 20 ? WorkSplit(lines, whole_steps.ranges()) : whole_steps;
}

}  // namespace

bool try_plan_chain(PlanBuilder& builder, const host::HostOperator& first) {
  std::vector<ChainLink> links = links_ahead(builder, first);
  if (links.empty()) return false;
  links.erase(links.begin() + static_cast<std::ptrdiff_t>(first_cut(builder, links)), links.end());
  return (links.size() > 1 || !links[0].reworks.empty()) &&
         try_plan_links(builder, first, std::move(links));
}

bool try_plan_links(PlanBuilder& builder, const host::HostOperator& first,
                    std::vector<ChainLink> links) {
  const auto layout = layout_of(builder, links);
  if (!layout) return false;
  const host::HostOperator& last = *links.back().stage.last;
  const int threads = builder.options().threads;
  const Operand& input = builder.shapes()[first.inputs[0]];
  const std::int64_t images = input.shape[0];
  const WorkSplit bands = split_lines(links.back().stage.height.output,
                                      divide_up<std::int64_t>(threads, images), layout->step_lines);
  if (images * bands.ranges() < threads) return false;

  const std::size_t streamed = builder.options().streamed_bytes;
  const auto chain = std::make_shared<ChainStep>(
      std::move(links), *layout, input.bytes() / static_cast<std::size_t>(images),
      Streams{input.bytes() > streamed, builder.shapes()[last.outputs[0]].bytes() > streamed});
  const std::size_t thread_bytes = layout->thread_bytes;
  builder.take_over_through(last);
  const Slot x = builder.read(first.inputs[0]);
  const Slot y = builder.write(last.outputs[0]);
  const Slot scratch = builder.scratch(thread_bytes * static_cast<std::size_t>(threads));
  builder.add_step(chain->cost(), [=](const StepContext& context) {
    context.team.parallel_for(images * bands.ranges(), [&](std::int64_t task, int thread) {
      const std::int64_t band = task % bands.ranges();
      chain->run(context, context.at(x), context.at(y), task / bands.ranges(),
                 {bands.begin(band), bands.end(band)},
                 context.at(scratch) + static_cast<std::size_t>(thread) * thread_bytes);
    });
  });
  return true;
}

}  // namespace ranvier::cpu
