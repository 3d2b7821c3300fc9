#include <algorithm>
#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "import/onnx/layers.h"
#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/algebra.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/pad.h"
#include "ops/reduce.h"
#include "ops/transposed_conv.h"
#include "ops/unary.h"

namespace ranvier::onnx {
namespace {

std::size_t filter_spatial_rank(const Lowering& op, ValueId filter) {
  const std::size_t listed = op.integers("kernel_shape").size();
  if (listed > 0) return listed;
  require(op.rank(filter) >= 3, "the filter must have at least 3 axes, got {}", op.rank(filter));
  return op.rank(filter) - 2;
}

std::int64_t window_span(const ops::WindowAxis& axis, std::int64_t taps) {
  require(taps >= 1, "a window's extents must be positive, got {}", taps);
  return checked_add(checked_multiply(taps - 1, axis.dilation), 1);
}

// [inputs, outputs of a group, taps...] to [outputs, taps..., inputs of a group].
ValueId transposed_conv_filter(Lowering& op, ValueId filter, std::size_t axes) {
  const std::int64_t groups = op.integer("group", 1);
  Integers order(axes + (groups == 1 ? 2 : 3));
  std::iota(order.begin(), order.end(), 0);
  const auto inputs = order.begin() + (groups == 1 ? 0 : 1);
  std::rotate(inputs, inputs + 1, order.end());
  if (groups == 1) return op.transpose(filter, order);
  const Shape shape = op.shape(filter);
  require(groups > 0 && shape[0] % groups == 0, "{} groups do not divide filter {}", groups, shape);
  Integers grouped{groups, shape[0] / groups};
  grouped.insert(grouped.end(), shape.begin() + 1, shape.end());
  Integers merged(shape.begin() + 1, shape.end());
  merged[0] *= groups;
  merged.push_back(shape[0] / groups);
  return op.reshape(op.transpose(op.reshape(filter, grouped), order), merged);
}

void lower_conv_transpose(Lowering& op) {
  const ValueId x = op.input(0);
  const ValueId filter = op.input(1);
  const std::size_t axes = filter_spatial_rank(op, filter);
  require(op.rank(filter) == axes + 2, "the filter must have {} axes, got {}", axes + 2,
          op.rank(filter));
  ops::TransposedConv conv{read_window(op, axes)};
  conv.groups = op.integer("group", 1);
  const Integers extra = window_attribute(op, "output_padding", axes, 0);
  const Integers wanted = op.integers("output_shape");
  require(wanted.empty() || wanted.size() >= axes, "output_shape must have {} entries, got {}",
          axes, wanted.size());
  const ops::Padding padding = std::exchange(conv.window.padding, ops::Padding::given);
  for (std::size_t index = 0; index < axes; ++index) {
    ops::WindowAxis& axis = conv.window.axes[index];
    conv.output_padding[index] = extra[index];
    if (wanted.empty() && padding == ops::Padding::given) continue;
    // What is cut from the full result to leave input * stride, or the extent that is wanted.
    const auto place = static_cast<std::int64_t>(index) + 2;
    std::int64_t cut =
        checked_add(window_span(axis, op.extent(filter, place)) - axis.stride, extra[index]);
    if (!wanted.empty()) {
      const std::int64_t extent = wanted[wanted.size() - axes + index];
      require(extent >= 0, "output_shape holds {}", extent);
      cut = checked_add(cut, checked_multiply(op.extent(x, place), axis.stride) - extent);
    }
    if (cut < 0)
      conv.output_padding[index] =
          checked_add(extra[index], checked_multiply(std::exchange(cut, 0), -1));
    axis.pad_before = padding == ops::Padding::same_upper ? cut / 2 : cut - cut / 2;
    axis.pad_after = cut - axis.pad_before;
  }
  const ValueId y = op.add(conv, {op.to_channels_last(x, axes + 2),
                                  transposed_conv_filter(op, filter, axes), op.optional_input(2)});
  op.set_output(op.to_channels_first(y, axes + 2));
}

// ceil_mode is more padding at the end, short of what would let a window begin in the padding.
ops::Pool read_pool(const Lowering& op, ops::Pool::Function function) {
  const Integers taps = op.integers("kernel_shape");
  ops::Pool pool{function, read_window(op, taps.size()), taps};
  if (!op.flag("ceil_mode") || pool.window.padding != ops::Padding::given) return pool;
  for (std::size_t index = 0; index < taps.size(); ++index) {
    ops::WindowAxis& axis = pool.window.axes[index];
    axis.pad_after = std::min(axis.pad_after + axis.stride - 1, window_span(axis, taps[index]) - 1);
  }
  return pool;
}

// Gathers each window's cells, and looks up the place of the largest.
ValueId max_pool_indices(Lowering& op, const ops::Pool& pool) {
  const Shape x = op.shape(op.input(0));
  const Shape image = op.shape(op.to_channels_last(op.input(0), x.rank()));
  const auto axes = pool.window.slide(image, pool.taps);
  const std::int64_t windows = Shape{axes[0].output, axes[1].output, axes[2].output}.elements();
  const std::int64_t taps = Shape(pool.taps).elements();
  const std::int64_t planes = x.elements(0, 2);
  if (checked_add(checked_multiply(windows, taps), planes) > 1 << 24) {
    fail(ErrorKind::limit, "input {} is too large for the indices of its maxima", x);
  }
  const bool is_column_major = op.flag("storage_order");
  Integers cells;
  Integers reported;
  for (std::int64_t entry = 0; entry < windows * taps; ++entry) {
    std::array<std::int64_t, 3> at{};
    std::int64_t window = entry / taps;
    std::int64_t tap = entry % taps;
    for (std::size_t index = axes.size(); index-- > 0;) {
      const ops::SlidingAxis& axis = axes[index];
      const ops::CoveredInputs covered = ops::covered_inputs(axis, window % axis.output);
      // A tap in the padding repeats the last real one.
      at[index] =
          covered.first +
          std::min(tap % axis.taps, std::max<std::int64_t>(covered.count - 1, 0)) * axis.dilation;
      window /= axis.output;
      tap /= axis.taps;
    }
    cells.push_back((at[0] * axes[1].input + at[1]) * axes[2].input + at[2]);
    reported.push_back(is_column_major ? (at[2] * axes[1].input + at[1]) * axes[0].input + at[0]
                                       : cells.back());
  }
  const auto multiples = [&](const Shape& shape, std::int64_t step) {
    Integers values;
    for (std::int64_t index = 0; index < shape.elements(); ++index) values.push_back(index * step);
    return op.constant(values, shape);
  };
  const ValueId gathered = op.add(ops::Gather{.axis = 1}, {op.reshape(op.input(0), {planes, -1}),
                                                           op.constant(cells, {windows, taps})});
  const ValueId best = op.add(ops::ArgReduce{}, {gathered, op.constant({2})}, {DataType::int64});
  const ValueId entries = op.add(ops::Binary{}, {best, multiples({windows}, taps)});
  const ValueId within_plane = op.add(ops::Gather{}, {op.constant(reported), entries});
  const ValueId indices =
      op.add(ops::Binary{}, {within_plane, multiples({planes, 1}, x.elements(2, x.rank()))});
  Integers extents{x[0], x[1]};
  for (const ops::SlidingAxis& axis : std::span(axes).last(pool.taps.size()))
    extents.push_back(axis.output);
  return op.reshape(indices, extents);
}

template <ops::Pool::Function function>
void lower_pool(Lowering& op) {
  op.declare_output_types({op.dtype(op.input(0)), DataType::int64});
  const std::size_t rank = op.integers("kernel_shape").size() + 2;
  op.set_output(
      op.to_channels_first(add_pool(op, function, op.to_channels_last(op.input(0), rank)), rank));
  if (function == ops::Pool::Function::max && op.wants_output(1)) {
    op.set_output(1, max_pool_indices(op, read_pool(op, function)));
  }
}

// (sum |x|^p)^(1/p), where `sum` does the adding.
template <class Sum>
void emit_p_norm(Lowering& op, const Sum& sum) {
  const auto p = static_cast<double>(op.integer("p", 2));
  const ops::Binary power{ops::Binary::Function::pow};
  const ValueId size = op.add(ops::Unary{ops::Unary::Function::abs}, {op.input(0)});
  op.emit(power, {sum(op.add(power, {size, op.scalar(p)})), op.scalar(1 / p)});
}

void lower_lp_pool(Lowering& op) {
  ops::Pool pool = read_pool(op, ops::Pool::Function::average);
  pool.counts_padding = true;
  const std::size_t rank = pool.taps.size() + 2;
  emit_p_norm(op, [&](ValueId x) {
    const ValueId mean = op.to_channels_first(op.add(pool, {op.to_channels_last(x, rank)}), rank);
    return op.add(ops::Binary{ops::Binary::Function::mul},
                  {mean, op.scalar(static_cast<double>(Shape(pool.taps).elements()))});
  });
}

ValueId reduce_spatial(Lowering& op, ops::Reduce::Function function, ValueId x) {
  return op.add(ops::Reduce{function, true}, {x, op.constant(consecutive(2, Term(op, x).rank()))});
}

template <ops::Reduce::Function function>
void lower_global_pool(Lowering& op) {
  op.set_output(reduce_spatial(op, function, op.input(0)));
}

void lower_global_lp_pool(Lowering& op) {
  emit_p_norm(op, [&](ValueId x) { return reduce_spatial(op, ops::Reduce::Function::sum, x); });
}

void lower_batch_normalization(Lowering& op) {
  if (op.flag("training_mode") || op.wants_output(1))
    fail(ErrorKind::unsupported, "training is not supported");
  op.emit(ops::BatchNorm{1, op.real("epsilon", 1e-5F)}, op.inputs());
}

ValueId scaled_by(Lowering& op, ValueId x, float factor) {
  if (factor == 1.0F) return x;
  return op.add(ops::Binary{ops::Binary::Function::mul}, {x, op.scalar(factor, op.dtype(x))});
}

}  // namespace

Integers window_attribute(const Lowering& op, std::string_view name, std::size_t count,
                          std::int64_t least) {
  Integers values = op.integers(name);
  if (values.empty()) values.assign(count, least);
  require(values.size() == count &&
              std::ranges::all_of(values, [&](std::int64_t value) { return value >= least; }),
          "attribute '{}' must have {} entries of {} or more, got [{}]", name, count, least,
          joined(values, ","));
  return values;
}

ops::Window read_window(const Lowering& op, std::size_t axes) {
  if (axes < 1 || axes > ops::Window::max_axes) {
    fail(ErrorKind::unsupported, "a window must have 1 to {} axes, got {}", ops::Window::max_axes,
         axes);
  }
  const std::string mode = op.text("auto_pad", "NOTSET");
  ops::Window window;
  if (mode == "SAME_UPPER") {
    window.padding = ops::Padding::same_upper;
  } else if (mode == "SAME_LOWER") {
    window.padding = ops::Padding::same_lower;
  } else {
    require(mode == "NOTSET" || mode == "VALID" || mode.empty(),
            "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, got '{}'", mode);
  }
  const Integers strides = window_attribute(op, "strides", axes, 1);
  const Integers dilations = window_attribute(op, "dilations", axes, 1);
  const Integers pads = mode == "NOTSET" || mode.empty() ? window_attribute(op, "pads", 2 * axes, 0)
                                                         : Integers(2 * axes);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    window.axes.push_back({strides[axis], dilations[axis], pads[axis], pads[axes + axis]});
  }
  window.check();
  return window;
}

