#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string_view>
#include <system_error>
#include <vector>

#include "base/error.h"

namespace ranvier {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail(ErrorKind::io, "cannot {} the file: {}", action, std::generic_category().message(errno));
}

class Descriptor {
 public:
  explicit Descriptor(const std::filesystem::path& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number_ < 0) fail_with_errno("open");
  }
  ~Descriptor() { ::close(number_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

struct Unmap {
  void* address;
  std::size_t size;
  std::size_t bytes_done_with = 0;  // Since its pages were last released. Threads share it.

  void operator()(const std::byte* /*bytes*/) const { ::munmap(address, size); }
};

FileBytes read_to_end(const Descriptor& file) {
  constexpr std::size_t chunk = std::size_t{1} << 16;
  std::vector<std::byte> bytes;
  for (std::size_t size = 0;;) {
    bytes.resize(size + chunk);
    const ssize_t count = ::read(file.number(), bytes.data() + size, chunk);
    if (count == 0) return {share_copy(bytes.data(), size), size};
    if (count > 0) {
      size += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      fail_with_errno("read");
    }
  }
}

}  // namespace

FileBytes map_file(const std::filesystem::path& path) {
  const Descriptor file(path);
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
  Unmap* const mapping = std::get_deleter<Unmap>(data);
  if (mapping == nullptr) return;
  const std::atomic_ref done(mapping->bytes_done_with);
  if (done.fetch_add(bytes) + bytes < worth_a_call) return;
  done = 0;
  release_mapped_file(data);
}

}  // namespace ranvier
