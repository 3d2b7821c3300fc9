#include <array>

#include "import/nnapi/lowering.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace ranvier::nnapi {
namespace {

using Layout = ops::Conv::FilterLayout;

// The scalars of the three convolutions: padding, strides, perhaps a count of groups or a depth
// multiplier, the activation, and then perhaps the layout and the dilations.
struct ConvOperands {
  ConvOperands(Lowering& op, Layout layout, bool has_count) {
    const std::size_t implicit_count = has_count ? 8 : 7;
    const bool is_explicit =
        op.input_count() > implicit_count && op.code(implicit_count) != OperandCode::boolean;
    const std::size_t end = implicit_count + (is_explicit ? 3 : 0);
    conv = {op.window(3, is_explicit), layout, op.activation(end - 1)};
    count = has_count ? op.integer(end - 2) : 1;
    nchw = op.flag(end);
    conv.window.axes[1].dilation = op.integer_or(end + 1, 1);
    conv.window.axes[0].dilation = op.integer_or(end + 2, 1);
    filter = op.shape(1);
    require(filter.rank() == 4, "the filter must have 4 axes, got {}", filter);
    require(op.rank(2) == 1, "the bias must have 1 axis, got {}", op.rank(2));
    op.expect_bias_scale(0, 1, 2);
  }

  void emit(Lowering& op, std::int64_t groups) {
    conv.groups = groups;
    op.emit_image(conv, op.tensors(0, 3), nchw);
  }

  ops::Conv conv;
  Shape filter;
  std::int64_t count;
  bool nchw;
};

void lower_conv(Lowering& op) {
  ConvOperands given(op, Layout::outputs_first, false);
  given.conv.window.check();
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const ops::WindowAxis& window = given.conv.window.axes[axis];
    const std::int64_t span = (given.filter[axis + 1] - 1) * window.dilation + 1;
    require(window.pad_before < span && window.pad_after < span,
            "padding of {} and {} must be less than the filter's reach, {}", window.pad_before,
            window.pad_after, span);
  }
  given.emit(op, 1);
}

void lower_depthwise(Lowering& op) {
  ConvOperands given(op, Layout::outputs_last, true);
  require(given.filter[0] == 1, "a depthwise filter's first extent must be 1, got {}",
          given.filter);
  require(given.count > 0 && given.filter[3] % given.count == 0,
          "the depth multiplier must divide the {} output channels, got {}", given.filter[3],
          given.count);
  given.emit(op, given.filter[3] / given.count);
}

void lower_grouped(Lowering& op) {
  ConvOperands given(op, Layout::outputs_first, true);
  require(given.count > 0, "there must be at least one group, got {}", given.count);
  given.emit(op, given.count);
}

template <std::size_t Axis>
void check_filter_axis(const Declarations& operands) {
  const Declaration& filter = operands.input(1);
  require(filter.channel_scales.empty() || filter.channel_axis == Axis,
          "the filter's scales must lie along axis {}, not {}", Axis, filter.channel_axis);
}

void lower_fully_connected(Lowering& op) {
  require(op.rank(1) == 2 && op.rank(2) == 1, "the weights must have 2 axes and the bias 1");
  op.expect_bias_scale(0, 1, 2);
  op.emit(ops::MatMul{.transpose_b = true, .flatten_a = true, .activation = op.activation(3)},
          op.tensors(0, 3));
}

void check_batch_matmul(const Declarations& operands) {
  const std::optional<Shape>& a = operands.input(0).shape;
  const std::optional<Shape>& b = operands.input(1).shape;
  if (a && b) require(a->rank() == b->rank(), "shapes {} and {} differ in rank", *a, *b);
}

void lower_batch_matmul(Lowering& op) {
  // The graph's product would broadcast the batches.
  require(op.rank(0) == op.rank(1) && op.rank(0) >= 2,
          "the inputs must have the same rank, 2 or more, got {} and {}", op.rank(0), op.rank(1));
  if (op.rank(0) > 2) {
    const Shape a = op.shape(0);
    const Shape b = op.shape(1);
    require(ops::MatMul::batch_shape(a) == ops::MatMul::batch_shape(b),
            "shapes {} and {} differ in their batches", a, b);
  }
  op.emit(ops::MatMul{.transpose_a = op.flag(2), .transpose_b = op.flag(3)}, op.tensors(0, 2));
}

constexpr auto convolution_table = std::to_array<OperationRow>({
    {"CONV_2D",
     "F: T@4 T@4 T@1 i*4 {b {i i}} -> T | Q: T@4 T/PC@4 I32@1 i*4 {b {i i}} -> T |"
     "F: T@4 T@4 T@1 i*7 {b {i i}} -> T | Q: T@4 T/PC@4 I32@1 i*7 {b {i i}} -> T",
     lower_conv, check_filter_axis<0>},
    {"DEPTHWISE_CONV_2D",
     "F: T@4 T@4 T@1 i*5 {b {i i}} -> T | Q: T@4 T/PC@4 I32@1 i*5 {b {i i}} -> T |"
     "F: T@4 T@4 T@1 i*8 {b {i i}} -> T | Q: T@4 T/PC@4 I32@1 i*8 {b {i i}} -> T",
     lower_depthwise, check_filter_axis<3>},
    {"GROUPED_CONV_2D",
     "F: T@4 T@4 T@1 i*5 b -> T | Q: T@4 T/PC@4 I32@1 i*5 b -> T |"
     "F: T@4 T@4 T@1 i*8 b -> T | Q: T@4 T/PC@4 I32@1 i*8 b -> T",
     lower_grouped, check_filter_axis<0>},
    {"FULLY_CONNECTED", "F Q: T@2-4 T@2 BIAS@1 i -> T", lower_fully_connected},
    {"BATCH_MATMUL", "F I8 I32: T@2-4 T@2-4 b b -> T", lower_batch_matmul, check_batch_matmul},
});

}  // namespace

OperationRows convolution_rows() { return convolution_table; }

}  // namespace ranvier::nnapi
