// CVAT's own XML, in which one file has the shapes of many images. "CVAT for images" lists each image with
// its shapes. "CVAT for video" lists tracks, each with its shape in a run of frames.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/read/label_file.h"

namespace yoke {

class CvatFile {
 public:
  struct Image {
    /// Its path from the export's folder of images. A video's frames are "frame_000000" and so on.
    std::string name;
    /// The export of a project has a folder for each subset.
    std::string subset{};
  };

  /// Whether the file starts as CVAT's do.
  static bool is_one(const fs::path& path);

  explicit CvatFile(const fs::path& path);
  CvatFile(const CvatFile&) = delete;
  ~CvatFile();

  const std::string& name() const { return name_; }
  const std::vector<Image>& images() const { return images_; }
  bool is_video() const;
  /// The labels of one of `images`. `actual` is its size, which is used if the file states none. Threads may
  /// call this at once.
  LabelFile labels(size_t image, const LabelScheme& scheme, ImageSize actual) const;

 private:
  class Document;

  std::string name_;
  std::vector<Image> images_;
  std::unique_ptr<Document> document_;
};

}  // namespace yoke
