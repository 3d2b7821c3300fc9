#pragma once

#include <memory>

#include "backends/backend.h"

namespace ranvier {

namespace cpu {
class PinnedKernels;
}

/// Tuned kernels for the host's instruction set. It takes every node: one without a tuned step runs
/// its reference loop, and the profile says why.
const Backend& cpu_backend();

/// The same, held to the `pinned` kernels, which must outlive it and all that it compiles.
std::unique_ptr<Backend> make_cpu_backend(const cpu::PinnedKernels& pinned);

}  // namespace ranvier
