#include "data/read/image_file.h"

#include <opencv2/imgproc.hpp>

#include <array>
#include <cerrno>
#include <climits>
#include <fstream>

#include "data/codecs/image_structure.h"
#include "data/codecs/jpeg_codec.h"
#include "data/codecs/png_codec.h"
#include "data/codecs/raw_stack.h"
#include "data/codecs/whole_images.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

const cv::Rect2d whole_image_region(0, 0, 1, 1);

/// By what factor an image may shrink while it is decoded, and still be of size `least`. A reduced side is
/// rounded up, so a factor is ruled out if that would stretch the image by over half a pixel.
int reduction_for(ImageFormat format, cv::Size size, cv::Size least) {
  const bool shrinks =
      format == ImageFormat::jpeg || (format == ImageFormat::png && size.area() > large_image_pixels);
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

/// Widens `values` to those of the band. The median filter drops a sensor's dead and hot pixels, and keeps
/// even a small object.
void widen_range(const cv::Mat& band, PixelRange& values) {
  cv::Mat smooth;
  cv::medianBlur(band, smooth, 3);
  double low = 0;
  double high = 0;
  cv::minMaxLoc(smooth.reshape(1), &low, &high);
  values = {std::min(values[0], static_cast<int>(low)), std::max(values[1], static_cast<int>(high))};
}

/// Works by bands, since converting in place makes OpenCV copy its input first.
void swap_red_and_blue(cv::Mat& image) {
  for (int top = 0; top < image.rows; top += band_rows) {
    cv::Mat band = image.rowRange(top, std::min(top + band_rows, image.rows));
    cv::cvtColor(band, band, cv::COLOR_RGB2BGR);
  }
}

/// Calls `use` with the pieces of a file in order, until it returns false.
template <class Use>
void read_pieces(const fs::path& path, const Use& use) {
  std::string piece(1 << 16, '\0');
  std::ifstream file(path, std::ios::binary);
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    if (!use(std::string_view(piece.data(), file.gcount()))) return;
  }
}

/// The first bytes of a TIFF file that is too large to hold beside its pixels. Empty for any other file.
std::string start_of_large_tiff(const fs::path& path) {
  constexpr uintmax_t most_bytes_held = 1 << 28;
  std::error_code absent;
  if (fs::file_size(path, absent) <= most_bytes_held || absent) return {};
  std::string start;
  read_pieces(path, [&](std::string_view piece) {
    start = piece;
    return false;
  });
  return ImageStructure(start).format == ImageFormat::tiff ? start : "";
}

class ImageFile {
 public:
  /// With a path `on_disk`, the bytes are only the start of that file.
  ImageFile(std::string bytes, fs::path on_disk)
      : bytes_(std::move(bytes)), on_disk_(std::move(on_disk)), structure_(bytes_) {
    require(!bytes_.empty(), "the file is empty");
    require_plausible_size(structure_.width, structure_.height);
    // A download that stopped often leaves zeros, which decode as pixels.
    if (structure_.format == ImageFormat::jpeg && !structure_.is_intact)
      require_undamaged(!bytes_.ends_with(std::string(16, '\0')));
  }

  ImageFacts facts() {
    ImageFacts facts{.fingerprint = fingerprint(),
                     .decoder_bytes = bytes_.size(),
                     .values = {INT_MAX, INT_MIN},
                     .is_jpeg = structure_.format == ImageFormat::jpeg,
                     .is_png = structure_.format == ImageFormat::png};
    const cv::Size stored = facts.is_jpeg  ? inspect_jpeg(facts)
                            : facts.is_png ? inspect_png(facts)
                                           : inspect_whole(facts);
    facts.orientation = structure_.orientation;
    facts.width = shown(stored).width;
    facts.height = shown(stored).height;
    return facts;
  }

  /// In RGB. Sets `size` to that of the whole image.
  cv::Mat decode(const std::optional<PixelRange>& range, cv::Size least, const cv::Rect2d& needed,
                 cv::Size& size) {
    cv::Mat image;
    if (structure_.format == ImageFormat::jpeg) {
      image = decode_jpeg(least, needed, size);
    } else if (structure_.format == ImageFormat::png) {
      size = shown(stated_size());
      image = decode_png(range, reduction_for(ImageFormat::png, size, least));
    } else {
      image = in_eight_bits(decode_whole(range.has_value()).pixels, range);
      if (is_transposed()) image = image.t();
      size = image.size();
    }
    // Orientations 2 to 4 are flips: left to right, both ways, and top to bottom. 5 to 8 repeat 1 to 4, after
    // the transposition that is already done.
    constexpr std::array flip_codes{1, -1, 0};
    const int flip = (structure_.orientation - 1) % 4;
    if (flip > 0) cv::flip(image, image, flip_codes.at(flip - 1));
    return image;
  }

