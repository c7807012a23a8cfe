// The limits that a container or a scheduler puts on this process, from either version of control groups.
// Each is the tightest of its own group and of those above it. `root` stands for "/".
#pragma once

#include <filesystem>
#include <optional>

namespace yoke {

/// What can still be taken before the kernel throttles or kills. Page cache that it would drop counts as
/// free.
std::optional<size_t> cgroup_free_bytes(const std::filesystem::path& root = "/");
/// The quota of CPU time, in cores, rounded up.
std::optional<int> cgroup_cores(const std::filesystem::path& root = "/");

/// The number on the first line of a kernel file that starts with `key`.
std::optional<size_t> read_kernel_number(const std::filesystem::path& file, const std::string& key = "");

}  // namespace yoke
