#include "data/read/class_folders.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <set>

#include "data/read/folders.h"
#include "data/read/text_lines.h"
#include "engine/error.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

using FolderNames = std::set<std::string>;

/// The subfolders that hold images, at any depth.
FolderNames folders_with_images(const fs::path& parent) {
  const ThreadPool one_thread(1);
  FolderNames names;
  for (const std::string& name : FolderContents(parent).folders) {
    const std::string folder = parent / name;
    const std::vector<std::string> files = FolderContents(folder).files;
    if (std::ranges::any_of(files, is_image_name) || !images_under(folder, one_thread).empty())
      names.insert(name);
  }
  return names;
}

/// The one of `folders` that has the earliest of these names, in any case. Empty if none has.
std::string split_folder(const std::vector<std::string>& folders, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found =
        std::ranges::find(folders, name, [](const std::string& one) { return lower_case(one); });
    if (found != folders.end()) return *found;
  }
  return "";
}

}  // namespace

std::optional<std::string> describe_class_folders(const fs::path& folder) {
  const std::vector<std::string> folders = FolderContents(folder).folders;
  YAML::Node root;
  FolderNames classes;
  const auto add_split = [&](const char* split, const std::string& name) {
    if (name.empty()) return;
    FolderNames own = folders_with_images(folder / name);
    // A folder of loose images, such as the unlabelled `test` of a competition, is no split.
    if (!own.empty()) root[split] = name;
    classes.merge(own);
  };
  const std::string training = split_folder(folders, {"train", "training"});
  add_split("train", training);
  add_split("val", split_folder(folders, {"val", "valid", "validation"}));
  add_split("test", split_folder(folders, {"test", "testing"}));
  // As in Ultralytics, `test` serves for validation where there is nothing else.
  if (root["test"] && !root["val"]) {
    root["val"] = root["test"].Scalar();
    say("{} has no val folder, so its test folder serves as that.", folder.string());
  }
  if (classes.empty() && training.empty()) add_split("train", ".");
  // That is how a dataset for detection looks.
  if (classes.empty() || classes == FolderNames{"images"}) return std::nullopt;

  std::vector<std::string> names(classes.begin(), classes.end());
  std::ranges::stable_partition(names,
                                [&](const std::string& name) { return is_folder(folder / training / name); });
  for (const std::string& name : names)
    require(is_utf8(name), "{}: the name of the class folder {:?} is not UTF-8; rename it", folder.string(),
            name);
  root["names"] = names;
  YAML::Emitter text;
  text.SetStringFormat(YAML::DoubleQuoted);
  text << root;
  return text.c_str();
}

std::string class_folder_of(std::string_view image, const fs::path& source) {
  const fs::path own = folder_of(image);
  if (source.empty()) return own.filename();
  const fs::path below = own.lexically_relative(source);
  return below == "." ? "" : *below.begin();
}

LabelFile class_folder_label(const std::string& image, const std::string& class_folder,
                             const LabelScheme& scheme) {
  require(!class_folder.empty(), "it is in no class folder");
  const int id = scheme.id_of(class_folder);
  if (id < 0)
    throw LabelMismatch(fmt::format("{}: its folder {:?} is not among the classes", image, class_folder));
  LabelFile file;
  file.labels.push_back({id, 0.5F, 0.5F, 1, 1});
  return file;
}

}  // namespace yoke
