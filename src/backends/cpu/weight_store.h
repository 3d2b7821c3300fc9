#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/function_ref.h"

namespace ranvier::cpu {

/// The memory of a partition's packed weights, and the work of filling it. Neighbouring operators
/// get neighbouring memory, so that a kernel that prefetches past its own weights warms the next
/// layer's.
class WeightStore {
 public:
  using Pack = std::function<void(std::byte* packed, Staging& staging)>;

  /// `likely_bytes` is about what all the weights take.
  WeightStore(std::size_t likely_bytes, int threads);

  /// Memory that the caller fills at once.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);
  /// Memory that `pack` fills, at once or else after `hand_over`, on any thread.
  std::shared_ptr<std::byte> fill(std::size_t bytes, Pack pack);
  /// Says that all which the packs so far read will stay as it is until they are done.
  void hand_over();
  /// Calls `ask`, which uses the functions above, while other threads pack. On return all is
  /// filled.
  void pack_during(FunctionRef<void()> ask);

 private:
  // Neighbours that get their pages together.
  struct Batch {
    std::byte* begin;
    std::size_t bytes = 0;
    std::vector<std::pair<Pack, std::shared_ptr<std::byte>>> packs{};
  };

  std::shared_ptr<std::byte> take(std::size_t bytes);
  void queue(bool is_last);
  void pack_queued();

  std::size_t likely_bytes_;
  int threads_;
  std::shared_ptr<Buffer> chunk_;
  std::size_t used_ = 0;
  std::size_t present_ = 0;  // How far the chunk's pages have been asked for.
  std::vector<Batch> held_;
  Staging staging_;  // For what is packed at once.

  std::mutex mutex_;  // For those below.
  std::condition_variable changed_;
  std::vector<Batch> queued_;  // A heap, with the largest first, so that none is left to the end.
  bool is_complete_ = false;
};

}  // namespace ranvier::cpu
