#include <algorithm>

#include "backends/opencl/operators/arguments.h"
#include "backends/opencl/operators/lowerings.h"
#include "base/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/transposed_conv.h"
#include "ops/weighted_sum.h"

namespace ranvier::opencl {
namespace {

// The tile of kernels/product.cl.
constexpr std::int64_t tile_rows = 4;
constexpr std::int64_t tile_columns = 8;

parameters::Packing packing_of(std::int64_t matrices, const ops::Conv::Filter& filter) {
  const std::int64_t padded = round_up(filter.outputs, tile_columns);
  return {narrow(matrices * filter.tap_count * filter.group_inputs * padded),
          narrow(filter.tap_count),
          narrow(filter.group_inputs),
          narrow(filter.outputs),
          narrow(padded),
          narrow(filter.tap_step),
          narrow(filter.input_step),
          narrow(filter.output_step)};
}

// What kernels/pack.cl does on the device.
template <class Packed, class Stored>
std::vector<Packed> pack_weights(const parameters::Packing& p, const Operand& weights) {
  std::vector<Packed> packed(static_cast<std::size_t>(p.items));
  if (packed.empty()) return packed;
  std::vector<Packed> zeros;
  zeros.reserve(static_cast<std::size_t>(p.columns));
  for (int column = 0; column < p.columns; ++column) {
    zeros.push_back(static_cast<Packed>(weights.type->zero_point(column)));
  }
  for (std::ptrdiff_t row = 0; row < p.items / p.padded_columns; ++row) {
    const std::ptrdiff_t tap = row / p.depth;
    const Stored* from = weights.as<Stored>() + tap / p.taps * p.taps * p.depth * p.columns +
                         tap % p.taps * p.tap_step + row % p.depth * p.depth_step;
    Packed* to = packed.data() + row * p.padded_columns;
    for (std::ptrdiff_t column = 0; column < p.columns; ++column) {
      to[column] = static_cast<Packed>(from[column * p.column_step] - zeros[column]);
    }
  }
  return packed;
}

const Kernel* weighted_kernel(Lowering& lowering, const std::string& entry, DataType x) {
  if (!is_floating(x)) return lowering.kernel(entry, "8bit", "-DINTEGER=1");
  return x == DataType::float16 ? lowering.kernel(entry, "f16", "-DINTEGER=0 -DX_TYPE=FLOAT16")
                                : lowering.kernel(entry, "f32", "-DINTEGER=0 -DX_TYPE=FLOAT32");
}

// The weights and the epilogue of a convolution or a matrix product.
class WeightedNode {
 public:
  using Describe = std::function<parameters::Packing(Operands)>;

  WeightedNode(const Node& node, Lowering& lowering, const ops::Activation& activation,
               ops::Layer layer, Describe describe)
      : describe_(std::move(describe)),
        activation_(activation),
        layer_(layer),
        rounding_(lowering.rounding) {
    const Graph& graph = lowering.graph;
    if (!graph.is_constant(node.inputs[1])) {
      pack_ = lowering.kernel("pack");
      return;
    }
    // The bias is checked when planning, since it may be an input.
    const std::vector<Operand> operands = graph.operands(node);
    const parameters::Packing packing = describe_(std::span(operands).first(2));
    const Operand& weights = operands[1];
    if (weights.dtype() == DataType::float32) {
      packed_ = lowering.upload(pack_weights<float, float>(packing, weights));
    } else {
      dispatch<std::int8_t, std::uint8_t>(weights.dtype(), [&]<class T>(T) {
        packed_ = lowering.upload(pack_weights<std::int16_t, T>(packing, weights));
      });
    }
    lowering.packed_input = 1;
  }

