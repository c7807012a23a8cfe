#include "data/read/label_finder.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// What comes before and after the last folder called "images" or "JPEGImages".
std::optional<std::pair<std::string, std::string>> around_images(const std::string& folder) {
  for (std::string_view path = folder; !path.empty(); path = folder_of(path)) {
    const std::string name = lower_case(name_of_file(path));
    if (name == "images" || name == "jpegimages") {
      return std::pair(std::string(folder_of(path)) + '/', folder.substr(path.size()));
    }
  }
  return std::nullopt;
}

}  // namespace

void LabelFinder::Folder::list(const std::string& path) {
  FolderContents contents(path);
  subfolders = std::move(contents.folders);
  for (std::string& name : contents.files) {
    const std::string extension = extension_of(name);
    if (extension == ".xml" || extension == ".json" ||
        (extension == ".txt" && relation != Relation::shared)) {
      std::string stem(without_extension(name));
      files.emplace(std::move(stem), File{std::move(name)});
    }
  }
}

void LabelFinder::add_places(const std::string& images, const fs::path& root) {
  std::vector<Folders::iterator>& places = places_[images];
  const auto add = [&](const std::string& path, Relation relation) {
    if (!folders_.contains(path) && !is_folder(path)) return false;
    const Folder folder{relation, relation == Relation::shared ? std::string(folder_of(path)) : images};
    const auto place = folders_.emplace(path, folder).first;
    if (std::ranges::count(places, place) == 0) places.push_back(place);
    return true;
  };
  const auto around = around_images(images);
  bool has_own_annotations = false;
  for (const std::string name : {"labels", "Labels", "Annotations", "annotations"}) {
    const bool is_there = around && add(around->first + name + around->second, Relation::mirror);
    has_own_annotations |= is_there && name.ends_with("nnotations");
  }
  // DOTA's folder, and MMRotate's. Where there is also one of `labels`, that was converted from it.
  for (const std::string name : {"labelTxt", "annfiles"}) {
    if (around && places.empty()) add(around->first + name + around->second, Relation::mirror);
  }
  // LabelMe's files are often moved to a folder of their own.
  for (const char* name : {"json", "jsons"}) {
    if (around) add(around->first + name + around->second, Relation::mirror);
  }
  for (const char* inside : {"", "/labels"}) add(images + inside, Relation::own);
  for (const std::string& above :
       {images, around ? around->first : std::string(folder_of(images)), root.string()}) {
    for (const char* name : {"Annotations", "annotations"}) {
      has_own_annotations = has_own_annotations || add(fs::path(above) / name, Relation::shared);
    }
  }
}

LabelFinder::LabelFinder(const std::vector<std::string>& folders, const fs::path& root,
                         const ThreadPool& threads) {
  for (const std::string& folder : folders) {
    if (!places_.contains(folder)) add_places(folder, root);
  }
  std::vector<Folders::value_type*> all;
  for (auto& folder : folders_) all.push_back(&folder);
  threads.run(std::ssize(all),
              [&](int64_t index, int /*thread*/) { all[index]->second.list(all[index]->first); });
}

std::vector<std::string> LabelFinder::take_files_of(std::string_view image) {
  std::vector<std::string> found;
  const std::string_view name = name_of_file(image);
  for (const Folders::iterator place : places_.find(folder_of(image))->second) {
    // Some tools write a.jpg.txt.
    for (const std::string_view stem : {without_extension(name), name}) {
      for (auto [file, end] = place->second.files.equal_range(std::string(stem)); file != end; ++file) {
        file->second.is_taken = true;
        found.push_back(place->first + '/' + file->second.name);
      }
    }
  }
  // Text is usually what the others were converted to, and corrected in.
  const auto preference = [](const std::string& path) {
    const std::string extension = extension_of(path);
    return extension == ".txt" ? 0 : extension == ".xml" ? 1 : 2;
  };
  if (found.size() > 1) std::ranges::stable_sort(found, {}, preference);
  return found;
}

std::vector<std::string> LabelFinder::strays(const ThreadPool& threads) {
  std::vector<std::string> strays;
  // A folder that is added here sorts after its parent, so the loop comes to it.
  for (const auto& [path, folder] : folders_) {
    for (size_t i = 0; folder.relation == Relation::mirror && i < folder.subfolders.size(); ++i) {
      const std::string inner = '/' + folder.subfolders[i];
      if (fs::is_symlink(path + inner)) continue;
      const auto [added, is_new] =
          folders_.emplace(path + inner, Folder{Relation::mirror, folder.images + inner});
      if (is_new) added->second.list(added->first);
    }
    if (std::ranges::all_of(folder.files, [](const auto& file) { return file.second.is_taken; })) continue;
    // Images in folders below count only for XML and JSON, which are often kept in one folder for all of
    // them.
    std::unordered_set<std::string> beside, below;
    const auto add = [](std::string_view name, std::unordered_set<std::string>& stems) {
      stems.emplace(name);
      stems.emplace(without_extension(name));
    };
    for (const std::string& name : FolderContents(folder.images).files) {
      if (is_image_name(name)) add(name, beside);
    }
    const auto may_be_below = [](const auto& file) { return extension_of(file.second.name) != ".txt"; };
    if (std::ranges::any_of(folder.files, may_be_below)) {
      for (const std::string& image : images_under(folder.images, threads)) add(name_of_file(image), below);
    }
    for (const auto& file : folder.files) {
      if (!file.second.is_taken && !(may_be_below(file) ? below : beside).contains(file.first)) {
        strays.push_back(path + '/' + file.second.name);
      }
    }
  }
  std::ranges::sort(strays);
  return strays;
}

std::vector<std::string> LabelFinder::class_lists() const {
  std::vector<std::string> lists;
  for (const auto& [path, folder] : folders_) {
    const auto found = folder.files.find("classes");
    if (found != folder.files.end() && !found->second.is_taken && found->second.name == "classes.txt") {
      lists.push_back(path + "/classes.txt");
    }
  }
  return lists;
}

std::string LabelFinder::usual_folder(std::string_view image) {
  const std::string folder(folder_of(image));
  const auto around = around_images(folder);
  return around ? around->first + "labels" + around->second : folder;
}

}  // namespace yoke
