#include "data/read/stack_file.h"

#include <opencv2/core.hpp>

#include <unordered_set>

#include "data/codecs/png_codec.h"
#include "data/codecs/whole_images.h"
#include "data/read/folders.h"
#include "data/read/image_file.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// Decoders give a grey picture three equal channels.
bool is_grey_picture(const RawStack& picture) {
  std::vector<double> first(picture.size.width);
  std::vector<double> other(first.size());
  for (int y = 0; y < picture.size.height; ++y) {
    picture.channels[0].read_row(y, first);
    for (size_t channel = 1; channel < std::min<size_t>(picture.channels.size(), 3); ++channel) {
      picture.channels[channel].read_row(y, other);
      if (other != first) return false;
    }
  }
  return true;
}

cv::Mat decode_whole_png(std::string_view bytes, const ImageStructure& png, bool keeps_alpha) {
  require_within_size_limit(png.width, png.height);
  cv::Mat pixels;
  const auto add = [&](const cv::Mat& band, int top) {
    require_undamaged(top + band.rows <= png.height);
    pixels.create(static_cast<int>(png.height), band.cols, band.type());
    band.copyTo(pixels.rowRange(top, top + band.rows));
  };
  read_png_bands(bytes, true, add, keeps_alpha);
  return pixels;
}

/// For the formats that have at most RGB and alpha.
RawStack decode_picture_stack(const fs::path& path, std::string_view bytes, int channels) {
  using enum ImageFormat;
  const ImageStructure structure(bytes);
  WholeImage image{.pixels = {}, .orientation = structure.orientation};
  if (structure.format == png) {
    image.pixels = decode_whole_png(bytes, structure, channels == 2 || channels == 4);
  } else if (structure.format == tiff) {
    image = decode_tiff(bytes, true);
  } else if (structure.format == jpeg2000 || structure.format == pnm) {
    image = structure.format == pnm ? decode_pnm(bytes, true) : decode_jpeg2000(bytes, true);
  } else {
    cv::Size size;
    image = {read_reduced_image(path, {}, {}, size)};
  }
  RawStack stack = raw_stack_of_picture(image.pixels, channels);
  stack.turn(image.orientation);
  return stack;
}

RawStack decode_stack(const fs::path& path, std::string bytes, int channels) {
  try {
    if (starts_like_npy(bytes)) return decode_npy(std::move(bytes), channels);
    if (ImageStructure(bytes).format == ImageFormat::tiff) {
      if (std::optional<RawStack> stack = decode_tiff_stack(bytes, channels)) return std::move(*stack);
    }
    return decode_picture_stack(path, bytes, channels);
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(path.native() + ": ")) throw;
    refuse("{}: {}", path.string(), error.what());
  }
}

constexpr size_t max_stack_file_bytes = size_t{4} << 30;

}  // namespace

RawStack raw_stack_of_picture(const cv::Mat& pixels, int channels, bool is_blue_first) {
  cv::Mat converted = pixels;
  if (channels == 1 && pixels.channels() > 1) {
    // ITU-R BT.601, as for a model with `ch: 1`.
    cv::Matx14f weights(0.299F, 0.587F, 0.114F, 0);
    if (is_blue_first) std::swap(weights(0), weights(2));
    converted.release();
    cv::transform(pixels, converted, cv::Mat(weights).colRange(0, pixels.channels()));
  }
  RawStack stack = RawStack::of(converted);
  stack.is_picture = true;
  std::vector<RawChannel>& own = stack.channels;
  if (own.size() >= 3 && is_blue_first) std::swap(own[0], own[2]);
  if (own.size() == 1 && channels == 3) own.assign(3, RawChannel(own[0]));
  if (own.size() == 4 && channels == 3) own.pop_back();
  if (own.size() >= 3 && std::ssize(own) != channels && is_grey_picture(stack))
    own.erase(own.begin(), own.begin() + 2);
  require_channels(std::ssize(own), channels);
  return stack;
}

RawStack read_raw_stack(const fs::path& path, int channels) {
  return decode_stack(path, read_file(path, max_stack_file_bytes), channels);
}

ImageFacts inspect_stack(const fs::path& path, int channels) {
  std::string bytes = read_file(path, max_stack_file_bytes);
  // Such a picture is RGB as it is, and a JPEG is inspected far more quickly than it is decoded.
  const ImageStructure structure(bytes);
  const bool has_bytes =
      structure.format == ImageFormat::jpeg || (structure.format == ImageFormat::png && !structure.is_16_bit);
  if (channels == 3 && has_bytes) return inspect_image(path);

  ImageFacts facts{.fingerprint = digest_of(bytes), .decoder_bytes = bytes.size(), .colours = 0};
  const RawStack stack = decode_stack(path, std::move(bytes), channels);
  if (stack.is_picture) {
    facts = inspect_image(path);
    facts.colours = is_grey_picture(stack) ? 1 : 3;
  }
  facts.width = stack.size.width;
  facts.height = stack.size.height;
  const bool is_read_as_rgb = channels == 3 && stack.is_picture && !facts.is_deep;
  if (is_read_as_rgb) return facts;
  // Beside the samples there may be a decompressed block as large, and then the scaled stack and a copy.
  for (const cv::Mat& buffer : stack.buffers) facts.decoder_bytes += 2 * buffer.total() * buffer.elemSize();
  facts.decoder_bytes += 2 * sizeof(uint16_t) * channels * stack.size.area();
  return facts;
}

std::string unread_pages_warning(const fs::path& path) {
  const int pages = extension_of(path.native()).starts_with(".tif") ? count_tiff_pages(path.c_str()) : 0;
  if (pages <= 1) return {};
  return fmt::format(
      "{}: only the first of its {} pages is read: if they are channels, they need a model that is trained "
      "with `channels` in data.yaml",
      path.string(), pages);
}

bool is_array_name(std::string_view path) {
  return extension_of(path) == ".npy";
}

void drop_cached_arrays(std::vector<std::string>& paths) {
  if (std::ranges::none_of(paths, is_array_name)) return;
  std::unordered_set<std::string> images;
  for (const std::string& path : paths) {
    if (is_image_name(path) && !is_array_name(path)) images.emplace(without_extension(path));
  }
  std::erase_if(paths, [&](const std::string& path) {
    return is_array_name(path) && images.contains(std::string(without_extension(path)));
  });
}

}  // namespace yoke
