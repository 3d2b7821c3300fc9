#define FMT_HEADER_ONLY
#include "text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>

namespace ranvier::cli {
namespace {

bool is_control(char32_t point) {
  return point < 0x20 || (point >= 0x7F && point < 0xA0) || (point >= 0x2028 && point <= 0x202E) ||
         (point >= 0x2066 && point <= 0x2069);
}

// The length of the harmless UTF-8 character that `bytes` start with, or 0 if there is none.
std::size_t harmless_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return is_control(lead) ? 0 : 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  char32_t point = lead & (0x7FU >> length);
  for (const unsigned char byte : bytes.substr(1, length - 1)) {
    if (byte >> 6 != 2) return 0;
    point = point << 6 | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 5> shortest{0, 0, 0x80, 0x800, 0x10000};
  const bool is_valid = point >= shortest[length] && point <= 0x10FFFF && point >> 11 != 0x1B;
  return is_valid && !is_control(point) ? length : 0;
}

}  // namespace

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string counted(std::size_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string_view> split(std::string_view whole, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= whole.size();) {
    const std::size_t end = std::min(whole.find(separator, start), whole.size());
    parts.push_back(whole.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string printable(std::string_view untrusted) {
  std::string safe;
  while (!untrusted.empty()) {
    const std::size_t length = harmless_length(untrusted);
    if (length == 0) safe += text("\\x{:02x}", static_cast<unsigned char>(untrusted[0]));
    safe += untrusted.substr(0, length);
    untrusted.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

void tell_user(std::string_view message) {
  std::string lines = "ranvier: ";
  for (const std::string_view line : split(message, '\n')) lines += printable(line) + '\n';
  std::fputs(lines.c_str(), stderr);
}

}  // namespace ranvier::cli
