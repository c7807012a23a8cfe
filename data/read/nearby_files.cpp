#include "data/read/nearby_files.h"

#include <algorithm>
#include <unordered_set>

#include "data/read/folders.h"
#include "data/read/text_lines.h"
#include "engine/error.h"

namespace yoke {

/// Without the images and their own label files.
const std::vector<std::string>& NearbyFiles::files_in(const std::string& folder) {
  const auto [known, is_new] = listed_.try_emplace(folder);
  if (!is_new) return known->second;
  FolderContents contents;
  try {
    contents = FolderContents(folder);
  } catch (const InputError&) {
    return known->second;
  }
  std::vector<std::string_view> others;
  std::unordered_set<std::string_view> images;
  for (const std::string& name : contents.files) {
    if (!is_image_name(name)) others.push_back(name);
  }
  for (size_t i = 0; !others.empty() && i < contents.files.size(); ++i) {
    if (is_image_name(contents.files[i])) images.insert(without_extension(contents.files[i]));
  }
  std::ranges::sort(others);
  for (const std::string_view name : others) {
    if (!images.contains(without_extension(name)))
      known->second.push_back(fmt::format("{}/{}", folder, name));
  }
  return known->second;
}

std::vector<std::string> NearbyFiles::files_near(const std::string& folder, std::string_view extension) {
  // A folder with more such files has one for each image, as Pascal VOC's has.
  constexpr size_t most_in_a_folder = 1000;
  // For images outside the dataset's folder, the search ends above the nearest folder "images".
  std::string_view top = folder;
  while (!top.empty() && lower_case(name_of_file(top)) != "images") top = folder_of(top);
  top = folder.starts_with(root_ + '/') ? root_ : folder_of(top.empty() ? folder : top);
  std::vector<std::string> found;
  for (std::string_view above = folder; !above.empty() && above.size() >= top.size();
       above = folder_of(above)) {
    for (const char* inside : {"", "/annotations", "/Annotations"}) {
      const std::vector<std::string>& files = files_in(std::string(above) + inside);
      const auto end = files.begin() + (files.size() <= most_in_a_folder ? std::ssize(files) : 0);
      std::copy_if(files.begin(), end, std::back_inserter(found), [&](const std::string& path) {
        return extension.empty() || extension_of(path) == extension;
      });
    }
  }
  return found;
}

std::string NearbyFiles::home_of(std::string_view file) {
  const std::string_view folder = folder_of(file);
  return std::string(lower_case(name_of_file(folder)) == "annotations" ? folder_of(folder) : folder);
}

}  // namespace yoke
