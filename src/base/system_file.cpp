#include "base/system_file.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/descriptor.h"

namespace ranvier {

std::string read_system_file(const std::string& path) {
  const Descriptor file(path.c_str());
  std::string text;
  std::array<char, 1024> part{};
  for (ssize_t count = 0; file.is_open() && (count = file.read(part.data(), part.size())) > 0;)
    text.append(part.data(), static_cast<std::size_t>(count));
  return text;
}

std::optional<std::int64_t> take_integer(std::string_view& text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return number;
}

bool take_if(std::string_view& text, char letter) {
  const bool is_there = text.starts_with(letter);
  if (is_there) text.remove_prefix(1);
  return is_there;
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::optional<std::int64_t> read_system_integer(const std::string& path) {
  const std::string text = read_system_file(path);
  std::string_view rest = text;
  return take_integer(rest);
}

}  // namespace ranvier
