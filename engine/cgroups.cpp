#include "engine/cgroups.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace yoke {
namespace {

namespace fs = std::filesystem;

/// The folders of this process's group and of those above it. In version 2, `controller` is empty.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // The lines are such as "4:cpu,cpuacct:/docker/1f2e" and "0::/user.slice".
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    for (fs::path group = path;; group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / controller / group.relative_path());
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

struct MemoryFiles {
  const char *controller, *limit, *usage;
  /// Keys of memory.stat.
  const char *active_cache, *inactive_cache, *mapped_cache;
};

constexpr MemoryFiles version_1{"memory",
                                "memory.limit_in_bytes",
                                "memory.usage_in_bytes",
                                "total_active_file",
                                "total_inactive_file",
                                "total_mapped_file"};
constexpr MemoryFiles version_2{"",           "memory.max", "memory.current", "active_file", "inactive_file",
                                "file_mapped"};

size_t minus(size_t from, size_t taken) {
  return from - std::min(from, taken);
}

size_t unreclaimable_bytes(const fs::path& folder, const MemoryFiles& files) {
  const auto stat = [&](const char* key) {
    return read_kernel_number(folder / "memory.stat", key).value_or(0);
  };
  // Mapped pages, such as those of this program, would only be read back at once.
  const size_t droppable =
      minus(stat(files.active_cache) + stat(files.inactive_cache), stat(files.mapped_cache));
  return minus(read_kernel_number(folder / files.usage).value_or(0), droppable);
}

}  // namespace

std::optional<size_t> read_kernel_number(const fs::path& file, const std::string& key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    size_t number = 0;
    if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number) return number;
  }
  return std::nullopt;
}

std::optional<size_t> cgroup_free_bytes(const fs::path& root) {
  std::optional<size_t> least;
  for (const MemoryFiles& files : {version_1, version_2}) {
    for (const fs::path& folder : group_folders(root, files.controller)) {
      for (const char* name : {files.limit, "memory.high"}) {
        const std::optional<size_t> limit = read_kernel_number(folder / name);
        if (limit)
          least = std::min(least.value_or(*limit), minus(*limit, unreclaimable_bytes(folder, files)));
      }
    }
  }
  return least;
}

std::optional<int> cgroup_cores(const fs::path& root) {
  std::optional<int> least;
  // Without a quota, version 1 has -1 and version 2 has "max".
  const auto read_quota = [&](std::istream& quota_file, std::istream& period_file) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(quota_file >> quota) || !(period_file >> period) || quota <= 0 || period <= 0) return;
    const auto cores = static_cast<int>(std::min<int64_t>((quota + period - 1) / period, 1 << 20));
    least = std::min(least.value_or(cores), cores);
  };
  for (const fs::path& folder : group_folders(root, "cpu")) {
    std::ifstream quota(folder / "cpu.cfs_quota_us");
    std::ifstream period(folder / "cpu.cfs_period_us");
    read_quota(quota, period);
  }
  for (const fs::path& folder : group_folders(root, "")) {
    std::ifstream both(folder / "cpu.max");
    read_quota(both, both);
  }
  return least;
}

}  // namespace yoke
