#pragma once

#include <sched.h>

#include <optional>
#include <string>

namespace ranvier {

/// Those of `allowed` that are the big cores of a CPU with big and little ones, as Linux describes
/// them under `devices`. Nothing if all are alike, or if just one is big: it would not outrun the
/// rest together.
std::optional<cpu_set_t> big_cores(const cpu_set_t& allowed, const std::string& devices);

/// The same for this thread's affinity mask, on this machine.
std::optional<cpu_set_t> big_cores();

}  // namespace ranvier
