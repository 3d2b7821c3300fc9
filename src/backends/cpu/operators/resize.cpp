#include "ops/resize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "backends/cpu/operators/enlarging_resize.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/ranked_resize.h"
#include "backends/cpu/operators/split_step.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/work_split.h"
#include "ops/resample.h"
#include "ops/transpose.h"

namespace ranvier::cpu {
namespace {

static_assert(BilinearKernel::fixed_bits == ops::Resize::fixed_bits);

// One or two neighbouring axes get their new extents, with the tensors seen as images.
struct ImagePass {
  Shape x;
  Shape y;
  std::array<std::optional<std::size_t>, 2> axes;  // Of the tensor, as the height and the width.
  Slot from;
  Slot to{};  // The last pass asks for its own.
  bool is_last = true;
};

// Serves `Resize`, and `Resample` on any axes.
class ImageOperator : public CpuOperator {
 public:
  ImageOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        node_(node),
        resize_(node.op.as<ops::Resize>()),
        resample_(node.op.as<ops::Resample>()),
        copier_(lowering.kernels.best<CopyKernel>()),
        reader_(lowering.fusable_reader(outputs[0])) {}

  void plan(PlanBuilder& builder) const final {
    Shape shape = builder.shape(inputs[0]);
    const Shape& last = builder.shape(outputs[0]);
    const DataType dtype = builder.shapes()[inputs[0]].dtype();
    Slot from = builder.read(inputs[0]);
    std::vector<std::size_t> changed;
    for (std::size_t axis = 0; resample_ != nullptr && axis < shape.rank(); ++axis) {
      if (!resample_->samples(builder.shapes().operands(node_), axis).empty())
        changed.push_back(axis);
    }
    if (shape.rank() == 4 &&
        std::ranges::all_of(changed, [](auto at) { return at == 1 || at == 2; })) {
      if (!try_plan_planes(builder, from)) plan_pass(builder, {shape, last, {1, 2}, from});
      return;
    }
    if (changed.empty()) return builder.view(outputs[0], inputs[0]);
    // Shrinking first keeps every pass within the size of the input or the output.
    std::ranges::stable_partition(changed, [&](auto at) { return last[at] < shape[at]; });
    for (std::span rest(changed); !rest.empty();) {
      const bool has_pair = rest.size() % 2 == 0 && rest[1] == rest[0] + 1;
      const std::span axes = rest.first(has_pair ? 2 : 1);
      rest = rest.subspan(axes.size());
      ImagePass pass = pass_along(axes, shape, last);
      pass.from = from;
      pass.is_last = rest.empty();
      if (!pass.is_last) from = pass.to = builder.scratch(byte_size(dtype, pass.y));
      plan_pass(builder, pass);
      for (const std::size_t axis : axes) shape[axis] = last[axis];
    }
  }

 protected:
  virtual void plan_pass(PlanBuilder& builder, const ImagePass& pass) const = 0;
  // Whether it fills its vectors in a pass of one channel.
  [[nodiscard]] virtual bool suits_planes(const PlanBuilder& builder,
                                          const ImagePass& pass) const = 0;

  // One for each output position along the height, which is axis 1, or the width.
  [[nodiscard]] std::vector<ops::Resize::Sample<float>> real_samples(const PlanBuilder& builder,
                                                                     const ImagePass& pass,
                                                                     std::size_t axis) const {
    std::vector<ops::Resize::Sample<float>> list;
    if (const auto real_axis = pass.axes[axis - 1]; resample_ != nullptr && real_axis)
      list = resample_->samples(builder.shapes().operands(node_), *real_axis);
    const std::int64_t from = pass.x[axis];
    const std::int64_t to = pass.y[axis];
    for (std::int64_t at = std::ssize(list); at < to; ++at) {
      if (resize_ != nullptr && resize_->method == ops::Resize::Method::bilinear) {
        list.push_back(resize_->sample(at, from, to));
      } else {
        const std::int64_t source = resize_ == nullptr ? at : resize_->nearest(at, from, to);
        list.push_back({source, source, 0});
      }
    }
    return list;
  }

  const Node& node_;
  const ops::Resize* resize_;
  const ops::Resample* resample_;
  const CopyKernel& copier_;

