// Binary, Compare and Select.

#include "backends/cpu/kernels/binary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/operators/broadcast_step.h"
#include "backends/cpu/operators/byte_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/format.h"
#include "ops/compare.h"

namespace ranvier::cpu {
namespace {

// Where one short row meets many, as a bias or a gate does, each would end in a partial vector. So
// the one is repeated, and the many are taken as a few long rows.
void run_binary_rows(const BinaryKernel& kernel, const BinaryArithmetic& arithmetic,
                     BroadcastRows rows) {
  constexpr std::size_t room = 4096;
  const std::size_t repeating = rows.inputs[0].row_step == 0 ? 0 : 1;
  BroadcastRows::Input& one = rows.inputs[repeating];
  BroadcastRows::Input& many = rows.inputs[1 - repeating];
  const std::size_t bytes = many.row_step;
  if (rows.rows < 8 || one.row_step != 0 || one.is_spread || many.is_spread ||
      bytes % buffer_alignment == 0 || bytes > room / 8) {
    kernel.run(arithmetic, rows);
    return;
  }
  const std::size_t size = bytes / rows.width;
  const std::size_t total = rows.rows * bytes;
  const std::size_t length = std::min(
      {round_up(room / 8, std::lcm(bytes, buffer_alignment)), room / bytes * bytes, total});
  alignas(buffer_alignment) std::array<std::byte, room> repeated;
  std::memcpy(repeated.data(), one.data, bytes);
  for (std::size_t filled = bytes; filled < length; filled *= 2) {
    std::memcpy(&repeated[filled], repeated.data(), std::min(filled, length - filled));
  }
  one.data = repeated.data();
  many.row_step = length;
  rows.rows = total / length;
  rows.width = length / size;
  kernel.run(arithmetic, rows);
  many.data += rows.rows * length;
  rows.y += rows.rows * length;
  rows.rows = 1;
  rows.width = total % length / size;
  kernel.run(arithmetic, rows);
}

class BinaryOperator final : public CpuOperator {
 public:
  BinaryOperator(const Node& node, const BinaryKernel& kernel, const BinaryArithmetic& arithmetic)
      : CpuOperator(node), kernel_(kernel), arithmetic_(arithmetic) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    BinaryArithmetic arithmetic = arithmetic_;
    arithmetic.a.sign_flip = sign_flip(inputs[0]);
    arithmetic.b.sign_flip = sign_flip(inputs[1]);
    arithmetic.epilogue.sign_flip = sign_flip(outputs[0]);
    add_broadcast_step(builder, *this, kernel_.info.name(),
                       arithmetic.epilogue.kind == Epilogue::Kind::exact_bytes ? 2 : 0.5,
                       [arithmetic, this](const BroadcastRows& rows) {
                         run_binary_rows(kernel_, arithmetic, rows);
                       });
  }

 private:
  const BinaryKernel& kernel_;
  BinaryArithmetic arithmetic_;
};

class CompareOperator final : public CpuOperator {
 public:
  CompareOperator(const Node& node, const CompareKernel& kernel, const Relation& relation)
      : CpuOperator(node), kernel_(kernel), relation_(relation) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    Relation relation = relation_;
    relation.a.sign_flip = sign_flip(inputs[0]);
    relation.b.sign_flip = sign_flip(inputs[1]);
    add_broadcast_step(
        builder, *this, kernel_.info.name(), 0.5,
        [relation, this](const BroadcastRows& rows) { kernel_.run(relation, rows); });
  }

 private:
  const CompareKernel& kernel_;
  Relation relation_;
};

class SelectOperator final : public CpuOperator {
 public:
  SelectOperator(const Node& node, const SelectKernel& kernel)
      : CpuOperator(node), kernel_(kernel) {}

  void plan(PlanBuilder& builder) const override {
    add_broadcast_step(builder, *this, kernel_.info.name(), 0.5, kernel_.run);
  }

 private:
  const SelectKernel& kernel_;
};

