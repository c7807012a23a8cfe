#include "data/read/image_file.h"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <cerrno>
#include <climits>

#include "data/read/image_structure.h"
#include "data/read/jpeg_decoder.h"
#include "data/read/png_decoder.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

using Format = ImageStructure::Format;

const cv::Rect2d everything(0, 0, 1, 1);

/// The most that an image shrinks while it is decoded. Its sides round up, by at most half a pixel here.
int reduction_for(Format format, cv::Size size, cv::Size least) {
  const bool shrinks = format == Format::jpeg || (format == Format::png && size.area() > large_image_pixels);
  if (!shrinks || least.empty()) return 1;
  const auto allows = [](int side, int least_side, int factor) {
    return ceil_div(side, factor) >= least_side && 2 * (round_up(side, factor) - side) <= factor;
  };
  int factor = 8;
  while (factor > 1 &&
         !(allows(size.width, least.width, factor) && allows(size.height, least.height, factor))) {
    factor /= 2;
  }
  return factor;
}

cv::Size reduced(cv::Size size, int factor) {
  return {static_cast<int>(ceil_div(size.width, factor)), static_cast<int>(ceil_div(size.height, factor))};
}

cv::Mat in_eight_bits(const cv::Mat& pixels, const std::optional<PixelRange>& range) {
  if (pixels.depth() == CV_8U || !range) return pixels;
  const auto [low, high] = *range;
  cv::Mat bytes;
  pixels.convertTo(bytes, CV_8U, 255.0 / (high - low), -255.0 * low / (high - low));
  return bytes;
}

/// The median drops a sensor's dead and hot pixels, and keeps even a small object.
void widen_to(const cv::Mat& band, PixelRange& values) {
  cv::Mat smooth;
  cv::medianBlur(band, smooth, 3);
  double low = 0;
  double high = 0;
  cv::minMaxLoc(smooth.reshape(1), &low, &high);
  values = {std::min(values[0], static_cast<int>(low)), std::max(values[1], static_cast<int>(high))};
}

/// OpenCV would copy the whole image first.
void swap_red_and_blue(cv::Mat& image) {
  for (int top = 0; top < image.rows; top += band_rows) {
    cv::Mat band = image.rowRange(top, std::min(top + band_rows, image.rows));
    cv::cvtColor(band, band, cv::COLOR_RGB2BGR);
  }
}

class ImageFile {
 public:
  explicit ImageFile(std::string bytes) : bytes_(std::move(bytes)), structure_(bytes_) {
    require(!bytes_.empty(), "the file is empty");
    check_size(structure_.width, structure_.height);
    // A download that stopped often leaves zeros, which decode as pixels.
    require(
        structure_.format != Format::jpeg || structure_.is_sound || !bytes_.ends_with(std::string(16, '\0')),
        "the file is cut off or damaged");
  }

  ImageFacts facts() const {
    ImageFacts facts{.fingerprint = digest_of(bytes_),
                     .decoder_bytes = bytes_.size(),
                     .values = {INT_MAX, INT_MIN},
                     .orientation = structure_.orientation,
                     .is_jpeg = structure_.format == Format::jpeg,
                     .is_png = structure_.format == Format::png};
    const cv::Size stored = facts.is_jpeg  ? inspect_jpeg(facts)
                            : facts.is_png ? inspect_png(facts)
                                           : inspect_other(facts);
    // A band in 16 bits, its copies on the way to the result, and the codec's own rows and tables.
    facts.decoder_bytes += size_t{16} * band_rows * stored.width + (256 << 10);
    facts.width = shown(stored).width;
    facts.height = shown(stored).height;
    return facts;
  }

  /// In RGB. Sets `size` to that of the whole image.
  cv::Mat decode(const std::optional<PixelRange>& range, cv::Size least, const cv::Rect2d& needed,
                 cv::Size& size) const {
    cv::Mat image;
    if (structure_.format == Format::jpeg) {
      image = decode_jpeg(least, needed, size);
    } else if (structure_.format == Format::png) {
      size = shown(stated_size());
      image = decode_png(range, reduction_for(Format::png, size, least));
    } else {
      image = in_eight_bits(decode_other(range.has_value()), range);
      swap_red_and_blue(image);
      if (is_transposed()) image = image.t();
      size = image.size();
    }
    if (const int turn = (structure_.orientation - 1) % 4; turn > 0)
      cv::flip(image, image, turn == 1 ? 1 : turn == 2 ? -1 : 0);
    return image;
  }

 private:
  bool is_transposed() const { return structure_.orientation > 4; }
  cv::Size shown(cv::Size stored) const {
    return is_transposed() ? cv::Size(stored.height, stored.width) : stored;
  }
  cv::Size stated_size() const {
    return {static_cast<int>(structure_.width), static_cast<int>(structure_.height)};
  }

  void check_size(int64_t width, int64_t height) const {
    require(std::max(width, height) <= 1000000 && width * height <= 1 << 30,
            "it claims {}x{} pixels, and the limit is 2^30, or a million on a side", width, height);
    // PNG needs a bit for a pixel before it compresses by at most 1032, and JPEG a bit for 64 pixels after.
    const int64_t pixels_in_a_byte = structure_.format == Format::png ? 8 * 1032 : 8 * 64;
    require(width * height <= std::max<int64_t>(1 << 24, std::ssize(bytes_) * pixels_in_a_byte),
            "the file is too short for the {}x{} pixels that it claims", width, height);
  }

  void place(const cv::Mat& band, int top, cv::Mat& image) const {
    if (is_transposed()) return cv::transpose(band, image.colRange(top, top + band.rows));
    band.copyTo(image.rowRange(top, top + band.rows));
  }

