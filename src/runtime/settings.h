#pragma once

#include <span>
#include <string_view>

#include "backends/backend.h"
#include "ranvier/options.h"

namespace ranvier {

/// Every back end of this build, the default first.
std::span<const Backend* const> all_backends();
/// Throws a `bad_option` error that lists the names.
const Backend& find_backend(std::string_view name);

/// Fills in what `options` leave unset from the environment and the machine, and checks it all.
Settings resolve_settings(const Options& options);
CompileOptions compile_options(const Settings& settings);

}  // namespace ranvier