  /// Fills in the parts of `p` that follow from the weights and the types, and launches `kernel`.
  template <class Parameters, class Work, class... Extra>
  void launch(Planner& planner, const Node& node, const Kernel& kernel, const Work& work,
              Parameters p, const Extra&... extra) const {
    const parameters::Packing packing = describe_(planner.shapes().operands(node));
    const Place weights = pack_ == nullptr ? packed_ : pack_in_run(planner, node, packing);
    p.padded_columns = packing.padded_columns;
    p.x_zero = planner.shapes()[node.inputs[0]].type->zero_point();
    const Ending ending = plan_ending(planner, node, packing.columns);
    p.epilogue = ending.epilogue;
    planner.launch(kernel, work, p, planner.place(node.inputs[0]), weights, extra...,
                   planner.place(node.input(2)), ending.rescalings, ending.residual, ending.y);
  }

 private:
  struct Ending {
    parameters::Epilogue epilogue{};
    Place rescalings;
    Place residual;
    Place y;
  };

  Place pack_in_run(Planner& planner, const Node& node, const parameters::Packing& packing) const {
    const TensorType& type = *planner.shapes()[node.inputs[1]].type;
    std::vector<std::int32_t> zeros =
        type.quantization.zero_points.to_vector();  // After their count.
    zeros.insert(zeros.begin(), narrow(std::ssize(zeros)));
    const std::size_t element = is_floating(type.dtype) ? sizeof(float) : sizeof(std::int16_t);
    const Place packed = planner.scratch(static_cast<std::size_t>(packing.items) * element);
    planner.launch(*pack_, packing.items, packing, planner.place(node.inputs[1]),
                   planner.table(zeros), packed);
    return packed;
  }

  Ending plan_ending(Planner& planner, const Node& node, int columns) const {
    const auto type = [&](ValueId id) -> const TensorType& { return *planner.shapes()[id].type; };
    const ValueId y = node.outputs[0];
    Ending ending;
    parameters::Epilogue& epilogue = ending.epilogue;
    epilogue.columns = columns;
    epilogue.exact = rounding_ == Rounding::exact ? 1 : 0;
    epilogue.bounds = bounds_of(activation_);
    epilogue.stored = stored_of(type(y), activation_);
    const bool is_8bit = size_of(type(y).dtype) == 1;
    if (is_8bit) {
      std::vector<parameters::Rescaling> rescalings;
      rescalings.reserve(static_cast<std::size_t>(columns));
      for (int column = 0; column < columns; ++column) {
        rescalings.push_back(rescaling_of(ops::weighted_sum_rescale(
            type(node.inputs[0]), type(node.inputs[1]), type(y), column, layer_)));
      }
      ending.rescalings = planner.table(rescalings);
    }

    // A float16 result would have to be rounded before the sum.
    const Node* next = planner.sole_successor();
    const auto* sum = next == nullptr ? nullptr : next->op.as<ops::Binary>();
    if (sum == nullptr || sum->function != ops::Binary::Function::add ||
        !(is_8bit || type(y).dtype == DataType::float32) ||
        planner.shape(next->inputs[0]) != planner.shape(next->inputs[1])) {
      ending.y = planner.place(y);
      return ending;
    }
    const ValueId other = next->inputs[next->inputs[0] == y ? 1 : 0];
    epilogue.residual_bounds = bounds_of(sum->activation);
    if (is_8bit) {
      epilogue.residual =
          arithmetic_of({*sum, type(y), type(other), type(next->outputs[0]), rounding_});
    }
    ending.residual = planner.place(other);
    ending.y = planner.place(next->outputs[0]);
    planner.take_over_successor();
    return ending;
  }

