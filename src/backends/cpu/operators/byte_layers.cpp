// The layers that run on a `ByteMatrix`: those of dynamic quantisation, and those with 16-bit
// activations.

#include <algorithm>
#include <cstring>
#include <optional>

#include "backends/cpu/joined_phases.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/window_bands.h"
#include "base/mapped_file.h"
#include "ops/dynamic.h"
#include "ops/transposed_conv.h"
#include "ops/weighted_sum.h"

namespace ranvier::cpu {
namespace {

using WeightForm = ByteWeightKernel::Form;

// A convolution or a matrix product, as so many matrices.
struct ByteLayer {
  WeightLayout layout;
  WeightForm form = WeightForm::bytes;
  std::int64_t groups = 1;
  ops::Activation activation{};
  std::optional<ops::Window> window{};  // None for a matrix product.
  bool has_small_weights = false;       // From -64 to 64. Only known where that matters.
};

ByteLayer byte_layer_of(const ops::MatMul& op, Operands operands) {
  const ops::MatMul::Weights b = op.checked_weights(operands);
  return {.layout = {b.columns, b.column_step, b.depth, b.depth_step}, .activation = op.activation};
}

ByteLayer byte_layer_of(const ops::Conv& op, Operands operands) {
  const ops::Conv::Filter filter = op.checked_filter(operands);
  ByteLayer layer{{filter.outputs / op.groups, filter.output_step, filter.group_inputs,
                   filter.group_inputs == 1 ? filter.tap_step : filter.input_step, filter.tap_count,
                   filter.tap_step},
                  WeightForm::bytes,
                  op.groups,
                  op.activation,
                  op.window};
  WeightLayout& layout = layer.layout;
  if (op.groups > 1 && filter.group_inputs == 1 && layout.columns == 1) {
    layer.form = WeightForm::depthwise;
    layout.columns = std::exchange(layer.groups, 1);
  } else if (op.groups == 1 && op.window.axes.back().dilation == 1 &&
             layout.depth * layout.depth_step == layout.segment_step) {
    // The taps of a line are neighbours in the input and in the filter.
    const std::int64_t taps = ops::Conv::taps(operands[1].shape).back();
    layout.segments /= taps;
    layout.segment_step *= taps;
    layout.depth *= taps;
  }
  return layer;
}

bool lies_within(const Operand& weights, std::int8_t low, std::int8_t high) {
  if (weights.dtype() != DataType::int8) return false;
  const auto width = static_cast<std::uint8_t>(high - low);
  const auto is_outside = [&](std::int8_t value) {
    return static_cast<std::uint8_t>(value - low) > width;
  };
  // With a fixed count the compiler uses vectors.
  constexpr std::size_t run = 64;
  std::span rest(weights.as<std::int8_t>(), weights.bytes());
  for (; rest.size() >= run; rest = rest.subspan(run)) {
    std::uint8_t outside = 0;
    for (std::size_t at = 0; at < run; ++at) outside |= is_outside(rest[at]) ? 1 : 0;
    if (outside != 0) return false;
  }
  return std::ranges::none_of(rest, is_outside);
}

// For weights that meet 8-bit operands.
void choose_form(ByteLayer& layer, const Operand& weights, const Node& node, Lowering& lowering) {
  if (layer.form != WeightForm::bytes) return;
  if (!layer.window && lies_within(weights, -8, 7)) {
    layer.form = WeightForm::nibbles;
    return;
  }
  const auto* best = lowering.kernels.find<ByteWeightKernel>([](const ByteWeightKernel& row) {
    return row.operand_bytes == 1 && row.form != WeightForm::nibbles;
  });
  if (best == nullptr || best->form == WeightForm::bytes) return;
  layer.has_small_weights = lies_within(weights, -64, 64);
  if (layer.has_small_weights) layer.form = WeightForm::small_bytes;
  const auto sifts = [&](const ByteWeightKernel& row) {
    return row.form == WeightForm::sifted && row.info.isa() == best->info.isa();
  };
  if (lowering.kernels.find<ByteWeightKernel>(sifts) == nullptr) return;
  const std::int64_t rows =
      lowering.likely_rows(node.outputs[0], layer.layout.columns * layer.groups);
  const bool is_pinned = sifts(*best);
  if (is_pinned || repays_sifting(layer.layout, rows)) layer.form = WeightForm::sifted;
}

class ByteLayerOperator : public CpuOperator {
 public:
  ByteLayerOperator(const Node& node, Lowering& lowering, const ByteLayer& layer, Operands operands)
      : CpuOperator(node),
        node_(node),
        layer_(layer),
        x_(lowering.graph.type(inputs[0])),
        matrix_(byte_weight_kernel(lowering.kernels, layer.form, x_.dtype == DataType::int16),
                layer.layout),
        quantizer_(lowering.kernels.best<DynamicQuantizeKernel>()) {
    if (x_.dtype == DataType::int16) {
      pack_int16(operands, lowering);
    } else {
      pack_scaled(operands, lowering);
    }
    if (x_.dtype == DataType::int16) inputs.resize(1);
    inputs.resize(ops::dynamic::x_zero_point + 1, no_value);
    inputs[ops::dynamic::weights] = inputs[ops::dynamic::bias] = no_value;
  }

