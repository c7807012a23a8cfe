#include "train/distributed/job_key.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <random>

#include "engine/error.h"
#include "engine/io/files.h"

namespace yoke {
namespace {

constexpr size_t max_key_bytes = 4096;

fs::path key_file() {
  return cache_folder() / "job-key";
}

/// link() never replaces a file, so ranks that start together all get the key of whichever was first.
void create_key_file() {
  std::error_code ignored;
  fs::create_directories(cache_folder(), ignored);
  const std::string key = random_token() + "\n";
  const std::string draft = key_file().string() + "." + random_token();
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const bool is_made = file >= 0 && write(file, key.data(), key.size()) == std::ssize(key) &&
                       fsync(file) == 0 && (link(draft.c_str(), key_file().c_str()) == 0 || errno == EEXIST);
  const int error = errno;
  if (file >= 0) close(file);
  unlink(draft.c_str());
  require(is_made, "cannot write {}: {}; set $YOKE_JOB_KEY to the same secret for all ranks",
          key_file().string(), std::strerror(error));
}

}  // namespace

std::string job_key(const std::string& job) {
  const char* given = std::getenv("YOKE_JOB_KEY");
  if (given != nullptr && *given != 0) return job + "\n" + given;
  // torchrun calls a job that it was given no id for "none".
  if (!job.empty() && job != "none") return job;
  std::error_code absent;
  if (!fs::exists(key_file(), absent)) create_key_file();
  return read_file(key_file(), max_key_bytes);
}

std::string job_key_advice() {
  return fmt::format(
      "set $YOKE_JOB_KEY to the same secret on every machine, or copy rank 0's {} to the others",
      key_file().string());
}

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::string signature(const std::string& key, const std::string& text) {
  const std::unique_ptr<gchar, decltype(&g_free)> digits(
      g_compute_hmac_for_string(G_CHECKSUM_SHA256, reinterpret_cast<const guchar*>(key.data()), key.size(),
                                text.data(), std::ssize(text)),
      g_free);
  return digits.get();
}

}  // namespace yoke
