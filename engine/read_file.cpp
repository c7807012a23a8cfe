#include "engine/read_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "engine/error.h"
#include "engine/format_bytes.h"

namespace yoke {

std::string read_file(const fs::path& path, size_t max_bytes) {
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  require(!error, "cannot read {}: {}", path.string(), error.message());
  require(size <= max_bytes, "{} is larger than the limit of {}", path.string(), format_bytes(max_bytes));
  std::string text(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(text.data(), static_cast<std::streamsize>(size))) {
    refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return text;
}

}  // namespace yoke
