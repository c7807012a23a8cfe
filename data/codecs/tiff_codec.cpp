// TIFF, through libtiff. Only a file's first page is read.

#include <opencv2/imgproc.hpp>

#include <array>
#include <memory>

#include "data/codecs/bands.h"
#include "data/codecs/tiff_file.h"
#include "data/codecs/whole_images.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

void require_picture(const TiffLayout& layout) {
  require(layout.bits <= 16 && layout.sample_format != SAMPLEFORMAT_IEEEFP,
          "its samples are not whole numbers of 8 or 16 bits, so it needs a model that is trained with "
          "`channels` in data.yaml");
  require(layout.samples <= 4 || layout.photometric == PHOTOMETRIC_SEPARATED,
          "it has {0} channels and is not RGB, so it needs a model that is trained with `channels: {0}` in "
          "data.yaml",
          layout.samples);
}

/// libtiff's RGBA interface converts any colour space to 8-bit RGB.
WholeImage read_tiff_as_rgba(TIFF* tiff, const TiffLayout& layout) {
  TIFFRGBAImage reader{};
  std::array<char, 1024> reason{};
  const bool is_readable = TIFFRGBAImageBegin(&reader, tiff, 1, reason.data()) != 0;
  require(is_readable, "this kind of TIFF cannot be read ({})", reason.data());
  const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> owner(&reader, TIFFRGBAImageEnd);
  // libtiff would flip the image, but cannot transpose it, so the whole orientation is left to the caller.
  reader.req_orientation = reader.orientation;

  cv::Mat pixels(layout.size, CV_8UC3);
  // A band has whole blocks, so that none is decompressed twice.
  const cv::Mat band(std::min<int>(pixels.rows, round_up(band_rows, layout.block.height)), pixels.cols,
                     CV_8UC4);
  for (int top = 0; top < pixels.rows; top += band.rows) {
    const int rows = std::min(band.rows, pixels.rows - top);
    reader.row_offset = top;
    require_undamaged(TIFFRGBAImageGet(&reader, reinterpret_cast<uint32_t*>(band.data), band.cols, rows) !=
                      0);
    cv::cvtColor(band.rowRange(0, rows), pixels.rowRange(top, top + rows), cv::COLOR_RGBA2RGB);
  }
  return {pixels, band.elemSize() * band.total() + layout.block_bytes * (layout.is_planar ? 4 : 1)};
}

/// Sample `index` of a row, moved up to fill 16 bits. Samples of 9 to 15 bits are packed, top bit first.
uint16_t tiff_sample(const uint8_t* row, size_t index, int bits) {
  if (bits == 16) return reinterpret_cast<const uint16_t*>(row)[index];
  const uint8_t* first = row + index * bits / 8;
  const uint32_t window = first[0] << 16 | first[1] << 8 | first[2];
  const size_t bits_after = 24 - index * bits % 8 - bits;
  return static_cast<uint16_t>(window >> bits_after << (16 - bits));
}

/// The RGBA interface has only 8 bits, so deeper samples are copied from the decompressed blocks.
WholeImage read_tiff_samples(TIFF* tiff, const TiffLayout& layout, bool is_signed) {
  cv::Mat pixels(layout.size, is_signed ? CV_16SC3 : CV_16UC3);
  const int samples_in_block = layout.is_planar ? 1 : layout.samples;
  const size_t row_bytes = ceil_div(int64_t{layout.block.width} * samples_in_block * layout.bits, 8);
  require_undamaged(row_bytes * layout.block.height == layout.block_bytes);
  // `tiff_sample` looks one byte past a row.
  const cv::Mat block(1, static_cast<int>(layout.block_bytes) + 1, CV_8U);
  const auto decompress = [&](const cv::Rect& area, uint16_t plane) {
    const tmsize_t count =
        TIFFIsTiled(tiff) != 0
            ? TIFFReadTile(tiff, block.data, area.x, area.y, 0, plane)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, area.y, plane), block.data, -1);
    require_undamaged(count >= static_cast<tmsize_t>(row_bytes * area.height));
  };
  const auto copy_block = [&](const cv::Rect& area) {
    for (int channel = 0; channel < 3; ++channel) {
      const int sample = layout.samples < 3 ? 0 : channel;
      if (channel == 0 || (layout.is_planar && sample > 0)) decompress(area, layout.is_planar ? sample : 0);
      const size_t first = layout.is_planar ? 0 : sample;
      for (int y = 0; y < area.height; ++y) {
        const uint8_t* from = block.data + y * row_bytes;
        auto* to = pixels.ptr<uint16_t>(area.y + y, area.x);
        for (size_t x = 0; x < static_cast<size_t>(area.width); ++x)
          to[3 * x + channel] = tiff_sample(from, first + x * samples_in_block, layout.bits);
      }
    }
  };
  for (int top = 0; top < pixels.rows; top += layout.block.height) {
    for (int left = 0; left < pixels.cols; left += layout.block.width)
      copy_block(cv::Rect({left, top}, layout.block) & cv::Rect({}, layout.size));
  }
  return {pixels, layout.block_bytes};
}

