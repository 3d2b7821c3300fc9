// Preparing an execution, and asking about it afterwards.

#include "api/nnapi/execution.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "api/nnapi/operand_type.h"

using namespace ranvier;
using namespace ranvier::nnapi;
using Execution = ANeuralNetworksExecution;

Execution::ANeuralNetworksExecution(const ANeuralNetworksCompilation& compilation)
    : model(compilation.model),
      compiled(compilation.compiled),
      has_one_device(compilation.has_one_device()),
      inputs(model->inputs.size()),
      outputs(model->outputs.size()),
      omitted_inputs(inputs.size()),
      outcomes(outputs.size()) {}

void Execution::expect_preparing() const {
  expect_state(state == State::preparing, "the execution has started, and cannot be changed");
}

namespace {

// One call of setInput or setOutput, or of their forms for a memory.
template <class Byte>
class Binder {
 public:
  static constexpr Side side = std::is_const_v<Byte> ? Side::input : Side::output;

  Binder(Execution& execution, std::vector<Binding<Byte>>& bindings, std::int32_t index)
      : execution_(execution), index_(index) {
    execution.expect_preparing();
    operand_ = &edge_operand(*execution.model, side, index);
    binding_ = &bindings[index];
    expect_state(!binding_->is_set, "the operand has been set already");
  }

  void to_buffer(const ANeuralNetworksOperandType* type, Byte* buffer, std::size_t length) {
    const std::optional<Shape> shape = refined_shape(type);
    if (buffer != nullptr) {
      check_length(shape, length);
    } else if (side == Side::input) {
      execution_.omitted_inputs[index_] = true;
    }
    *binding_ = {true, {buffer, length}, shape};
  }

  void to_memory(const ANeuralNetworksOperandType* type, const std::shared_ptr<Storage>& storage,
                 std::size_t offset, std::size_t length) {
    const std::optional<Shape> shape = refined_shape(type);
    if (const std::optional<Purpose>& declared = storage->purpose) {
      const Purpose& purpose = *declared;
      const Role role{execution_.compiled, side, static_cast<std::size_t>(index_)};
      require(std::ranges::find(purpose.roles, role) != purpose.roles.end(),
              "the memory's descriptor did not list this role");
      require(offset == 0 && length == 0,
              "a memory from a descriptor takes offset 0 and length 0, got {} and {}", offset,
              length);
      require(combine_shapes(shape, purpose.operand.shape).has_value(),
              "shape {} conflicts with the memory's, {}", shape.value_or(Shape{}),
              purpose.operand.shape.value_or(Shape{}));
      length = storage->size;
    }
    check_length(shape, length);
    const Access access = side == Side::input ? Access::read : Access::write;
    *binding_ = {true, storage->range(offset, length, access), shape, storage};
  }

 private:
  [[nodiscard]] std::optional<Shape> refined_shape(const ANeuralNetworksOperandType* type) const {
    if (type == nullptr) return operand_->shape;
    std::optional<Shape> given = read_operand_type(*type).shape;
    // Only the dimensions count, and none mean a scalar or an unknown rank, as the operand has it.
    if (type->dimensionCount == 0) {
      given = is_tensor(operand_->code) ? std::nullopt : std::make_optional(Shape{});
    }
    require(combine_shapes(operand_->shape, given) == std::make_optional(given),
            "the type's shape {} changes what the model declares, {}", given.value_or(Shape{}),
            operand_->shape.value_or(Shape{}));
    check_operand_size(operand_->code, given);
    return given;
  }

  void check_length(const std::optional<Shape>& shape, std::size_t length) const {
    const std::optional<std::size_t> bytes = known_bytes(operand_->code, shape);
    require(length != 0, "the length is 0; only a null buffer omits an operand");
    if (!bytes) return require(side == Side::output, "an input's shape must be fully known");
    require(length == *bytes || (length > *bytes && execution_.allows_padding),
            "the operand takes {} bytes, got {}", *bytes, length);
  }

  Execution& execution_;
  std::int32_t index_;
  const Declaration* operand_;
  Binding<Byte>* binding_;
};

template <class Change>
int change(const char* function, Execution* execution, const Change& apply) {
  return answer(function, [&] {
    expect_not_null(execution);
    execution->expect_preparing();
    apply();
  });
}

template <class Change>
int change_for_one_device(const char* function, Execution* execution, const Change& apply) {
  return answer(function, [&] {
    expect_not_null(execution);
    expect_one_device(execution->has_one_device);
    execution->expect_preparing();
    apply();
  });
}

const Outcome& outcome_of(const Execution& execution, std::int32_t index) {
  expect_state(execution.state == Execution::State::completed, "the execution has not completed");
  expect_state(execution.result == ANEURALNETWORKS_NO_ERROR ||
                   execution.result == ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE,
               "the execution failed");
  return execution.outcomes[checked_index("output", index, execution.outcomes.size())];
}

void expect_fitted(const Outcome& outcome) {
  if (!outcome.fits) {
    refuse(ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE, "the output did not fit its buffer");
  }
}

}  // namespace

