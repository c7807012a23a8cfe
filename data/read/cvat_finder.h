#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/read/cvat_file.h"
#include "data/read/nearby_files.h"

namespace yoke {

/// Pairs images with their entries in the CVAT files that lie near them.
class CvatFinder {
 public:
  struct Entry {
    const CvatFile* file = nullptr;
    size_t image = 0;
  };

  explicit CvatFinder(NearbyFiles& nearby) : nearby_(nearby) {}

  /// The image's entry in the nearest file that has one; otherwise one without a file. Refuses if the names
  /// do not tell which entry is which image's.
  Entry take_entry_of(const std::string& image);
  /// Warnings about the images that their files do not list, and about entries that have no image.
  std::vector<std::string> strays(const ThreadPool& threads) const;

 private:
  struct Export {
    CvatFile file;
    /// Its images by their names without folder and extension.
    std::unordered_multimap<std::string_view, size_t> stems{};
    /// For each of its images, the path that has taken it, or nothing.
    std::vector<std::string> takers{};

    explicit Export(const std::string& path);
    std::optional<size_t> take(const std::string& image);
  };

  const std::vector<Export*>& exports_near(std::string_view folder);

  NearbyFiles& nearby_;
  /// By path; null for XML of another kind.
  std::map<std::string, std::unique_ptr<Export>> exports_;
  std::map<std::string, std::vector<Export*>, std::less<>> near_;
  /// By the nearest file.
  std::map<std::string, std::vector<std::string>> unlisted_;
};

}  // namespace yoke
