#include "api/nnapi/device.h"

#include <algorithm>

#include "runtime/settings.h"

namespace ranvier::nnapi {
namespace {

// Never destroyed, since a client's own static objects may still use a device at exit.
std::vector<ANeuralNetworksDevice>& all_devices() {
  static auto* const devices = [] {
    auto* list = new std::vector<ANeuralNetworksDevice>;
    for (const Backend* backend : all_backends()) {
      list->push_back({backend, format_text("ranvier-{}", backend->name())});
    }
    return list;
  }();
  return *devices;
}

}  // namespace

DeviceList device_list(const ANeuralNetworksDevice* const* devices, std::uint32_t count) {
  expect_not_null(devices);
  const DeviceList list(devices, count);
  for (const ANeuralNetworksDevice* device : list) expect_not_null(device);
  return list;
}

std::vector<const Backend*> backends_of(DeviceList devices) {
  require(!devices.empty(), "the list of devices is empty");
  std::vector<const Backend*> backends;
  for (const ANeuralNetworksDevice& device : all_devices()) {
    if (std::ranges::find(devices, &device) != devices.end()) backends.push_back(device.backend);
  }
  require(backends.size() == devices.size(), "a device is listed twice, or is none of ours");
  return backends;
}

}  // namespace ranvier::nnapi

using namespace ranvier::nnapi;

int64_t ANeuralNetworks_getRuntimeFeatureLevel() { return ANEURALNETWORKS_FEATURE_LEVEL_8; }

int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  return answer(__func__, [&] {
    expect_not_null(count);
    *count = static_cast<uint32_t>(all_devices().size());
  });
}

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice** device) {
  return answer(__func__, [&] {
    clear_result(device);
    *device = &all_devices()[checked_index("device", index, all_devices().size())];
  });
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  return answer(__func__, [&] {
    expect_not_null(device, name);
    *name = device->name.c_str();
  });
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  return answer(__func__, [&] {
    expect_not_null(device, version);
    *version = RANVIER_VERSION;
  });
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  return answer(__func__, [&] {
    expect_not_null(device, type);
    *type = ANEURALNETWORKS_DEVICE_CPU;
  });
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level) {
  return answer(__func__, [&] {
    expect_not_null(device, level);
    *level = ANeuralNetworks_getRuntimeFeatureLevel();
  });
}

int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device) {
  return answer(__func__, [&] { expect_not_null(device); });
}