ValueId add_conv(Lowering& op, ValueId x, ValueId filter, ValueId bias) {
  const std::size_t rank = filter_spatial_rank(op, filter) + 2;
  const ops::Conv conv{.window = read_window(op, rank - 2), .groups = op.integer("group", 1)};
  require(conv.groups >= 1, "group must be positive, got {}", conv.groups);
  return op.to_channels_first(
      op.add(conv, {op.to_channels_last(x, rank), op.to_channels_last(filter, rank), bias}), rank);
}

ValueId add_pool(Lowering& op, ops::Pool::Function function, ValueId x) {
  ops::Pool pool = read_pool(op, function);
  if (function != ops::Pool::Function::average || !op.flag("count_include_pad"))
    return op.add(pool, {x});
  pool.counts_padding = !op.flag("ceil_mode") || pool.window.padding != ops::Padding::given;
  if (pool.counts_padding) return op.add(pool, {x});
  // The declared padding counts, but not the overhang beyond it. So the first is made real.
  const ops::Window declared = read_window(op, pool.taps.size());
  Integers pads{0, 0};
  for (std::size_t index = 0; index < declared.axes.size(); ++index) {
    ops::WindowAxis& axis = pool.window.axes[index];
    const std::int64_t after = std::min(declared.axes[index].pad_after, axis.pad_after);
    pads.insert(pads.end(), {std::exchange(axis.pad_before, 0), after});
    axis.pad_after -= after;
  }
  pads.insert(pads.end(), {0, 0});
  return op.add(pool, {op.add(ops::Pad{}, {x, op.constant(pads, {std::ssize(pads) / 2, 2})})});
}

