#include "api/nnapi/compilation.h"

#include <utility>

#include "api/nnapi/compiled_model.h"
#include "api/nnapi/device.h"
#include "api/nnapi/model.h"

using namespace ranvier;
using namespace ranvier::nnapi;

const Declaration& nnapi::edge_operand(const Description& model, Side side, std::int64_t index) {
  const bool is_input = side == Side::input;
  const std::vector<std::uint32_t>& edges = is_input ? model.inputs : model.outputs;
  return model.operands[edges[checked_index(is_input ? "input" : "output", index, edges.size())]];
}

void nnapi::expect_one_device(bool has_one_device) {
  require(has_one_device, "this needs a compilation from createForDevices with exactly one device");
}

void ANeuralNetworksCompilation::expect_open() const {
  expect_state(!is_finished, "the compilation is finished, and cannot be changed");
}

void ANeuralNetworksCompilation::expect_compiled() const {
  expect_state(compiled != nullptr, "the compilation has not been finished successfully");
}

namespace {

// Any buffer works, and no kernel reads past the end of one.
constexpr std::uint32_t preferred_alignment = buffer_alignment;
constexpr std::uint32_t preferred_padding = 1;

int advise(const char* function, const ANeuralNetworksCompilation* compilation, Side side,
           std::uint32_t index, std::uint32_t advice, std::uint32_t* result) {
  return answer(function, [&] {
    expect_not_null(compilation, result);
    compilation->expect_compiled();
    edge_operand(*compilation->model, side, index);
    *result = advice;
  });
}

}  // namespace

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model,
                                      ANeuralNetworksCompilation** compilation) {
  return answer(__func__, [&] {
    clear_result(compilation);
    expect_not_null(model);
    *compilation = new ANeuralNetworksCompilation{model->finished()};
  });
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices,
                                                uint32_t count,
                                                ANeuralNetworksCompilation** compilation) {
  return answer(__func__, [&] {
    clear_result(compilation);
    expect_not_null(model);
    const DeviceList list = device_list(devices, count);
    std::shared_ptr<const Description> description = model->finished();
    std::vector<const Backend*> backends = backends_of(list);
    *compilation = new ANeuralNetworksCompilation{std::move(description), std::move(backends)};
  });
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) {
  delete compilation;
}

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation,
                                             int32_t preference) {
  return answer(__func__, [&] {
    expect_not_null(compilation);
    compilation->expect_open();
    checked_index("preference", preference, ANEURALNETWORKS_PREFER_SUSTAINED_SPEED + 1);
  });
}

int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority) {
  return answer(__func__, [&] {
    expect_not_null(compilation);
    compilation->expect_open();
    require(priority == ANEURALNETWORKS_PRIORITY_LOW ||
                priority == ANEURALNETWORKS_PRIORITY_MEDIUM ||
                priority == ANEURALNETWORKS_PRIORITY_HIGH,
            "the priority must be 90, 100 or 110, got {}", priority);
  });
}

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation,
                                          const char* directory, const uint8_t* token) {
  return answer(__func__, [&] {
    expect_not_null(compilation, directory, token);
    compilation->expect_open();
  });
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation,
                                          uint64_t duration) {
  return answer(__func__, [&] {
    expect_not_null(compilation);
    compilation->expect_open();
    expect_one_device(compilation->has_one_device());
    compilation->timeout = duration;
  });
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  return answer(__func__, [&] {
    expect_not_null(compilation);
    compilation->expect_open();
    compilation->is_finished = true;
    const auto start = std::chrono::steady_clock::now();
    auto compiled = std::make_shared<CompiledModel>(compilation->model, compilation->backends);
    if (compilation->timeout != 0 &&
        std::chrono::steady_clock::now() - start > to_duration(compilation->timeout)) {
      refuse(ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT, "compiling took longer than allowed");
    }
    compilation->compiled = std::move(compiled);
  });
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment) {
  return advise(__func__, compilation, Side::input, index, preferred_alignment, alignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment) {
  return advise(__func__, compilation, Side::output, index, preferred_alignment, alignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding) {
  return advise(__func__, compilation, Side::input, index, preferred_padding, padding);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding) {
  return advise(__func__, compilation, Side::output, index, preferred_padding, padding);
}

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation,
                                ANeuralNetworksBurst** burst) {
  return answer(__func__, [&] {
    clear_result(burst);
    expect_not_null(compilation);
    compilation->expect_compiled();
    *burst = new ANeuralNetworksBurst{compilation->compiled.get()};
  });
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { delete burst; }
