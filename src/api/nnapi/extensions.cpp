// Ranvier has no vendor extensions, so these calls check their arguments and then refuse the name.

#include "api/nnapi/execution.h"
#include "api/nnapi/model.h"

using namespace ranvier;
using namespace ranvier::nnapi;

namespace {

[[noreturn]] void fail_unknown(const char* extension) {
  fail(ErrorKind::unsupported, "extension '{}' is unknown; there are none", extension);
}

int get_extension_type(const char* function, const ANeuralNetworksModel* model,
                       const char* extension, const std::int32_t* type) {
  return answer(function, [&] {
    expect_not_null(model, extension, type);
    fail_unknown(extension);
  });
}

}  // namespace

int ANeuralNetworksDevice_getExtensionSupport(const ANeuralNetworksDevice* device,
                                              const char* extension, bool* is_supported) {
  return answer(__func__, [&] {
    expect_not_null(device, extension, is_supported);
    *is_supported = false;
  });
}

int ANeuralNetworksModel_getExtensionOperandType(ANeuralNetworksModel* model, const char* extension,
                                                 uint16_t /*code*/, int32_t* type) {
  return get_extension_type(__func__, model, extension, type);
}

int ANeuralNetworksModel_getExtensionOperationType(ANeuralNetworksModel* model,
                                                   const char* extension, uint16_t /*code*/,
                                                   ANeuralNetworksOperationType* type) {
  return get_extension_type(__func__, model, extension, type);
}

int ANeuralNetworksModel_setOperandExtensionData(ANeuralNetworksModel* model, int32_t index,
                                                 const void* data, size_t length) {
  return answer(__func__, [&] {
    expect_not_null(model);
    expect_buffer(data, length);
    model->expect_open();
    fail(ErrorKind::bad_model, "operand {} is not of an extension's type; there are none", index);
  });
}

int ANeuralNetworksCompilation_addExtensionAttribute(ANeuralNetworksCompilation* compilation,
                                                     const char* extension, uint16_t /*code*/,
                                                     const void* data, size_t length) {
  return answer(__func__, [&] {
    expect_not_null(compilation, extension);
    expect_buffer(data, length);
    compilation->expect_open();
    expect_one_device(compilation->has_one_device());
    fail_unknown(extension);
  });
}

int ANeuralNetworksExecution_addExtensionAttribute(ANeuralNetworksExecution* execution,
                                                   const char* extension, uint16_t /*code*/,
                                                   const void* data, size_t length) {
  return answer(__func__, [&] {
    expect_not_null(execution, extension);
    expect_buffer(data, length);
    expect_one_device(execution->has_one_device);
    execution->expect_preparing();
    fail_unknown(extension);
  });
}