  /// A JPEG has no checksum, so only decoding shows damage within it. The smallest size is the quickest.
  cv::Size inspect_jpeg(ImageFacts& facts) const {
    JpegDecoder decoder(bytes_);
    const cv::Size size = decoder.read_header();
    check_size(size.width, size.height);
    facts.decoder_bytes += decoder.buffer_bytes();
    decoder.start(8);
    decoder.read_bands([](const cv::Mat& /*band*/, int /*top*/) {});
    facts.has_leftovers = structure_.is_sound && decoder.has_leftovers();
    return size;
  }

  cv::Mat decode_jpeg(cv::Size least, const cv::Rect2d& needed, cv::Size& size) const {
    JpegDecoder decoder(bytes_);
    size = shown(decoder.read_header());
    check_size(size.width, size.height);
    cv::Mat image(shown(decoder.start(reduction_for(Format::jpeg, size, least))), CV_8UC3);
    if (is_transposed() || decoder.is_cmyk()) {
      decoder.read_bands([&](const cv::Mat& band, int top) { place(band, top, image); });
    } else {
      decoder.read_part(structure_.is_sound && structure_.orientation == 1 ? needed : everything, image);
    }
    return image;
  }

  cv::Size inspect_png(ImageFacts& facts) const {
    facts.is_deep = structure_.is_deep;
    if (structure_.is_interlaced) facts.decoder_bytes += (facts.is_deep ? 6ULL : 3ULL) * stated_size().area();
    if (facts.is_deep || !structure_.is_sound)
      read_png_bands(bytes_, true, [&](const cv::Mat& band, int /*top*/) { widen_to(band, facts.values); });
    return stated_size();
  }

  cv::Mat decode_png(const std::optional<PixelRange>& range, int reduction) const {
    require(!stated_size().empty(), "the file is cut off or damaged");
    cv::Mat image(shown(reduced(stated_size(), reduction)), CV_8UC3);
    read_png_bands(bytes_, range.has_value(), [&](const cv::Mat& decoded, int top) {
      cv::Mat band = in_eight_bits(decoded, range);
      if (reduction > 1)
        cv::resize(cv::Mat(band), band, reduced(band.size(), reduction), 0, 0, cv::INTER_AREA);
      place(band, top / reduction, image);
    });
    return image;
  }

  cv::Size inspect_other(ImageFacts& facts) const {
    const cv::Mat image = decode_other(true);
    facts.is_deep = image.depth() != CV_8U;
    for (int top = 0; facts.is_deep && top < image.rows; top += band_rows)
      widen_to(image.rowRange(top, std::min(top + band_rows, image.rows)), facts.values);
    // A codec may hold the whole image with four channels, beside OpenCV's copy of it.
    facts.decoder_bytes += 7 * image.elemSize1() * image.total();
    return image.size();
  }

  /// In BGR.
  cv::Mat decode_other(bool keeps_depth) const {
    cv::Mat image;
    try {
      // The decoder of TIFF applies the orientation itself.
      image = cv::imdecode(
          {reinterpret_cast<const uint8_t*>(bytes_.data()), static_cast<int>(bytes_.size())},
          cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION | (keeps_depth ? cv::IMREAD_ANYDEPTH : 0));
    } catch (const cv::Exception& error) {
      if (error.code == cv::Error::StsNoMem) throw;
      refuse("the file is damaged, or has over 2^30 pixels");
    }
    require(!image.empty(), "the file is damaged, or not a JPEG, PNG, BMP, TIFF or WebP image");
    require(image.depth() == CV_8U || image.elemSize1() == 2,
            "its samples are not whole numbers of 8 or 16 bits; convert it");
    return image;
  }

  std::string bytes_;
  ImageStructure structure_;
};

template <class Use>
auto with_image_file(const fs::path& path, const Use& use) {
  const auto out_of_memory = [&] {
    return std::runtime_error(fmt::format("out of memory while reading {}", path.string()));
  };
  bool is_read = false;
  errno = 0;
  try {
    std::string bytes = read_file(path, size_t{1} << 30);
    is_read = true;
    return use(ImageFile(std::move(bytes)));
  } catch (const InputError& error) {
    // Codecs report a failed allocation as they report damage, and only errno tells the two apart.
    if (errno == ENOMEM) throw out_of_memory();
    if (!is_read) throw;
    refuse("{}: {}", path.string(), error.what());
  } catch (const std::bad_alloc&) {
    throw out_of_memory();
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw out_of_memory();
    throw;
  }
}

}  // namespace

ImageFacts inspect_image(const fs::path& path) {
  return with_image_file(path, [](const ImageFile& file) { return file.facts(); });
}

cv::Mat read_image(const fs::path& path, const std::optional<PixelRange>& range) {
  return with_image_file(path, [&](const ImageFile& file) {
    cv::Size size;
    cv::Mat image = file.decode(range, {}, everything, size);
    swap_red_and_blue(image);
    return image;
  });
}

cv::Mat read_image_part(const fs::path& path, const std::optional<PixelRange>& range, cv::Size size,
                        cv::Size least, const cv::Rect2d& needed) {
  return with_image_file(path, [&](const ImageFile& file) {
    cv::Size found;
    cv::Mat image = file.decode(range, least, needed, found);
    require(found == size, "its size has changed");
    return image;
  });
}

size_t decoding_bytes(const ImageFacts& facts, cv::Size least) {
  const Format format = facts.is_jpeg ? Format::jpeg : facts.is_png ? Format::png : Format::other;
  const cv::Size size(facts.width, facts.height);
  return facts.decoder_bytes + size_t{3} * reduced(size, reduction_for(format, size, least)).area();
}

}  // namespace yoke