 private:
  // Where an enlarged image goes on channels-first, as a segmentation's scores do, it is the small
  // one that is transposed.
  bool try_plan_planes(PlanBuilder& builder, Slot from) const {
    const Shape& x = builder.shape(inputs[0]);
    const Shape& y = builder.shape(outputs[0]);
    const host::HostOperator* next = builder.sole_successor(*this);
    if (next == nullptr || reader_ == nullptr || next->outputs != reader_->outputs ||
        reader_->op.as<ops::Transpose>() == nullptr ||
        builder.shapes()[inputs[0]].dtype() != DataType::float32 || x[3] == 1 || y[1] < x[1] ||
        y.elements() / 3 < x.elements() ||
        ops::Transpose::permutation(builder.shapes()[reader_->input(1)], 4) !=
            std::vector<std::size_t>{0, 3, 1, 2})
      return false;
    ImagePass pass{
        {x[0] * x[3], x[1], x[2], 1}, {x[0] * x[3], y[1], y[2], 1}, {1, 2}, {}, {}, false};
    if (!suits_planes(builder, pass)) return false;
    builder.take_over_through(*next);
    pass.from = builder.scratch(builder.shapes()[inputs[0]].bytes());
    pass.to = builder.write(next->outputs[0]);
    constexpr std::ptrdiff_t size = sizeof(float);
    const std::ptrdiff_t plane = x[1] * x[2] * size;
    const CopyBlock block{{x[0], plane * x[3], plane * x[3]}, {x[3], size, plane}, {}, size};
    add_split_step(builder, copier_.info.name(), x[1] * x[2], static_cast<double>(x[0] * x[3]) / 2,
                   buffer_alignment,
                   [=, this, to = pass.from](const StepContext& context, std::size_t first,
                                             std::size_t count) {
                     CopyBlock part = block;
                     part.columns = {static_cast<std::ptrdiff_t>(count), block.rows.count * size,
                                     size};
                     copier_.copy(part, context.at(from) + first * part.columns.from,
                                  context.at(to) + first * size);
                   });
    plan_pass(builder, pass);
    return true;
  }

  static ImagePass pass_along(std::span<const std::size_t> axes, const Shape& x,
                              const Shape& last) {
    const std::int64_t inner = x.elements(axes.back() + 1, x.rank());
    const Shape whole{x.elements(0, axes[0]), 1, 1, inner};
    ImagePass pass{whole, whole, {}, {}};
    // A single axis with long pixels stands upright, so that threads can share out its rows.
    for (std::size_t side = axes.size() == 2 || inner >= 64 ? 0 : 1;
         const std::size_t axis : axes) {
      pass.axes[side++] = axis;
      pass.x[side] = x[axis];
      pass.y[side] = last[axis];
    }
    return pass;
  }

  const Node* reader_;
};

class NearestOperator final : public ImageOperator {
 public:
  using ImageOperator::ImageOperator;

  [[nodiscard]] bool suits_planes(const PlanBuilder& builder,
                                  const ImagePass& pass) const override {
    return pass.y[2] > pass.x[2] && repeats_evenly(offsets(builder, pass, 1, 1), pass.x[1], 1) &&
           repeats_evenly(offsets(builder, pass, 2, 1), pass.x[2], 1);
  }

