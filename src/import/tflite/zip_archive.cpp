#include "import/tflite/zip_archive.h"

#include <algorithm>
#include <cstdint>

#include "base/buffer.h"
#include "base/error.h"

namespace ranvier::tflite {
namespace {

// The fixed part of each kind of record.
constexpr std::size_t end_record_size = 22;
constexpr std::size_t directory_entry_size = 46;
constexpr std::size_t member_header_size = 30;

std::string_view part(std::string_view file, std::size_t at, std::size_t size) {
  require(at <= file.size() && size <= file.size() - at, "the zip archive is damaged");
  return file.substr(at, size);
}

std::size_t number(std::string_view file, std::size_t at, std::size_t size) {
  std::uint32_t value = 0;
  copy_bytes(&value, part(file, at, size).data(), size);
  return value;
}

std::size_t find_end_record(std::string_view file) {
  constexpr std::size_t longest_comment = 0xffff;
  const std::size_t from = file.size() - std::min(file.size(), end_record_size + longest_comment);
  const std::size_t found = file.substr(from).rfind("PK\x05\x06");
  require(found != std::string_view::npos, "no zip archive follows the model");
  return from + found;
}

}  // namespace

std::string_view read_zip_member(std::span<const std::byte> bytes, std::string_view name) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::size_t end = find_end_record(file);
  const std::size_t directory_size = number(file, end + 12, 4);
  const std::size_t directory_offset = number(file, end + 16, 4);
  require(directory_size + directory_offset <= end, "the zip archive is damaged");
  // Offsets count from the file's start or from the archive's, depending on how it was appended.
  const std::size_t origin = end - directory_size - directory_offset;

  for (std::size_t entry = end - directory_size; entry < end;) {
    const std::size_t name_size = number(file, entry + 28, 2);
    if (part(file, entry + directory_entry_size, name_size) == name) {
      require(number(file, entry + 10, 2) == 0, "'{}' is compressed", name);
      const std::size_t header = origin + number(file, entry + 42, 4);
      const std::size_t skipped = number(file, header + 26, 2) + number(file, header + 28, 2);
      return part(file, header + member_header_size + skipped, number(file, entry + 24, 4));
    }
    const std::size_t extras = number(file, entry + 30, 2) + number(file, entry + 32, 2);
    entry += directory_entry_size + name_size + extras;
  }
  fail(ErrorKind::bad_model, "the zip archive has no '{}'", name);
}

}  // namespace ranvier::tflite
