#include <bit>

#include "backends/opencl/operators/arguments.h"
#include "backends/opencl/operators/lowerings.h"
#include "base/arithmetic.h"
#include "ops/compare.h"
#include "ops/convert.h"
#include "ops/scalar_math.h"
#include "ops/unary.h"

namespace ranvier::opencl {
namespace {

constexpr int byte_values = 256;

std::int32_t stored_byte(const TensorType& type, int bits) {
  return type.dtype == DataType::int8 ? static_cast<std::int8_t>(bits) : bits;
}

ops::ByteTable requantizing_table(const TensorType& x, const TensorType& y, Rounding rounding) {
  const ops::Requantizer requantizer(x, y, rounding);
  ops::ByteTable table{};
  for (int bits = 0; bits < byte_values; ++bits) {
    table[bits] = static_cast<std::uint8_t>(requantizer(stored_byte(x, bits)));
  }
  return table;
}

PlanNode lower_lookup(Lowering& lowering, const ops::ByteTable& entries) {
  const Kernel* copy = lowering.kernel("copy");
  const Place table = lowering.upload(entries.data(), entries.size());
  return [=](Planner& planner, const Node& node) {
    launch_move(planner, *copy, linear_move(planner.shape(node.outputs[0]).elements()),
                planner.place(node.inputs[0]), planner.place(node.outputs[0]), table);
  };
}

Loops loops_of_inputs(const Planner& planner, const Node& node) {
  return broadcast_loops(
      planner.shape(node.outputs[0]),
      {planner.shape(node.input(0)), planner.shape(node.input(1)), planner.shape(node.input(2))});
}

int output_count(const Planner& planner, const Node& node) {
  return narrow(planner.shape(node.outputs[0]).elements());
}

PlanNode lower_integers(Lowering& lowering, int function, IntegerRange range) {
  const Kernel* kernel = lowering.kernel("integers");
  return [=](Planner& planner, const Node& node) {
    const Loops loops = loops_of_inputs(planner, node);
    const int count = output_count(planner, node);
    planner.launch(*kernel, count, count, loops.rank(), function, range.min, range.max,
                   planner.table(loops), planner.place(node.input(0)), planner.place(node.input(1)),
                   planner.place(node.outputs[0]));
  };
}

// With `saturates`, integers are brought within the output's range as floats always are.
PlanNode lower_plain_cast(const Node& node, Lowering& lowering, bool saturates) {
  const DataType x = lowering.graph.type(node.inputs[0]).dtype;
  const DataType y = lowering.graph.type(node.outputs[0]).dtype;
  if (x == y) return lower_view(node, lowering);
  const bool is_bounded = !is_floating(y) && (saturates || is_floating(x));
  const IntegerRange range = range_of(is_bounded ? y : DataType::int64);
  const Kernel* kernel = lowering.kernel("cast");
  return [=](Planner& planner, const Node& cast) {
    const int count = output_count(planner, cast);
    planner.launch(*kernel, count, count, range.min, range.max, planner.place(cast.inputs[0]),
                   planner.place(cast.outputs[0]));
  };
}

}  // namespace

PlanNode lower_binary(const Node& node, Lowering& lowering) {
  using Function = ops::Binary::Function;
  const ops::Binary& op = *node.op.as<ops::Binary>();
  const TensorType& a = lowering.graph.type(node.inputs[0]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  const bool is_8bit = y.dtype == DataType::int8 || y.dtype == DataType::uint8;
  const parameters::FloatBinary real{static_cast<int>(op.function), bounds_of(op.activation)};
  if (!is_8bit && !is_floating(y.dtype)) {
    return lower_integers(lowering, real.function, op.activation.stored_range({y.dtype}));
  }

  parameters::ByteArithmetic quantized{};
  Place table;
  if (is_8bit) {
    const ops::QuantizedBinary binary(op, a, lowering.graph.type(node.inputs[1]), y,
                                      lowering.rounding);
    quantized = arithmetic_of(binary);
    if (op.function > Function::mul) {
      std::vector<std::uint8_t> results(std::size_t{byte_values} * byte_values);
      for (int bits = 0; bits < std::ssize(results); ++bits) {
        results[bits] = static_cast<std::uint8_t>(
            binary(stored_byte(a, bits / byte_values), stored_byte(a, bits % byte_values)));
      }
      table = lowering.upload(results);
    }
  }
  const Kernel* kernel = op.function > Function::squared_difference
                             ? lowering.kernel("binary", "rare", "-DINTEGER=0 -DRARE=1")
                             : lowering.kernel_for("binary", y.dtype);
  return [=](Planner& planner, const Node& binary) {
    Loops loops = loops_of_inputs(planner, binary);
    const Loop row = loops.peel();
    const parameters::Pairs p{output_count(planner, binary) / row.extent * divide_up(row.extent, 4),
                              loops.rank(), row.extent, row.steps[0], row.steps[1]};
    planner.launch(*kernel, p.items, p, real, quantized, planner.table(loops), table,
                   planner.place(binary.inputs[0]), planner.place(binary.inputs[1]),
                   planner.place(binary.outputs[0]));
  };
}

PlanNode lower_compare(const Node& node, Lowering& lowering) {
  const ops::Compare& op = *node.op.as<ops::Compare>();
  const int function = static_cast<int>(op.function);
  const bool is_coarse = op.coarse_if_exact && lowering.rounding == Rounding::exact;
  const Kernel* kernel = lowering.kernel("compare");
  return [=](Planner& planner, const Node& compare) {
    const TensorType& a = *planner.shapes()[compare.inputs[0]].type;
    const TensorType& b = *planner.shapes()[compare.inputs[1]].type;
    const Loops loops = loops_of_inputs(planner, compare);
    const parameters::Comparison p{output_count(planner, compare),
                                   loops.rank(),
                                   function,
                                   a.zero_point(),
                                   b.zero_point(),
                                   a.scale(),
                                   b.scale(),
                                   is_coarse && a.is_quantized_8bit() ? 1 : 0,
                                   multiplier_of(FixedPointMultiplier::of(a.scale())),
                                   multiplier_of(FixedPointMultiplier::of(b.scale()))};
    planner.launch(*kernel, p.items, p, planner.table(loops), planner.place(compare.inputs[0]),
                   planner.place(compare.inputs[1]), planner.place(compare.outputs[0]));
  };
}

PlanNode lower_select(const Node& node, Lowering& lowering) {
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  Place tables;
  if (y.is_quantized_8bit()) {
    tables = lowering.upload(
        std::vector{requantizing_table(lowering.graph.type(node.inputs[1]), y, lowering.rounding),
                    requantizing_table(lowering.graph.type(node.inputs[2]), y, lowering.rounding)});
  }
  const int unit = static_cast<int>(size_of(y.dtype));
  const Kernel* kernel = lowering.kernel("choose");
  return [=](Planner& planner, const Node& select) {
    const Loops loops = loops_of_inputs(planner, select);
    const int count = output_count(planner, select);
    planner.launch(*kernel, count, count, loops.rank(), unit, planner.table(loops), tables,
                   planner.place(select.inputs[0]), planner.place(select.inputs[1]),
                   planner.place(select.inputs[2]), planner.place(select.outputs[0]));
  };
}

PlanNode lower_unary(const Node& node, Lowering& lowering) {
  using Function = ops::Unary::Function;
  const ops::Unary& op = *node.op.as<ops::Unary>();
  const TensorType& x = lowering.graph.type(node.inputs[0]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  const int function = static_cast<int>(op.function);
  if (size_of(x.dtype) == 1) return lower_lookup(lowering, op.table(x, y, lowering.rounding));
  if (!is_floating(x.dtype)) {
    const bool is_clamp = op.function == Function::clamp;
    return lower_integers(lowering, function,
                          is_clamp ? op.bounds.stored_range(y) : range_of(y.dtype));
  }
  const bool is_rare =
      op.function == Function::sin || op.function == Function::cos || op.function >= Function::tan;
  const Kernel* kernel =
      is_rare ? lowering.kernel("unary", "rare", "-DRARE=1") : lowering.kernel("unary");
  return [=](Planner& planner, const Node& unary) {
    const parameters::FloatUnary p{output_count(planner, unary), function, op.alpha,
                                   bounds_of(op.bounds)};
    planner.launch(*kernel, divide_up(p.count, 4), p, planner.place(unary.inputs[0]),
                   planner.place(unary.outputs[0]));
  };
}

PlanNode lower_byte_map(const Node& /*node*/, Lowering& lowering) {
  const Kernel* copy = lowering.kernel("copy");
  return [=](Planner& planner, const Node& map) {
    launch_move(planner, *copy, linear_move(output_count(planner, map)),
                planner.place(map.inputs[0]), planner.place(map.outputs[0]),
                planner.place(map.inputs[1]));
  };
}

PlanNode lower_convert(const Node& node, Lowering& lowering) {
  const TensorType& x = lowering.graph.type(node.inputs[0]);
  const TensorType& y = lowering.graph.type(node.outputs[0]);
  if (is_floating(x.dtype) && is_floating(y.dtype)) return lower_plain_cast(node, lowering, false);
  if (size_of(x.dtype) == 1 && size_of(y.dtype) == 1) {
    return lower_lookup(lowering, requantizing_table(x, y, lowering.rounding));
  }

  const SharedQuantization& quantization = (is_floating(x.dtype) ? y : x).quantization;
  std::vector<std::array<std::int32_t, 2>> entries;
  entries.reserve(quantization.scales.size());
  for (const float scale : quantization.scales) {
    entries.push_back(
        {std::bit_cast<std::int32_t>(scale), quantization.zero_points[entries.size()]});
  }
  const Place channels = lowering.upload(entries);
  const parameters::Conversion fixed{
      .count = 0,
      .exact = lowering.is_exact(),
      .channels = narrow(std::ssize(entries)),
      .run = 1,
      .x_zero = x.zero_point(),
      .rescaling = rescaling_of(Rescale::of(static_cast<double>(x.scale()) / y.scale())),
      .stored = stored_of(y)};
  const Kernel* kernel = lowering.kernel("convert");
  return [=, axis = quantization.axis](Planner& planner, const Node& convert) {
    parameters::Conversion p = fixed;
    p.count = output_count(planner, convert);
    if (p.channels > 1) p.run = narrow(ops::step_of(planner.shape(convert.outputs[0]), axis));
    planner.launch(*kernel, p.count, p, channels, planner.place(convert.inputs[0]),
                   planner.place(convert.outputs[0]));
  };
}

PlanNode lower_cast(const Node& node, Lowering& lowering) {
  return lower_plain_cast(node, lowering, node.op.as<ops::Cast>()->saturates);
}

}  // namespace ranvier::opencl
