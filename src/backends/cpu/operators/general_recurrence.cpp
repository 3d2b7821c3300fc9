#include <algorithm>
#include <array>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/recurrent.h"
#include "backends/cpu/operators/lowerings.h"
#include "base/arithmetic.h"
#include "ops/recurrence.h"

namespace ranvier::cpu {
namespace {

// Each turn takes the whole batch through two products: one for both gates, and one for the
// candidate. Their rows are dense, so that one call of a kernel squashes all of them.
class GruOperator final : public CpuOperator {
  using Op = ops::Recurrence;

 public:
  GruOperator(const Node& node, Lowering& lowering)
      : CpuOperator(node),
        op_(*node.op.as<Op>()),
        node_(node),
        kernel_(lowering.kernels.best<FloatCellKernel>()),
        units_(lowering.graph.operand(inputs[Op::weights]).shape[1]),
        gates_(pack(lowering, 0, 2 * units_)),
        candidate_(pack(lowering, 2 * units_, units_)) {}

  void plan(PlanBuilder& builder) const override {
    const auto sequence =
        ops::Sequence::of(op_.traversal, builder.shape(inputs[Op::sums]), 3 * units_);
    const auto room = [&](std::int64_t width) {
      return builder.scratch(padded(sequence.batch * width) * sizeof(float));
    };
    builder.add_step({kernel_.info.name(), builder.shapes().multiply_adds(node_)},
                     [this, sequence, sums = builder.read(inputs[Op::sums]),
                      first = builder.read(node_.input(Op::h)), y = builder.write(outputs[0]),
                      h = builder.write(outputs[1]), gates = room(2 * units_),
                      candidates = room(units_), reset = room(units_)](const StepContext& context) {
                       const Arrays arrays{context.at<float>(sums),       context.at<float>(y),
                                           context.at<float>(h),          context.at<float>(gates),
                                           context.at<float>(candidates), context.at<float>(reset)};
                       const std::int64_t count = sequence.batch * units_;
                       if (const float* given = context.at<float>(first)) {
                         std::copy_n(given, count, arrays.h);
                       } else {
                         std::fill_n(arrays.h, count, 0.0F);
                       }
                       for (std::int64_t turn = 0; turn < sequence.steps; ++turn)
                         take_turn(sequence, turn, arrays);
                     });
  }

 private:
  struct Product {
    Gemm gemm;
    std::shared_ptr<std::byte> packed;

    void operator()(const float* x, std::int64_t rows, float* y) const {
      constexpr auto size = static_cast<std::int64_t>(sizeof(float));
      gemm.multiply(
          gemm.plain_rows(reinterpret_cast<const std::byte*>(x), rows, gemm.layout().depth * size),
          packed.get(), gemm.panels(),
          {reinterpret_cast<std::byte*>(y), gemm.layout().columns * size,
           gemm.arithmetic().epilogue(0)});
    }
  };
  struct Arrays {
    const float* sums;
    float* y;
    float* h;
    float* gates;
    float* candidates;
    float* reset;
  };

  static std::size_t padded(std::int64_t count) {
    return round_up(static_cast<std::size_t>(count), unit_grain);
  }

  Product pack(Lowering& lowering, std::int64_t first, std::int64_t columns) const {
    const TensorType& type = lowering.graph.type(inputs[Op::weights]);
    const Gemm gemm(lowering.kernels,
                    SumArithmetic(type, type, type, {}, lowering.options.rounding),
                    {columns, units_, units_});
    const std::shared_ptr<std::byte> packed = lowering.weights.allocate(gemm.packed_bytes());
    gemm.pack(lowering.graph.operand(inputs[Op::weights]).data,
              lowering.graph.operand(node_.input(Op::bias)).data, first, packed.get());
    return {gemm, packed};
  }

  void take_turn(const ops::Sequence& sequence, std::int64_t turn, const Arrays& arrays) const {
    const std::int64_t units = units_;
    const bool resets_first = op_.cell == Op::Cell::gru;
    // Calls `visit(element of h, its first gate, its first sum, element of y)`.
    const auto for_each_unit = [&](const auto& visit) {
      for (std::int64_t item = 0; item < sequence.batch; ++item) {
        const std::int64_t row = sequence.row(item, turn, sequence.steps);
        for (std::int64_t unit = 0; unit < units; ++unit) {
          visit(item * units + unit, arrays.gates + 2 * item * units + unit,
                arrays.sums + 3 * row * units + unit, row * units + unit);
        }
      }
    };
    const auto squash = [&](ops::CellFunction function, float* values, std::int64_t count) {
      kernel_.activate(function, values, nullptr, static_cast<std::size_t>(count), values);
    };
    gates_(arrays.h, sequence.batch, arrays.gates);
    for_each_unit([&](std::int64_t, float* gate, const float* sum, std::int64_t) {
      gate[0] += sum[0];
      gate[units] += sum[units];
    });
    squash(ops::CellFunction::logistic, arrays.gates, 2 * sequence.batch * units);
    if (resets_first) {
      for_each_unit([&](std::int64_t at, const float* gate, const float*, std::int64_t) {
        arrays.reset[at] = gate[units] * arrays.h[at];
      });
    }
    candidate_(resets_first ? arrays.reset : arrays.h, sequence.batch, arrays.candidates);
    for_each_unit([&](std::int64_t at, const float* gate, const float* sum, std::int64_t) {
      arrays.candidates[at] =
          sum[2 * units] + arrays.candidates[at] * (resets_first ? 1 : gate[units]);
    });
    squash(ops::CellFunction::tanh, arrays.candidates, sequence.batch * units);
    for_each_unit([&](std::int64_t at, const float* gate, const float*, std::int64_t in_y) {
      arrays.y[in_y] = arrays.h[at] =
          gate[0] * arrays.h[at] + (1 - gate[0]) * arrays.candidates[at];
    });
  }

  const Op& op_;
  const Node& node_;
  const FloatCellKernel& kernel_;
  std::int64_t units_;
  Product gates_;
  Product candidate_;
};

}  // namespace

Lowered lower_recurrence(const Node& node, Lowering& lowering) {
  using Op = ops::Recurrence;
  const Op& op = *node.op.as<Op>();
  if (op.gates() != 3 || op.clip != ops::Activation::none() ||
      node.input(Op::lengths) != no_value || !op.functions[0].is(ops::Unary::Function::logistic) ||
      !op.functions[1].is(ops::Unary::Function::tanh)) {
    return Unsupported{"only a GRU with the usual functions, no clip and no lengths has a kernel"};
  }
  const Operand weights = lowering.graph.operand(node.input(Op::weights));
  const Operand bias = lowering.graph.operand(node.input(Op::bias));
  if (weights.data == nullptr || weights.shape.rank() != 2 || weights.shape.elements() == 0 ||
      weights.shape[0] != 3 * weights.shape[1] ||
      (bias.present() && (bias.data == nullptr || bias.shape != Shape{weights.shape[0]}))) {
    return Unsupported{"the recurrent weights and bias are not constants of a GRU's shapes"};
  }
  return std::make_unique<GruOperator>(node, lowering);
}

}  // namespace ranvier::cpu
