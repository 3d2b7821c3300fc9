// Binary, Compare and Select.

#include "backends/cpu/kernels/binary.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/broadcast_operator.h"
#include "backends/cpu/operators/byte_chain.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/format.h"
#include "ops/compare.h"

namespace ranvier::cpu {
namespace {

// Where one short row meets many, as a bias or a gate does, each would start a loop and may end in
// a partial vector. So the one is repeated, and the many are taken as a few long rows.
void run_binary_rows(const BinaryKernel& kernel, const BinaryArithmetic& arithmetic,
                     BroadcastRows rows) {
  constexpr std::size_t room = 4096;
  const std::size_t repeating = rows.inputs[0].row_step == 0 ? 0 : 1;
  BroadcastRows::Input& one = rows.inputs[repeating];
  BroadcastRows::Input& many = rows.inputs[1 - repeating];
  const std::size_t bytes = many.row_step;
  if (rows.rows < 8 || one.row_step != 0 || one.is_spread || many.is_spread ||
      bytes > room / (bytes % buffer_alignment == 0 ? 16 : 8)) {
    kernel.run(arithmetic, rows);
    return;
  }
  const std::size_t size = bytes / rows.width;
  const std::size_t total = rows.rows * bytes;
  const std::size_t length = std::min(
      {round_up(room / 4, std::lcm(bytes, buffer_alignment)), room / bytes * bytes, total});
  alignas(buffer_alignment) std::array<std::byte, room> repeated;
  fill_repeating(repeated.data(), length, one.data, bytes);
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

class BinaryOperator final : public BroadcastOperator, public InPlaceOperator {
 public:
  BinaryOperator(const Node& node, const Lowering& lowering, const BinaryKernel& kernel,
                 const BinaryArithmetic& arithmetic)
      : BroadcastOperator(node, lowering), kernel_(kernel), arithmetic_(arithmetic) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const BinaryArithmetic arithmetic = with_sign_flips();
    add_broadcast_step(builder, kernel_.info.name(),
                       arithmetic.epilogue.kind == Epilogue::Kind::exact_bytes ? 2 : 0.5,
                       [arithmetic, this](const BroadcastRows& rows) {
                         run_binary_rows(kernel_, arithmetic, rows);
                       });
  }

  // The other operand is an image too, or one pixel, or one element.
  [[nodiscard]] std::optional<InPlaceStage> in_place_stage(PlanBuilder& builder,
                                                           ValueId image) const override {
    const std::size_t side = inputs[0] == image ? 0 : 1;
    const Operand& x = builder.shapes()[image];
    const Shape& other = builder.shape(inputs[1 - side]);
    const bool is_image = other.elements() == x.shape.elements();
    const bool is_spread = other.elements() == 1;
    const bool is_pixel = !is_image && !is_spread;
    if (is_pixel && (other.back() != x.shape.back() || other.elements() != other.back())) {
      return std::nullopt;
    }
    const std::size_t size = size_of(x.dtype());
    const auto channels = static_cast<std::size_t>(x.shape.back());
    return InPlaceStage{
        kernel_.info.name(),
        [=, this, arithmetic = with_sign_flips(), slot = builder.read(inputs[1 - side])](
            const StepContext& context, std::byte* data, std::size_t offset, std::size_t bytes) {
          const std::size_t width = is_pixel ? channels : bytes / size;
          BroadcastRows rows{.y = data, .rows = bytes / size / width, .width = width};
          rows.inputs[side] = {data, width * size};
          rows.inputs[1 - side] = {context.at(slot) + (is_image ? offset : 0), 0, is_spread};
          run_binary_rows(kernel_, arithmetic, rows);
        }};
  }

 private:
  [[nodiscard]] BinaryArithmetic with_sign_flips() const {
    BinaryArithmetic arithmetic = arithmetic_;
    arithmetic.a.sign_flip = sign_flip(inputs[0]);
    arithmetic.b.sign_flip = sign_flip(inputs[1]);
    arithmetic.epilogue.sign_flip = sign_flip(outputs[0]);
    return arithmetic;
  }

  const BinaryKernel& kernel_;
  BinaryArithmetic arithmetic_;
};

class CompareOperator final : public BroadcastOperator {
 public:
  CompareOperator(const Node& node, const Lowering& lowering, const CompareKernel& kernel,
                  const Relation& relation)
      : BroadcastOperator(node, lowering), kernel_(kernel), relation_(relation) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    Relation relation = relation_;
    relation.a.sign_flip = sign_flip(inputs[0]);
    relation.b.sign_flip = sign_flip(inputs[1]);
    add_broadcast_step(
        builder, kernel_.info.name(), 0.5,
        [relation, this](const BroadcastRows& rows) { kernel_.run(relation, rows); });
  }

