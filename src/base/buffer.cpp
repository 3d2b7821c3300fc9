#include "base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/allowance.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace ranvier {
namespace {

struct SharedBuffer {
  Buffer buffer;

  void operator()(const std::byte* /*data*/) { buffer = Buffer(); }
};

void fault_in_together(std::byte* memory, std::size_t bytes, Team* team) {
  constexpr std::size_t least_part = 128 << 10;
  if (team == nullptr || bytes < 2 * least_part) return fault_in(memory, bytes);
  const std::size_t parts = std::min<std::size_t>(bytes / least_part, team->size());
  team->parallel_for(static_cast<std::int64_t>(parts), [&](std::int64_t part, int /*thread*/) {
    fault_in(memory + bytes / parts * static_cast<std::size_t>(part), bytes / parts);
  });
}

}  // namespace

// Linux before 5.14 refuses it, harmlessly.
void fault_in(void* memory, std::size_t bytes) {
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older headers lack.
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (bytes >= 32 << 10 && std::align(page, page, memory, bytes) != nullptr)
    madvise(memory, bytes / page * page, populate_write);
}

// A prefetch would skip the pages of a file that are not mapped yet.
void read_ahead(const void* memory, std::size_t bytes) {
  const auto* const first = static_cast<const volatile std::uint8_t*>(memory);
  for (std::size_t at = 0; at < bytes; at += buffer_alignment) static_cast<void>(first[at]);
}

Buffer::Buffer(std::size_t bytes, Use use, Team* team) : size_(bytes) {
  Allowance::spend_bytes(bytes);
  // Huge pages spare a buffer most of its TLB misses, and map it evenly onto the second-level
  // cache. But one can take milliseconds to get, where memory must be compacted or a hypervisor
  // must supply it. So only a very large buffer waits for them. What every run uses starts on
  // small pages, which Linux joins in the background. Weights are read in order, and gain little.
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const bool is_very_large = bytes >= 16 * huge_page;
  const bool is_large = is_very_large || (use == Use::in_every_run && bytes >= huge_page / 2);
  const std::size_t alignment = is_large ? huge_page : buffer_alignment;
  const std::size_t spare =
      is_large && bytes % huge_page >= huge_page / 2 ? huge_page - bytes % huge_page : 0;
  void* memory = ::operator new(bytes + spare, std::align_val_t{alignment}, std::nothrow);
  if (memory == nullptr) fail(ErrorKind::limit, "out of memory: cannot allocate {} bytes", bytes);
  bytes_ = {static_cast<std::byte*>(memory), Free{alignment}};
  if (!is_very_large && use != Use::filled_in_parts) fault_in_together(data(), bytes, team);
  if (is_large) madvise(memory, (bytes + spare) / huge_page * huge_page, MADV_HUGEPAGE);
}

void Buffer::Free::operator()(std::byte* bytes) const {
  ::operator delete(bytes, std::align_val_t{alignment});
}

SharedBytes share(Buffer buffer) {
  const std::byte* const data = buffer.data();
  return {data, SharedBuffer{std::move(buffer)}};
}

bool is_whole_buffer(const SharedBytes& data, std::size_t bytes) {
  const SharedBuffer* const owner = std::get_deleter<SharedBuffer>(data);
  return owner != nullptr && owner->buffer.data() == data.get() && owner->buffer.size() == bytes;
}

SharedBytes share_copy(const void* data, std::size_t bytes) {
  Buffer buffer(bytes);
  copy_bytes(buffer.data(), data, bytes);
  return share(std::move(buffer));
}

std::byte* Staging::room_beside(const std::byte* source, std::size_t bytes) {
  Buffer& buffer = buffers_[buffers_[0].data() == source ? 1 : 0];
  if (buffer.size() < bytes) {
    buffer = Buffer();
    buffer = Buffer(bytes);
  }
  return buffer.data();
}

SharedBytes Staging::release(const std::byte* data) {
  auto* const found = std::ranges::find(buffers_, data, &Buffer::data);
  return found == buffers_.end() ? nullptr : share(std::exchange(*found, {}));
}

void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void fill_repeating(void* to, std::size_t length, const void* pattern, std::size_t bytes) {
  std::memcpy(to, pattern, bytes);
  for (std::size_t filled = bytes; filled < length; filled *= 2)
    std::memcpy(static_cast<std::byte*>(to) + filled, to, std::min(filled, length - filled));
}

}  // namespace ranvier