  void plan(PlanBuilder& builder) const override {
    plan_product(builder, geometry(builder), builder.write(outputs[0]));
  }

 protected:
  void plan_product(PlanBuilder& builder, const WindowGeometry& windows, Slot y) const {
    const auto operand_bytes = matrix_.kernel().operand_bytes;
    const int threads = builder.options().threads;
    const auto step_of = [&](ValueId id) {
      return id != no_value && builder.shape(id).elements() > 1 ? 1 : 0;
    };
    const int scale_step = step_of(inputs[ops::dynamic::x_scale]);
    const int zero_step = step_of(inputs[ops::dynamic::x_zero_point]);
    // A task has one scale and zero point.
    const bool may_stack = scale_step == 0 && zero_step == 0;
    Plan plan{.bands = {may_stack ? windows.stacked() : windows, matrix_,
                        size_of(x_.dtype) != operand_bytes || x_.dtype == DataType::int8, threads},
              .scale_step = scale_step,
              .zero_step = zero_step};
    const auto codes = static_cast<std::size_t>(finish_.has_row_codes ? plan.bands.most_rows() : 1);
    plan.thread_bytes = plan.sifting_at =
        plan.bands.scratch_bytes() + round_up(codes * sizeof(RowCode), buffer_alignment);
    if (matrix_.sifts()) {
      plan.thread_bytes += SiftedBand::scratch_bytes(
          layer_.layout, static_cast<std::size_t>(plan.bands.most_rows()));
    }
    plan.x = builder.read(inputs[ops::dynamic::x]);
    plan.scale = builder.read(inputs[ops::dynamic::x_scale]);
    plan.zero = builder.read(inputs[ops::dynamic::x_zero_point]);
    plan.y = y;
    plan.scratch = builder.scratch(plan.thread_bytes * static_cast<std::size_t>(threads));
    builder.add_step({matrix_.kernel().info.name(), builder.shapes().multiply_adds(node_),
                      builder.shapes()[node_.inputs[1]].bytes()},
                     [this, plan = std::move(plan)](const StepContext& context) {
                       context.team.parallel_for(
                           plan.bands.tasks(), [&](std::int64_t index, int thread) {
                             run(context, plan, plan.bands.task(index), thread);
                           });
                     });
  }

  const Node& node_;

 private:
  struct Plan {
    WindowBands bands;
    Slot x{}, scale{}, zero{}, y{}, scratch{};
    std::int64_t scale_step = 0;  // From one image to the next.
    std::int64_t zero_step = 0;
    std::size_t sifting_at = 0;
    std::size_t thread_bytes = 0;
  };

  [[nodiscard]] std::byte* packed(std::int64_t group) const {
    return packed_.get() + static_cast<std::size_t>(group) * matrix_.packed_bytes();
  }

  [[nodiscard]] std::size_t packed_bytes() const {
    return matrix_.packed_bytes() * static_cast<std::size_t>(layer_.groups);
  }

  void release_weights(const Graph& graph) const {
    release_mapped_pages(graph.values[node_.inputs[1]].data,
                         graph.operand(node_.inputs[1]).bytes());
  }

  void pack_scaled(Operands operands, Lowering& lowering) {
    const TensorType& y = lowering.graph.type(outputs[0]);
    sums_rows_ = matrix_.needs_row_sums(*operands[1].type);
    finish_ = {
        .kind = y.dtype == DataType::int32 ? ByteFinish::Kind::sums : ByteFinish::Kind::floats,
        .min = layer_.activation.min,
        .max = layer_.activation.max,
        .has_row_codes = sums_rows_ || x_.dtype == DataType::float32};
    const auto pack = [this, &graph = lowering.graph](std::byte* to, Staging&) {
      for (std::int64_t group = 0; group < layer_.groups; ++group, to += matrix_.packed_bytes()) {
        matrix_.pack_scaled(graph.operand(node_.inputs[1]),
                            graph.operand(node_.input(2)).as<float>(),
                            group * layer_.layout.columns, to);
      }
      release_weights(graph);
    };
    packed_ = lowering.weights.fill(packed_bytes(), pack);
  }

