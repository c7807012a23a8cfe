#include "data/images.h"

#include <hwy/targets.h>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "data/augment/pixel_rows.h"
#include "data/read/image_facts.h"
#include "data/shared_memory.h"
#include "engine/random.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

cv::Mat noise_image(cv::Size size, int type = CV_8UC3) {
  cv::Mat image(size, type);
  cv::RNG(size.area()).fill(image, cv::RNG::UNIFORM, 0, 256);
  return image;
}

std::string encoded(const std::string& extension, const cv::Mat& image,
                    const std::vector<int>& settings = {}) {
  std::vector<uint8_t> bytes;
  cv::imencode(extension, image, bytes, settings);
  return {bytes.begin(), bytes.end()};
}

double largest_difference(const cv::Mat& a, const cv::Mat& b) {
  REQUIRE(a.size() == b.size());
  return cv::norm(a, b, cv::NORM_INF);
}

TEST_CASE("every format gives OpenCV's pixels, whatever its name, and is refused when cut short") {
  const Scratch scratch;
  const cv::Mat colour = noise_image({37, 22});
  cv::Mat deep;
  colour.convertTo(deep, CV_16U, 257);
  for (const std::string& bytes :
       {encoded(".jpg", colour), encoded(".jpg", colour, {cv::IMWRITE_JPEG_PROGRESSIVE, 1}),
        encoded(".jpg", colour, {cv::IMWRITE_JPEG_RST_INTERVAL, 1}),
        encoded(".jpg", noise_image({37, 22}, CV_8U)), encoded(".png", deep),
        encoded(".png", noise_image({37, 22}, CV_8UC4)), encoded(".bmp", colour), encoded(".tif", colour),
        encoded(".webp", colour)}) {
    const fs::path path = scratch.write("a.jpg", bytes);
    CHECK(largest_difference(read_image(path), cv::imread(path)) == 0);
    CHECK((inspect_image(path).width == 37 && inspect_image(path).height == 22));
    check_refused([&] { inspect_image(scratch.write("cut.jpg", bytes.substr(0, bytes.size() * 4 / 5))); },
                  {"cut.jpg"});
  }
}

TEST_CASE("damage is told from harmless oddities") {
  const Scratch scratch;
  const std::string jpeg = encoded(".jpg", noise_image({64, 48}));
  const cv::Mat whole = read_image(scratch.write("a.jpg", jpeg));
  for (const std::string& bytes :
       {jpeg + "trailing", jpeg + std::string(99, '\0'), jpeg.substr(0, jpeg.size() - 2)}) {
    CHECK(inspect_image(scratch.write("a.jpg", bytes)).width == 64);
    CHECK(largest_difference(read_image(scratch / "a.jpg"), whole) == 0);
  }
  const size_t half = jpeg.size() / 2;
  std::string png = encoded(".png", noise_image({64, 48}));
  for (const std::string& bytes : {std::string(), jpeg.substr(0, half) + std::string(half, '\0'),
                                   std::string(jpeg).replace(half, 2, "\xFF\x77"),
                                   std::string(jpeg).replace(jpeg.find("\xFF\xC0") + 5, 4, 4, '\x70'),
                                   std::string(png).replace(500, 4, "oops"),
                                   std::string(png).replace(16, 8, std::string("\0\0\x70\0\0\0\x70\0", 8))}) {
    check_refused([&] { inspect_image(scratch.write("bad.jpg", bytes)); }, {"bad.jpg"});
  }
}

TEST_CASE("damage within a JPEG's data is found, and padding is not damage") {
  const Scratch scratch;
  cv::Mat smooth;
  cv::resize(noise_image({8, 6}), smooth, {128, 96});
  const std::string jpeg = encoded(".jpg", smooth);
  const size_t end = jpeg.size() - 2;
  check_refused([&] { inspect_image(scratch.write("bad.jpg", std::string(jpeg).erase(end - 900, 500))); },
                {"bad.jpg", "damaged"});
  CHECK(inspect_image(scratch.write("a.jpg", std::string(jpeg).insert(end, jpeg.substr(end - 900, 500))))
            .has_leftovers);
  for (const std::string& padding : {std::string("abc"), std::string(500, '\0')})
    CHECK(!inspect_image(scratch.write("a.jpg", std::string(jpeg).insert(end, padding))).has_leftovers);
}

