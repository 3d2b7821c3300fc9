#pragma once

// What Linux says in /proc and /sys. A process's first file stream would take as long as loading a
// small model does.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ranvier {

/// The whole text, or nothing if it cannot be read.
std::string read_system_file(const std::string& path);

/// Takes the integer that `text` begins with off it.
std::optional<std::int64_t> take_integer(std::string_view& text);
/// The same for `letter`. False if it is not there.
bool take_if(std::string_view& text, char letter);
/// The same for all before the next `separator`, which goes too.
std::string_view take_until(std::string_view& text, char separator);

/// The integer that a file begins with.
std::optional<std::int64_t> read_system_integer(const std::string& path);

}  // namespace ranvier
