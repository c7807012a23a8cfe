#include "data/read/image_file.h"

// libjpeg's header needs FILE and size_t first.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <array>
#include <cmath>

#include "data/read/image_facts.h"
#include "data/read/image_structure.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

using Format = ImageStructure::Format;

const cv::Rect2d everything(0, 0, 1, 1);

/// OpenCV can neither skip a part of a JPEG nor tell that its data ran out.
class JpegDecoder {
 public:
  /// A strict decoder refuses data that ends early, where libjpeg would fill in grey.
  JpegDecoder(std::string_view bytes, bool is_strict) {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr common) {
      std::array<char, JMSG_LENGTH_MAX> message{};
      common->err->format_message(common, message.data());
      refuse("the file is damaged, or a kind of JPEG that cannot be read ({})", message.data());
    };
    errors_.emit_message = [](j_common_ptr common, int /*level*/) {
      require(common->client_data == nullptr || common->err->msg_code != JWRN_HIT_MARKER,
              "the file is cut off or damaged");
    };
    jpeg_create_decompress(&state_);
    state_.client_data = is_strict ? this : nullptr;
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  }
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  cv::Size read_header() {
    jpeg_read_header(&state_, TRUE);
    return {static_cast<int>(state_.image_width), static_cast<int>(state_.image_height)};
  }
  /// Finds the faults in the tables of a file with one scan.
  void check_tables() {
    if (jpeg_has_multiple_scans(&state_) == 0) jpeg_start_decompress(&state_);
  }

  cv::Mat decode(int reduction, const cv::Rect2d& needed) {
    const bool has_inks = state_.num_components == 4;
    state_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    state_.scale_denom = reduction;
    jpeg_start_decompress(&state_);
    cv::Mat image(static_cast<int>(state_.output_height), static_cast<int>(state_.output_width),
                  CV_8UC(state_.output_components));
    // Colours are interpolated, so they differ along a cut.
    constexpr int margin = 8;
    const cv::Rect part =
        cv::Rect(cv::Point(cvFloor(needed.x * image.cols) - margin, cvFloor(needed.y * image.rows) - margin),
                 cv::Point(cvCeil(needed.br().x * image.cols) + margin,
                           cvCeil(needed.br().y * image.rows) + margin)) &
        cv::Rect({}, image.size());
    JDIMENSION left = 0;
    if (state_.progressive_mode == 0) {
      JDIMENSION width = part.width;
      left = part.x;
      jpeg_crop_scanline(&state_, &left, &width);
      jpeg_skip_scanlines(&state_, part.y);
    }
    while (static_cast<int>(state_.output_scanline) < part.br().y) {
      uint8_t* row = image.ptr(static_cast<int>(state_.output_scanline), static_cast<int>(left));
      jpeg_read_scanlines(&state_, &row, 1);
    }
    return has_inks ? from_inks(image) : image;
  }

 private:
  /// Adobe's programs, which write nearly all such files, store 255 for no ink.
  static cv::Mat from_inks(const cv::Mat& inks) {
    cv::Mat black(inks.size(), CV_8UC3);
    cv::Mat colours;
    cv::mixChannels(inks, black, {3, 0, 3, 1, 3, 2});
    cv::cvtColor(inks, colours, cv::COLOR_RGBA2RGB);
    return colours.mul(black, 1.0 / 255);
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
};

/// The most that a JPEG can shrink while it is decoded. Its sides round up, by at most half a pixel here.
int reduction_for(cv::Size size, cv::Size least) {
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
    cv::Size size = shown({static_cast<int>(structure_.width), static_cast<int>(structure_.height)});
    if (!structure_.is_sound) {
      decode({1, 1}, everything, size);
    } else if (structure_.format == Format::jpeg) {
      JpegDecoder decoder(bytes_, false);
      decoder.read_header();
      decoder.check_tables();
    }
    return {size.width, size.height, digest_of(bytes_)};
  }

  /// In RGB. Sets `size` to that of the whole image.
  cv::Mat decode(cv::Size least, const cv::Rect2d& needed, cv::Size& size) const {
    cv::Mat image;
    if (structure_.format == Format::jpeg) {
      JpegDecoder decoder(bytes_, !structure_.is_sound);
      size = shown(decoder.read_header());
      check_size(size.width, size.height);
      image = decoder.decode(least.empty() ? 1 : reduction_for(size, least),
                             structure_.is_sound && structure_.orientation == 1 ? needed : everything);
    } else {
      image = decode_with_opencv();
      size = shown(image.size());
    }
    if (structure_.orientation > 4) image = image.t();
    if (const int turn = (structure_.orientation - 1) % 4; turn > 0)
      cv::flip(image, image, turn == 1 ? 1 : turn == 2 ? -1 : 0);
    return image;
  }

 private:
  cv::Size shown(cv::Size stored) const {
    return structure_.orientation > 4 ? cv::Size(stored.height, stored.width) : stored;
  }

  void check_size(int64_t width, int64_t height) const {
    require(std::max(width, height) <= 1000000 && width * height <= 1 << 30,
            "it claims {}x{} pixels, and the limit is 2^30, or a million on a side", width, height);
    // PNG needs a bit for a pixel before it compresses by at most 1032, and JPEG a bit for 64 pixels after.
    const int64_t pixels_in_a_byte = structure_.format == Format::png ? 8 * 1032 : 8 * 64;
    require(width * height <= std::max<int64_t>(1 << 24, std::ssize(bytes_) * pixels_in_a_byte),
            "the file is too short for the {}x{} pixels that it claims", width, height);
  }

  cv::Mat decode_with_opencv() const {
    cv::Mat image;
    try {
      // The decoder of TIFF applies the orientation itself.
      image = cv::imdecode({reinterpret_cast<const uint8_t*>(bytes_.data()), static_cast<int>(bytes_.size())},
                           cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION);
    } catch (const cv::Exception&) {
      refuse("the file is damaged, or has over 2^30 pixels");
    }
    require(!image.empty(), "the file is damaged, or not a JPEG, PNG, BMP, TIFF or WebP image");
    cv::cvtColor(image, image, cv::COLOR_BGR2RGB);
    return image;
  }

  std::string bytes_;
  ImageStructure structure_;
};

template <class Use>
auto with_image_file(const fs::path& path, const Use& use) {
  std::string bytes = read_file(path, size_t{1} << 30);
  try {
    return use(ImageFile(std::move(bytes)));
  } catch (const InputError& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace

ImageFacts inspect_image(const fs::path& path) {
  return with_image_file(path, [](const ImageFile& file) { return file.facts(); });
}

cv::Mat read_image(const fs::path& path) {
  cv::Size size;
  cv::Mat image =
      with_image_file(path, [&](const ImageFile& file) { return file.decode({}, everything, size); });
  cv::cvtColor(image, image, cv::COLOR_RGB2BGR);
  return image;
}

cv::Mat read_image_part(const fs::path& path, cv::Size size, cv::Size least, const cv::Rect2d& needed) {
  return with_image_file(path, [&](const ImageFile& file) {
    cv::Size found;
    cv::Mat image = file.decode(least, needed, found);
    require(found == size, "its size has changed");
    return image;
  });
}

}  // namespace yoke
