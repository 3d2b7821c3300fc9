// A channel that leads clearly at all four corners of a cell of the input leads at every point
// between them. Most cells of a segmentation are so, and only the others are resized and ranked.

#include "backends/cpu/operators/ranked_resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

constexpr std::int32_t no_leader = -1;

// The channel whose lead no rounding of a blend can undo. `sign` is -1 where the smallest wins.
template <class Score>
std::int32_t clear_leader(const Score* scores, std::ptrdiff_t channels, std::uint8_t flip,
                          float sign) {
  const auto score = [&](std::ptrdiff_t channel) {
    if constexpr (std::is_same_v<Score, float>) {
      return sign * scores[channel];
    } else {
      return sign * static_cast<float>(scores[channel] ^ flip);
    }
  };
  std::int32_t leader = 0;
  float best = score(0);
  float second = std::numeric_limits<float>::lowest();
  float spoiled = best * 0;  // NaN if some score is not finite.
  for (std::int32_t channel = 1; channel < channels; ++channel) {
    const float next = score(channel);
    leader = next > best ? channel : leader;
    second = std::max(second, std::min(best, next));
    best = std::max(best, next);
    spoiled += next * 0;
  }
  // Bytes are rounded to whole steps, and floats err by a few of their last places.
  constexpr float least_lead = std::is_same_v<Score, float> ? 0x1p-100F : 1;
  const float lead = least_lead + (std::abs(best) + std::abs(second)) * 0x1p-18F;
  return best - second > lead + spoiled ? leader : no_leader;
}

// At an image's edge, a sample may lie beyond its two pixels.
bool lies_between(BilinearFraction fraction) {
  return fraction.real >= 0 && fraction.real <= 1 && fraction.fixed >= 0 &&
         fraction.fixed <= 1 << BilinearKernel::fixed_bits;
}

class RankedResize {
 public:
  RankedResize(PlanBuilder& builder, BilinearStep resize, const ArgReduceOperator& ranker)
      : resize_(std::move(resize)),
        ranker_(ranker),
        index_bytes_(size_of(builder.shapes()[ranker.outputs[0]].dtype())),
        channels_(static_cast<std::size_t>(resize_.common.channels)),
        line_elements_(static_cast<std::size_t>(resize_.common.input_elements)) {
    const std::size_t columns = resize_.across.size();
    const auto input_pixels = static_cast<std::size_t>(resize_.image_elements) / channels_;
    constexpr std::size_t least_cell = 16;  // Of outputs, to repay the search for leaders.
    seeks_leaders_ = columns * resize_.down.size() / least_cell >= input_pixels;
    score_bytes_ = round_up(columns * channels_ * static_cast<std::size_t>(resize_.element_bytes),
                            buffer_alignment);
    thread_bytes_ =
        round_up(score_bytes_ + columns * (sizeof(BilinearColumn) + sizeof(std::size_t)) +
                     (columns + line_elements_) * sizeof(std::int32_t),
                 buffer_alignment);
    scratch_ = builder.scratch(thread_bytes_ * static_cast<std::size_t>(builder.options().threads));
  }

  void operator()(const StepContext& context) const {
    context.team.parallel_for(resize_.split.ranges(), [&](std::int64_t range, int thread) {
      run_rows(context, resize_.split.begin(range), resize_.split.end(range), thread);
    });
  }

 private:
  // A thread's memory. The open columns are those whose cell has no leader.
  struct Workspace {
    std::byte* scores;
    BilinearColumn* open_columns;
    std::size_t* open_places;
    std::int32_t* open_results;
    std::int32_t* leaders;  // In both of a row's lines, at each input pixel's first element.
  };

  [[nodiscard]] Workspace workspace(const StepContext& context, int thread) const {
    const std::size_t columns = resize_.across.size();
    Workspace work{};
    work.scores = context.at(scratch_) + thread_bytes_ * static_cast<std::size_t>(thread);
    work.open_columns = reinterpret_cast<BilinearColumn*>(work.scores + score_bytes_);
    work.open_places = reinterpret_cast<std::size_t*>(work.open_columns + columns);
    work.open_results = reinterpret_cast<std::int32_t*>(work.open_places + columns);
    work.leaders = work.open_results + columns;
    return work;
  }

