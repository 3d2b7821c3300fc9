// The rules for executions, bursts and events.

#include <unistd.h>

#include <atomic>
#include <thread>

#include "nnapi/small_models.h"

namespace ranvier::test {
namespace {

using enum Lifetime;
using testing::ElementsAre;

const std::vector<Floats> addends{{1, 2}, {10, 20}};
const std::vector<Floats> three_steps{{0}, {3}, {1}};
const std::vector<Floats> endless{{0}, {1}, {0}};

int set_input(ANeuralNetworksExecution* execution, std::int32_t index, const Dims& dims,
              const Floats& values) {
  const Operand operand = floats(dims, input);
  const ANeuralNetworksOperandType type = operand.declaration();
  return ANeuralNetworksExecution_setInput(execution, index, &type, values.data(),
                                           values.size() * sizeof(float));
}

void expect_no_setter_works(ANeuralNetworksExecution* execution) {
  float value = 0;
  const Memory memory = MemoryFile(Bytes(8)).memory();
  EXPECT_NN(BAD_STATE, Execution_setInput(execution, 9, nullptr, &value, 4));
  EXPECT_NN(BAD_STATE, Execution_setOutput(execution, 9, nullptr, &value, 4));
  EXPECT_NN(BAD_STATE, Execution_setInputFromMemory(execution, 9, nullptr, memory, 0, 8));
  EXPECT_NN(BAD_STATE, Execution_setOutputFromMemory(execution, 9, nullptr, memory, 0, 8));
  EXPECT_NN(BAD_STATE, Execution_enableInputAndOutputPadding(execution, true));
  EXPECT_NN(BAD_STATE, Execution_setReusable(execution, true));
  EXPECT_NN(BAD_STATE, Execution_setLoopTimeout(execution, 1));
  EXPECT_NN(BAD_STATE, Execution_setTimeout(execution, 1));
  EXPECT_NN(BAD_STATE, Execution_setMeasureTiming(execution, true));
}

void expect_no_computation_starts(const Compiled& compiled, ANeuralNetworksExecution* execution) {
  Burst burst;
  Event event;
  NN_OK(Burst_create(compiled.get(), burst.out()));
  EXPECT_NN(BAD_STATE, Execution_compute(execution));
  EXPECT_NN(BAD_STATE, Execution_burstCompute(execution, burst));
  EXPECT_NN(BAD_STATE, Execution_startCompute(execution, event.out()));
  EXPECT_NN(BAD_STATE,
            Execution_startComputeWithDependencies(execution, nullptr, 0, 0, event.out()));
}

Event start_after(const Event& before, ANeuralNetworksExecution* execution,
                  std::uint64_t timeout = 0) {
  const ANeuralNetworksEvent* dependency = before;
  Event event;
  NN_OK(Execution_startComputeWithDependencies(execution, &dependency, 1, timeout, event.out()));
  return event;
}

TEST(Execution, BindingsAreChecked) {
  const Compiled sum(sum_graph({2, 0}, {2, 3}));
  const Execution execution = sum.execution();
  Floats six(6, 1);
  Floats result(6);
  const Memory memory = MemoryFile(Bytes(28)).memory();
  constexpr int bad_data = ANEURALNETWORKS_BAD_DATA;
  EXPECT_EQ(set_input(execution, -1, {2, 3}, six), bad_data);
  EXPECT_EQ(set_input(execution, 2, {2, 3}, six), bad_data);
  for (const Dims& dims : {Dims{3, 2}, {6}, {2, 3, 1}, {2, 0}, {0, 3}, {}, {2, 2}, {2, 4}}) {
    EXPECT_EQ(set_input(execution, 0, dims, six), bad_data) << testing::PrintToString(dims);
  }
  EXPECT_NN(BAD_DATA, Execution_setInput(execution, 0, nullptr, six.data(), 24));
  const std::uint32_t dims[] = {2, 3};
  ANeuralNetworksOperandType type{ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 2, dims, 0, 0};
  EXPECT_NN(BAD_DATA, Execution_setInput(execution, 0, &type, six.data(), 24));
  type.scale = 1;  // Valid now, and only its dimensions count.
  EXPECT_NN(NO_ERROR, Execution_setInput(execution, 0, &type, six.data(), 24));
  EXPECT_NN(BAD_STATE, Execution_setInput(execution, 0, &type, six.data(), 24));
  EXPECT_NN(BAD_STATE, Execution_setInputFromMemory(execution, 0, &type, memory, 0, 24));
  EXPECT_NN(BAD_STATE, Execution_enableInputAndOutputPadding(execution, true));
  EXPECT_NN(BAD_DATA, Execution_setInputFromMemory(execution, 1, &type, memory, 8, 24));
  EXPECT_NN(BAD_DATA, Execution_setInputFromMemory(execution, 1, &type, memory, 0, 0));
  EXPECT_NN(NO_ERROR, Execution_setInputFromMemory(execution, 1, &type, memory, 4, 24));

  EXPECT_NN(BAD_DATA, Execution_setOutput(execution, 1, nullptr, result.data(), 24));
  for (const std::size_t length : {0, 20, 28}) {
    EXPECT_NN(BAD_DATA, Execution_setOutput(execution, 0, nullptr, result.data(), length));
    EXPECT_NN(BAD_DATA, Execution_setOutputFromMemory(execution, 0, nullptr, memory, 0, length));
  }
  EXPECT_NN(BAD_DATA, Execution_setOutputFromMemory(execution, 0, nullptr, memory, 8, 24));
  EXPECT_NN(NO_ERROR, Execution_setOutput(execution, 0, nullptr, result.data(), 24));
  EXPECT_NN(BAD_STATE, Execution_setOutput(execution, 0, nullptr, result.data(), 24));
  NN_OK(Execution_compute(execution));
  EXPECT_EQ(result, six);
}

TEST(Execution, TakesPaddedAndUnalignedBuffers) {
  const Compiled sum(sum_graph({2}, {2}));
  const Execution execution = sum.execution();
  Bytes given = bytes_of<float>({1, 2, 99});
  given.insert(given.begin(), 0);
  Bytes result(13, 7);
  NN_OK(Execution_enableInputAndOutputPadding(execution, true));
  EXPECT_NN(BAD_DATA, Execution_setInput(execution, 0, nullptr, &given[1], 7));
  NN_OK(Execution_setInput(execution, 0, nullptr, &given[1], 12));
  NN_OK(Execution_setInput(execution, 1, nullptr, addends[1].data(), 8));
  NN_OK(Execution_setOutput(execution, 0, nullptr, &result[1], 12));
  NN_OK(Execution_compute(execution));
  EXPECT_THAT(elements_of<float>({&result[1], &result[9]}), ElementsAre(11, 22));
  EXPECT_EQ(result[9], 7);
}

TEST(Execution, AnOutputMayOverlapAnInput) {
  Subgraph graph;
  graph.operations.push_back(
      {ANEURALNETWORKS_REVERSE,
       {graph.add(floats({64}, input)),
        graph.add({ANEURALNETWORKS_TENSOR_INT32, {1}, copied, bytes_of<std::int32_t>({0})})},
       {graph.add(floats({64}, output))}});
  const Compiled compiled(graph);
  std::vector<Floats> buffers{Floats(64)};
  buffers[0].front() = 1;
  buffers[0].back() = 2;
  NN_OK(Execution_compute(compiled.bound(buffers, buffers[0])));
  EXPECT_EQ(buffers[0].front(), 2);
  EXPECT_EQ(buffers[0].back(), 1);
}

TEST(Execution, ComputesOnceUnlessReusable) {
  const Compiled sum(sum_graph({2}, {2}));
  std::vector<Floats> inputs = addends;
  Floats result(2);
  const Execution once = sum.bound(inputs, result);
  NN_OK(Execution_compute(once));
  expect_no_setter_works(once);
  expect_no_computation_starts(sum, once);

  const Execution reusable = sum.bound(inputs, result);
  NN_OK(Execution_setReusable(reusable, true));
  NN_OK(Execution_compute(reusable));
  expect_no_setter_works(reusable);
  inputs[0][0] = 5;
  NN_OK(Execution_compute(reusable));
  EXPECT_THAT(result, ElementsAre(15, 22));
}

TEST(Execution, WhileComputingItRefusesAllAndIsNotFreed) {
  const Compiled sum(sum_graph({2}, {2}));
  Floats result(2);
  const Execution execution = sum.bound(addends, result);
  NN_OK(Execution_setReusable(execution, true));
  NN_OK(Execution_setMeasureTiming(execution, true));
  const Fence fence;
  const Event gate = fence.event();
  const Event event = start_after(gate, execution);
  expect_no_setter_works(execution);
  expect_no_computation_starts(sum, execution);
  std::uint32_t rank = 0;
  std::uint64_t duration = 0;
  EXPECT_NN(BAD_STATE, Execution_getOutputOperandRank(execution, 0, &rank));
  EXPECT_NN(BAD_STATE, Execution_getDuration(execution, 0, &duration));
  ANeuralNetworksExecution_free(execution);
  EXPECT_THAT(result, ElementsAre(0, 0));
  fence.signal();
  NN_OK(Event_wait(event));
  EXPECT_THAT(result, ElementsAre(11, 22));
}

TEST(Execution, AnUnsetOperandFailsAtOnceAndCompletesIt) {
  const Compiled sum(sum_graph({2}, {2}));
  Floats result(2);
  Event event;
  const Execution no_input = sum.bound({}, result);
  EXPECT_NN(BAD_DATA, Execution_startCompute(no_input, event.out()));
  EXPECT_EQ(event, nullptr);
  expect_no_setter_works(no_input);
  expect_no_computation_starts(sum, no_input);
  const Execution no_output = sum.execution();
  for (const std::int32_t index : {0, 1})
    NN_OK(Execution_setInput(no_output, index, nullptr, result.data(), 8));
  EXPECT_NN(BAD_DATA, Execution_compute(no_output));
}

TEST(Execution, WhatAnOperationRejectsIsAFailedOperation) {
  const Compiled sum(sum_graph({0}, {2}));
  const auto result_for = [&](const Floats& a, const Floats& b) {
    const Execution execution = sum.execution();
    Floats result(2);
    for (std::int32_t index = 0; const Floats* values : {&a, &b}) {
      throw_unless_ok("setInput", set_input(execution, index++,
                                            {static_cast<std::uint32_t>(values->size())}, *values));
    }
    NN_OK(Execution_setOutput(execution, 0, nullptr, result.data(), 8));
    Event event;
    NN_OK(Execution_startCompute(execution, event.out()));
    const int code = ANeuralNetworksEvent_wait(event);
    std::uint32_t rank = 0;
    EXPECT_EQ(ANeuralNetworksExecution_getOutputOperandRank(execution, 0, &rank),
              code == ANEURALNETWORKS_NO_ERROR ? code : ANEURALNETWORKS_BAD_STATE);
    return code;
  };
  EXPECT_EQ(result_for({1, 2}, {1, 2, 3}), ANEURALNETWORKS_OP_FAILED);
  EXPECT_EQ(result_for({1}, {1}), ANEURALNETWORKS_OP_FAILED);    // Not the declared output.
  EXPECT_EQ(result_for({1, 2}, {}), ANEURALNETWORKS_OP_FAILED);  // Omitted.
  EXPECT_EQ(result_for({1, 2}, {1}), ANEURALNETWORKS_NO_ERROR);

  Subgraph graph = sum_graph({2}, {2});
  graph.operands[2].data = bytes_of<std::int32_t>({4});
  Floats result(2);
  EXPECT_NN(OP_FAILED, Execution_compute(Compiled(graph).bound(addends, result)));
}

TEST(Execution, ReportsShapesEvenIfABufferIsTooSmall) {
  Subgraph graph = sum_graph({2}, {});
  graph.operations.push_back(
      {ANEURALNETWORKS_RANK, {0}, {graph.add({ANEURALNETWORKS_INT32, {}, output})}});
  const Compiled compiled(graph);
  for (const std::size_t room : {1, 2, 3}) {
    Floats result(room);
    std::int32_t scalar = 0;
    const Execution execution = compiled.bound(addends, result);
    NN_OK(Execution_setOutput(execution, 1, nullptr, &scalar, sizeof scalar));
    std::uint32_t rank = 0;
    std::uint32_t extent = 0;
    EXPECT_NN(BAD_STATE, Execution_getOutputOperandRank(execution, 0, &rank));
    EXPECT_NN(BAD_STATE, Execution_getOutputOperandDimensions(execution, 9, &extent));
    const int code = room < 2 ? ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE : ANEURALNETWORKS_NO_ERROR;
    EXPECT_EQ(ANeuralNetworksExecution_compute(execution), code);
    EXPECT_EQ(ANeuralNetworksExecution_getOutputOperandRank(execution, 0, &rank), code);
    EXPECT_EQ(ANeuralNetworksExecution_getOutputOperandDimensions(execution, 0, &extent), code);
    EXPECT_THAT((Dims{rank, extent}), ElementsAre(1, 2));
    EXPECT_NN(NO_ERROR, Execution_getOutputOperandRank(execution, 1, &rank));
    EXPECT_EQ(rank, 0);
    EXPECT_NN(BAD_DATA, Execution_getOutputOperandDimensions(execution, 1, &extent));
    EXPECT_NN(BAD_DATA, Execution_getOutputOperandRank(execution, 2, &rank));
    EXPECT_NN(BAD_DATA, Execution_getOutputOperandDimensions(execution, -1, &extent));
  }
}

TEST(Execution, AnOmittedOutputIsDropped) {
  const Compiled sum(sum_graph({2}, {2}));
  Floats none;
  EXPECT_NN(NO_ERROR, Execution_compute(sum.bound(addends, none)));
}

TEST(Execution, RefusesAResultOfFourGibibytes) {
  Subgraph graph = sum_graph({1U << 15, 1}, {0, 0});
  graph.operands[1].dims = {1, 1U << 15};
  Floats result(1);
  EXPECT_NN(OUT_OF_MEMORY,
            Execution_compute(Compiled(graph).bound({Floats(1 << 15), Floats(1 << 15)}, result)));
}

TEST(Execution, TimingAndTimeOutsNeedOneDeviceWhateverTheState) {
  const Compiled sum(sum_graph({2}, {2}), nullptr);
  Floats result(2);
  const Execution execution = sum.bound(addends, result);
  for (const bool has_computed : {false, true}) {
    Event event;
    EXPECT_NN(BAD_DATA, Execution_setTimeout(execution, 1));
    EXPECT_NN(BAD_DATA, Execution_setMeasureTiming(execution, true));
    EXPECT_NN(BAD_DATA,
              Execution_startComputeWithDependencies(execution, nullptr, 0, 1, event.out()));
    if (!has_computed) NN_OK(Execution_compute(execution));
  }
}

TEST(Execution, GivesDurationsIfAsked) {
  const Compiled sum(sum_graph({2}, {2}));
  Floats result(2);
  for (const bool measures : {false, true}) {
    const Execution execution = sum.bound(addends, result);
    NN_OK(Execution_setMeasureTiming(execution, measures));
    std::array<std::uint64_t, 4> taken{};
    EXPECT_NN(BAD_DATA, Execution_getDuration(execution, 4, taken.data()));
    EXPECT_NN(BAD_STATE, Execution_getDuration(execution, 0, taken.data()));
    EXPECT_EQ(taken[0], UINT64_MAX);
    NN_OK(Execution_compute(execution));
    for (std::int32_t code = 0; code < 4; ++code) {
      EXPECT_EQ(ANeuralNetworksExecution_getDuration(execution, code, &taken[code]),
                measures ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_BAD_STATE);
      EXPECT_EQ(taken[code] != UINT64_MAX, measures);
    }
    EXPECT_LE(taken[ANEURALNETWORKS_FENCED_DURATION_ON_HARDWARE],
              taken[ANEURALNETWORKS_DURATION_ON_HARDWARE]);
    EXPECT_LE(taken[ANEURALNETWORKS_DURATION_ON_HARDWARE],
              taken[ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER]);
    EXPECT_LE(taken[ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER],
              taken[ANEURALNETWORKS_DURATION_IN_DRIVER]);
  }
}

TEST(Execution, EachLimitEndsALoop) {
  const std::vector<Floats> many_steps{{0}, {10000}, {1}};  // More than any CPU does in 1,000 ns.
  const Compiled loop(counting_loop());
  Floats result(1);
  const auto prepared = [&](std::uint64_t loop_timeout, std::uint64_t timeout) {
    Execution execution = loop.bound(many_steps, result);
    NN_OK(Execution_setLoopTimeout(execution, loop_timeout));
    NN_OK(Execution_setTimeout(execution, timeout));
    NN_OK(Execution_setMeasureTiming(execution, true));
    return execution;
  };
  EXPECT_NN(MISSED_DEADLINE_TRANSIENT, Execution_compute(prepared(1000, 0)));
  EXPECT_NN(MISSED_DEADLINE_TRANSIENT, Execution_compute(prepared(UINT64_MAX, 1000)));
  const Fence fence;
  fence.signal();
  const Execution fenced = prepared(UINT64_MAX, 0);
  EXPECT_NN(MISSED_DEADLINE_TRANSIENT, Event_wait(start_after(fence.event(), fenced, 1000)));
  std::uint64_t duration = 0;
  EXPECT_NN(BAD_STATE, Execution_getDuration(fenced, 0, &duration));

  EXPECT_NN(MISSED_DEADLINE_TRANSIENT, Execution_compute(loop.bound(endless, result)));
  const Execution finite = loop.bound(three_steps, result);
  NN_OK(Execution_setTimeout(finite, UINT64_MAX));
  NN_OK(Execution_setLoopTimeout(finite, 0));
  NN_OK(Execution_compute(finite));
  EXPECT_EQ(result[0], 3);
}

TEST(Execution, ADeadlineEndsAModelWithoutLoops) {
  const Compiled sum(sum_graph({2}, {2}));
  Floats result(2);
  const Execution execution = sum.bound(addends, result);
  NN_OK(Execution_setTimeout(execution, 1));
  EXPECT_NN(MISSED_DEADLINE_TRANSIENT, Execution_compute(execution));
}

TEST(Execution, ManyRunAtOnce) {
  const Compiled loop(counting_loop());
  std::vector<std::jthread> threads;
  for (const float limit : {50.0F, 100.0F, 150.0F, 200.0F}) {
    threads.emplace_back([&loop, limit] {
      for (int round = 0; round < 50; ++round) {
        Floats result(1);
        const std::vector<Floats> inputs{{0}, {limit}, {1}};
        const Execution execution = loop.bound(inputs, result);
        NN_OK(Execution_setLoopTimeout(execution, UINT64_MAX));
        EXPECT_NN(NO_ERROR, Execution_compute(execution));
        EXPECT_EQ(result[0], limit);
      }
    });
  }
}

TEST(Burst, ServesOneComputationOfItsOwnCompilation) {
  const Compiled loop(counting_loop());
  Burst burst;
  NN_OK(Burst_create(loop.get(), burst.out()));
  const Compiled sum(sum_graph({2}, {2}));
  Floats sums(2);
  const Execution foreign = sum.bound(addends, sums);
  EXPECT_NN(BAD_DATA, Execution_burstCompute(foreign, burst));
  EXPECT_NN(NO_ERROR, Execution_compute(foreign));

  std::atomic<int> clashes = 0;
  const auto compete = [&] {
    for (int round = 0; round < 1000 && clashes == 0; ++round) {
      Floats result(1);
      const Execution execution = loop.bound(endless, result);
      NN_OK(Execution_setLoopTimeout(execution, 20'000'000));
      clashes +=
          ANeuralNetworksExecution_burstCompute(execution, burst) == ANEURALNETWORKS_BAD_STATE;
    }
  };
  std::thread rival(compete);
  compete();
  rival.join();
  EXPECT_GT(clashes, 0);
  Floats result(1);
  EXPECT_NN(NO_ERROR, Execution_burstCompute(loop.bound(three_steps, result), burst));
}

TEST(Event, ChainsExecutionsAndMayBeAwaitedOften) {
  const Compiled sum(sum_graph({2}, {2}));
  std::vector<Floats> middle{{0, 0}, {100, 200}};
  Floats result(2);
  const Execution first = sum.bound(addends, middle[0]);
  const Execution second = sum.bound(middle, result);
  const Fence fence;
  const Event gate = fence.event();
  const Event first_done = start_after(gate, first);
  const Event second_done = start_after(first_done, second);
  const std::jthread waiter([&] { EXPECT_NN(NO_ERROR, Event_wait(second_done)); });
  fence.signal();
  EXPECT_NN(NO_ERROR, Event_wait(second_done));
  EXPECT_NN(NO_ERROR, Event_wait(second_done));
  EXPECT_THAT(result, ElementsAre(111, 222));
}

TEST(Event, FreeWaits) {
  const Compiled loop(counting_loop());
  Floats result(1);
  const std::vector<Floats> inputs{{0}, {5000}, {1}};
  const Execution execution = loop.bound(inputs, result);
  NN_OK(Execution_setLoopTimeout(execution, UINT64_MAX));
  NN_OK(Execution_startCompute(execution, Event().out()));
  EXPECT_EQ(result[0], 5000);
}

TEST(Event, FencedExecutionsCheckTheirArgumentsAndDependencies) {
  Floats result(2);
  Event event;
  const Compiled dynamic(sum_graph({2}, {0}));
  EXPECT_NN(BAD_DATA, Execution_startComputeWithDependencies(dynamic.bound(addends, result),
                                                             nullptr, 0, 0, event.out()));
  const Compiled sum(sum_graph({2}, {2}));
  const Execution execution = sum.bound(addends, result);
  const ANeuralNetworksEvent* none = nullptr;
  EXPECT_NN(UNEXPECTED_NULL,
            Execution_startComputeWithDependencies(execution, &none, 1, 0, event.out()));
  Fence fence;
  fence.abandon();
  EXPECT_NN(OP_FAILED, Event_wait(start_after(fence.event(), execution)));
  EXPECT_THAT(result, ElementsAre(0, 0));
}

TEST(Event, DuplicatesDescriptors) {
  Event event;
  for (const int bad : {-1, 0, 1 << 20})
    EXPECT_NN(BAD_DATA, Event_createFromSyncFenceFd(bad, event.out()));
  {
    const Fence fence;
    event = fence.event();
    fence.signal();
  }
  int fd = -1;
  NN_OK(Event_getSyncFenceFd(event, &fd));
  EXPECT_EQ(close(fd), 0);
  EXPECT_NN(NO_ERROR, Event_wait(event));

  const Compiled sum(sum_graph({2}, {2}));
  Floats result(2);
  const Execution execution = sum.bound(addends, result);
  NN_OK(Execution_startCompute(execution, event.out()));
  EXPECT_NN(BAD_DATA, Event_getSyncFenceFd(event, &fd));
  EXPECT_EQ(fd, -1);
  NN_OK(Event_wait(event));
}

}  // namespace
}  // namespace ranvier::test
