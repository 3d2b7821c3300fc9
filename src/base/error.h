#pragma once

#include <string>

#include "base/format.h"
#include "ranvier/error.h"

namespace ranvier {

[[noreturn]] void throw_error(ErrorKind kind, const std::string& message);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, Pattern<Args...> pattern, const Args&... arguments) {
  throw_error(kind, format_text(pattern, arguments...));
}

/// Throws a `bad_model` error unless `condition` holds. The message is only built on failure.
template <class... Args>
void require(bool condition, Pattern<Args...> pattern, const Args&... arguments) {
  if (!condition) [[unlikely]] {
    fail(ErrorKind::bad_model, pattern, arguments...);
  }
}

/// Runs `action`, and puts "`place`: " before the message of an error that leaves it.
template <class Action>
decltype(auto) with_context(const std::string& place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw_error(error.kind(), place + ": " + error.what());
  }
}

}  // namespace ranvier
