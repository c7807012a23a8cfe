// PNM (PBM, PGM and PPM) has no compression: a header of decimal numbers is followed by the samples.
// No library fits. libnetpbm reports errors by ending the process or through one global jump buffer, and
// stb_image reads neither the text forms nor, before version 2.28, 16-bit samples correctly.

#include <opencv2/imgproc.hpp>

#include <charconv>

#include "data/codecs/whole_images.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

/// Takes the next number, after any white space and comments, from the start of `text`.
int take_pnm_number(std::string_view& text, size_t most_digits = 10) {
  while (!text.empty() && (text[0] <= ' ' || text[0] == '#'))
    text.remove_prefix(text[0] == '#' ? std::min(text.find_first_of("\r\n"), text.size()) : 1);
  int number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + std::min(most_digits, text.size()), number);
  require_undamaged(error == std::errc() && number >= 0);
  text.remove_prefix(end - text.data());
  return number;
}

struct PnmHeader {
  /// P1 to P3 are text, and P4 to P6 binary. Each three are black and white, grey, and colour.
  bool is_text, is_bitmap;
  int channels;
  int width = 0, height = 0, largest_value = 1;
  std::string_view samples;

  explicit PnmHeader(std::string_view bytes)
      : is_text(bytes[1] <= '3'),
        is_bitmap(bytes[1] == '1' || bytes[1] == '4'),
        channels(bytes[1] == '3' || bytes[1] == '6' ? 3 : 1),
        samples(bytes.substr(2)) {
    width = take_pnm_number(samples);
    height = take_pnm_number(samples);
    if (!is_bitmap) largest_value = take_pnm_number(samples);
    require_within_size_limit(width, height);
    require_undamaged(width > 0 && height > 0 && largest_value > 0 && largest_value <= 65535);
    // One white space character ends the header.
    require_undamaged(samples.size() > least_row_bytes() * height);
    samples.remove_prefix(1);
  }

  bool is_deep() const { return largest_value > 255; }
  /// Exact for the binary forms.
  size_t least_row_bytes() const {
    if (is_bitmap && !is_text) return ceil_div(width, 8);
    return static_cast<size_t>(width) * channels * (is_deep() && !is_text ? 2 : 1);
  }
};

/// In a bitmap, 1 is black. Like OpenCV, this stretches 8-bit samples to 255 only in the text forms.
void read_pnm_row(const PnmHeader& header, std::string_view& rest, cv::Mat_<uint16_t>& row) {
  const size_t sample_bytes = header.is_deep() ? 2 : 1;
  for (int x = 0; x < row.cols; ++x) {
    if (header.is_bitmap) {
      const int bit = header.is_text ? take_pnm_number(rest, 1) : rest[x / 8] & 0x80 >> x % 8;
      row(x) = bit == 0 ? 255 : 0;
    } else if (header.is_text) {
      const int value = std::min(take_pnm_number(rest), header.largest_value);
      row(x) = header.is_deep() ? value : value * 255 / header.largest_value;
    } else {
      row(x) = big_endian_at(rest, x * sample_bytes, sample_bytes);
    }
  }
  if (!header.is_text) rest.remove_prefix(header.least_row_bytes());
}

}  // namespace

WholeImage decode_pnm(std::string_view bytes, bool keeps_depth) {
  const PnmHeader header(bytes);
  const int depth = header.is_deep() && keeps_depth ? CV_16U : CV_8U;
  cv::Mat pixels(header.height, header.width, CV_MAKETYPE(depth, header.channels));
  std::string_view rest = header.samples;
  cv::Mat_<uint16_t> row(1, header.width * header.channels);
  for (int y = 0; y < header.height; ++y) {
    cv::Mat to = pixels.row(y).reshape(1);
    if (!header.is_text && !header.is_bitmap && !header.is_deep()) {
      rest.remove_prefix(rest.copy(to.ptr<char>(), to.total()));
      continue;
    }
    read_pnm_row(header, rest, row);
    keep_top_bits(row, header.is_deep() && !keeps_depth ? 8 : 0, depth, to);
  }
  if (header.channels == 3) return {pixels};
  cv::Mat colour;
  cv::cvtColor(pixels, colour, cv::COLOR_GRAY2RGB);
  return {colour, pixels.elemSize() * pixels.total()};
}

void encode_pnm(const cv::Mat& image, MemoryFile& file) {
  const std::string header = fmt::format("P6\n{} {}\n255\n", image.cols, image.rows);
  file.write(header.data(), header.size());
  cv::Mat row;
  for (int y = 0; y < image.rows; ++y) {
    cv::cvtColor(image.row(y), row, cv::COLOR_BGR2RGB);
    file.write(row.data, 3 * row.total());
  }
}

}  // namespace yoke
