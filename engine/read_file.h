#pragma once

#include <filesystem>
#include <string>

namespace yoke {

namespace fs = std::filesystem;

/// Refuses a file that is missing, unreadable or larger than `max_bytes`.
std::string read_file(const fs::path& path, size_t max_bytes);

}  // namespace yoke
