// Every pointer of every function, null in turn.

#include <tuple>

#include "nnapi/small_models.h"

namespace ranvier::test {
namespace {

// Marks an argument that may be null.
template <class T>
struct MayBeNull {
  operator T*() const { return nullptr; }  // NOLINT(google-explicit-constructor): stands in for it
};

template <class Parameter>
constexpr bool is_created =
    std::is_pointer_v<std::remove_pointer_t<Parameter>> &&
    std::is_class_v<std::remove_pointer_t<std::remove_pointer_t<Parameter>>> &&
    !std::is_const_v<std::remove_pointer_t<Parameter>>;

template <std::size_t Index, class Given, class... Parameters>
void expect_refused(const char* name, int (*function)(Parameters...),
                    std::tuple<Parameters...> arguments) {
  using Parameter = std::tuple_element_t<Index, decltype(arguments)>;
  using Last = std::tuple_element_t<sizeof...(Parameters) - 1, decltype(arguments)>;
  if constexpr (std::is_pointer_v<Parameter> &&
                !std::is_same_v<Given, MayBeNull<const ANeuralNetworksOperandType>>) {
    std::remove_pointer_t<std::conditional_t<is_created<Last>, Last, void**>> created = nullptr;
    if constexpr (is_created<Last>) {
      if (Index + 1 < sizeof...(Parameters))
        created = reinterpret_cast<decltype(created)>(&created);
      std::get<sizeof...(Parameters) - 1>(arguments) = &created;
    }
    std::get<Index>(arguments) = nullptr;
    if (std::apply(function, arguments) != ANEURALNETWORKS_UNEXPECTED_NULL || created != nullptr) {
      ADD_FAILURE() << name << " with a null argument " << Index;
    }
  }
}

template <class... Parameters, class... Given>
void expect_nulls_refused(const char* name, int (*function)(Parameters...), const Given&... given) {
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (expect_refused<Index, Given>(name, function, {static_cast<Parameters>(given)...}), ...);
  }(std::index_sequence_for<Parameters...>());
}

#define NULLS(function, ...) expect_nulls_refused(#function, ANeuralNetworks##function, __VA_ARGS__)

// The objects are in the wrong state and the numbers out of range, since null is checked first.
TEST(Null, ComesBeforeEveryOtherCheckAndClearsTheResult) {
  const Compiled sum(sum_graph({2}, {2}), nullptr);
  ANeuralNetworksModel* model = sum.model();
  ANeuralNetworksCompilation* compilation = sum.get();
  const Execution execution = sum.execution();
  EXPECT_NN(BAD_DATA, Execution_compute(execution));
  const ANeuralNetworksDevice* device = find_device("ranvier-cpu");
  const Memory memory = MemoryFile(Bytes(8)).memory();
  Burst burst;
  NN_OK(Burst_create(compilation, burst.out()));
  MemoryDesc desc;
  NN_OK(MemoryDesc_create(desc.out()));
  const Fence fence;
  fence.signal();
  const Event event = fence.event();
  const ANeuralNetworksEvent* dependency = event;
  const ANeuralNetworksOperandType type{};
  const ANeuralNetworksSymmPerChannelQuantParams params{};
  const MayBeNull<const ANeuralNetworksOperandType> no_type;
  const char* text = "";
  std::uint8_t token[32] = {};
  std::uint32_t u32 = 0;
  std::int32_t i32 = 0;
  std::uint64_t u64 = 0;
  std::int64_t i64 = 0;
  bool flag = false;

  NULLS(_getDeviceCount, &u32);
  NULLS(_getDevice, 99, nullptr);
  NULLS(Device_getName, device, &text);
  NULLS(Device_getVersion, device, &text);
  NULLS(Device_getType, device, &i32);
  NULLS(Device_getFeatureLevel, device, &i64);
  NULLS(Device_wait, device);
  NULLS(Device_getExtensionSupport, device, text, &flag);

  NULLS(Model_create, nullptr);
  NULLS(Model_addOperand, model, &type);
  NULLS(Model_setOperandValue, model, 99, text, 1);
  NULLS(Model_setOperandValueFromMemory, model, 99, memory, 0, 1);
  NULLS(Model_setOperandValueFromModel, model, 99, model);
  NULLS(Model_setOperandSymmPerChannelQuantParams, model, 99, &params);
  NULLS(Model_addOperation, model, -1, 0, &u32, 0, &u32);
  NULLS(Model_identifyInputsAndOutputs, model, 0, &u32, 0, &u32);
  NULLS(Model_relaxComputationFloat32toFloat16, model, true);
  NULLS(Model_finish, model);
  NULLS(Model_getSupportedOperationsForDevices, model, &device, 0, &flag);
  NULLS(Model_getExtensionOperandType, model, text, 0, &i32);
  NULLS(Model_getExtensionOperationType, model, text, 0, &i32);
  NULLS(Model_setOperandExtensionData, model, 99, text, 1);

  NULLS(Compilation_create, model, nullptr);
  NULLS(Compilation_createForDevices, model, &device, 0, nullptr);
  NULLS(Compilation_setPreference, compilation, 99);
  NULLS(Compilation_setPriority, compilation, 99);
  NULLS(Compilation_setCaching, compilation, text, &token[0]);
  NULLS(Compilation_setTimeout, compilation, 1);
  NULLS(Compilation_addExtensionAttribute, compilation, text, 0, text, 1);
  NULLS(Compilation_finish, compilation);
  NULLS(Compilation_getPreferredMemoryAlignmentForInput, compilation, 99, &u32);
  NULLS(Compilation_getPreferredMemoryAlignmentForOutput, compilation, 99, &u32);
  NULLS(Compilation_getPreferredMemoryPaddingForInput, compilation, 99, &u32);
  NULLS(Compilation_getPreferredMemoryPaddingForOutput, compilation, 99, &u32);
  NULLS(Burst_create, compilation, nullptr);

  NULLS(Execution_create, compilation, nullptr);
  NULLS(Execution_setInput, execution, 99, no_type, text, 1);
  NULLS(Execution_setOutput, execution, 99, no_type, &u32, 1);
  NULLS(Execution_setInputFromMemory, execution, 99, no_type, memory, 0, 1);
  NULLS(Execution_setOutputFromMemory, execution, 99, no_type, memory, 0, 1);
  NULLS(Execution_enableInputAndOutputPadding, execution, true);
  NULLS(Execution_setReusable, execution, true);
  NULLS(Execution_setLoopTimeout, execution, 1);
  NULLS(Execution_setTimeout, execution, 1);
  NULLS(Execution_setMeasureTiming, execution, true);
  NULLS(Execution_addExtensionAttribute, execution, text, 0, text, 1);
  NULLS(Execution_compute, execution);
  NULLS(Execution_burstCompute, execution, burst);
  NULLS(Execution_startCompute, execution, nullptr);
  NULLS(Execution_startComputeWithDependencies, execution, &dependency, 1, 1, nullptr);
  NULLS(Execution_getOutputOperandRank, execution, 99, &u32);
  NULLS(Execution_getOutputOperandDimensions, execution, 99, &u32);
  NULLS(Execution_getDuration, execution, 99, &u64);

  NULLS(Event_createFromSyncFenceFd, -1, nullptr);
  NULLS(Event_getSyncFenceFd, event, &i32);
  NULLS(Event_wait, event);

  NULLS(Memory_createFromFd, 0, 0, -1, 0, nullptr);
  NULLS(Memory_createFromAHardwareBuffer, reinterpret_cast<const AHardwareBuffer*>(&u64), nullptr);
  NULLS(Memory_createFromDesc, desc, nullptr);
  NULLS(Memory_copy, memory, memory);
  NULLS(MemoryDesc_create, nullptr);
  NULLS(MemoryDesc_addInputRole, desc, compilation, 99, 2);
  NULLS(MemoryDesc_addOutputRole, desc, compilation, 99, 2);
  NULLS(MemoryDesc_setDimensions, desc, 1, &u32);
  NULLS(MemoryDesc_finish, desc);
}

}  // namespace
}  // namespace ranvier::test
