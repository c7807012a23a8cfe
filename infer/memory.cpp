#include "infer/memory.h"

#include <algorithm>

#include "data/codecs/encoding.h"
#include "data/read/image_file.h"
#include "data/read/stack_file.h"
#include "data/tile_pixels.h"
#include "infer/frames.h"

namespace yoke {
namespace {

struct SourceBytes {
  size_t each_frame = 0, codecs = 0;
};

SourceBytes image_bytes(const Source& source, int stack_channels, bool is_saved) {
  // An image in memory is copied to be drawn on, and saved as a JPEG.
  if (!source.pixels.empty())
    return {((is_saved ? 5 : 0) + sizeof(uint16_t) * stack_channels) * source.pixels.total()};
  const ImageFacts facts =
      stack_channels > 0 ? inspect_stack(source.path, stack_channels) : inspect_image(source.path);
  const size_t pixels = size_t{3} * facts.width * facts.height;
  // Noise takes two fifths of its size as a JPEG. WebP's lossless encoder holds several copies.
  size_t encoded = 8 * pixels;
  if (facts.is_jpeg) encoded = pixels / 2;
  if (facts.is_png) encoded = pixels + pixels / 16;
  if (is_written_in_pieces(source.path, {facts.width, facts.height})) encoded = 0;
  return {std::max(decoding_bytes(facts, {}), pixels + (is_saved ? encoded : 0))};
}

/// A stream may not bear being opened twice, so it is taken to be in 4K.
SourceBytes video_bytes(const Source& source) {
  const size_t pixels = source.is_file() ? open_video(source)->read(0).total() : large_image_pixels;
  // The codecs keep frames for reference and for their threads, at a byte and a half a pixel.
  const size_t kept_frames = 24 + 2 * core_count();
  return {2 * 3 * pixels, kept_frames * pixels * 3 / 2 + (32 << 20)};
}

}  // namespace

int frames_that_fit(const std::vector<Source>& sources, const BatchShape& input, const FrameWriter* writer,
                    int most, Predictor& predictor, Tiling tiling) {
  const bool saves_images = writer != nullptr && writer->needs_images();
  const size_t drawing_bytes = writer != nullptr ? writer->drawing_bytes() : 0;
  SourceBytes largest;
  const Source* culprit = &sources.front();
  for (const Source& source : sources) {
    try {
      const SourceBytes bytes = source.kind == Source::Kind::image
                                    ? image_bytes(source, input.stack_channels, saves_images)
                                    : video_bytes(source);
      if (bytes.each_frame > largest.each_frame) culprit = &source;
      largest = {std::max(largest.each_frame, bytes.each_frame), std::max(largest.codecs, bytes.codecs)};
    } catch (const InputError&) {
      // An unreadable source is reported when its turn comes.
      continue;
    }
  }
  if (tiling) largest.each_frame = ImagePyramid::with_levels(largest.each_frame);
  const size_t each = largest.each_frame + 2 * input.bytes() + predictor.candidate_bytes(input);
  const size_t fixed = largest.codecs + drawing_bytes;
  const size_t room = predictor.host_room(input);
  require(fixed + each <= room,
          "{} needs {} beside the program and the network, and {} is left; raise --memory-limit{}",
          culprit->name(), format_bytes(fixed + each), format_bytes(room),
          drawing_bytes == 0 ? "" : ", or add --nosave");
  const size_t frames = std::min<size_t>(most, (room - fixed) / each);
  predictor.set_aside(fixed + frames * each);
  return static_cast<int>(frames);
}

}  // namespace yoke