DataType kernel_dtype(const TensorType& type) {
  return type.dtype == DataType::int8 ? DataType::uint8 : type.dtype;
}

BinaryArithmetic::Input byte_input(const TensorType& type, const Rescale& rescale) {
  return {rescale, static_cast<std::uint8_t>(unsigned_zero_point(type))};
}

}  // namespace

Lowered lower_binary(const Node& node, Lowering& lowering) {
  using enum ops::Binary::Function;
  if (auto chain = lower_byte_chain(node, lowering)) return chain;
  ops::Binary op = *node.op.as<ops::Binary>();
  const TensorType& a = lowering.graph.type(node.inputs[0]);
  const TensorType& b = lowering.graph.type(node.inputs[1]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  // Of two bytes, the smaller is true if both are, and the larger if either is.
  const bool is_logical = op.function == logical_and || op.function == logical_or;
  if (is_logical) op.function = op.function == logical_and ? min : max;
  const DataType dtype = is_logical ? DataType::uint8 : kernel_dtype(y);
  const auto* kernel = lowering.kernels.find<BinaryKernel>(
      [&](const BinaryKernel& row) { return row.function == op.function && row.dtype == dtype; });
  if (kernel == nullptr) {
    return Unsupported{format_text("no kernel has this function for {}", y.dtype)};
  }

  BinaryArithmetic arithmetic;
  if (dtype == DataType::int32) {
    if (op.activation != ops::Activation::none()) return Unsupported{"int32 has an activation"};
    return std::make_unique<BinaryOperator>(node, *kernel, arithmetic);
  }
  arithmetic.epilogue = bounded_epilogue(y, op.activation, lowering.options.rounding, 0);
  if (dtype == DataType::uint8) {
    if (!is_logical && !y.is_quantized()) return Unsupported{"the bytes are not quantised"};
    const ops::QuantizedBinary numbers(op, a, b, y, lowering.options.rounding);
    arithmetic.a = byte_input(a, numbers.a_rescale);
    arithmetic.b = byte_input(b, numbers.b_rescale);
    arithmetic.y_rescale = numbers.y_rescale;
    arithmetic.headroom = numbers.headroom;
    if (std::max({numbers.a_rescale.factor, numbers.b_rescale.factor, numbers.y_rescale.factor}) >
        BinaryArithmetic::largest_factor) {
      return Unsupported{"the output's scale is too fine beside the inputs'"};
    }
  }
  return std::make_unique<BinaryOperator>(node, *kernel, arithmetic);
}

Lowered lower_compare(const Node& node, Lowering& lowering) {
  const TensorType& a = lowering.graph.type(node.inputs[0]);
  const TensorType& b = lowering.graph.type(node.inputs[1]);
  const auto* kernel = lowering.kernels.find<CompareKernel>(
      [&](const CompareKernel& row) { return row.dtype == kernel_dtype(a); });
  if (kernel == nullptr) return Unsupported{format_text("no kernel compares {}", a.dtype)};
  const ops::Compare& op = *node.op.as<ops::Compare>();
  const Relation relation{
      op.holds(std::partial_ordering::less),    op.holds(std::partial_ordering::equivalent),
      op.holds(std::partial_ordering::greater), op.holds(std::partial_ordering::unordered),
      byte_input(a, {a.scale(), {}}),           byte_input(b, {b.scale(), {}})};
  return std::make_unique<CompareOperator>(node, *kernel, relation);
}

Lowered lower_select(const Node& node, Lowering& lowering) {
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  if (lowering.graph.type(node.inputs[1]) != y || lowering.graph.type(node.inputs[2]) != y) {
    return Unsupported{"a choice must be requantised"};
  }
  const auto* kernel = lowering.kernels.find<SelectKernel>(
      [&](const SelectKernel& row) { return row.element_bytes == size_of(y.dtype); });
  if (kernel == nullptr) return Unsupported{format_text("no kernel selects {}", y.dtype)};
  return std::make_unique<SelectOperator>(node, *kernel);
}

}  // namespace ranvier::cpu