ValueId add_gemm(Lowering& op, ValueId a, ValueId b, ValueId c) {
  for (const ValueId matrix : {a, b}) {
    const Shape shape = op.known_shape(matrix).value_or(Shape{1, 1});
    require(shape.rank() == 2 || (matrix != b && op.opset() >= 29),
            "the inputs must be matrices, got {}", shape);
  }
  const ops::MatMul product{.transpose_a = op.flag("transA") && (op.opset() < 29 || op.rank(a) > 1),
                            .transpose_b = op.flag("transB")};
  const float alpha = op.real("alpha", 1.0F);
  const float beta = op.real("beta", 1.0F);
  if (c == no_value || beta == 0) return scaled_by(op, op.add(product, {a, b}), alpha);
  c = scaled_by(op, c, beta);
  const std::int64_t columns =
      op.known_shape(b).value_or(Shape{-1, -1})[product.transpose_b ? 0 : 1];
  const bool is_bias = columns > 0 && (op.known_shape(c) == Shape{columns} ||
                                       op.known_shape(c) == Shape{1, columns});
  if (alpha == 1.0F && is_bias && is_floating(op.dtype(a))) return op.add(product, {a, b, c});
  return op.add(ops::Binary{}, {scaled_by(op, op.add(product, {a, b}), alpha), c});
}

