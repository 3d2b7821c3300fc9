#include "ops/fill.h"

#include <utility>

#include "base/error.h"

namespace ranvier::ops {
namespace {

void check_query(const Signature& signature) {
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  expect_dtype("the output", signature.output(), {DataType::int32, DataType::int64});
}

void store_integers(const Shape& values, const Result& output) {
  dispatch<std::int32_t, std::int64_t>(output.dtype(), [&]<class T>(T) {
    T* next = output.as<T>();
    for (const std::int64_t value : values) {
      require(std::in_range<T>(value), "an extent of {} does not fit {}", value, output.dtype());
      *next++ = static_cast<T>(value);
    }
  });
}

}  // namespace

void Fill::check(const Signature& signature) const {
  signature.expect_inputs(2);
  signature.expect_outputs(1);
  expect_indices(signature, 0);
  expect_dtype("the output", signature.output(), {signature.input(1).dtype});
}

Shape Fill::infer(Operands inputs) const {
  require(inputs[1].shape.elements() == 1,
          "the value to fill with must be one element, got shape {}", inputs[1].shape);
  const Shape output(inputs[0].integers());
  require(output.is_static(), "the extents must not be negative, got [{}]", joined(output, ","));
  return output;
}

Moves Fill::moves(Operands inputs) const {
  return {{.axes = {{infer(inputs).elements(), 0, 1}}, .input = 1}};
}

void Fill::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  run_moves(moves(inputs), inputs, outputs);
}

void ShapeOf::check(const Signature& signature) const { check_query(signature); }

Shape ShapeOf::infer(Operands inputs) const {
  return {static_cast<std::int64_t>(inputs[0].shape.rank())};
}

void ShapeOf::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  store_integers(inputs[0].shape, outputs[0]);
}

void RankOf::check(const Signature& signature) const { check_query(signature); }

Shape RankOf::infer(Operands /*inputs*/) const { return {}; }

void RankOf::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  store_integers({static_cast<std::int64_t>(inputs[0].shape.rank())}, outputs[0]);
}

}  // namespace ranvier::ops