 private:
  uint64_t fingerprint() const {
    if (on_disk_.empty()) return digest_of(bytes_);
    uint64_t digest = 0;
    read_pieces(on_disk_, [&](std::string_view piece) {
      digest = digest_of(piece, digest);
      return true;
    });
    return digest;
  }

  bool is_transposed() const { return structure_.orientation > 4; }
  cv::Size shown(cv::Size stored) const {
    return is_transposed() ? cv::Size(stored.height, stored.width) : stored;
  }
  cv::Size stated_size() const {
    return {static_cast<int>(structure_.width), static_cast<int>(structure_.height)};
  }

  void require_plausible_size(int64_t width, int64_t height) const {
    require_within_size_limit(width, height);
    // A PNG has at least a bit for each pixel, which deflate compresses at most 1032 times. A JPEG has at
    // least a bit for each block of 64 pixels.
    const int64_t pixels_in_a_byte = structure_.format == ImageFormat::png ? 8 * 1032 : 8 * 64;
    require(width * height <= std::max<int64_t>(1 << 24, std::ssize(bytes_) * pixels_in_a_byte),
            "the file is too short for the {}x{} pixels that it claims", width, height);
  }

  /// Copies decoded rows to their place in the image, transposed if the orientation says so.
  void place(const cv::Mat& band, int top, cv::Mat& image) const {
    if (is_transposed()) return cv::transpose(band, image.colRange(top, top + band.rows));
    band.copyTo(image.rowRange(top, top + band.rows));
  }

  /// A JPEG has no checksum, so only decoding shows damage within it. The smallest size is the quickest.
  cv::Size inspect_jpeg(ImageFacts& facts) const {
    JpegDecoder decoder(bytes_);
    const cv::Size size = decoder.read_header();
    require_plausible_size(size.width, size.height);
    facts.decoder_bytes += decoder.buffer_bytes();
    // CMYK passes through a band of its own and three in RGB.
    const size_t band_pixel_bytes = decoder.is_cmyk() ? 4 + 3 * 3 : is_transposed() ? 3 : 0;
    facts.decoder_bytes += band_pixel_bytes * band_rows * size.width;
    decoder.start(8);
    decoder.read_bands([](const cv::Mat& /*band*/, int /*top*/) {});
    facts.has_leftovers = structure_.is_intact && decoder.has_trailing_data();
    return size;
  }

  cv::Mat decode_jpeg(cv::Size least, const cv::Rect2d& needed, cv::Size& size) const {
    JpegDecoder decoder(bytes_);
    size = shown(decoder.read_header());
    require_plausible_size(size.width, size.height);
    cv::Mat image(shown(decoder.start(reduction_for(ImageFormat::jpeg, size, least))), CV_8UC3);
    if (is_transposed() || decoder.is_cmyk()) {
      decoder.read_bands([&](const cv::Mat& band, int top) { place(band, top, image); });
    } else {
      decoder.read_region(structure_.is_intact && structure_.orientation == 1 ? needed : whole_image_region,
                          image);
    }
    return image;
  }

  cv::Size inspect_png(ImageFacts& facts) const {
    facts.is_deep = structure_.is_16_bit;
    facts.decoder_bytes += png_buffer_bytes(structure_);
    // A 16-bit band has a filtered copy while it is inspected. Any band may have a reduced one.
    const size_t copy_pixel_bytes = facts.is_deep ? 6 : 1;
    facts.decoder_bytes += copy_pixel_bytes * band_rows * stated_size().width;
    if (facts.is_deep || !structure_.is_intact)
      read_png_bands(bytes_, true,
                     [&](const cv::Mat& band, int /*top*/) { widen_range(band, facts.values); });
    return stated_size();
  }

  cv::Mat decode_png(const std::optional<PixelRange>& range, int reduction) const {
    require_undamaged(!stated_size().empty());
    cv::Mat image(shown(reduced(stated_size(), reduction)), CV_8UC3);
    read_png_bands(bytes_, range.has_value(), [&](const cv::Mat& decoded, int top) {
      cv::Mat band = in_eight_bits(decoded, range);
      if (reduction > 1)
        cv::resize(cv::Mat(band), band, reduced(band.size(), reduction), 0, 0, cv::INTER_AREA);
      place(band, top / reduction, image);
    });
    return image;
  }

