#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "engine/io/files.h"

namespace yoke {

/// Zeroed memory that the processes of one machine can all map. It has no name in any folder, so it goes
/// with the last of them, however they end.
class SharedMemory {
 public:
  /// Takes all its pages in the background, so that the start does not wait, and yet runs that start later
  /// see them as used.
  static std::unique_ptr<SharedMemory> in_ram(size_t bytes);
  /// Takes its room at once, so that the disk cannot run out later.
  static std::unique_ptr<SharedMemory> on_disk(size_t bytes, const fs::path& folder);
  /// Null if the memory cannot be reached, as from another container.
  static std::unique_ptr<SharedMemory> open(const std::string& address);

  SharedMemory(const SharedMemory&) = delete;
  ~SharedMemory();

  uint8_t* data() const { return data_; }
  bool is_on_disk() const { return is_on_disk_; }
  /// If it is on disk, these bytes and some around them stop counting as this process's memory until their
  /// next use. Their values stay.
  void page_out(size_t offset, size_t count) const;
  /// What another process passes to `open`. It is valid while this object lives.
  std::string address() const;

 private:
  SharedMemory(int descriptor, size_t bytes);

  int descriptor_;
  size_t bytes_;
  uint8_t* data_;
  bool is_on_disk_;
  std::jthread page_allocator_;
};

}  // namespace yoke
