#pragma once

// What any C++ client of the API would write for itself: owning handles, and models as data.

#include <android/NeuralNetworks.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace ranvier::test {

using Bytes = std::vector<std::uint8_t>;
using Dims = std::vector<std::uint32_t>;
using Indices = std::vector<std::uint32_t>;

/// Frees its object. `out()` is for the call that creates one.
template <class T, void (*Free)(T*)>
class Handle {
 public:
  Handle() = default;
  Handle(Handle&& other) noexcept { std::swap(object_, other.object_); }
  Handle& operator=(Handle&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Handle() { Free(object_); }

  operator T*() const { return object_; }  // NOLINT(google-explicit-constructor): stands in for it
  T** out() {
    Free(object_);
    object_ = nullptr;
    return &object_;
  }

 private:
  T* object_ = nullptr;
};

using Model = Handle<ANeuralNetworksModel, ANeuralNetworksModel_free>;
using Compilation = Handle<ANeuralNetworksCompilation, ANeuralNetworksCompilation_free>;
using Execution = Handle<ANeuralNetworksExecution, ANeuralNetworksExecution_free>;
using Burst = Handle<ANeuralNetworksBurst, ANeuralNetworksBurst_free>;
using Event = Handle<ANeuralNetworksEvent, ANeuralNetworksEvent_free>;
using Memory = Handle<ANeuralNetworksMemory, ANeuralNetworksMemory_free>;
using MemoryDesc = Handle<ANeuralNetworksMemoryDesc, ANeuralNetworksMemoryDesc_free>;

struct CallFailed : std::runtime_error {
  CallFailed(const char* call, int result)
      : std::runtime_error(call + (" gave " + std::to_string(result))), code(result) {}
  int code;
};

inline void throw_unless_ok(const char* call, int result) {
  if (result != ANEURALNETWORKS_NO_ERROR) throw CallFailed(call, result);
}

/// Makes a call, named without its prefix, that must succeed.
#define NN_OK(call) ::ranvier::test::throw_unless_ok(#call, ANeuralNetworks##call)

template <class T>
Bytes bytes_of(const std::vector<T>& elements) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(elements.data());
  return {first, first + elements.size() * sizeof(T)};
}

template <class T>
std::vector<T> elements_of(const Bytes& bytes) {
  std::vector<T> elements(bytes.size() / sizeof(T));
  if (!elements.empty()) std::memcpy(elements.data(), bytes.data(), elements.size() * sizeof(T));
  return elements;
}

/// An anonymous file, which can be read and written while a memory maps it.
class MemoryFile {
 public:
  explicit MemoryFile(const Bytes& contents);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  [[nodiscard]] int fd() const { return fd_; }
  /// All of it, for reading and writing.
  [[nodiscard]] Memory memory() const;
  [[nodiscard]] Bytes contents() const;

 private:
  int fd_;
  std::size_t size_;
};

enum class Lifetime : std::uint8_t { temporary, input, output, copied, mapped, subgraph, no_value };

struct Operand {
  std::int32_t type = ANEURALNETWORKS_TENSOR_FLOAT32;
  Dims dims{};
  Lifetime lifetime = Lifetime::temporary;
  /// A constant's value; the index of a subgraph; in a main graph, an input or an expected output.
  Bytes data{};
  float scale = 0;
  std::int32_t zero_point = 0;
  std::uint32_t channel_dim = 0;
  std::vector<float> channel_scales{};
  bool is_ignored = false;

  /// It points into the operand.
  [[nodiscard]] ANeuralNetworksOperandType declaration() const {
    return {type, static_cast<std::uint32_t>(dims.size()), dims.empty() ? nullptr : dims.data(),
            scale, zero_point};
  }
};

struct Operation {
  std::int32_t code = 0;
  Indices inputs;
  Indices outputs;
};

struct Subgraph {
  std::vector<Operand> operands;
  std::vector<Operation> operations;
  Indices inputs;
  Indices outputs;

  /// Lists it too, if it is an input or an output.
  std::uint32_t add(Operand operand);
  std::uint32_t integer(std::int32_t value) {
    return add({ANEURALNETWORKS_INT32, {}, Lifetime::copied, bytes_of<std::int32_t>({value})});
  }
};

/// A model that has been described to the API, but not finished, with all that it refers to. The
/// subgraphs must outlive it.
class BuiltModel {
 public:
  explicit BuiltModel(const Subgraph& main, const std::vector<Subgraph>& referenced = {});

  [[nodiscard]] ANeuralNetworksModel* get() const { return model_; }

 private:
  void set_values(const Subgraph& graph, const std::vector<Subgraph>& referenced);

  std::vector<BuiltModel> children_;
  Memory constants_;
  Model model_;
};

const ANeuralNetworksDevice* find_device(const std::string& name);
/// Not finished yet. A null device leaves the choice to the library.
Compilation start_compilation(ANeuralNetworksModel* model, const ANeuralNetworksDevice* device);

}  // namespace ranvier::test
