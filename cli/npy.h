#pragma once

#include <string>
#include <string_view>

#include "array.h"

namespace ranvier::cli {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Reads NumPy's format, versions 1 to 3, in either byte order and either element order.
Array parse_npy(std::string_view file);

std::string to_npy(const TensorView& tensor);

}  // namespace ranvier::cli
