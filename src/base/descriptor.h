#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

namespace ranvier {

/// A file that is opened for reading. Where something fails, `errno` says why.
class Descriptor {
 public:
  explicit Descriptor(const char* path) : number_(::open(path, O_RDONLY | O_CLOEXEC)) {}
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }

  /// How many bytes came: 0 at the end, and -1 on failure. A signal does not end it.
  [[nodiscard]] ssize_t read(void* to, std::size_t most_bytes) const {
    for (;;) {
      const ssize_t count = ::read(number_, to, most_bytes);
      if (count >= 0 || errno != EINTR) return count;
    }
  }

 private:
  int number_;
};

}  // namespace ranvier
