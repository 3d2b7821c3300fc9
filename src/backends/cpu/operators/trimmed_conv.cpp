// Float convolutions in which most taps meet padding, as the widely dilated ones of segmentation
// do. Each tap has a product of its own, over only the outputs for which it lies inside the image.

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/unary.h"
#include "backends/cpu/operators/conv_support.h"
#include "backends/cpu/operators/weighted_operator.h"

namespace ranvier::cpu {
namespace {

// The outputs for which `tap` lies inside the input.
IndexRange reach_of(const ops::SlidingAxis& axis, std::int64_t tap) {
  const auto first_from = [&](std::int64_t position) {
    return std::min(
        divide_up(std::max<std::int64_t>(position - axis.source(0, tap), 0), axis.stride),
        axis.output);
  };
  return {first_from(0), first_from(axis.input)};
}

// Cuts the output's columns into strips, within which the same taps lie inside.
std::vector<IndexRange> strips_of(const ops::SlidingAxis& width) {
  std::vector<std::int64_t> cuts{0, width.output};
  for (std::int64_t tap = 0; tap < width.taps; ++tap) {
    const auto [first, end] = reach_of(width, tap);
    cuts.insert(cuts.end(), {first, end});
  }
  std::ranges::sort(cuts);
  std::vector<IndexRange> strips;
  for (std::size_t index = 1; index < cuts.size(); ++index) {
    if (cuts[index] > cuts[index - 1]) strips.push_back({cuts[index - 1], cuts[index]});
  }
  return strips;
}

// About the time that this way takes, over a plain product's.
double trimmed_share(const ops::SlidingAxis& height, const ops::SlidingAxis& width) {
  constexpr double least_rows = 6;  // Fewer take as long, since they wait for their weights.
  double rows = 0;
  for (const IndexRange strip : strips_of(width)) {
    for (std::int64_t tap = 0; tap < height.taps * width.taps; ++tap) {
      const double pixels =
          static_cast<double>(reach_of(height, tap / width.taps).count()) *
          static_cast<double>(reach_of(width, tap % width.taps).within(strip).count());
      if (pixels > 0) rows += std::max(pixels, least_rows);
    }
  }
  const double all = static_cast<double>(height.output) * static_cast<double>(width.output);
  return rows / (std::max(all, least_rows) * static_cast<double>(height.taps * width.taps));
}

// A matrix for each tap, and then the bias.
struct TapMatrices {
  Gemm gemm;
  std::int64_t taps;

  [[nodiscard]] std::size_t matrix_at(std::int64_t tap) const {
    return static_cast<std::size_t>(tap) * gemm.packed_bytes();
  }
  [[nodiscard]] std::size_t bias_bytes() const {
    return static_cast<std::size_t>(gemm.layout().columns) * sizeof(float);
  }
  [[nodiscard]] std::size_t packed_bytes() const { return matrix_at(taps) + bias_bytes(); }

  void pack(const void* weights, const void* bias, std::byte* packed) const {
    const auto* from = static_cast<const std::byte*>(weights);
    const std::size_t tap_step = byte_size(DataType::float32, {gemm.layout().depth});
    for (std::int64_t tap = 0; tap < taps; ++tap, from += tap_step)
      gemm.pack(from, nullptr, 0, packed + matrix_at(tap));
    std::memset(packed + matrix_at(taps), 0, bias_bytes());
    if (bias != nullptr) std::memcpy(packed + matrix_at(taps), bias, bias_bytes());
  }
};

// The product for one shape. Its patches differ in their work, so threads share out the columns.
class TrimmedProduct {
 public:
  using Memory = WindowProduct::Memory;

