#include "base/mapped_file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "support/scratch_folder.h"
#include "support/test_graph.h"

namespace ranvier::test {
namespace {

std::size_t resident_bytes(const FileBytes& file) {
  std::ostringstream start;
  start << std::hex << reinterpret_cast<std::uintptr_t>(file.data.get()) << '-';
  std::ifstream maps("/proc/self/smaps");
  std::string word;
  while (maps >> word && !word.starts_with(start.str())) {
  }
  while (maps >> word && word != "Rss:") {
  }
  std::size_t kibibytes = 0;
  maps >> kibibytes;
  return kibibytes << 10;
}

TEST(MappedFile, OnlyThePartsThatAreDoneWithLeaveMemory) {
  if (is_emulated()) GTEST_SKIP() << "qemu has pages of its own";
  constexpr std::size_t half = 4 << 20;
  const ScratchFolder folder;
  std::string text(2 * half + 1, ' ');
  for (std::size_t at = 0; at < text.size(); ++at) text[at] = static_cast<char>(at % 251);
  const FileBytes file = map_file(folder.write("file", text));
  const auto is_intact = [&] {
    return std::ranges::equal(file.span(), std::as_bytes(std::span(text)));
  };
  ASSERT_TRUE(is_intact());

  // A pointer may keep the file alive and yet point elsewhere.
  release_mapped_pages({file.data, reinterpret_cast<const std::byte*>(text.data())}, text.size());
  EXPECT_GE(resident_bytes(file), file.size);

  for (std::size_t end = file.size; end > half + 1; end -= half / 32)
    release_mapped_pages({file.data, file.data.get() + end - half / 32}, half / 32);
  EXPECT_LE(resident_bytes(file), half);
  EXPECT_GE(resident_bytes(file), half / 2);  // A huge page may leave whole.
  EXPECT_TRUE(is_intact());
}

}  // namespace
}  // namespace ranvier::test
