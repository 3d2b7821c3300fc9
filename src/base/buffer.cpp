#include "base/buffer.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"

namespace ranvier {

Buffer::Buffer(std::size_t bytes)
    : bytes_(static_cast<std::byte*>(
          ::operator new(bytes, std::align_val_t{buffer_alignment}, std::nothrow))),
      size_(bytes) {
  if (!bytes_) fail(ErrorKind::limit, "out of memory: cannot allocate {} bytes", bytes);
}

void Buffer::Free::operator()(std::byte* bytes) const {
  ::operator delete(bytes, std::align_val_t{buffer_alignment});
}

SharedBytes share(Buffer buffer) {
  const auto owner = std::make_shared<Buffer>(std::move(buffer));
  return {owner, owner->data()};
}

SharedBytes share_copy(const void* data, std::size_t bytes) {
  Buffer buffer(bytes);
  copy_bytes(buffer.data(), data, bytes);
  return share(std::move(buffer));
}

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

}  // namespace ranvier
