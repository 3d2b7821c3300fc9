#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace ranvier::test {

/// AddressSanitizer's allocator does not prepare for a `fork`, and a thread that is starting holds
/// its locks. So this gives the other threads a few seconds to fall asleep.
inline void wait_for_other_threads() {
  const auto is_running = [](const std::filesystem::directory_entry& thread) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    return status.find(") R ") != std::string::npos;
  };
  for (int tries = 0; tries < 3000; ++tries, usleep(1000)) {
    if (std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), is_running) <=
        1)
      return;
  }
}

/// Runs `check` in a forked child, and says whether it held there and the child could exit.
template <class Check>
bool holds_in_a_child(const Check& check) {
#if defined(__SANITIZE_ADDRESS__)
  wait_for_other_threads();
#endif
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A hang fails.
    std::exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace ranvier::test
