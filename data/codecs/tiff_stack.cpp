// TIFF files of any number of channels, which may be the samples of a page, several pages, or both.

#include <cstdlib>
#include <cstring>

#include "data/codecs/image_structure.h"
#include "data/codecs/raw_stack.h"
#include "data/codecs/tiff_file.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

constexpr int most_tiff_pages = 1 << 15;

cv::Size2l tiff_page_size(TIFF* tiff) {
  return {tiff_field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH), tiff_field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH)};
}

/// Makes each page the current one in turn, apart from thumbnails, overviews and masks.
template <class Use>
void for_each_tiff_page(TIFF* tiff, const Use& use) {
  require_undamaged(TIFFSetDirectory(tiff, 0) != 0);
  const cv::Size2l size = tiff_page_size(tiff);
  int page = 0;
  do {
    require(++page <= most_tiff_pages, "it has more than {} pages", most_tiff_pages);
    const uint32_t role = tiff_field<uint32_t>(tiff, TIFFTAG_SUBFILETYPE);
    if (page == 1 || ((role & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0 && tiff_page_size(tiff) == size))
      use();
  } while (TIFFReadDirectory(tiff) != 0);
}

/// Of the current page. libtiff can turn JPEG's YCbCr back into the RGB that was saved.
TiffLayout layout_as_saved(TIFF* tiff) {
  const bool is_converted = tiff_field<uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
                            tiff_field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR;
  if (is_converted) TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  TiffLayout layout(tiff);
  if (is_converted) layout.photometric = PHOTOMETRIC_RGB;
  return layout;
}

/// Whether the page is one that viewers show as grey or in colour, perhaps with alpha.
bool is_tiff_picture(TIFF* tiff, const TiffLayout& page) {
  if (page.bits > 16 || page.sample_format == SAMPLEFORMAT_IEEEFP || page.samples > 4) return false;
  if (page.photometric > PHOTOMETRIC_MINISBLACK || page.samples == 1) return true;
  uint16_t count = 0;
  const uint16_t* extras = nullptr;
  TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
  return page.samples == 2 && count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
}

/// GDAL's tag holds the value as text. How it is fetched depends on whether this libtiff knows the tag.
std::optional<double> tiff_missing_value(TIFF* tiff, const TiffLayout& page) {
  const TIFFField* field = TIFFFindField(tiff, TIFFTAG_GDAL_NODATA, TIFF_ASCII);
  if (field == nullptr) return std::nullopt;
  uint32_t length = 0;
  const char* text = nullptr;
  const bool has_length = TIFFFieldPassCount(field) != 0;
  const int is_there = has_length ? TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &length, &text)
                                  : TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &text);
  if (is_there == 0 || text == nullptr) return std::nullopt;
  const std::string number = has_length ? std::string(text, length) : text;
  char* end = nullptr;
  const double value = std::strtod(number.c_str(), &end);
  if (end == number.c_str()) return std::nullopt;
  const bool is_float = page.sample_format == SAMPLEFORMAT_IEEEFP && page.bits == 32;
  return is_float && std::abs(value) < FLT_MAX ? static_cast<float>(value) : value;
}

/// The result points nowhere yet.
RawChannel tiff_sample_type(TIFF* tiff, const TiffLayout& page) {
  using enum RawChannel::Kind;
  require(
      page.photometric <= PHOTOMETRIC_RGB || page.photometric == PHOTOMETRIC_SEPARATED,
      "one of its pages has a palette or a colour space such as YCbCr; save its channels as plain samples");
  const bool is_whole = page.bits == 16 || page.bits == 32 || page.bits == 64;
  RawChannel type{.bits = page.bits, .missing = tiff_missing_value(tiff, page)};
  if (page.sample_format == SAMPLEFORMAT_IEEEFP) type.kind = real;
  if (page.sample_format == SAMPLEFORMAT_INT) type.kind = signed_integer;
  const bool is_narrow = type.kind == unsigned_integer ? page.bits > 0 && page.bits < 16
                                                       : type.kind == signed_integer && page.bits == 8;
  require((is_whole || is_narrow) && page.sample_format <= SAMPLEFORMAT_VOID,
          "its samples are not integers or real numbers of 8, 16, 32 or 64 bits");
  return type;
}

/// Samples that are not whole bytes are packed, top bit first. It reads up to two bytes past the last.
void unpack_tiff_row(const uint8_t* from, int bits, int64_t count, uint8_t* to) {
  if (bits % 8 == 0) return static_cast<void>(std::memcpy(to, from, count * bits / 8));
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t* first = from + i * bits / 8;
    const uint32_t window = first[0] << 16 | first[1] << 8 | first[2];
    const auto value = static_cast<uint16_t>(window >> (24 - i * bits % 8 - bits) & ((1U << bits) - 1));
    if (bits < 8) to[i] = static_cast<uint8_t>(value);
    if (bits > 8) std::memcpy(to + 2 * i, &value, 2);
  }
}

