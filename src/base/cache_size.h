#pragma once

#include <cstddef>

namespace ranvier {

/// The size of a core's second-level cache, or a common one where the system does not say.
std::size_t core_cache_bytes();

/// The size of a tensor that is unlikely to stay in any cache from one step to the next.
std::size_t streamed_tensor_bytes();

}  // namespace ranvier
