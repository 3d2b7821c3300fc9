#pragma once

#include <cstddef>
#include <memory>

namespace ranvier {

/// A cache line, and the widest vector.
inline constexpr std::size_t buffer_alignment = 64;

/// Uninitialised bytes, aligned to `buffer_alignment`.
class Buffer {
 public:
  Buffer() = default;
  /// Throws a `limit` error if there is not that much memory.
  explicit Buffer(std::size_t bytes);

  /// Makes room for `bytes`. The contents are lost if it has to grow; it never shrinks.
  void reserve(std::size_t bytes) {
    if (bytes > size_ || !bytes_) {
      *this = Buffer();
      *this = Buffer(bytes);
    }
  }

  [[nodiscard]] std::byte* data() const { return bytes_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Free {
    void operator()(std::byte* bytes) const;
    std::size_t alignment;
  };
  std::unique_ptr<std::byte, Free> bytes_;
  std::size_t size_ = 0;
};

/// Read-only bytes, which keep alive whatever holds them: a mapped file, or a copy.
using SharedBytes = std::shared_ptr<const std::byte>;

SharedBytes share(Buffer buffer);
SharedBytes share_copy(const void* data, std::size_t bytes);

/// memcpy, which also accepts null pointers with no bytes: empty tensors have those.
void copy_bytes(void* to, const void* from, std::size_t bytes);

}  // namespace ranvier
