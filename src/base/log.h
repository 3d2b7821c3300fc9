#pragma once

#include <string>

#include "base/format.h"

namespace ranvier {

/// Whether RANVIER_LOG=1. The library prints nothing otherwise.
bool log_enabled();
void write_log_line(const std::string& line);

template <class... Args>
void log_line(Pattern<Args...> pattern, const Args&... arguments) {
  if (log_enabled()) write_log_line(format_text(pattern, arguments...));
}

}  // namespace ranvier
