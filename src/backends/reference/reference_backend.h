#pragma once

#include "backends/backend.h"

namespace ranvier {

/// Runs every node, as imported, through its operator's plain loop: the oracle for the others.
const Backend& reference_backend();

}  // namespace ranvier
