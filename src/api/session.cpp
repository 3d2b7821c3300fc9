#include "ranvier/session.h"

#include <cstdint>
#include <utility>

#include "api/guarded.h"
#include "api/program_contents.h"
#include "base/float_mode.h"
#include "runtime/session_state.h"

namespace ranvier {
namespace {

void check_inputs(std::span<const TensorView> inputs, std::span<const TensorInfo> declared) {
  constexpr ErrorKind kind = ErrorKind::bad_input;
  if (inputs.size() != declared.size()) {
    fail(kind, "the model takes {} input{}, got {}", declared.size(),
         declared.size() == 1 ? "" : "s", inputs.size());
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorView& input = inputs[index];
    const TensorInfo& info = declared[index];
    if (input.type != info.type) {
      fail(kind, "input {} ('{}') must be {}, got {}", index, info.name, info.type, input.type);
    }
    if (!input.shape.is_static()) {
      fail(kind, "input {} ('{}') has a negative extent: {}", index, info.name, input.shape);
    }
    if (info.shape && !shape_fits(input.shape, *info.shape)) {
      fail(kind, "input {} ('{}') must have shape {}, got {}", index, info.name, *info.shape,
           input.shape);
    }
    if (input.shape.elements() != 0 && input.data == nullptr) {
      fail(kind, "input {} ('{}') has no data", index, info.name);
    }
    if (reinterpret_cast<std::uintptr_t>(input.data) % size_of(input.type) != 0) {
      fail(kind, "the data of input {} ('{}') is not aligned to {} bytes", index, info.name,
           size_of(input.type));
    }
  }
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
      Team team(program_.settings().threads);
      try {
        return variables_.take_from(
            runner_.run(variables_.graph_inputs(inputs), arena_, {&team, profile}));
      } catch (const Error& error) {
        // The model has been verified, so what a shape rule refuses now came with the inputs.
        if (error.kind() == ErrorKind::bad_model) throw_error(ErrorKind::bad_input, error.what());
        throw;
      }
    });
  }

  void reset() { variables_.reset(); }

  [[nodiscard]] const Program& program() const { return program_; }

 private:
  Program program_;
  GraphRunner runner_;
  SessionState variables_;
  Buffer arena_;
};

Session::Session(const Program& program) : state_(std::make_unique<State>(program)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  return state_->run(inputs, nullptr);
}

std::vector<StepProfile> Session::profile(std::span<const TensorView> inputs) {
  std::vector<StepProfile> steps;
  state_->run(inputs, &steps);
  return steps;
}

void Session::reset() noexcept { state_->reset(); }

const Program& Session::program() const noexcept { return state_->program(); }

}  // namespace ranvier
