#include "ops/block_weights.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace ranvier::ops {

void UnpackWeights::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(2, 1);
  signature.expect_outputs(1);
  expect_dtype("the tensor of codes", signature.input(0), {uint8});
  expect_dtype("the tensor of scales", signature.input(1), {float32});
  if (signature.has_input(2))
    expect_dtype("the tensor of zero points", signature.input(2), {uint8, float32});
  expect_dtype("the output", signature.output(), {float32});
  require(bits == 2 || bits == 4 || bits == 8, "a code must have 2, 4 or 8 bits, got {}", bits);
  require(block > 0 && block % 8 == 0 && block <= 65536,
          "the block size must be a multiple of 8 up to 65536, got {}", block);
  require(rows > 0 && depth > 0, "the weights must not be empty, got [{},{}]", rows, depth);
}

Shape UnpackWeights::infer(Operands inputs) const {
  const std::int64_t blocks = Shape{depth}.elements() / block + (depth % block != 0 ? 1 : 0);
  const auto expect_row = [&](std::string_view role, const Operand& operand, std::int64_t count) {
    require(operand.shape.elements() == checked_multiply(rows, count),
            "{} must be {} rows of {}, got shape {}", role, rows, count, operand.shape);
  };
  expect_row("the codes", inputs[0], blocks * block * bits / 8);
  expect_row("the scales", inputs[1], blocks);
  if (const Operand& zeros = optional_operand(inputs, 2); zeros.present()) {
    expect_row("the zero points", zeros,
               zeros.dtype() == DataType::uint8 ? divide_up(blocks * bits, 8) : blocks);
  }
  return {rows, depth};
}

void UnpackWeights::evaluate(Operands inputs, Results outputs,
                             const Evaluation& /*evaluation*/) const {
  const std::int64_t blocks = divide_up(depth, block);
  const Operand& zeros = optional_operand(inputs, 2);
  const auto code = [&](const std::uint8_t* packed, std::int64_t index) {
    return static_cast<float>((packed[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1));
  };
  auto* y = outputs[0].as<float>();
  for (std::int64_t index = 0; index < rows * blocks; ++index) {
    auto zero = static_cast<float>(1 << (bits - 1));
    if (zeros.present()) {
      zero = zeros.dtype() == DataType::float32
                 ? zeros.as<float>()[index]
                 : code(zeros.as<std::uint8_t>() + index / blocks * divide_up(blocks * bits, 8),
                        index % blocks);
    }
    const std::int64_t count = std::min(block, depth - index % blocks * block);
    for (std::int64_t at = 0; at < count; ++at) {
      *y++ = (code(inputs[0].as<std::uint8_t>(), index * block + at) - zero) *
             inputs[1].as<float>()[index];
    }
  }
}

}  // namespace ranvier::ops