  // At once, since the operands need not be the graph's.
  void pack_int16(Operands operands, Lowering& lowering) {
    const TensorType& y = lowering.graph.type(outputs[0]);
    packed_ = lowering.weights.allocate(packed_bytes());
    const ops::Int16Sums sums(operands, y, lowering.options.rounding,
                              layer_.window ? ops::Layer::convolution : ops::Layer::matrix_product);
    const IntegerRange range = layer_.activation.stored_range(y);
    finish_ = {.kind = sums.wraps() ? ByteFinish::Kind::wrapping_int16 : ByteFinish::Kind::int16,
               .zero_point = y.zero_point(),
               .low = static_cast<std::int32_t>(range.min),
               .high = static_cast<std::int32_t>(range.max)};
    const auto describe = [&](std::int64_t column, std::int64_t weight_sum) {
      return ByteMatrix::Int16Column{sums.biased(-x_.zero_point() * weight_sum, column),
                                     sums.multiplier(column)};
    };
    for (std::int64_t group = 0; group < layer_.groups; ++group)
      matrix_.pack_int16(operands[1], group * layer_.layout.columns, sums.wraps(), packed(group),
                         describe);
    release_weights(lowering.graph);
  }

  [[nodiscard]] WindowGeometry geometry(const PlanBuilder& builder) const {
    const Shape& x = builder.shape(inputs[0]);
    if (!layer_.window)
      return WindowGeometry::of_rows(x.elements() / layer_.layout.depth, layer_.layout.depth);
    const auto [depth, height, width] =
        layer_.window->slide(x, ops::Conv::taps(builder.shape(node_.inputs[1])));
    // Bands are cut across the lines, so a single line stands upright.
    const bool is_line =
        height.span(height.output) == 1 && height.pad_before == 0 && height.input == 1;
    return {x[0], is_line ? width : height, is_line ? height : width, x.back(), layer_.groups};
  }

  // Of an image whose scale and zero point are given, as the kernel's operands have them.
  [[nodiscard]] RowCode image_code(const StepContext& context, const Plan& plan,
                                   std::int64_t image) const {
    if (x_.dtype == DataType::int16) return {.zero_point = x_.zero_point()};
    const auto* const scale = context.at<float>(plan.scale);
    const auto* const zero = context.at<std::uint8_t>(plan.zero);
    return {scale == nullptr ? 1 : scale[image * plan.scale_step],
            (zero == nullptr ? 0 : zero[image * plan.zero_step]) ^ unsigned_offset(x_)};
  }

  void run(const StepContext& context, const Plan& plan, const WindowBands::Task& task,
           int thread) const {
    const ByteWeightKernel& kernel = matrix_.kernel();
    const WindowGeometry& shape = plan.bands.geometry();
    const std::byte* const x = context.at(plan.x);
    std::byte* const scratch =
        context.at(plan.scratch) + static_cast<std::size_t>(thread) * plan.thread_bytes;
    auto* const codes = reinterpret_cast<RowCode*>(scratch + plan.bands.scratch_bytes());
    const RowCode code = image_code(context, plan, task.image);
    std::fill_n(codes, finish_.has_row_codes ? task.lines * shape.width.output : 1, code);

    RowCode* next_code = codes;
    const auto copy = [&](std::int64_t first, std::int64_t elements, std::byte* to) {
      const auto count = static_cast<std::size_t>(elements);
      if (x_.dtype == DataType::float32) {
        const auto depth = static_cast<std::size_t>(shape.channels);
        quantize_rows(quantizer_, kernel,
                      {context.at<float>(plan.x) + first, count / depth, depth, shape.channels}, to,
                      next_code);
        next_code += count / depth;
      } else if (x_.dtype == DataType::int16) {
        copy_bytes(to, x + first * 2, count * 2);
      } else {
        kernel.prepare(context.at<std::uint8_t>(plan.x) + first, count,
                       static_cast<std::uint8_t>(unsigned_offset(x_)), to);
      }
    };
    const GemmRows all_groups = plan.bands.rows(task, x, {copy, code.zero_point}, scratch);

    ByteFinish finish = finish_;
    finish.codes = codes;
    const std::ptrdiff_t group_bytes =
        layer_.layout.columns * (x_.dtype == DataType::int16 ? 2 : 4);
    const std::ptrdiff_t y_step = group_bytes * layer_.groups;
    std::byte* const y = context.at(plan.y) + (task.image * shape.height.output + task.first_line) *
                                                  shape.width.output * y_step;
    for (std::int64_t index = task.first_panel; index < task.end_panel;) {
      const std::int64_t group = index / matrix_.panels();
      const std::byte* const weights = packed(group);
      GemmRows rows = all_groups;
      rows.data += static_cast<std::size_t>(group) * rows.segment_bytes;
      if (sums_rows_) kernel.sum_rows(rows, codes);
      std::optional<SiftedBand> sifted;
      if (matrix_.sifts() &&
          (!layer_.has_small_weights || repays_sifting(layer_.layout, rows.count)))
        sifted = matrix_.sift(rows, scratch + plan.sifting_at);
      for (std::int64_t panel = index % matrix_.panels();
           panel < matrix_.panels() && index < task.end_panel; ++panel, ++index) {
        matrix_.multiply(rows, weights, panel, y + group * group_bytes, y_step, finish,
                         sifted ? &*sifted : nullptr);
      }
    }
  }

