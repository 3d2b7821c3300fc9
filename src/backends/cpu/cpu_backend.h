#pragma once

#include "backends/backend.h"

namespace ranvier {

/// Tuned kernels for the host's instruction set. It takes every node: one without a tuned step runs
/// its reference loop, and the profile says why.
const Backend& cpu_backend();

}  // namespace ranvier
