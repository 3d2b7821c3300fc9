#include "ops/resize.h"

#include <cstring>
#include <utility>

#include "backends/cpu/kernels/bilinear.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

static_assert(BilinearKernel::fixed_bits == ops::Resize::fixed_bits);

class NearestOperator final : public CpuOperator {
 public:
  NearestOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        op_(*node.op.as<ops::Resize>()),
        kernel_(lowering.kernels.best<CopyKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    const Shape& y = builder.shape(outputs[0]);
    const std::ptrdiff_t pixel =
        x[3] * static_cast<std::ptrdiff_t>(size_of(builder.shapes()[inputs[0]].dtype()));
    const std::int64_t rows = y[0] * y[1];
    const std::ptrdiff_t row_bytes = y[2] * pixel;
    const WorkSplit split(
        rows, task_count(copy_cycles(rows * row_bytes, pixel), builder.options().threads));
    builder.add_step(
        {kernel_.info.name()},
        [=, gather = kernel_.gather, image_bytes = x[1] * x[2] * pixel,
         down = offsets(x[1], y[1], x[2] * pixel), across = offsets(x[2], y[2], pixel),
         from = builder.read(inputs[0]), to = builder.write(outputs[0])](const StepContext& context) {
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
  [[nodiscard]] std::vector<std::ptrdiff_t> offsets(std::int64_t from, std::int64_t to,
                                                    std::ptrdiff_t step) const {
    std::vector<std::ptrdiff_t> list;
    for (std::int64_t at = 0; at < to; ++at) list.push_back(op_.nearest(at, from, to) * step);
    return list;
  }

  ops::Resize op_;
  const CopyKernel& kernel_;
};

struct BilinearStep {
  void (*resize_row)(const BilinearRow& row);
  BilinearRow common;                 // The fields that all rows share.
  std::vector<BilinearColumn> down;  // For each output row of an image: as a column, but vertical.
  std::vector<BilinearColumn> across;
  std::ptrdiff_t element_bytes;
  std::ptrdiff_t image_elements;
  std::size_t line_bytes;
  WorkSplit split;
  Slot x;
  Slot y;
  Slot lines;

  void operator()(const StepContext& context) const {
    context.team.parallel_for(split.ranges(), [&](std::int64_t range, int thread) {
      BilinearRow row = common;
      row.columns = across.data();
      row.lines[0] = context.at(lines) + 2 * line_bytes * static_cast<std::size_t>(thread);
      row.lines[1] = row.lines[0] + line_bytes;
      for (std::int64_t index = split.begin(range); index < split.end(range); ++index) {
        const BilinearColumn& between = down[static_cast<std::size_t>(index) % down.size()];
        const std::ptrdiff_t image = index / std::ssize(down) * image_elements;
        row.top = context.at(x) + (image + between.left) * element_bytes;
        row.bottom = context.at(x) + (image + between.right) * element_bytes;
        row.down = between.fraction;
        row.y = context.at(y) + index * row.column_count * row.channels * element_bytes;
        resize_row(row);
      }
    });
  }
};

class BilinearOperator final : public CpuOperator {
 public:
  BilinearOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        op_(*node.op.as<ops::Resize>()),
        dtype_(lowering.graph.type(inputs[0]).dtype),
        kernel_(lowering.kernels.best<BilinearKernel>()) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    const Shape& y = builder.shape(outputs[0]);
    const int threads = builder.options().threads;
    const std::ptrdiff_t line = x[2] * x[3];
    const std::size_t line_bytes = round_up(
        4 * static_cast<std::size_t>(line) + BilinearKernel::line_slack, buffer_alignment);
    const std::int64_t rows = y[0] * y[1];
    const std::int64_t row_vectors = line / 8 + y[2] * divide_up(y[3], 8);
    BilinearRow common{};
    common.input_elements = line;
    common.column_count = y[2];
    common.channels = y[3];
    common.input_flip = sign_flip(inputs[0]);
    common.output_flip = sign_flip(outputs[0]);
    const auto bytes = op_.uses_fixed_point(dtype_) ? kernel_.bytes_in_fixed : kernel_.bytes_in_float;
    builder.add_step(
        {kernel_.info.name()},
        BilinearStep{dtype_ == DataType::float32 ? kernel_.floats : bytes, common,
                     samples(x[1], y[1], line), samples(x[2], y[2], x[3]),
                     static_cast<std::ptrdiff_t>(size_of(dtype_)), x[1] * line, line_bytes,
                     {rows, task_count(3.0 * static_cast<double>(rows) * static_cast<double>(row_vectors), threads)},
                     builder.read(inputs[0]), builder.write(outputs[0]),
                     builder.scratch(2 * line_bytes * static_cast<std::size_t>(threads))});
  }

 private:
  [[nodiscard]] std::vector<BilinearColumn> samples(std::int64_t from, std::int64_t to,
                                                    std::ptrdiff_t step) const {
    std::vector<BilinearColumn> list;
    for (std::int64_t at = 0; at < to; ++at) {
      if (op_.uses_fixed_point(dtype_)) {
        const auto sample = op_.fixed_sample(at, from, to);
        list.push_back({sample.lower * step, sample.upper * step, {.fixed = sample.fraction}});
      } else {
        const auto sample = op_.sample(at, from, to);
        list.push_back({sample.lower * step, sample.upper * step, {.real = sample.fraction}});
      }
    }
    return list;
  }

  ops::Resize op_;
  DataType dtype_;
  const BilinearKernel& kernel_;
};

}  // namespace

Lowered lower_resize(const Node& node, Lowering& lowering) {
  if (node.op.as<ops::Resize>()->method == ops::Resize::Method::nearest) {
    return std::make_unique<NearestOperator>(node, lowering);
  }
  if (lowering.graph.type(node.inputs[0]).dtype == DataType::int16) {
    return Unsupported{"the bilinear kernels take float32 and 8-bit images, not int16"};
  }
  return std::make_unique<BilinearOperator>(node, lowering);
}

}  // namespace ranvier::cpu
