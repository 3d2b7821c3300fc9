#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "base/buffer.h"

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
  /// Memory that `pack` fills, at once or else in `finish`, on any thread.
  std::shared_ptr<std::byte> fill(std::size_t bytes, Pack pack);
  void finish();

 private:
  // Neighbours that get their pages together.
  struct Batch {
    std::byte* begin;
    std::size_t bytes = 0;
    std::vector<std::pair<Pack, std::shared_ptr<std::byte>>> packs{};
  };

  std::shared_ptr<std::byte> take(std::size_t bytes);

  std::size_t likely_bytes_;
  int threads_;
  std::shared_ptr<Buffer> chunk_;
  std::size_t used_ = 0;
  std::size_t present_ = 0;  // How far the chunk's pages have been asked for.
  std::vector<Batch> batches_;
  Staging staging_;  // For what is packed at once.
};

}  // namespace ranvier::cpu
