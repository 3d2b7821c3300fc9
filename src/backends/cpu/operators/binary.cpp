#include "backends/cpu/kernels/binary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/operators/byte_chain.h"
#include "backends/cpu/operators/split_step.h"
#include "base/format.h"

namespace ranvier::cpu {
namespace {

// Neighbouring axes of the output along which each input either runs or stays put.
struct BroadcastAxis {
  std::size_t extent = 1;
  std::size_t a_step = 0;  // In bytes.
  std::size_t b_step = 0;
};

// Innermost first, and at least two.
std::vector<BroadcastAxis> merge_broadcast_axes(const Shape& a, const Shape& b, const Shape& y,
                                                std::size_t size) {
  std::vector<BroadcastAxis> axes;
  std::size_t a_step = size;
  std::size_t b_step = size;
  for (std::size_t back = 1; back <= y.rank(); ++back) {
    const auto extent = static_cast<std::size_t>(y[y.rank() - back]);
    if (extent == 1) continue;
    const bool a_runs = back <= a.rank() && a[a.rank() - back] != 1;
    const bool b_runs = back <= b.rank() && b[b.rank() - back] != 1;
    if (axes.empty() || a_runs != (axes.back().a_step != 0) ||
        b_runs != (axes.back().b_step != 0)) {
      axes.push_back({1, a_runs ? a_step : 0, b_runs ? b_step : 0});
    }
    axes.back().extent *= extent;
    if (a_runs) a_step *= extent;
    if (b_runs) b_step *= extent;
  }
  axes.resize(std::max<std::size_t>(axes.size(), 2));
  return axes;
}

// Where one short row meets many, as a bias or a gate does, each would end in a partial vector. So
// the one is repeated, and the many are taken as a few long rows.
void run_binary_rows(const BinaryKernel& kernel, const BinaryArithmetic& arithmetic,
                     BinaryRows rows) {
  constexpr std::size_t room = 4096;
  BinaryRows::Input& one = rows.a.row_step == 0 ? rows.a : rows.b;
  BinaryRows::Input& many = rows.a.row_step == 0 ? rows.b : rows.a;
  const std::size_t bytes = rows.row_bytes;
  if (one.row_step != 0 || one.is_spread || many.is_spread || bytes % buffer_alignment == 0 ||
      bytes > room / 8 || rows.rows < 8) {
    kernel.run(arithmetic, rows);
    return;
  }
  const std::size_t whole_vectors = std::lcm(bytes, buffer_alignment);
  const std::size_t total = rows.rows * bytes;
  const std::size_t length =
      std::min({round_up(room / 8, whole_vectors), room / bytes * bytes, total});
  alignas(buffer_alignment) std::array<std::byte, room> repeated;
  std::memcpy(repeated.data(), one.data, bytes);
  for (std::size_t filled = bytes; filled < length; filled *= 2) {
    std::memcpy(&repeated[filled], repeated.data(), std::min(filled, length - filled));
  }
  one.data = repeated.data();
  many.row_step = rows.row_bytes = length;
  rows.rows = total / length;
  kernel.run(arithmetic, rows);
  many.data += rows.rows * length;
  rows.y += rows.rows * length;
  rows.rows = 1;
  rows.row_bytes = total % length;
  kernel.run(arithmetic, rows);
}

class BinaryOperator final : public CpuOperator {
 public:
  BinaryOperator(const Node& node, const BinaryKernel& kernel, const BinaryArithmetic& arithmetic)
      : CpuOperator(node), kernel_(kernel), arithmetic_(arithmetic) {}

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const Operand& output = builder.shapes()[outputs[0]];
    const std::size_t size = size_of(output.dtype());
    const std::vector<BroadcastAxis> axes = merge_broadcast_axes(
        builder.shape(inputs[0]), builder.shape(inputs[1]), output.shape, size);
    BinaryArithmetic arithmetic = arithmetic_;
    arithmetic.a.sign_flip = sign_flip(inputs[0]);
    arithmetic.b.sign_flip = sign_flip(inputs[1]);
    arithmetic.epilogue.sign_flip = sign_flip(outputs[0]);
    const Slot a = builder.read(inputs[0]);
    const Slot b = builder.read(inputs[1]);
    const Slot y = builder.write_in_place(outputs[0], inputs);
    const auto rows_at = [=, columns = axes[0], rows = axes[1]](const StepContext& context) {
      return BinaryRows{{context.at(a), rows.a_step, columns.a_step == 0},
                        {context.at(b), rows.b_step, columns.b_step == 0},
                        context.at(y),
                        1,
                        columns.extent * size};
    };
    const double cycles = arithmetic.epilogue.kind == Epilogue::Kind::exact_bytes ? 2 : 0.5;
    const auto width = static_cast<std::int64_t>(axes[0].extent);

