#include "ranvier/session.h"

#include <utility>

#include "api/guarded.h"
#include "api/program_contents.h"
#include "base/float_mode.h"
#include "runtime/partition_stage.h"
#include "runtime/run_checks.h"
#include "runtime/run_pace.h"
#include "runtime/session_state.h"
#include "runtime/settings.h"

namespace ranvier {
namespace {

std::size_t total_bytes(std::span<const TensorView> tensors) {
  std::size_t bytes = 0;
  for (const TensorView& tensor : tensors) bytes += tensor.bytes().size();
  return bytes;
}

}  // namespace

class Session::State {
 public:
  explicit State(Program program)
      : program_(std::move(program)),
        runner_(program_.contents().graph),
        variables_(program_.contents().initial_state) {}

  std::span<const TensorView> run(std::span<const TensorView> inputs,
                                  std::vector<StepProfile>* profile) {
    return guarded(program_.contents().name, [&] {
      check_inputs(inputs, program_.inputs());
      const FloatModeScope float_mode(FloatModeScope::Denormals::flush);
      const int threads = program_.settings().threads;
      const auto start = threads == 1 ? RunPace::Clock::time_point() : RunPace::Clock::now();
      Team team(profile != nullptr || pace_.is_worth_workers(start) ? threads : 1);
      RunLimits limits = limits_from_now(options_);
      const std::span<const TensorView> outputs = blaming_inputs([&] {
        return variables_.take_from(
            runner_.run(variables_.graph_inputs(inputs), arena_, {&team, profile, &limits}));
      });
      if (threads != 1 && profile == nullptr)
        pace_.record({start, RunPace::Clock::now(), team.shared_steps(), total_bytes(inputs)});
      return outputs;
    });
  }

  void reset() { variables_.reset(); }
  [[nodiscard]] SessionState& variables() { return variables_; }
  void set_options(RunOptions options) { options_ = std::move(options); }
  void share_variables_with(State& other) { variables_.join(other.variables_); }

  [[nodiscard]] const Program& program() const { return program_; }

 private:
  Program program_;
  GraphRunner runner_;
  SessionState variables_;
  Buffer arena_;
  RunPace pace_;
  RunOptions options_ = resolve_run_options({}, program_.contents().limits);
};

Session::Session(const Program& program)
    : state_(short_of_memory(program.contents().name,
                             [&] { return std::make_unique<State>(program); })) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  return state_->run(inputs, nullptr);
}

std::vector<StepProfile> Session::profile(std::span<const TensorView> inputs) {
  std::vector<StepProfile> steps;
  state_->run(inputs, &steps);
  count_from_first(steps);
  return steps;
}

void Session::reset() noexcept { state_->reset(); }

std::span<const TensorView> Session::variables() const noexcept {
  return state_->variables().values();
}

void Session::set_variables(std::span<const TensorView> values) {
  guarded(program().contents().name, [&] { state_->variables().assign(values); });
}

void Session::set_run_options(RunOptions options) {
  state_->set_options(resolve_run_options(std::move(options), program().contents().limits));
}

void Session::share_variables_with(Session& other) {
  guarded(program().contents().name, [&] { state_->share_variables_with(*other.state_); });
}

const Program& Session::program() const noexcept { return state_->program(); }

}  // namespace ranvier
