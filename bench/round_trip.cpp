// A host may put a virtual machine's cores on different dies for a while. This shows when it does.

#include <sched.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "ranvier/ranvier.h"

/// The seconds that a cache line takes from the first CPU to the second and back. 0 with one CPU.
extern "C" RANVIER_API double bench_round_trip() {
  constexpr int untimed = 200;
  constexpr int timed = 1000;
  using Clock = std::chrono::steady_clock;
  cpu_set_t allowed{};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) return 0;
  alignas(64) std::atomic<int> turn = 0;
  alignas(64) Clock::time_point start;
  const auto play = [&](int player) {
    int cpu = -1;
    for (int found = -1; found < player;) found += CPU_ISSET(++cpu, &allowed) ? 1 : 0;
    cpu_set_t own{};
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
    for (int mine = player; mine < 2 * (untimed + timed); mine += 2) {
      while (turn.load(std::memory_order_acquire) != mine) {
      }
      if (mine == 2 * untimed) start = Clock::now();
      turn.store(mine + 1, std::memory_order_release);
    }
  };
  double seconds = 0;
  std::thread second(play, 1);
  std::thread([&] {
    play(0);
    seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }).join();
  second.join();
  return seconds / timed;
}
