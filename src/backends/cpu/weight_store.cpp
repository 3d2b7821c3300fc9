#include "backends/cpu/weight_store.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "base/thread_pool.h"

namespace ranvier::cpu {
namespace {

// Small layers get their pages together.
constexpr std::size_t least_batch = 64 << 10;
// With less for each, starting a worker costs what it saves.
constexpr std::size_t least_for_a_thread = 256 << 10;
// Beyond it, being neighbours no longer matters.
constexpr std::size_t largest_chunk = 32 << 20;

}  // namespace

WeightStore::WeightStore(std::size_t likely_bytes, int threads)
    : likely_bytes_(likely_bytes),
      threads_(static_cast<int>(
          std::clamp<std::size_t>(likely_bytes / least_for_a_thread, 1, threads))) {}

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
  if (held_.empty() || held_.back().bytes >= least_batch ||
      held_.back().begin + held_.back().bytes != packed.get()) {
    held_.push_back({packed.get()});
  }
  held_.back().bytes += round_up(bytes, buffer_alignment);
  held_.back().packs.emplace_back(std::move(pack), packed);
  return packed;
}

void WeightStore::hand_over() {
  if (held_.size() > 1 || (!held_.empty() && held_.back().bytes >= least_batch)) queue(false);
}

void WeightStore::queue(bool is_last) {
  const std::scoped_lock lock(mutex_);
  is_complete_ = is_last;
  changed_.notify_all();
  for (; !held_.empty(); held_.pop_back()) {
    queued_.push_back(std::move(held_.back()));
    std::ranges::push_heap(queued_, {}, &Batch::bytes);
  }
}

void WeightStore::pack_queued() {
  const FloatModeScope float_mode(FloatModeScope::Denormals::keep);
  for (Staging staging;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_complete_ || !queued_.empty(); });
    if (queued_.empty()) return;
    std::ranges::pop_heap(queued_, {}, &Batch::bytes);
    const Batch batch = std::move(queued_.back());
    queued_.pop_back();
    lock.unlock();
    fault_in(batch.begin, batch.bytes);
    for (const auto& [pack, packed] : batch.packs) pack(packed.get(), staging);
  }
}

void WeightStore::pack_during(FunctionRef<void()> ask) {
  std::exception_ptr first_error;
  Team(threads_).parallel_for(threads_, [&](std::int64_t task, int /*thread*/) {
    try {
      // The caller begins with this task, so none that waits for it can hold it up.
      if (task == 0) {
        ask();
        staging_ = {};
        queue(true);
      }
      pack_queued();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!first_error) first_error = std::current_exception();
      queued_.clear();
      is_complete_ = is_complete_ || task == 0;
      changed_.notify_all();
    }
  });
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace ranvier::cpu
