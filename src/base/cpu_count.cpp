#include "base/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/big_cores.h"
#include "base/system_file.h"

namespace ranvier {
namespace {

int cpus_in_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};  // One set holds only 1,024 CPUs.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

// Version 2 has "QUOTA PERIOD" in one file, version 1 a file for each. "max" and -1 are no limit.
std::optional<int> quota_in(const std::string& group, bool is_version_2) {
  const std::string text =
      read_system_file(group + (is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  std::string_view rest = text;
  const std::int64_t quota = take_integer(rest).value_or(0);
  if (quota <= 0) return std::nullopt;
  const std::int64_t period =
      (take_if(rest, ' ') ? take_integer(rest) : read_system_integer(group + "/cpu.cfs_period_us"))
          .value_or(0);
  if (period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>(divide_up(quota, period), CPU_SETSIZE));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& membership, const std::string& root) {
  std::optional<int> tightest;
  const std::string text = read_system_file(membership);
  for (std::string_view lines = text; !lines.empty();) {
    // Each line is "ID:CONTROLLERS:/PATH", with no controllers in version 2.
    std::string_view group = take_until(lines, '\n');
    take_until(group, ':');
    const std::string controllers(take_until(group, ':'));
    const bool limits_cpu =
        controllers.empty() || ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!limits_cpu || !group.starts_with('/')) continue;
    if (group == "/") group = {};
    for (;; group = group.substr(0, group.rfind('/'))) {
      const std::string folder = (root + "/").append(controllers).append(group);
      if (const std::optional<int> quota = quota_in(folder, controllers.empty())) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int available_cpus() {
  static const std::optional<int> quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  const int cpus = std::max(cpus_in_affinity_mask(), 1);
  return std::min(cpus, quota.value_or(cpus));
}

int default_threads() {
  const std::optional<cpu_set_t> big = big_cores();
  return big ? std::min(available_cpus(), CPU_COUNT(&*big)) : available_cpus();
}

}  // namespace ranvier
