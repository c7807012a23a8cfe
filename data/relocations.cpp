#include "data/relocations.h"

#include <set>

#include "data/read/coco_file.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

/// A split's images, without those that it names in the same words as one of `relocations`: two splits that
/// list the same path share the image on purpose.
std::set<FileId> images_of(const DatasetFile& dataset, const std::string& split,
                           const std::vector<Relocation>& relocations, const ThreadPool& threads) {
  std::set<std::string_view> written;
  for (const Relocation& relocation : relocations) written.insert(relocation.written);
  std::set<FileId> images;
  for (const DatasetFile::Source& source : dataset.sources(split)) {
    const FoundImages found = !source.json.empty()
                                  ? CocoFile(source.json).locate(source.images, dataset.root())
                                  : dataset.images_of(source, threads);
    for (const std::string& path : found.paths) images.insert(id_of_file(path));
    for (const Relocation& relocation : found.relocations) {
      if (written.contains(relocation.written)) images.erase(id_of_file(relocation.found));
    }
  }
  images.erase(FileId());
  return images;
}

void announce(const std::string& place, const std::vector<Relocation>& relocations) {
  constexpr size_t most_shown = 3;
  std::map<std::pair<std::string_view, std::string_view>, int> counts;
  for (const Relocation& one : relocations) ++counts[{folder_of(one.written), folder_of(one.found)}];
  size_t shown = 0;
  for (const auto& [folders, count] : counts) {
    if (shown++ == most_shown) return say("... and so for {} more folders.", counts.size() - most_shown);
    say("{}: {} of the images listed in '{}/' are not there, and are taken from {}.", place, count,
        folders.first.empty() ? "." : folders.first, folders.second);
  }
}

}  // namespace

void check_relocations(const DatasetFile& dataset, const std::string& split,
                       const std::vector<Relocation>& relocations, const ThreadPool& threads) {
  if (relocations.empty()) return;
  for (const std::string other : {"train", "val", "test"}) {
    if ((other == "train") == (split == "train")) continue;
    if (other == "val" && dataset.held_out()) continue;
    std::set<FileId> theirs;
    try {
      theirs = images_of(dataset, other, relocations, threads);
    } catch (const InputError&) {
      // That split may be absent, and its faults are for the command that uses it.
      continue;
    }
    for (const Relocation& one : relocations) {
      require(!theirs.contains(id_of_file(one.found)),
              "{}: {} does not exist, and {}, which has its name, is in the {} split; correct the path",
              dataset.where(split), one.written, one.found, other);
    }
  }
  announce(dataset.where(split), relocations);
}

}  // namespace yoke
