#include "data/codecs/encoding.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "data/codecs/jpeg_codec.h"
#include "data/codecs/png_codec.h"
#include "data/codecs/whole_images.h"
#include "engine/error.h"

namespace yoke {
namespace {

ImageFormat format_named_by(const fs::path& name) {
  using enum ImageFormat;
  static const std::map<std::string, ImageFormat> formats{
      {".jpg", jpeg}, {".jpeg", jpeg}, {".jpe", jpeg},  {".png", png},      {".bmp", bmp}, {".dib", bmp},
      {".tif", tiff}, {".tiff", tiff}, {".webp", webp}, {".jp2", jpeg2000}, {".ppm", pnm}, {".pnm", pnm}};
  std::string extension = name.extension();
  std::ranges::transform(extension, extension.begin(), [](uint8_t letter) { return std::tolower(letter); });
  const auto found = formats.find(extension);
  return found == formats.end() ? unknown : found->second;
}

void encode_as(ImageFormat format, const cv::Mat& image, int jpeg_quality, MemoryFile& file) {
  ensure(image.type() == CV_8UC3 && !image.empty(), "it is not an 8-bit colour image");
  using enum ImageFormat;
  if (format == jpeg) encode_jpeg(image, jpeg_quality, file);
  if (format == png) encode_png(image, file);
  if (format == bmp) encode_bmp(image, file);
  if (format == tiff) encode_tiff(image, file);
  if (format == webp) encode_webp(image, file);
  if (format == jpeg2000) encode_jpeg2000(image, file);
  if (format == pnm) encode_pnm(image, file);
}

}  // namespace

bool can_encode_image(const fs::path& name) {
  return format_named_by(name) != ImageFormat::unknown;
}

std::string encode_image(const fs::path& name, const cv::Mat& image, int jpeg_quality) {
  require(can_encode_image(name), "{}: a picture's name must end in .png or .jpg", name.string());
  MemoryFile file;
  // Growing the buffer would briefly hold it twice. Reserved pages that are never written cost nothing.
  file.written.reserve(image.total() * 4 + 4096);
  try {
    encode_as(format_named_by(name), image, jpeg_quality, file);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot encode {}: {}", name.string(), error.what()));
  }
  return std::move(file.written);
}

bool is_written_in_pieces(const fs::path& name, cv::Size size) {
  constexpr int64_t most_pixels_in_memory = 1 << 22;
  return format_named_by(name) == ImageFormat::tiff &&
         int64_t{size.width} * size.height > most_pixels_in_memory;
}

void write_large_image(const fs::path& path, const cv::Mat& image) {
  ensure(image.type() == CV_8UC3, "cannot write {}: it is not an 8-bit colour image", path.string());
  try {
    encode_tiff_file(image, path.c_str());
  } catch (const std::runtime_error&) {
    throw std::runtime_error(
        fmt::format("cannot write a picture in {}; the disk may be full", path.parent_path().string()));
  }
}

}  // namespace yoke