  cv::Size inspect_whole(ImageFacts& facts) {
    const WholeImage image = decode_whole(true);
    const cv::Mat& pixels = image.pixels;
    facts.is_deep = pixels.depth() != CV_8U;
    for (int top = 0; facts.is_deep && top < pixels.rows; top += band_rows)
      widen_range(pixels.rowRange(top, std::min(top + band_rows, pixels.rows)), facts.values);
    // Beside its buffers, a codec has tables and a few rows, and a 16-bit band has a filtered copy.
    facts.decoder_bytes += image.buffer_bytes + (256 << 10) + size_t{6} * band_rows * pixels.cols;
    // Scaling to 8 bits and transposing each make the result from another image.
    if (facts.is_deep || is_transposed()) facts.decoder_bytes += pixels.elemSize() * pixels.total();
    return pixels.size();
  }

  /// Also learns a TIFF file's orientation.
  WholeImage decode_whole(bool keeps_depth) {
    const ImageFormat format = structure_.format;
    if (format == ImageFormat::bmp) return decode_bmp(bytes_);
    if (format == ImageFormat::webp) return decode_webp(bytes_);
    if (format == ImageFormat::jpeg2000) return decode_jpeg2000(bytes_, keeps_depth);
    if (format == ImageFormat::pnm) return decode_pnm(bytes_, keeps_depth);
    require(!starts_like_npy(bytes_),
            "it is a NumPy array, so it needs a model that is trained with `channels` in data.yaml");
    require(format == ImageFormat::tiff, "it is not a JPEG, PNG, BMP, TIFF, WebP, JPEG 2000 or PNM image");
    WholeImage image =
        on_disk_.empty() ? decode_tiff(bytes_, keeps_depth) : decode_tiff_file(on_disk_.c_str(), keeps_depth);
    structure_.orientation = image.orientation;
    return image;
  }

  std::string bytes_;
  fs::path on_disk_;
  ImageStructure structure_;
};

/// Puts the path into any refusal, and keeps a lack of memory from passing for a bad file.
template <class Use>
auto with_image_file(const fs::path& path, const Use& use) {
  const auto out_of_memory = [&] {
    return std::runtime_error(fmt::format("out of memory while reading {}", path.string()));
  };
  bool is_read = false;
  errno = 0;
  try {
    std::string bytes = start_of_large_tiff(path);
    const bool stays_on_disk = !bytes.empty();
    if (!stays_on_disk) bytes = read_file(path, size_t{1} << 30);
    is_read = true;
    ImageFile file(std::move(bytes), stays_on_disk ? path : fs::path());
    return use(file);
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
  return with_image_file(path, [](ImageFile& file) { return file.facts(); });
}

cv::Mat read_image(const fs::path& path, const std::optional<PixelRange>& range) {
  return with_image_file(path, [&](ImageFile& file) {
    cv::Size size;
    cv::Mat image = file.decode(range, {}, whole_image_region, size);
    swap_red_and_blue(image);
    return image;
  });
}

cv::Mat read_image_part(const fs::path& path, const std::optional<PixelRange>& range, cv::Size size,
                        cv::Size least, const cv::Rect2d& needed) {
  return with_image_file(path, [&](ImageFile& file) {
    cv::Size found;
    cv::Mat image = file.decode(range, least, needed, found);
    require(found == size, "its size has changed");
    return image;
  });
}

cv::Mat read_reduced_image(const fs::path& path, const std::optional<PixelRange>& range, cv::Size least,
                           cv::Size& size) {
  return with_image_file(
      path, [&](ImageFile& file) { return file.decode(range, least, whole_image_region, size); });
}

size_t decoding_bytes(const ImageFacts& facts, cv::Size least) {
  const ImageFormat format = facts.is_jpeg  ? ImageFormat::jpeg
                             : facts.is_png ? ImageFormat::png
                                            : ImageFormat::unknown;
  const cv::Size size(facts.width, facts.height);
  const size_t result_bytes = size_t{3} * reduced(size, reduction_for(format, size, least)).area();
  const size_t swapped_band_bytes = least.empty() ? size_t{3} * band_rows * size.width : 0;
  return facts.decoder_bytes + result_bytes + swapped_band_bytes;
}

}  // namespace yoke
