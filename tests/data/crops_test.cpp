#include <opencv2/imgproc.hpp>

#include "data/augment/auto_augment.h"
#include "data/augment/image_operations.h"
#include "data/augment/random_crop.h"
#include "data/resampling.h"
#include "engine/random.h"
#include "tests/data/test_images.h"

namespace yoke {
namespace {

/// [pixel of the result, pixel of the source], as Pillow defines its bilinear filter.
cv::Mat triangle_weights(double start, double length, int size, int count) {
  cv::Mat_<double> weights(count, size);
  const double step = length / count;
  for (int pixel = 0; pixel < count; ++pixel) {
    for (int source = 0; source < size; ++source) {
      const double distance = std::abs(source + 0.5 - start - (pixel + 0.5) * step);
      weights(pixel, source) = std::max(0.0, 1 - distance / std::max(step, 1.0));
    }
    weights.row(pixel) /= cv::sum(weights.row(pixel))[0];
  }
  return weights;
}

TEST_CASE("antialiased resizing is a triangle filter, for any region, size and channels") {
  for (int trial = 0; trial < 40; ++trial) {
    Random random(0, "resizing", 0, trial);
    const int channels = std::array{1, 3, 4}.at(trial % 3);
    const cv::Mat image = noise_image({1 + random.below(60), 1 + random.below(60)}, CV_8UC(channels));
    const cv::Rect2d region = random_crop_region(image.size(), 0.05, 1, random);
    cv::Mat result(1 + random.below(30), 1 + random.below(30), image.type());
    resize_antialiased(image, region, result);
    for (int channel = 0; channel < channels; ++channel) {
      cv::Mat source;
      cv::Mat resized;
      cv::extractChannel(image, source, channel);
      cv::extractChannel(result, resized, channel);
      const cv::Mat expected = triangle_weights(region.y, region.height, image.rows, result.rows) *
                               cv::Mat_<double>(source) *
                               triangle_weights(region.x, region.width, image.cols, result.cols).t();
      // Each of the two passes rounds to bytes.
      CHECK(largest_difference(cv::Mat_<double>(resized), expected) < 1.001);
    }
  }
}

TEST_CASE("a centre crop shows the middle of the image, and its box stands for all of it") {
  const cv::Mat image = noise_image({13, 8});
  const Letterbox letterbox = Letterbox::fit(image.size(), {8, 8}, 4, Framing::crop);
  cv::Mat input(letterbox.input_size(), CV_8UC3);
  letterbox.render(image, ChannelOrder::rgb, input);
  // torchvision rounds the margin of 2.5 to an even number.
  CHECK(largest_difference(input, image.colRange(2, 10)) == 0);
  Instances found{{0}, {{0, 0, 8, 8}}};
  letterbox.to_image(found);
  CHECK(found.boxes[0] == BoundingBox{0, 0, 13, 8});
}

TEST_CASE("random crops lie in the image, and span the areas and proportions asked for") {
  Random random(0, "crops");
  std::vector<double> areas;
  for (int trial = 0; trial < 500; ++trial) {
    const cv::Rect2d crop = random_crop_region({100, 100}, 0.5, 1, random);
    REQUIRE((std::min(crop.x, crop.y) >= 0 && std::max(crop.br().x, crop.br().y) <= 100));
    REQUIRE(std::abs(std::log(crop.width / crop.height)) <= std::log(4.0 / 3) + 1e-9);
    areas.push_back(crop.area());
  }
  CHECK(std::ranges::min(areas) == doctest::Approx(5000).epsilon(0.02));
  CHECK(std::ranges::max(areas) > 9300);
  CHECK(random_crop_region({1000, 30}, 0.5, 1, random) == cv::Rect2d(480, 0, 40, 30));
}

TEST_CASE("each operation on an image does what its name says") {
  using enum ImageOperation;
  const auto applied = [](ImageOperation operation, double amount) {
    cv::Mat image;
    cv::cvtColor(cv::Mat_<uint8_t>({1, 4}, {10, 20, 61, 210}), image, cv::COLOR_GRAY2RGB);
    apply_operation(operation, amount, image);
    cv::extractChannel(cv::Mat(image), image, 1);
    return std::vector<int>(image);
  };
  CHECK(applied(translate_x, -1.7) == std::vector{20, 61, 210, 0});
  CHECK(applied(translate_y, 1) == std::vector{0, 0, 0, 0});
  CHECK(applied(rotate, 180) == std::vector{210, 61, 20, 10});
  CHECK(applied(brightness, 2) == std::vector{20, 40, 122, 255});
  CHECK(applied(contrast, 0) == std::vector{75, 75, 75, 75});
  CHECK(applied(posterize, 4) == std::vector{0, 16, 48, 208});
  CHECK(applied(solarize, 61) == std::vector{10, 20, 194, 45});
  CHECK(applied(autocontrast, 0) == std::vector{0, 13, 65, 255});
  CHECK(applied(equalize, 0) == std::vector{0, 85, 170, 255});
  CHECK(applied(invert, 0) == std::vector{245, 235, 194, 45});
  // The filter has 5 in its middle and 1 around that, and the one row is mirrored above and below.
  CHECK(applied(sharpness, 0)[1] == (3 * 10 + 7 * 20 + 3 * 61) / 13);

  cv::Mat_<cv::Vec3b> pixel(1, 1, {200, 0, 0});
  apply_operation(hue, 0.5, pixel);
  CHECK(cv::norm(cv::Vec3d(pixel(0)) - cv::Vec3d(0, 200, 200)) < 5);
  apply_operation(saturation, 0, pixel = cv::Vec3b(200, 0, 0));
  CHECK(pixel(0) == cv::Vec3b::all(60));
}

TEST_CASE("every policy changes most samples in place, in the same way for the same draws") {
  for (size_t policy = 0; policy < auto_augment_names.size(); ++policy) {
    const Augmentation augmentation{.hsv_v = 0.4, .auto_augment = static_cast<AutoAugment>(policy)};
    const cv::Mat original = noise_image({24, 24}) / 2;
    int changed = 0;
    for (int trial = 0; trial < 60; ++trial) {
      // A sample lies in its batch's memory, so a new buffer would lose the result.
      const cv::Mat batch = cv::repeat(original, 2, 1);
      for (const int top : {0, 24}) {
        Random random(0, "policy", policy, trial);
        cv::Mat sample = batch.rowRange(top, top + 24);
        apply_policy(augmentation, random, sample);
        REQUIRE(sample.data == batch.ptr(top));
      }
      REQUIRE(largest_difference(batch.rowRange(0, 24), batch.rowRange(24, 48)) == 0);
      changed += largest_difference(batch.rowRange(0, 24), original) > 0 ? 1 : 0;
    }
    CHECK(changed > 40);
  }
}

}  // namespace
}  // namespace yoke
