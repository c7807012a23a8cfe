#include "data/read/png_decoder.h"

#include <png.h>

#include <algorithm>
#include <bit>
#include <cstring>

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

void take_bytes(png_structp png, png_bytep to, size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  require(count <= rest.size(), "the file is cut off or damaged");
  std::memcpy(to, rest.data(), count);
  rest.remove_prefix(count);
}

}  // namespace

void read_png_bands(std::string_view bytes, bool keeps_depth, const UseBand& use) {
  const PngReader reader;
  png_structp png = reader.png;
  png_set_read_fn(png, &bytes, take_bytes);
  // Notes and colour profiles are not even inflated.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_read_info(png, reader.info);
  png_set_expand(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  if (!keeps_depth) png_set_strip_16(png);
  if (keeps_depth && std::endian::native == std::endian::little) png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);

  const auto height = static_cast<int>(png_get_image_height(png, reader.info));
  const cv::Mat buffer(passes > 1 ? height : std::min(height, band_rows),
                       static_cast<int>(png_get_image_width(png, reader.info)),
                       png_get_bit_depth(png, reader.info) == 16 ? CV_16UC3 : CV_8UC3);
  for (int top = 0; top < height; top += buffer.rows) {
    cv::Mat band = buffer.rowRange(0, std::min(buffer.rows, height - top));
    for (int row = 0; row < passes * band.rows; ++row) png_read_row(png, band.ptr(row % band.rows), nullptr);
    for (int first = 0; first < band.rows; first += band_rows)
      use(band.rowRange(first, std::min(first + band_rows, band.rows)), top + first);
  }
  png_read_end(png, nullptr);
}

}  // namespace yoke