 private:
  const CompareKernel& kernel_;
  Relation relation_;
};

class SelectOperator final : public BroadcastOperator {
 public:
  SelectOperator(const Node& node, const Lowering& lowering, const SelectKernel& kernel)
      : BroadcastOperator(node, lowering), kernel_(kernel) {}

  void plan(PlanBuilder& builder) const override {
    add_broadcast_step(builder, kernel_.info.name(), 0.5, kernel_.run);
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
  if (dtype == DataType::int32 || dtype == DataType::int64) {
    if (op.activation != ops::Activation::none()) {
      return Unsupported{format_text("{} has an activation", dtype)};
    }
    return std::make_unique<BinaryOperator>(node, lowering, *kernel, arithmetic);
  }
  arithmetic.epilogue = bounded_epilogue(y, op.activation, lowering.options.rounding, 0);
  if (dtype == DataType::uint8) {
    if (!is_logical && !y.is_quantized()) return Unsupported{"the bytes are not quantised"};
    const ops::QuantizedBinary numbers(op, a, b, y, lowering.options.rounding);
    arithmetic.a = byte_input(a, numbers.a_rescale);
    arithmetic.b = byte_input(b, numbers.b_rescale);
    arithmetic.y_rescale = numbers.y_rescale;
    arithmetic.headroom = numbers.headroom;
    arithmetic.has_one_type = a == y && b == y;
    if (op.function == mul) {
      arithmetic.a.rescale = {};  // It is not used.
      // Every product but zero saturates either way.
      float& factor = arithmetic.y_rescale.factor;
      if (!arithmetic.epilogue.is_exact())
        factor = std::min(factor, BinaryArithmetic::largest_factor);
    }
    // Where no byte is a factor of another, there is room for more. A bias of zeros, which has any
    // scale, may need even that: if one step of a term outweighs all of the other, its size no
    // longer matters.
    const bool is_linear =
        (op.function == add || op.function == sub || op.function == min || op.function == max) &&
        !arithmetic.epilogue.is_exact();
    const float limit = BinaryArithmetic::largest_factor * (is_linear ? 128 : 1);
    float& a_factor = arithmetic.a.rescale.factor;
    float& b_factor = arithmetic.b.rescale.factor;
    if (is_linear && std::min(a_factor, b_factor) < limit / 512) {
      a_factor = std::min(a_factor, limit);
      b_factor = std::min(b_factor, limit);
    }
    if (std::max({a_factor, b_factor, arithmetic.y_rescale.factor}) > limit) {
      return Unsupported{"the output's scale is too fine beside the inputs'"};
    }
  }
  return std::make_unique<BinaryOperator>(node, lowering, *kernel, arithmetic);
}

Lowered lower_compare(const Node& node, Lowering& lowering) {
  const TensorType& a = lowering.graph.type(node.inputs[0]);
  const TensorType& b = lowering.graph.type(node.inputs[1]);
  const auto* kernel = lowering.kernels.find<CompareKernel>(
      [&](const CompareKernel& row) { return row.dtype == kernel_dtype(a); });
  if (kernel == nullptr) return Unsupported{format_text("no kernel compares {}", a.dtype)};
  const ops::Compare& op = *node.op.as<ops::Compare>();
  if (op.coarse_if_exact && lowering.options.rounding == Rounding::exact) {
    return Unsupported{"exact mode rounds the operands"};
  }
  const Relation relation{
      op.holds(std::partial_ordering::less),    op.holds(std::partial_ordering::equivalent),
      op.holds(std::partial_ordering::greater), op.holds(std::partial_ordering::unordered),
      byte_input(a, {a.scale(), {}}),           byte_input(b, {b.scale(), {}})};
  return std::make_unique<CompareOperator>(node, lowering, *kernel, relation);
}

Lowered lower_select(const Node& node, Lowering& lowering) {
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  if (lowering.graph.type(node.inputs[1]) != y || lowering.graph.type(node.inputs[2]) != y) {
    return Unsupported{"a choice must be requantised"};
  }
  const auto* kernel = lowering.kernels.find<SelectKernel>(
      [&](const SelectKernel& row) { return row.element_bytes == size_of(y.dtype); });
  if (kernel == nullptr) return Unsupported{format_text("no kernel selects {}", y.dtype)};
  return std::make_unique<SelectOperator>(node, lowering, *kernel);
}

}  // namespace ranvier::cpu
