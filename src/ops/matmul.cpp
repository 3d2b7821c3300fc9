#include "ops/matmul.h"

#include "base/error.h"
#include "ops/broadcast.h"
#include "ops/weighted_sum.h"

namespace ranvier::ops {

namespace {

// Plain int32 products, which wrap, with the interface of a `WeightedSum`.
struct WrappingSum {
  const std::uint32_t* a;
  const std::uint32_t* b;
  std::uint32_t* y;

  [[nodiscard]] std::uint32_t dot(std::int64_t /*column*/, std::int64_t count, std::int64_t a_at,
                                  std::int64_t a_step, std::int64_t b_at,
                                  std::int64_t b_step) const {
    std::uint32_t sum = 0;
    for (std::int64_t k = 0; k < count; ++k) sum += a[a_at + k * a_step] * b[b_at + k * b_step];
    return sum;
  }
  void store(std::int64_t index, std::int64_t /*column*/, std::uint32_t sum) const {
    y[index] = sum;
  }
};

}  // namespace

void MatMul::check(const Signature& signature) const {
  require(!(flatten_a && transpose_a), "a flattened input cannot also be transposed");
  const TensorType plain_int32{DataType::int32};
  if (signature.has_input(0) && signature.input(0) == plain_int32) {
    signature.expect_inputs(2);
    signature.expect_outputs(1);
    expect_same_type("the second input", signature.input(1), plain_int32);
    expect_same_type("the output", signature.output(), plain_int32);
    require(activation == Activation::none(), "an int32 product has no activation");
    return;
  }
  check_weighted_sum(signature, activation, true);
}

MatMul::Weights MatMul::checked_weights(Operands inputs) const {
  const Shape& b = inputs[1].shape;
  require(b.rank() >= 2, "the weights must have at least 2 axes, got {}", b);
  const Weights weights = weights_of(b);
  check_output_channels(inputs, b.rank() - (transpose_b ? 2 : 1), weights.columns);
  return weights;
}

MatMul::Weights MatMul::weights_of(const Shape& b) const {
  const std::int64_t columns = b[b.rank() - (transpose_b ? 2 : 1)];
  const std::int64_t depth = b[b.rank() - (transpose_b ? 1 : 2)];
  return {depth, columns, transpose_b ? 1 : columns, transpose_b ? depth : 1};
}

Shape MatMul::matrix_shape(const Shape& a, std::int64_t depth) const {
  if (flatten_a) {
    require(depth > 0 && a.elements() % depth == 0,
            "input {} does not divide into the rows of {} that the weights expect", a, depth);
    return {a.elements() / depth, depth};
  }
  require(a.rank() >= (transpose_a ? 2 : 1), "input {} has too few axes for a matrix", a);
  const std::int64_t given = a[a.rank() - (transpose_a ? 2 : 1)];
  require(given == depth, "the weights expect rows of {}, but input {} has rows of {}", depth, a,
          given);
  return a.rank() == 1 ? Shape{1, depth} : a;
}

Shape MatMul::batch_shape(const Shape& matrices) {
  return Shape(std::span(matrices.begin(), matrices.rank() - 2));
}

Shape MatMul::infer(Operands inputs) const {
  const Weights weights = checked_weights(inputs);
  const Shape a = matrix_shape(inputs[0].shape, weights.depth);
  Shape output = broadcast_shapes(batch_shape(a), batch_shape(inputs[1].shape));
  if (flatten_a || inputs[0].shape.rank() > 1) {
    output.push_back(a[a.rank() - (transpose_a ? 1 : 2)]);
  }
  output.push_back(weights.columns);
  return output;
}

void MatMul::evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const {
  const Weights b = checked_weights(inputs);
  const Shape a = matrix_shape(inputs[0].shape, b.depth);
  const std::int64_t rows = a[a.rank() - (transpose_a ? 1 : 2)];
  const Shape a_batches = batch_shape(a);
  const Shape b_batches = batch_shape(inputs[1].shape);
  const Shape batches = broadcast_shapes(a_batches, b_batches);
  const std::int64_t row_step = transpose_a ? 1 : b.depth;
  const std::int64_t depth_step = transpose_a ? rows : 1;
  const auto loop = [&](const auto& weighted) {
    std::int64_t index = 0;
    for (std::int64_t batch = 0; batch < batches.elements(); ++batch) {
      const std::int64_t a_at = broadcast_source(batch, batches, a_batches) * rows * b.depth;
      const std::int64_t b_at = broadcast_source(batch, batches, b_batches) * b.columns * b.depth;
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < b.columns; ++column) {
          weighted.store(index++, column,
                         weighted.dot(column, b.depth, a_at + row * row_step, depth_step,
                                      b_at + column * b.column_step, b.depth_step));
        }
      }
    }
  };
  if (inputs[0].dtype() == DataType::int32) {
    using Bits = std::uint32_t;
    return loop(WrappingSum{inputs[0].as<Bits>(), inputs[1].as<Bits>(), outputs[0].as<Bits>()});
  }
  with_weighted_sum(inputs, outputs[0], b.columns, activation, evaluation.rounding, loop,
                    Layer::matrix_product);
}

std::int64_t MatMul::multiply_adds(Operands inputs, const Shape& output) const {
  return checked_multiply(output.elements(), checked_weights(inputs).depth);
}

}  // namespace ranvier::ops
