// Reading, writing and digests of whole files.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/format_bytes.h"
#include "engine/read_file.h"

namespace yoke {

/// Adds to the end of a file or, given an offset, replaces what was written there.
using Append = std::function<void(std::string_view piece, std::optional<size_t> offset)>;

/// Writes what `produce` appends. Whatever happens meanwhile, `path` holds all of the old or all of the new.
void write_file(const fs::path& path, const std::function<void(const Append&)>& produce);
void write_file(const fs::path& path, std::string_view contents);
/// Returns when a file's contents, or the names in a folder, would survive a power cut.
void sync_to_disk(const fs::path& path);

/// A quick digest for telling contents apart; no defence against forgery.
uint64_t digest_of(std::span<const std::byte> bytes, uint64_t seed = 0);
inline uint64_t digest_of(std::string_view text, uint64_t seed = 0) {
  return digest_of(std::as_bytes(std::span(text)), seed);
}

/// yoke's folder under $XDG_CACHE_HOME or ~/.cache.
fs::path cache_folder();

}  // namespace yoke
