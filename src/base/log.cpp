#include "base/log.h"

#include <cstdio>

#include "base/environment.h"

namespace ranvier {

bool log_enabled() { return environment_variable("RANVIER_LOG") == "1"; }

void write_log_line(const std::string& line) {
  static_cast<void>(std::fputs(("ranvier: " + line + "\n").c_str(), stderr));
}

}  // namespace ranvier
