#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>

#include "ranvier/session.h"

namespace ranvier::python {

namespace nb = nanobind;

/// Before 3.14, Python ends a late daemon thread by unwinding it, which would run destructors
/// without the GIL, and then crash the process. Later releases park the thread. So does this, in a
/// `catch (...)`, unless that has caught a C++ exception.
void park_if_exiting();

/// Calls Python code, which may give up the GIL, and so meet the interpreter's end.
template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    park_if_exiting();
    throw;
  }
}

/// Lets other Python threads run while it lives. Unlike nanobind's guard, it does not abort the
/// process when the interpreter exits with a daemon thread inside.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked(Unlocked&&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  Unlocked& operator=(Unlocked&&) = delete;
  ~Unlocked() { relock(); }

  /// Holds the GIL again for the length of `action`, which must not throw.
  template <class Action>
  bool locked(const Action& action) {
    relock();
    const bool result = action();
    thread_ = PyEval_SaveThread();
    return result;
  }

 private:
  void relock() noexcept;

  PyThreadState* thread_;
};

/// A session that runs without the GIL, and that Ctrl-C interrupts.
class UnlockedSession {
 public:
  explicit UnlockedSession(const Program& program);
  UnlockedSession(const UnlockedSession&) = delete;
  UnlockedSession(UnlockedSession&&) = delete;
  UnlockedSession& operator=(const UnlockedSession&) = delete;
  UnlockedSession& operator=(UnlockedSession&&) = delete;
  ~UnlockedSession() = default;

  /// `check`, if given, is called a few times a second, and ends the run by raising.
  std::span<const TensorView> run(std::span<const TensorView> inputs, nb::handle check = {});

  [[nodiscard]] Session& session() { return session_; }

 private:
  bool is_interrupted();

  Session session_;
  Unlocked* unlocked_ = nullptr;
  nb::handle check_;
  std::int64_t next_look_ms_ = 0;
};

}  // namespace ranvier::python
