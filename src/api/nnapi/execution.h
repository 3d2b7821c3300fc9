#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "api/nnapi/memory.h"

namespace ranvier::nnapi {

inline constexpr std::chrono::nanoseconds default_loop_timeout = std::chrono::seconds(2);
inline constexpr std::chrono::nanoseconds max_loop_timeout = std::chrono::seconds(15);

/// Where an execution has one of the model's inputs or outputs.
template <class Byte>
struct Binding {
  bool is_set = false;
  std::span<Byte> bytes{};  ///< Empty if the operand is omitted.
  std::optional<Shape> shape{};
  std::shared_ptr<Storage> storage{};  ///< If the bytes are those of a memory.
};

/// What a computation found out about an output.
struct Outcome {
  Shape shape;
  bool fits = true;
};

}  // namespace ranvier::nnapi

struct ANeuralNetworksExecution {
  using Clock = std::chrono::steady_clock;
  enum class State : std::uint8_t { preparing, computing, completed };

  explicit ANeuralNetworksExecution(const ANeuralNetworksCompilation& compilation);

  void expect_preparing() const;

  std::shared_ptr<const ranvier::nnapi::Description> model;
  std::shared_ptr<ranvier::nnapi::CompiledModel> compiled;
  bool has_one_device;
  std::atomic<State> state = State::preparing;

  std::vector<ranvier::nnapi::Binding<const std::byte>> inputs;
  std::vector<ranvier::nnapi::Binding<std::byte>> outputs;
  std::vector<bool> omitted_inputs;
  bool allows_padding = false;
  bool is_reusable = false;
  bool measures_timing = false;
  std::uint64_t timeout = 0;
  std::chrono::nanoseconds loop_timeout = ranvier::nnapi::default_loop_timeout;

  // Of the last computation. They belong to it until `state` says that it has completed.
  int result = ANEURALNETWORKS_NO_ERROR;
  std::vector<ranvier::nnapi::Outcome> outcomes;
  Clock::time_point started;
  Clock::time_point released;  ///< When the events that it waited for had happened.
  Clock::time_point ended;
  Clock::duration running{};
};
