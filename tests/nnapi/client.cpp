#include "nnapi/client.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

namespace ranvier::test {
namespace {

// The API refuses a null list even if it is empty.
const std::uint32_t* list(const Indices& indices) {
  static constexpr std::uint32_t none = 0;
  return indices.empty() ? &none : indices.data();
}

}  // namespace

MemoryFile::MemoryFile(const Bytes& contents)
    : fd_(memfd_create("nnapi_test", MFD_CLOEXEC)), size_(contents.size()) {
  if (write(fd_, contents.data(), size_) != std::ssize(contents)) {
    throw std::runtime_error("cannot write an anonymous file");
  }
}

MemoryFile::~MemoryFile() { close(fd_); }

Memory MemoryFile::memory() const {
  Memory memory;
  NN_OK(Memory_createFromFd(size_, PROT_READ | PROT_WRITE, fd_, 0, memory.out()));
  return memory;
}

Bytes MemoryFile::contents() const {
  Bytes bytes(size_);
  if (pread(fd_, bytes.data(), size_, 0) != std::ssize(bytes)) {
    throw std::runtime_error("cannot read an anonymous file");
  }
  return bytes;
}

std::uint32_t Subgraph::add(Operand operand) {
  const auto index = static_cast<std::uint32_t>(operands.size());
  if (operand.lifetime == Lifetime::input) inputs.push_back(index);
  if (operand.lifetime == Lifetime::output) outputs.push_back(index);
  operands.push_back(std::move(operand));
  return index;
}

BuiltModel::BuiltModel(const Subgraph& main, const std::vector<Subgraph>& referenced) {
  NN_OK(Model_create(model_.out()));
  for (std::int32_t index = 0; const Operand& operand : main.operands) {
    const ANeuralNetworksOperandType type = operand.declaration();
    NN_OK(Model_addOperand(model_, &type));
    if (!operand.channel_scales.empty()) {
      const ANeuralNetworksSymmPerChannelQuantParams channels{
          operand.channel_dim, static_cast<std::uint32_t>(operand.channel_scales.size()),
          operand.channel_scales.data()};
      NN_OK(Model_setOperandSymmPerChannelQuantParams(model_, index, &channels));
    }
    ++index;
  }
  set_values(main, referenced);
  for (const Operation& op : main.operations) {
    NN_OK(Model_addOperation(model_, op.code, op.inputs.size(), list(op.inputs), op.outputs.size(),
                             list(op.outputs)));
  }
  NN_OK(Model_identifyInputsAndOutputs(model_, main.inputs.size(), list(main.inputs),
                                       main.outputs.size(), list(main.outputs)));
}

void BuiltModel::set_values(const Subgraph& graph, const std::vector<Subgraph>& referenced) {
  Bytes packed;
  std::vector<std::size_t> offsets;
  for (const Operand& operand : graph.operands) {
    offsets.push_back(packed.size());
    if (operand.lifetime != Lifetime::mapped) continue;
    packed.insert(packed.end(), operand.data.begin(), operand.data.end());
    packed.resize((packed.size() + 3) / 4 * 4);
  }
  if (!packed.empty()) constants_ = MemoryFile(packed).memory();
  for (std::int32_t index = 0; const Operand& operand : graph.operands) {
    const Bytes& data = operand.data;
    if (operand.lifetime == Lifetime::copied) {
      NN_OK(Model_setOperandValue(model_, index, data.data(), data.size()));
    } else if (operand.lifetime == Lifetime::mapped) {
      NN_OK(
          Model_setOperandValueFromMemory(model_, index, constants_, offsets[index], data.size()));
    } else if (operand.lifetime == Lifetime::no_value) {
      NN_OK(Model_setOperandValue(model_, index, nullptr, 0));
    } else if (operand.lifetime == Lifetime::subgraph) {
      const Subgraph& child = referenced.at(elements_of<std::uint32_t>(data).at(0));
      ANeuralNetworksModel* value = children_.emplace_back(child, referenced).get();
      NN_OK(Model_finish(value));
      NN_OK(Model_setOperandValueFromModel(model_, index, value));
    }
    ++index;
  }
}

const ANeuralNetworksDevice* find_device(const std::string& name) {
  for (std::uint32_t index = 0;; ++index) {
    ANeuralNetworksDevice* device = nullptr;
    const char* found = nullptr;
    NN_OK(_getDevice(index, &device));
    NN_OK(Device_getName(device, &found));
    if (name == found) return device;
  }
}

Compilation start_compilation(ANeuralNetworksModel* model, const ANeuralNetworksDevice* device) {
  Compilation compilation;
  if (device == nullptr) {
    NN_OK(Compilation_create(model, compilation.out()));
  } else {
    NN_OK(Compilation_createForDevices(model, &device, 1, compilation.out()));
  }
  return compilation;
}

}  // namespace ranvier::test
