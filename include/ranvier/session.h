#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "ranvier/export.h"
#include "ranvier/profile.h"
#include "ranvier/program.h"
#include "ranvier/tensor.h"

namespace ranvier {

/// The working memory for running a program, one run at a time. It is cheap to make: give each
/// thread its own.
class RANVIER_API Session {
 public:
  explicit Session(const Program& program);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Runs the model on `inputs`, given in its order and read where they lie. The outputs belong to
  /// the session and last until its next run, which may take them as inputs. With shapes seen
  /// recently, tuned steps allocate nothing. After an `Error` the session is still usable.
  std::span<const TensorView> run(std::span<const TensorView> inputs);
  std::span<const TensorView> run(std::initializer_list<TensorView> inputs) {
    return run(std::span(inputs.begin(), inputs.size()));
  }

  /// Runs the model once, and times each step.
  std::vector<StepProfile> profile(std::span<const TensorView> inputs);

  /// Gives the model's variables, such as the state of a recurrent layer, their initial values.
  /// Otherwise each run, timed or not, goes on from the last one that succeeded.
  void reset() noexcept;

  [[nodiscard]] const Program& program() const noexcept;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace ranvier
