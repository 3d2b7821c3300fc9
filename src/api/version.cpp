#include "ranvier/ranvier.h"

namespace ranvier {

std::string_view version() noexcept { return RANVIER_VERSION; }

}  // namespace ranvier
