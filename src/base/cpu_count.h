#pragma once

#include <optional>
#include <string>

namespace ranvier {

/// The CPUs that this process can keep busy: its affinity mask, within its cgroup's quota.
int available_cpus();

/// `available_cpus`, but no more than the big cores where there are little ones too.
int default_threads();

/// The tightest CPU quota, rounded up, on the way from a process's cgroup to the root.
/// `membership` is in the form of /proc/self/cgroup, and `root` is where cgroups are mounted.
std::optional<int> cgroup_cpu_quota(const std::string& membership, const std::string& root);

}  // namespace ranvier
