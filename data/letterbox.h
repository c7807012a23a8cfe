// Puts an image in the middle of a network's input, and maps objects between the two.
//
//   const Letterbox letterbox = Letterbox::fit(photo.size(), {640, 640}, 32);
//   cv::Mat input(letterbox.input_size(), CV_8UC3);
//   letterbox.render(photo, ChannelOrder::bgr, input);
//   Instances found = run_network(input);
//   letterbox.to_image(found);
#pragma once

#include <opencv2/core/mat.hpp>

#include "data/framing.h"
#include "data/instances.h"

namespace yoke {

/// The colour of the parts of an input that no image covers.
constexpr int padding_grey = 114;

enum class ChannelOrder { rgb, bgr };

/// A rectangle of `size` in the middle of `frame`.
cv::Rect centred(cv::Size size, cv::Size frame);

class Letterbox {
 public:
  Letterbox() = default;
  /// For an image of `image` pixels that is resized to `scaled`, within an input of `input` pixels.
  Letterbox(cv::Size image, cv::Size scaled, cv::Size input);
  /// Scales the image to the largest size within `limit`, and pads each side to a multiple of `size_step`, or
  /// to the limit if that comes first. With `Framing::crop`, the input is all of `limit`, and shows the
  /// image's centre. Coordinates are then mapped as if it showed the whole image, since that is what its
  /// class is said of.
  static Letterbox fit(cv::Size image, cv::Size limit, int size_step, Framing framing = Framing::letterbox);
  /// The size that an image may shrink to while it is decoded, and still give nearly the same crop.
  static cv::Size least_size_for_crop(cv::Size input);

  /// The same, but its `to_image` leaves the predictions whole where they reach past the image.
  Letterbox unclipped() const;

  cv::Size image_size() const { return image_; }
  cv::Size input_size() const { return input_; }

  /// Fills `input`, in RGB. `pixels` is the image at any size. It may also be grey, or have alpha, which is
  /// dropped. If it is a stack, `input` is one too, and `order` plays no part.
  void render(const cv::Mat& pixels, ChannelOrder order, cv::Mat& input) const;
  /// From fractions of the image to fractions of the input.
  void to_input(Instances& labels) const;
  /// From the input's pixels to the image's. What lies in the padding is cut off.
  void to_image(Instances& predictions) const;

 private:
  /// Along one axis: the image starts at `start`, and `input_length` pixels show `image_length` of its own.
  struct Axis {
    float start = 0, input_length = 1, image_length = 1;

    float to_image(double at) const { return (static_cast<float>(at) - start) / input_length * image_length; }
  };

  cv::Size image_, input_;
  /// Where the image lies in the input.
  cv::Rect place_;
  /// If not empty, the only part of the image that is shown, in fractions of it.
  cv::Rect2d crop_;
  Axis x_, y_;
  bool clips_ = true;
};

}  // namespace yoke
