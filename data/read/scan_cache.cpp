#include "data/read/scan_cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "data/read/stack_file.h"
#include "engine/error.h"
#include "engine/io/files.h"

namespace yoke {
namespace {

using namespace std::chrono_literals;

static_assert(std::has_unique_object_representations_v<ImageFacts>);

template <class Values>
std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])};
}

/// Whether another edit could still get the same time: clocks of file systems tick as slowly as every 2 s.
bool is_recent(const timespec& changed) {
  const auto age = std::chrono::system_clock::now().time_since_epoch() -
                   std::chrono::seconds(changed.tv_sec) - std::chrono::nanoseconds(changed.tv_nsec);
  return age < (changed.tv_nsec == 0 ? 2000ms : 20ms);
}

void remove_old_files(const fs::path& folder) {
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.last_write_time() < fs::file_time_type::clock::now() - 30 * 24h) fs::remove(file);
  }
}

}  // namespace

// The first entry of a file holds the hash of the others.
ScanCache::ScanCache(const std::string& name, size_t images, std::optional<int> channels)
    : path_(cache_folder() / "scans" / fmt::format("{:016x}.v4", digest_of(name, channels.value_or(0)))),
      channels_(channels),
      found_(images) {
  std::string bytes;
  try {
    bytes = read_file(path_, size_t{1} << 32);
  } catch (const InputError&) {
    return;
  }
  if (bytes.empty() || bytes.size() % sizeof(Entry) != 0) return;
  known_.resize(bytes.size() / sizeof(Entry));
  std::memcpy(known_.data(), bytes.data(), bytes.size());
  const bool is_whole = known_.front().key == digest_of(std::string_view(bytes).substr(sizeof(Entry)));
  known_.erase(known_.begin(), is_whole ? known_.begin() + 1 : known_.end());
  std::error_code read_only;
  last_write_time(path_, fs::file_time_type::clock::now(), read_only);
}

ImageFacts ScanCache::inspect(size_t index, const std::string& path) {
  const auto inspected = [&] { return channels_ ? inspect_stack(path, *channels_) : inspect_image(path); };
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || is_recent(status.st_ctim)) return inspected();
  const std::array<int64_t, 7> state{static_cast<int64_t>(digest_of(path)),
                                     static_cast<int64_t>(status.st_ino),
                                     status.st_size,
                                     status.st_mtim.tv_sec,
                                     status.st_mtim.tv_nsec,
                                     status.st_ctim.tv_sec,
                                     status.st_ctim.tv_nsec};
  const uint64_t key = digest_of(bytes_of(state));
  const auto known = std::ranges::lower_bound(known_, key, {}, &Entry::key);
  found_[index] = known != known_.end() && known->key == key ? *known : Entry{key, inspected()};
  return found_[index].facts;
}

void ScanCache::save() {
  std::erase_if(found_, [](const Entry& entry) { return entry.key == 0; });
  std::ranges::sort(found_, {}, &Entry::key);
  if (bytes_of(found_) == bytes_of(known_)) return;
  const std::array<Entry, 1> header{{{digest_of(bytes_of(found_))}}};
  try {
    create_directories(path_.parent_path());
    write_file(path_, std::string(bytes_of(header)).append(bytes_of(found_)));
    remove_old_files(path_.parent_path());
  } catch (const std::runtime_error&) {
    return;
  }
}

}  // namespace yoke
