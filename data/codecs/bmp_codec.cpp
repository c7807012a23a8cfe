// BMP, through stb_image, which is compiled in with only this format.
//
// stb_image reads the common Windows header well. It misplaces the colour table of several others, has no
// run-length coding, and pads a file that is cut off with zeros. So it is given a checked copy of the file,
// with the common header and plain rows.

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <opencv2/imgproc.hpp>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "data/codecs/whole_images.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

struct BmpHeader {
  enum Compression : uint32_t { none, runs_of_8_bits, runs_of_4_bits, bit_masks };
  static constexpr size_t file_header_bytes = 14, common_info_bytes = 40, os2_info_bytes = 12;

  int64_t width, height;
  /// A negative height says that the top row comes first.
  int32_t signed_height;
  int bits;
  uint32_t compression;
  /// 256 palette entries of four bytes, or the red, green and blue masks, or nothing.
  std::string colour_table;
  std::string_view rows;

  explicit BmpHeader(std::string_view bytes) {
    const size_t rows_at = little_endian_at(bytes, 10, 4);
    const size_t info_bytes = little_endian_at(bytes, 14, 4);
    const size_t palette_at = file_header_bytes + info_bytes;
    const bool is_os2 = info_bytes == os2_info_bytes;
    require_undamaged((is_os2 || info_bytes >= common_info_bytes) && palette_at <= rows_at &&
                      rows_at < bytes.size());
    const size_t side_bytes = is_os2 ? 2 : 4;
    width = static_cast<int64_t>(little_endian_at(bytes, 18, side_bytes));
    signed_height = static_cast<int32_t>(little_endian_at(bytes, 18 + side_bytes, side_bytes));
    height = std::abs(int64_t{signed_height});
    bits = static_cast<int>(little_endian_at(bytes, 20 + 2 * side_bytes, 2));
    compression = is_os2 ? 0 : little_endian_at(bytes, 30, 4);
    rows = bytes.substr(rows_at);
    require_within_size_limit(width, height);
    require_undamaged(width > 0 && height > 0 && bits > 0);

    if (compression == bit_masks) {
      colour_table = bytes.substr(file_header_bytes + common_info_bytes, 12);
    } else if (bits <= 8) {
      const size_t entry_bytes = is_os2 ? 3 : 4;
      for (size_t at = palette_at; at + entry_bytes <= std::min(rows_at, palette_at + 256 * entry_bytes);
           at += entry_bytes)
        colour_table.append(bytes.substr(at, 3)).push_back(0);
      colour_table.resize(256 * 4);
    }
  }

  bool has_runs() const { return compression == runs_of_8_bits || compression == runs_of_4_bits; }
  /// Runs are expanded to a byte a pixel.
  int plain_bits() const { return has_runs() ? 8 : bits; }
  /// Rows are padded to four bytes.
  size_t plain_row_bytes() const { return ceil_div(width * plain_bits(), 32) * 4; }

  std::string in_common_form() const {
    std::string header = "BM";
    const auto append = [&](uint64_t number, size_t length) {
      for (size_t i = 0; i < length; ++i, number >>= 8) header += static_cast<char>(number);
    };
    append(0, 8);
    append(file_header_bytes + common_info_bytes + colour_table.size(), 4);
    append(common_info_bytes, 4);
    append(width, 4);
    append(signed_height, 4);
    append(/*planes*/ 1, 2);
    append(plain_bits(), 2);
    append(has_runs() ? 0 : compression, 4);
    append(0, 20);
    return header + colour_table;
  }
};

/// Runs are pairs of bytes: a count and a value to repeat, or zero and a command. Pixels that they skip keep
/// the palette's first colour.
void expand_bmp_runs(const BmpHeader& header, char* rows) {
  enum Command { end_of_row, end_of_image, skip };
  std::string_view rest = header.rows;
  const auto take = [&](size_t count) {
    require_undamaged(count <= rest.size());
    const auto* bytes = reinterpret_cast<const uint8_t*>(rest.data());
    rest.remove_prefix(count);
    return bytes;
  };
  const int pixels_in_byte = header.compression == BmpHeader::runs_of_4_bits ? 2 : 1;
  int64_t x = 0;
  int64_t y = 0;
  const auto put = [&](int count, const uint8_t* values, bool repeats) {
    // Some programs encode a row's padding too.
    require_undamaged(x + count <= round_up(header.width, 4 * pixels_in_byte));
    for (int i = 0; i < count; ++i, ++x) {
      const int byte = values[repeats ? 0 : i / pixels_in_byte];
      const int nibble = i % 2 == 0 ? byte >> 4 : byte & 15;
      if (x < header.width)
        rows[y * header.plain_row_bytes() + x] = static_cast<char>(pixels_in_byte == 1 ? byte : nibble);
    }
  };
  while (y < header.height) {
    const uint8_t* pair = take(2);
    if (pair[0] > 0) {
      put(pair[0], pair + 1, true);
    } else if (pair[1] == end_of_row) {
      x = 0;
      ++y;
    } else if (pair[1] == end_of_image) {
      return;
    } else if (pair[1] == skip) {
      x += *take(1);
      y += *take(1);
    } else {
      // Any other command is a number of pixels that follow one by one, padded to two bytes.
      put(pair[1], take(round_up(ceil_div(pair[1], pixels_in_byte), 2)), false);
    }
  }
}

}  // namespace

WholeImage decode_bmp(std::string_view bytes) {
  const BmpHeader header(bytes);
  std::string plain = header.in_common_form();
  const size_t rows_at = plain.size();
  const size_t rows_bytes = header.plain_row_bytes() * header.height;
  if (header.has_runs()) {
    // Two bytes hold a run of at most 255 pixels.
    require_undamaged(rows_bytes <= std::max<size_t>(1 << 24, 128 * header.rows.size()));
    plain.resize(rows_at + rows_bytes);
    expand_bmp_runs(header, &plain[rows_at]);
  } else {
    require_undamaged(rows_bytes <= header.rows.size());
    plain.append(header.rows.substr(0, rows_bytes));
  }
  cv::Size size;
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> decoded(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(plain.data()), static_cast<int>(plain.size()),
                            &size.width, &size.height, nullptr, 3),
      stbi_image_free);
  require(decoded != nullptr, "the file is damaged, or a kind of BMP that cannot be read");
  // The copy of the file is freed first, so that only two buffers are held at a time.
  const size_t plain_bytes = std::exchange(plain, {}).size();
  cv::Mat pixels = cv::Mat(size, CV_8UC3, decoded.get()).clone();
  // Of a 16-bit pixel's 5 or 6 bits a colour, OpenCV leaves the low bits zero, where stb_image fills them in.
  if (header.bits == 16) {
    const bool has_6_bits_of_green = little_endian_at(header.colour_table, 4, 4) == 0x07E0;
    pixels &= cv::Scalar(0xF8, has_6_bits_of_green ? 0xFC : 0xF8, 0xF8);
  }
  return {pixels, std::max(plain_bytes, 3 * pixels.total())};
}

void encode_bmp(const cv::Mat& image, MemoryFile& file) {
  cv::Mat rgb;
  cv::cvtColor(image, rgb, cv::COLOR_BGR2RGB);
  const auto write = [](void* user, void* bytes, int count) { MemoryFile::at(user).write(bytes, count); };
  ensure(stbi_write_bmp_to_func(write, &file, rgb.cols, rgb.rows, 3, rgb.data) != 0,
         "stb_image_write failed");
}

}  // namespace yoke
