#pragma once

#include <opencv2/core/mat.hpp>

#include <atomic>
#include <memory>
#include <stdexcept>
#include <vector>

#include "data/dataset.h"
#include "data/letterbox.h"
#include "data/read/image_file.h"

namespace yoke {

class SharedMemory;
class TileCutter;

/// Of the whole image, even if the example is a tile of it.
cv::Size image_size_of(const Example& example);
/// The size of an image whose longer side is scaled to `side`.
cv::Size fitted_size(const Example& example, int side, Framing framing = Framing::letterbox);

/// A rectangle of an image, in RGB or as a stack. A row and eight bytes past its end may be read too, as
/// `sample_row` does.
struct ImagePatch {
  /// They may lie in the cache, so do not write to them.
  cv::Mat pixels;
  /// Where the rectangle starts in the image, and the size of the whole image.
  cv::Point origin;
  cv::Size whole;
};

/// One image that was there at the scan can no longer be read. Whoever catches this leaves the image out.
struct ImageLost : std::runtime_error {
  int example;

  ImageLost(int index, const std::string& message) : std::runtime_error(message), example(index) {}
};

/// Too many images have been lost to go on without them.
struct DatasetLost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A split's images, decoded for samples whose longer side is `side`.
class ImageStore {
 public:
  /// For validation, every image is scaled to `side`, and shrinks by averaging. For training, none is
  /// enlarged, since the warp does that, and each also comes at half its size.
  ///
  /// With `Framing::crop`, validation stores only the centre crop, and training has no halves.
  ImageStore(const Split& examples, int side, bool validates, Framing framing = Framing::letterbox);

  const Split& examples() const { return examples_; }
  int side() const { return side_; }
  Framing framing() const { return framing_; }
  cv::Size stored_size(int index, bool halved = false) const;
  /// Where the image lies in an input of this size, if the store is for validation.
  Letterbox letterbox(int index, cv::Size input) const;
  /// Returns at least the rectangle `needed`, which is in fractions of the image. If the file can no longer
  /// be read, it warns once and throws ImageLost from then on, or DatasetLost.
  ImagePatch patch(int index, bool halved = false, const cv::Rect2d& needed = {0, 0, 1, 1}) const;
  bool is_lost(int index) const { return std::atomic_ref(is_lost_[first_of_image(index)]) != 0; }
  /// Throws DatasetLost if `count` lost images are too many. `image` is one of them, for the message.
  void require_few_lost(size_t count, const fs::path& image) const;

  /// The most bytes that `workers` threads hold at once while they decode, beside the patches that they
  /// return. `other_work` is what a thread may hold instead, between two images.
  size_t decoding_bytes(int workers, size_t other_work = 0) const;
  /// Whether it holds tiles that are drawn at random, so that without a cache each would decode its image.
  bool needs_cache() const { return tile_cutter_ && !validates_ && images_ < examples_.size(); }
  size_t cache_bytes() const { return offsets_.back(); }
  /// Keeps each image from its first use on, in memory of `cache_bytes()` that other processes with the same
  /// images may be filling too. The pixels are the same either way.
  void cache_in(std::shared_ptr<SharedMemory> memory) { cache_ = std::move(memory); }

 private:
  int sizes() const { return validates_ || framing_ == Framing::crop ? 1 : 2; }
  /// The size that an image may shrink to while it is decoded; empty if it may not.
  cv::Size least_size(const Example& example, cv::Size whole) const;
  /// The first of the examples that are tiles of the same image, or else the example itself.
  int first_of_image(int index) const {
    return examples_[index].tile ? index - examples_[index].tile->number : index;
  }
  /// As `read_image_part`, or the example's tile.
  cv::Mat read(const Example& example, cv::Size whole, const cv::Rect2d& needed) const;
  /// Returns once the cache has every tile of the example's image.
  void cache_tiles(int index) const;
  cv::Mat cache_entry(size_t entry) const;
  /// Into `pixels`, which has the size of `part`.
  void decode(int index, cv::Size whole, cv::Rect part, cv::Mat& pixels) const;

  const Split& examples_;
  int side_;
  bool validates_;
  Framing framing_;
  /// The cache has a byte of state for each size of each image, and then their pixels.
  std::vector<size_t> offsets_;
  std::shared_ptr<SharedMemory> cache_;
  /// Null unless the examples are tiles.
  std::shared_ptr<TileCutter> tile_cutter_;
  /// How many images the examples are from.
  size_t images_ = 0;
  mutable std::vector<uint8_t> is_lost_;
  mutable size_t lost_ = 0;
};

}  // namespace yoke
