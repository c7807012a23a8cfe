// The pixels of tiles.
//
//   const std::vector<Tile> tiles = tiles_of(image.cols, image.rows, 640);
//   const ImagePyramid pyramid(image, tiles);
//   cv::Mat input(640, 640, image.type());
//   pyramid.render(tiles[7], ChannelOrder::bgr, input);
#pragma once

#include <opencv2/core/mat.hpp>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "data/letterbox.h"
#include "data/tile.h"

namespace yoke {

/// An image at every level of its tiles. It shares the image's pixels.
class ImagePyramid {
 public:
  ImagePyramid(const cv::Mat& image, std::span<const Tile> tiles);

  /// About the most that an image of so many bytes takes with its other levels, if it is several tiles long.
  static size_t with_levels(size_t bytes) { return bytes + bytes / 12; }

  /// Fills `input`, which is a square of any size, as `Letterbox::render` does.
  void render(const Tile& tile, ChannelOrder order, cv::Mat& input) const;
  int type() const { return levels_[0].type(); }

 private:
  std::vector<cv::Mat> levels_;
};

/// Cuts the tiles of a split from their images. Threads may share it.
class TileCutter {
 public:
  /// Decodes the tile's image in RGB. It may leave undefined what lies outside `needed`, which is in
  /// fractions of the image.
  using Decode = std::function<cv::Mat(const cv::Rect2d& needed)>;

  /// Decodes an image once, and holds it until each of its tiles has been cut `uses` times. With no uses,
  /// nothing is held.
  cv::Mat cut(const Tile& tile, int uses, const Decode& decode);

 private:
  struct Held {
    std::mutex decoding;
    std::optional<ImagePyramid> pyramid;
    int64_t cuts = 0;
  };

  std::shared_ptr<Held> take(const Tile& tile, int uses);

  std::mutex mutex_;
  std::map<int, std::shared_ptr<Held>> held_;
};

}  // namespace yoke
