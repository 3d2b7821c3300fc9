#include "base/big_cores.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/system_file.h"

namespace ranvier {
namespace {

// 1 for each CPU in a list such as "0-7,12", and 0 for the others.
std::vector<int> mark_listed(std::string_view list) {
  std::vector<int> marks;
  while (const std::optional<std::int64_t> first = take_integer(list)) {
    const std::int64_t last = take_if(list, '-') ? take_integer(list).value_or(-1) : *first;
    if (*first < 0 || *first > last || last >= CPU_SETSIZE) return {};
    marks.resize(std::max<std::size_t>(marks.size(), last + 1));
    std::fill(marks.begin() + *first, marks.begin() + last + 1, 1);
    take_if(list, ',');
  }
  return marks;
}

// Each CPU's speed, in any unit, or nothing if Linux does not say.
std::vector<int> capacities(const std::string& devices) {
  // Intel's hybrids list their performance cores.
  std::vector<int> speeds = mark_listed(read_system_file(devices + "/cpu_core/cpus"));
  if (!speeds.empty()) return speeds;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const std::string folder = devices + "/system/cpu/cpu" + std::to_string(cpu);
    const std::optional<std::int64_t> capacity = read_system_integer(folder + "/cpu_capacity");
    // One that is offline has a folder, but no capacity.
    if (!capacity && (cpu == 0 || ::access(folder.c_str(), F_OK) != 0)) break;
    speeds.push_back(static_cast<int>(capacity.value_or(0)));
  }
  return speeds;
}

std::optional<cpu_set_t> fastest(const cpu_set_t& allowed, const std::vector<int>& speeds) {
  int best = 0;
  for (std::size_t cpu = 0; cpu < speeds.size(); ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) best = std::max(best, speeds[cpu]);
  }
  cpu_set_t big{};
  for (std::size_t cpu = 0; cpu < speeds.size(); ++cpu) {
    // Middle cores count as big, and little ones have half the capacity or less.
    if (CPU_ISSET(cpu, &allowed) && speeds[cpu] > 0.6 * best) CPU_SET(cpu, &big);
  }
  if (CPU_COUNT(&big) < 2 || CPU_EQUAL(&big, &allowed)) return std::nullopt;
  return big;
}

}  // namespace

std::optional<cpu_set_t> big_cores(const cpu_set_t& allowed, const std::string& devices) {
  return fastest(allowed, capacities(devices));
}

std::optional<cpu_set_t> big_cores() {
  static const std::vector<int> speeds = capacities("/sys/devices");
  cpu_set_t allowed{};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::nullopt;
  return fastest(allowed, speeds);
}

}  // namespace ranvier
