#include "report/caption_places.h"

#include <algorithm>

namespace yoke {
namespace {

/// The parts of an object, and of the whole image, that captions may hide.
constexpr float most_of_an_object = 0.2F, most_of_the_image = 0.15F;

}  // namespace

CaptionPlaces::CaptionPlaces(cv::Size2f image, std::vector<cv::Rect2f> objects)
    : image_(image), objects_(std::move(objects)) {}

bool CaptionPlaces::is_free(const cv::Rect2f& place) const {
  const auto overlaps = [&](const cv::Rect2f& other) { return !(place & other).empty(); };
  const auto is_buried = [&](const cv::Rect2f& object) {
    return (place & object).area() > most_of_an_object * object.area();
  };
  return std::ranges::none_of(taken_, overlaps) && std::ranges::none_of(objects_, is_buried);
}

std::optional<cv::Point2f> CaptionPlaces::take(const cv::Rect2f& object, cv::Size2f caption) {
  if (!taken_.empty() && taken_area_ + caption.area() > most_of_the_image * image_.area())
    return std::nullopt;
  const float above = object.y - caption.height;
  const float below = object.br().y;
  // Above, inside the top, and below; each flush with the left side, and then with the right.
  for (const float y : {above, object.y, below}) {
    for (const float x : {object.x, object.br().x - caption.width}) {
      const cv::Rect2f place({std::max(0.0F, std::min(x, image_.width - caption.width)), y}, caption);
      if (y < 0 || y + caption.height > image_.height || !is_free(place)) continue;
      taken_.push_back(place);
      taken_area_ += caption.area();
      return place.tl();
    }
  }
  return std::nullopt;
}

}  // namespace yoke
