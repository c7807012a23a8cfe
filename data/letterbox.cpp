#include "data/letterbox.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>

#include "data/resampling.h"
#include "data/stacks.h"
#include "engine/portable.h"

namespace yoke {
namespace {

double largest_scale(cv::Size image, cv::Size frame) {
  return std::min(static_cast<double>(frame.width) / image.width,
                  static_cast<double>(frame.height) / image.height);
}

/// In fractions of the image. It rounds as torchvision's Resize and CenterCrop do, one after the other.
cv::Rect2d centre_crop(cv::Size image, cv::Size input) {
  const cv::Size2l own = image;
  const cv::Size2d scaled(std::max<int64_t>(input.width, own.width * input.height / own.height),
                          std::max<int64_t>(input.height, own.height * input.width / own.width));
  return {std::nearbyint((scaled.width - input.width) / 2) / scaled.width,
          std::nearbyint((scaled.height - input.height) / 2) / scaled.height, input.width / scaled.width,
          input.height / scaled.height};
}

}  // namespace

cv::Rect centred(cv::Size size, cv::Size frame) {
  return {cv::Point((frame.width - size.width) / 2, (frame.height - size.height) / 2), size};
}

Letterbox::Letterbox(cv::Size image, cv::Size scaled, cv::Size input)
    : image_(image), input_(input), place_(centred(scaled, input)) {
  const cv::Rect2f place = place_;
  x_ = {place.x, place.width, static_cast<float>(image.width)};
  y_ = {place.y, place.height, static_cast<float>(image.height)};
}

cv::Size Letterbox::least_size_for_crop(cv::Size input) {
  return input * 2;
}

Letterbox Letterbox::fit(cv::Size image, cv::Size limit, int size_step, Framing framing) {
  if (framing == Framing::crop) {
    Letterbox cropped(image, limit, limit);
    cropped.crop_ = centre_crop(image, limit);
    return cropped;
  }
  const double scale = largest_scale(image, limit);
  const cv::Size scaled(std::max(1, cvRound(image.width * scale)),
                        std::max(1, cvRound(image.height * scale)));
  const cv::Size input(std::min(static_cast<int>(round_up(scaled.width, size_step)), limit.width),
                       std::min(static_cast<int>(round_up(scaled.height, size_step)), limit.height));
  Letterbox letterbox(image, scaled, input);
  if (framing == Framing::ultralytics_letterbox) return letterbox;
  // YOLOv5 maps its detections back as if the size and the padding had not been rounded to whole pixels. That
  // is up to half a pixel off, but gives the boxes that its users expect.
  const auto zoom = static_cast<float>(largest_scale(image, input));
  letterbox.x_ = {(input.width - image.width * zoom) / 2, zoom, 1};
  letterbox.y_ = {(input.height - image.height * zoom) / 2, zoom, 1};
  return letterbox;
}

Letterbox Letterbox::unclipped() const {
  Letterbox letterbox = *this;
  letterbox.clips_ = false;
  return letterbox;
}

void Letterbox::render(const cv::Mat& pixels, ChannelOrder order, cv::Mat& input) const {
  fill_channels(input, padding_grey);
  cv::Mat scaled = pixels;
  if (!crop_.empty()) {
    scaled = cv::Mat(place_.size(), pixels.type());
    const cv::Size2d size = pixels.size();
    resize_antialiased(
        pixels,
        {crop_.x * size.width, crop_.y * size.height, crop_.width * size.width, crop_.height * size.height},
        scaled);
  } else if (pixels.size() != place_.size()) {
    cv::resize(pixels, scaled, place_.size());
  }
  cv::Mat inside = input(place_);
  if (is_stack(scaled)) return scaled.copyTo(inside);
  if (scaled.channels() == 1) {
    cv::cvtColor(scaled, inside, cv::COLOR_GRAY2RGB);
  } else if (scaled.channels() == 4) {
    cv::cvtColor(scaled, inside, order == ChannelOrder::bgr ? cv::COLOR_BGRA2RGB : cv::COLOR_RGBA2RGB);
  } else if (order == ChannelOrder::bgr) {
    cv::cvtColor(scaled, inside, cv::COLOR_BGR2RGB);
  } else {
    scaled.copyTo(inside);
  }
}

void Letterbox::to_input(Instances& labels) const {
  labels.transform([&](double x, double y) {
    return Position{place_.x + x * place_.width, place_.y + y * place_.height};
  });
  labels.normalize(input_.width, input_.height);
}

void Letterbox::to_image(Instances& predictions) const {
  predictions.transform([&](double x, double y) { return Position{x_.to_image(x), y_.to_image(y)}; });
  if (clips_) predictions.clip(image_.width, image_.height);
}

}  // namespace yoke