  // `matrices` must outlive it. `y_step` is from one pixel of y to the next, in bytes.
  TrimmedProduct(const TapMatrices& matrices, const KernelCatalog& kernels,
                 const ops::Activation& activation, const WindowGeometry& geometry,
                 std::ptrdiff_t y_step, int threads)
      : matrices_(&matrices),
        clamp_(kernels.find<FloatUnaryKernel>([](const FloatUnaryKernel& row) {
          return row.function == ops::Unary::Function::clamp;
        })),
        bounds_(ops::Unary::clamp(activation)),
        geometry_(geometry),
        x_step_(geometry.channels * std::ptrdiff_t{sizeof(float)}),
        sum_step_(static_cast<std::ptrdiff_t>(matrices.bias_bytes())),
        y_step_(y_step),
        chunks_(std::ssize(matrices.gemm.panels()), threads) {
    constexpr std::int64_t wanted_pixels = 144;
    const std::int64_t lines = geometry.height.output;
    for (const IndexRange strip : strips_of(geometry.width)) {
      const WorkSplit bands(lines, divide_up(lines * strip.count(), wanted_pixels));
      for (std::int64_t band = 0; band < bands.ranges(); ++band)
        patches_.push_back({{bands.begin(band), bands.end(band)}, strip});
      const auto bytes = static_cast<std::size_t>(bands.longest() * strip.count() * sum_step_);
      thread_bytes_ = std::max(thread_bytes_, round_up(bytes, buffer_alignment));
    }
  }

  [[nodiscard]] std::size_t thread_bytes() const { return thread_bytes_; }

  void run(const Memory& memory, Team& team) const {
    const std::int64_t patches = std::ssize(patches_);
    team.parallel_for(
        chunks_.ranges() * geometry_.images * patches, [&](std::int64_t task, int thread) {
          const std::int64_t image = task / patches % geometry_.images;
          const std::int64_t chunk = task / patches / geometry_.images;
          Memory own = memory;
          own.x += geometry_.first_input_line(image) * geometry_.width.input * x_step_;
          own.y += image * geometry_.height.output * geometry_.width.output * y_step_;
          own.scratch += static_cast<std::size_t>(thread) * thread_bytes_;
          const Patch& patch = patches_[static_cast<std::size_t>(task % patches)];
          const auto panels = matrices_->gemm.panels()
                                  .first(static_cast<std::size_t>(chunks_.end(chunk)))
                                  .subspan(static_cast<std::size_t>(chunks_.begin(chunk)));
          sum_taps(own, patch, panels);
          store_sums(own, patch, panels);
        });
  }

 private:
  // Some lines of a strip. Its sums lie densely in the scratch until they are whole.
  struct Patch {
    IndexRange lines;
    IndexRange columns;

    [[nodiscard]] std::int64_t pixels() const { return lines.count() * columns.count(); }
  };

  void sum_taps(const Memory& memory, const Patch& patch,
                std::span<const Gemm::Panel> panels) const {
    const auto& [images, height, width, channels, groups, depth] = geometry_;
    const std::byte* const bias = memory.packed + matrices_->matrix_at(matrices_->taps);
    for (std::int64_t pixel = 0; pixel < patch.pixels(); ++pixel)
      std::memcpy(memory.scratch + pixel * sum_step_, bias, matrices_->bias_bytes());
    const std::int64_t across = patch.columns.count();
    for (std::int64_t tap = 0; tap < matrices_->taps; ++tap) {
      const Patch inside{reach_of(height, tap / width.taps).within(patch.lines),
                         reach_of(width, tap % width.taps).within(patch.columns)};
      if (inside.pixels() == 0) continue;
      const std::int64_t corner =
          height.source(inside.lines.first, tap / width.taps) * width.input +
          width.source(inside.columns.first, tap % width.taps);
      // A stride that is never taken may be any size.
      GemmRows rows = matrices_->gemm.plain_rows(memory.x + corner * x_step_, inside.pixels(),
                                                 std::min(width.stride, width.input) * x_step_);
      rows.line_rows = across;
      rows.line_step = std::min(height.stride, height.input) * width.input * x_step_;
      std::byte* const sums =
          memory.scratch + (inside.lines.first - patch.lines.first) * across * sum_step_;
      matrices_->gemm.multiply(rows, memory.packed + matrices_->matrix_at(tap), panels,
                               {sums, sum_step_, unbounded_floats, sums});
    }
  }

