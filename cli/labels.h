#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace ranvier::cli {

struct Labels {
  std::vector<std::string> names;  ///< One for each class; empty where the file has none.
  std::string assumption;          ///< What the user should be told, if the file was not enough.
};

/// Reads a label file for an output of `classes` scores, and throws if it does not fit that many.
Labels parse_labels(std::string_view file, std::size_t classes);

}  // namespace ranvier::cli