uint64_t ANeuralNetworks_getDefaultLoopTimeout() { return default_loop_timeout.count(); }
uint64_t ANeuralNetworks_getMaximumLoopTimeout() { return max_loop_timeout.count(); }

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation,
                                    Execution** execution) {
  return answer(__func__, [&] {
    clear_result(execution);
    expect_not_null(compilation);
    compilation->expect_compiled();
    *execution = new Execution(*compilation);
  });
}

void ANeuralNetworksExecution_free(Execution* execution) {
  if (execution == nullptr) return;
  answer(__func__, [&] {
    expect_state(execution->state != Execution::State::computing,
                 "the execution is computing, and is not freed");
    delete execution;
  });
}

int ANeuralNetworksExecution_setInput(Execution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer,
                                      size_t length) {
  return answer(__func__, [&] {
    expect_not_null(execution);
    expect_buffer(buffer, length);
    Binder(*execution, execution->inputs, index)
        .to_buffer(type, static_cast<const std::byte*>(buffer), length);
  });
}

int ANeuralNetworksExecution_setOutput(Execution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer,
                                       size_t length) {
  return answer(__func__, [&] {
    expect_not_null(execution);
    expect_buffer(buffer, length);
    Binder(*execution, execution->outputs, index)
        .to_buffer(type, static_cast<std::byte*>(buffer), length);
  });
}

int ANeuralNetworksExecution_setInputFromMemory(Execution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset,
                                                size_t length) {
  return answer(__func__, [&] {
    expect_not_null(execution, memory);
    Binder(*execution, execution->inputs, index).to_memory(type, memory->storage, offset, length);
  });
}

int ANeuralNetworksExecution_setOutputFromMemory(Execution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset,
                                                 size_t length) {
  return answer(__func__, [&] {
    expect_not_null(execution, memory);
    Binder(*execution, execution->outputs, index).to_memory(type, memory->storage, offset, length);
  });
}

int ANeuralNetworksExecution_enableInputAndOutputPadding(Execution* execution, bool enable) {
  return change(__func__, execution, [&] {
    const auto is_set = [](const auto& binding) { return binding.is_set; };
    expect_state(std::ranges::none_of(execution->inputs, is_set) &&
                     std::ranges::none_of(execution->outputs, is_set),
                 "padding must be chosen before any input or output is set");
    execution->allows_padding = enable;
  });
}

int ANeuralNetworksExecution_setReusable(Execution* execution, bool reusable) {
  return change(__func__, execution, [&] { execution->is_reusable = reusable; });
}

int ANeuralNetworksExecution_setLoopTimeout(Execution* execution, uint64_t duration) {
  return change(__func__, execution, [&] {
    execution->loop_timeout =
        duration == 0 ? max_loop_timeout : std::min(to_duration(duration), max_loop_timeout);
  });
}

int ANeuralNetworksExecution_setTimeout(Execution* execution, uint64_t duration) {
  return change_for_one_device(__func__, execution, [&] { execution->timeout = duration; });
}

int ANeuralNetworksExecution_setMeasureTiming(Execution* execution, bool measure) {
  return change_for_one_device(__func__, execution, [&] { execution->measures_timing = measure; });
}

int ANeuralNetworksExecution_getOutputOperandRank(Execution* execution, int32_t index,
                                                  uint32_t* rank) {
  return answer(__func__, [&] {
    expect_not_null(execution, rank);
    const Outcome& outcome = outcome_of(*execution, index);
    *rank = static_cast<uint32_t>(outcome.shape.rank());
    expect_fitted(outcome);
  });
}

int ANeuralNetworksExecution_getOutputOperandDimensions(Execution* execution, int32_t index,
                                                        uint32_t* dimensions) {
  return answer(__func__, [&] {
    expect_not_null(execution, dimensions);
    const Outcome& outcome = outcome_of(*execution, index);
    require(outcome.shape.rank() != 0, "output {} is a scalar, and has no dimensions", index);
    std::ranges::copy(outcome.shape, dimensions);
    expect_fitted(outcome);
  });
}

int ANeuralNetworksExecution_getDuration(const Execution* execution, int32_t code,
                                         uint64_t* duration) {
  return answer(__func__, [&] {
    expect_not_null(execution, duration);
    checked_index("duration code", code, ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER + 1);
    *duration = std::numeric_limits<uint64_t>::max();
    expect_state(execution->state == Execution::State::completed &&
                     execution->result == ANEURALNETWORKS_NO_ERROR,
                 "the execution has not completed successfully");
    expect_state(execution->measures_timing, "timing was not requested");
    std::chrono::nanoseconds taken = execution->running;
    if (code == ANEURALNETWORKS_DURATION_IN_DRIVER) taken = execution->ended - execution->started;
    if (code == ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER) {
      taken = execution->ended - execution->released;
    }
    *duration = taken.count();
  });
}
