#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace ranvier {

inline constexpr int max_threads = 64;

/// Does task number `task`. `thread` is below the team's size, and no two tasks that run at the
/// same time share it, so it can pick a workspace. It must not throw.
using Task = FunctionRef<void(std::int64_t task, int thread)>;

class Worker;

/// The threads of one run: the caller, and workers borrowed from the process's one pool.
///
/// Workers are started when first needed, and again in the child of a `fork`. They spin only while
/// a team holds them and for 0.1 ms after, and sleep otherwise. Teams that run at the same time
/// share the pool, so a team may get fewer workers than its size allows.
class Team {
 public:
  explicit Team(int size) : size_(size) {}
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  [[nodiscard]] int size() const { return size_; }

  /// How many calls of `parallel_for` have offered tasks to workers.
  [[nodiscard]] std::int64_t shared_steps() const { return shared_steps_; }

  /// Runs tasks 0 to `count` - 1, and returns when all are done. It allocates nothing once the pool
  /// has its workers.
  void parallel_for(std::int64_t count, Task task) {
    if (size_ > 1 && count > 1) {
      share_out(count, task);
    } else {
      for (std::int64_t index = 0; index < count; ++index) task(index, 0);
    }
  }

 private:
  void share_out(std::int64_t count, Task task);

  int size_;
  std::int64_t shared_steps_ = 0;
  int borrowed_ = -1;                             // Negative until the first parallel step.
  std::array<Worker*, max_threads - 1> workers_;  // NOLINT(*-member-init): set as borrowed
};

}  // namespace ranvier