  void run_rows(const StepContext& context, std::int64_t first, std::int64_t end,
                int thread) const {
    const Workspace work = workspace(context, thread);
    const std::size_t columns = resize_.across.size();
    const std::size_t row_bytes = columns * index_bytes_;
    std::pair<const std::byte*, const std::byte*> settled_lines{};  // Those of the row above.
    std::size_t open = columns;
    for (std::int64_t index = first; index < end; ++index) {
      BilinearRow row = resize_.row_at(context, index, thread);
      row.y = work.scores;
      std::byte* const y = context.at(resize_.y) + static_cast<std::size_t>(index) * row_bytes;
      if (!seeks_leaders_ || !lies_between(row.down)) {
        settled_lines = {};
        open = columns;
      } else if (settled_lines != std::pair(row.top, row.bottom)) {
        settled_lines = {row.top, row.bottom};
        open = settle(row, work, y);
      } else if (open != columns) {
        std::memcpy(y, y - row_bytes, row_bytes);
      }
      if (open == columns) {
        rank(row, {y, index_bytes_});
      } else if (open != 0) {
        row.columns = work.open_columns;
        row.column_count = static_cast<std::ptrdiff_t>(open);
        rank(row, {reinterpret_cast<std::byte*>(work.open_results)});
        for (std::size_t at = 0; at < open; ++at)
          write(y, work.open_places[at], work.open_results[at]);
      }
    }
  }

  // Writes the leaders of the cells between the row's lines, and lists and counts the open columns.
  std::size_t settle(const BilinearRow& row, const Workspace& work, std::byte* y) const {
    for (std::size_t column = 0; column < line_elements_; column += channels_) {
      const std::int32_t above = leader_at(row.top, column);
      const bool is_shared = above != no_leader && above == leader_at(row.bottom, column);
      work.leaders[column] = is_shared ? above : no_leader;
    }
    std::size_t open = 0;
    for (std::size_t place = 0; const BilinearColumn& column : resize_.across) {
      const std::int32_t leader = work.leaders[column.left];
      if (leader != no_leader && leader == work.leaders[column.right] &&
          lies_between(column.fraction)) {
        write(y, place++, leader);
      } else {
        work.open_columns[open] = column;
        work.open_places[open++] = place++;
      }
    }
    return open;
  }

  [[nodiscard]] std::int32_t leader_at(const std::byte* line, std::size_t column) const {
    const float sign = ranker_.rule().prefers_small ? -1 : 1;
    const auto find = [&]<class Score>(Score) {
      return clear_leader(reinterpret_cast<const Score*>(line) + column, resize_.common.channels,
                          resize_.common.input_flip, sign);
    };
    return resize_.element_bytes == 1 ? find(std::uint8_t{}) : find(float{});
  }

  void rank(const BilinearRow& row, IndexArray to) const {
    resize_.resize_row(row);
    ranker_.kernel.best_of_rows(
        {row.y, row.y + score_bytes_, static_cast<std::size_t>(row.column_count), channels_,
         channels_, ranker_.rule()},
        to);
  }

  void write(std::byte* y, std::size_t place, std::int32_t channel) const {
    if (index_bytes_ == sizeof(std::int64_t)) {
      reinterpret_cast<std::int64_t*>(y)[place] = channel;
    } else {
      reinterpret_cast<std::int32_t*>(y)[place] = channel;
    }
  }

  BilinearStep resize_;
  const ArgReduceOperator& ranker_;
  std::size_t index_bytes_;
  std::size_t channels_;
  std::size_t line_elements_;
  bool seeks_leaders_;
  std::size_t score_bytes_;
  std::size_t thread_bytes_;
  Slot scratch_;
};

}  // namespace

void add_ranked_resize(PlanBuilder& builder, std::string_view kernel, BilinearStep resize,
                       const ArgReduceOperator& ranker) {
  builder.add_step({kernel}, RankedResize(builder, std::move(resize), ranker));
}

}  // namespace ranvier::cpu
