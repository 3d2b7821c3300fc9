#include "backends/cpu/folding.h"

#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/strided_copy.h"
#include "ops/binary.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/matmul.h"
#include "ops/transpose.h"

namespace ranvier::cpu {
namespace {

// Only float products may then differ from the reference loop, as they would in a run. Exporters
// leave those on constants such as embeddings of positions.
bool is_worth_a_plan(const Operator& op, Operands inputs, const Result& y) {
  using enum ops::Binary::Function;
  constexpr std::int64_t least_rounds = 1 << 14;
  if (op.as<ops::MatMul>() != nullptr || op.as<ops::Conv>() != nullptr)
    return op.multiply_adds(inputs, y.shape) >= least_rounds;
  if (y.dtype() != DataType::float32 || y.shape.elements() < least_rounds) return false;
  if (const auto* binary = op.as<ops::Binary>())
    return binary->function == add || binary->function == sub || binary->function == mul;
  return op.as<ops::Convert>() != nullptr && size_of(inputs[0].dtype()) == 1 &&
         !inputs[0].type->is_per_channel();
}

}  // namespace

bool try_fold(const KernelCatalog& kernels, const Operator& op, Operands inputs, Results outputs) {
  if (inputs.empty() || outputs.size() != 1 || outputs[0].shape.elements() == 0) return false;
  const Operand& x = inputs[0];
  const Result& y = outputs[0];
  if (op.as<ops::Transpose>() != nullptr) {
    StridedCopy(kernels.best<CopyKernel>(), ops::Transpose{}.moves(inputs).front(),
                size_of(x.dtype()))
        .run(x.as<std::byte>(), y.as<std::byte>());
    return true;
  }
  const bool converts = op.as<ops::Convert>() != nullptr || op.as<ops::Cast>() != nullptr;
  if (!converts || x.dtype() != DataType::float16 || y.dtype() != DataType::float32) return false;
  const auto* kernel = kernels.find<ConvertKernel>(
      [](const ConvertKernel& row) { return row.kind == ConvertKernel::Kind::to_float32; });
  // Without an instruction for it, the reference loop is the quicker.
  if (kernel == nullptr || kernel->info.isa() < Isa::avx2) return false;
  kernel->run({}, x.data, y.data, static_cast<std::size_t>(y.shape.elements()));
  return true;
}

bool try_run(const Backend& cpu, CompileOptions options, const Operator& op, Operands inputs,
             Results outputs) {
  if (outputs.size() != 1 || !is_worth_a_plan(op, inputs, outputs[0])) return false;
  Graph graph;
  std::vector<ValueId> arguments;
  std::vector<Operand> given;
  std::vector<const void*> data;
  for (const Operand& input : inputs) {
    arguments.push_back(input.present() ? graph.add_value({"", *input.type, input.shape})
                                        : no_value);
    if (!input.present()) continue;
    graph.inputs.push_back(arguments.back());
    given.push_back(input);
    data.push_back(input.data);
  }
  graph.outputs = {graph.add_node(op, std::move(arguments), *outputs[0].type, "its constants")};
  options.threads = 1;
  const ShapeFlow flow(graph);
  const std::unique_ptr<CompiledPartition> compiled = cpu.compile(graph, flow, options);
  const ResolvedShapes shapes(graph, flow, given, {options.rounding});
  const std::unique_ptr<Plan> plan = compiled->plan(shapes);
  const Buffer arena(plan->arena_bytes());
  Team alone(1);
  plan->run({data, {&outputs[0].data, 1}, arena.data()}, {&alone});
  return true;
}

}  // namespace ranvier::cpu
