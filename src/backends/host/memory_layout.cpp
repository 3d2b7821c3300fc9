#include "backends/host/memory_layout.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/arena_planner.h"

namespace ranvier::host {
namespace {

// Steps get plain addresses; each casts those that it only reads back to const.
std::byte* as_bytes(const void* address) {
  return const_cast<std::byte*>(static_cast<const std::byte*>(address));  // NOLINT(*-const-cast)
}

}  // namespace

Slot MemoryLayout::add(const Entry& entry, const void* address) {
  entries_.push_back(entry);
  addresses_.push_back(as_bytes(address));
  return {entries_.size() - 1};
}

Slot MemoryLayout::add_fixed(const void* address) { return add({Kind::fixed}, address); }
Slot MemoryLayout::add_input(std::size_t index) { return add({Kind::input, index}); }
Slot MemoryLayout::add_output(std::size_t index) { return add({Kind::output, index}); }

Slot MemoryLayout::add_temporary(std::size_t bytes, std::size_t first_use, std::size_t last_use) {
  return add({Kind::temporary, 0, 0, bytes, first_use, last_use});
}

Slot MemoryLayout::add_view(Slot whole, std::size_t offset, std::size_t last_use) {
  Entry& owner = entries_[root(whole)];
  owner.last_use = std::max(owner.last_use, last_use);
  return add({Kind::view, whole.index, offset});
}

std::size_t MemoryLayout::root(Slot slot) const {
  std::size_t index = slot.index;
  while (entries_[index].kind == Kind::view) index = entries_[index].base;
  return index;
}

bool MemoryLayout::is_free_after(Slot slot, std::size_t now) const {
  const Entry& owner = entries_[root(slot)];
  return owner.kind == Kind::temporary && owner.last_use <= now;
}

bool MemoryLayout::try_move_into(Slot part, std::size_t bytes, Slot whole, std::size_t offset) {
  Entry& moved = entries_[root(part)];
  if (moved.kind != Kind::temporary || moved.bytes != bytes || share_memory(part, whole)) {
    return false;
  }
  Entry& owner = entries_[root(whole)];
  owner.first_use = std::min(owner.first_use, moved.first_use);
  owner.last_use = std::max(owner.last_use, moved.last_use);
  moved = {Kind::view, whole.index, offset};
  return true;
}

std::size_t MemoryLayout::finish(int threads) {
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(entries_.size());
  std::size_t end_of_time = 0;
  for (const Entry& entry : entries_) {
    if (entry.kind != Kind::temporary) continue;
    lifetimes.push_back({entry.bytes, entry.first_use, entry.last_use});
    end_of_time = std::max({end_of_time, entry.first_use + 1, entry.last_use + 2});
  }
  live_bytes_.resize(end_of_time);
  for (const auto& [bytes, first, last] : lifetimes) {
    live_bytes_[first] += bytes;
    live_bytes_[last + 1] -= bytes;
  }
  std::partial_sum(live_bytes_.begin(), live_bytes_.end(), live_bytes_.begin());
  std::optional<ArenaPlan> centred;
  if (threads == 2 && !lifetimes.empty()) {
    const std::size_t most_live = std::ranges::max(live_bytes_);
    centred =
        plan_centred_arena(lifetimes, buffer_alignment, most_live + most_live / 2 + (1 << 20));
  }
  const ArenaPlan arena = centred ? std::move(*centred) : plan_arena(lifetimes, buffer_alignment);
  std::size_t placed = 0;
  for (Entry& entry : entries_) {
    if (entry.kind == Kind::temporary) entry.offset = arena.offsets[placed++];
  }
  // Each view takes the place of its parent, so that binding needs no walk.
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    while (entry.kind == Kind::view) {
      const Entry& parent = entries_[entry.base];
      if (parent.kind == Kind::fixed) addresses_[index] = addresses_[entry.base] + entry.offset;
      entry = {parent.kind, parent.base, parent.offset + entry.offset};
    }
    if (entry.kind == Kind::input || entry.kind == Kind::output) edges_.push_back(index);
  }
  return arena.bytes;
}

std::span<std::byte* const> MemoryLayout::bind(const Bindings& bindings) {
  if (std::exchange(bound_arena_, bindings.arena) != bindings.arena) {
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (entries_[index].kind == Kind::temporary)
        addresses_[index] = bindings.arena + entries_[index].offset;
    }
  }
  for (const std::size_t index : edges_) {
    const Entry& entry = entries_[index];
    addresses_[index] = as_bytes(entry.kind == Kind::input ? bindings.inputs[entry.base]
                                                           : bindings.outputs[entry.base]) +
                        entry.offset;
  }
  return addresses_;
}

}  // namespace ranvier::host
