#pragma once

#include "backends/backend.h"
#include "backends/cpu/kernel_catalog.h"
#include "ops/operator.h"

namespace ranvier::cpu {

/// `Backend::try_fold`, for what whole models' weights go through: transposes, and float16's
/// widening.
bool try_fold(const KernelCatalog& kernels, const Operator& op, Operands inputs, Results outputs);

/// The same for long products, sums and dequantising, by running them on `cpu`.
bool try_run(const Backend& cpu, CompileOptions options, const Operator& op, Operands inputs,
             Results outputs);

}  // namespace ranvier::cpu
