#include "data/read/folders.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "data/read/text_lines.h"
#include "engine/error.h"
#include "engine/io/output_folder.h"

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

/// Recognises a folder of results by its usual files. The Python trainers and older versions of yoke keep no
/// record of what they wrote.
bool holds_only_results(const std::string& folder, const FolderContents& contents) {
  static constexpr std::array<std::array<std::string_view, 2>, 6> signs{
      {{"opt.yaml", "hyp.yaml"},
       {"args.yaml", "results.csv"},
       {"evolve.csv", "evolve.png"},
       {"problems.txt", "samples.jpg"},
       {"predictions.jpg", "val_labels.jpg"},
       {"confusion_matrix.png", "val_batch0_pred.jpg"}}};
  const auto has = [&](std::string_view name) { return std::ranges::count(contents.files, name) > 0; };
  return folder.ends_with("/runs/detect") ||
         std::ranges::any_of(signs, [&](const auto& names) { return std::ranges::all_of(names, has); });
}

/// Goes through the folders level by level. Links wait until no other folder is left, so that a folder keeps
/// its own name, which its labels go by.
class ImageWalk {
 public:
  ImageWalk(const std::string& root, const ThreadPool& threads) : root_(root), folders_{root} {
    while (!folders_.empty() || !links_.empty()) {
      std::vector<std::string>& next_level = folders_.empty() ? links_ : folders_;
      read_level(std::exchange(next_level, {}), threads);
    }
    std::erase_if(images, [&](const std::string& image) { return results_.contains(image); });
    std::ranges::sort(images);
  }

  std::vector<std::string> images;

 private:
  struct Visit {
    FileId id;
    FolderContents contents;
    std::vector<bool> is_link;
    std::vector<fs::path> results;
  };

  Visit visit(const std::string& folder) const {
    Visit found{id_of_file(folder), {}, {}, {}};
    if (seen_.contains(found.id) || (folder != root_ && leads_back(folder))) return found;
    found.contents = FolderContents(folder);
    if (folder != root_) {
      if (holds_only_results(folder, found.contents)) found.contents = {};
      found.results = OutputRecord(folder).names();
    }
    for (const std::string& name : found.contents.folders)
      found.is_link.push_back(is_symlink(fs::path(folder) / name));
    return found;
  }

  void read_level(std::vector<std::string> level, const ThreadPool& threads) {
    std::ranges::sort(level);
    std::vector<Visit> visits(level.size());
    threads.run(std::ssize(level),
                [&](int64_t index, int /*thread*/) { visits[index] = visit(level[index]); });
    for (size_t i = 0; i < level.size(); ++i) {
      const auto& [id, contents, is_link, results] = visits[i];
      if (!seen_.insert(id).second) continue;
      for (const fs::path& name : results) results_.insert(level[i] / name);
      for (size_t k = 0; k < is_link.size(); ++k)
        (is_link[k] ? links_ : folders_).push_back(level[i] + '/' + contents.folders[k]);
      for (const std::string& name : contents.files) {
        if (is_image_name(name)) images.push_back(level[i] + '/' + name);
      }
    }
  }

  const std::string& root_;
  std::vector<std::string> folders_, links_;
  std::set<FileId> seen_;
  std::unordered_set<std::string> results_;
};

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

FileId id_of_file(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? FileId(status.st_dev, status.st_ino) : FileId();
}

fs::path without_dots(const fs::path& path) {
  fs::path plain;
  std::error_code unreachable;
  for (const fs::path& component : path) {
    if (component == "..") {
      plain = (is_symlink(plain, unreachable) ? weakly_canonical(plain, unreachable) : plain).parent_path();
    } else if (component != "." && !component.empty()) {
      plain /= component;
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
                                         ".ppm",  ".dng",  ".gif", ".avif", ".heic", ".npy"};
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
  return ImageWalk(folder, threads).images;
}

/// The existing folders that `written` can mean with the fewest leading folders dropped.
ImageLocator::Choices ImageLocator::choices_for(const fs::path& written) const {
  Choices choices;
  std::vector<std::string>& folders = choices.folders;
  for (auto first = written.begin(); folders.empty(); ++first) {
    choices.drops_folders = first != written.begin();
    fs::path rest;
    for (auto component = first; component != written.end(); ++component) rest /= *component;
    for (const fs::path& base : bases_) {
      const std::string folder = without_dots(base / rest);
      if (is_folder(folder) && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
    if (first == written.end()) break;
  }
  return choices;
}

void ImageLocator::add(std::string written, FoundImages& found) {
  std::ranges::replace(written, '\\', '/');
  const auto [known, is_new] = choices_.try_emplace(std::string(folder_of(written)));
  // No real path is that long, and the search takes time with the cube of its depth.
  if (is_new && written.size() < PATH_MAX) known->second = choices_for(known->first);
  const auto& [folders, drops_folders] = known->second;
  for (const std::string& folder : folders) {
    std::string path = fmt::format("{}/{}", folder, name_of_file(written));
    const bool is_only_reading = folders.size() == 1 && !drops_folders;
    if (!is_only_reading && !is_present(path)) continue;
    if (drops_folders || folder != folders.front()) found.relocations.push_back({std::move(written), path});
    return found.paths.push_back(std::move(path));
  }
  // Darknet and the Python trainers read a list's lines from the folder that they run in.
  std::error_code gone;
  for (const fs::path& base : {bases_.front().parent_path(), fs::current_path(gone)}) {
    std::string path = without_dots(base / written);
    if (!is_present(path)) continue;
    found.relocations.push_back({std::move(written), path});
    return found.paths.push_back(std::move(path));
  }
  found.paths.push_back(without_dots(bases_.front() / written));
}

FoundImages images_in(const fs::path& source, const fs::path& root, const ThreadPool& threads) {
  if (is_folder(source)) return {images_under(source, threads)};
  const std::string text = read_text(source);
  ImageLocator locator({source.parent_path(), root});
  std::optional<VocIds> ids;
  FoundImages found;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_line(rest);
    if (line.size() > 1 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    if (line.empty() || name_of_file(line).starts_with("._")) continue;
    if (!is_image_name(line) && !ids) ids.emplace(source, root, threads);
    const std::optional<std::string> by_id = ids ? ids->find(std::string(line)) : std::nullopt;
    if (by_id) {
      found.paths.push_back(*by_id);
    } else {
      locator.add(std::string(line), found);
    }
  }
  return found;
}

}  // namespace yoke
