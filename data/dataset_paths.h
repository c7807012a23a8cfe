// Finds what the paths in a dataset's file mean on this machine. Such files come from other machines, and
// each Python trainer reads relative paths from another folder.
//
//   const DatasetPaths paths("datasets/parts", "D:\\work\\parts", {"train/images", "valid/images"});
//   paths.find_split("train/images").path;  // datasets/parts/train/images
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/io/files.h"

namespace yoke {

/// What one written path stands for.
struct PathReading {
  /// Where it is, or else where it should be.
  fs::path path;
  bool exists = false;
  /// Whether that is another place than the one written, which the user must be told.
  bool is_guess = false;
  /// If it could be any of several places, all of them. None is then taken.
  std::vector<fs::path> rivals{};
};

class DatasetPaths {
 public:
  /// `folder` holds the dataset's file, and `path_key` is that file's `path`, or empty. `splits` has the
  /// first entry of each split. Together they show where the dataset is, so that its splits are never taken
  /// from different datasets.
  DatasetPaths(const fs::path& folder, const std::string& path_key, const std::vector<std::string>& splits);
  DatasetPaths() = default;

  /// The folder that the dataset's relative paths start from.
  const fs::path& root() const { return root_; }
  PathReading find_split(const std::string& entry) const { return find(entry, true); }
  /// For the files of names and annotations, which people keep anywhere.
  PathReading find_file(const std::string& entry) const { return find(entry, false); }

 private:
  /// A reading of a path: its first folders, `written`, stand for `base`.
  struct Substitution {
    fs::path written, base, place;
  };

  PathReading find(const std::string& entry, bool is_split) const;
  fs::path with_path_key(const std::string& entry) const;
  std::optional<Substitution> usual_reading(const std::string& entry) const;
  std::vector<Substitution> guesses(const fs::path& written) const;

  fs::path folder_, path_key_, root_;
  /// Where `path` leads from the file's own folder.
  fs::path written_root_;
  /// How the first split that was found was read.
  std::optional<Substitution> anchor_;
};

}  // namespace yoke
