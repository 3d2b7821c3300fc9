#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace ranvier {
namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class T>
using Printable = decltype(printable(std::declval<const T&>()));

// The bulk of fmt is compiled once, behind this function.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

template <class... Args>
using Pattern = fmt::format_string<detail::Printable<Args>...>;

/// fmt::format, which also prints any of our types that has a `to_string`.
template <class... Args>
std::string format_text(Pattern<Args...> pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

/// The items of `range`, printed, with `separator` between them.
template <class Range>
std::string join(const Range& range, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : range) {
    text += format_text("{}{}", before, item);
    before = separator;
  }
  return text;
}

/// The same as an argument of `require`, which only prints it on failure.
template <class Range>
struct Joined {
  const Range& range;
  std::string_view separator;

  friend std::string to_string(const Joined& list) { return join(list.range, list.separator); }
};

template <class Range>
Joined<Range> joined(const Range& range, std::string_view separator = ", ") {
  return {range, separator};
}

}  // namespace ranvier
