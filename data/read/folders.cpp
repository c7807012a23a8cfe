#include "data/read/folders.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "data/read/text_lines.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// Whether it is a link to itself or to a folder above it, which a walk would never leave.
bool leads_back(const fs::path& folder) {
  if (!is_symlink(folder)) return false;
  for (fs::path above = folder.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    if (equivalent(above, folder)) return true;
  }
  return false;
}

/// Pascal VOC's lists lie in ImageSets/Main, and name the files of JPEGImages without their extensions.
class VocIds {
 public:
  VocIds(const fs::path& list, const fs::path& root, const ThreadPool& threads) {
    const fs::path tree = list.parent_path().parent_path().parent_path();
    const std::array choices{tree / "JPEGImages", list.parent_path() / "JPEGImages", root / "JPEGImages",
                             root / "images"};
    const auto* found = std::ranges::find_if(choices, is_folder);
    folder_ = found != choices.end() ? *found : list.parent_path();
    for (const std::string& image : images_under(folder_, threads)) {
      images_.emplace(without_extension(image).substr(folder_.size() + 1), image);
    }
  }

  std::optional<std::string> find(const std::string& id) const {
    const auto found = images_.find(id);
    return found == images_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::string folder_;
  std::unordered_map<std::string, std::string> images_;
};

}  // namespace

bool is_present(const fs::path& path) {
  std::error_code unreachable;
  return exists(path, unreachable);
}

bool is_folder(const fs::path& path) {
  std::error_code unreachable;
  return is_directory(path, unreachable);
}

fs::path without_dots(const fs::path& path) {
  fs::path plain;
  std::error_code unreachable;
  for (const fs::path& part : path) {
    if (part == "..") {
      plain = (is_symlink(plain, unreachable) ? weakly_canonical(plain, unreachable) : plain).parent_path();
    } else if (part != "." && !part.empty()) {
      plain /= part;
    }
  }
  return plain;
}

std::string_view folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view name_of_file(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string_view without_extension(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  return dot != std::string_view::npos && path[dot] == '.' ? path.substr(0, dot) : path;
}

std::string extension_of(std::string_view path) {
  return lower_case(path.substr(without_extension(path).size()));
}

bool is_image_name(std::string_view path) {
  // Those that OpenCV may not decode are here too, so that they are reported instead of passed over.
  static constexpr std::array extensions{".jpg",  ".jpeg", ".png", ".bmp",  ".webp", ".tif",
                                         ".tiff", ".jfif", ".jpe", ".mpo",  ".jp2",  ".pgm",
                                         ".ppm",  ".dng",  ".gif", ".avif", ".heic"};
  return std::ranges::find(extensions, extension_of(path)) != extensions.end();
}

FolderContents::FolderContents(const std::string& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string_view name = name_of_file(entry->path().native());
    std::error_code dangling;
    if (!name.starts_with('.')) (entry->is_directory(dangling) ? folders : files).emplace_back(name);
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
    refuse("cannot read {}: {}", folder, error.message());
  }
}

std::vector<std::string> images_under(const std::string& folder, const ThreadPool& threads) {
  std::vector<std::string> images;
  for (std::vector<std::string> level{folder}, next; !level.empty(); level = std::move(next), next.clear()) {
    std::vector<FolderContents> contents(level.size());
    threads.run(std::ssize(level), [&](int64_t index, int /*thread*/) {
      if (level[index] == folder || !leads_back(level[index])) contents[index] = FolderContents(level[index]);
    });
    for (size_t i = 0; i < level.size(); ++i) {
      for (const std::string& name : contents[i].folders) next.push_back(level[i] + '/' + name);
      for (const std::string& name : contents[i].files) {
        if (is_image_name(name)) images.push_back(level[i] + '/' + name);
      }
    }
  }
  std::ranges::sort(images);
  return images;
}

/// The existing folders that `written` can mean with the fewest leading parts dropped.
std::vector<std::string> ImageLocator::folders_for(const fs::path& written) const {
  std::vector<std::string> folders;
  for (auto first = written.begin(); folders.empty(); ++first) {
    fs::path rest;
    for (auto part = first; part != written.end(); ++part) rest /= *part;
    for (const fs::path& base : bases_) {
      const std::string folder = without_dots(base / rest);
      if (is_folder(folder) && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
    if (first == written.end()) break;
  }
  return folders;
}

std::string ImageLocator::locate(std::string written) {
  std::ranges::replace(written, '\\', '/');
  const auto [known, is_new] = folders_.try_emplace(std::string(folder_of(written)));
  if (is_new) known->second = folders_for(known->first);
  for (const std::string& folder : known->second) {
    std::string path = fmt::format("{}/{}", folder, name_of_file(written));
    const bool is_as_written = known->second.size() == 1 && folder.ends_with(known->first);
    if (is_as_written || is_present(path)) return path;
  }
  return without_dots(bases_.front() / written);
}

std::vector<std::string> images_listed_in(const fs::path& list, const fs::path& root,
                                          const ThreadPool& threads) {
  const std::string text = read_text(list);
  ImageLocator locator({list.parent_path(), root});
  std::optional<VocIds> ids;
  std::vector<std::string> images;
  for (std::string_view line : lines_of(text)) {
    if (line.size() > 1 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    if (line.empty() || name_of_file(line).starts_with("._")) continue;
    if (!is_image_name(line) && !ids) ids.emplace(list, root, threads);
    const std::optional<std::string> by_id = ids ? ids->find(std::string(line)) : std::nullopt;
    images.push_back(by_id ? *by_id : locator.locate(std::string(line)));
  }
  return images;
}

}  // namespace yoke