  ByteLayer layer_;
  const TensorType& x_;
  ByteMatrix matrix_;
  const DynamicQuantizeKernel& quantizer_;
  std::shared_ptr<std::byte> packed_;
  ByteFinish finish_;
  bool sums_rows_ = false;
};

class Int16TransposedConvOperator final : public ByteLayerOperator {
 public:
  Int16TransposedConvOperator(const Node& node, Lowering& lowering, const JoinedFilter& filter)
      : ByteLayerOperator(node, lowering, byte_layer_of(filter.conv(), filter.operands()),
                          filter.operands()),
        copier_(lowering.kernels.best<CopyKernel>()) {}

  void plan(PlanBuilder& builder) const override {
    const JoinedPhases phases(builder, node_);
    plan_product(builder, phases.windows(), phases.results());
    phases.deal_out(builder, copier_);
  }

 private:
  const CopyKernel& copier_;
};

// Why the kernels cannot take a node's weights, or null.
const char* weights_obstacle(const Graph& graph, const Node& node) {
  if (!graph.is_constant(node.inputs[1]) ||
      (node.input(2) != no_value && !graph.is_constant(node.input(2)))) {
    return "the kernels need weights and a bias that are constant";
  }
  const TensorType& x = graph.type(node.inputs[0]);
  const Operand weights = graph.operand(node.inputs[1]);
  if (weights.shape.elements() == 0) return "there is nothing to multiply";
  if (x.dtype != DataType::int16) return nullptr;
  const auto& [scales, zeros, axis] = weights.type->quantization;
  if (weights.dtype() != DataType::int8 || std::ranges::count(zeros, 0) != std::ssize(zeros))
    return "with int16, the kernels take int8 weights without a zero point";
  if (x.scale() * std::ranges::max(scales) >= 0.999F * graph.type(node.outputs[0]).scale())
    return "with int16, the kernels need an output that is coarser than the sums";
  return nullptr;
}

template <class Plain>
Lowered lower_byte_layer(const Node& node, Lowering& lowering, const Plain& op) {
  if (const char* obstacle = weights_obstacle(lowering.graph, node)) return Unsupported{obstacle};
  const std::vector<Operand> operands = lowering.graph.operands(node);
  ByteLayer layer = byte_layer_of(op, operands);
  const WeightLayout& layout = layer.layout;
  if (layout.columns * layout.depth * layout.segments * layer.groups !=
      operands[1].shape.elements())
    return Unsupported{"the kernels take one matrix of weights, not a batch"};
  if (layer.window && layer.window->axes.size() > 2)
    return Unsupported{"the kernels slide over 1 or 2 axes, not 3"};
  if (operands[0].dtype() != DataType::int16) choose_form(layer, operands[1], node, lowering);
  return std::make_unique<ByteLayerOperator>(node, lowering, layer, operands);
}

}  // namespace

Lowered lower_dynamic_matmul(const Node& node, Lowering& lowering) {
  return lower_byte_layer(node, lowering, node.op.as<ops::DynamicMatMul>()->plain());
}

Lowered lower_dynamic_conv(const Node& node, Lowering& lowering) {
  return lower_byte_layer(node, lowering, node.op.as<ops::DynamicConv>()->plain());
}

Lowered lower_int16_matmul(const Node& node, Lowering& lowering) {
  const ops::MatMul& op = *node.op.as<ops::MatMul>();
  if (op.transpose_a) return Unsupported{"no kernel takes int16 rows that are transposed"};
  return lower_byte_layer(node, lowering, op);
}

Lowered lower_int16_conv(const Node& node, Lowering& lowering) {
  const ops::Conv& op = *node.op.as<ops::Conv>();
  if (op.groups == 0) return Unsupported{"the number of groups is not known when compiling"};
  return lower_byte_layer(node, lowering, op);
}

Lowered lower_int16_transposed_conv(const Node& node, Lowering& lowering) {
  const ops::TransposedConv& op = *node.op.as<ops::TransposedConv>();
  if (const char* obstacle = weights_obstacle(lowering.graph, node)) return Unsupported{obstacle};
  if (!can_join_phases(op, lowering.graph.operand(node.inputs[1]).shape))
    return Unsupported{
        "the int16 kernel takes 1 or 2 axes, short strides, and no groups or dilation"};
  return std::make_unique<Int16TransposedConvOperator>(
      node, lowering, JoinedFilter(op, lowering.graph.operands(node)));
}

}  // namespace ranvier::cpu
