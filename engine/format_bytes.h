#pragma once

#include <fmt/core.h>

#include <string>

namespace yoke {

/// Such as "1.50 GiB".
inline std::string format_bytes(size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace yoke