  void plan_pass(PlanBuilder& builder, const ImagePass& pass) const override {
    const Shape& x = pass.x;
    const Shape& y = pass.y;
    const std::ptrdiff_t pixel =
        x[3] * static_cast<std::ptrdiff_t>(size_of(builder.shapes()[inputs[0]].dtype()));
    const std::int64_t rows = y[0] * y[1];
    const std::ptrdiff_t row_bytes = y[2] * pixel;
    std::vector<std::ptrdiff_t> down = offsets(builder, pass, 1, x[2] * pixel);
    std::vector<std::ptrdiff_t> across = offsets(builder, pass, 2, pixel);
    if (pixel <= 8 && std::has_single_bit(static_cast<std::size_t>(pixel)) && y[2] > x[2] &&
        repeats_evenly(down, x[1], x[2] * pixel) && repeats_evenly(across, x[2], pixel))
      return plan_repeats(builder, pass, pixel);
    const WorkSplit split(
        rows, row_task_count(copy_cycles(rows * row_bytes, pixel), builder.options().threads));
    builder.add_step(
        {copier_.info.name()},
        [=, gather = copier_.gather, image_bytes = x[1] * x[2] * pixel, down = std::move(down),
         across = std::move(across), from = pass.from,
         to = pass.is_last ? builder.write(outputs[0]) : pass.to](const StepContext& context) {
          context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
            const std::byte* previous = nullptr;
            for (std::int64_t row = split.begin(range); row < split.end(range); ++row) {
              const std::byte* source = context.at(from) + row / std::ssize(down) * image_bytes +
                                        down[static_cast<std::size_t>(row) % down.size()];
              std::byte* target = context.at(to) + row * row_bytes;
              if (source == std::exchange(previous, source)) {
                std::memcpy(target, target - row_bytes, static_cast<std::size_t>(row_bytes));
              } else {
                gather(source, across.data(), std::ssize(across), pixel, target);
              }
            }
          });
        });
  }

 private:
  static bool repeats_evenly(std::span<const std::ptrdiff_t> offsets, std::int64_t extent,
                             std::ptrdiff_t step) {
    const std::int64_t times = std::ssize(offsets) / extent;
    std::int64_t at = 0;
    return times * extent == std::ssize(offsets) &&
           std::ranges::all_of(offsets, [&](auto offset) { return offset == at++ / times * step; });
  }

  // Pixels as small as those of a planar image are repeated by shuffles, many lines in one call.
  void plan_repeats(PlanBuilder& builder, const ImagePass& pass, std::ptrdiff_t pixel) const {
    const CopyLoop copies{pass.y[2] / pass.x[2], 0, pixel};
    const CopyLoop pixels{pass.x[2], pixel, copies.count * pixel};
    const std::ptrdiff_t line = pixels.count * pixel;
    const std::ptrdiff_t row = pixels.count * pixels.to;
    const CopyLoop other_rows{pass.y[1] / pass.x[1] - 1, 0, row};
    const std::ptrdiff_t band = row + other_rows.count * row;
    const std::ptrdiff_t cached_lines = divide_up<std::ptrdiff_t>(8 << 10, row);
    add_split_step(
        builder, copier_.info.name(), pass.x[0] * pass.x[1], static_cast<double>(band) / 16, 1,
        [=, copy = copier_.copy, from = pass.from,
         to = pass.is_last ? builder.write(outputs[0]) : pass.to](
            const StepContext& context, std::size_t first, std::size_t count) {
          const auto end = static_cast<std::ptrdiff_t>(first + count);
          for (auto at = static_cast<std::ptrdiff_t>(first); at < end; at += cached_lines) {
            const std::ptrdiff_t lines = std::min(end - at, cached_lines);
            std::byte* const target = context.at(to) + at * band;
            copy({{lines, line, band}, pixels, copies, pixel}, context.at(from) + at * line,
                 target);
            if (other_rows.count > 0)
              copy({{}, {lines, band, band}, other_rows, row}, target, target + row);
          }
        });
  }

  [[nodiscard]] std::vector<std::ptrdiff_t> offsets(const PlanBuilder& builder,
                                                    const ImagePass& pass, std::size_t axis,
                                                    std::ptrdiff_t step) const {
    std::vector<std::ptrdiff_t> list;
    for (const auto& sample : real_samples(builder, pass, axis))
      list.push_back(sample.lower * step);
    return list;
  }
};

class BilinearOperator final : public ImageOperator {
 public:
  BilinearOperator(const Node& node, const Lowering& lowering)
      : ImageOperator(node, lowering),
        dtype_(lowering.graph.type(inputs[0]).dtype),
        kernel_(lowering.kernels.best<BilinearKernel>()) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  [[nodiscard]] bool suits_planes(const PlanBuilder& /*builder*/,
                                  const ImagePass& pass) const override {
    return gains_by_shuffling(kernel_, pass.x[2], pass.y[2], 1);
  }

