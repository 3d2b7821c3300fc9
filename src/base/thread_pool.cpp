#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <span>

#include "base/big_cores.h"
#include "base/buffer.h"
#include "base/float_mode.h"

namespace ranvier {

// One parallel step. Each thread starts on a range of its own, so that neighbouring steps find
// their rows in its cache, and then takes what is left of the others'. The first task of each range
// comes with the offer, so a step with no others has no need of this.
class LaterTasks {
 public:
  LaterTasks(std::int64_t count, int threads) {
    for (int thread = 0; thread < threads && count > threads; ++thread) {
      Range& range = ranges_[static_cast<std::size_t>(thread)];
      range.next = count * thread / threads + 1;
      range.end = count * (thread + 1) / threads;
    }
  }

  void work(Task task, int thread, int threads) {
    for (int turn = 0; turn < threads; ++turn) {
      Range& range = ranges_[static_cast<std::size_t>((thread + turn) % threads)];
      const std::atomic_ref next(range.next);
      // A load would bring its own range's line as a shared one, and the addition fetch it again.
      if (turn > 0 && next.load(std::memory_order_relaxed) >= range.end) continue;
      for (std::int64_t index = 0;
           (index = next.fetch_add(1, std::memory_order_relaxed)) < range.end;) {
        task(index, thread);
        if (index + 1 == range.end) break;
      }
    }
  }

 private:
  struct alignas(buffer_alignment) Range {
    std::int64_t next;
    std::int64_t end;
  };
  std::array<Range, max_threads> ranges_;  // NOLINT(*-member-init): one for each thread
};

namespace {

// Waits for a short while in the CPU, then gives way, in case the awaited thread has no CPU.
class Backoff {
 public:
  void wait() {
    if (++spins_ > 2000) {
      sched_yield();
      return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }

 private:
  std::int64_t spins_ = 0;
};

// Starts a detached thread, off the caller's CPU, and then confines it to `cpus`, if there are any.
// In a virtual machine Linux often queues it there, and the two then take turns for milliseconds.
bool start_thread(void* (*entry)(void*), void* argument, const cpu_set_t& cpus) {
  cpu_set_t others = cpus;
  CPU_CLR(sched_getcpu(), &others);
  pthread_attr_t elsewhere;
  pthread_attr_init(&elsewhere);
  pthread_t thread{};
  // A sandbox may forbid choosing CPUs.
  const bool started = (CPU_COUNT(&others) > 0 &&
                        pthread_attr_setaffinity_np(&elsewhere, sizeof others, &others) == 0 &&
                        pthread_create(&thread, &elsewhere, entry, argument) == 0) ||
                       pthread_create(&thread, nullptr, entry, argument) == 0;
  pthread_attr_destroy(&elsewhere);
  if (!started) return false;
  pthread_setaffinity_np(thread, sizeof cpus, &cpus);
  pthread_detach(thread);
  return true;
}

}  // namespace

// Each cache line that passes between two cores takes 30 to 110 ns, and a short step little more
// than a microsecond. So all that a worker needs to begin is in this one line.
class alignas(buffer_alignment) Worker {
 public:
  /// Takes this worker for a team, starting or waking its thread, which is a team's `number`th.
  bool borrow(int number) {
    if (borrowed_.exchange(true, std::memory_order_acquire)) return false;
    started_ = started_ || start(number);
    if (!started_) {
      borrowed_.store(false, std::memory_order_release);
      return false;
    }
    if (state_.exchange(State::spinning, std::memory_order_acq_rel) == State::asleep) {
      syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
    }
    return true;
  }

  void give_back() {
    state_.store(State::resting, std::memory_order_release);
    borrowed_.store(false, std::memory_order_release);
  }

  /// `later` may be null.
  void offer(Task task, std::int64_t first, LaterTasks* later, int thread, int threads) {
    task_ = task;
    first_ = first;
    later_ = later;
    thread_ = thread;
    threads_ = threads;
    state_.store(State::offered, std::memory_order_release);
  }

  /// Does an offer's task here if it was not taken up, so that no step waits for a thread to wake.
  void take_back() {
    State offered = State::offered;
    if (state_.load(std::memory_order_relaxed) == offered &&
        state_.compare_exchange_strong(offered, State::spinning, std::memory_order_acquire))
      task()(first_, 0);
  }

