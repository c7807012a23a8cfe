// Finds a split's images. Paths are strings here, since there can be millions.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/io/files.h"
#include "engine/threads.h"

namespace yoke {

/// Unlike their standard counterparts, these are false for a path that cannot be reached, and do not throw.
bool is_present(const fs::path& path);
bool is_folder(const fs::path& path);
/// The device and the inode, which all names of a file share; zeros if it cannot be reached.
using FileId = std::pair<uint64_t, uint64_t>;
FileId id_of_file(const std::string& path);
/// Without "." and "..". Other links are not followed, since labels lie beside a linked folder of images.
fs::path without_dots(const fs::path& path);

/// The pieces of "folder/stem.extension". The extension is in lower case, with its dot.
std::string_view folder_of(std::string_view path);
std::string_view name_of_file(std::string_view path);
std::string_view without_extension(std::string_view path);
std::string extension_of(std::string_view path);
bool is_image_name(std::string_view path);

/// The names in a folder, without the hidden ones that editors and macOS leave behind. A missing folder is
/// empty.
struct FolderContents {
  std::vector<std::string> files, folders;

  explicit FolderContents(const std::string& folder);
  FolderContents() = default;
};

/// The images at any depth, in a fixed order. A folder that links lead to is read once. The results of yoke
/// and of the Python trainers are left out, unless `folder` is the one that they were written to.
std::vector<std::string> images_under(const std::string& folder, const ThreadPool& threads);

/// An image that is not where its list says, and the one of that name which stands for it.
struct Relocation {
  std::string written, found;
};

struct FoundImages {
  /// Where each image is, or else where it should be.
  std::vector<std::string> paths;
  std::vector<Relocation> relocations{};
};

/// Finds the images that a list names. Lists come from other machines and from archives that were unpacked
/// under another name, so leading folders that do not exist here are dropped.
class ImageLocator {
 public:
  /// Relative paths are tried under each of `bases` in turn.
  explicit ImageLocator(std::vector<fs::path> bases) : bases_(std::move(bases)) {}

  void add(std::string written, FoundImages& found);

 private:
  struct Choices {
    std::vector<std::string> folders;
    bool drops_folders = false;
  };

  Choices choices_for(const fs::path& written) const;

  std::vector<fs::path> bases_;
  std::map<std::string, Choices> choices_;
};

/// The images under a folder, or of a file that has a path or a Pascal VOC id on each line.
FoundImages images_in(const fs::path& source, const fs::path& root, const ThreadPool& threads);

}  // namespace yoke
