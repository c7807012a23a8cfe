#include "engine/io/files.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "engine/activity.h"
#include "engine/error.h"

namespace yoke {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace

void write_file(const fs::path& path, const std::function<void(const Append&)>& produce) {
  // The thread's id keeps two sessions of one process from writing into the same draft.
  const fs::path draft = fmt::format("{}.{}.partial", path.string(), gettid());
  const auto check = [&](bool succeeded) {
    ensure(succeeded, "cannot write {}: {}", path.string(), std::strerror(errno));
  };
  const File file(std::fopen(draft.c_str(), "wb"));
  check(file != nullptr);
  try {
    produce([&](std::string_view piece, std::optional<size_t> offset) {
      check(!offset || fseeko(file.get(), static_cast<off_t>(*offset), SEEK_SET) == 0);
      check(piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file.get()) == 1);
      check(!offset || fseeko(file.get(), 0, SEEK_END) == 0);
      note_activity();
    });
    check(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
          std::rename(draft.c_str(), path.c_str()) == 0);
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
  sync_to_disk(fs::absolute(path).parent_path());
}

void sync_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  // Some file systems cannot sync a folder, and one may be writable without being readable.
  ensure(error == 0 || error == EINVAL || error == ENOTSUP || error == EACCES, "cannot write {}: {}",
         path.string(), std::strerror(error));
}

void write_file(const fs::path& path, std::string_view contents) {
  write_file(path, [&](const Append& append) { append(contents, {}); });
}

uint64_t digest_of(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

fs::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  return (cache != nullptr && *cache != 0 ? fs::path(cache)
                                          : fs::path(home != nullptr ? home : ".") / ".cache") /
         "yoke";
}

}  // namespace yoke