  void store_sums(const Memory& memory, const Patch& patch,
                  std::span<const Gemm::Panel> panels) const {
    const std::int64_t first = panels.front().first_column;
    const std::size_t count =
        static_cast<std::size_t>(panels.back().first_column - first) + panels.back().columns;
    const std::byte* sums = memory.scratch;
    for (std::int64_t line = patch.lines.first; line < patch.lines.end; ++line) {
      for (std::int64_t column = patch.columns.first; column < patch.columns.end;
           ++column, sums += sum_step_) {
        std::byte* const y = memory.y + (line * geometry_.width.output + column) * y_step_;
        clamp_->run(bounds_, reinterpret_cast<const float*>(sums) + first,
                    reinterpret_cast<float*>(y) + first, count);
      }
    }
  }

  const TapMatrices* matrices_;
  const FloatUnaryKernel* clamp_;
  ops::Unary bounds_;
  WindowGeometry geometry_;
  std::ptrdiff_t x_step_;
  std::ptrdiff_t sum_step_;
  std::ptrdiff_t y_step_;
  WorkSplit chunks_;  // Of the panels.
  std::vector<Patch> patches_;
  std::size_t thread_bytes_ = 0;
};

class TrimmedConvOperator final : public WeightedOperator<ops::Conv, TapMatrices> {
 public:
  TrimmedConvOperator(const Node& node, Lowering& lowering) : WeightedOperator(node, lowering) {
    const ops::Conv::Filter filter = op().checked_filter(lowering.graph.operands(node));
    Gemm gemm(kernels(), arithmetic(), {filter.outputs, filter.output_step, filter.group_inputs});
    name_ = "trimmed+" + std::string(gemm.kernel_name());
    pack_now({std::move(gemm), filter.tap_count}, lowering);
  }

  void plan(PlanBuilder& builder) const override {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it only exists with packed weights
    const Packed packed = compiled_weights(builder).value();
    const Shape& x = builder.shape(inputs[0]);
    const auto [depth, height, width] =
        op().window.slide(x, ops::Conv::taps(builder.shape(node().inputs[1])));
    const Slot from = builder.read(inputs[0]);
    const ConvOutput output = plan_conv_output(builder, {this, op().activation});
    const int threads = builder.options().threads;
    const TrimmedProduct product(*packed.scheme, kernels(), op().activation,
                                 {x[0], height, width, x.back()}, output.pixel_step, threads);
    const Slot scratch =
        builder.scratch(product.thread_bytes() * static_cast<std::size_t>(threads));
    builder.add_step(cost(builder, name_), [=](const StepContext& context) {
      product.run(
          {context.at(from), context.at(packed.slot), context.at(output.slot), context.at(scratch)},
          context.team);
    });
  }

 private:
  std::string name_;
};

}  // namespace

std::unique_ptr<CpuOperator> lower_trimmed_conv(const Node& node, Lowering& lowering) {
  const ops::Conv& conv = *node.op.as<ops::Conv>();
  const Graph& graph = lowering.graph;
  const Operand filter = graph.operand(node.inputs[1]);
  if (filter.dtype() != DataType::float32 || !graph.is_constant(node.inputs[1]) ||
      filter.shape.rank() != 4 || conv.window.axes.size() != 2 || conv.groups != 1 ||
      conv.layout != ops::Conv::FilterLayout::outputs_first ||
      (node.input(2) != no_value && !graph.is_constant(node.input(2)))) {
    return nullptr;
  }
  // Each tap loads and stores the sums, which a shallow product would feel.
  const std::int64_t taps = filter.shape[1] * filter.shape[2];
  if (filter.shape.back() < 32 || taps < 2 || taps > 49) return nullptr;
  const Shape* const likely = lowering.likely_shape(node.inputs[0]);
  constexpr std::int64_t typical = 32;
  ops::Window window = conv.window;
  if (likely == nullptr) {
    // A line may be of any length.
    if (filter.shape[1] == 1 || filter.shape[2] == 1) return nullptr;
    // Only a window with padding can meet it, and that is most often as much as keeps the size.
    if (window.padding == ops::Padding::given && window.axes[0].pad_before == 0) return nullptr;
    window.padding = ops::Padding::same_upper;
  }
  const auto [depth, height, width] = window.slide(
      likely != nullptr ? *likely : Shape{1, typical, typical, 1}, ops::Conv::taps(filter.shape));
  if (trimmed_share(height, width) > 0.6) return nullptr;
  return std::make_unique<TrimmedConvOperator>(node, lowering);
}

}  // namespace ranvier::cpu
