#include "unlocked.h"

#include <unistd.h>

#include <ctime>
#include <exception>

#include "ranvier/error.h"

namespace ranvier::python {
namespace {

// Taking the GIL can mean a wait of 5 ms, so a run seldom looks up.
constexpr std::int64_t look_interval_ms = 200;

// It is asked between all steps, and this clock costs a few nanoseconds.
std::int64_t coarse_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

}  // namespace

void park_if_exiting() {
  if (std::current_exception() != nullptr) return;
  for (;;) pause();
}

void Unlocked::relock() noexcept {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    park_if_exiting();
  }
}

UnlockedSession::UnlockedSession(const Program& program) : session_(program) {
  session_.set_run_options({.is_cancelled = [this] { return is_interrupted(); }});
}

std::span<const TensorView> UnlockedSession::run(std::span<const TensorView> inputs,
                                                 nb::handle check) {
  try {
    Unlocked unlocked;
    unlocked_ = &unlocked;
    check_ = check;
    next_look_ms_ = coarse_ms() + look_interval_ms;
    const std::span<const TensorView> outputs = session_.run(inputs);
    unlocked_ = nullptr;
    return outputs;
  } catch (const Error&) {
    unlocked_ = nullptr;
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
}

bool UnlockedSession::is_interrupted() {
  if (unlocked_ == nullptr || coarse_ms() < next_look_ms_) return false;
  const bool handles_signals = gettid() == getpid();
  const bool raised = (handles_signals || check_.is_valid()) && unlocked_->locked([&] {
    try {
      return PyErr_CheckSignals() < 0 ||
             (check_.is_valid() && !nb::steal(PyObject_CallNoArgs(check_.ptr())).is_valid());
    } catch (...) {
      park_if_exiting();
      throw;
    }
  });
  next_look_ms_ = coarse_ms() + look_interval_ms;
  return raised;
}

}  // namespace ranvier::python
