#include "kernels/kernel_check.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "backends/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/float_mode.h"
#include "base/format.h"

namespace ranvier::test {
namespace {

// Memory that touches a faulting page at its start or at its end, and is otherwise full of NaNs.
class GuardedMemory {
 public:
  GuardedMemory(std::size_t bytes, bool guard_the_end) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t usable = round_up(std::max<std::size_t>(bytes, 1), page);
    mapped_bytes_ = usable + 2 * page;
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::byte* start = static_cast<std::byte*>(mapping_) + page;
    EXPECT_EQ(mprotect(start, usable, PROT_READ | PROT_WRITE), 0);
    std::memset(start, 0xFF, usable);
    data = guard_the_end ? start + usable - bytes : start;
  }
  ~GuardedMemory() { munmap(mapping_, mapped_bytes_); }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  std::byte* data;

 private:
  void* mapping_;
  std::size_t mapped_bytes_;
};

struct Outcome {
  std::vector<Tensor> outputs;
  std::string kernels;
};

Outcome run_guarded(const TestGraph& test, const Backend& backend, const CompileOptions& options,
                    bool guard_the_end) {
  Graph graph = test.graph;
  const ShapeFlow flow(graph);
  const auto compiled = backend.compile(graph, flow, options);
  graph.copy_constants();  // As a stage does.

  std::list<GuardedMemory> memory;
  std::vector<Operand> operands;
  std::vector<const void*> inputs;
  for (const Tensor& input : test.inputs) {
    std::byte* data = memory.emplace_back(input.bytes.size(), guard_the_end).data;
    copy_bytes(data, input.bytes.data(), input.bytes.size());
    operands.push_back({&input.type, input.shape, data});
    inputs.push_back(data);
  }
  const ResolvedShapes shapes(graph, flow, operands, {options.rounding});
  const auto plan = compiled->plan(shapes);
  std::vector<void*> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) {
    outputs.push_back(memory.emplace_back(shapes[id].bytes(), guard_the_end).data);
  }

  std::vector<StepProfile> steps;
  {
    const FloatModeScope float_mode(FloatModeScope::Denormals::flush);
    Team team(options.threads);
    plan->run({inputs, outputs, memory.emplace_back(plan->arena_bytes(), guard_the_end).data},
              {&team, &steps});
  }
  Outcome outcome;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Operand& output = shapes[graph.outputs[index]];
    outcome.outputs.push_back(
        Tensor::copy_of(*output.type, {output.dtype(), output.shape, outputs[index]}));
  }
  for (const StepProfile& step : steps) outcome.kernels += step.kernel + " " + step.reason + "; ";
  return outcome;
}

std::string describe_operands(const TestGraph& test) {
  std::string text;
  for (const Tensor& input : test.inputs) text += format_text(" {}{}", input.type, input.shape);
  for (const Value& value : test.graph.values) {
    if (value.is_constant) text += format_text(" {}{}", value.type, value.shape.value_or(Shape{}));
  }
  return text;
}

}  // namespace

void check_against_reference(std::string_view kernel, const cpu::PinnedKernels& pinned,
                             const KernelCheck& check,
                             const std::function<TestGraph(Random&)>& make_case) {
  const auto backend = make_cpu_backend(pinned);
  const Isa best = check.cap.value_or(host_isas().back());
  const auto first_seed = static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed)) * 1'000'000;
  for (int index = 0; index < check.cases; ++index) {
    const std::uint64_t seed = first_seed + static_cast<std::uint64_t>(index);
    Random random(seed);
    const TestGraph test = make_case(random);
    const bool exact = index % 2 == 1;
    const Rounding rounding = exact ? Rounding::exact : Rounding::nearest_even;
    SCOPED_TRACE(format_text("{}, seed {}{}:{}", kernel, seed, exact ? ", exact" : "",
                             describe_operands(test)));

    const std::vector<Tensor> expected = test.run({"reference", 1, exact, "generic"});
    CompileOptions options{
        .rounding = rounding,
        .isa = best,
        .cache_bytes = check.cache_bytes,
        .streamed_bytes = check.streamed_bytes.value_or(index % 4 < 2 ? 1 << 30 : 0),
        .bf16 = check.bf16};
    const Outcome alone = run_guarded(test, *backend, options, true);
    options.threads = 3;
    const Outcome shared = run_guarded(test, *backend, options, false);
    ASSERT_NE(alone.kernels.find(kernel), std::string::npos) << "it ran " << alone.kernels;
    for (std::size_t output = 0; output < expected.size(); ++output) {
      ASSERT_TRUE(agrees(alone.outputs[output], expected[output], check.tolerance));
      ASSERT_TRUE(agrees(shared.outputs[output], alone.outputs[output], {0, 0})) << "on 3 threads";
    }
  }
}

std::int64_t awkward_extent(Random& random, std::int64_t most) {
  if (random.one_in(2)) return random.between(1, most);
  const std::int64_t near = random.pick<std::int64_t>({4, 8, 16, 32, 64}) * random.between(1, 3);
  return std::clamp<std::int64_t>(near + random.pick<std::int64_t>({-1, 0, 0, 1}), 1, most);
}

}  // namespace ranvier::test
