#include "data/read/cvat_finder.h"

#include <algorithm>
#include <unordered_set>

#include "data/read/folders.h"

namespace yoke {
namespace {

/// A name in CVAT may lack its extension, and images are often converted to another format.
std::string_view image_stem(std::string_view path) {
  return name_of_file(is_image_name(path) ? without_extension(path) : path);
}

std::string path_in_export(const CvatFile::Image& image) {
  return image.subset.empty() ? image.name : image.subset + '/' + image.name;
}

/// For two paths with the same stem: more for each folder at their ends that they share, and a little more
/// for the same extension.
int likeness(std::string_view first, std::string_view second) {
  int score = name_of_file(first) == name_of_file(second) ? 1 : 0;
  for (; !(first = folder_of(first)).empty() && !(second = folder_of(second)).empty(); score += 2) {
    if (name_of_file(first) != name_of_file(second)) break;
  }
  return score;
}

/// Whether the entry's image is where CVAT exports it, and is another than `image`.
bool is_of_another_image(const CvatFile& file, const CvatFile::Image& entry, const std::string& image) {
  std::vector<std::string> places;
  for (const char* inside : {"/images/", "/"}) {
    for (const std::string& name : {path_in_export(entry), entry.name}) {
      places.push_back(fmt::format("{}{}{}", folder_of(file.name()), inside, name));
      if (places.back() == image) return false;
    }
  }
  // A video's frames are named without their extension.
  const std::string_view extension = std::string_view(image).substr(without_extension(image).size());
  const auto exported = std::ranges::find_if(places, [&](std::string& place) {
    return is_present(is_image_name(place) ? place : place.append(extension));
  });
  return exported != places.end() && id_of_file(*exported) != id_of_file(image);
}

}  // namespace

CvatFinder::Export::Export(const std::string& path) : file(path), takers(file.images().size()) {
  stems.reserve(takers.size());
  for (size_t i = 0; i < takers.size(); ++i) stems.emplace(image_stem(file.images()[i].name), i);
}

std::optional<size_t> CvatFinder::Export::take(const std::string& image) {
  std::optional<size_t> best;
  int best_score = -1;
  bool is_tied = false;
  for (auto [entry, end] = stems.equal_range(image_stem(image)); entry != end; ++entry) {
    const CvatFile::Image& listed = file.images()[entry->second];
    const int score = likeness(path_in_export(listed), image);
    if (score < best_score || is_of_another_image(file, listed, image)) continue;
    is_tied = score == best_score;
    best_score = score;
    best = entry->second;
  }
  if (!best) return best;
  require(!is_tied, "{} lists several images that could be {}; keep the folders that CVAT exported",
          file.name(), image);
  std::string& taker = takers[*best];
  require(taker.empty() || id_of_file(taker) == id_of_file(image),
          "{}: its image {} could be {} or {}; keep the folders that CVAT exported", file.name(),
          file.images()[*best].name, taker, image);
  taker = image;
  return best;
}

const std::vector<CvatFinder::Export*>& CvatFinder::exports_near(std::string_view folder) {
  if (const auto known = near_.find(folder); known != near_.end()) return known->second;
  std::vector<Export*>& found = near_[std::string(folder)];
  for (const std::string& path : nearby_.files_near(std::string(folder), ".xml")) {
    const auto [known, is_new] = exports_.try_emplace(path);
    if (is_new && CvatFile::is_one(path)) known->second = std::make_unique<Export>(path);
    if (known->second) found.push_back(known->second.get());
  }
  return found;
}

CvatFinder::Entry CvatFinder::take_entry_of(const std::string& image) {
  const std::vector<Export*>& exports = exports_near(folder_of(image));
  Entry found;
  for (Export* one : exports) {
    if (found.file != nullptr && folder_of(one->file.name()) != folder_of(found.file->name())) break;
    const std::optional<size_t> entry = one->take(image);
    if (!entry) continue;
    if (found.file != nullptr)
      refuse("{} and {} both have labels for {}; keep only one of them there", found.file->name(),
             one->file.name(), image);
    found = {&one->file, *entry};
  }
  if (found.file == nullptr && !exports.empty()) unlisted_[exports[0]->file.name()].push_back(image);
  return found;
}

std::vector<std::string> CvatFinder::strays(const ThreadPool& threads) const {
  std::vector<std::string> warnings;
  warnings.reserve(unlisted_.size());
  for (const auto& [path, images] : unlisted_) {
    warnings.push_back(fmt::format(
        "{}: {} images, such as {}, are taken as backgrounds: this CVAT file does not list them{}", path,
        images.size(), images[0],
        exports_.at(path)->file.is_video() ? ", and calls its frames frame_000000 and so on" : ""));
  }
  for (const auto& [path, one] : exports_) {
    // People keep only some of a video's frames, and a file that gave no labels is of other images.
    if (!one || one->file.is_video()) continue;
    const size_t untaken = std::ranges::count(one->takers, "");
    if (untaken == 0 || untaken == one->takers.size()) continue;
    std::unordered_set<std::string> present;
    for (const std::string& image : images_under(NearbyFiles::home_of(path), threads))
      present.emplace(image_stem(image));
    for (size_t i = 0; i < one->takers.size(); ++i) {
      const std::string& name = one->file.images()[i].name;
      if (one->takers[i].empty() && !present.contains(std::string(image_stem(name))))
        warnings.push_back(
            fmt::format("{}: labels of {} not used: there is no image of that name", path, name));
    }
  }
  return warnings;
}

}  // namespace yoke
