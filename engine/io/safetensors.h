#pragma once

#include <map>
#include <string>

#include "engine/io/files.h"
#include "engine/tensor.h"

namespace yoke {

/// The contents of a .safetensors file: an 8-byte length, a JSON header of that length, and the data.
struct Safetensors {
  using Metadata = std::map<std::string, std::string>;

  NamedTensors tensors;
  Metadata metadata;

  /// The metadata that `write` adds, and that `read` checks if it is there.
  static constexpr auto checksum_key = "yoke_checksum";

  static Safetensors read(const fs::path& path);
  /// Atomic, as `write_file` is.
  static void write(const fs::path& path, const LazyTensors& tensors, const Metadata& metadata);
};

/// A .safetensors file of which only the header has been read. Its tensors keep the file open, so they stay
/// the same if it is renamed or replaced. Its checksum is not checked.
struct LazySafetensors {
  LazyTensors tensors;
  Safetensors::Metadata metadata;

  static LazySafetensors open(const fs::path& path);
};

}  // namespace yoke
