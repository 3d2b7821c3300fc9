#include "base/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <string_view>
#include <system_error>
#include <vector>

#include "base/arithmetic.h"
#include "base/descriptor.h"
#include "base/error.h"

namespace ranvier {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail(ErrorKind::io, "cannot {} the file: {}", action, std::generic_category().message(errno));
}

struct Unmap {
  void* address;
  std::size_t size;
  // What has been read for the last time since pages were released, and the part that it lies in.
  // Threads share these. One that loses an update only leaves some pages for later.
  std::size_t bytes_done = 0;
  std::size_t done_begin = size;
  std::size_t done_end = 0;

  void operator()(const std::byte* /*bytes*/) const { ::munmap(address, size); }
};

FileBytes read_to_end(const Descriptor& file) {
  constexpr std::size_t chunk = std::size_t{1} << 16;
  std::vector<std::byte> bytes;
  for (std::size_t size = 0;;) {
    bytes.resize(size + chunk);
    const ssize_t count = file.read(bytes.data() + size, chunk);
    if (count < 0) fail_with_errno("read");
    if (count == 0) return {share_copy(bytes.data(), size), size};
    size += static_cast<std::size_t>(count);
  }
}

}  // namespace

FileBytes map_file(const std::filesystem::path& path) {
  const Descriptor file(path.c_str());
  if (!file.is_open()) fail_with_errno("open");
  struct stat status{};
  if (::fstat(file.number(), &status) != 0) fail_with_errno("read");
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::io, "this is a directory, not a file");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    fail(ErrorKind::io, "this is a device, not a file");  // It might never end.
  }

  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) return read_to_end(file);
  return {SharedBytes(static_cast<const std::byte*>(address), Unmap{address, size}), size};
}

bool release_mapped_file(const SharedBytes& data) {
  const Unmap* mapping = std::get_deleter<Unmap>(data);
  if (mapping != nullptr) ::madvise(mapping->address, mapping->size, MADV_DONTNEED);
  return mapping != nullptr;
}

void release_mapped_pages(const SharedBytes& data, std::size_t bytes) {
  // The pages around what is read next would have to be mapped again each time.
  constexpr std::size_t worth_a_call = 512 << 10;
  constexpr std::size_t around = 64 << 10;  // What a fault brings in, and a multiple of any page.
  Unmap* const mapping = std::get_deleter<Unmap>(data);
  if (mapping == nullptr) return;
  auto* const start = static_cast<std::byte*>(mapping->address);
  const std::size_t at =
      reinterpret_cast<std::uintptr_t>(data.get()) - reinterpret_cast<std::uintptr_t>(start);
  if (at >= mapping->size) return;
  const std::atomic_ref done(mapping->bytes_done);
  const std::atomic_ref done_begin(mapping->done_begin);
  const std::atomic_ref done_end(mapping->done_end);
  const std::size_t begin = std::min(done_begin.load(), at / around * around);
  const std::size_t end =
      std::min(std::max(done_end.load(), round_up(at + bytes, around)), mapping->size);
  const bool releases = done.fetch_add(bytes) + bytes >= worth_a_call;
  done_begin = releases ? mapping->size : begin;
  done_end = releases ? 0 : end;
  if (!releases) return;
  done = 0;
  ::madvise(start + begin, end - begin, MADV_DONTNEED);
}

}  // namespace ranvier
