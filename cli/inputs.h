#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "arguments.h"
#include "array.h"

namespace ranvier::cli {

/// What to do about an input that no file is given for.
enum class Missing : std::uint8_t { refuse, make_up };

/// One array for each of `declared`, from the files that the command line names.
std::vector<Array> load_inputs(std::span<const TensorInfo> declared, const Arguments& arguments,
                               Missing missing);

std::vector<TensorView> views_of(std::span<const Array> arrays);

}  // namespace ranvier::cli
