#pragma once

#include "graph/graph.h"

namespace ranvier::onnx {

/// Exporters spell the phase of a spectrum as atan(imaginary / real), which is NaN for a bin that
/// is exactly zero. Other runtimes leave rounding in such a bin, but our transform cancels exactly.
/// So those real parts get a trace added, far less than that rounding, and the phase is 0.
void guard_phases(Graph& graph);

}  // namespace ranvier::onnx