WholeImage read_first_page(const TiffHandle& tiff, bool keeps_depth) {
  require_undamaged(tiff != nullptr);
  const TiffLayout layout(tiff.get());
  require_picture(layout);
  // The RGBA interface knows no depth between 8 and 16 bits, and garbles the last column of 16-bit grey
  // tiles.
  const bool suits_rgba = layout.bits == 16 && layout.photometric != PHOTOMETRIC_MINISBLACK;
  const bool needs_samples = layout.is_deep() && (keeps_depth || !suits_rgba);
  const bool is_signed = keeps_depth && layout.sample_format == SAMPLEFORMAT_INT;
  WholeImage image = needs_samples ? read_tiff_samples(tiff.get(), layout, is_signed)
                                   : read_tiff_as_rgba(tiff.get(), layout);
  if (needs_samples && !keeps_depth) keep_top_bits(cv::Mat(image.pixels), 8, CV_8U, image.pixels);
  // Some compressions, such as WebP and LERC, hold a second copy of a block.
  image.buffer_bytes += layout.block_bytes;
  image.orientation = tiff_field<uint16_t>(tiff.get(), TIFFTAG_ORIENTATION);
  return image;
}

void write_page(const cv::Mat& image, const TiffHandle& tiff) {
  ensure(tiff != nullptr, "libtiff failed");
  TIFFSetField(tiff.get(), TIFFTAG_IMAGEWIDTH, image.cols);
  TIFFSetField(tiff.get(), TIFFTAG_IMAGELENGTH, image.rows);
  TIFFSetField(tiff.get(), TIFFTAG_BITSPERSAMPLE, 8);
  TIFFSetField(tiff.get(), TIFFTAG_SAMPLESPERPIXEL, 3);
  TIFFSetField(tiff.get(), TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
  TIFFSetField(tiff.get(), TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(tiff.get(), TIFFTAG_COMPRESSION, COMPRESSION_LZW);
  TIFFSetField(tiff.get(), TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
  TIFFSetField(tiff.get(), TIFFTAG_ROWSPERSTRIP, TIFFDefaultStripSize(tiff.get(), 0));
  cv::Mat row;
  for (int y = 0; y < image.rows; ++y) {
    cv::cvtColor(image.row(y), row, cv::COLOR_BGR2RGB);
    ensure(TIFFWriteScanline(tiff.get(), row.data, y, 0) == 1, "libtiff failed");
  }
  ensure(TIFFFlush(tiff.get()) == 1, "libtiff failed");
}

}  // namespace

WholeImage decode_tiff(std::string_view bytes, bool keeps_depth) {
  MemoryFile file{bytes};
  return read_first_page(open_tiff(file, "r"), keeps_depth);
}

WholeImage decode_tiff_file(const char* path, bool keeps_depth) {
  return read_first_page(open_tiff(path), keeps_depth);
}

void encode_tiff(const cv::Mat& image, MemoryFile& file) {
  write_page(image, open_tiff(file, "w"));
}

void encode_tiff_file(const cv::Mat& image, const char* path) {
  // A classic TIFF file ends at 4 GiB, and LZW makes noise half as large again.
  const bool needs_big_tiff = image.total() * image.elemSize() > size_t{5} << 29;
  write_page(image, open_tiff(path, needs_big_tiff ? "w8" : "w"));
}

}  // namespace yoke
