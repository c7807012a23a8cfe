#include "report/crops.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>

#include "report/figure.h"

namespace yoke {

std::string crop_folder_name(const std::string& name) {
  std::string safe = shortened(name, 60);
  std::ranges::replace_if(
      safe, [](unsigned char letter) { return letter == '/' || letter == '\\' || letter < ' '; }, '_');
  return safe.find_first_not_of('.') == std::string::npos ? "_" + safe : safe;
}

cv::Mat crop_of(const cv::Mat& image, const ObjectGeometry& object) {
  const auto margin = [](float side) { return 0.01F * side + 5; };
  if (!object.rotated) {
    const FloatBox box = object.box.as<float>();
    const cv::Point2f both(margin(box.width()), margin(box.height()));
    const cv::Rect area(cv::Point2f(box.left, box.top) - both, cv::Point2f(box.right, box.bottom) + both);
    return image(area & cv::Rect({}, image.size()));
  }
  const RotatedBox& box = *object.rotated;
  const auto side = [&](double length) {
    const double shown = std::fmin(length, std::hypot(image.cols, image.rows));
    return cvRound(shown + 2 * margin(static_cast<float>(shown)));
  };
  const cv::Size size(side(box.width), side(box.height));
  const cv::Matx22d turn(std::cos(box.angle), -std::sin(box.angle), std::sin(box.angle), std::cos(box.angle));
  // OpenCV's coordinates are those of the pixels' centres.
  const cv::Vec2d origin =
      cv::Vec2d(box.x - 0.5, box.y - 0.5) - turn * cv::Vec2d(size.width - 1, size.height - 1) / 2;
  const cv::Matx23d to_image(turn(0, 0), turn(0, 1), origin[0], turn(1, 0), turn(1, 1), origin[1]);
  cv::Mat crop;
  cv::warpAffine(image, crop, to_image, size, cv::INTER_LINEAR | cv::WARP_INVERSE_MAP);
  return crop;
}

}  // namespace yoke