ValueId add_matmul(Lowering& op, ValueId a, ValueId b, const TensorType& result) {
  if (result.dtype == DataType::float64 || result.dtype == DataType::int64) {
    const bool has_rows = op.rank(a) != 1;
    const bool has_columns = op.rank(b) != 1;
    const ops::Einsum product{{has_rows ? ".ik" : "k", has_columns ? ".kj" : "k"},
                              format_text(".{}{}", has_rows ? "i" : "", has_columns ? "j" : "")};
    return op.add(product, {a, b}, result);
  }
  if (op.rank(b) != 1) return op.add(ops::MatMul{}, {a, b}, result);
  return op.squeeze(op.add(ops::MatMul{}, {a, op.unsqueeze(b, {1})}, result), {-1});
}

namespace {

void lower_fused_matmul(Lowering& op) {
  if (op.flag("transBatchA") || op.flag("transBatchB"))
    fail(ErrorKind::unsupported, "transposing the batch is not supported");
  const auto operand = [&](std::size_t index, const char* flag) {
    const std::size_t rank = op.rank(op.input(index));
    if (!op.flag(flag) || rank < 2) return op.input(index);
    Integers order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank - 2], order[rank - 1]);
    return op.transpose(op.input(index), order);
  };
  const ValueId a = operand(0, "transA");
  const ValueId product = add_matmul(op, a, operand(1, "transB"), {op.dtype(a)});
  op.set_output(scaled_by(op, product, op.real("alpha", 1.0F)));
}

}  // namespace

std::span<const OperatorRow> layer_rows() {
  static constexpr auto rows = std::to_array<OperatorRow>({
      {"AveragePool", lower_pool<ops::Pool::Function::average>},
      {"BatchNormalization", lower_batch_normalization},
      {"Conv",
       [](Lowering& op) {
         op.set_output(add_conv(op, op.input(0), op.input(1), op.optional_input(2)));
       }},
      {"ConvTranspose", lower_conv_transpose},
      {"Gemm",
       [](Lowering& op) {
         op.set_output(add_gemm(op, op.input(0), op.input(1), op.optional_input(2)));
       }},
      {"GlobalAveragePool", lower_global_pool<ops::Reduce::Function::mean>},
      {"GlobalLpPool", lower_global_lp_pool},
      {"GlobalMaxPool", lower_global_pool<ops::Reduce::Function::max>},
      {"LpPool", lower_lp_pool},
      {"MatMul",
       [](Lowering& op) {
         op.set_output(add_matmul(op, op.input(0), op.input(1), {op.dtype(op.input(0))}));
       }},
      {"MaxPool", lower_pool<ops::Pool::Function::max>},
      {"com.microsoft.FusedMatMul", lower_fused_matmul},
  });
  return rows;
}

}  // namespace ranvier::onnx