  Describe describe_;
  ops::Activation activation_;
  ops::Layer layer_;
  Rounding rounding_;
  const Kernel* pack_ = nullptr;  // Only for weights that arrive with a run.
  Place packed_;
};

// A product's extents. Its pixels are a matrix's rows.
struct ProductShape {
  parameters::Slide slide{};
  bool is_transposed = false;
  std::int64_t matrices = 1;
  std::int64_t rows = 0;
  std::int64_t groups = 1;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  std::int64_t pixel_step = 0;
  std::int64_t depth_step = 1;
};

parameters::Product tile_product(const Planner& planner, const ProductShape& shape) {
  parameters::Product p{};
  const std::int64_t group_columns = shape.columns / shape.groups;
  const std::int64_t spacing =
      shape.is_transposed ? std::min(shape.slide.width.stride, shape.slide.width.output) : 1;
  const bool straddles = shape.groups > 1 && group_columns % tile_columns != 0;
  p.slide = shape.slide;
  p.is_transposed = shape.is_transposed ? 1 : 0;
  p.rows = narrow(shape.rows);
  p.row_spacing = narrow(spacing);
  p.row_tiles = narrow(round_up(shape.rows, spacing * tile_rows)) / int{tile_rows};
  p.groups = narrow(shape.groups);
  p.group_columns = narrow(group_columns);
  p.group_tiles = narrow(divide_up(group_columns, tile_columns) + (straddles ? 1 : 0));
  p.depth = narrow(shape.depth);
  p.vector_depth = shape.depth_step == 1 && shape.depth % 4 == 0 ? p.depth : 0;
  p.pixel_step = narrow(shape.pixel_step);
  p.depth_step = narrow(shape.depth_step);
  const std::int64_t tiles = shape.matrices * p.row_tiles * p.groups * p.group_tiles;
  p.teams = planner.teams(tiles, p.vector_depth > 0 ? p.depth / 4 : p.depth, false, 2);
  return p;
}

ProductShape image_product(const Planner& planner, const Node& node, std::int64_t depth) {
  const Shape& x = planner.shape(node.inputs[0]);
  const Shape& y = planner.shape(node.outputs[0]);
  return {.rows = y.elements(0, y.rank() - 1),
          .groups = x.back() / depth,
          .columns = y.back(),
          .depth = depth,
          .pixel_step = x.back()};
}

parameters::Slide row_slide(std::int64_t rows) {
  return slide_of({{{}, {}, {.input = rows, .output = rows}}});
}

}  // namespace

PlanNode lower_conv(const Node& node, Lowering& lowering) {
  const ops::Conv& op = *node.op.as<ops::Conv>();
  const WeightedNode weighted(node, lowering, op.activation, ops::Layer::convolution,
                              [&op](Operands in) { return packing_of(1, op.checked_filter(in)); });
  // Of a filter that is an input, only the layout tells that it is likely to be depthwise.
  const bool is_known = lowering.graph.is_constant(node.inputs[1]);
  const std::vector<Operand> known = lowering.graph.operands(node);
  const bool is_depthwise = is_known
                                ? op.checked_filter(std::span(known).first(2)).group_inputs == 1
                                : op.layout == ops::Conv::FilterLayout::outputs_last;
  const DataType type = known[0].dtype();
  const Kernel* depthwise = is_depthwise ? weighted_kernel(lowering, "depthwise", type) : nullptr;
  const Kernel* product =
      is_known && is_depthwise ? nullptr : weighted_kernel(lowering, "product", type);

  return [=, &op](Planner& planner, const Node& conv) {
    const std::vector<Operand> in = planner.shapes().operands(conv);
    const auto axes = op.window.slide(in[0].shape, ops::Conv::taps(in[1].shape));
    ProductShape shape = image_product(planner, conv, op.checked_filter(in).group_inputs);
    shape.slide = slide_of(axes);
    if (depthwise != nullptr && shape.depth == 1) {
      parameters::Depthwise p{};
      p.slide = shape.slide;
      p.items = narrow(shape.rows / axes[2].output * divide_up(axes[2].output, 2) *
                       divide_up(shape.columns, 4));
      p.channels = narrow(shape.groups);
      p.multiplier = narrow(shape.columns / shape.groups);
      weighted.launch(planner, conv, *depthwise, p.items, p);
      return;
    }
    // A pointwise convolution needs no coordinates, which spares its work-items their divisions.
    if (std::ranges::all_of(axes, [](const ops::SlidingAxis& axis) {
          return axis.taps == 1 && axis.stride == 1 && axis.input == axis.output;
        })) {
      shape.slide = row_slide(shape.rows);
    }
    const parameters::Product p = tile_product(planner, shape);
    weighted.launch(planner, conv, *product, p.teams, p, Place{});
  };
}

PlanNode lower_transposed_conv(const Node& node, Lowering& lowering) {
  const ops::TransposedConv& op = *node.op.as<ops::TransposedConv>();
  const WeightedNode weighted(
      node, lowering, op.activation, ops::Layer::convolution, [&op](Operands in) {
        op.check_filter(in);
        const Shape& filter = in[1].shape;
        const std::int64_t taps = filter.elements(1, filter.rank() - 1);
        const std::int64_t depth = filter.back();
        return packing_of(1, {filter[0], depth, taps, taps * depth, depth, 1});
      });
  const Kernel* product =
      weighted_kernel(lowering, "product", lowering.graph.type(node.inputs[0]).dtype);

  return [=, &op](Planner& planner, const Node& conv) {
    const std::vector<Operand> in = planner.shapes().operands(conv);
    ProductShape shape = image_product(planner, conv, in[1].shape.back());
    shape.is_transposed = true;
    shape.slide = slide_of(op.slide(in));
    for (parameters::Axis* axis : {&shape.slide.depth, &shape.slide.height, &shape.slide.width}) {
      std::swap(axis->input, axis->output);
    }
    const parameters::Product p = tile_product(planner, shape);
    weighted.launch(planner, conv, *product, p.teams, p, Place{});
  };
}

PlanNode lower_matmul(const Node& node, Lowering& lowering) {
  const ops::MatMul& op = *node.op.as<ops::MatMul>();
  const WeightedNode weighted(
      node, lowering, op.activation, ops::Layer::matrix_product, [&op](Operands in) {
        const ops::MatMul::Weights b = op.checked_weights(in);
        return packing_of(ops::MatMul::batch_shape(in[1].shape).elements(),
                          {b.columns, b.depth, 1, b.column_step, 0, b.depth_step});
      });
  const Kernel* product =
      weighted_kernel(lowering, "product", lowering.graph.type(node.inputs[0]).dtype);

  return [=, &op](Planner& planner, const Node& matmul) {
    const std::vector<Operand> in = planner.shapes().operands(matmul);
    const ops::MatMul::Weights b = op.checked_weights(in);
    const Shape a = op.matrix_shape(in[0].shape, b.depth);
    const Shape a_batches = ops::MatMul::batch_shape(a);
    const Shape b_batches = ops::MatMul::batch_shape(in[1].shape);
    const Shape batches = ops::broadcast_shapes(a_batches, b_batches);
    const std::int64_t rows = a[a.rank() - (op.transpose_a ? 1 : 2)];
    ProductShape shape{.matrices = narrow(batches.elements()),
                       .rows = rows,
                       .columns = b.columns,
                       .depth = b.depth,
                       .pixel_step = op.transpose_a ? 1 : b.depth,
                       .depth_step = op.transpose_a ? rows : 1};
    Place matrices;
    if (b_batches.elements() == 1 && !op.transpose_a) {
      shape.rows *= std::exchange(shape.matrices, 1);
    } else {
      std::vector<std::array<int, 2>> starts;
      starts.reserve(static_cast<std::size_t>(shape.matrices));
      for (std::int64_t batch = 0; batch < shape.matrices; ++batch) {
        starts.push_back({narrow(ops::broadcast_source(batch, batches, a_batches) * rows * b.depth),
                          narrow(ops::broadcast_source(batch, batches, b_batches) * b.depth)});
      }
      matrices = planner.table(starts);
    }
    shape.slide = row_slide(shape.rows);
    const parameters::Product p = tile_product(planner, shape);
    weighted.launch(planner, matmul, *product, p.teams, p, matrices);
  };
}

}  // namespace ranvier::opencl
