// Closes the region that begin_set.h opens.

#pragma once

#if defined(RANVIER_TARGET_IS_OPEN)
#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
