#pragma once

#include <opencv2/core/mat.hpp>

#include <memory>
#include <vector>

#include "data/dataset.h"
#include "data/read/image_file.h"

namespace yoke {

class SharedMemory;

/// What fills the parts of a sample that no image covers.
constexpr int padding_grey = 114;

/// The size of an image whose longer side is scaled to `side`.
cv::Size fitted_size(const Example& example, int side);

/// A part of an image in RGB. A row and eight bytes past its end can be read too.
struct ImagePatch {
  /// They may be shared; do not write to them.
  cv::Mat pixels;
  cv::Point origin;
  cv::Size whole;
};

/// A split's images, decoded for samples whose longer side is `side`.
class ImageStore {
 public:
  /// For validation, every image is scaled to `side`, and shrinks by averaging. For training, none is
  /// enlarged, since the warp does that, and each also comes at half its size.
  ImageStore(const Split& examples, int side, bool validates);

  const Split& examples() const { return examples_; }
  int side() const { return side_; }
  cv::Size stored_size(int index, bool halved = false) const;
  /// At least `needed`, which is in fractions of the image. If the file can no longer be read, it warns once
  /// and returns no pixels.
  ImagePatch patch(int index, bool halved = false, const cv::Rect2d& needed = {0, 0, 1, 1}) const;

  size_t cache_bytes() const { return offsets_.back(); }
  /// Keeps each image from its first use on, in memory of `cache_bytes()` that other processes with the same
  /// images may be filling too. The pixels are the same either way.
  void cache_in(std::shared_ptr<SharedMemory> memory) { cache_ = std::move(memory); }

 private:
  int sizes() const { return validates_ ? 1 : 2; }
  /// Into `pixels`, which has the size of `part`.
  bool decode(int index, cv::Size whole, cv::Rect part, cv::Mat& pixels) const;

  const Split& examples_;
  int side_;
  bool validates_;
  /// The cache has a byte of state for each size of each image, and then their pixels.
  std::vector<size_t> offsets_;
  std::shared_ptr<SharedMemory> cache_;
  mutable std::vector<uint8_t> is_reported_;
};

}  // namespace yoke
