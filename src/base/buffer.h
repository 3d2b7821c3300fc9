#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

namespace ranvier {

/// A cache line, and the widest vector.
inline constexpr std::size_t buffer_alignment = 64;

class Team;

/// Uninitialised bytes, aligned to `buffer_alignment`.
class Buffer {
 public:
  /// Which decides the pages that it gets, and when.
  enum class Use : std::uint8_t {
    filled_at_once,
    filled_in_parts,  ///< Each after `fault_in`. Some may stay unused.
    in_every_run,
  };

  Buffer() = default;
  /// Throws a `limit` error if there is not that much memory. A `team` helps to get the pages.
  explicit Buffer(std::size_t bytes, Use use = Use::filled_at_once, Team* team = nullptr);

  /// Makes room for `bytes`. The contents are lost if it has to grow; it never shrinks.
  void reserve(std::size_t bytes, Team* team = nullptr) {
    if (bytes > size_ || !bytes_) {
      *this = Buffer();
      *this = Buffer(bytes, Use::in_every_run, team);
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

/// Gets the pages of memory that is about to be written, for less than a fault on each would cost.
void fault_in(void* memory, std::size_t bytes);

/// Brings memory into the caches in its own order, which is quicker than a transpose would.
void read_ahead(const void* memory, std::size_t bytes);

/// Read-only bytes, which keep alive whatever holds them: a mapped file, or a copy.
using SharedBytes = std::shared_ptr<const std::byte>;

SharedBytes share(Buffer buffer);
SharedBytes share_copy(const void* data, std::size_t bytes);
/// Whether `data` came from one of those, and keeps no more than its own `bytes` alive.
bool is_whole_buffer(const SharedBytes& data, std::size_t bytes);

/// For a series of steps, each of which reads what the last one wrote. Fresh pages would cost more
/// than most such steps do.
class Staging {
 public:
  /// Room that does not hold `source`. All that was written before, but for that, is lost.
  std::byte* room_beside(const std::byte* source, std::size_t bytes);
  /// Gives up the room that begins at `data`. Null if there is none.
  SharedBytes release(const std::byte* data);

 private:
  std::array<Buffer, 2> buffers_;
};

/// Element `index` of floats that need not be aligned.
inline float read_float(const void* floats, std::int64_t index) {
  float value = 0;
  std::memcpy(&value, static_cast<const std::byte*>(floats) + index * 4, sizeof value);
  return value;
}

/// memcpy, which also accepts null pointers with no bytes: empty tensors have those.
void copy_bytes(void* to, const void* from, std::size_t bytes);

/// Fills `length` bytes with copies of a `pattern` of `bytes`, which are no more.
void fill_repeating(void* to, std::size_t length, const void* pattern, std::size_t bytes);

}  // namespace ranvier
