// A bin's mean is separable: its samples' weights are summed along each axis first, so each pixel
// is read once.

#include <algorithm>
#include <ranges>

#include "backends/cpu/kernels/roi_bin.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/work_split.h"
#include "ops/gather.h"
#include "ops/resample.h"

namespace ranvier::cpu {
namespace {

struct ImageAxis {
  std::int64_t extent;
  std::size_t stride;

  // In rising order, so `taps` needs room for `extent`.
  std::span<const BinTap> list_taps(const ops::RoiSide& side, std::int64_t bin,
                                    BinTap* taps) const {
    std::size_t count = 0;
    const auto add = [&](std::int64_t pixel, float weight) {
      const std::size_t offset = static_cast<std::size_t>(pixel) * stride;
      if (count == 0 || offset > taps[count - 1].offset) {
        taps[count++] = {offset, weight};
      } else {
        taps[count > 1 && offset < taps[count - 1].offset ? count - 2 : count - 1].weight += weight;
      }
    };
    const auto place_of = [&](int sample) {
      return side.place(bin, side.step < 0 ? side.samples - 1 - sample : sample);
    };
    const auto samples = std::views::iota(0, side.samples);
    const float weight = 1 / static_cast<float>(side.samples);
    // A search, since a box may be far larger than the image.
    for (auto at = std::ranges::partition_point(samples, [&](int s) { return place_of(s) < -1; });
         at != samples.end(); ++at) {
      const float place = place_of(*at);
      if (!(place >= -1 && place <= static_cast<float>(extent))) break;
      const float inside = std::clamp(place, 0.0F, static_cast<float>(extent - 1));
      const std::int64_t pixel = std::min(static_cast<std::int64_t>(inside), extent - 1);
      const float beyond = inside - static_cast<float>(pixel);
      add(pixel, weight * (1 - beyond));
      add(std::min(pixel + 1, extent - 1), weight * beyond);
    }
    return {taps, count};
  }

  // Of one bin, within the image.
  [[nodiscard]] double most_samples(const ops::RoiAlign& op) const {
    return static_cast<double>(op.samples > 0 ? op.samples : 2 * extent + 5);
  }
  // Of all bins.
  [[nodiscard]] double most_taps(const ops::RoiAlign& op, std::int64_t bins) const {
    const auto count = static_cast<double>(bins);
    const auto pixels = static_cast<double>(extent);
    return op.samples > 0 ? count * std::min(2 * most_samples(op), pixels) : pixels + 3 * count;
  }
};

struct RoiAlignStep {
  const RoiBinKernel* kernel;
  ops::RoiAlign op;
  std::int64_t images;
  ImageAxis down, across;
  bool has_wide_indices;
  Slot x, boxes, indices, y;

  struct Region {
    const float* image;
    ops::RoiSide rows, columns;
  };

  // Throws for a wrong index or box.
  [[nodiscard]] Region region(const StepContext& context, std::int64_t box) const {
    const float* const corners = context.at<float>(boxes) + 4 * box;
    const std::int64_t image =
        ops::resolve_index(has_wide_indices ? context.at<std::int64_t>(indices)[box]
                                            : context.at<std::int32_t>(indices)[box],
                           images, ops::NegativeIndices::refused);
    return {context.at<float>(x) + image * down.extent * down.stride,
            {op, corners[1], corners[3], op.rows},
            {op, corners[0], corners[2], op.columns}};
  }

  void align(const StepContext& context, std::int64_t box, BinTap* taps) const {
    const Region found = region(context, box);
    const std::size_t channels = across.stride;
    float* to = context.at<float>(y) + box * op.rows * op.columns * channels;
    for (std::int64_t row = 0; row < op.rows; ++row) {
      const std::span rows = down.list_taps(found.rows, row, taps);
      for (std::int64_t column = 0; column < op.columns; ++column, to += channels) {
        kernel->run(found.image, rows, across.list_taps(found.columns, column, taps + rows.size()),
                    channels, to);
      }
    }
  }
};

class RoiAlignOperator final : public CpuOperator {
 public:
  RoiAlignOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), node_(node), kernel_(lowering.kernels.best<RoiBinKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const ops::RoiAlign& op = *node_.op.as<ops::RoiAlign>();
    const Shape& x = builder.shape(inputs[0]);
    const Shape& y = builder.shape(outputs[0]);
    const ImageAxis down{x[1], static_cast<std::size_t>(x[2] * x[3])};
    const ImageAxis across{x[2], static_cast<std::size_t>(x[3])};
    const auto bins = static_cast<double>(y.elements(0, 3));
    // The reference loop can be stopped, since it counts its rounds.
    if (256 * bins * (down.most_samples(op) + across.most_samples(op)) +
            static_cast<double>(y[0] * y[3]) * down.most_taps(op, op.rows) *
                across.most_taps(op, op.columns) >
        static_cast<double>(builder.options().limits.operations)) {
      return builder.add_reference_step(node_, "the boxes may need very many samples");
    }
    const RoiAlignStep step{&kernel_,
                            op,
                            x[0],
                            down,
                            across,
                            builder.shapes()[inputs[2]].dtype() == DataType::int64,
                            builder.read(inputs[0]),
                            builder.read(inputs[1]),
                            builder.read(inputs[2]),
                            builder.write(outputs[0])};
    const int threads = builder.options().threads;
    const WorkSplit split(y[0], task_count(bins * static_cast<double>(100 + y[3]), threads));
    const std::size_t room = round_up(static_cast<std::size_t>(x[1] + x[2]), 8);
    builder.add_step(
        {kernel_.info.name()},
        [step, split, room, count = y[0],
         taps = builder.scratch(room * threads * sizeof(BinTap))](const StepContext& context) {
          // Only this thread may throw.
          for (std::int64_t box = 0; box < count; ++box)
            static_cast<void>(step.region(context, box));
          context.team.parallel_for(split.ranges(), [&](std::int64_t range, int thread) {
            for (std::int64_t box = split.begin(range); box < split.end(range); ++box)
              step.align(context, box, context.at<BinTap>(taps) + thread * room);
          });
        });
  }

 private:
  const Node& node_;
  const RoiBinKernel& kernel_;
};

}  // namespace

Lowered lower_roi_align(const Node& node, Lowering& lowering) {
  if (node.op.as<ops::RoiAlign>()->takes_max) return Unsupported{"the tuned step takes means"};
  return std::make_unique<RoiAlignOperator>(node, lowering);
}

}  // namespace ranvier::cpu
