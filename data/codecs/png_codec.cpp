#include "data/codecs/png_codec.h"

#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"

namespace yoke {
namespace {

struct PngReader {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp /*png*/, const char* message) {
        refuse("the file is cut off or damaged ({})", message);
      },
      [](png_structp /*png*/, const char* /*warning*/) {});
  png_infop info = png_create_info_struct(png);

  PngReader() {
    if (info == nullptr) throw std::bad_alloc();
  }
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
};

struct PngWriter {
  png_structp png = png_create_write_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp /*png*/, const char* message) { throw std::runtime_error(message); },
      [](png_structp /*png*/, const char* /*warning*/) {});
  png_infop info = png_create_info_struct(png);

  PngWriter() {
    if (info == nullptr) throw std::bad_alloc();
  }
  PngWriter(const PngWriter&) = delete;
  ~PngWriter() { png_destroy_write_struct(&png, &info); }
};

void read_png_bytes(png_structp png, png_bytep to, size_t count) {
  require_undamaged(MemoryFile::at(png_get_io_ptr(png)).read(to, count) == count);
}

void write_png_bytes(png_structp png, png_bytep from, size_t count) {
  MemoryFile::at(png_get_io_ptr(png)).write(from, count);
}

}  // namespace

void read_png_bands(std::string_view bytes, bool keeps_depth, const UseBand& use, bool keeps_alpha) {
  const PngReader reader;
  png_structp png = reader.png;
  MemoryFile file{bytes};
  png_set_read_fn(png, &file, read_png_bytes);
  // Text chunks and colour profiles are skipped without being decompressed.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_read_info(png, reader.info);
  png_set_expand(png);
  if (!keeps_alpha) png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  if (!keeps_depth) png_set_strip_16(png);
  if (keeps_depth && std::endian::native == std::endian::little) png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);

  const auto height = static_cast<int>(png_get_image_height(png, reader.info));
  const cv::Mat buffer(passes > 1 ? height : std::min(height, band_rows),
                       static_cast<int>(png_get_image_width(png, reader.info)),
                       CV_MAKETYPE(png_get_bit_depth(png, reader.info) == 16 ? CV_16U : CV_8U,
                                   png_get_channels(png, reader.info)));
  for (int top = 0; top < height; top += buffer.rows) {
    cv::Mat band = buffer.rowRange(0, std::min(buffer.rows, height - top));
    for (int row = 0; row < passes * band.rows; ++row) png_read_row(png, band.ptr(row % band.rows), nullptr);
    for (int first = 0; first < band.rows; first += band_rows)
      use(band.rowRange(first, std::min(first + band_rows, band.rows)), top + first);
  }
  png_read_end(png, nullptr);
}

size_t png_buffer_bytes(const ImageStructure& png) {
  constexpr size_t zlib_bytes = 64 << 10;
  const size_t row_bytes = (png.is_16_bit ? 6 : 3) * png.width;
  // libpng keeps two rows of its own, with room for alpha.
  const size_t rows = 3 + (png.is_interlaced ? png.height : band_rows);
  return rows * row_bytes + zlib_bytes;
}

void encode_png(const cv::Mat& image, MemoryFile& file) {
  const PngWriter writer;
  png_structp png = writer.png;
  png_set_write_fn(png, &file, write_png_bytes, [](png_structp /*png*/) {});
  // These settings favour speed over size.
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
  png_set_compression_level(png, Z_BEST_SPEED);
  png_set_compression_strategy(png, Z_RLE);
  png_set_IHDR(png, writer.info, image.cols, image.rows, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, writer.info);
  png_set_bgr(png);
  for (int y = 0; y < image.rows; ++y) png_write_row(png, image.ptr(y));
  png_write_end(png, nullptr);
}

}  // namespace yoke
