// The record is a journal that only grows. Its lines are
//   run ID
//   file DIGEST,NOTE NAME
// and each starts with its line break, so that one which is cut short cannot spoil the next.
#include "engine/io/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include "engine/error.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

constexpr std::string_view draft_prefix = ".yoke-draft-";
/// A process that was just killed holds its lock until the kernel has taken it apart.
constexpr double lock_wait_seconds = 2;

/// Empty if the file cannot be read.
std::string digest_of_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::array<char, 1 << 16> piece;
  uint64_t digest = 0;
  while (file.read(piece.data(), piece.size()).gcount() > 0)
    digest = digest_of(std::string_view(piece.data(), file.gcount()), digest);
  return file.eof() ? fmt::format("{:016x}", digest) : "";
}

fs::file_type type_of(const fs::path& path) {
  std::error_code absent;
  return fs::symlink_status(path, absent).type();
}

using Inode = std::pair<uint64_t, uint64_t>;

std::optional<Inode> inode_of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Inode(status.st_dev, status.st_ino);
}

bool stays_inside(const fs::path& name) {
  return name.is_relative() && std::ranges::find(name, "..") == name.end();
}

}  // namespace

OutputRecord::OutputRecord(fs::path folder) : folder_(std::move(folder)) {}

void OutputRecord::catch_up() const {
  if (type_of(folder_ / file_name) != fs::file_type::regular) return;
  std::ifstream record(folder_ / file_name, std::ios::binary);
  record.seekg(bytes_read_);
  for (std::string line; std::getline(record, line);) {
    bytes_read_ += std::ssize(line) + (record.eof() ? 0 : 1);
    std::istringstream words(line);
    std::string kind;
    std::string name;
    Version version;
    std::getline(words, kind, ' ');
    if (kind == "run") std::getline(words, run_id_);
    if (kind != "file" || !std::getline(words, version.digest, ',') ||
        !std::getline(words, version.note, ' ') || !std::getline(words, name)) {
      continue;
    }
    std::ranges::replace(name, '\0', '\n');
    if (stays_inside(name)) versions_[name].push_back(std::move(version));
  }
}

std::string OutputRecord::run_id() const {
  const std::lock_guard lock(mutex_);
  catch_up();
  return run_id_;
}

std::vector<fs::path> OutputRecord::names() const {
  const std::lock_guard lock(mutex_);
  catch_up();
  std::vector<fs::path> names;
  names.reserve(versions_.size());
  for (const auto& entry : versions_) names.emplace_back(entry.first);
  return names;
}

std::optional<std::string> OutputRecord::note_of(const fs::path& name) const {
  if (type_of(folder_ / name) != fs::file_type::regular) return std::nullopt;
  const std::string digest = digest_of_file(folder_ / name);
  const std::lock_guard lock(mutex_);
  catch_up();
  const auto found = versions_.find(name);
  if (digest.empty() || found == versions_.end()) return std::nullopt;
  const std::vector<Version>& versions = found->second;
  const auto version = std::ranges::find(versions.rbegin(), versions.rend(), digest, &Version::digest);
  return version == versions.rend() ? std::nullopt : std::optional(version->note);
}

bool OutputRecord::is_free(const fs::path& name) const {
  return type_of(folder_ / name) == fs::file_type::not_found || note_of(name);
}

OutputFolder::OutputFolder(const fs::path& folder) : OutputRecord(folder) {
  std::error_code error;
  is_new_ = fs::create_directories(folder, error);
  require(!error, "cannot create {}: {}", folder.string(), error.message());
  lock();
}

void OutputFolder::lock() {
  const fs::path record = path() / file_name;
  for (const Stopwatch clock;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    descriptor_ = open(record.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor_ < 0) refuse("cannot write to {}: {}", path().string(), std::strerror(errno));
    // Any other error means a file system without locks, as some clusters have.
    const bool is_held = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // The last holder may have removed the record between the two calls.
    struct stat status {};
    if (!is_held && fstat(descriptor_, &status) == 0 &&
        inode_of(record) == Inode(status.st_dev, status.st_ino))
      return;
    close(descriptor_);
    require(clock.seconds() < lock_wait_seconds,
            "{} is in use by another yoke that is still running; wait for it, or choose another folder",
            path().string());
  }
}

OutputFolder::~OutputFolder() {
  if (lseek(descriptor_, 0, SEEK_END) == 0) unlink((path() / file_name).c_str());
  close(descriptor_);
  // This fails unless the folder is empty.
  if (is_new_) rmdir(path().c_str());
}

