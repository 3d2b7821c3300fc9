// With shapes that it has seen, a run on the CPU back end allocates nothing.

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "models/zoo.h"
#include "support/shared_data.h"
#include "support/test_graph.h"

namespace {

constinit std::atomic<std::size_t> allocations = 0;  // By any thread.

}  // namespace

// operator new ends in these too.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): the C library chose the names
extern "C" {
#if defined(__SANITIZE_ADDRESS__)
// The sanitizer itself allocates as a worker starts, which may be after the first run has ended. A
// worker takes its name before it does anything else.
RANVIER_API void __sanitizer_malloc_hook(const volatile void*, std::size_t) {
  char name[16]{};
  syscall(SYS_prctl, PR_GET_NAME, name);
  if (gettid() == getpid() || std::string_view(name) == "ranvier") ++allocations;
}
#else
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

RANVIER_API void* malloc(std::size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}
RANVIER_API void* calloc(std::size_t count, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_calloc(count, bytes);
}
RANVIER_API void* realloc(void* memory, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_realloc(memory, bytes);
}
RANVIER_API void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
RANVIER_API int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace ranvier::test {
namespace {

template <class Action>
std::size_t allocations_in(const Action& action) {
  const std::size_t before = allocations;
  action();
  return allocations - before;
}

// Reference loops may allocate, so these are the first suspects.
std::string untuned_steps(Session& session, const std::vector<TensorView>& inputs) {
  std::string text;
  for (const StepProfile& step : session.profile(inputs)) {
    if (step.kernel == "reference") text += "\n  " + step.node + ": " + step.reason;
  }
  return text;
}

void expect_steady_state_allocates_nothing(const Model& model,
                                           const std::vector<TensorView>& inputs) {
  for (const int threads : {1, 2}) {
    for (const Options& options : every_backend(threads == 2, threads)) {
      if (options.backend != "cpu") continue;
      Session session{Program(model, options)};
      EXPECT_GT(allocations_in([&] { session.run(inputs); }), 0) << "the first run plans";
      const std::size_t count = allocations_in([&] {
        session.run(inputs);
        session.reset();
      });
      EXPECT_EQ(count, 0) << model.name() << " on " << describe(options)
                          << untuned_steps(session, inputs);
    }
  }
}

TEST(Allocations, AreAllCounted) {
  static void* volatile kept = nullptr;
  EXPECT_EQ(allocations_in([] { kept = std::malloc(8); }), 1);
  std::free(kept);
  EXPECT_EQ(allocations_in([] { kept = ::operator new(8); }), 1);
  ::operator delete(kept);
  EXPECT_EQ(allocations_in([] { kept = Buffer(8).data(); }), 1);
}

TEST(Allocations, NoneInTheBundledModelsSteadyState) {
  const Model model = Model::load(source_dir() / "examples" / "fashion" / "model.tflite");
  const TensorInfo& input = model.inputs()[0];
  expect_steady_state_allocates_nothing(
      model, {Random(1).tensor({input.type}, input.default_shape).view()});
}

TEST(Allocations, NoneInADynamicallyQuantisedProductOfManyRows) {
  ModelBuilder builder;
  const Tensor x = Random(1).tensor({}, {40, 64});
  const TensorId weights =
      builder.constant(std::vector<std::int8_t>(std::size_t{64} * 40, 100), {64, 40}, {{1}, {0}});
  builder.output("y", builder.add({"DynamicMatMul",
                                   {builder.input("x", DataType::float32, x.shape), weights}}));
  expect_steady_state_allocates_nothing(builder.build(), {x.view()});
}

TEST(Allocations, NoneInTheTfliteModelsSteadyState) {
  RANVIER_NEEDS_SHARED_DATA();
  for (const std::string& name : zoo_models()) {
    if (zoo_model_path(name).extension() != ".tflite") continue;
    expect_steady_state_allocates_nothing(Model::load(zoo_model_path(name)),
                                          recorded_runs(name)[0].input_views());
  }
}

}  // namespace
}  // namespace ranvier::test
