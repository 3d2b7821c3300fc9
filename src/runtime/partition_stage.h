#pragma once

#include <cstddef>
#include <memory>

#include "runtime/partitioner.h"
#include "runtime/stage.h"

namespace ranvier {

/// How many plans a session keeps for each partition. The least recently used goes first.
inline constexpr std::size_t plans_kept = 8;

/// Compiles a partition on its back end. A session plans it anew for each set of input shapes.
std::unique_ptr<Stage> make_partition_stage(Extract extract, const Backend& backend,
                                            const CompileOptions& options);

}  // namespace ranvier