void OutputFolder::protect(const fs::path& input) {
  const auto inode = inode_of(input);
  const std::lock_guard lock(mutex_);
  if (inode) inputs_.insert(*inode);
}

bool OutputFolder::is_input(const fs::path& name) const {
  const auto inode = inode_of(path() / name);
  const std::lock_guard lock(mutex_);
  return inode && inputs_.contains(*inode);
}

void OutputFolder::require_free(const fs::path& name) const {
  require(!is_input(name), "the results would replace {}, which is an input; choose another folder",
          (path() / name).string());
  require(is_free(name),
          "the results would replace {}, which yoke did not write or which has changed since; move it, or "
          "choose another folder",
          (path() / name).string());
}

OutputFolder::Draft OutputFolder::draft(const fs::path& name) {
  require_free(name);
  const fs::path parent = (path() / name).parent_path();
  const std::lock_guard lock(mutex_);
  if (!prepared_folders_.contains(parent)) {
    std::error_code error;
    fs::create_directories(parent, error);
    ensure(!error, "cannot create {}: {}", parent.string(), error.message());
    // These are what a killed process left.
    for (const fs::path& file : fs::directory_iterator(parent, error)) {
      if (file.filename().string().starts_with(draft_prefix)) fs::remove(file, error);
    }
    prepared_folders_.insert(parent);
  }
  // The end of the name is enough for a message and for a codec, and the whole may be too long.
  const std::string file = name.filename();
  const std::string ending = file.substr(file.size() - std::min<size_t>(file.size(), 100));
  return {*this, name, parent / fmt::format("{}{}-{}", draft_prefix, drafts_++, ending)};
}

void OutputFolder::write(const fs::path& name, std::string_view contents, Survives survives) {
  Draft file = draft(name);
  std::ofstream stream(file.path(), std::ios::binary);
  stream.write(contents.data(), std::ssize(contents));
  stream.close();
  const int error = errno;
  ensure(stream.good(), "cannot write {}: {}", (path() / name).string(), std::strerror(error));
  file.commit(survives);
}

void OutputFolder::remove(const fs::path& name) {
  if (note_of(name) && !is_input(name)) fs::remove(path() / name);
}

void OutputFolder::add_line(const std::string& line) {
  const std::lock_guard lock(mutex_);
  for (std::string rest = "\n" + line; !rest.empty();) {
    const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
    const int error = errno;
    ensure(count > 0, "cannot write {}: {}", (path() / file_name).string(), std::strerror(error));
    rest.erase(0, count);
  }
}

void OutputFolder::list(const fs::path& name, const fs::path& file, const std::string& note) {
  const std::string digest = digest_of_file(file);
  ensure(!digest.empty(), "cannot write {}", (path() / name).string());
  std::string one_line = name;
  std::ranges::replace(one_line, '\n', '\0');
  add_line(fmt::format("file {},{} {}", digest, note, one_line));
}

void OutputFolder::adopt(const fs::path& name, const std::string& note) {
  list(name, path() / name, note);
}

void OutputFolder::set_run_id(const std::string& id) {
  add_line("run " + id);
  sync_to_disk(path() / file_name);
}

void OutputFolder::clear() {
  for (const fs::path& name : names()) {
    remove(name);
    if (name.has_parent_path()) rmdir((path() / name).parent_path().c_str());
  }
  unlink((path() / file_name).c_str());
  is_new_ = true;
}

OutputFolder::Draft::Draft(OutputFolder& folder, fs::path name, fs::path path)
    : folder_(folder), name_(std::move(name)), path_(std::move(path)) {}

OutputFolder::Draft::Draft(Draft&& other) noexcept
    : folder_(other.folder_), name_(std::move(other.name_)), path_(std::exchange(other.path_, {})) {}

OutputFolder::Draft::~Draft() {
  if (!path_.empty()) unlink(path_.c_str());
}

// The record comes first, so that after a kill the file is yoke's whether or not it was renamed.
void OutputFolder::Draft::commit(Survives survives, const std::string& note) {
  const fs::path target = folder_.path() / name_;
  folder_.list(name_, path_, note);
  if (survives == Survives::power_cut) {
    sync_to_disk(path_);
    sync_to_disk(folder_.path() / file_name);
  }
  std::error_code error;
  fs::rename(path_, target, error);
  ensure(!error, "cannot write {}: {}", target.string(), error.message());
  path_.clear();
  if (survives == Survives::power_cut) sync_to_disk(target.parent_path());
}

}  // namespace yoke
