#include "data/images.h"

#include <hwy/targets.h>
#include <opencv2/imgproc.hpp>

#include "data/augment/pixel_rows.h"
#include "data/codecs/encoding.h"
#include "data/shared_memory.h"
#include "engine/random.h"
#include "tests/data/test_images.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("a part of an image has the pixels that the cache holds") {
  const Scratch scratch;
  Split examples;
  for (const cv::Size size : {cv::Size(97, 61), cv::Size(384, 256), cv::Size(150, 301), cv::Size(300, 1)}) {
    const std::string name = fmt::format("{}.jpg", examples.size());
    examples.push_back(
        {scratch.write(name, encode_image(name, noise_image(size))), size.width, size.height, {}});
  }
  const ImageStore direct(examples, 128, false);
  ImageStore cached(examples, 128, false);
  const std::shared_ptr<SharedMemory> memory = SharedMemory::on_disk(cached.cache_bytes(), scratch / "cache");
  cached.cache_in(memory);
  Random random(0, "parts");
  for (int round = 0; round < 600; ++round) {
    const int index = round / 2 % static_cast<int>(examples.size());
    const cv::Rect2d needed(cv::Point2d(random.uniform(), random.uniform()),
                            cv::Point2d(random.uniform(), random.uniform()));
    const ImagePatch part = direct.patch(index, round % 2 == 1, needed);
    const cv::Mat whole = cached.patch(index, round % 2 == 1, needed).pixels;
    CHECK(largest_difference(part.pixels, whole(cv::Rect(part.origin, part.pixels.size()))) == 0);
  }

  // Another user of the same memory no longer needs the files, and nothing is left on the disk.
  ImageStore other(examples, 128, false);
  other.cache_in(SharedMemory::open(memory->address()));
  fs::remove(examples[0].image);
  CHECK(largest_difference(other.patch(0).pixels, cached.patch(0).pixels) == 0);
  CHECK(fs::is_empty(scratch / "cache"));
  CHECK(SharedMemory::open(memory->address() + "0") == nullptr);
}

/// Makes an RGB image from rows that `fill` writes.
cv::Mat from_rows(cv::Size size, const std::function<void(int y, uint32_t* row)>& fill) {
  cv::Mat image(size, CV_8UC3);
  std::vector<uint32_t> row(size.width + row_slack);
  for (int y = 0; y < size.height; ++y) {
    fill(y, row.data());
    pack_row(row.data(), size.width, image.ptr(y));
  }
  return image;
}

TEST_CASE("the row kernels agree with OpenCV on every instruction set") {
  const cv::Mat image = noise_image({150, 42}).rowRange(0, 40);
  const RowSource source{image.data, static_cast<int>(image.step), 0, 0, image.cols - 1, image.rows - 1};
  const auto copy_row = [&](int y, uint32_t* row) {
    sample_row(source, {{0, static_cast<float>(y), 1}, {1, 0, 0}}, 0, image.cols, row);
  };
  cv::Mat larger;
  cv::resize(image, larger, {}, 2, 2, cv::INTER_LINEAR_EXACT);
  const ColourGains gains{1.25F, 0.75F, 1.125F};
  cv::Mat_<cv::Vec3b> shifted;
  cv::cvtColor(image, shifted, cv::COLOR_RGB2HSV);
  for (cv::Vec3b& pixel : shifted)
    pixel = cv::Vec3i(pixel[0] * 5 / 4 % 180, pixel[1] * 3 / 4, pixel[2] * 9 / 8);
  // OpenCV's way back from bytes rounds down, so this goes through floats.
  cv::Mat exact;
  cv::multiply(shifted, cv::Scalar(2, 1.0 / 255, 1), exact, 1, CV_32F);
  cv::cvtColor(exact, exact, cv::COLOR_HSV2RGB);
  exact.convertTo(shifted, CV_8U);

  const auto supported = hwy::SupportedTargets();
  for (auto targets = supported; targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    CHECK(largest_difference(from_rows(image.size(), copy_row), image) == 0);
    const auto enlarge = [&](int y, uint32_t* row) {
      const RowPath path{{-0.5F, static_cast<float>(y) - 0.5F, 2}, {1, 0, 0}};
      sample_row(source, path, 131, larger.cols, row);
      sample_row(source, path, 0, 131, row);
    };
    CHECK(largest_difference(from_rows(larger.size(), enlarge), larger) <= 1);
    const auto shift = [&](int y, uint32_t* row) {
      copy_row(y, row);
      shift_colours(row, image.cols, gains);
    };
    // A hue that lies between two steps may round either way.
    CHECK(cv::norm(from_rows(image.size(), shift), shifted, cv::NORM_L1) / (3.0 * image.total()) < 0.1);
    const std::vector<uint32_t> white(image.cols + row_slack, 0xFFFFFF);
    const auto lighten = [&](int y, uint32_t* row) {
      copy_row(y, row);
      blend_rows(row, white.data(), image.cols, 64);
    };
    CHECK(largest_difference(from_rows(image.size(), lighten), image * 0.75 + cv::Scalar::all(63.75)) <= 1);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace yoke
