#pragma once

#include "backends/cpu/kernels/normalize.h"

namespace ranvier::cpu {

/// Runs a kernel of `Norm::recorded`. A short pixel would start a loop and may end in a partial
/// vector, so this repeats the parameters, and takes many pixels as one row.
void rescale_pixels(const FloatNormKernel& kernel, const NormAttributes& attributes,
                    FloatLines pixels);

}  // namespace ranvier::cpu
