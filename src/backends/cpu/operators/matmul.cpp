#include "ops/matmul.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/operators/conv_support.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/weighted_operator.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/window_product.h"
#include "ops/broadcast.h"

namespace ranvier::cpu {
namespace {

// Where each product of a batch finds its operands, in bytes.
struct BatchOffsets {
  std::size_t a;
  std::size_t packed;
  std::size_t y;
};

class MatMulOperator final : public WeightedOperator<ops::MatMul, Matrices> {
 public:
  MatMulOperator(const Node& node, Lowering& lowering)
      : WeightedOperator(node, lowering), followers_(node, op().activation, lowering) {
    const std::vector<Operand> operands = lowering.graph.operands(node);
    if (has_constant_weights() && operands[1].shape.elements() != 0) {
      pack_now(matrices(operands, &lowering), lowering);
    }
  }

  void plan(PlanBuilder& builder) const override {
    const Shape& b = builder.shape(node().inputs[1]);
    if (b.elements() == 0) {
      builder.add_reference_step(node(), "there is nothing to multiply");
      return;
    }
    const Packed packed =
        plan_weights(builder, [&](Operands operands) { return matrices(operands); });
    const Gemm& gemm = packed.scheme->gemm;
    const std::int64_t depth = gemm.layout().depth;
    const Shape a = op().matrix_shape(builder.shape(inputs[0]), depth);
    const Slot from = op().transpose_a ? plan_transpose(builder, a) : builder.read(inputs[0]);

    // One matrix of weights meets all the rows of a at once.
    const bool is_single = packed.scheme->count == 1;
    const std::int64_t rows = a.elements(is_single ? 0 : a.rank() - 2, a.rank()) / depth;
    const std::vector<BatchOffsets> batches =
        is_single ? std::vector<BatchOffsets>(1) : batch_offsets(a, b, gemm, rows);
    // Threads take whole products if there are enough, and otherwise share each one.
    const int threads = builder.options().threads;
    const std::int64_t tasks =
        task_count(gemm.cycles(rows) * static_cast<double>(batches.size()), threads);
    const bool splits_batches = std::ssize(batches) >= tasks;
    const WorkSplit split(std::ssize(batches), splits_batches ? tasks : 1);
    WindowProduct product(gemm, WindowGeometry::of_rows(rows, depth), sign_flip(inputs[0]),
                          sign_flip(outputs[0]), splits_batches ? 1 : threads);
    const Slot scratch = builder.scratch(product.scratch_bytes() *
                                         static_cast<std::size_t>(splits_batches ? threads : 1));
    if (is_single) {
      // One row has a way of its own, which takes no followers.
      const ConvEnding ending = rows == 1
                                    ? ConvEnding{this, op().activation}
                                    : plan_conv_ending(builder, *this, op().activation, followers_);
      product.set_bounds(ending.bounds);
      product.fetch_ahead(builder.options());
      if (!ending.slopes.empty()) product.set_slopes(ending.slopes);
      builder.take_over_through(*ending.last);
      const Slot to = builder.write(ending.last->outputs[0]);
      return builder.add_step(cost(builder, gemm.kernel_name(packed.owner.get())),
                              [from, to, scratch, packed, product = std::move(product),
                               residual = ending.residual](const StepContext& context) {
                                product.run(
                                    {context.at(from), context.at(packed.slot), context.at(to),
                                     context.at(scratch), context.at(residual)},
                                    context.team);
                              });
    }
    const Slot to = builder.write(outputs[0]);
    builder.add_step(
        cost(builder, gemm.kernel_name(packed.owner.get())), [=](const StepContext& context) {
          context.team.parallel_for(split.ranges(), [&](std::int64_t range, int thread) {
            Team alone(1);
            for (std::int64_t index = split.begin(range); index < split.end(range); ++index) {
              const BatchOffsets& at = batches[static_cast<std::size_t>(index)];
              product.run({context.at(from) + at.a, context.at(packed.slot) + at.packed,
                           context.at(to) + at.y,
                           context.at(scratch) +
                               static_cast<std::size_t>(thread) * product.scratch_bytes()},
                          splits_batches ? alone : context.team);
            }
          });
        });
  }

 private:
  [[nodiscard]] Matrices matrices(Operands operands, Lowering* lowering = nullptr) const {
    const ops::MatMul::Weights b = op().checked_weights(operands);
    return {plain_product({b.columns, b.column_step, b.depth, b.depth_step}, lowering),
            ops::MatMul::batch_shape(operands[1].shape).elements(), Matrices::Kind::batches};
  }

  [[nodiscard]] std::vector<BatchOffsets> batch_offsets(const Shape& a, const Shape& b,
                                                        const Gemm& gemm, std::int64_t rows) const {
    const Shape a_batches = ops::MatMul::batch_shape(a);
    const Shape b_batches = ops::MatMul::batch_shape(b);
    const Shape batches = ops::broadcast_shapes(a_batches, b_batches);
    const std::size_t a_bytes = byte_size(arithmetic().x().dtype, {rows, gemm.layout().depth});
    const std::size_t y_bytes = byte_size(arithmetic().y().dtype, {rows, gemm.layout().columns});
    std::vector<BatchOffsets> offsets;
    for (std::int64_t batch = 0; batch < batches.elements(); ++batch) {
      const auto a_index =
          static_cast<std::size_t>(ops::broadcast_source(batch, batches, a_batches));
      const auto b_index =
          static_cast<std::size_t>(ops::broadcast_source(batch, batches, b_batches));
      offsets.push_back(
          {a_index * a_bytes, b_index * gemm.packed_bytes(), offsets.size() * y_bytes});
    }
    return offsets;
  }

  Slot plan_transpose(PlanBuilder& builder, const Shape& a) const {
    const std::int64_t depth = a[a.rank() - 2];
    const std::int64_t rows = a.back();
    const std::int64_t matrix = depth * rows;
    const StridedCopy copy(
        kernels().best<CopyKernel>(),
        ops::dense_move({{a.elements() / matrix, matrix}, {rows, 1}, {depth, rows}}, 0),
        size_of(arithmetic().x().dtype));
    const Slot from = builder.read(inputs[0]);
    const Slot to = builder.scratch(copy.bytes());
    builder.add_step({"transpose_rows"}, [=](const StepContext& context) {
      copy.run(context.at(from), context.at(to));
    });
    return to;
  }

  ConvFollowers followers_;
};

}  // namespace

Lowered lower_matmul(const Node& node, Lowering& lowering) {
  if (lowering.graph.type(node.inputs[0]).dtype == DataType::int32) {
    return Unsupported{"there are kernels for float32 and 8-bit products, not for int32"};
  }
  return std::make_unique<MatMulOperator>(node, lowering);
}

}  // namespace ranvier::cpu
