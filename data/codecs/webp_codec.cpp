// WebP, through libwebp.

#include <webp/decode.h>
#include <webp/encode.h>

#include <memory>

#include "data/codecs/whole_images.h"
#include "engine/error.h"

namespace yoke {

WholeImage decode_webp(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features{};
  require_undamaged(WebPGetFeatures(data, bytes.size(), &features) == VP8_STATUS_OK);
  require(features.has_animation == 0, "it is an animated WebP; save its frames as still images");
  require_within_size_limit(features.width, features.height);
  cv::Mat pixels(features.height, features.width, CV_8UC3);
  require_undamaged(WebPDecodeRGBInto(data, bytes.size(), pixels.data, pixels.total() * 3,
                                      static_cast<int>(pixels.step)) != nullptr);
  // libwebp holds a lossless image, or a lossy one's transparency, at four bytes a pixel and a little more.
  const bool is_lossy_and_opaque = features.format == 1 && features.has_alpha == 0;
  return {pixels, is_lossy_and_opaque ? 0 : 5 * pixels.total()};
}

void encode_webp(const cv::Mat& image, MemoryFile& file) {
  uint8_t* bytes = nullptr;
  const size_t count =
      WebPEncodeLosslessBGR(image.data, image.cols, image.rows, static_cast<int>(image.step), &bytes);
  const std::unique_ptr<uint8_t, decltype(&WebPFree)> owner(bytes, WebPFree);
  ensure(count > 0, "libwebp failed");
  file.write(bytes, count);
}

}  // namespace yoke
