// An image of any number of channels, with its values as they are stored.
//
//   const RawStack stack = decode_npy(read_file("scene.npy"), 5);
//   std::vector<double> values(stack.size.width);
//   stack.channels[4].read_row(0, values);
#pragma once

#include <opencv2/core/mat.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace yoke {

/// A view of one channel. Its steps cover every layout: interleaved, planar, transposed or flipped.
struct RawChannel {
  /// NumPy's letters.
  enum class Kind : char { unsigned_integer = 'u', signed_integer = 'i', real = 'f' };

  const uint8_t* first = nullptr;
  /// In bytes.
  ptrdiff_t row_step = 0, column_step = 0;
  Kind kind = Kind::unsigned_integer;
  /// 8, 16, 32 or 64. Other depths, of up to 16 bits, are unpacked into whole bytes.
  int bits = 8;
  /// Whether its byte order is not this machine's.
  bool is_swapped = false;
  /// The value that the file marks missing data with.
  std::optional<double> missing = {};

  int sample_bytes() const { return (bits + 7) / 8; }
  bool has_bytes() const { return kind == Kind::unsigned_integer && bits == 8; }
  /// Missing data comes out as NaN. So do infinities, and the huge numbers that often stand for them.
  void read_row(int y, std::span<double> values) const;
};

struct RawStack {
  cv::Size size;
  std::vector<RawChannel> channels = {};
  /// Whether it is an ordinary grey or colour picture, which yoke can also read as RGB.
  bool is_picture = false;
  /// What the channels point into.
  std::vector<cv::Mat> buffers = {};
  std::shared_ptr<const std::string> file = {};

  /// Refers to the matrix's pixels, which may be of any depth but half precision.
  static RawStack of(const cv::Mat& pixels);

  /// Adds a buffer. Refuses an image that would then take more than 4 GiB.
  uint8_t* allocate(int64_t rows, int64_t row_bytes);
  /// Turns it as EXIF's number says.
  void turn(int orientation);
};

// These two refuse a file that does not have `channels` channels.

/// NumPy's format: an array of (height, width), (height, width, channels) or (channels, height, width).
RawStack decode_npy(std::string bytes, int channels);
/// The samples of all the file's pages, in order. Nothing if the file is a picture that needs converting
/// instead: one with a palette, say, or a colour image where one channel is wanted.
std::optional<RawStack> decode_tiff_stack(std::string_view bytes, int channels);

bool starts_like_npy(std::string_view bytes);
/// How many pages a TIFF file has, apart from thumbnails and masks. It is 0 for any other file.
int count_tiff_pages(const char* path);
/// Refuses an image of `found` channels, unless as many are `wanted`.
void require_channels(int64_t found, int wanted);

}  // namespace yoke