TEST_CASE("16-bit images are scaled from their range, in any format") {
  const Scratch scratch;
  cv::Mat grey = noise_image({40, 70}, CV_8U);
  grey(cv::Rect(0, 0, 4, 4)) = 0;
  grey(cv::Rect(20, 50, 4, 4)) = 255;
  cv::Mat deep;
  grey.convertTo(deep, CV_16U, 4, 30000);
  cv::Mat expected;
  cv::cvtColor(grey, expected, cv::COLOR_GRAY2BGR);
  for (const char* extension : {".png", ".tif", ".pgm"}) {
    const fs::path path = scratch.write("a.png", encoded(extension, deep));
    const ImageFacts facts = inspect_image(path);
    CHECK((facts.is_deep && facts.values == PixelRange{30000, 31020}));
    CHECK(largest_difference(read_image(path, facts.values), expected) == 0);
    CHECK(largest_difference(read_image(path), cv::imread(path)) == 0);
  }
}

TEST_CASE("a large PNG shrinks while it is decoded") {
  const Scratch scratch;
  cv::Mat image;
  cv::resize(noise_image({5, 4}), image, {3600, 2404});
  const fs::path path = scratch.write("a.png", encoded(".png", image));
  const cv::Mat small = read_image_part(path, {}, image.size(), {800, 500}, {0, 0, 1, 1});
  cv::resize(image, image, {900, 601}, 0, 0, cv::INTER_AREA);
  cv::cvtColor(image, image, cv::COLOR_BGR2RGB);
  CHECK(largest_difference(small, image) == 0);
  CHECK(decoding_bytes(inspect_image(path), {800, 500}) < file_size(path) + (4 << 20));
}

TEST_CASE("each EXIF orientation turns an image as OpenCV does") {
  const Scratch scratch;
  const std::string jpeg = encoded(".jpg", noise_image({24, 16}));
  for (char orientation = 1; orientation <= 8; ++orientation) {
    std::string big(
        "\xFF\xE1\0\x22"
        "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0\0",
        36);
    std::string little(
        "\xFF\xE1\0\x22"
        "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0?\0\0\0\0\0\0\0",
        36);
    for (std::string* exif : {&big, &little}) {
      exif->at(exif->find('?')) = orientation;
      const fs::path path = scratch.write("a.jpg", std::string(jpeg).insert(2, *exif));
      CHECK(largest_difference(read_image(path), cv::imread(path)) == 0);
      CHECK(inspect_image(path).width == (orientation > 4 ? 16 : 24));
      // The centre of the stored pixel (5, 3) lands on the same colour.
      const cv::Mat shown = read_image(path);
      const LabelFrame frame{{24, 16}, orientation};
      const LabelFrame::Point point = frame.to_shown(LabelFrame::Point{5.5F / 24, 3.5F / 16});
      CHECK(shown.at<cv::Vec3b>(cvFloor(point[1] * shown.rows), cvFloor(point[0] * shown.cols)) ==
            cv::imread(path, cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION).at<cv::Vec3b>(3, 5));
      CHECK(frame.from_shown(point)[0] == doctest::Approx(5.5 / 24));
    }
  }
}

TEST_CASE("a part of an image has the pixels that the cache holds") {
  const Scratch scratch;
  Split examples;
  for (const cv::Size size : {cv::Size(97, 61), cv::Size(384, 256), cv::Size(150, 301), cv::Size(300, 1)}) {
    for (const int setting :
         {cv::IMWRITE_JPEG_OPTIMIZE, cv::IMWRITE_JPEG_PROGRESSIVE, cv::IMWRITE_JPEG_RST_INTERVAL}) {
      const std::string bytes = encoded(".jpg", noise_image(size), {setting, 1});
      examples.push_back(
          {scratch.write(fmt::format("{}.jpg", examples.size()), bytes), size.width, size.height, {}});
    }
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
