#include "backends/cpu/folding.h"

#include "backends/cpu/kernels/unary.h"
#include "backends/cpu/strided_copy.h"
#include "ops/convert.h"
#include "ops/transpose.h"

namespace ranvier::cpu {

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

}  // namespace ranvier::cpu