    if (axes[1].extent == 1) {
      add_split_step(builder, kernel_.info.name(), width, cycles, buffer_alignment,
                     [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                       BinaryRows part = rows_at(context);
                       part.a.data += first * axes[0].a_step;
                       part.b.data += first * axes[0].b_step;
                       part.y += first * size;
                       part.row_bytes = count * size;
                       kernel_.run(arithmetic, part);
                     });
      return;
    }
    add_split_step(builder, kernel_.info.name(), output.shape.elements() / width,
                   cycles * static_cast<double>(width), 1,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     run_range(arithmetic, axes, rows_at(context), first, first + count);
                   });
  }

 private:
  // `origin` is the first row of the tensors.
  void run_range(const BinaryArithmetic& arithmetic, std::span<const BroadcastAxis> axes,
                 const BinaryRows& origin, std::size_t row, std::size_t end) const {
    while (row < end) {
      BinaryRows part = origin;
      part.y += row * part.row_bytes;
      part.rows = std::min(axes[1].extent - row % axes[1].extent, end - row);
      std::size_t rest = row;
      for (const BroadcastAxis& axis : axes.subspan(1)) {
        part.a.data += rest % axis.extent * axis.a_step;
        part.b.data += rest % axis.extent * axis.b_step;
        rest /= axis.extent;
      }
      run_binary_rows(kernel_, arithmetic, part);
      row += part.rows;
    }
  }

  const BinaryKernel& kernel_;
  BinaryArithmetic arithmetic_;
};

}  // namespace

Lowered lower_binary(const Node& node, Lowering& lowering) {
  if (auto chain = lower_byte_chain(node, lowering)) return chain;
  const ops::Binary& op = *node.op.as<ops::Binary>();
  const Rounding rounding = lowering.options.rounding;
  const TensorType& a = lowering.graph.type(node.inputs[0]);
  const TensorType& b = lowering.graph.type(node.inputs[1]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  const Unsupported no_kernel{format_text("no kernel has this function for {}", y.dtype)};
  if (y.dtype != DataType::float32 && !y.is_quantized_8bit()) return no_kernel;

  BinaryArithmetic arithmetic;
  arithmetic.epilogue = bounded_epilogue(y, op.activation, rounding, 0);
  if (y.is_quantized_8bit()) {
    const ops::QuantizedBinary numbers(op, a, b, y, rounding);
    arithmetic.a = {numbers.a_rescale, static_cast<std::uint8_t>(unsigned_zero_point(a))};
    arithmetic.b = {numbers.b_rescale, static_cast<std::uint8_t>(unsigned_zero_point(b))};
    arithmetic.y_rescale = numbers.y_rescale;
    arithmetic.headroom = numbers.headroom;
    if (std::max({numbers.a_rescale.factor, numbers.b_rescale.factor, numbers.y_rescale.factor}) >
        BinaryArithmetic::largest_factor) {
      return Unsupported{"the output's scale is too fine beside the inputs'"};
    }
  }
  const auto* kernel = lowering.kernels.find<BinaryKernel>([&](const BinaryKernel& row) {
    return row.function == op.function && row.takes_floats == (y.dtype == DataType::float32);
  });
  if (kernel == nullptr) return no_kernel;
  return std::make_unique<BinaryOperator>(node, *kernel, arithmetic);
}

}  // namespace ranvier::cpu
