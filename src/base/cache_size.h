#pragma once

#include <cstddef>

namespace ranvier {

/// The size of a core's second-level cache, or a common one where the system does not say.
std::size_t core_cache_bytes();

}  // namespace ranvier
