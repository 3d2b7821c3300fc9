#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "backends/host/step.h"

namespace ranvier::host {

/// Where each slot of a plan lies: in the arena, in a caller's tensor, at a fixed address, or
/// inside another slot. Time is counted in operators.
class MemoryLayout {
 public:
  explicit MemoryLayout(std::size_t likely_slots = 0) {
    entries_.reserve(likely_slots);
    addresses_.reserve(likely_slots);
    add_fixed(nullptr);
  }

  Slot add_fixed(const void* address);
  Slot add_input(std::size_t index);
  Slot add_output(std::size_t index);
  Slot add_temporary(std::size_t bytes, std::size_t first_use, std::size_t last_use);
  /// Part of `whole`, which is then kept until `last_use` at least.
  Slot add_view(Slot whole, std::size_t offset, std::size_t last_use);

  /// Whether `slot` is in the arena, and nothing that shares its memory is needed after `now`.
  [[nodiscard]] bool is_free_after(Slot slot, std::size_t now) const;
  /// Whether two slots lie within one buffer.
  [[nodiscard]] bool share_memory(Slot a, Slot b) const { return root(a) == root(b); }
  /// Moves `part`, for all of its life, to `offset` within `whole`. That is only possible if its
  /// `bytes` are a whole buffer of the arena.
  bool try_move_into(Slot part, std::size_t bytes, Slot whole, std::size_t offset);

  /// Places the temporaries, for steps that so many threads share. After that no slot may be added.
  /// Returns the arena's size.
  std::size_t finish(int threads = 1);
  /// After `finish`: the bytes of the arena that are in use at a time.
  [[nodiscard]] std::size_t live_bytes(std::size_t now) const {
    return now < live_bytes_.size() ? live_bytes_[now] : 0;
  }
  /// The address of each slot. It allocates nothing.
  std::span<std::byte* const> bind(const Bindings& bindings);

 private:
  enum class Kind : std::uint8_t { fixed, input, output, temporary, view };
  struct Entry {
    Kind kind;
    std::size_t base = 0;  // Which input, output or parent slot.
    std::size_t offset = 0;
    std::size_t bytes = 0;
    std::size_t first_use = 0;
    std::size_t last_use = 0;
  };

  Slot add(const Entry& entry, const void* address = nullptr);
  [[nodiscard]] std::size_t root(Slot slot) const;

  std::vector<Entry> entries_;
  std::vector<std::byte*> addresses_;
  std::vector<std::size_t> live_bytes_;
  std::vector<std::size_t> edges_;  // The slots that lie in inputs and outputs.
  const std::byte* bound_arena_ = nullptr;
};

}  // namespace ranvier::host
