#include "import/nnapi/lowering.h"
#include "ops/hashing.h"

namespace ranvier::nnapi {
namespace {

void lower_lsh_projection(Lowering& op) {
  using Output = ops::LshProjection::Output;
  constexpr Output outputs[] = {Output::numbers, Output::bits, Output::offset_numbers};
  const std::int32_t mode = op.integer(3);
  require(mode >= 1 && mode <= 3, "the projection type is {}; it must be 1, 2 or 3", mode);
  const Output output = outputs[mode - 1];
  require(op.has(2) == (output == Output::bits),
          "a dense projection needs weights, and a sparse one must have none");
  op.emit(ops::LshProjection{output}, op.tensors(0, 3));
}

void lower_hashtable_lookup(Lowering& op) { op.emit(ops::TableLookup{}, op.tensors(0, 3)); }

void lower_multinomial(Lowering& op) {
  op.emit(ops::Multinomial{op.integer(1)}, {op.tensor(0), op.tensor(2)});
}

constexpr OperationRow hashing_table[] = {
    {"LSH_PROJECTION", "F: T F/I32/U8 T? i -> I32", lower_lsh_projection},
    {"HASHTABLE_LOOKUP", "F32 U8 I32: I32 I32 T -> T U8", lower_hashtable_lookup},
    {"RANDOM_MULTINOMIAL", "F: T i I32 -> I32", lower_multinomial},
};

}  // namespace

OperationRows hashing_rows() { return hashing_table; }

}  // namespace ranvier::nnapi
