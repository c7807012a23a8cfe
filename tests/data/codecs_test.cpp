// Reading and writing image files, compared with OpenCV's codecs.

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <tiffio.h>

#include "data/codecs/encoding.h"
#include "data/read/image_file.h"
#include "data/read/label_frame.h"
#include "tests/data/test_images.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

using namespace std::string_literals;

std::string encoded(const std::string& extension, const cv::Mat& image,
                    const std::vector<int>& settings = {}) {
  std::vector<uint8_t> bytes;
  cv::imencode(extension, image, bytes, settings);
  return {bytes.begin(), bytes.end()};
}

TEST_CASE("every format gives OpenCV's pixels, whatever its name, and is refused when cut short") {
  const Scratch scratch;
  const cv::Mat colour = noise_image({37, 34});
  const cv::Mat grey = noise_image(colour.size(), CV_8U);
  const cv::Mat alpha = noise_image(colour.size(), CV_8UC4);
  const cv::Mat deep = noise_image(colour.size(), CV_16UC3);
  const std::vector<int> text{cv::IMWRITE_PXM_BINARY, 0};
  for (const std::string& bytes : {encoded(".jpg", colour),
                                   encoded(".jpg", colour, {cv::IMWRITE_JPEG_PROGRESSIVE, 1}),
                                   encoded(".jpg", colour, {cv::IMWRITE_JPEG_RST_INTERVAL, 1}),
                                   encoded(".jpg", grey),
                                   encoded(".png", deep),
                                   encoded(".png", alpha),
                                   encoded(".bmp", colour),
                                   encoded(".tif", colour),
                                   encoded(".webp", colour),
                                   encoded(".webp", colour, {cv::IMWRITE_WEBP_QUALITY, 70}),
                                   encoded(".webp", alpha),
                                   encoded(".bmp", grey),
                                   encoded(".bmp", alpha),
                                   encoded(".tif", grey),
                                   encoded(".tif", alpha),
                                   encoded(".tif", deep),
                                   encoded(".jp2", colour),
                                   encoded(".jp2", grey),
                                   encoded(".jp2", deep),
                                   encoded(".ppm", colour),
                                   encoded(".ppm", deep),
                                   encoded(".pgm", grey),
                                   encoded(".pbm", grey > 128),
                                   encoded(".ppm", colour, text),
                                   encoded(".ppm", deep, text),
                                   encoded(".pbm", grey > 128, text)}) {
    const fs::path path = scratch.write("a.jpg", bytes);
    CHECK(largest_difference(read_image(path), cv::imread(path)) == 0);
    CHECK((inspect_image(path).width == 37 && inspect_image(path).height == 34));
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

TEST_CASE("a progressive JPEG may lack its end marker, but not its last scan") {
  const Scratch scratch;
  const std::string jpeg = encoded(".jpg", noise_image({64, 48}), {cv::IMWRITE_JPEG_PROGRESSIVE, 1});
  CHECK(inspect_image(scratch.write("a.jpg", jpeg.substr(0, jpeg.size() - 2))).width == 64);
  check_refused([&] { read_image(scratch.write("cut.jpg", jpeg.substr(0, jpeg.rfind("\xFF\xC4")))); },
                {"cut.jpg", "cut off"});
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
  for (const char* extension : {".png", ".tif", ".pgm", ".jp2"}) {
    const fs::path path =
        scratch.write("a.png", encoded(extension, deep, {cv::IMWRITE_JPEG2000_COMPRESSION_X1000, 1000}));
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

TEST_CASE("a region of a JPEG has the pixels of the whole") {
  const Scratch scratch;
  const cv::Size size(150, 101);
  for (const int setting :
       {cv::IMWRITE_JPEG_OPTIMIZE, cv::IMWRITE_JPEG_PROGRESSIVE, cv::IMWRITE_JPEG_RST_INTERVAL}) {
    const fs::path path = scratch.write("a.jpg", encoded(".jpg", noise_image(size), {setting, 1}));
    const cv::Mat whole = read_image_part(path, {}, size, {}, {0, 0, 1, 1});
    for (int corner = 0; corner < 70; corner += 3) {
      const cv::Rect area(2 * corner, corner, 11, 30);
      const cv::Rect2d needed(area.x / 150.0, area.y / 101.0, area.width / 150.0, area.height / 101.0);
      CHECK(largest_difference(read_image_part(path, {}, size, {}, needed)(area), whole(area)) == 0);
    }
  }
}

struct TiffForm {
  bool is_tiled = false, is_planar = false;
  int orientation = 1;
  const char* mode = "w";
};

/// In blocks of 16 rows. OpenCV writes none of these forms.
void write_tiff(const fs::path& path, const cv::Mat& image, const TiffForm& form) {
  TIFF* tiff = TIFFOpen(path.c_str(), form.mode);
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, image.cols);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, image.rows);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * static_cast<int>(image.elemSize1()));
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, image.channels());
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, image.channels() == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, form.is_planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  TIFFSetField(tiff, TIFFTAG_ORIENTATION, form.orientation);
  TIFFSetField(tiff, form.is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, 16);
  if (form.is_tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
  std::vector<cv::Mat> planes{image};
  if (form.is_planar) cv::split(image, planes);
  const cv::Size size(form.is_tiled ? 16 : image.cols, 16);
  const auto write_block = form.is_tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
  int index = 0;
  for (cv::Mat plane : planes) {
    cv::copyMakeBorder(plane.clone(), plane, 0, 16, 0, 16, cv::BORDER_CONSTANT);
    for (int top = 0; top < image.rows; top += size.height) {
      for (int left = 0; left < image.cols; left += size.width) {
        const cv::Mat block = plane(cv::Rect({left, top}, size)).clone();
        REQUIRE(write_block(tiff, index++, block.data, block.total() * block.elemSize()) > 0);
      }
    }
  }
  TIFFClose(tiff);
}

TEST_CASE("a TIFF file has the same pixels in every layout") {
  const Scratch scratch;
  const fs::path path = scratch / "a.tif";
  for (const int type : {CV_8UC1, CV_8UC3, CV_16UC1, CV_16UC3}) {
    const cv::Mat image = noise_image({37, 70}, type);
    write_tiff(path, image, {});
    const cv::Mat top_bits = cv::imread(path);
    cv::Mat scaled;
    cv::cvtColor(image, scaled, image.channels() == 1 ? cv::COLOR_GRAY2BGR : cv::COLOR_RGB2BGR);
    scaled.convertTo(scaled, CV_8U, image.depth() == CV_8U ? 1 : 255.0 / 65535);
    for (const TiffForm& form :
         {TiffForm{}, {.is_tiled = true}, {.is_planar = true}, {true, true, 1, "wb8"}}) {
      write_tiff(path, image, form);
      CHECK(largest_difference(read_image(path), top_bits) == 0);
      CHECK(largest_difference(read_image(path, PixelRange{0, 65535}), scaled) == 0);
    }
  }
}

TEST_CASE("a TIFF file is turned by its orientation") {
  const Scratch scratch;
  const fs::path path = scratch / "a.tif";
  const cv::Mat image = noise_image({37, 70});
  for (int orientation = 1; orientation <= 8; ++orientation) {
    write_tiff(path, image, {.is_tiled = true, .orientation = orientation});
    const cv::Mat shown = read_image(path);
    CHECK(inspect_image(path).orientation == orientation);
    CHECK(inspect_image(path).width == (orientation > 4 ? 70 : 37));
    const auto point = LabelFrame{{37, 70}, orientation}.to_shown(LabelFrame::Point{5.5F / 37, 3.5F / 70});
    const auto& [red, green, blue] = image.at<cv::Vec3b>(3, 5).val;
    CHECK(shown.at<cv::Vec3b>(cvFloor(point[1] * shown.rows), cvFloor(point[0] * shown.cols)) ==
          cv::Vec3b(blue, green, red));
  }
}

/// Of 6x3 pixels, with 16 colours.
std::string palette_bmp(char bits, char compression, const std::string& rows) {
  std::string bytes = encoded(".bmp", cv::Mat::zeros(3, 6, CV_8U)).substr(0, 54);
  bytes.replace(10, 2, {54 + 64, 0});
  bytes[28] = bits;
  bytes[30] = compression;
  bytes[46] = 16;
  return bytes + std::string(noise_image({64, 1}, CV_8U).ptr<char>(), 64) + rows;
}

TEST_CASE("a BMP file may have a short palette, and runs") {
  const Scratch scratch;
  for (const std::string& bytes : {palette_bmp(4, 0, "\x12\x34\x56\0\x78\x9A\xBC\0\xDE\xF0\x11\0"s),
                                   palette_bmp(8, 1, "\3\1\0\3\2\3\4\0\0\0\0\2\2\0\4\x0F\0\0\6\7\0\1"s),
                                   palette_bmp(4, 2, "\3\x12\0\3\x34\x50\0\0\6\xAB\0\0\6\x77\0\0\0\1"s)}) {
    const fs::path path = scratch.write("a.bmp", bytes);
    CHECK(largest_difference(read_image(path), cv::imread(path)) == 0);
    check_refused([&] { read_image(scratch.write("cut.bmp", bytes.substr(0, bytes.size() - 6))); },
                  {"cut.bmp", "cut off"});
  }
  check_refused([&] { read_image(scratch.write("a.bmp", palette_bmp(8, 1, "\x40\1\0\1"s))); }, {"damaged"});
}

TEST_CASE("a size that a file only claims is refused, and so are other samples and formats") {
  const Scratch scratch;
  const auto check = [&](const std::string& bytes, const std::string& reason) {
    check_refused([&] { inspect_image(scratch.write("bad.png", bytes)); }, {"bad.png", reason});
  };
  const cv::Mat image = noise_image({40, 40});
  const std::string sides_of_65536 = "\0\0\1\0\0\0\1\0"s;
  check(encoded(".bmp", image).replace(18, 8, sides_of_65536), "65536x65536");
  check(encoded(".bmp", image).replace(18, 8, "\0\x70\0\0\0\x70\0\0"s), "cut off");
  check(palette_bmp(8, 1, "\0\1"s).replace(18, 8, "\0\x70\0\0\0\x70\0\0"s), "cut off");
  check("P5 65536 65536 255 ...", "65536x65536");
  check("P2 30000 30000 255 1 2 3", "cut off");
  write_tiff(scratch / "a.tif", image, {.mode = "wl"});
  std::string tiff = read_file(scratch / "a.tif", 1 << 20);
  check(tiff.replace(tiff.rfind("\0\1\3\0\1\0\0\0\x28\0"s), 12, "\0\1\4\0\1\0\0\0\0\0\x20\0"s), "2097152x40");
  check(encoded(".tif", cv::Mat::ones(4, 4, CV_32F)), "8 or 16 bits");
  check("GIF89a and so on", "not a JPEG, PNG");
}

TEST_CASE("each format is written as OpenCV writes it") {
  const cv::Mat image = noise_image({60, 50})(cv::Rect(3, 2, 45, 37));
  const auto decoded = [](std::string bytes) {
    return cv::imdecode(cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, bytes.data()),
                        cv::IMREAD_UNCHANGED);
  };
  for (const char* name : {"a.png", "a.BMP", "a.tif", "a.tiff", "a.webp", "a.ppm"})
    CHECK(largest_difference(decoded(encode_image(name, image)), image) == 0);
  for (const std::string extension : {".jpg", ".jp2"})
    CHECK(largest_difference(decoded(encode_image("a" + extension, image)),
                             decoded(encoded(extension, image))) == 0);
  CHECK(decoded(encode_image("a.jp2", image(cv::Rect(0, 0, 20, 9)))).size() == cv::Size(20, 9));
  CHECK(!can_encode_image("a.pgm"));
  check_refused([&] { encode_image("a.gif", image); }, {"a.gif", ".png or .jpg"});
}

}  // namespace
}  // namespace yoke