  void await() const {
    for (Backoff backoff; state_.load(std::memory_order_acquire) == State::working;) backoff.wait();
  }

  /// In the child of a `fork`, where the thread does not exist.
  void forget_thread() {
    started_ = false;
    state_ = State::asleep;
    borrowed_ = false;
  }

 private:
  // NOLINTNEXTLINE(performance-enum-size): a futex word
  enum class State : std::uint32_t { asleep, resting, spinning, offered, working };

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): every offer has one
  [[nodiscard]] const Task& task() const { return *task_; }

  // Signals are the application's business, so workers block them all.
  bool start(int number) {
    // The caller is left to the scheduler, and so are workers beyond the number of big cores.
    cpu_set_t cpus = big_cores().value_or(cpu_set_t{});
    if (number >= CPU_COUNT(&cpus) && sched_getaffinity(0, sizeof cpus, &cpus) != 0) cpus = {};
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const auto entry = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    const bool started = start_thread(entry, this, cpus);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
  }

  // Waking a core can take as long as a small model's whole run, and runs often come in bursts. So
  // it sleeps only after a moment, which costs a program that runs now and then next to nothing.
  void rest() {
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    for (Backoff backoff; state_.load(std::memory_order_relaxed) == State::resting;
         backoff.wait()) {
      State resting = State::resting;
      if (std::chrono::steady_clock::now() >= until) {
        state_.compare_exchange_strong(resting, State::asleep, std::memory_order_relaxed);
      }
    }
    while (state_.load(std::memory_order_relaxed) == State::asleep) {
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::asleep, nullptr, nullptr, 0);
    }
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "ranvier");
    const FloatModeScope float_mode(FloatModeScope::Denormals::flush);
    for (Backoff backoff;;) {
      // A load first would fetch the line as a shared one, and the exchange fetch it again.
      State state = State::offered;
      if (state_.compare_exchange_strong(state, State::working, std::memory_order_acquire)) {
        task()(first_, thread_);
        if (later_ != nullptr) later_->work(task(), thread_, threads_);
        state_.store(State::spinning, std::memory_order_release);
        backoff = {};
      } else if (state == State::asleep || state == State::resting) {
        rest();
        backoff = {};
      } else {
        backoff.wait();
      }
    }
  }

  std::atomic<State> state_ = State::asleep;
  std::atomic<bool> borrowed_ = false;
  bool started_ = false;
  int thread_ = 0;
  int threads_ = 0;
  std::int64_t first_ = 0;
  LaterTasks* later_ = nullptr;
  std::optional<Task> task_;
};

namespace {

// It has no destructor and no lock, so neither `exit` nor `fork` can find it in a bad state.
std::span<Worker> pool() {
  static constinit std::array<Worker, max_threads - 1> workers;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    for (Worker& worker : workers) worker.forget_thread();
  });
  return workers;
}

}  // namespace

Team::~Team() {
  for (int index = 0; index < borrowed_; ++index) {
    workers_[static_cast<std::size_t>(index)]->give_back();
  }
}

void Team::share_out(std::int64_t count, Task task) {
  if (borrowed_ < 0) {
    borrowed_ = 0;
    // Only the first few are tried, so that sessions side by side do not multiply the threads.
    for (int number = 1; number < size_; ++number) {
      Worker& worker = pool()[static_cast<std::size_t>(number - 1)];
      if (worker.borrow(number)) workers_[static_cast<std::size_t>(borrowed_++)] = &worker;
    }
  }
  const auto helpers = std::span(workers_).first(
      static_cast<std::size_t>(std::min<std::int64_t>(borrowed_, count - 1)));
  const int threads = static_cast<int>(helpers.size()) + 1;
  ++shared_steps_;
  LaterTasks ranges(count, threads);
  LaterTasks* const later = count > threads ? &ranges : nullptr;
  int thread = 0;
  for (Worker* worker : helpers) {
    ++thread;
    worker->offer(task, count * thread / threads, later, thread, threads);
  }
  task(0, 0);
  if (later != nullptr) later->work(task, 0, threads);
  for (Worker* worker : helpers) worker->take_back();
  for (const Worker* worker : helpers) worker->await();
}

}  // namespace ranvier
