#include "data/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "engine/device.h"

namespace yoke {
namespace {

/// A file that grows past `ulimit -f` raises SIGXFSZ, and shared memory counts as a file.
void check_file_size_limit(size_t bytes) {
  rlimit limit{};
  require(getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur, "'ulimit -f' allows only {}",
          format_bytes(limit.rlim_cur));
}

/// In another container, the same path in /proc can be a different file. This tells them apart.
std::string identity_of(const struct stat& file) {
  return fmt::format("{}:{}:{}", file.st_dev, file.st_ino, file.st_size);
}

}  // namespace

SharedMemory::SharedMemory(int descriptor, size_t bytes)
    : descriptor_(descriptor),
      bytes_(bytes),
      data_(static_cast<uint8_t*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0))),
      // Only files in memory have seals.
      is_on_disk_(fcntl(descriptor, F_GET_SEALS) < 0) {
  if (data_ != MAP_FAILED) return;
  const int error = errno;
  close(descriptor);
  refuse("cannot map {}: {}", format_bytes(bytes), std::strerror(error));
}

SharedMemory::~SharedMemory() {
  page_allocator_ = {};
  munmap(data_, bytes_);
  close(descriptor_);
}

std::unique_ptr<SharedMemory> SharedMemory::in_ram(size_t bytes) {
  check_file_size_limit(bytes);
  const int descriptor = memfd_create("yoke images", MFD_CLOEXEC);
  if (descriptor < 0) refuse("cannot share memory: {}", std::strerror(errno));
  std::unique_ptr<SharedMemory> memory(new SharedMemory(descriptor, bytes));
  if (ftruncate(descriptor, static_cast<off_t>(bytes)) != 0)
    refuse("cannot share memory: {}", std::strerror(errno));
  memory->page_allocator_ = std::jthread([descriptor, bytes](const std::stop_token& stop) {
    constexpr size_t piece = size_t{16} << 20;
    for (size_t at = 0; at < bytes && !stop.stop_requested(); at += piece) {
      posix_fallocate(descriptor, static_cast<off_t>(at), static_cast<off_t>(std::min(piece, bytes - at)));
    }
  });
  return memory;
}

std::unique_ptr<SharedMemory> SharedMemory::on_disk(size_t bytes, const fs::path& folder) {
  check_file_size_limit(bytes);
  const auto check = [&](int error) {
    require(error == 0, "cannot write {} to {}: {}", format_bytes(bytes), folder.string(),
            std::strerror(error));
  };
  std::error_code error;
  create_directories(folder, error);
  check(error.value());
  // The run still has checkpoints to write.
  const size_t free = space(folder, error).available;
  require(bytes <= free - free / 10, "it needs {} in {}, which has {} free, of which a tenth is kept",
          format_bytes(bytes), folder.string(), format_bytes(free));
  // Network file systems have no O_TMPFILE.
  std::string name = folder / "images.XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  check(descriptor < 0 ? errno : 0);
  unlink(name.c_str());
  std::unique_ptr<SharedMemory> memory(new SharedMemory(descriptor, bytes));
  check(posix_fallocate(descriptor, 0, static_cast<off_t>(bytes)));
  return memory;
}

void SharedMemory::page_out(size_t offset, size_t count) const {
  if (!is_on_disk_) return;
  // The kernel maps the neighbours of a page with it, up to a huge page.
  constexpr size_t block = size_t{2} << 20;
  const size_t first = offset / block * block;
  madvise(data_ + first, std::min(bytes_, (offset + count) / block * block + block) - first, MADV_DONTNEED);
}

std::string SharedMemory::address() const {
  struct stat file {};
  fstat(descriptor_, &file);
  return fmt::format("/proc/{}/fd/{} {}", getpid(), descriptor_, identity_of(file));
}

std::unique_ptr<SharedMemory> SharedMemory::open(const std::string& address) {
  const std::string path = address.substr(0, address.find(' '));
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || address != path + ' ' + identity_of(file)) return nullptr;
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  return std::unique_ptr<SharedMemory>(descriptor < 0 ? nullptr : new SharedMemory(descriptor, file.st_size));
}

}  // namespace yoke
