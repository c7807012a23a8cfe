#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/read/folders.h"

namespace yoke {

/// Pairs images with their .txt, .xml and .json files. It lists each folder once instead of asking about each
/// file.
class LabelFinder {
 public:
  /// `folders` are the images' own and those that the split names; `root` is the dataset's.
  LabelFinder(const std::vector<std::string>& folders, const fs::path& root, const ThreadPool& threads);

  /// The image's label files, with the one to use first.
  std::vector<std::string> take_files_of(std::string_view image);
  /// The label files that belong to no image on the disk, not even one that the split leaves out.
  std::vector<std::string> strays(const ThreadPool& threads);
  /// Every classes.txt among the label files.
  std::vector<std::string> class_lists() const;
  /// Where the image's label file would usually be.
  static std::string usual_folder(std::string_view image);

 private:
  /// How a folder of labels relates to a folder of images.
  enum class Relation {
    /// It has the images' path with "labels" for "images", and so do the folders in it.
    mirror,
    /// It is the images' folder, or lies in it.
    own,
    /// It holds the XML or JSON of several folders.
    shared
  };
  struct File {
    std::string name;
    bool is_taken = false;
  };
  struct Folder {
    Relation relation;
    /// Where its images are.
    std::string images;
    std::vector<std::string> subfolders{};
    /// By stem.
    std::unordered_multimap<std::string, File> files{};

    void list(const std::string& path);
  };
  using Folders = std::map<std::string, Folder>;

  void add_places(const std::string& images, const fs::path& root);

  Folders folders_;
  std::map<std::string, std::vector<Folders::iterator>, std::less<>> places_;
};

}  // namespace yoke
