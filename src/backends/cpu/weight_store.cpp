#include "backends/cpu/weight_store.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "base/thread_pool.h"

namespace ranvier::cpu {
namespace {

// Small layers get their pages together.
constexpr std::size_t least_batch = 64 << 10;
// With less, starting a worker costs what it saves.
constexpr std::size_t least_to_share = 2 << 20;
// Beyond it, being neighbours no longer matters.
constexpr std::size_t largest_chunk = 32 << 20;

}  // namespace

WeightStore::WeightStore(std::size_t likely_bytes, int threads)
    : likely_bytes_(likely_bytes), threads_(likely_bytes < least_to_share ? 1 : threads) {}

std::shared_ptr<std::byte> WeightStore::take(std::size_t bytes) {
  bytes = round_up(bytes, buffer_alignment);
  if (!chunk_ || used_ + bytes > chunk_->size()) {
    const std::size_t wanted = std::min(likely_bytes_ + likely_bytes_ / 4, largest_chunk);
    chunk_ = std::make_shared<Buffer>(std::max(bytes, wanted), Buffer::Use::filled_in_parts);
    used_ = present_ = 0;
  }
  return {chunk_, chunk_->data() + std::exchange(used_, used_ + bytes)};
}

std::shared_ptr<std::byte> WeightStore::allocate(std::size_t bytes) {
  std::shared_ptr<std::byte> packed = take(bytes);
  if (used_ > present_) {
    const std::size_t begin =
        std::max(present_, static_cast<std::size_t>(packed.get() - chunk_->data()));
    present_ = std::min(used_ + least_batch, chunk_->size());
    fault_in(chunk_->data() + begin, present_ - begin);
  }
  return packed;
}

std::shared_ptr<std::byte> WeightStore::fill(std::size_t bytes, Pack pack) {
  if (threads_ == 1) {
    std::shared_ptr<std::byte> packed = allocate(bytes);
    pack(packed.get(), staging_);
    return packed;
  }
  std::shared_ptr<std::byte> packed = take(bytes);
  if (batches_.empty() || batches_.back().bytes >= least_batch ||
      batches_.back().begin + batches_.back().bytes != packed.get()) {
    batches_.push_back({packed.get()});
  }
  batches_.back().bytes += round_up(bytes, buffer_alignment);
  batches_.back().packs.emplace_back(std::move(pack), packed);
  return packed;
}

void WeightStore::finish() {
  staging_ = {};
  if (batches_.empty()) return;
  // The largest go first, so that none is left to one thread at the end.
  std::ranges::sort(batches_, std::greater{}, &Batch::bytes);
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> errors(static_cast<std::size_t>(threads_));
  const auto work = [&](std::int64_t /*task*/, int thread) {
    const FloatModeScope float_mode(FloatModeScope::Denormals::keep);
    Staging staging;
    try {
      for (std::size_t index = 0; (index = next++) < batches_.size();) {
        fault_in(batches_[index].begin, batches_[index].bytes);
        for (const auto& [pack, packed] : batches_[index].packs) pack(packed.get(), staging);
      }
    } catch (...) {
      errors[static_cast<std::size_t>(thread)] = std::current_exception();
    }
  };
  Team(threads_).parallel_for(threads_, work);
  batches_.clear();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace ranvier::cpu
