#include "data/tile_pixels.h"

#include <opencv2/imgproc.hpp>

#include "data/stacks.h"

namespace yoke {
namespace {

/// The part of its level that a tile shows.
cv::Rect shown_part(const Tile& tile) {
  return cv::Rect(tile.left, tile.top, tile.size, tile.size) &
         cv::Rect(0, 0, tile.level_width, tile.level_height);
}

}  // namespace

ImagePyramid::ImagePyramid(const cv::Mat& image, std::span<const Tile> tiles) : levels_{image} {
  for (const Tile& tile : tiles) {
    if (tile.level < std::ssize(levels_)) continue;
    cv::Mat smaller;
    resize_channels(levels_.back(), smaller, {tile.level_width, tile.level_height}, cv::INTER_AREA);
    levels_.push_back(smaller);
  }
}

void ImagePyramid::render(const Tile& tile, ChannelOrder order, cv::Mat& input) const {
  const cv::Rect part = shown_part(tile);
  const auto scaled = [&](int side) { return std::max(1, cvRound(1.0 * side * input.cols / tile.size)); };
  Letterbox(part.size(), {scaled(part.width), scaled(part.height)}, input.size())
      .render(levels_.at(tile.level)(part), order, input);
}

std::shared_ptr<TileCutter::Held> TileCutter::take(const Tile& tile, int uses) {
  if (uses == 0) return std::make_shared<Held>();
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Held>& entry = held_[tile.example];
  if (!entry) entry = std::make_shared<Held>();
  std::shared_ptr<Held> held = entry;
  if (++held->cuts == int64_t{uses} * tile.count) held_.erase(tile.example);
  return held;
}

cv::Mat TileCutter::cut(const Tile& tile, int uses, const Decode& decode) {
  const std::shared_ptr<Held> held = take(tile, uses);
  if (const std::scoped_lock lock(held->decoding); !held->pyramid) {
    if (uses == 0 && tile.level == 0) {
      const cv::Rect2d part = shown_part(tile);
      held->pyramid.emplace(decode({part.x / tile.image_width, part.y / tile.image_height,
                                    part.width / tile.image_width, part.height / tile.image_height}),
                            std::span(&tile, 1));
    } else {
      held->pyramid.emplace(decode({0, 0, 1, 1}), tiles_of(tile.image_width, tile.image_height, tile.size));
    }
  }
  cv::Mat pixels(tile.size, tile.size, held->pyramid->type());
  held->pyramid->render(tile, ChannelOrder::rgb, pixels);
  return pixels;
}

}  // namespace yoke