/// Writes the current page's samples in their own order: interleaved, or plane after plane.
void decompress_tiff_page(TIFF* tiff, const TiffLayout& page, int sample_bytes, uint8_t* to) {
  const int64_t in_block = page.is_planar ? 1 : page.samples;
  const int64_t row_bytes = ceil_div(page.block.width * in_block * page.bits, 8);
  require_undamaged(row_bytes * page.block.height == static_cast<int64_t>(page.block_bytes));
  const cv::Mat block(1, static_cast<int>(page.block_bytes) + 2, CV_8U);
  for (int plane = 0; plane < page.samples / in_block; ++plane) {
    for (int top = 0; top < page.size.height; top += page.block.height) {
      for (int left = 0; left < page.size.width; left += page.block.width) {
        const cv::Rect area = cv::Rect({left, top}, page.block) & cv::Rect({}, page.size);
        const tmsize_t count =
            TIFFIsTiled(tiff) != 0
                ? TIFFReadTile(tiff, block.data, left, top, 0, plane)
                : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data, -1);
        require_undamaged(count >= row_bytes * area.height);
        for (int y = 0; y < area.height; ++y) {
          const int64_t pixel = (int64_t{plane} * page.size.height + top + y) * page.size.width + left;
          unpack_tiff_row(block.data + y * row_bytes, page.bits, area.width * in_block,
                          to + pixel * in_block * sample_bytes);
        }
      }
    }
  }
}

void add_tiff_page(TIFF* tiff, RawStack& stack) {
  const TiffLayout page = layout_as_saved(tiff);
  RawChannel channel = tiff_sample_type(tiff, page);
  const ptrdiff_t bytes = channel.sample_bytes();
  uint8_t* samples = stack.allocate(int64_t{page.samples} * page.size.height, bytes * page.size.width);
  decompress_tiff_page(tiff, page, channel.sample_bytes(), samples);
  channel.column_step = page.is_planar ? bytes : bytes * page.samples;
  channel.row_step = channel.column_step * page.size.width;
  for (int sample = 0; sample < page.samples; ++sample) {
    channel.first = samples + sample * (page.is_planar ? channel.row_step * page.size.height : bytes);
    stack.channels.push_back(channel);
  }
}

/// Unless it is told otherwise, tifffile takes an array's last two axes for a page. So it saves (height,
/// width, channels) as a page for each row of the image, with a column for each channel.
RawStack read_pages_as_rows(TIFF* tiff, const TiffLayout& first, int pages) {
  require_within_size_limit(first.size.height, pages);
  RawStack stack{{first.size.height, pages}};
  RawChannel channel = tiff_sample_type(tiff, first);
  channel.column_step = ptrdiff_t{channel.sample_bytes()} * first.size.width;
  channel.row_step = channel.column_step * first.size.height;
  uint8_t* samples = stack.allocate(pages, channel.row_step);
  int row = 0;
  for_each_tiff_page(tiff, [&] {
    const TiffLayout page(tiff);
    require_undamaged(row < pages && page.size == first.size && page.samples == 1 && page.bits == first.bits);
    decompress_tiff_page(tiff, page, channel.sample_bytes(), samples + row++ * channel.row_step);
  });
  for (int index = 0; index < first.size.width; ++index) {
    channel.first = samples + ptrdiff_t{index} * channel.sample_bytes();
    stack.channels.push_back(channel);
  }
  return stack;
}

}  // namespace

std::optional<RawStack> decode_tiff_stack(std::string_view bytes, int channels) {
  MemoryFile file{bytes};
  const TiffHandle handle = open_tiff(file, "r");
  TIFF* tiff = handle.get();
  require_undamaged(tiff != nullptr);
  int pages = 0;
  int64_t samples = 0;
  for_each_tiff_page(tiff, [&] {
    ++pages;
    samples += tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  });
  require_undamaged(TIFFSetDirectory(tiff, 0) != 0);
  const TiffLayout first = layout_as_saved(tiff);
  // RGB comes from the first page of a file that has several, as it does without `channels`.
  const bool is_picture =
      is_tiff_picture(tiff, first) && (pages == 1 || (channels == 3 && first.samples >= 3));
  const bool is_plain = first.photometric == PHOTOMETRIC_MINISBLACK || first.photometric == PHOTOMETRIC_RGB ||
                        first.samples == 4;
  if (is_picture && (samples != channels || !is_plain || first.bits < 8)) return std::nullopt;

  // A page of a few columns, among more pages than that, is a row of the image.
  const bool are_rows =
      samples == pages && pages > 1 && pages != channels &&
      (first.size.width == channels || first.size.width < std::min(pages, first.size.height));
  require_channels(are_rows ? first.size.width : samples, channels);
  if (are_rows) return read_pages_as_rows(tiff, first, pages);
  const int orientation = tiff_field<uint16_t>(tiff, TIFFTAG_ORIENTATION);
  RawStack stack{.size = first.size, .is_picture = is_picture};
  for_each_tiff_page(tiff, [&] { add_tiff_page(tiff, stack); });
  require_undamaged(std::ssize(stack.channels) == channels);
  stack.turn(orientation);
  return stack;
}

int count_tiff_pages(const char* path) {
  const TiffHandle tiff = open_tiff(path);
  int pages = 0;
  try {
    if (tiff != nullptr) for_each_tiff_page(tiff.get(), [&] { ++pages; });
  } catch (const InputError&) {
    // Whoever decodes the file reports its faults.
  }
  return pages;
}

}  // namespace yoke
