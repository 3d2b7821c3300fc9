// The two commands that time a model: bench and profile.

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>

#include "commands.h"
#include "inputs.h"
#include "ranvier/ranvier.h"
#include "stopwatch.h"
#include "text.h"

namespace ranvier::cli {
namespace {

// The smallest of `samples` that at least `percent` in 100 do not exceed.
double percentile(std::vector<double>& samples, std::size_t percent) {
  const std::size_t rank = std::max<std::size_t>((samples.size() * percent + 99) / 100, 1);
  const auto chosen = samples.begin() + static_cast<std::ptrdiff_t>(rank - 1);
  std::ranges::nth_element(samples, chosen);
  return *chosen;
}

// getrusage is second best: its peak survives exec, so it may be that of whoever started us.
double peak_resident_mib() {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

// Made-up inputs need not suit a model whose shapes are open, so an error says how to do better.
double time_first_run(Session& session, std::span<const TensorView> inputs,
                      const Arguments& arguments) {
  try {
    const Stopwatch stopwatch;
    session.run(inputs);
    return stopwatch.milliseconds();
  } catch (const Error& error) {
    const bool made_up = arguments.files.size() + arguments.named_files.size() < inputs.size();
    if (!made_up || error.kind() != ErrorKind::bad_input) throw;
    reject("{}. The inputs were made up: give real ones with --input", error.what());
  }
}

bool has_same_steps(std::span<const StepProfile> a, std::span<const StepProfile> b) {
  return std::ranges::equal(a, b, {}, &StepProfile::node, &StepProfile::node);
}

}  // namespace

BenchReport bench(const Arguments& arguments) {
  const Stopwatch loading;
  const Program program(Model::load(arguments.model), arguments.options);
  Session session(program);
  BenchReport report{
      .model = arguments.model, .settings = program.settings(), .load_ms = loading.milliseconds()};

  const std::vector<Array> arrays = load_inputs(program.inputs(), arguments, Missing::make_up);
  const std::vector<TensorView> inputs = views_of(arrays);
  report.first_result_ms = report.load_ms + time_first_run(session, inputs, arguments);
  for (int run = 0; run < arguments.warmup; ++run) session.run(inputs);
  // Now, since the times of a very quick model would soon outweigh it.
  report.peak_rss_mib = peak_resident_mib();

  constexpr std::size_t fewest_runs = 10;
  const std::size_t runs = arguments.runs.value_or(fewest_runs);
  const double duration_ms = arguments.runs ? 0 : arguments.seconds * 1000;
  std::vector<double> times;
  const Stopwatch timing;
  while (times.size() < runs || timing.milliseconds() < duration_ms) {
    const Stopwatch stopwatch;
    session.run(inputs);
    times.push_back(stopwatch.milliseconds());
  }

  report.runs = times.size();
  report.min_ms = percentile(times, 0);
  report.median_ms = percentile(times, 50);
  report.p99_ms = percentile(times, 99);
  return report;
}

ProfileReport profile(const Arguments& arguments) {
  Options options = arguments.options;
  if (!options.threads && std::getenv("RANVIER_THREADS") == nullptr) options.threads = 1;
  const Program program(Model::load(arguments.model), options);
  const std::vector<Array> arrays = load_inputs(program.inputs(), arguments, Missing::make_up);
  const std::vector<TensorView> inputs = views_of(arrays);
  Session session(program);
  time_first_run(session, inputs, arguments);  // Plans, and fills the caches.

  ProfileReport report{arguments.model, program.settings(),
                       measure_core_limits(program.settings())};
  std::vector<StepProfile> steps = session.profile(inputs);
  std::vector<std::vector<double>> times(steps.size());
  const auto record = [&](std::span<const StepProfile> timed) {
    if (!has_same_steps(timed, steps)) return;  // State took the run down another branch.
    for (std::size_t index = 0; index < steps.size(); ++index) {
      times[index].push_back(timed[index].seconds);
    }
    ++report.runs;
  };
  record(steps);
  for (int run = 1; run < arguments.runs.value_or(21); ++run) record(session.profile(inputs));

  for (std::size_t index = 0; index < steps.size(); ++index) {
    StepProfile& step = steps[index];
    step.seconds = percentile(times[index], 50);
    report.total_ms += step.seconds * 1000;
    report.steps.push_back({step, share_of_limit(step, report.limits) / report.settings.threads});
  }
  return report;
}

}  // namespace ranvier::cli