  void plan_pass(PlanBuilder& builder, const ImagePass& pass) const override {
    const Shape& x = pass.x;
    const Shape& y = pass.y;
    const int threads = builder.options().threads;
    const std::ptrdiff_t line = x[2] * x[3];
    const std::size_t line_bytes =
        round_up(4 * static_cast<std::size_t>(line) + BilinearKernel::line_slack, buffer_alignment);
    const std::int64_t rows = y[0] * y[1];
    const std::int64_t row_vectors = line / 8 + y[2] * divide_up(y[3], 8);
    BilinearRow common{};
    common.input_elements = line;
    common.column_count = y[2];
    common.channels = y[3];
    common.input_flip = sign_flip(inputs[0]);
    common.output_flip = sign_flip(outputs[0]);
    const bool is_int16 = dtype_ == DataType::int16;
    const bool stretches =
        !is_int16 && gains_by_stretching(kernel_, x, y, dtype_ == DataType::float32);
    const auto floats = stretches ? kernel_.floats_across_first : kernel_.floats;
    const auto bytes = uses_fixed_point() ? kernel_.bytes_in_fixed : kernel_.bytes_in_float;
    const auto* ranker = dynamic_cast<const ArgReduceOperator*>(builder.sole_successor(*this));
    if (pass.is_last && ranker != nullptr && ranker->lines(builder).inner == 1 &&
        ranker->lines(builder).extent == y[3]) {
      builder.take_over_through(*ranker);
    } else {
      ranker = nullptr;
    }
    const ValueId output = ranker == nullptr ? outputs[0] : ranker->outputs[0];
    BilinearStep step{
        dtype_ == DataType::float32 ? floats
        : is_int16                  ? kernel_.int16_in_fixed
                                    : bytes,
        common,
        samples(builder, pass, 1, line),
        samples(builder, pass, 2, x[3]),
        static_cast<std::ptrdiff_t>(size_of(dtype_)),
        x[1] * line,
        line_bytes,
        {rows, row_task_count(3.0 * static_cast<double>(rows) * static_cast<double>(row_vectors),
                              threads)},
        pass.from,
        pass.is_last ? builder.write(output) : pass.to,
        builder.scratch(2 * line_bytes * static_cast<std::size_t>(threads))};
    if (ranker != nullptr)
      return add_ranked_resize(builder, kernel_.info.name(), std::move(step), *ranker);
    const Blending blending = dtype_ == DataType::float32 ? Blending::floats
                              : uses_fixed_point()        ? Blending::bytes_in_fixed
                                                          : Blending::bytes_in_float;
    if (!stretches || !try_add_enlarging_resize(builder, kernel_, blending, step))
      builder.add_step({kernel_.info.name()}, std::move(step));
  }

 private:
  [[nodiscard]] bool uses_fixed_point() const {
    return resize_ != nullptr && resize_->uses_fixed_point(dtype_);
  }

  [[nodiscard]] std::vector<BilinearColumn> samples(const PlanBuilder& builder,
                                                    const ImagePass& pass, std::size_t axis,
                                                    std::ptrdiff_t step) const {
    std::vector<BilinearColumn> list;
    for (const auto& real : real_samples(builder, pass, axis)) {
      if (uses_fixed_point()) {
        const auto sample = resize_->fixed_sample(std::ssize(list), builder.shape(inputs[0])[axis],
                                                  builder.shape(outputs[0])[axis]);
        list.push_back({sample.lower * step, sample.upper * step, {.fixed = sample.fraction}});
      } else {
        list.push_back({real.lower * step, real.upper * step, {.real = real.fraction}});
      }
    }
    return list;
  }

  DataType dtype_;
  const BilinearKernel& kernel_;
};

}  // namespace

Lowered lower_resample(const Node& node, Lowering& lowering) {
  const ops::Resample& op = *node.op.as<ops::Resample>();
  if (!op.reads_two_neighbours()) return Unsupported{"no kernel is cubic, crops or antialiases"};
  if (op.interpolation == ops::Interpolation::nearest)
    return std::make_unique<NearestOperator>(node, lowering);
  return std::make_unique<BilinearOperator>(node, lowering);
}

Lowered lower_resize(const Node& node, Lowering& lowering) {
  if (node.op.as<ops::Resize>()->method == ops::Resize::Method::nearest) {
    return std::make_unique<NearestOperator>(node, lowering);
  }
  return std::make_unique<BilinearOperator>(node, lowering);
}

}  // namespace ranvier::cpu
