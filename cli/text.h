#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "ranvier/error.h"

namespace ranvier::cli {

/// The bulk of fmt is compiled once, behind this function.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

/// Refuses one of the user's files.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(ErrorKind::bad_input, text(pattern, arguments...));
}

/// Runs `action`, and names `file` in an error that leaves it.
template <class Action>
auto about_file(const std::string& file, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.kind(), file + ": " + error.what());
  }
}

/// Such as "1 input" or "2 inputs".
std::string counted(std::size_t count, std::string_view noun);

std::vector<std::string_view> split(std::string_view whole, char separator);

/// Makes text from a model or a file safe for a terminal. Control characters, marks that reorder
/// text, and bytes that are not UTF-8 become escapes such as \x1b.
std::string printable(std::string_view untrusted);

/// Writes "ranvier: `message`" to the standard error stream.
void tell_user(std::string_view message);

}  // namespace ranvier::cli
