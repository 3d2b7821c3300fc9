#include <array>

#include "import/nnapi/lowering.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ranvier::nnapi {
namespace {

using P = ops::Pool::Function;
using R = ops::Reduce::Function;

void emit_pool(Lowering& op, P function) {
  const bool explicit_padding = op.input_count() >= 10;
  const std::size_t width = explicit_padding ? 7 : 4;
  const ops::Pool pool{function,
                       op.window(1, explicit_padding),
                       {op.integer(width + 1), op.integer(width)},
                       op.activation(width + 2)};
  for (std::size_t axis = 0; axis < pool.taps.size(); ++axis) {
    const ops::WindowAxis& sliding = pool.window.axes[axis];
    const std::int64_t pad = std::max(sliding.pad_before, sliding.pad_after);
    require(pad < pool.taps[axis], "a window of {} must be larger than its padding of {}",
            pool.taps[axis], pad);
  }
  op.expect_same_quantization();
  op.emit_image(pool, {op.tensor(0)}, op.flag(width + 3));
}

template <P function>
void lower_pool(Lowering& op) {
  emit_pool(op, function);
}

void emit_reduce(Lowering& op, R function) {
  const bool keep_axes = function == R::mean ? op.integer(2) > 0 : op.flag(2);
  op.expect_same_quantization();
  op.emit_with_an_axis(ops::Reduce{function, keep_axes}, op.tensors(0, 2));
}

template <R function>
void lower_reduce(Lowering& op) {
  emit_reduce(op, function);
}

template <ops::ArgReduce::Function function>
void lower_arg_reduce(Lowering& op) {
  op.emit_with_an_axis(ops::ArgReduce{function}, op.tensors(0, 2));
}

void lower_softmax(Lowering& op) {
  const float beta = op.real(1);
  require(beta > 0, "beta must be positive, got {}", beta);
  op.emit(ops::Softmax{op.integer_or(2, -1), beta}, {op.tensor(0)});
}

void lower_log_softmax(Lowering& op) {
  op.emit(ops::Softmax{.axis = op.integer(2), .beta = op.real(1), .log = true}, {op.tensor(0)});
}

void lower_l2_norm(Lowering& op) { op.emit(ops::L2Norm{op.integer_or(1, -1)}, {op.tensor(0)}); }

void lower_local_response_norm(Lowering& op) {
  op.emit(ops::LocalResponseNorm{.axis = op.integer_or(5, -1),
                                 .radius = op.integer(1),
                                 .bias = op.real(2),
                                 .alpha = op.real(3),
                                 .beta = op.real(4)},
          {op.tensor(0)});
}

void lower_instance_norm(Lowering& op) {
  op.emit_image(ops::MomentNorm{1, 2, op.real(3)}, op.tensors(0, 3), op.flag(4));
}

constexpr std::string_view pool = "F Q: T@4 i*6 {b} -> T | F Q: T@4 i*9 {b} -> T";

constexpr auto reduction_table = std::to_array<OperationRow>({
    {"AVERAGE_POOL_2D", pool, lower_pool<P::average>},
    {"MAX_POOL_2D", pool, lower_pool<P::max>},
    {"L2_POOL_2D", "F: T@4 i*6 {b} -> T | F: T@4 i*9 {b} -> T", lower_pool<P::l2>},
    {"MEAN", "F Q: T@1-4 I32 i -> T", lower_reduce<R::mean>},
    {"REDUCE_SUM", "F: T@1-4 I32 b -> T", lower_reduce<R::sum>},
    {"REDUCE_PROD", "F: T@1-4 I32 b -> T", lower_reduce<R::product>},
    {"REDUCE_MAX", "F Q: T@1-4 I32 b -> T", lower_reduce<R::max>},
    {"REDUCE_MIN", "F Q: T@1-4 I32 b -> T", lower_reduce<R::min>},
    {"REDUCE_ALL", "B8@1-4 I32 b -> B8", lower_reduce<R::all>},
    {"REDUCE_ANY", "B8@1-4 I32 b -> B8", lower_reduce<R::any>},
    {"ARGMAX", "F Q I32: T i -> I32", lower_arg_reduce<ops::ArgReduce::Function::max>},
    {"ARGMIN", "F Q I32: T i -> I32", lower_arg_reduce<ops::ArgReduce::Function::min>},
    {"SOFTMAX", "F Q: T@1-4 f {i} -> T", lower_softmax},
    {"LOG_SOFTMAX", "F: T f i -> T", lower_log_softmax},
    {"L2_NORMALIZATION", "F Q: T@1-4 {i} -> T", lower_l2_norm},
    {"LOCAL_RESPONSE_NORMALIZATION", "F: T@1-4 i f f f {i} -> T", lower_local_response_norm},
    {"INSTANCE_NORMALIZATION", "F: T@4 f f f b -> T", lower_instance_norm},
});

}  // namespace

OperationRows reduction_rows() { return reduction_table; }

}  // namespace ranvier::nnapi
